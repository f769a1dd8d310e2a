"""Cutting points into compact blocks, differently each time."""

import numpy as np

from daskkernel.kernels.ordering import tree_order
from daskkernel.kernels.points import Packed, SparsePoints
from daskkernel.native.threads import even_slices
from daskkernel.native.types import Indices, Matrix

_SAMPLE = 32  # points, whose random combinations are the directions
_MOST_COLUMNS = 1 << 16  # wider sparse rows are folded


def _as_matrix(points: Packed, features: int) -> Matrix:
    if features > _MOST_COLUMNS and isinstance(points, SparsePoints):
        points = points._replace(columns=points.columns % _MOST_COLUMNS)
    return points.matrix(min(features, _MOST_COLUMNS))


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
