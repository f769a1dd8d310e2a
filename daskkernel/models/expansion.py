"""A function of the form ``k(x, rows) @ weights``."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from daskkernel.kernels import cuda
from daskkernel.kernels.definition import Kernel
from daskkernel.kernels.planning import candidate_tiles
from daskkernel.kernels.points import Points
from daskkernel.kernels.tile import Tile
from daskkernel.matrix.statistics import block_outline

_SMALL_MODEL = 20_000  # values in the rows; under this, float32 would save no noticeable time


class Function(Protocol):
    """What a model evaluates on a checked block of rows."""

    def __call__(self, block: Any) -> np.ndarray:
        """Of shape (rows, outputs), in float64."""

    def time(self, rows: int) -> float:
        """About how many nanoseconds that many rows take."""


class Cached:
    """Leaves what a dataclass has derived from its fields out of its pickle."""

    def __getstate__(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)}  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Expansion(Cached):
    kernel: Kernel
    rows: Any  # (terms, features), dense or CSR
    weights: np.ndarray  # (terms, outputs)
    accuracy: float  # allowed rounding error of an output
    device: str = field(default="cpu", kw_only=True)  # where it runs, if that is there

    @cached_property
    def tile(self) -> Tile:
        """Away from the rows only a stationary kernel is bounded, so the others use float64."""
        tiles = candidate_tiles(self.kernel, block_outline(self.rows))
        if self.device == "cuda" and not cuda.unavailable():
            tiles = cuda.CudaTile.twins(tiles)
        rough = self.kernel.stationary and self.rows.size > _SMALL_MODEL
        amplification = max(1.0, float(np.linalg.norm(self.weights, axis=0).max()))
        allowed = [tile for tile in tiles if rough or tile.dtype == np.float64]
        accurate = (tile for tile in allowed if tile.worst_error * amplification <= self.accuracy)
        return next(accurate, None) or min(allowed, key=lambda tile: tile.worst_error)

    @cached_property
    def points(self) -> Points:
        return self.tile.as_columns(self.tile.pack(self.rows))

    def time(self, rows: int) -> float:
        return self.tile.product_time(rows, len(self.weights)) + rows * self.tile.features

    def __call__(self, block: Any) -> np.ndarray:
        return self.tile.product(self.tile.pack(block), self.points, self.weights)


@dataclass(frozen=True, eq=False)
class Zero:
    """The expansion with no terms."""

    outputs: int

    def time(self, rows: int) -> float:
        return rows

    def __call__(self, block: Any) -> np.ndarray:
        return np.zeros((block.shape[0], self.outputs))
