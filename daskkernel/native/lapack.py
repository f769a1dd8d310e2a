"""Dense factorizations that release the GIL, which SciPy's wrappers of them do not.

Arrays are C-ordered, so LAPACK sees each one transposed.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import get_cython_function_address
from numpy.typing import DTypeLike

from daskkernel.native.arrays import beside, namespace, on_device, to_host
from daskkernel.native.jit import compiled
from daskkernel.native.types import Floats


@cache
def _routine(library: str, name: str, arity: int) -> Callable[..., None]:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arity)(address)


def _call(library: str, name: str, dtype: DTypeLike, *arguments: np.ndarray | str | float) -> None:
    kinds: dict[type, DTypeLike] = {str: "S1", int: np.int32, float: dtype}

    def boxed(value: np.ndarray | str | float) -> np.ndarray:
        if isinstance(value, np.ndarray):
            return value
        return np.array(value, kinds[type(value)])

    boxes = [boxed(value) for value in arguments]
    prefix = "s" if dtype == np.float32 else "d"
    _routine(library, prefix + name, len(boxes))(*(box.ctypes.data for box in boxes))


def pivoted_cholesky(matrix: np.ndarray, tol: float) -> tuple[np.ndarray, np.ndarray]:
    """``(order, R)`` with ``matrix[order][:, order] ~ R.T @ R`` and ``R`` upper trapezoidal.

    Stops when no diagonal entry of the remainder exceeds ``tol``. Overwrites ``matrix``.
    """
    size, dtype = len(matrix), matrix.dtype
    if size == 0 or not matrix.diagonal().max() > tol:
        return np.arange(size), matrix[:0]
    matrix = np.ascontiguousarray(matrix)
    order, rank, info = np.zeros(size, np.int32), np.zeros(1, np.int32), np.zeros(1, np.int32)
    work = np.empty(2 * size, dtype)
    _call("lapack", "pstrf", dtype, "L", size, matrix, size, order, rank, float(tol), work, info)
    return order.astype(np.intp) - 1, np.triu(matrix[: rank[0]])


def solve_upper(upper: np.ndarray, right: np.ndarray) -> np.ndarray:
    """``inv(upper) @ right`` for an upper triangular matrix."""
    out = np.array(right, upper.dtype, order="C")
    size, columns = out.shape
    if out.size:
        arguments = columns, size, 1.0, np.ascontiguousarray(upper), size, out, columns
        _call("blas", "trsm", upper.dtype, "R", "L", "N", "N", *arguments)
    return out


def times_upper(left: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """``left @ upper`` for an upper triangle, in half the time. It may overwrite ``left``."""
    if on_device(left) or left.dtype != upper.dtype or not left.size:
        return left @ upper
    out, (rows, size) = np.ascontiguousarray(left), left.shape
    arguments = size, rows, 1.0, np.ascontiguousarray(upper), size, out, size
    _call("blas", "trmm", out.dtype, "L", "L", "N", "N", *arguments)
    return out


def substitute(upper: np.ndarray, right: np.ndarray, transposed: bool = False) -> np.ndarray:
    """The same for one vector and a contiguous triangle, or for its transpose."""
    out, size = np.array(right, upper.dtype), len(upper)
    _call("blas", "trsv", upper.dtype, "L", "TN"[transposed], "N", size, upper, size, out, 1)
    return out


def invert_upper(upper: np.ndarray) -> np.ndarray:
    """The inverse of an upper triangle, which it may overwrite."""
    size, info = len(upper), np.zeros(1, np.int32)
    if size == 0:
        return upper
    if on_device(upper):
        from cupyx.scipy.linalg import solve_triangular

        return solve_triangular(upper, namespace(upper).eye(size, dtype=upper.dtype))
    inverse = np.ascontiguousarray(upper)
    _call("lapack", "trtri", upper.dtype, "L", "N", size, inverse, size, info)
    _clear_lower(inverse)
    return inverse


def cholesky(matrix: np.ndarray, overwrite: bool = False) -> np.ndarray | None:
    """The upper triangle of the result is the factor. None unless ``matrix`` is positive definite."""
    if on_device(matrix):
        upper = np.linalg.cholesky(matrix).T
        return upper if np.isfinite(upper).all() else None
    upper = matrix if overwrite else np.array(matrix, order="C")
    size, info = len(matrix), np.zeros(1, np.int32)
    if size:
        _call("lapack", "potrf", upper.dtype, "L", size, upper, size, info)
    return None if info[0] else upper


def signed_root(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``(Z, signs)`` with ``inv(matrix) = Z @ diag(signs) @ Z.T``, for a symmetric matrix.

    By Cholesky if it is positive definite, and else by its eigenvalues, kept away from zero.
    """
    if (upper := cholesky(matrix)) is not None:
        return invert_upper(upper), np.ones(len(matrix))
    values, vectors = np.linalg.eigh(to_host(matrix))
    least = 4 * np.finfo(matrix.dtype).eps * np.abs(values).max() + np.finfo(matrix.dtype).tiny
    root = vectors / np.sqrt(np.maximum(np.abs(values), least))
    return beside(matrix, root), np.where(values > 0, 1.0, -1.0)


@compiled
def _clear_lower(matrix: Floats) -> None:
    for row in range(len(matrix)):
        matrix[row, :row] = 0
