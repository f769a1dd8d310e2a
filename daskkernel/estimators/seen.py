"""The rows that ``partial_fit`` adds to: in this process's memory, or under ``store=``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from daskkernel.io.store import Store, save_block
from daskkernel.matrix.job import Job
from daskkernel.matrix.statistics import fingerprint, rows_hash, spread_sample
from daskkernel.runtime.blocks import RowBlocks, concatenated
from daskkernel.runtime.executor import defer

_GLANCE_ROWS = 16


def _glance(X: Any) -> str:
    """A hash of a few rows. It notices an array that was rescaled, or filled with another batch."""
    rows = getattr(X, "iloc", X)[spread_sample(X.shape[0], _GLANCE_ROWS)]
    return fingerprint(rows.data if sp.issparse(rows) else np.asarray(rows, np.float64))


@dataclass(frozen=True, eq=False)
class Held:
    X: Any

    def rows(self, job: Job) -> RowBlocks:
        return job.ingest(self.X)[0]


@dataclass(frozen=True, eq=False)
class Borrowed(Held):
    """The array that was passed to ``fit``. It is not copied, and stays out of pickles."""

    glance: str

    @classmethod
    def of(cls, X: Any) -> "Borrowed":
        return cls(X, _glance(X))

    def rows(self, job: Job) -> RowBlocks:
        if _glance(self.X) != self.glance:
            raise ValueError(
                "The rows that were passed to fit have changed since. "
                "Call partial_fit for the first batch too; it keeps a copy."
            )
        return super().rows(job)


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
    rows.executor.map(
        "write-rows", save_block, [(block, folder / str(k)) for k, block in enumerate(rows.blocks)]
    )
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
        if self.batches and (self.y.dtype.kind in "biuf") != (y.dtype.kind in "biuf"):
            y = y.astype(object)  # or NumPy would spell the numbers as text
        y = np.concatenate([self.y, y] if self.batches else [y])
        return Seen(batches, y, np.concatenate([self.weights, weights])), everything

    @property
    def borrowed(self) -> bool:
        return any(isinstance(batch, Borrowed) for batch in self.batches)


NOTHING = Seen([], np.zeros(0), np.zeros(0))
