"""Tiles for the kernels that have a name."""

import mmap
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from daskkernel.kernels import fused
from daskkernel.kernels.families import Link, Named
from daskkernel.kernels.packing import Centre, Offset, Scaling, pack_dense, pack_sparse
from daskkernel.kernels.points import DensePoints, P, SparsePoints, count
from daskkernel.kernels.tile import Tile
from daskkernel.native import costs
from daskkernel.native.buffers import buffer
from daskkernel.native.simd import lanes
from daskkernel.native.threads import interruptible, slices
from daskkernel.native.types import Floats, Matrix

_UNINTERRUPTED = 5e7  # nanoseconds that a compiled loop may keep Ctrl-C waiting
_MOST_DIRECTIONS = 2_000_000  # values in a linear kernel's weight vectors, on each thread
_WIDEST_PANEL = 128  # float32 lanes


@dataclass(frozen=True, eq=False)
class BuiltinTile(Tile[P]):
    centre: Centre
    family: Named

    @cached_property
    def link(self) -> Link:
        # A skipped entry is 64 times smaller than the rounding error of an entry near 1.
        return self.family.link(np.finfo(self.dtype).nmant + 7.0)

    def _form(self) -> tuple[float, Offset]:
        return self.family.form()

    def _packing(self) -> tuple[Centre, Scaling, Offset, np.dtype]:
        factor, offset = self._form()
        return self.centre, Scaling(factor, self.kernel.scale), offset, self.dtype

    def _matrix(self, points: P) -> Matrix:
        return points.values

    def _apply_link(self, inner: Floats, left_offsets: Floats, right_offsets: Floats) -> None:
        spare = buffer("spare", (lanes(self.dtype, 2),), self.dtype)
        fused.link_in_place(inner, left_offsets, right_offsets, self.link, spare)

    def _tiled_product(self, left: P, right: P, weights: np.ndarray) -> np.ndarray:
        return super().product(left, right, weights)

    def product(self, left: P, right: P, weights: np.ndarray) -> np.ndarray:
        entries = count(left) * count(right)
        if not self.kernel.linear or self.features * weights.shape[1] > min(
            entries * self.cost, _MOST_DIRECTIONS
        ):
            return self._tiled_product(left, right, weights)
        directions = self._matrix(right).T @ weights
        return np.asarray(self._matrix(left) @ directions.astype(self.dtype), np.float64)

    def product_time(self, rows: int, columns: int) -> float:
        if not self.kernel.linear:
            return super().product_time(rows, columns)
        return (rows + columns) * self.row_bytes / costs.MEMORY_RATE


@dataclass(frozen=True, eq=False)
class GemmTile(BuiltinTile[DensePoints]):
    """Many dense features: BLAS makes the inner products, and one pass applies the link."""

    def pack(self, rows: Matrix) -> DensePoints:
        return pack_dense(rows, *self._packing())

    def fill(self, left: DensePoints, right: DensePoints, out: np.ndarray) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            np.matmul(left.values, right.values.T, out=out[:, : count(right)])
        self._apply_link(out, left.offsets, right.offsets)


@dataclass(frozen=True, eq=False)
class FusedTile(BuiltinTile[P]):
    """What the dense and the sparse fused tiles share."""

    @property
    def lanes(self) -> int:
        """Of this processor. It is never stored, since tiles travel to other ones."""
        return lanes(self.dtype, fused.PANEL_REGISTERS)

    def scratch_bytes(self, rows: int) -> float:
        """A panel, on the widest processor; and the pages of its table of slots that are touched."""
        values = self.row_bytes / 8
        slots = min(self.features, _WIDEST_PANEL * values)
        return 4 * _WIDEST_PANEL * slots + min(4 * self.features, mmap.PAGESIZE * rows * values)

    def product_time(self, rows: int, columns: int) -> float:
        return super().product_time(rows, columns + costs.PANEL_COLUMNS)

    def _scratch(self, panel_side: P) -> fused.Scratch:
        slots = self._slots(panel_side)
        memory = buffer("fused", (1 + fused.STRIP + slots, self.lanes), self.dtype)
        panel = memory[1 + fused.STRIP :]
        panel[0] = 0
        lookup = buffer("slots", (self.features,), np.uint32)
        return fused.Scratch(panel.ravel(), memory[0], memory[1 : 1 + fused.STRIP].ravel(), lookup)

    def _slots(self, panel_side: P) -> int:
        """The most features that one panel of these points holds."""
        return self.features

    def _boxes(self, left: P, right: P) -> tuple[np.ndarray, ...]:
        return (np.zeros((1, 2, 0), self.dtype),) * 3

    def fill(self, left: P, right: P, out: np.ndarray) -> None:
        fused.block(left, right, self.link, self._scratch(right), out)

    def _tiled_product(self, left: P, right: P, weights: np.ndarray) -> np.ndarray:
        out = np.zeros((count(left), weights.shape[1]))
        weights = np.ascontiguousarray(weights, self.dtype)
        scratch = self._scratch(left)
        for columns in slices(count(right), max(4096, int(costs.COLUMN_BYTES / self.row_bytes))):
            sources = right.take(columns)
            panels = 1 + int(_UNINTERRUPTED / (self.cost * count(sources) * self.lanes))
            for rows in interruptible(slices(count(left), min(panels, 1024) * self.lanes)):
                targets, size = left.take(rows), rows.stop - rows.start
                boxes = self._boxes(targets, sources)
                sums = np.zeros((weights.shape[1], size + -size % self.lanes))
                fused.product(targets, sources, weights[columns], self.link, scratch, boxes, sums)
                out[rows] += sums[:, :size].T
        return out


@dataclass(frozen=True, eq=False)
class SparseTile(FusedTile[SparsePoints]):
    """Rows that are mostly zero, once each column's usual value is subtracted."""

    def pack(self, rows: Matrix) -> SparsePoints:
        return pack_sparse(rows, *self._packing())

    def _matrix(self, points: SparsePoints) -> Matrix:
        used = slice(points.starts[0], points.starts[-1])
        parts = points.values[used], points.columns[used].view(np.int32), points.starts - used.start
        return sp.csr_matrix(parts, shape=(count(points), self.features))

    def _slots(self, panel_side: SparsePoints) -> int:
        if self.features <= 4096 or count(panel_side) == 0:
            return 1 + min(self.features, 4096)
        edges = np.append(panel_side.starts[:: self.lanes], panel_side.starts[-1])
        return 1 + min(self.features, int(np.diff(edges).max()))
