"""Aligned memory for compiled loops."""

import math
import threading

import numpy as np
from numpy.typing import DTypeLike

_buffers = threading.local()


def aligned_zeros(size: int, dtype: DTypeLike) -> np.ndarray:
    """A vector that starts on a cache line: a load that straddles two costs double."""
    itemsize = np.dtype(dtype).itemsize
    spare = np.zeros(size + 64 // itemsize, dtype)
    start = -spare.__array_interface__["data"][0] % 64 // itemsize
    return spare[start : start + size]


def buffer(name: str, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Memory that the calling thread reuses under that name; zero when new."""
    size = math.prod(shape)
    key = f"{name}-{np.dtype(dtype).char}"
    held = getattr(_buffers, key, None)
    if held is None or len(held) < size:
        held = aligned_zeros(size, dtype)
        setattr(_buffers, key, held)
    return held[:size].reshape(shape)
