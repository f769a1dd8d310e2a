"""The tile for few dense features, where geometry can spare most of a large product."""

import math
from dataclasses import dataclass

import numpy as np

from daskkernel.kernels.builtin import FusedTile
from daskkernel.kernels.families import Metric, Stationary
from daskkernel.kernels.grid import MOST_CELLS, MOST_FEATURES, Grid, point_time
from daskkernel.kernels.packing import Offset, pack_dense
from daskkernel.kernels.points import DensePoints, count
from daskkernel.native.types import Matrix


@dataclass(frozen=True, eq=False)
class DifferenceTile(FusedTile[DensePoints]):
    """A stationary kernel from coordinate differences, so accurate however far apart rows lie."""

    family: Stationary

    def pack_unplaced(self, rows: Matrix) -> DensePoints:
        return pack_dense(rows, *self._packing())

    def _form(self) -> tuple[float, Offset]:
        factor, _ = super()._form()
        return factor / math.sqrt(2) if self.family.metric is Metric.SQUARED else factor, Offset()

    def _grid(self, rows: int, right: DensePoints) -> Grid | None:
        """The grid around ``right``, if a product through it beats the direct one."""
        direct = rows * count(right) * self.cost
        if self._grid_time(rows, count(right)) >= direct - self._saving(rows, count(right)):
            return None
        grid = Grid.around(right.values)
        return grid if grid.cells <= min(MOST_CELLS, direct / 4) else None

    def _grid_time(self, rows: int, columns: int) -> float:
        if not self.family.gridded or self.features > MOST_FEATURES:
            return math.inf
        return (rows + columns) * point_time(self.features, self.dtype)

    def product_time(self, rows: int, columns: int) -> float:
        return min(super().product_time(rows, columns), self._grid_time(rows, columns))

    def product(self, left: DensePoints, right: DensePoints, weights: np.ndarray) -> np.ndarray:
        grid = self._grid(count(left) // weights.shape[1], right)
        if grid is None:
            return super().product(left, right, weights)
        sums = [grid.read(grid.spread(right.values, w), left.values) for w in weights.T]
        return np.column_stack(sums)
