"""Cutting points into compact blocks, differently each time."""

import numpy as np
import scipy.sparse as sp

from daskkernel.kernels.ordering import tree_order
from daskkernel.kernels.points import DensePoints, Packed
from daskkernel.native.threads import even_slices
from daskkernel.native.types import Indices, Matrix

_SAMPLE = 32  # points, whose random combinations are the directions
_MOST_COLUMNS = 1 << 16  # wider sparse rows are folded


def _as_matrix(points: Packed, features: int) -> Matrix:
    if isinstance(points, DensePoints):
        return points.values
    used = slice(points.starts[0], points.starts[-1])
    columns = points.columns[used].view(np.int32)
    columns = columns % _MOST_COLUMNS if features > _MOST_COLUMNS else columns
    shape = len(points.offsets), min(features, _MOST_COLUMNS)
    return sp.csr_matrix((points.values[used], columns, points.starts - used.start), shape=shape)


def random_cuts(
    points: Packed, rows: Indices, features: int, count: int, rng: np.random.Generator
) -> list[Indices]:
    """Places in ``rows``: the leaves of a k-d tree over random directions in which they spread."""
    depth = (count - 1).bit_length()
    sample = _as_matrix(points.take(rng.choice(rows, _SAMPLE)), features)
    mix = rng.standard_normal((_SAMPLE, depth))
    directions = np.linalg.qr(sample.T @ (mix - mix.mean(axis=0)))[0].astype(sample.dtype)
    positions = (_as_matrix(points, features) @ directions)[rows]
    order = tree_order(positions, np.minimum(np.arange(2**depth + 1), count) * len(rows) // count)
    return [np.sort(order[part]) for part in even_slices(len(rows), count)]
