"""Tiles for the kernels that have a name."""

import math
import mmap
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from daskkernel.kernels import fused
from daskkernel.kernels.families import Link, Named
from daskkernel.kernels.packing import Centre, Offset, Scaling, pack_dense, pack_sparse
from daskkernel.kernels.points import DensePoints, Placed, SparsePoints, count
from daskkernel.kernels.sketch import Sketch
from daskkernel.kernels.skipping import Batch, key_order, near_batches
from daskkernel.kernels.tile import Tile
from daskkernel.native import costs
from daskkernel.native.buffers import buffer
from daskkernel.native.simd import lanes
from daskkernel.native.threads import interruptible, slices
from daskkernel.native.types import Floats, Indices, Matrix

_UNINTERRUPTED = 5e7  # nanoseconds that a compiled loop may keep Ctrl-C waiting
_MOST_DIRECTIONS = 2_000_000  # values in a linear kernel's weight vectors, on each thread
_WIDEST_PANEL = 128  # float32 lanes
_SORTED_BYTES = 8e6  # of the columns that are copied in order at once
_FLOAT64_BITS = 45  # entries under 2^-45 may be skipped, where the stated error is no smaller


@dataclass(frozen=True, eq=False)
class BuiltinTile(Tile[Placed]):
    centre: Centre
    family: Named
    sketch: Sketch | None  # if most pairs of rows are too far apart to matter

    @cached_property
    def link(self) -> Link:
        # A skipped entry is 64 times smaller than the rounding error of an entry near 1.
        return self.family.link(np.finfo(self.dtype).nmant + 7.0)

    @cached_property
    def _skipping(self) -> Link:
        """The link whose cutoff says which entries of a product are left out."""
        bits = max(_FLOAT64_BITS, -math.log2(self.error))
        return min(self.link, self.family.link(float(bits)))

    @property
    def run(self) -> int:
        """Rows that skip the same columns."""
        return costs.SKIPPING_RUN

    @abstractmethod
    def pack_unplaced(self, rows: Matrix) -> Placed:
        """Points that serve for blocks, but not for products."""

    def pack(self, rows: Matrix) -> Placed:
        points = self.pack_unplaced(rows)
        return points if self.sketch is None else points._replace(places=self.sketch.places(rows))

    def _form(self) -> tuple[float, Offset]:
        return self.family.form()

    def _packing(self) -> tuple[Centre, Scaling, Offset, np.dtype]:
        factor, offset = self._form()
        return self.centre, Scaling(factor, self.kernel.scale), offset, self.dtype

    def _apply_link(self, inner: Floats, left_offsets: Floats, right_offsets: Floats) -> None:
        spare = buffer("spare", (lanes(self.dtype, 2),), self.dtype)
        fused.link_in_place(inner, left_offsets, right_offsets, self.link, spare)

    def _tiled_product(self, left: Placed, right: Placed, weights: np.ndarray) -> np.ndarray:
        return super().product(left, right, weights)  # type: ignore[arg-type]  # of a constrained type

    def _add_batch(
        self, left: Placed, right: Placed, weights: Floats, batch: Batch, out: Floats
    ) -> None:
        for part, (first, last) in zip(slices(len(batch.rows), self.run), batch.spans, strict=True):
            if first < last:
                rows, near = batch.rows[part], batch.columns[first:last]
                out[rows] += self._tiled_product(left.take(rows), right.take(near), weights[near])

    def _near_product(self, sketch: Sketch, left: Placed, right: Placed, weights: Floats) -> Floats:
        order = key_order(sketch, right.places)
        out = np.zeros((count(left), weights.shape[1]))
        column_bytes = self.row_bytes + 4 * len(sketch.steps) + weights[0].nbytes
        for part in slices(len(order), max(costs.BLOCK_EDGE, int(_SORTED_BYTES / column_bytes))):
            columns = right.take(order[part])
            own = np.ascontiguousarray(weights.take(order[part], axis=0), self.dtype)
            sides = left.places, columns.places
            for batch in near_batches(sketch, self._skipping, *sides, self.run, self.cost):
                self._add_batch(left, columns, own, batch, out)
        return out

    def _saving(self, rows: int, columns: int) -> float:
        """The nanoseconds that skipping is expected to save."""
        if self.sketch is None:
            return 0.0
        direct = rows * columns * self.cost
        sorting = costs.SKIP_CALL + rows * costs.SKIP_ROW + columns * costs.SKIP_COLUMN
        saving = direct * (1 - self.sketch.share(rows / self.run)) - sorting
        return saving if saving > costs.WORTH_SKIPPING * direct else 0.0

    def product(self, left: Placed, right: Placed, weights: np.ndarray) -> np.ndarray:
        if self.sketch is not None and self._saving(count(left), count(right)):
            return self._near_product(self.sketch, left, right, weights)
        entries = count(left) * count(right)
        if not self.kernel.linear or self.features * weights.shape[1] > min(
            entries * self.cost, _MOST_DIRECTIONS
        ):
            return self._tiled_product(left, right, weights)
        directions = right.matrix(self.features).T @ weights
        return np.asarray(left.matrix(self.features) @ directions.astype(self.dtype), np.float64)

    def product_time(self, rows: int, columns: int) -> float:
        if not self.kernel.linear:
            return super().product_time(rows, columns) - self._saving(rows, columns)
        return (rows + columns) * self.row_bytes / costs.MEMORY_RATE


