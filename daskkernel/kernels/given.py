"""Tiles for kernels that the user supplies: a function of two matrices, or the matrix itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from daskkernel.kernels.definition import Kernel
from daskkernel.kernels.points import count
from daskkernel.kernels.tile import Tile
from daskkernel.native import costs
from daskkernel.native.arrays import densified
from daskkernel.native.jit import compiled
from daskkernel.native.types import Floats, Indices, Matrix, Selection

_ROUNDING = 1e-16
_STRETCH = 256  # entries of a table's row that are read or passed over together


class RawPoints(NamedTuple):
    values: Matrix  # an array or a CSR matrix
    offsets: np.ndarray  # unused, but for its length

    def take(self, rows: Selection) -> "RawPoints":
        return RawPoints(self.values[rows], self.offsets[rows])

    @staticmethod
    def join(pieces: Sequence["RawPoints"]) -> "RawPoints":
        values, offsets = zip(*pieces, strict=True)
        sparse = any(map(sp.issparse, values))
        rows = sp.vstack([*map(sp.csr_matrix, values)], "csr") if sparse else np.concatenate(values)
        return RawPoints(rows, np.concatenate(offsets))


@dataclass(frozen=True, eq=False)
class CallableTile(Tile[RawPoints]):
    @classmethod
    def of(cls, kernel: Kernel, features: int, row_bytes: float) -> "CallableTile":
        cost = costs.CALL + costs.CALL_FEATURE * row_bytes / 8
        return cls(kernel, np.dtype(np.float64), features, cost, _ROUNDING, _ROUNDING, row_bytes)

    def pack(self, rows: Matrix) -> RawPoints:
        values = self.kernel.standardized(rows).astype(np.float64, copy=False)
        return RawPoints(values, np.zeros(rows.shape[0], bool))

    def fill(self, left: RawPoints, right: RawPoints, out: np.ndarray) -> None:
        shape = count(left), count(right)
        if 0 in shape:
            return
        block = np.asarray(densified(self.kernel.function(left.values, right.values)))  # type: ignore[operator]
        if block.shape != shape or not np.isfinite(block).all():
            raise ValueError(
                f"The kernel must return a finite matrix of shape {shape} for that many rows on each "
                f"side; it returned the shape {block.shape}, or NaN or infinity."
            )
        out[:, : shape[1]] = block


class TablePoints(NamedTuple):
    """Rows of a precomputed matrix. ``offsets`` says which of its columns each of them is."""

    values: np.ndarray
    offsets: np.ndarray
    whole: bool  # ``values`` is the entire matrix, so taking rows copies none of it

    @property
    def rows(self) -> np.ndarray:
        return self.offsets if self.whole else np.arange(len(self.offsets))

    def take(self, rows: Selection) -> "TablePoints":
        return TablePoints(
            self.values if self.whole else self.values[rows], self.offsets[rows], self.whole
        )

    @staticmethod
    def join(pieces: Sequence["TablePoints"]) -> "TablePoints":
        values, offsets, whole = zip(*pieces, strict=True)
        return TablePoints(
            values[0] if whole[0] else np.concatenate(values), np.concatenate(offsets), whole[0]
        )


def entries(points: TablePoints) -> np.ndarray:
    """The rows of the matrix themselves."""
    return points.values[points.offsets] if points.whole else points.values


@compiled
def look_up(table: Floats, rows: Indices, columns: Indices, out: Floats) -> None:
    for i in range(len(rows)):
        row = table[rows[i]]
        for j in range(len(columns)):
            out[i, j] = row[np.uint64(columns[j])]


@compiled
def store_mirrored(block: Floats, table: Floats, slots: Indices, first: int) -> None:
    """Write the block's first columns into those rows of the table, from its column ``first`` on."""
    for start in range(0, len(block), 64):
        part = block[start : start + 64]
        for j in range(len(slots)):
            row = table[slots[j], first + start : first + start + len(part)]
            for i in range(len(part)):
                row[i] = part[i, j]


@compiled(reordering=True)
def _table_product(table: Floats, rows: Indices, columns: Indices, weights: Floats) -> Floats:
    out = np.empty(len(rows))
    for i in range(len(rows)):
        row, total = table[rows[i]], 0.0
        for j in range(len(columns)):
            total += row[np.uint64(columns[j])] * weights[j]
        out[i] = total
    return out


@compiled
def add_rows(table: Floats, rows: Indices, weights: Floats, first: int, out: Floats) -> None:
    """Add a combination of rows to ``out``, which stands for the columns from ``first`` on."""
    span = slice(first, first + len(out))
    for k in range(0, len(rows) - 3, 4):  # several streams at once keep memory busier than one
        a, b = table[rows[k], span], table[rows[k + 1], span]
        c, d = table[rows[k + 2], span], table[rows[k + 3], span]
        wa, wb, wc, wd = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for i in range(len(out)):
            out[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
    for k in range(len(rows) - len(rows) % 4, len(rows)):
        a, wa = table[rows[k], span], weights[k]
        for i in range(len(out)):
            out[i] += wa * a[i]


@dataclass(frozen=True, eq=False)
class TableTile(Tile[TablePoints]):
    @classmethod
    def of(cls, kernel: Kernel, size: int, row_bytes: float) -> "TableTile":
        return cls(
            kernel, np.dtype(np.float64), size, costs.LOOKUP, _ROUNDING, _ROUNDING, row_bytes
        )

    def pack(self, rows: Any) -> TablePoints:
        return rows

    def as_columns(self, points: TablePoints) -> TablePoints:
        return TablePoints(np.empty((count(points), 0)), points.offsets, False)

    def fill(self, left: TablePoints, right: TablePoints, out: np.ndarray) -> None:
        look_up(left.values, left.rows, right.offsets, out)

    def product(self, left: TablePoints, right: TablePoints, weights: np.ndarray) -> np.ndarray:
        if weights.shape[1] > 1 or count(left) == 0:
            return super().product(left, right, weights)
        rows, vector = left.rows, weights.ravel().astype(np.float64)
        used = np.bincount(rows // _STRETCH) > 0
        if not left.whole or _STRETCH * used.sum() > costs.LINE_ENTRIES * len(rows):
            return _table_product(left.values, rows, right.offsets, vector)[:, None]
        # By symmetry, which reads stretches of whole rows in place of scattered entries.
        sums = np.zeros(rows.max() + 1)
        ends = _STRETCH * np.flatnonzero(np.diff(used, prepend=False, append=False))
        for first, last in ends.reshape(-1, 2):
            add_rows(left.values, right.offsets, vector, first, sums[first:last])
        return sums[rows, None]
