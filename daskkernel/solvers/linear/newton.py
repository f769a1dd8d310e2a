"""Newton's method for the squared losses. They are piecewise quadratic, so it ends in a few steps."""

import numpy as np

from daskkernel.native.jit import compiled, inlined
from daskkernel.native.types import Floats
from daskkernel.solvers.control import CONVERGED, STALLED, Iteration, Limits, Monitor
from daskkernel.solvers.linear.problem import Factor, Optimum, Primal

_SEARCHES, _FLAT_ENOUGH = 40, 1e-2  # along a step, until its slope has shrunk to this share
_MOST_ITERATIONS = 1000
_ROUNDED_GAP = 1e-9  # that counts as converged where rounding allows no less


@inlined
def _row(error: float, low: float, high: float, epsilon: float) -> tuple[float, float]:
    """The loss's curvature, and the error's excess over the tube."""
    above, below = max(error - epsilon, 0.0), min(error + epsilon, 0.0)
    return 2 * (high * (above > 0) - low * (below < 0)), above + below


@compiled(reordering=True)
def _terms(
    errors: Floats, low: Floats, high: Floats, epsilon: float
) -> tuple[Floats, Floats, float]:
    """Each row's curvature and dual coefficient, and the total loss."""
    curvature, coef, loss = np.empty(len(errors)), np.empty(len(errors)), 0.0
    for i in range(len(errors)):
        bend, excess = _row(errors[i], low[i], high[i], epsilon)
        curvature[i], coef[i] = bend, bend * excess
        loss += bend * excess * excess / 2
    return curvature, coef, loss


@compiled(reordering=True)
def _length(
    errors: Floats,
    along: Floats,
    low: Floats,
    high: Floats,
    epsilon: float,
    slope: float,
    bend: float,
    first: float,
) -> float:
    """Of the best step, by safeguarded Newton. ``slope`` and ``bend`` are those of the penalty."""
    least, most, length = 0.0, np.inf, 1.0
    for _ in range(_SEARCHES):
        here, curvature = slope + length * bend, bend
        for i in range(len(errors)):
            own, excess = _row(errors[i] - length * along[i], low[i], high[i], epsilon)
            here -= own * excess * along[i]
            curvature += own * along[i] * along[i]
        if abs(here) <= _FLAT_ENOUGH * first:
            break
        least, most = (length, most) if here < 0 else (least, length)
        length -= here / curvature
        if not least < length < most:
            length = (least + most) / 2 if most < np.inf else 2 * least
    return length


def newton(factor: Factor, primal: Primal, tol: float, limits: Limits, monitor: Monitor) -> Optimum:
    """Until a step that moves no row across its margin would gain under ``tol`` of the objective."""
    dual, weights, errors = primal.dual, np.zeros(factor.width), primal.dual.target.copy()
    bounds, last, reason = (dual.low, dual.high, dual.epsilon), np.inf, None
    for _ in range(_MOST_ITERATIONS):
        curvature, coef, loss = _terms(errors, *bounds)
        gram, total = factor.gram(curvature, coef)
        penalty = primal.penalty(weights)
        direction = primal.solver(gram)(total - penalty)
        objective, gain = weights @ penalty / 2 + loss, (total - penalty) @ direction
        gap = float(gain / (objective or 1))
        monitor.step(Iteration("newton", 0.0, gap, -objective), gap, tol, lambda: None)
        if gap <= tol or limits.reached or objective >= last:
            reason = CONVERGED if gap <= max(tol, _ROUNDED_GAP) else limits.reached
            break
        along, last = factor.times(direction), objective
        slope, bend = direction @ penalty, direction @ primal.penalty(direction)
        length = _length(errors, along, *bounds, slope, bend, gain)
        weights += length * direction
        errors -= length * along
        limits.iterations -= 1
    return Optimum(weights, coef, errors, reason or STALLED, gap)
