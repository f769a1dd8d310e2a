"""Setting a job up: where it runs, in how much memory, on which rows, with which kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from daskkernel.io.ingest import ingest
from daskkernel.io.workspace import Workspace
from daskkernel.kernels.definition import Kernel
from daskkernel.kernels.planning import Outline
from daskkernel.matrix.statistics import Moments, moments, pooled
from daskkernel.native import threads
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.runtime.current import current_executor
from daskkernel.runtime.executor import Executor
from daskkernel.runtime.memory import Budget


@dataclass(frozen=True, eq=False)
class Job:
    executor: Executor
    budget: Budget
    workspace: Workspace

    @classmethod
    def start(cls, memory_limit: Any = None, store: Any = None) -> "Job":
        executor = current_executor()
        budget = Budget.of(executor, memory_limit).reserve("daskkernel")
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

    def ingest(self, X: Any, *vectors: Any) -> tuple[RowBlocks, list[Any]]:
        return ingest(X, vectors, self.executor, self.budget, self.workspace)

    def reserve(self, what: str, needed: float, remedy: str = "") -> "Job":
        return replace(self, budget=self.budget.reserve(what, needed, remedy))


def resolve_kernel(
    rows: RowBlocks,
    outline: Outline,
    function: Any,
    gamma: Any,
    degree: int,
    coef0: float,
    standardize: bool = False,
    weights: np.ndarray | None = None,
) -> Kernel:
    """Fix what depends on the data. A weight counts as that many copies of its row."""
    mean = scale = entries = None
    features = outline.sample.shape[1]
    if standardize and function != "precomputed":
        columns = moments(rows, weights, by_column=True)
        scale = np.sqrt(np.where(columns.variance > 0, columns.variance, 1.0))
        mean = None if sp.issparse(outline.sample) else columns.mean
        centred = columns.mean if mean is None else columns.mean - mean
        entries = pooled(Moments(columns.weight, centred / scale, columns.variance / scale**2))
    if isinstance(gamma, str):
        variance = 1.0
        if gamma == "scale" and function in ("rbf", "poly", "sigmoid", "laplacian"):
            variance = float((entries or moments(rows, weights, by_column=False)).variance[0])
        gamma = 1 / (features * variance) if variance > 0 else 1.0
    return Kernel(function, float(gamma), int(degree), float(coef0), mean, scale)
