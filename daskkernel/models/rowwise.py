"""Applying a model to every row: at once for data in memory, lazily for Dask collections."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from daskkernel.io.rows import as_block
from daskkernel.models.expansion import Function
from daskkernel.native import threads
from daskkernel.runtime.current import current_executor, local_executor
from daskkernel.runtime.graphs import unique_name

_RUN_VALUES = 2_000_000  # of the input or the output, in the rows that are evaluated together
_WORTH_THREADS = 5e5  # nanoseconds
_WORTH_A_CLUSTER = 2e9


@dataclass(frozen=True, eq=False)
class RowFunction:
    """``finish(function(rows))``, for rows that are not yet checked."""

    function: Function
    finish: Callable[[np.ndarray], np.ndarray]
    features: int
    outputs: int  # the widest that an intermediate result gets

    def __call__(self, rows: Any, first_row: int = 0, place: str = "") -> np.ndarray:
        size = rows.shape[0]
        width = max(self.outputs, rows.nnz // (size or 1) if sp.issparse(rows) else self.features)
        source = rows.iloc if hasattr(rows, "iloc") else rows
        runs = threads.slices(size, max(256, _RUN_VALUES // width))
        if len(runs) <= 1:
            with np.errstate(over="ignore", invalid="ignore"):
                values = self.function(as_block(rows, self.features, first_row, place))
            if not np.isfinite(values).all():
                raise ValueError(
                    "The kernel overflows on these rows. Scale them as the training rows were."
                )
            return self.finish(values)
        return np.concatenate(
            [self(source[run], first_row + run.start, place) for run in threads.interruptible(runs)]
        )


def _apply(rows: Any, model: RowFunction, first_row: int) -> np.ndarray:
    return model(rows, first_row)


def apply_now(model: RowFunction, X: Any, label: str) -> np.ndarray:
    time = model.function.time(X.shape[0])
    if time < _WORTH_THREADS:
        return model(X)
    executor = current_executor() if time > _WORTH_A_CLUSTER else local_executor()
    source = X.iloc if hasattr(X, "iloc") else X
    parts = threads.even_slices(X.shape[0], min(X.shape[0], executor.slots))
    blocks = executor.place([source[part] for part in parts])
    shared = executor.share(model)
    calls = [(block, shared, part.start) for block, part in zip(blocks, parts, strict=True)]
    return np.concatenate(executor.map(label, _apply, calls))


def _apply_to_chunk(chunk: Any, model: RowFunction) -> np.ndarray:
    with threads.using(1):
        return model(chunk.tocsr() if sp.issparse(chunk) else chunk, place=" of a chunk")


def _label_dtype(classes: np.ndarray) -> Any:
    """Dask cannot tell a column's type from no objects, so labels that are objects get Arrow's."""
    import pandas as pd
    import pyarrow as pa

    if classes.dtype.kind not in "OSU":
        return None
    try:
        kind = pa.array(classes.tolist()).type
    except (pa.ArrowException, OverflowError):
        return object
    return pd.StringDtype("pyarrow") if pa.types.is_string(kind) else pd.ArrowDtype(kind)


def _apply_to_partition(partition: Any, model: RowFunction, names: Any) -> Any:
    import pandas as pd

    values = _apply_to_chunk(partition, model)
    if values.ndim == 1:
        dtype = None if names is None else _label_dtype(names)
        return pd.Series(values if dtype is None else values.astype(object), partition.index, dtype)
    return pd.DataFrame(values, partition.index, names)


def apply_lazily(model: RowFunction, X: Any, label: str, names: Any = None) -> Any:
    """A Dask array for an array; a series or frame with the same index for a frame.

    ``names`` are those of the result's columns, or the labels that a single column holds.
    """
    import dask

    shared = dask.delayed(model, name=unique_name("model"), traverse=False)
    if hasattr(X, "partitions") and hasattr(X, "columns"):
        meta = _apply_to_partition(X._meta, model, names)
        return X.map_partitions(
            _apply_to_partition, shared, names, meta=meta, enforce_metadata=False
        )
    meta = model(np.zeros((0, model.features), np.float32))
    X = X.rechunk({1: -1}) if X.numblocks[1] > 1 else X
    chunks = X.chunks[0], *((length,) for length in meta.shape[1:])
    return X.map_blocks(
        _apply_to_chunk,
        shared,
        name=unique_name(label),
        meta=meta,
        chunks=chunks,
        drop_axis=[1] if meta.ndim == 1 else [],
    )
