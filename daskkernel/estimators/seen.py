"""The rows that ``partial_fit`` adds to: in this process's memory, or under ``store=``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from daskkernel.estimators.targets import joined_labels
from daskkernel.io.store import Store, save_block
from daskkernel.matrix.job import Job
from daskkernel.matrix.statistics import fingerprint, rows_hash, spread_sample
from daskkernel.native.threads import slices
from daskkernel.runtime.blocks import RowBlocks, concatenated
from daskkernel.runtime.executor import defer

_SAMPLED_ROWS = 16
_SUMMED_ENTRIES = 1 << 18  # at once, since they may be copied as float64


def _bit_sum(source: Any, size: int, width: int) -> int:
    """Of the entries as integers: exact, so the same in any order and memory layout."""
    runs = slices(size, max(1, _SUMMED_ENTRIES // width))
    parts = (np.asarray(source[run], np.float64).view(np.uint64) for run in runs)
    return sum(int(part.sum()) for part in parts) % 2**64


def _checksum(X: Any) -> str:
    """Sums notice an edit, and a few rows a shuffle, at a fraction of the cost of a full hash."""
    source, (size, features) = getattr(X, "iloc", X), X.shape
    sample = source[spread_sample(size, _SAMPLED_ROWS)]
    if sp.issparse(X):
        sample.sort_indices()
        sums = _bit_sum(X.data, X.nnz, 1), X.indices.sum()
        return fingerprint(sample.data, sample.indices, sums)
    return fingerprint(np.asarray(sample, np.float64), _bit_sum(source, size, features))


@dataclass(frozen=True, eq=False)
class Held:
    X: Any

    def rows(self, job: Job) -> RowBlocks:
        return job.ingest(self.X)[0]


@dataclass(frozen=True, eq=False)
class Borrowed(Held):
    """The array that was passed to ``fit``. It is not copied, and stays out of pickles."""

    checksum: str

    @classmethod
    def of(cls, X: Any) -> "Borrowed":
        return cls(X, _checksum(X))

    def rows(self, job: Job) -> RowBlocks:
        if _checksum(self.X) != self.checksum:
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
