"""Applying a model to every row: at once for data in memory, lazily for Dask collections."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from daskkernel.io.rows import as_block
from daskkernel.models.expansion import Expansion, Function
from daskkernel.native import costs, threads
from daskkernel.native.types import Labels, Matrix
from daskkernel.runtime.current import current_executor, local_executor
from daskkernel.runtime.executor import Executor
from daskkernel.runtime.graphs import unique_name
from daskkernel.runtime.memory import Budget, MemoryLimit

# The rows that are evaluated together, if the budget allows: that many bytes, or that many rows.
_RUN_BYTES, _RUN_ROWS = 48e6, 256
_OUTPUT_COPIES = 5  # that are alive at once while outputs become labels or probabilities
_PROBES, _PROBE_MARGIN = 16, 100  # rows that rounding is measured on, and the factor for the others
_WORTH_A_BUDGET = 8e6  # bytes


@dataclass(frozen=True, eq=False)
class RowFunction:
    """``finish(function(rows))``, for rows that are not yet checked.

    ``margins`` says of each row's values how far they may err without changing its result.
    """

    function: Function
    finish: Callable[[np.ndarray], np.ndarray]
    features: int
    outputs: int  # the widest that an intermediate result gets
    margins: Callable[[np.ndarray], np.ndarray] | None = None
    room: float = _WORTH_A_BUDGET  # bytes for one run of rows

    def row_bytes(self, rows: Any) -> float:
        """The working memory for one of these rows."""
        width = 2 * rows.nnz / (rows.shape[0] or 1) if sp.issparse(rows) else self.features
        return 16 * width + self.function.query_bytes + 8 * _OUTPUT_COPIES * self.outputs

    def is_small(self, rows: Any) -> bool:
        """Whether these rows need too little memory to matter."""
        packed = self.function.packed_bytes if isinstance(self.function, Expansion) else 0
        return rows.shape[0] * self.row_bytes(rows) + packed < _WORTH_A_BUDGET

    def within(self, budget: Budget, row_bytes: float) -> "RowFunction":
        """Sized to the budget, of which the model itself takes its share."""
        function, what = self.function, "Predicting with this model"
        if isinstance(function, Expansion):
            scratch = function.tile.scratch_bytes(len(function.weights))
            budget = budget.reserve_in_each_thread(what, function.nbytes / budget.threads + scratch)
            if function.packed_bytes > (room := budget.blocks / budget.processes):
                function = replace(function, room=room / budget.threads)
        room = budget.task + budget.rows / budget.processes / budget.threads
        budget.require_share(what, row_bytes, room)
        return replace(self, function=function, room=room)

    def _values(self, block: Matrix) -> np.ndarray:
        function = self.function
        if self.margins is None or not isinstance(function, Expansion) or function.rough is None:
            return function(block)
        rough = function.rough
        values = rough(block)
        margins = self.margins(values)
        close = np.flatnonzero(~(margins > rough.error))
        if len(close) > 4 * _PROBES:  # that bound is for errors that all line up
            # The nearest alone may be just those that happen to err least.
            nearest = close[np.argpartition(margins[close], _PROBES)[:_PROBES]]
            probes = np.append(nearest, close[:: len(close) // _PROBES])
            measured = _PROBE_MARGIN * np.abs(function(block[probes]) - values[probes]).max()
            close = close[~(margins[close] > max(measured, rough.tile.worst_error * rough.norm))]
        if len(close):
            values[close] = function(block[close])
        return values

    def evaluate(self, rows: Any, first_row: int = 0, place: str = "") -> np.ndarray:
        """All the rows at once."""
        with np.errstate(over="ignore", invalid="ignore"):
            values = self._values(as_block(rows, self.features, first_row, place))
        if not np.isfinite(values).all():
            raise ValueError(
                "The kernel overflows on these rows. Scale them as the training rows were."
            )
        return self.finish(values)

    def runs(self, rows: Any) -> list[slice]:
        row_bytes = self.row_bytes(rows)
        step = min(self.room / row_bytes, max(_RUN_ROWS, _RUN_BYTES / row_bytes))
        return threads.slices(rows.shape[0], max(1, int(step)))

    def __call__(self, rows: Any, first_row: int = 0, place: str = "") -> np.ndarray:
        """On the caller's cores. Only the result is as long as the rows."""
        size, source, runs = rows.shape[0], getattr(rows, "iloc", rows), self.runs(rows)
        if len(runs) <= 1 and threads.cores() == 1:
            return self.evaluate(rows, first_row, place)
        count = min(size, -(-len(runs) // threads.cores()) * threads.cores())
        like = self.evaluate(source[:0], first_row, place)
        out = np.empty((size, *like.shape[1:]), like.dtype)

        def fill(run: slice) -> None:
            out[run] = self.evaluate(source[run], first_row + run.start, place)

        threads.parallel_map(fill, threads.even_slices(size, count) if size else [])
        return out


def apply_to_block(rows: Any, model: RowFunction, first_row: int = 0) -> np.ndarray:
    return model(rows, first_row)


def _apply_on_workers(
    model: RowFunction, X: Any, label: str, executor: Executor, budget: Budget
) -> np.ndarray:
    """A wave of blocks at a time, since the workers may not have the room for all of them."""
    size, source = X.shape[0], getattr(X, "iloc", X)
    row_bytes = 16 * (X.nnz / size if sp.issparse(X) else model.features) + 16 * model.outputs
    room = min(budget.task, budget.client_room / 4 / executor.slots)
    waves = 1 + int(size * row_bytes / room / executor.slots)
    parts = threads.even_slices(size, min(size, waves * executor.slots))
    shared, like = executor.share(model), model(source[:0])
    out = np.empty((size, *like.shape[1:]), like.dtype)
    for wave in (parts[run] for run in threads.slices(len(parts), executor.slots)):
        blocks = executor.place([source[part] for part in wave])
        calls = [(block, shared, part.start) for block, part in zip(blocks, wave, strict=True)]
        for part, values in zip(wave, executor.map(label, apply_to_block, calls), strict=True):
            out[part] = values
    return out


def apply_now(model: RowFunction, X: Any, label: str, memory_limit: MemoryLimit) -> np.ndarray:
    time = model.function.time(X.shape[0])
    if time < costs.WORTH_THREADS and model.is_small(X):
        return model.evaluate(X)
    executor = current_executor() if time > costs.WORTH_A_CLUSTER else local_executor()
    budget = Budget.of(executor, memory_limit).reserve("daskkernel")
    model = model.within(budget, model.row_bytes(X))
    if executor.remote:
        return _apply_on_workers(model, X, label, executor, budget)
    with threads.using(executor.slots if time > costs.WORTH_THREADS else 1):
        return model(X)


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


def _apply_to_partition(partition: Any, model: RowFunction, names: Labels | None) -> Any:
    import pandas as pd

    values = _apply_to_chunk(partition, model)
    if values.ndim == 1:
        dtype = None if names is None else _label_dtype(names)
        return pd.Series(values if dtype is None else values.astype(object), partition.index, dtype)
    return pd.DataFrame(values, partition.index, names)


def apply_lazily(
    model: RowFunction, X: Any, label: str, memory_limit: MemoryLimit, names: Labels | None
) -> Any:
    """A Dask array for an array; a series or frame with the same index for a frame.

    ``names`` are those of the result's columns, or the labels that a single column holds.
    """
    import dask

    model = model.within(Budget.ahead(memory_limit), model.row_bytes(X._meta))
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
