"""What is particular to a discriminant: choosing its ridge, and making the classifier."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from daskkernel.kernels.definition import Kernel
from daskkernel.kernels.points import Points
from daskkernel.kernels.tile import Tile
from daskkernel.matrix.centered import Centred
from daskkernel.matrix.moments import moments
from daskkernel.matrix.operator import KernelOperator
from daskkernel.native.sampling import spread_sample
from daskkernel.solvers.calibration import softmax_fit, stratified
from daskkernel.solvers.discriminant import Directions, Indicators, Ridge, ridge_errors
from daskkernel.training.shifted.penalty import centred_block
from daskkernel.training.shifted.regression import Regression

_TRIAL_ROWS = 600
# Relative to the kernel's variance. A weaker ridge gains little accuracy and costs many products.
_STRENGTHS = 10.0 ** np.arange(-2, 1.6, 0.5)
# A few large columns can make up all of that variance. Weaker ridges are then far better.
_WEAKER, _CLEAR_GAIN = 10.0 ** np.arange(-12, -2, 0.5), 0.9
_ROUNDING = 1e-13  # of the kernel's trace: the weakest ridge that float64 can solve for
_ROWS_PER_COLUMN = 5  # from which plain LDA needs little penalty
_OUTSIZED = 1e4  # times the median variance of a column
_CALIBRATION_VALUES = 100_000


class Choice(NamedTuple):
    ridge: Ridge
    error: float  # leave-one-out, on the sample
    resolved: bool = True  # or else rounding hid columns that a weaker ridge would have used


def _try_ridges(
    tile: Tile, points: Points, codes: np.ndarray, weights: np.ndarray, penalty: str, share: float
) -> Choice:
    indicators = Indicators.of(np.unique(codes, return_inverse=True)[1], weights)
    matrix = centred_block(tile, points, Centred(None, indicators.roots))
    variance = 1.0 if tile.kernel.stationary else abs(np.trace(matrix)) / weights.sum() or 1.0

    right = indicators.basis @ indicators.mixing

    def best(strengths: np.ndarray) -> tuple[float, float]:
        ridges = [Ridge.of_strength(penalty, variance * strength) for strength in strengths]
        errors = ridge_errors(matrix, indicators.roots, right, ridges)
        # More rows resolve detail that looks like noise in the sample.
        return errors.min(), max(strengths[errors.argmin()] * math.sqrt(share), strengths[0])

    error, strength = best(_STRENGTHS)
    weaker = _WEAKER[_WEAKER.searchsorted(_ROUNDING * weights.sum() / share) :]
    if len(weaker) and not tile.kernel.stationary:
        other = best(weaker)
        error, strength = other if other[0] < _CLEAR_GAIN * error else (error, strength)
    return Choice(Ridge.of_strength(penalty, variance * strength), error)


def _levelled(kernel: Kernel, variances: np.ndarray, rows: float) -> Kernel:
    """The linear kernel with its large columns shrunk, so that a ridge for it spares the small ones."""
    varying = variances[variances > 0]
    tall = rows >= _ROWS_PER_COLUMN * len(varying)
    most = varying.min() if tall else _OUTSIZED * np.quantile(varying, 0.5, method="lower")
    excess = np.sqrt(np.maximum(variances / most, 1))
    return Kernel("linear", mean=kernel.mean, scale=excess)


def choose_ridge(
    operator: KernelOperator, codes: np.ndarray, weights: np.ndarray, penalty: str
) -> Choice:
    """By the leave-one-out error on a sample of the rows."""
    rows = spread_sample(len(codes), min(_TRIAL_ROWS, operator.capacity))
    kernel = operator.tile.kernel

    def trial(own: Kernel) -> Choice:
        tile = operator.exact_tile if own is kernel else replace(operator.exact_tile, kernel=own)
        points = operator.rows.take(rows).each(tile.pack).joined()
        sample = codes[rows], weights[rows], penalty, len(rows) / len(codes)
        return operator.executor.alone("choose-alpha", _try_ridges, tile, points, *sample)

    if not kernel.polynomial or kernel.scale is not None:
        return trial(kernel)
    features = operator.tile.features
    operator.budget.reserve("The variances of the columns", 100 * features, ", or give alpha")
    _, means, variances = moments(operator.rows, weights, features)
    if not variances.any():
        return trial(kernel)
    levelled = _levelled(kernel, variances, weights.sum())
    if kernel.linear:
        return trial(levelled)
    found = trial(kernel)
    hidden = variances[variances > 0].min() < _WEAKER[0] * (means @ means + variances.sum())
    return found._replace(resolved=not hidden or trial(levelled).error > _CLEAR_GAIN * found.error)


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

    The training rows of a class can collapse to a point, so their spread says nothing. The factors
    come from each row's outputs as if it had been left out. A rare class's estimate varies little,
    so it also counts relative to that class's share.
    """
    sizes, weights = indicators.sizes, indicators.roots**2
    priors = sizes / sizes.sum()
    learnable = sizes[codes] > np.minimum(weights, 1) * (1 + 1e-9)
    count = max(2000, _CALIBRATION_VALUES // len(sizes))
    rows, weights = stratified(codes, weights * learnable, count)
    assert regression.held_out is not None
    outputs = (indicators.basis[rows] - regression.held_out[rows]) / indicators.roots[rows, None]
    excess = outputs @ indicators.mixing
    rarity, logs = 1 / (len(sizes) * priors), np.log(priors)
    kinds = np.broadcast_arrays(excess + priors, excess * rarity, logs - logs.mean())
    scores, least = np.stack(kinds, axis=-1), np.array([1.0, 0.0, 0.0])
    (plain, relative, prior), biases = softmax_fit(scores, least, codes[rows], weights)
    intercepts = plain * priors + prior * (logs - logs.mean()) + biases
    return (plain + relative * rarity) * indicators.mixing, intercepts - logs
