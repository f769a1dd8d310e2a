"""Turning rows into points: ``(x - centre) * factor`` in float64, then rounded once."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from daskkernel.kernels.points import DensePoints, SparsePoints, no_places
from daskkernel.native.arrays import densified
from daskkernel.native.jit import compiled
from daskkernel.native.threads import slices
from daskkernel.native.types import Floats, Indices, Matrix

_DENSIFIED_VALUES = 1 << 20  # sparse rows are made dense this many values at a time


class Centre(NamedTuple):
    """The origin of the points, as its non-zero coordinates."""

    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def at(cls, vector: np.ndarray) -> "Centre":
        columns = np.flatnonzero(vector)
        return cls(columns, vector[columns].astype(np.float64))

    def dense(self, features: int) -> np.ndarray:
        vector = np.zeros(features)
        vector[self.columns] = self.values
        return vector


class Offset(NamedTuple):
    """A point's own term: ``constant + square * sum(z^2) + absolute * sum(|z|)``."""

    constant: float = 0.0
    square: float = 0.0
    absolute: float = 0.0


class Scaling(NamedTuple):
    """Each column is multiplied by ``factor / scale``."""

    factor: float
    scale: np.ndarray | None

    def at(self, columns: np.ndarray | slice) -> np.ndarray | np.float64:
        return np.float64(self.factor) if self.scale is None else self.factor / self.scale[columns]

    def dense(self, features: int) -> np.ndarray:
        return self.at(slice(None)) * np.ones(features)


@compiled
def _shift(rows: Matrix, centre: Floats, factor: Floats, out: Floats) -> None:
    for i in range(rows.shape[0]):
        for k in range(rows.shape[1]):
            out[i, k] = (rows[i, k] - centre[k]) * factor[k]


@compiled
def _count_shifted(rows: Matrix, centre: Floats) -> Indices:
    starts = np.zeros(len(rows) + 1, np.int64)
    for i in range(rows.shape[0]):
        found = 0
        for k in range(rows.shape[1]):
            found += rows[i, k] != centre[k]
        starts[i + 1] = starts[i] + found
    return starts


@compiled
def _shift_sparsely(
    rows: Matrix, centre: Floats, factor: Floats, values: Floats, columns: Indices
) -> None:
    at = np.uint64(0)
    for i in range(rows.shape[0]):
        first = at
        for k in range(rows.shape[1]):
            columns[at] = k
            at += np.uint64(rows[i, k] != centre[k])
        for entry in range(first, at):
            column = columns[entry]
            values[entry] = (rows[i, column] - centre[column]) * factor[column]


@compiled
def _sparse_offsets(values: Floats, starts: Indices, offset: Offset) -> Floats:
    offsets = np.empty(len(starts) - 1, values.dtype)
    for i in range(len(offsets)):
        total = offset.constant
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            value = np.float64(values[k])
            total += offset.square * value * value + offset.absolute * abs(value)
        offsets[i] = total
    return offsets


def pack_dense(
    rows: Matrix, centre: Centre, scaling: Scaling, offset: Offset, dtype: DTypeLike
) -> DensePoints:
    size, features = rows.shape
    origin = centre.dense(features)
    factors = scaling.dense(features)
    offsets = np.full(size, offset.constant, dtype)
    unchanged = not (sp.issparse(rows) or origin.any() or (factors != 1).any() or offset.square)
    if unchanged and rows.dtype == dtype:
        return DensePoints(rows, offsets, no_places(size))
    values = np.empty(rows.shape, dtype)
    for part in slices(size, max(1, _DENSIFIED_VALUES // features)):
        _shift(densified(rows[part]), origin, factors, values[part])
        if offset.square:
            with np.errstate(over="ignore"):
                offsets[part] = offset.square * np.vecdot(values[part], values[part])
    return DensePoints(values, offsets, no_places(size))


def pack_sparse(
    rows: Matrix, centre: Centre, scaling: Scaling, offset: Offset, dtype: DTypeLike
) -> SparsePoints:
    size, features = rows.shape
    if not isinstance(rows, np.ndarray):
        if len(centre.columns):
            parts = centre.values, centre.columns, [0, len(centre.columns)]
            origin = sp.csr_matrix(parts, shape=(1, features))
            rows = sp.csr_matrix(rows - origin[np.zeros(size, np.intp)])
        if not rows.has_sorted_indices:
            rows = rows.sorted_indices()
        with np.errstate(over="ignore"):
            values = (rows.data * scaling.at(rows.indices)).astype(dtype)
        columns = rows.indices.astype(np.uint32)
        starts = rows.indptr.astype(np.int64)
    else:
        origin = centre.dense(features)
        starts = _count_shifted(rows, origin)
        values, columns = np.empty(starts[-1], dtype), np.empty(starts[-1] + 1, np.uint32)
        _shift_sparsely(rows, origin, scaling.dense(features), values, columns)
    offsets = _sparse_offsets(values, starts, offset)
    return SparsePoints(values, columns, starts, offsets, no_places(size))
