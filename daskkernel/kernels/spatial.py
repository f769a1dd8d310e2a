"""The tile for few dense features, where geometry can spare most of a large product."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskkernel.kernels import fused
from daskkernel.kernels.builtin import FusedTile
from daskkernel.kernels.grid import MOST_CELLS, MOST_FEATURES, Grid, point_time
from daskkernel.kernels.ordering import spatial_order
from daskkernel.kernels.packing import Offset
from daskkernel.kernels.points import count

_WORTH_ORDERING = 4096  # rows on each side from which sorting costs less than it saves


@dataclass(frozen=True, eq=False)
class DifferenceTile(FusedTile):
    """A stationary kernel from coordinate differences, so accurate however far apart rows lie."""

    narrow: bool = False  # most pairs of rows are too far apart to matter

    def _form(self) -> tuple[float, Offset]:
        factor, _ = super()._form()
        return factor / math.sqrt(2) if self.kernel.function == "rbf" else factor, Offset()

    def _boxes(self, left: Any, right: Any) -> tuple[np.ndarray, ...]:
        if not self.narrow:
            return super()._boxes(left, right)
        return (
            fused.bounding_boxes(left.values, self.lanes),
            fused.bounding_boxes(right.values, fused.STRIP),
            fused.bounding_boxes(right.values, fused.STRIP * fused.GROUP),
        )

    def _grid(self, rows: int, right: Any) -> Grid | None:
        """The grid around ``right``, if a product through it beats the direct one."""
        direct = rows * count(right) * self.cost
        if self.kernel.function != "rbf" or self.product_time(rows, count(right)) >= direct:
            return None
        grid = Grid.around(right.values)
        return grid if grid.cells <= min(MOST_CELLS, direct / 4) else None

    def product_time(self, rows: int, columns: int) -> float:
        direct = super().product_time(rows, columns)
        if self.kernel.function != "rbf" or self.features > MOST_FEATURES:
            return direct
        return min(direct, (rows + columns) * point_time(self.features, self.dtype))

    def product(self, left: Any, right: Any, weights: np.ndarray) -> np.ndarray:
        grid = self._grid(count(left) // weights.shape[1], right)
        if grid is not None:
            sums = [grid.read(grid.spread(right.values, w), left.values) for w in weights.T]
            return np.column_stack(sums)
        if not self.narrow or min(count(left), count(right)) < _WORTH_ORDERING:
            return super().product(left, right, weights)
        rows = spatial_order(left.values, self.lanes)
        columns = spatial_order(right.values, fused.STRIP)
        out = np.empty((count(left), weights.shape[1]))
        out[rows] = super().product(left.take(rows), right.take(columns), weights[columns])
        return out
