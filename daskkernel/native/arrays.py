"""Arrays that are NumPy's or CuPy's. Code that uses these functions runs on either."""

from types import ModuleType
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, DTypeLike

from daskkernel.native.types import Indices, Matrix


def densified(rows: Matrix) -> np.ndarray:
    matrix: sp.csr_matrix = rows
    return matrix.toarray() if sp.issparse(rows) else matrix


def on_device(array: ArrayLike) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def namespace(array: ArrayLike) -> ModuleType:
    if not on_device(array):
        return np
    import cupy

    return cupy


def to_host(array: Any) -> Any:
    return namespace(array).asnumpy(array) if on_device(array) else array


def beside(reference: ArrayLike, array: ArrayLike, dtype: DTypeLike | None = None) -> Any:
    """``array``, in the memory where ``reference`` is."""
    return namespace(reference).asarray(array if on_device(reference) else to_host(array), dtype)


def ranges(starts: Indices, lengths: Indices) -> Indices:
    """Runs of consecutive integers, end to end."""
    shifts = np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
    return shifts + np.arange(len(shifts))
