"""A function of the form ``k(x, rows) @ weights``."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Protocol

import numpy as np

from daskkernel.io.rows import block_bytes
from daskkernel.kernels.cuda import tile as cuda
from daskkernel.kernels.definition import Kernel
from daskkernel.kernels.planning import candidate_tiles, choose_tile
from daskkernel.kernels.points import Points
from daskkernel.kernels.tile import Tile
from daskkernel.matrix.outline import block_outline
from daskkernel.native.cached import Cached
from daskkernel.native.threads import slices
from daskkernel.native.types import Matrix

_SMALL_MODEL = 20_000  # values in the rows; under this, float32 would save no noticeable time
_ROUGH_ERROR = 0.05  # of a decision; beyond it, too many rows would have to be evaluated twice


class Function(Protocol):
    """What a model evaluates on a checked block of rows."""

    def __call__(self, block: Matrix) -> np.ndarray:
        """Of shape (rows, outputs), in float64."""

    def time(self, rows: int) -> float:
        """About how many nanoseconds that many rows take."""

    @property
    def query_bytes(self) -> float:
        """The working memory for a row, beside the row itself and its outputs."""


@dataclass(frozen=True, eq=False)
class Expansion(Cached):
    kernel: Kernel
    rows: Matrix  # (terms, features), dense or CSR
    weights: np.ndarray  # (terms, outputs)
    accuracy: float  # allowed rounding error of an output
    device: str = field(default="cpu", kw_only=True)  # where it runs, if that is there
    room: float = field(default=math.inf, kw_only=True)  # bytes for the packed rows

    @cached_property
    def mass(self) -> float:
        """The largest 1-norm of an output's weights. Rounding errors that line up grow with it."""
        return max(float(np.abs(column).sum()) for column in self.weights.T)

    @cached_property
    def _tiles(self) -> list[Tile]:
        tiles = candidate_tiles(self.kernel, block_outline(self.rows))
        on_gpu = self.device == "cuda" and not cuda.unavailable()
        return cuda.CudaTile.twins(tiles) if on_gpu else tiles

    @property
    def _may_round(self) -> bool:
        """Away from the rows only a stationary kernel is bounded, so the others use float64."""
        return self.kernel.stationary and self.rows.size > _SMALL_MODEL

    @cached_property
    def tile(self) -> Tile:
        dtype = None if self._may_round else np.float64
        return choose_tile(self._tiles, self.accuracy / max(1.0, self.mass), dtype, bounded=True)

    @property
    def error(self) -> float:
        """A bound on the rounding error of an output."""
        return self.tile.product_error * self.mass

    @cached_property
    def norm(self) -> float:
        """A bound on the 2-norm of an output's weights. Independent errors grow with it."""
        return math.sqrt(self.mass * max(self.weights.max(), -self.weights.min()))

    @cached_property
    def rough(self) -> "Expansion | None":
        """A faster twin with a larger ``error``, which is still enough to classify most rows."""
        suited = (tile for tile in self._tiles if tile.worst_error * self.norm <= _ROUGH_ERROR)
        tile, twin = next(suited, self.tile), replace(self)
        vars(twin).update(mass=self.mass, norm=self.norm, tile=tile)
        return twin if self._may_round and tile.cost < self.tile.cost else None

    @property
    def nbytes(self) -> float:
        """Of the model. Its attributes hold the weights twice more."""
        scaling = [part for part in (self.kernel.mean, self.kernel.scale) if part is not None]
        return block_bytes(self.rows) + 3 * self.weights.nbytes + sum(s.nbytes for s in scaling)

    @property
    def packed_bytes(self) -> float:
        """Of the points, which are kept if they fit in ``room``, and of the rough twin's."""
        return 1.5 * len(self.weights) * self.tile.row_bytes

    @cached_property
    def _points(self) -> Points:
        return self.tile.as_columns(self.tile.pack(self.rows))

    def terms(self) -> Iterator[tuple[slice, Points]]:
        """Runs of the rows, with their points."""
        if self.packed_bytes <= self.room:
            yield slice(0, len(self.weights)), self._points
            return
        for run in slices(len(self.weights), max(1, int(self.room / self.tile.row_bytes / 2))):
            yield run, self.tile.as_columns(self.tile.pack(self.rows[run]))

    def time(self, rows: int) -> float:
        return self.tile.product_time(rows, len(self.weights)) + rows * self.tile.features

    @property
    def query_bytes(self) -> float:
        return 2 * self.tile.row_bytes

    def __call__(self, block: Matrix) -> np.ndarray:
        queries = self.tile.pack(block)
        parts = (self.tile.product(queries, own, self.weights[run]) for run, own in self.terms())
        return reduce(np.add, parts)


@dataclass(frozen=True, eq=False)
class Zero:
    """The expansion with no terms."""

    outputs: int
    query_bytes = 0.0

    def time(self, rows: int) -> float:
        return rows

    def __call__(self, block: Matrix) -> np.ndarray:
        return np.zeros((block.shape[0], self.outputs))
