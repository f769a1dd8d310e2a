"""Solving many rows by the few that lie near the margin (Portnoy and Koenker, Stat. Sci. 1997).

The solution on a sample shows which side most rows are on. Those on each side become one row, their
weighted mean, which can only lower the loss. If they all stay on their side, the optimum is exact.
"""

import math

import numpy as np

from daskkernel.native.sampling import spread_sample
from daskkernel.native.types import Floats, Mask
from daskkernel.solvers.control import CONVERGED, Limits, Monitor
from daskkernel.solvers.linear.interior_point import interior_point
from daskkernel.solvers.linear.problem import Factor, Optimum, Primal
from daskkernel.solvers.problem import Problem

_THINNING, _SAMPLE_GAP = 8, 1e-3
_BAND = 3.0  # times the error that a sample leaves in a row's margin
_LEAST_ROWS, _MOST_SHARE = 10_000, 0.4  # for a band to pay, and the share of the rows in it
_ON_THE_MARGIN = 1e-9  # of the targets' spread


def _sides(dual: Problem, errors: Floats) -> Floats:
    """The coefficients that these errors imply, away from the margin."""
    return dual.high * (errors > dual.epsilon) + dual.low * (errors < -dual.epsilon)


def _on_band(
    factor: Factor,
    primal: Primal,
    band: Mask,
    fixed: Floats,
    tol: float,
    limits: Limits,
    monitor: Monitor,
) -> Optimum:
    dual, rows = primal.dual, np.flatnonzero(band)
    groups = np.column_stack([np.maximum(fixed, 0), np.minimum(fixed, 0)])
    sums = factor.transposed(groups)
    filled = np.flatnonzero(sums[-1])
    totals = sums[-1, filled]
    means = (dual.target @ groups)[filled] / totals, np.minimum(totals, 0), np.maximum(totals, 0)
    own = dual.target[rows], dual.low[rows], dual.high[rows]
    target, low, high = map(np.append, own, means)
    small = factor.take(rows, (sums[:-1, filled] / totals).T)
    found = interior_point(
        small, primal.over(Problem(target, low, high, dual.epsilon)), tol, limits, monitor
    )
    coef = fixed.copy()
    coef[rows] = found.coef[: len(rows)]
    return found._replace(coef=coef, errors=dual.target - factor.times(found.weights))


def screened(
    factor: Factor, primal: Primal, tol: float, limits: Limits, monitor: Monitor
) -> Optimum:
    """``interior_point``, on a band of the rows where that is faster."""
    dual, size = primal.dual, len(primal.dual)
    share = _BAND * math.sqrt(factor.width * _THINNING / size)
    rows = spread_sample(size, max(1, size // _THINNING))
    sample = dual.take(rows).scaled(_THINNING)
    if size < _LEAST_ROWS or share > _MOST_SHARE or not (sample.low.any() and sample.high.any()):
        return interior_point(factor, primal, tol, limits, monitor)
    rough = screened(
        factor.take(rows), primal.over(sample), max(tol, _SAMPLE_GAP), limits, Monitor()
    )
    errors, band = dual.target - factor.times(rough.weights), np.zeros(size, bool)
    sides, unit = _sides(dual, errors), float(dual.target.std())
    distances = np.abs(np.abs(errors) - dual.epsilon)
    while share <= _MOST_SHARE:
        band |= distances <= np.quantile(distances[rows], share)
        found = _on_band(factor, primal, band, sides * ~band, tol, limits, monitor)
        crossed = np.flatnonzero((_sides(dual, found.errors) != sides) & ~band)
        beyond = np.abs(np.abs(found.errors[crossed]) - dual.epsilon)
        crossed = crossed[beyond > max(tol, _ON_THE_MARGIN) * unit]
        if len(crossed) <= (tol >= _SAMPLE_GAP) * tol * size or found.stop_reason != CONVERGED:
            if found.stop_reason == CONVERGED or limits.reached:
                return found
            break
        if len(crossed) < share * size / 2:
            band[crossed], share = True, 1.2 * share
        else:
            share *= 2
    return interior_point(factor, primal, tol, limits, monitor)
