"""Mehrotra's interior-point method for the hinge and the tube. Its steps depend on neither C nor scales.

Each side of a row's loss is a term, with a dual ``cost * share``, a ``loss`` and a ``slack``. The
weights are variables of their own: on raw columns, ``F' coef`` cancels too badly to stand for them.
"""

from typing import NamedTuple

import numpy as np

from daskkernel.native.jit import compiled
from daskkernel.native.types import Floats
from daskkernel.solvers.control import CONVERGED, STALLED, Iteration, Limits, Monitor
from daskkernel.solvers.linear.problem import Factor, Optimum, Primal

_TO_THE_EDGE = 0.995  # of the longest step that stays inside
_MOST_ITERATIONS, _IDLE = 200, 8  # in all, and without a smaller gap
# The corrector can cycle. After so many rises of the gap, plain steps keep nearer the central path.
_SETBACKS, _NEARLY_FEASIBLE, _SAFE_CENTRE = 2, 1e-2, 0.2
_ROUNDED_GAP = 1e-7  # that counts as converged where rounding allows no less


class _Terms(NamedTuple):
    """Or a step in them. ``rest`` is ``1 - share``, which is too small to get by subtraction."""

    share: Floats
    rest: Floats
    slack: Floats
    loss: Floats

    def moved(self, step: "_Terms", length: float) -> "_Terms":
        return _Terms(*(own + length * change for own, change in zip(self, step, strict=True)))

    def complementarity(self, costs: Floats) -> float:
        return float(costs @ (self.share * self.slack + self.rest * self.loss))


@compiled(reordering=True)
def _step(now: _Terms, change: Floats, first: Floats, second: Floats) -> tuple[_Terms, float]:
    """From the change of the shares: the whole step, and the longest that stays inside."""
    slack, loss, steepest = np.empty(len(change)), np.empty(len(change)), 1e-300
    for i in range(len(change)):
        share, rest = change[i] / now.share[i], change[i] / now.rest[i]
        slack[i], loss[i] = first[i] - now.slack[i] * share, second[i] + now.loss[i] * rest
        own = max(max(-share, rest), max(-slack[i] / now.slack[i], -loss[i] / now.loss[i]))
        steepest = own if own > steepest else steepest
    return _Terms(change, -change, slack, loss), 1 / steepest


def interior_point(
    factor: Factor, primal: Primal, tol: float, limits: Limits, monitor: Monitor
) -> Optimum:
    """To a relative duality gap of ``tol``. Coefficients that tend to a bound are put on it."""
    dual, size = primal.dual, len(primal.dual)
    rows = np.concatenate([np.flatnonzero(dual.high), np.flatnonzero(dual.low)])
    signs = np.repeat([1.0, -1.0], [np.count_nonzero(dual.high), np.count_nonzero(dual.low)])
    costs = np.where(signs > 0, dual.high[rows], -dual.low[rows])

    def by_row(values: Floats) -> Floats:
        return np.asarray(np.bincount(rows, values, size), np.float64)

    weights, unit, bounds = np.zeros(factor.width), float(dual.target.std()) or 1.0, signs * costs
    weights[-1] = 0 if primal.stiffness else np.median(dual.target)
    excess = signs * (dual.target - weights[-1])[rows] - dual.epsilon
    half = np.full(len(rows), 0.5)
    now = _Terms(half, half, np.maximum(-excess, 0) + unit, np.maximum(excess, 0) + unit)
    infeasible, best, idle, first_gap = 1.0, np.inf, 0, now.complementarity(costs)
    setbacks = 0
    for _ in range(_MOST_ITERATIONS):
        objective = weights @ primal.penalty(weights) / 2 + costs @ np.maximum(excess, 0)
        slackness = now.complementarity(costs)
        gap = max(slackness, infeasible * first_gap) / max(objective, 1e-30 * first_gap)
        monitor.step(
            Iteration("interior point", infeasible, gap, -objective), gap, tol, lambda: None
        )
        setbacks += slackness > best and infeasible < _NEARLY_FEASIBLE
        best, idle = min(best, slackness), 0 if slackness < 0.99 * best else idle + 1
        if gap <= tol or limits.reached or idle > _IDLE:
            break
        ease = 1 / (now.slack / now.share + now.loss / now.rest)
        gram, pull = factor.gram(by_row(costs * ease), by_row(bounds * (now.share + ease * excess)))
        solve, pull = primal.solver(gram), pull - primal.penalty(weights)

        change = ease * (excess - signs * factor.times(solve(pull))[rows])
        guess, length = _step(now, change, -now.slack, -now.loss)
        reached = now.moved(guess, min(length, 1.0)).complementarity(costs)
        centre = (reached / slackness) ** 3 * slackness / (2 * costs.sum())
        bend = 1.0
        if setbacks >= _SETBACKS:
            centre, bend = max(centre, _SAFE_CENTRE * slackness / (2 * costs.sum())), 0.0
        first = (centre - bend * guess.share * guess.slack) / now.share
        second = (centre - bend * guess.rest * guess.loss) / now.rest

        direction = solve(pull + factor.transposed(by_row(bounds * ease * (first - second))))
        along = signs * factor.times(direction)[rows]
        change = ease * (excess + first - second - along)
        step, length = _step(now, change, first - now.slack, second - now.loss)
        length = min(1.0, _TO_THE_EDGE * length)
        now, weights, excess = (
            now.moved(step, length),
            weights + length * direction,
            excess - length * along,
        )
        infeasible *= 1 - length
        limits.iterations -= 1
    reason = (
        CONVERGED
        if gap <= tol
        else limits.reached or (CONVERGED if gap <= _ROUNDED_GAP else STALLED)
    )

    share = np.where(
        now.share * unit < now.slack, 0, np.where(now.rest * unit < now.loss, 1, now.share)
    )
    coef, room = by_row(bounds * share), by_row(costs * share * (1 - share))
    if reason == CONVERGED and room.any():  # the free rows take up what the others were moved by
        gram, total = factor.gram(room, coef)
        coef += room * factor.times(primal.solver(gram, 0.0)(primal.penalty(weights) - total))
    coef = np.clip(coef, dual.low, dual.high)
    return Optimum(weights, coef, dual.target - factor.times(weights), reason, gap)
