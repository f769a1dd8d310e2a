"""The kernel among a few rows that lie in one process, as the working-set solver uses it."""

import math
from dataclasses import dataclass

import numpy as np

from daskkernel.kernels.points import Points, count
from daskkernel.kernels.tile import Tile
from daskkernel.native.threads import parallel_map, shares

_LARGEST_SET = 2048  # rows; beyond that, a larger block costs more than the sets that it saves
_SET_ENTRIES = 2.6  # in squares of its usual size, since a problem a little larger is solved whole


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

    def __len__(self) -> int:
        return count(self.points)

    @property
    def entry_cost(self) -> float:
        return self.tile.cost

    @property
    def largest_set(self) -> int:
        affordable = math.sqrt(self.room / _SET_ENTRIES / self.tile.dtype.itemsize)
        return int(min(affordable, _LARGEST_SET))

    def take(self, rows: np.ndarray) -> "LocalKernel":
        return LocalKernel(self.tile, self.points.take(rows), self.room)

    def block(self, rows: np.ndarray, width: int) -> np.ndarray:
        chosen = self.points.take(rows)
        out = self.tile.staging((len(rows), width))
        out[:, len(rows) :] = 0
        return threaded_fill(self.tile, chosen, chosen, out)

    def times(
        self, columns: np.ndarray, weights: np.ndarray, rows: np.ndarray | None = None
    ) -> np.ndarray:
        left = self.points if rows is None else self.points.take(rows)
        return threaded_product(self.tile, left, self.points.take(columns), weights[:, None])[:, 0]

    def nearness(self, seeds: np.ndarray) -> np.ndarray:
        if not self.tile.kernel.stationary:
            return np.zeros(len(self))
        return self.times(seeds, np.ones(len(seeds)))
