"""Keeping rows of the kernel for the working-set solver, where entries are dear."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from daskkernel.kernels.builtin import SparseTile
from daskkernel.kernels.tile import buffer
from daskkernel.matrix.local import LocalKernel
from daskkernel.native.jit import compiled
from daskkernel.native.threads import parallel_map, shares, slices
from daskkernel.solvers.descent import WORKING_SET

WORTH_CACHING = 1.2  # nanoseconds an entry; storing one costs about half of that
_READ_COST = 0.3
_RUN = 1024  # columns of the missing rows that are computed at once
_LEAST_SIZE = 2000  # smaller problems end before a row is needed twice


@compiled
def _combine(table: Any, slots: Any, weights: Any, out: Any, ends: tuple[int, int]) -> None:
    sums = out[ends[0] : ends[1]]
    for k in range(0, len(slots), 2):  # two streams at once keep memory busier than one
        other = min(k + 1, len(slots) - 1)
        first, second = table[slots[k], ends[0] : ends[1]], table[slots[other], ends[0] : ends[1]]
        a, b = weights[k], weights[other] * (other > k)
        for i in range(len(sums)):
            sums[i] += a * first[i] + b * second[i]


@compiled
def _store_mirrored(block: Any, table: Any, slots: Any, first: int) -> None:
    for start in range(0, len(block), 64):
        part = block[start : start + 64]
        for j in range(len(slots)):
            row = table[slots[j], first + start : first + start + len(part)]
            for i in range(len(part)):
                row[i] = part[i, j]


@compiled
def _copy_known(table: Any, slots: Any, rows: Any, out: Any) -> None:
    for i in range(len(slots)):
        row, target = table[max(slots[i], 0)], out[i]
        for j in range(len(rows) if slots[i] >= 0 else 0):
            target[j] = row[np.uint64(rows[j])]


@compiled
def _complete(known: Any, unknown: Any, fresh: Any, out: Any) -> None:
    """Fill in the rows that are not cached: by symmetry, and among themselves from ``fresh``."""
    for first in range(0, len(unknown), 16):
        some = unknown[first : first + 16]
        for j in known:
            for i in some:
                out[np.uint64(i), np.uint64(j)] = out[np.uint64(j), np.uint64(i)]
    for a in range(len(unknown)):
        target, source = out[unknown[a]], fresh[a]
        for b in range(len(unknown)):
            target[np.uint64(unknown[b])] = source[b]


class RowCache:
    """Whole rows, so that one entry serves every depth of shrinking. The stalest go first."""

    def __init__(self, kernel: LocalKernel, capacity: int) -> None:
        self.kernel = kernel
        self.table = np.empty((capacity, len(kernel)), kernel.tile.dtype)  # paged in as it fills
        self.slots = np.full(len(kernel), -1)
        self._owners = np.full(capacity, -1)
        self._used = np.zeros(capacity, np.int64)
        self._clock = self._filled = 0

    def _vacate(self, count: int) -> np.ndarray:
        if self._filled + count <= len(self.table):
            self._filled += count
            return np.arange(self._filled - count, self._filled)
        self._filled = len(self.table)
        slots = np.argsort(self._used, kind="stable")[:count]
        owners = self._owners[slots]
        self.slots[owners[owners >= 0]] = -1
        return slots

    def fetch(self, rows: np.ndarray) -> np.ndarray:
        """The slots of at most ``len(table)`` rows, computing those that are missing."""
        self._clock += 1
        slots = self.slots[rows]
        self._used[slots[slots >= 0]] = self._clock
        missing = np.unique(rows[slots < 0])
        if len(missing):
            vacant = self._vacate(len(missing))
            tile = self.kernel.tile
            points = self.kernel.points
            chosen = points.take(missing)

            def compute(part: slice) -> None:
                for run in slices(part.stop - part.start, _RUN):
                    columns = slice(part.start + run.start, part.start + run.stop)
                    shape = len(missing), run.stop - run.start
                    if isinstance(tile, SparseTile):  # it lays out its right side anew at each call
                        tile.fill(
                            points.take(columns),
                            chosen,
                            block := buffer("product", shape[::-1], tile.dtype),
                        )
                        _store_mirrored(block, self.table, vacant, columns.start)
                    else:
                        tile.fill(
                            chosen,
                            points.take(columns),
                            block := buffer("product", shape, tile.dtype),
                        )
                        self.table[vacant, columns] = block

            parallel_map(
                compute,
                shares(len(self.kernel), (len(missing) + 16) * len(self.kernel) * tile.cost),
            )
            self.slots[missing] = vacant
            self._owners[vacant] = missing
            self._used[vacant] = self._clock
        return self.slots[rows]


@dataclass(frozen=True, eq=False)
class CachedKernel:
    cache: RowCache
    members: np.ndarray  # these rows, among the cache's

    @property
    def entry_cost(self) -> float:
        """Of a typical mix of cached and new entries."""
        return _READ_COST + self.cache.kernel.entry_cost / 4

    def __len__(self) -> int:
        return len(self.members)

    def take(self, rows: np.ndarray) -> "CachedKernel":
        return CachedKernel(self.cache, self.members[rows])

    def block(self, rows: np.ndarray, width: int) -> np.ndarray:
        cache, rows = self.cache, self.members[rows]
        slots = cache.slots[rows]
        unknown = rows[slots < 0]
        fresh = cache.kernel.block(unknown, len(unknown))
        out = buffer("assembled", (len(rows), width), fresh.dtype)
        out[:, len(rows) :] = 0
        parts = shares(len(rows), len(rows) ** 2)
        parallel_map(lambda part: _copy_known(cache.table, slots[part], rows, out[part]), parts)
        _complete(np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0), fresh, out)
        return out

    def times(
        self, columns: np.ndarray, weights: np.ndarray, rows: np.ndarray | None = None
    ) -> np.ndarray:
        cache = self.cache
        out = np.zeros(len(cache.kernel))
        for run in slices(len(columns), WORKING_SET):
            slots = cache.fetch(self.members[columns[run]])
            parts = shares(len(out), len(out) * len(slots) * _READ_COST)
            parallel_map(
                partial(_combine, cache.table, slots, weights[run], out),
                [(p.start, p.stop) for p in parts],
            )
        return out[self.members if rows is None else self.members[rows]]

    def nearness(self, seeds: np.ndarray) -> np.ndarray:
        """Of the seeds that are cached; a pass over all the points for the others costs too much."""
        seeds = seeds[self.cache.slots[self.members[seeds]] >= 0]
        return self.times(
            seeds, np.full(len(seeds), float(self.cache.kernel.tile.kernel.stationary))
        )


def cached_if_worthwhile(kernel: LocalKernel, room: float) -> LocalKernel | CachedKernel:
    size, tile = len(kernel), kernel.tile
    capacity = int(min(size, room / size / tile.dtype.itemsize))
    dear = tile.product_time(size, WORKING_SET) > size * WORKING_SET * WORTH_CACHING
    if not dear or min(size, capacity) < _LEAST_SIZE:
        return kernel
    return CachedKernel(RowCache(kernel, capacity), np.arange(size))
