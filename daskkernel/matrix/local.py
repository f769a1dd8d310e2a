"""The kernel among a few rows that lie in one process, as the working-set solver uses it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from daskkernel.kernels.cuts import random_cuts
from daskkernel.kernels.given import store_mirrored
from daskkernel.kernels.points import DensePoints, Points, SparsePoints, count
from daskkernel.kernels.tile import Tile
from daskkernel.native.threads import cores, parallel_map, shares, slices, using
from daskkernel.native.types import Floats, Indices
from daskkernel.solvers.working_sets import Result

# Rows beyond which a block costs more than the sets that it saves; more, if it is mirrored.
_LARGEST_SET, _LARGEST_COSTLY_SET = 1400, 2016
_SET_ENTRIES = 2.6  # in squares of its usual size, since a problem a little larger is solved whole
_LEAST_RUN = 256  # rows that are copied at once for a product
_STRIP = 256  # rows of a symmetric block that are computed at once
SET_BYTES = 30e6  # that a thread needs for working sets of its own
_STEP_BYTES = 16  # for each row, of a block's step; they may take a few times a working set's room


def threaded_product(tile: Tile, left: Points, right: Points, weights: np.ndarray) -> np.ndarray:
    """``tile.product`` on as many of the caller's cores as it can keep busy."""
    parts = shares(count(left), tile.product_time(count(left), count(right)))
    if len(parts) == 1:
        return tile.product(left, right, weights)
    return np.concatenate(parallel_map(lambda p: tile.product(left.take(p), right, weights), parts))


def threaded_fill(tile: Tile, left: Points, right: Points, out: np.ndarray) -> np.ndarray:
    parts = shares(count(left), count(left) * count(right) * tile.cost)
    parallel_map(lambda part: tile.fill(left.take(part), right, out[part]), parts)
    return out


def symmetric_fill(tile: Tile, points: Points, out: Floats) -> Floats:
    """``k(points, points)``, of which the part below the diagonal is computed, and mirrored."""

    def fill(strip: slice) -> None:
        tile.fill(points.take(strip), points.take(slice(0, strip.stop)), out[strip])
        store_mirrored(out[strip], out, np.arange(strip.start), strip.start)

    parallel_map(fill, slices(count(points), _STRIP)[::-1])
    return out


def threaded_block(tile: Tile, left: Points, right: Points) -> np.ndarray:
    """``tile.resident_block``, on the caller's cores."""
    if tile.device != "cpu":
        return tile.resident_block(left, right)
    return threaded_fill(tile, left, right, np.empty((count(left), count(right)), tile.dtype))


@dataclass(frozen=True, eq=False)
class LocalKernel:
    """Every entry is recomputed when needed: with few features, that beats reading memory."""

    tile: Tile
    points: Points
    room: float  # bytes for the block of a working set
    slots: int = 1

    def __len__(self) -> int:
        return count(self.points)

    @property
    def entry_cost(self) -> float:
        return self.tile.cost

    @property
    def largest_set(self) -> int:
        affordable = math.sqrt(self.room / _SET_ENTRIES / self.tile.dtype.itemsize)
        return int(min(affordable, _LARGEST_COSTLY_SET if self.tile.worth_tiling else _LARGEST_SET))

    @property
    def computed_share(self) -> float:
        return self.tile.product_time(len(self), len(self)) / (len(self) ** 2 * self.tile.cost)

    def take(self, rows: np.ndarray) -> "LocalKernel":
        return LocalKernel(self.tile, self.points.take(rows), self.room, self.slots)

    def each(
        self, function: Callable[..., Result], calls: Sequence[Sequence[object]]
    ) -> list[Result]:
        single = replace(self, room=self.room / self.slots, slots=1)
        with using(min(cores(), self.slots)):
            return parallel_map(lambda call: function(single, *call), calls)

    def split(self, rows: Indices, count: int, rng: np.random.Generator) -> list[Indices]:
        count = min(count, int(4 * self.room / _STEP_BYTES / len(self)))
        if count < 2 or not isinstance(self.points, DensePoints | SparsePoints):
            return []
        return [
            rows[part] for part in random_cuts(self.points, rows, self.tile.features, count, rng)
        ]

    def block(self, rows: np.ndarray, width: int) -> np.ndarray:
        chosen = self.points.take(rows)
        out = self.tile.staging((len(rows), width))
        out[:, len(rows) :] = 0
        if self.tile.device == "cpu" and self.tile.worth_tiling and len(rows) > _STRIP:
            return symmetric_fill(self.tile, chosen, out)
        return threaded_fill(self.tile, chosen, chosen, out)

    def times(
        self, columns: np.ndarray, weights: np.ndarray, rows: np.ndarray | None = None
    ) -> np.ndarray:
        sources, weights = self.points.take(columns), weights[:, None]
        if rows is None:
            return threaded_product(self.tile, self.points, sources, weights)[:, 0]
        out = np.empty(len(rows))
        for run in slices(len(rows), max(_LEAST_RUN, int(self.room / self.tile.row_bytes))):
            own = self.points.take(rows[run])
            out[run] = threaded_product(self.tile, own, sources, weights)[:, 0]
        return out

    def nearness(self, seeds: np.ndarray) -> np.ndarray:
        if not self.tile.kernel.stationary:
            return np.zeros(len(self))
        return self.times(seeds, np.ones(len(seeds)))
