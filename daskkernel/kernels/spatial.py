"""The tile for few dense features, where geometry can spare most of a large product."""

import math
from dataclasses import dataclass

import numpy as np

from daskkernel.kernels import fused
from daskkernel.kernels.builtin import FusedTile
from daskkernel.kernels.families import Metric, Stationary
from daskkernel.kernels.grid import MOST_CELLS, MOST_FEATURES, Grid, point_time
from daskkernel.kernels.ordering import spatial_order
from daskkernel.kernels.packing import Offset, pack_dense
from daskkernel.kernels.points import DensePoints, count
from daskkernel.native import costs
from daskkernel.native.types import Matrix


@dataclass(frozen=True, eq=False)
class DifferenceTile(FusedTile[DensePoints]):
    """A stationary kernel from coordinate differences, so accurate however far apart rows lie."""

    family: Stationary
    narrow: bool = False  # most pairs of rows are too far apart to matter

    def pack(self, rows: Matrix) -> DensePoints:
        return pack_dense(rows, *self._packing())

    def _form(self) -> tuple[float, Offset]:
        factor, _ = super()._form()
        return factor / math.sqrt(2) if self.family.metric is Metric.SQUARED else factor, Offset()

    def _boxes(self, left: DensePoints, right: DensePoints) -> tuple[np.ndarray, ...]:
        if not self.narrow:
            return super()._boxes(left, right)
        return (
            fused.bounding_boxes(left.values, self.lanes),
            fused.bounding_boxes(right.values, fused.STRIP),
            fused.bounding_boxes(right.values, fused.STRIP * fused.GROUP),
        )

    def _grid(self, rows: int, right: DensePoints) -> Grid | None:
        """The grid around ``right``, if a product through it beats the direct one."""
        direct = rows * count(right) * self.cost
        if not self.family.gridded or self.product_time(rows, count(right)) >= direct:
            return None
        grid = Grid.around(right.values)
        return grid if grid.cells <= min(MOST_CELLS, direct / 4) else None

    def product_time(self, rows: int, columns: int) -> float:
        direct = super().product_time(rows, columns)
        if not self.family.gridded or self.features > MOST_FEATURES:
            return direct
        return min(direct, (rows + columns) * point_time(self.features, self.dtype))

    def product(self, left: DensePoints, right: DensePoints, weights: np.ndarray) -> np.ndarray:
        grid = self._grid(count(left) // weights.shape[1], right)
        if grid is not None:
            sums = [grid.read(grid.spread(right.values, w), left.values) for w in weights.T]
            return np.column_stack(sums)
        if not self.narrow or min(count(left), count(right)) < costs.WORTH_ORDERING:
            return super().product(left, right, weights)
        rows = spatial_order(left.values, self.lanes)
        columns = spatial_order(right.values, fused.STRIP)
        out = np.empty((count(left), weights.shape[1]))
        out[rows] = super().product(left.take(rows), right.take(columns), weights[columns])
        return out