@dataclass(frozen=True, eq=False)
class GemmTile(BuiltinTile[DensePoints]):
    """Many dense features: BLAS makes the inner products, and one pass applies the link."""

    def pack_unplaced(self, rows: Matrix) -> DensePoints:
        return pack_dense(rows, *self._packing())

    def fill(self, left: DensePoints, right: DensePoints, out: np.ndarray) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            np.matmul(left.values, right.values.T, out=out[:, : count(right)])
        self._apply_link(out, left.offsets, right.offsets)


@dataclass(frozen=True, eq=False)
class FusedTile(BuiltinTile[Placed]):
    """What the dense and the sparse fused tiles share."""

    @property
    def lanes(self) -> int:
        """Of this processor. It is never stored, since tiles travel to other ones."""
        return lanes(self.dtype, fused.PANEL_REGISTERS)

    @property
    def run(self) -> int:
        return self.lanes

    def scratch_bytes(self, rows: int) -> float:
        """A panel, on the widest processor; and the pages of its table of slots that are touched."""
        values = self.row_bytes / 8
        slots = min(self.features, _WIDEST_PANEL * values)
        return 4 * _WIDEST_PANEL * slots + min(4 * self.features, mmap.PAGESIZE * rows * values)

    def product_time(self, rows: int, columns: int) -> float:
        if self.kernel.linear:
            return super().product_time(rows, columns)
        return super().product_time(rows, columns) + rows * costs.PANEL_COLUMNS * self.cost

    def _scratch(self, panel_side: Placed, order: Indices | None = None) -> fused.Scratch:
        slots = self._slots(panel_side, order)
        memory = buffer("fused", (1 + fused.STRIP + slots, self.lanes), self.dtype)
        panel = memory[1 + fused.STRIP :]
        panel[0] = 0
        lookup = buffer("slots", (self.features,), np.uint32)
        return fused.Scratch(panel.ravel(), memory[0], memory[1 : 1 + fused.STRIP].ravel(), lookup)

    def _slots(self, panel_side: Placed, order: Indices | None) -> int:
        """The most features that one panel of these points holds, if taken in that order."""
        return self.features

    def fill(self, left: Placed, right: Placed, out: np.ndarray) -> None:
        fused.block(left, right, self.link, self._scratch(right), out)

    def _tiled_product(self, left: Placed, right: Placed, weights: np.ndarray) -> np.ndarray:
        out = np.zeros((count(left), weights.shape[1]))
        weights = np.ascontiguousarray(weights, self.dtype)
        step = max(4096, int(costs.COLUMN_BYTES / self.row_bytes))
        for columns in slices(count(right), step):
            panels = 1 + int(_UNINTERRUPTED / (self.cost * min(step, count(right)) * self.lanes))
            for rows in interruptible(slices(count(left), min(panels, 1024) * self.lanes)):
                self._add_batch(left, right, weights, Batch.whole(rows, self.lanes, columns), out)
        return out

    def _add_batch(
        self, left: Placed, right: Placed, weights: Floats, batch: Batch, out: Floats
    ) -> None:
        scratch = self._scratch(left, batch.rows)
        sums = buffer("sums", (weights.shape[1], self.lanes), np.float64)
        fused.product(left, right, weights, self.link, scratch, batch, sums, out)


@dataclass(frozen=True, eq=False)
class SparseTile(FusedTile[SparsePoints]):
    """Rows that are mostly zero, once each column's usual value is subtracted."""

    def pack_unplaced(self, rows: Matrix) -> SparsePoints:
        return pack_sparse(rows, *self._packing())

    def _slots(self, panel_side: SparsePoints, order: Indices | None) -> int:
        if self.features <= 4096 or count(panel_side) == 0:
            return 1 + min(self.features, 4096)
        starts = panel_side.starts
        lengths = np.diff(starts) if order is None else starts[order + 1] - starts[order]
        filled = np.add.reduceat(lengths, np.arange(0, len(lengths), self.lanes))
        return 1 + min(self.features, int(filled.max()))
