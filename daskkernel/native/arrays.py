"""Arrays that are NumPy's or CuPy's. Code that uses these three functions runs on either."""

from typing import Any

import numpy as np


def on_device(array: Any) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def namespace(array: Any) -> Any:
    if not on_device(array):
        return np
    import cupy

    return cupy


def to_host(array: Any) -> Any:
    return namespace(array).asnumpy(array) if on_device(array) else array


def beside(reference: Any, array: Any, dtype: Any = None) -> Any:
    """``array``, in the memory where ``reference`` is."""
    return namespace(reference).asarray(array if on_device(reference) else to_host(array), dtype)
