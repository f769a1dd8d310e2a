"""Rows in the form that a tile reads: centred, scaled, and in its working precision."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np
import scipy.sparse as sp

from daskkernel.native import threads
from daskkernel.native.jit import compiled
from daskkernel.native.types import Floats, Indices, Matrix, Selection


def no_places(size: int) -> Indices:
    """For points whose tile skips nothing."""
    return np.empty((size, 0), np.uint8)


def _take_places(places: Indices, rows: Indices) -> Indices:
    return places.take(rows, axis=0) if places.size else no_places(len(rows))


class DensePoints(NamedTuple):
    values: Floats  # (rows, features)
    offsets: Floats  # (rows,): each row's own term in a kernel's argument
    places: Indices  # (rows, bytes): where each lies in its tile's sketch

    def take(self, rows: Selection) -> "DensePoints":
        if isinstance(rows, slice):
            return DensePoints(self.values[rows], self.offsets[rows], self.places[rows])
        places = _take_places(self.places, rows)
        return DensePoints(self.values.take(rows, axis=0), self.offsets.take(rows), places)

    def matrix(self, features: int) -> Matrix:
        return self.values

    @staticmethod
    def join(pieces: Sequence["DensePoints"]) -> "DensePoints":
        return DensePoints(*map(threads.concatenate, zip(*pieces, strict=True)))


class SparsePoints(NamedTuple):
    """CSR rows. ``starts`` need not begin at zero, so a slice copies nothing."""

    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    offsets: np.ndarray
    places: Indices

    def take(self, rows: Selection) -> "SparsePoints":
        if isinstance(rows, slice):
            first, last, _ = rows.indices(len(self.offsets))
            own = self.starts[first : last + 1], self.offsets[rows], self.places[rows]
            return SparsePoints(self.values, self.columns, *own)
        parts = _take_sparse(self.values, self.columns, self.starts, rows)
        return SparsePoints._make((*parts, self.offsets[rows], _take_places(self.places, rows)))

    def matrix(self, features: int) -> Matrix:
        used = slice(self.starts[0], self.starts[-1])
        parts = self.values[used], self.columns[used].view(np.int32), self.starts - used.start
        return sp.csr_matrix(parts, shape=(len(self.offsets), features))

    @staticmethod
    def join(pieces: Sequence["SparsePoints"]) -> "SparsePoints":
        return SparsePoints(
            np.concatenate([p.values[p.starts[0] : p.starts[-1]] for p in pieces]),
            np.concatenate([p.columns[p.starts[0] : p.starts[-1]] for p in pieces]),
            np.cumsum(np.concatenate([[0], *(np.diff(p.starts) for p in pieces)])),
            np.concatenate([p.offsets for p in pieces]),
            np.concatenate([p.places for p in pieces]),
        )


Packed: TypeAlias = DensePoints | SparsePoints
Placed = TypeVar("Placed", DensePoints, SparsePoints)


class Points(Protocol):
    """A named tuple of arrays, with a number for each point in ``offsets``."""

    @property
    def values(self) -> Matrix: ...

    @property
    def offsets(self) -> np.ndarray: ...

    def take(self, rows: Selection) -> Self: ...

    def join(self, pieces: Sequence[Self]) -> Self: ...


P = TypeVar("P", bound=Points)


def count(points: Points) -> int:
    return len(points.offsets)


def concatenate(pieces: Sequence[P]) -> P:
    return pieces[0] if len(pieces) == 1 else pieces[0].join(pieces)


@compiled
def _take_sparse(
    values: Floats, columns: Indices, starts: Indices, rows: Indices
) -> tuple[Floats, Indices, Indices]:
    new_starts = np.zeros(len(rows) + 1, np.int64)
    for i, row in enumerate(rows):
        new_starts[i + 1] = new_starts[i] + starts[row + 1] - starts[row]
    new_values = np.empty(new_starts[-1], values.dtype)
    new_columns = np.empty(new_starts[-1], columns.dtype)
    for i, row in enumerate(rows):
        source, target = np.uint64(starts[row]), np.uint64(new_starts[i])
        for k in range(np.uint64(starts[row + 1]) - source):
            new_values[target + k] = values[source + k]
            new_columns[target + k] = columns[source + k]
    return new_values, new_columns, new_starts
