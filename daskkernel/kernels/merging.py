"""Euclidean distances of sparse rows so long that inner products cancel, such as those with a price.

Inner products still show which pairs are far apart, and those are most. The distance of each other
pair is taken from the differences of its entries, so the rows are never made dense.
"""

from dataclasses import dataclass

import numpy as np

from daskkernel.kernels import fused
from daskkernel.kernels.builtin import BuiltinTile, SparseTile
from daskkernel.kernels.families import Link
from daskkernel.kernels.points import SparsePoints, count
from daskkernel.kernels.tile import Tile
from daskkernel.native.jit import compiled, inlined

_CANCELLATION = 1e-13  # of two rows' own terms: a bound on the error of their distance


@inlined
def _distance(left: SparsePoints, i: int, right: SparsePoints, j: int) -> float:
    a, b, total = left.starts[i], right.starts[j], 0.0
    a_end, b_end = left.starts[i + 1], right.starts[j + 1]
    while a < a_end or b < b_end:
        in_left = a < a_end and (b == b_end or left.columns[a] <= right.columns[b])
        in_right = b < b_end and (a == a_end or right.columns[b] <= left.columns[a])
        gap = (left.values[a] if in_left else 0.0) - (right.values[b] if in_right else 0.0)
        total += gap * gap / 2
        a, b = a + in_left, b + in_right
    return total


@compiled(borrowing=True)
def _correct(left: SparsePoints, right: SparsePoints, link: Link, out: np.ndarray) -> None:
    """Replace the distances of near pairs in ``out`` by exact ones."""
    for i in range(len(left.offsets)):
        for j in range(len(right.offsets)):
            error = -_CANCELLATION * (left.offsets[i] + right.offsets[j])
            if not out[i, j] + error < -link.cutoff:
                out[i, j] = -_distance(left, i, right, j)


@dataclass(frozen=True, eq=False)
class MergingTile(SparseTile):
    def fill(self, left: SparsePoints, right: SparsePoints, out: np.ndarray) -> None:
        arguments = self.link._replace(degree=fused.ARGUMENT)
        fused.block(left, right, arguments, self._scratch(right), out)
        _correct(left, right, self.link, out)
        self._apply_link(out, np.zeros(count(left)), np.zeros(count(right)))

    # Its entries come from blocks, not from the fused product.
    _tiled_product = Tile.product
    _add_batch = BuiltinTile._add_batch
