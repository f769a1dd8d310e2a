"""Tiles for kernels that the user supplies: a function of two matrices, or the matrix itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from daskkernel.kernels.definition import Kernel
from daskkernel.kernels.points import count
from daskkernel.kernels.tile import Tile
from daskkernel.native.jit import compiled

_CALL_COST, _FEATURE_COST, _LOOKUP_COST = 8.0, 0.03, 1.0  # nanoseconds for an entry
_ROUNDING = 1e-16


class RawPoints(NamedTuple):
    values: Any  # an array or a CSR matrix
    offsets: np.ndarray  # unused, but for its length

    def take(self, rows: Any) -> "RawPoints":
        return RawPoints(self.values[rows], self.offsets[rows])

    @staticmethod
    def join(pieces: Sequence["RawPoints"]) -> "RawPoints":
        values, offsets = zip(*pieces, strict=True)
        sparse = any(map(sp.issparse, values))
        return RawPoints(
            sp.vstack(list(map(sp.csr_matrix, values)), "csr")
            if sparse
            else np.concatenate(values),
            np.concatenate(offsets),
        )


@dataclass(frozen=True, eq=False)
class CallableTile(Tile):
    @classmethod
    def of(cls, kernel: Kernel, features: int, row_bytes: float) -> "CallableTile":
        cost = _CALL_COST + _FEATURE_COST * row_bytes / 8
        return cls(kernel, np.dtype(np.float64), features, cost, _ROUNDING, _ROUNDING, row_bytes)

    def pack(self, rows: Any) -> RawPoints:
        return RawPoints(
            self.kernel.standardized(rows).astype(np.float64, copy=False),
            np.zeros(rows.shape[0], bool),
        )

    def fill(self, left: Any, right: Any, out: np.ndarray) -> None:
        shape = count(left), count(right)
        if 0 in shape:
            return
        block = self.kernel.function(left.values, right.values)  # type: ignore[operator]
        block = block.toarray() if sp.issparse(block) else np.asarray(block)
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

    def take(self, rows: Any) -> "TablePoints":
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
def look_up(table: Any, rows: Any, columns: Any, out: Any) -> None:
    for i in range(len(rows)):
        row = table[rows[i]]
        for j in range(len(columns)):
            out[i, j] = row[np.uint64(columns[j])]


@compiled(reordering=True)
def _table_product(table: Any, rows: Any, columns: Any, weights: Any) -> Any:
    out = np.empty(len(rows))
    for i in range(len(rows)):
        row, total = table[rows[i]], 0.0
        for j in range(len(columns)):
            total += row[np.uint64(columns[j])] * weights[j]
        out[i] = total
    return out


@compiled
def _mirrored_product(table: Any, rows: Any, columns: Any, weights: Any) -> Any:
    """By symmetry, which reads whole rows of the table in place of scattered columns."""
    out = np.zeros(len(rows))
    for j in range(len(columns)):
        row, weight = table[columns[j]], weights[j]
        for i in range(len(rows)):
            out[i] += weight * row[np.uint64(rows[i])]
    return out


@dataclass(frozen=True, eq=False)
class TableTile(Tile):
    @classmethod
    def of(cls, kernel: Kernel, size: int, row_bytes: float) -> "TableTile":
        return cls(
            kernel, np.dtype(np.float64), size, _LOOKUP_COST, _ROUNDING, _ROUNDING, row_bytes
        )

    def pack(self, rows: Any) -> TablePoints:
        return rows

    def as_columns(self, points: Any) -> TablePoints:
        return TablePoints(np.empty((count(points), 0)), points.offsets, False)

    def fill(self, left: Any, right: Any, out: np.ndarray) -> None:
        look_up(left.values, left.rows, right.offsets, out)

    def product(self, left: Any, right: Any, weights: np.ndarray) -> np.ndarray:
        if weights.shape[1] > 1:
            return super().product(left, right, weights)
        multiply = (
            _mirrored_product if left.whole and count(right) < count(left) else _table_product
        )
        return multiply(left.values, left.rows, right.offsets, weights.ravel().astype(np.float64))[
            :, None
        ]
