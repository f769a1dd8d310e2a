"""Choosing a ridge regression's ``alpha`` by its leave-one-out error."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from daskkernel.kernels.points import Points
from daskkernel.kernels.tile import Tile
from daskkernel.matrix.centered import Centred
from daskkernel.matrix.local import threaded_block
from daskkernel.matrix.operator import KernelOperator
from daskkernel.native.arrays import to_host
from daskkernel.native.sampling import spread_sample
from daskkernel.native.types import Floats
from daskkernel.solvers.discriminant import Ridge, ridge_errors

_WHOLE_ROWS, _SAMPLE_ROWS = 1500, 800
_STRENGTHS = 10.0 ** np.arange(-11, 1, 0.125)  # of the kernel's trace; float64 solves no weaker one
_STEP, _LEAST_GAIN, _MOST_STEPS = 4.0, 0.997, 8


def centred_block(tile: Tile, points: Points, centred: Centred) -> Floats:
    """The kernel among a few points, scaled and centred on both sides."""
    block = to_host(threaded_block(tile, points, points)).astype(np.float64)
    return centred.of_values(centred.of_values(block).T)


def _on_sample(
    tile: Tile, points: Points, roots: Floats, right: Floats, centring: bool
) -> tuple[float, float]:
    """The best ``alpha``, and the kernel's trace."""
    centred = Centred(None, roots, centring)
    matrix = centred_block(tile, points, centred)
    alphas = (trace := abs(np.trace(matrix)) or 1.0) * _STRENGTHS
    ridges = [Ridge("rkhs", alpha) for alpha in alphas]
    errors = ridge_errors(matrix, roots, centred.project(right), ridges, centring)
    return float(alphas[errors <= 1.001 * errors.min()][-1]), trace


def choose_alpha(
    operator: KernelOperator,
    roots: Floats,
    right: Floats,
    centring: bool,
    error_at: Callable[[float], float],
) -> float:
    """Exactly for few rows. Otherwise, from a sample's choice, along ``error_at`` on all the rows."""
    size = len(roots) if len(roots) <= _WHOLE_ROWS else _SAMPLE_ROWS
    rows, tile = spread_sample(len(roots), min(size, operator.capacity)), operator.exact_tile
    sample = operator.rows.take(rows).each(tile.pack).joined(), roots[rows], right[rows], centring
    first, trace = operator.executor.alone("choose-alpha", _on_sample, tile, *sample)
    if len(rows) == len(roots):
        return first
    least = _STRENGTHS[0] * trace * len(roots) / len(rows)
    first, best = max(first, _STEP * least), 0
    error = cache(lambda power: error_at(first * _STEP**power))
    way = -1 if error(-1) < error(0) else 1
    while abs(best) < _MOST_STEPS and first * _STEP ** (best + way) >= least:
        if not error(best + way) < _LEAST_GAIN * error(best):
            break
        best += way
    else:
        return first * _STEP**best
    before, here, after = error(best - 1), error(best), error(best + 1)
    bend = before + after - 2 * here
    nudge = np.clip((before - after) / (2 * bend), -1, 1) if 0 < bend < math.inf else 0
    return float(first * _STEP ** (best + nudge))
