"""Fitting a kernel discriminant: choosing its ridge and its solver, and making the classifier."""

import math
from typing import Any

import numpy as np

from daskkernel.kernels.tile import Tile
from daskkernel.matrix.centered import Centred
from daskkernel.matrix.local import threaded_block
from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.statistics import spread_sample
from daskkernel.native.arrays import to_host
from daskkernel.solvers.calibration import sharpness
from daskkernel.solvers.discriminant import Directions, Indicators, Ridge, best_ridge
from daskkernel.training.regression import Regression

_TRIAL_ROWS = 600
# Relative to the kernel's variance. A weaker ridge gains little accuracy and costs many products.
_STRENGTHS = 10.0 ** np.arange(-2, 1.6, 0.5)
_CALIBRATION_VALUES = 100_000


def _try_ridges(
    tile: Tile, points: Any, codes: np.ndarray, weights: np.ndarray, penalty: str, share: float
) -> Ridge:
    indicators = Indicators.of(np.unique(codes, return_inverse=True)[1], weights)
    block = to_host(threaded_block(tile, points, points)).astype(np.float64)
    centred = Centred(block, indicators.roots)
    matrix = centred.of_values(centred.of_values(block).T)
    variance = 1.0 if tile.kernel.stationary else abs(np.trace(matrix)) / weights.sum() or 1.0
    best = abs(best_ridge(matrix, indicators, penalty, variance * _STRENGTHS).shift)
    # More rows resolve detail that looks like noise in the sample.
    return Ridge.of_strength(penalty, max(best * math.sqrt(share), variance * _STRENGTHS[0]))


def choose_ridge(
    operator: KernelOperator, codes: np.ndarray, weights: np.ndarray, penalty: str
) -> Ridge:
    """By the leave-one-out error on a sample of the rows."""
    rows = spread_sample(len(codes), min(_TRIAL_ROWS, operator.capacity))
    points = operator.points_at(rows).joined()
    return operator.executor.alone(
        "choose-alpha",
        _try_ridges,
        operator.tile,
        points,
        codes[rows],
        weights[rows],
        penalty,
        len(rows) / len(codes),
    )


def entry_accuracy(tol: float, shift: float, weights: np.ndarray) -> float:
    """The error of an entry at which rounding usually stays under ``tol``; the solver checks."""
    return min(1e-4, 20 * tol * shift / math.sqrt(weights.max() * weights.sum()))


def gaussian_rule(
    indicators: Indicators, regression: Regression, found: Directions
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and intercepts of linear discriminant analysis on the projections, for equal priors."""
    sums = indicators.mixing.T @ (indicators.basis.T @ regression.fitted)
    means = sums @ found.rotation / indicators.sizes[:, None]
    return found.rotation @ means.T, -np.vecdot(means, means) / 2


def calibrated_rule(
    indicators: Indicators, regression: Regression, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same from the regression's estimates of the class probabilities, sharpened by a softmax.

    The training rows of a class can collapse to a point, so their spread says nothing. The factor
    comes from each row's outputs as if it had been left out.
    """
    priors = indicators.sizes / indicators.sizes.sum()
    rows = spread_sample(len(codes), max(2000, _CALIBRATION_VALUES // len(indicators.sizes)))
    outputs = (indicators.basis[rows] - regression.held_out[rows]) / indicators.roots[rows, None]
    learnable = indicators.sizes[codes[rows]] > np.minimum(indicators.roots[rows] ** 2, 1) * (
        1 + 1e-9
    )
    factor = sharpness(
        outputs @ indicators.mixing + priors, codes[rows], indicators.roots[rows] ** 2 * learnable
    )
    return factor * indicators.mixing, factor * priors - np.log(priors)
