"""Dual coordinate descent for wide sparse rows (Hsieh and others, ICML 2008).

A pass visits the blocks in turn: passes over several at once need so many more of them that they
end later. A free intercept is the multiplier of ``sum(coef) = 0``, which each pass updates as in
the method of multipliers.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from daskkernel.native.jit import compiled
from daskkernel.native.simd import prefetch
from daskkernel.native.types import Floats, Indices
from daskkernel.solvers.control import CONVERGED, STALLED, Iteration, Limits, Monitor
from daskkernel.solvers.linear.problem import Factor, Optimum, Primal
from daskkernel.solvers.optimality import survey
from daskkernel.solvers.problem import Problem

_CHECK_FALL = 0.1  # of the estimated gap, after which all rows are looked at again
_CHECK_EVERY = 200  # passes, at least
_MOST_PASSES = 5000  # over all rows, or as much work on fewer
_LEAST_PASS = 0.02  # of all rows, that a pass is counted as


class _Rows(NamedTuple):
    """What a pass knows of the rows that it visits. ``softness`` is the dual's added diagonal."""

    numbers: Indices
    target: Floats
    low: Floats
    high: Floats
    softness: Floats
    coef: Floats


@compiled
def _pass(
    values: Floats,
    columns: Indices,
    starts: Indices,
    rows: _Rows,
    weights: Floats,
    epsilon: float,
    spring: float,
) -> tuple[Floats, Floats, Floats, float]:
    """The new coefficients, each row's violation, the new weights, and the gap as it was met."""
    weights, coef, violations = weights.copy(), rows.coef.copy(), np.empty(len(rows.coef))
    firsts, lasts = starts[rows.numbers], starts[rows.numbers + 1]
    gap = 0.0
    for i in range(len(coef)):
        first, last, ahead = np.uint64(firsts[i]), np.uint64(lasts[i]), min(i + 2, len(coef) - 1)
        for at in range(firsts[ahead], lasts[ahead], 8):
            prefetch(values, at)
            prefetch(columns, at)
        fitted, square = 0.0, 0.0
        for k in range(first, last):
            fitted += values[k] * weights[np.uint64(columns[k])]
            square += values[k] * values[k]
        old, low, high = coef[i], rows.low[i], rows.high[i]
        error = rows.target[i] - fitted - weights[-1] - rows.softness[i] * old
        bend = max(square + spring + rows.softness[i], 1e-300)
        free = old + error / bend
        new = min(max(free - min(max(free, -epsilon / bend), epsilon / bend), low), high)
        rising = error - (epsilon if old >= 0 else -epsilon) if old < high else -np.inf
        falling = -error - (epsilon if old <= 0 else -epsilon) if old > low else -np.inf
        violations[i] = worst = max(rising, falling)
        if new != old:
            room = high - old if new > old else old - low
            gap += worst * (worst / rows.softness[i] / 2 if rows.softness[i] else room)
            coef[i], step = new, new - old
            for k in range(first, last):
                weights[np.uint64(columns[k])] += step * values[k]
            weights[-1] += step * spring
    return coef, violations, weights, gap


def _visit(block: sp.csr_matrix, *arguments: object) -> tuple[Floats, Floats, Floats, float]:
    return _pass(block.data, block.indices, block.indptr, *arguments)


def _mean_square(block: sp.csr_matrix) -> float:
    return float(block.data @ block.data) / block.shape[0]


class _Descent:
    def __init__(self, factor: Factor, primal: Primal) -> None:
        self.factor, self.primal, dual = factor, primal, primal.dual
        self.coef, self.weights = np.zeros(len(dual)), np.zeros(factor.width)
        self.softness, self.bounds = np.zeros(len(dual)), dual
        if primal.squared:
            self.softness = 1 / (2 * np.maximum(dual.high, -dual.low))
            low, high = np.where(dual.low < 0, -np.inf, 0), np.where(dual.high > 0, np.inf, 0)
            self.bounds = Problem(dual.target, low, high, dual.epsilon)
        typical = float(np.mean(factor.each(_mean_square, [()] * len(factor.slices)))) or 1.0
        self.spring = 1 / primal.stiffness if primal.stiffness else typical / 10

    def advance(self, active: Indices, rng: np.random.Generator) -> tuple[Floats, float]:
        """One pass over those rows. Returns their violations, and the gap as it was met."""
        bounds, parts, violations, gap = self.bounds, self.factor.slices, np.empty(len(active)), 0.0
        vectors = bounds.target, bounds.low, bounds.high, self.softness, self.coef
        for k in rng.permutation(len(parts)):
            first, last = active.searchsorted((parts[k].start, parts[k].stop))
            own = active[places := first + rng.permutation(last - first)]
            rows = _Rows(own - parts[k].start, *(vector[own] for vector in vectors))
            found = self.factor.on(k, _visit, rows, self.weights, bounds.epsilon, self.spring)
            self.coef[own], violations[places], self.weights[:], met = found
            gap += met
        if not self.primal.stiffness:
            self.weights = np.append(
                self.weights[:-1], self.weights[-1] + self.spring * self.coef.sum()
            )
        return violations, gap

    def optimum(self) -> tuple[Optimum, float, float]:
        """The present point, made feasible; with its objective, and its largest violation."""
        primal, bounds = self.primal, self.bounds
        coef = self.coef if primal.stiffness else bounds.feasible(self.coef)
        weights = self.weights.copy()
        if not primal.stiffness:
            weights[:-1], weights[-1] = self.factor.transposed(coef)[:-1], 0
        errors, violation = bounds.target - self.factor.times(weights), 0.0
        if not primal.stiffness:
            state = survey(bounds, coef, errors)
            weights[-1], errors, violation = state.intercept, errors - state.intercept, state.gap
        objective = primal.objective(weights, errors)
        dual = (
            coef @ (bounds.target - self.softness * coef / 2) - bounds.epsilon * np.abs(coef).sum()
        )
        gap = (objective + weights @ primal.penalty(weights) / 2 - dual) / (objective or 1)
        return Optimum(weights, coef, errors, CONVERGED, gap), objective, violation


def coordinate_descent(
    factor: Factor,
    primal: Primal,
    tol: float,
    limits: Limits,
    monitor: Monitor,
    kkt: float = np.inf,
) -> Optimum:
    """To a relative duality gap of ``tol``; with a free intercept, also to a violation of ``kkt``."""
    run, everyone = _Descent(factor, primal), np.arange(len(primal.dual))
    active, due, passes, turn, rng = everyone, np.inf, 0.0, 0, np.random.default_rng(0)
    while True:
        violations, met = run.advance(active, rng)
        turn += 1
        passes += max(len(active) / len(everyone), _LEAST_PASS)
        limits.iterations -= 1
        worst = violations.max(initial=0)
        active = active[violations > -worst]
        if met <= due or limits.reached or passes > _MOST_PASSES or not turn % _CHECK_EVERY:
            found, objective, violation = run.optimum()
            monitor.step(
                Iteration("coordinate descent", 0.0, found.gap, -objective),
                found.gap,
                tol,
                lambda: None,
            )
            if found.gap <= tol and violation <= kkt:
                return found
            if limits.reached or passes > _MOST_PASSES:
                return found._replace(stop_reason=limits.reached or STALLED)
            due = met * min(0.5, max(_CHECK_FALL, 0.5 * tol / max(found.gap, tol)))
            excess = np.abs(found.errors) - primal.dual.epsilon
            side = np.where(found.errors > 0, run.bounds.high, run.bounds.low)
            active = np.flatnonzero(
                (np.abs(excess) <= worst) | (run.coef != np.where(excess > 0, side, 0))
            )
