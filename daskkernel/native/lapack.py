"""Dense factorizations that release the GIL, which SciPy's wrappers of them do not.

Arrays are C-ordered, so LAPACK sees each one transposed.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from daskkernel.native.arrays import beside, namespace, on_device, to_host
from daskkernel.native.jit import compiled


@cache
def _routine(library: str, name: str, arity: int) -> Any:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arity)(address)


def _call(library: str, name: str, dtype: Any, *arguments: Any) -> None:
    def boxed(value: Any) -> np.ndarray:
        if isinstance(value, np.ndarray):
            return value
        return np.array(value, {str: "S1", int: np.int32, float: dtype}[type(value)])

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


def _signed_root_on_device(matrix: Any) -> tuple[Any, np.ndarray]:
    from cupyx.scipy.linalg import solve_triangular

    cupy = namespace(matrix)
    lower = cupy.linalg.cholesky(matrix)
    if cupy.isfinite(lower).all():
        return solve_triangular(
            lower, cupy.eye(len(matrix), dtype=matrix.dtype), lower=True
        ).T, np.ones(len(matrix))
    root, signs = signed_root(to_host(matrix))
    return beside(matrix, root), signs


def signed_root(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``(Z, signs)`` with ``inv(matrix) = Z @ diag(signs) @ Z.T``, for a symmetric matrix.

    By Cholesky if it is positive definite, and else by its eigenvalues, kept away from zero.
    """
    if on_device(matrix):
        return _signed_root_on_device(matrix)
    size = len(matrix)
    info = np.zeros(1, np.int32)
    root = np.array(matrix, order="C")
    if size:
        _call("lapack", "potrf", root.dtype, "L", size, root, size, info)
    if info[0]:
        values, vectors = np.linalg.eigh(matrix)
        least = 4 * np.finfo(root.dtype).eps * np.abs(values).max() + np.finfo(root.dtype).tiny
        return vectors / np.sqrt(np.maximum(np.abs(values), least)), np.where(values > 0, 1.0, -1.0)
    if size:
        _call("lapack", "trtri", root.dtype, "L", "N", size, root, size, info)
    _clear_lower(root)
    return root, np.ones(size)


@compiled
def _clear_lower(matrix: Any) -> None:
    for row in range(len(matrix)):
        matrix[row, :row] = 0
