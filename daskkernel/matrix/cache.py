"""Keeping rows of the kernel for the working-set solver, where entries are costly."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from daskkernel.kernels.builtin import SparseTile
from daskkernel.kernels.given import add_rows, store_mirrored
from daskkernel.kernels.points import Points
from daskkernel.matrix.local import LocalKernel
from daskkernel.native import costs
from daskkernel.native.buffers import buffer
from daskkernel.native.jit import compiled
from daskkernel.native.threads import parallel_map, sections, shares, slices
from daskkernel.native.types import Floats, Indices

_RUN_ENTRIES, _LEAST_RUN = 1 << 19, 512  # of the missing rows, and their columns, computed at once
LEAST_CACHED_ROWS = 2000  # smaller problems end before a row is needed twice


@compiled
def _copy_known(table: Floats, slots: Indices, rows: Indices, out: Floats) -> None:
    for i in range(len(slots)):
        row, target = table[max(slots[i], 0)], out[i]
        for j in range(len(rows) if slots[i] >= 0 else 0):
            target[j] = row[np.uint64(rows[j])]


@compiled
def _complete(known: Indices, unknown: Indices, some: Indices, fresh: Floats, out: Floats) -> None:
    """Fill in ``some`` rows that are not cached: by symmetry, and from their ``fresh`` entries."""
    for first in range(0, len(some), costs.LINE_ENTRIES):
        for j in known:
            for a in range(first, min(len(some), first + costs.LINE_ENTRIES)):
                out[np.uint64(some[a]), np.uint64(j)] = out[np.uint64(j), np.uint64(some[a])]
    for a in range(len(some)):
        for b in range(len(unknown)):
            out[np.uint64(some[a]), np.uint64(unknown[b])] = fresh[a, b]


@compiled
def _scatter(block: Floats, rows: Indices, table: Floats, slots: Indices, columns: Indices) -> None:
    for i in range(len(rows)):
        source, target = block[rows[i]], table[slots[i]]
        for j in range(len(columns)):
            target[np.uint64(columns[j])] = source[j]


class RowCache:
    """Whole rows, so that one entry serves every depth of shrinking. The stalest go first."""

    def __init__(self, kernel: LocalKernel, capacity: int) -> None:
        self.kernel = kernel
        self.table = np.empty((capacity, len(kernel)), kernel.tile.dtype)  # paged in as it fills
        self.slots = np.full(len(kernel), -1)
        self._owners = np.full(capacity, -1)
        self._used = np.zeros(capacity, np.int64)
        self._clock = self._filled = 0
        self.recent: tuple[Indices, Floats] | None = None  # a working set, and its block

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
        if len(missing := rows[slots < 0]):
            vacant, size = self._vacate(len(missing)), len(self.kernel)
            columns = self._beyond_recent(missing, vacant)
            compute = partial(self._compute, self.kernel.points.take(missing), vacant, columns)
            size = size if columns is None else len(columns)
            parallel_map(compute, shares(size, size * (len(missing) + 16) * self.kernel.entry_cost))
            self.slots[missing] = vacant
            self._owners[vacant] = missing
            self._used[vacant] = self._clock
        return self.slots[rows]

    def _beyond_recent(self, rows: Indices, slots: Indices) -> Indices | None:
        """The columns that are left, if the last working set's block has given those rows others."""
        if self.recent is None:
            return None
        (members, block), tile, size = self.recent, self.kernel.tile, len(self.kernel)
        places = members.searchsorted(rows).clip(max=len(members) - 1)
        saved = len(rows) * len(members) * tile.cost
        copying = size * (tile.row_bytes * costs.COPY + len(rows) * costs.CACHED_READ)
        if saved < copying or (members[places] != rows).any():
            return None
        _scatter(block, places, self.table, slots, members)
        return np.delete(np.arange(size), members)

    def _compute(
        self, chosen: Points, slots: Indices, columns: Indices | None, part: slice
    ) -> None:
        """That part of the ``chosen`` points' rows, or of those columns of them."""
        tile = self.kernel.tile
        for run in sections(part.start, part.stop, max(_LEAST_RUN, _RUN_ENTRIES // len(slots))):
            others = self.kernel.points.take(run if columns is None else columns[run])
            shape = len(slots), run.stop - run.start
            if columns is None and issubclass(
                type(tile), SparseTile
            ):  # it lays out its right side anew at each call
                tile.fill(others, chosen, block := buffer("product", shape[::-1], tile.dtype))
                store_mirrored(block, self.table, slots, run.start)
                continue
            tile.fill(chosen, others, block := buffer("product", shape, tile.dtype))
            if columns is None:
                self.table[slots, run] = block
            else:
                _scatter(block, np.arange(len(slots)), self.table, slots, columns[run])

    def add(self, rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
        """Add a combination of at most ``len(table)`` rows to ``out``."""
        slots = self.fetch(rows)
        parts = shares(len(out), len(out) * len(slots) * costs.CACHED_READ)
        parallel_map(lambda p: add_rows(self.table, slots, weights, p.start, out[p]), parts)


@dataclass(frozen=True, eq=False)
class CachedKernel:
    cache: RowCache
    members: np.ndarray  # these rows, among the cache's
    slots = 1  # blocks would each want a cache, so threads share the products instead

    @property
    def entry_cost(self) -> float:
        """Of a typical mix of cached and new entries."""
        return costs.CACHED_READ + self.cache.kernel.entry_cost / 4

    @property
    def largest_set(self) -> int:
        return self.cache.kernel.largest_set

    def __len__(self) -> int:
        return len(self.members)

    def take(self, rows: np.ndarray) -> "CachedKernel":
        return CachedKernel(self.cache, self.members[rows])

    def block(self, rows: np.ndarray, width: int) -> np.ndarray:
        cache, rows = self.cache, self.members[rows]
        slots = cache.slots[rows]
        known, unknown = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0)
        fresh = cache.kernel.block(rows[unknown], len(unknown))
        out = buffer("assembled", (len(rows), width), fresh.dtype)
        out[:, len(rows) :] = 0
        parts = shares(len(rows), len(known) * len(rows))
        parallel_map(lambda part: _copy_known(cache.table, slots[part], rows, out[part]), parts)
        parts = shares(len(unknown), len(unknown) * len(rows))
        parallel_map(lambda p: _complete(known, unknown, unknown[p], fresh[p], out), parts)
        cache.recent = rows, out
        return out

    def times(
        self, columns: np.ndarray, weights: np.ndarray, rows: np.ndarray | None = None
    ) -> np.ndarray:
        out = np.zeros(len(self.cache.kernel))
        for run in slices(len(columns), len(self.cache.table) // 2):
            self.cache.add(self.members[columns[run]], weights[run], out)
        self.cache.recent = None  # its buffer serves the thread's next block
        return out[self.members if rows is None else self.members[rows]]

    def nearness(self, seeds: np.ndarray) -> np.ndarray:
        """Of the seeds that are cached; a pass over all the points for the others costs too much."""
        seeds = seeds[self.cache.slots[self.members[seeds]] >= 0]
        return self.times(
            seeds, np.full(len(seeds), float(self.cache.kernel.tile.kernel.stationary))
        )


def with_cache(kernel: LocalKernel, room: float) -> LocalKernel | CachedKernel:
    """The kernel itself, if that many bytes hold too few of its rows."""
    capacity = int(min(len(kernel), room / len(kernel) / kernel.tile.dtype.itemsize))
    if capacity < LEAST_CACHED_ROWS:
        return kernel
    return CachedKernel(RowCache(kernel, capacity), np.arange(len(kernel)))
