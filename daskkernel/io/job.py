"""Setting a job up: where it runs, in how much memory, on which rows, with which kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import dask
import scipy.sparse as sp

from daskkernel.io.ingest import compute_vectors, from_dask, from_memory
from daskkernel.io.rows import Rows, RowsLike, as_matrix, check_shape, is_lazy
from daskkernel.io.store import Location
from daskkernel.io.workspace import Workspace
from daskkernel.native import threads
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.runtime.current import current_executor, local_executor
from daskkernel.runtime.devices import device_memory
from daskkernel.runtime.executor import Executor
from daskkernel.runtime.memory import Budget, MemoryLimit

_LOCAL_ROWS, _LOCAL_COLUMNS = 500, 1000
_COLUMN_VECTORS = 6  # for dense rows: ranges, moments, a centre and factors


def local_rows() -> int:
    """The most rows of a fit that stays in the client. With none, all work is the workers'."""
    return dask.config.get("daskkernel.local-rows", _LOCAL_ROWS)


@dataclass(frozen=True, eq=False)
class Job:
    executor: Executor
    budget: Budget
    workspace: Workspace

    @classmethod
    def start(
        cls, memory_limit: MemoryLimit = None, store: Location | None = None, device: str = "cpu"
    ) -> "Job":
        executor = current_executor()
        budget = Budget.of(executor, memory_limit).reserve("daskkernel")
        if device == "cuda":
            budget = replace(budget, device=device_memory(executor))
        return cls(executor, budget, Workspace(store, executor))

    @contextmanager
    def running(self) -> Iterator["Job"]:
        """Use this process's cores meanwhile, and leave nothing on workers or disk afterwards."""
        try:
            with threads.using(self.executor.local_cores):
                yield self
        finally:
            self.executor.release()
            self.workspace.close()

    def nearest(
        self, memory_limit: MemoryLimit, X: Rows, *vectors: RowsLike | None
    ) -> tuple["Job", list[Any]]:
        """In this process, if so few rows take less time than a trip to a worker; and the input."""
        most = local_rows()
        few = isinstance(X.shape[0], int) and X.shape[0] <= most and X.size <= most * _LOCAL_COLUMNS
        if not (few and self.executor.remote and self.budget.device is None):
            return self, [X, *vectors]
        try:
            given = compute_vectors([X, *vectors], self.executor)
        finally:
            self.executor.release()
        budget = Budget.of(executor := local_executor(), memory_limit).reserve("daskkernel")
        return Job(executor, budget, self.workspace), given

    def ingest(self, X: RowsLike, *vectors: RowsLike | None) -> tuple[RowBlocks, list[Any]]:
        """The rows of ``X``, and ``vectors`` (labels, weights or None) in this process's memory."""
        X, setting = as_matrix(X), (self.executor, self.budget, self.workspace)
        if is_lazy(X):
            return from_dask(X, vectors, *setting)
        return from_memory(X, *setting), compute_vectors(vectors, self.executor)

    def reserve_columns(self, X: Rows, scaled: bool) -> "Job":
        """Set aside the vectors that have a number for each column of ``X``."""
        features, sparse = check_shape(X), sp.issparse(getattr(X, "_meta", X))
        what = f"A fit of {features:,} columns"
        copies = 1 if self.budget.shared else 3  # as it is sent and received
        once = scaled * copies if sparse else _COLUMN_VECTORS
        each = once / self.budget.threads + (0 if sparse else _COLUMN_VECTORS)
        later = 6 * features * self.budget.threads * (scaled and sparse)  # for the tile's tables
        budget = self.budget.reserve_in_each_thread(what, 8 * features * each, later)
        return replace(self, budget=budget)

    def reserve(self, what: str, needed: float, remedy: str = "") -> "Job":
        return replace(self, budget=self.budget.reserve(what, needed, remedy))
