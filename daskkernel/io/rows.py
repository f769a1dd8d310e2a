"""Checking one block of rows, and bringing it to the form that the tiles accept."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Union, cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, DTypeLike

from daskkernel.native.arrays import densified, to_host
from daskkernel.native.types import Matrix

if TYPE_CHECKING:
    import dask.array
    import pandas as pd

# An array, sparse matrix or frame, lazy or not; and anything that ``as_matrix`` turns into one.
Rows: TypeAlias = Union[np.ndarray, sp.spmatrix, sp.sparray, "pd.DataFrame", "dask.array.Array"]
RowsLike: TypeAlias = Rows | ArrayLike

MOST_FEATURES = 1 << 28


def is_lazy(data: object) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "to_delayed")


def as_matrix(X: Any) -> Rows:
    """Lists become arrays, Zarr arrays Dask arrays, and Polars or Arrow tables pandas frames."""
    if is_lazy(X) or sp.issparse(X) or hasattr(X, "iloc") or np.ma.is_masked(X):
        return X
    if hasattr(X, "to_dask") and hasattr(X, "eigh"):  # a kernel matrix, as a precomputed kernel
        return X.to_dask()
    if hasattr(X, "eigh"):
        raise ValueError("An HSSMatrix cannot be X. Pass the rows, with compression='hss'.")
    if type(X).__module__.startswith("zarr"):
        import dask.array

        return dask.array.from_zarr(X)
    if hasattr(X, "columns") and hasattr(X, "__array__"):
        import pandas as pd

        names = getattr(X, "column_names", None) or X.columns  # Arrow's columns are the values
        return pd.DataFrame(np.asarray(X), columns=list(names), copy=False)
    return np.asarray(to_host(X))


def float_dtype(dtype: DTypeLike) -> np.dtype:
    """The smaller float type that holds every value of ``dtype``."""
    dtype = np.dtype(dtype)
    small = dtype == np.float32 or (dtype.kind in "biuf" and dtype.itemsize <= 2)
    return np.dtype(np.float32 if small else np.float64)


def _dense(block: Rows) -> np.ndarray:
    try:
        frame = cast("pd.DataFrame", block)
        if hasattr(block, "iloc") and not all(isinstance(t, np.dtype) for t in frame.dtypes):
            block = frame.to_numpy(dtype=np.float64, na_value=np.nan)
        if np.ma.is_masked(block):
            block = np.ma.filled(block.astype(float), np.nan)
        block = np.asarray(to_host(block))
        if block.dtype.kind in "cmM":
            raise TypeError(f"{block.dtype} data is not supported")
        return np.ascontiguousarray(block, float_dtype(block.dtype))
    except (TypeError, ValueError) as error:
        kinds = frame.dtypes.items() if hasattr(frame, "iloc") else ()
        named = ", ".join(repr(name) for name, kind in kinds if kind.kind not in "biuf")
        raise ValueError(
            f"X must hold real numbers only ({error}). Drop the other columns{named and f' ({named})'}, "
            "or encode them with TableEncoder."
        ) from error


def _sparse(block: sp.spmatrix) -> sp.csr_matrix:
    if block.dtype.kind == "c":
        raise ValueError("X must hold real numbers only, but it is complex.")
    block = sp.csr_matrix(block.tocsr(), dtype=float_dtype(block.dtype))
    if not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    return block


def _check_finite(block: Matrix, place: str, first_row: int, names: Sequence[object]) -> None:
    values = block.ravel() if isinstance(block, np.ndarray) else block.data
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(values @ values) or np.isfinite(values).all():
            return
    at = int(np.argmin(np.isfinite(values)))
    if isinstance(block, np.ndarray):
        row, column = divmod(at, block.shape[1])
    else:
        row, column = int(block.indptr.searchsorted(at, "right")) - 1, block.indices[at]
    raise ValueError(
        f"X contains {'NaN' if np.isnan(values[at]) else 'infinity'} at row {first_row + row}"
        f"{place}, column {repr(names[column]) if len(names) else column}. Fill in or drop such values first."
    )


def as_block(block: Rows, features: int, first_row: int = 0, place: str = "") -> Matrix:
    """A finite, C-ordered float array or a canonical CSR matrix, copied only where needed."""
    names = getattr(block, "columns", ())
    block = _sparse(block) if hasattr(type(block), "tocsr") else _dense(block)
    if block.ndim != 2 or block.shape[1] != features:
        raise ValueError(
            f"X should have {features} columns, but its rows{place} have the shape {block.shape}."
        )
    _check_finite(block, place, first_row, names)
    return block


def block_bytes(block: Matrix) -> int:
    """The size of a block once it is checked."""
    itemsize = float_dtype(block.dtype).itemsize
    if sp.issparse(block):
        return cast(sp.spmatrix, block).nnz * (itemsize + 4) + 4 * block.shape[0]
    return block.size * itemsize


def check_shape(X: Rows) -> int:
    """The number of columns of a matrix or a frame, lazy or not."""
    if X.ndim != 2:
        raise ValueError(
            f"X must be a 2D array, but it is {X.ndim}D. Reshape your data: X.reshape(-1, 1) is "
            "one feature, and X.reshape(1, -1) is one row."
        )
    features = len(X.columns) if hasattr(X, "columns") else X.shape[1]
    if np.isnan(features):
        raise ValueError("The number of columns in X is unknown. Call X.compute_chunk_sizes().")
    if not 0 < features <= MOST_FEATURES:
        raise ValueError(
            f"X has {features:,} columns; between 1 and {MOST_FEATURES:,} are supported."
        )
    return int(features)


def as_vectors(vectors: RowsLike, size: int) -> np.ndarray:
    """One vector, or several as columns, checked against a matrix of that size."""
    vectors = np.asarray(densified(to_host(vectors)))
    if vectors.ndim not in (1, 2) or len(vectors) != size:
        raise ValueError(f"Expected the shape ({size},) or ({size}, k); got {vectors.shape}.")
    if vectors.dtype.kind not in "biuf" or not np.isfinite(vectors).all():
        raise ValueError("The vectors must hold real numbers, with no NaN or infinity.")
    return vectors.astype(np.float64, copy=False)
