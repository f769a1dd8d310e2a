"""Replacing an expansion by a much shorter one, where that is provably close everywhere.

For a kernel with ``k(x, x) = 1``, no value of a function exceeds its norm in the kernel's space.
So the norm of the difference bounds the error at every query, however far from the rows.
"""

from dataclasses import replace

import numpy as np

from daskkernel.kernels.grid import MOST_FEATURES
from daskkernel.matrix.local import threaded_product
from daskkernel.models.expansion import Expansion
from daskkernel.native.lapack import pivoted_cholesky, solve_upper
from daskkernel.native.sampling import spread_sample

_LEAST_TERMS = 8000  # fewer are quick to evaluate anyway
_MOST_PIVOTS, _CANDIDATES = 500, 700
_RESOLUTION = 1e-13  # of a pivot; with smaller ones the weights' rounding outgrows the gain
_ROUNDS = 4


def compacted(expansion: Expansion) -> Expansion:
    """A skeleton of ``expansion`` within twice its accuracy, or else the expansion itself."""
    rows, weights = expansion.rows, expansion.weights
    # With more features ranks are high, and checking the bound would cost as much as the fit.
    smooth = expansion.kernel.family.gridded and rows.shape[1] <= MOST_FEATURES
    if len(weights) < _LEAST_TERMS or not smooth:
        return expansion
    tile = replace(expansion, accuracy=1e-30).tile
    points = tile.pack(rows)
    candidates = spread_sample(len(weights), _CANDIDATES)
    values = None
    for _ in range(_ROUNDS):
        sample = points.take(candidates)
        order, upper = pivoted_cholesky(tile.block(sample, sample), _RESOLUTION)
        if len(upper) > _MOST_PIVOTS:
            break
        values = threaded_product(tile, points, points, weights) if values is None else values
        pivots, upper = candidates[order[: len(upper)]], upper[:, : len(upper)]
        whitened = solve_upper(upper.T[::-1, ::-1], values[pivots][::-1])[::-1]
        shorter = solve_upper(upper, whitened)
        errors = values - threaded_product(tile, points, points.take(pivots), shorter)
        squared = np.vecdot(weights.T, errors.T) - np.vecdot(shorter.T, errors[pivots].T)
        rounding = tile.error * (np.vecdot(weights.T, weights.T) + np.vecdot(shorter.T, shorter.T))
        if np.max(np.abs(squared) + rounding) <= (1.9 * expansion.accuracy) ** 2:
            return replace(
                expansion, rows=rows[pivots], weights=shorter, accuracy=0.1 * expansion.accuracy
            )
        worst = np.argpartition(-np.abs(errors).max(axis=1), _CANDIDATES // 2)[: _CANDIDATES // 2]
        candidates = np.union1d(pivots, worst)
    return expansion
