"""The rows that ``partial_fit`` adds to: in this process's memory, or under ``store=``."""

from dataclasses import dataclass

import numpy as np

from daskkernel.estimators.targets import joined_labels
from daskkernel.io.job import Job
from daskkernel.io.rows import Rows
from daskkernel.io.store import Store, save_block
from daskkernel.matrix.hashing import fingerprint, rows_hash
from daskkernel.runtime.blocks import RowBlocks, concatenated
from daskkernel.runtime.executor import defer

_COPIED_BYTES = 64e6  # of the rows of a fit, up to which it keeps a copy for partial_fit


@dataclass(frozen=True, eq=False)
class Held:
    X: Rows

    def rows(self, job: Job) -> RowBlocks:
        return job.ingest(self.X)[0]


@dataclass(frozen=True, eq=False)
class Borrowed(Held):
    """The rows of ``fit``, which stay out of pickles. Large ones are the caller's, under a hash."""

    checksum: str | None = None

    @classmethod
    def of(cls, X: Rows, rows: RowBlocks, job: Job) -> "Borrowed":
        small = rows.nbytes <= min(_COPIED_BYTES, job.budget.client_room / 8)
        return cls(X.copy()) if small else cls(X, rows_hash(rows))

    def rows(self, job: Job) -> RowBlocks:
        rows = super().rows(job)
        if self.checksum and rows_hash(rows) != self.checksum:
            raise ValueError(
                "The rows that were passed to fit have changed since. "
                "Call partial_fit for the first batch too; it keeps a copy."
            )
        return rows


@dataclass(frozen=True, eq=False)
class Stored:
    folder: Store
    sizes: list[int]
    row_bytes: float

    def rows(self, job: Job) -> RowBlocks:
        blocks = [defer((self.folder / str(k)).load) for k in range(len(self.sizes))]
        rows = RowBlocks(job.executor, blocks, self.sizes, self.row_bytes, held=False)
        return rows.hold("read-rows") if rows.nbytes <= job.budget.rows / 4 else rows


def keep(rows: RowBlocks, job: Job, seen_bytes: float) -> Held | Stored:
    if job.workspace.store is None:
        job.budget.reserve("Keeping the rows for partial_fit", seen_bytes, ", or pass store=")
        return Held(rows.fetch().copy())
    folder = job.workspace.store / f"rows-{fingerprint(rows_hash(rows), rows.sizes)}"
    calls = [(block, folder / str(k)) for k, block in enumerate(rows.blocks)]
    rows.executor.map("write-rows", save_block, calls)
    return Stored(folder, rows.sizes, rows.row_bytes)


@dataclass(frozen=True, eq=False)
class Seen:
    batches: list[Held | Stored]
    y: np.ndarray
    weights: np.ndarray

    def extended(
        self, rows: RowBlocks, y: np.ndarray, weights: np.ndarray, job: Job
    ) -> tuple["Seen", RowBlocks]:
        """With another batch; and all the rows, on the workers."""
        everything = concatenated([*(batch.rows(job) for batch in self.batches), rows])
        batches = [*self.batches, keep(rows, job, everything.nbytes)]
        y = joined_labels(self.y, y) if self.batches else y.copy()
        return Seen(batches, y, np.concatenate([self.weights, weights])), everything

    @property
    def borrowed(self) -> bool:
        return any(isinstance(batch, Borrowed) for batch in self.batches)


NOTHING = Seen([], np.zeros(0), np.zeros(0))
