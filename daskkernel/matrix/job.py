"""Setting a job up: where it runs, in how much memory, on which rows, with which kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from daskkernel.io.ingest import ingest
from daskkernel.io.workspace import Workspace
from daskkernel.native import threads
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.runtime.current import current_executor
from daskkernel.runtime.devices import device_memory
from daskkernel.runtime.executor import Executor
from daskkernel.runtime.memory import Budget


@dataclass(frozen=True, eq=False)
class Job:
    executor: Executor
    budget: Budget
    workspace: Workspace

    @classmethod
    def start(cls, memory_limit: Any = None, store: Any = None, device: str = "cpu") -> "Job":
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

    def ingest(self, X: Any, *vectors: Any) -> tuple[RowBlocks, list[Any]]:
        return ingest(X, vectors, self.executor, self.budget, self.workspace)

    def reserve(self, what: str, needed: float, remedy: str = "") -> "Job":
        return replace(self, budget=self.budget.reserve(what, needed, remedy))
