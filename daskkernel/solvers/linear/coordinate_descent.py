"""Dual coordinate descent for wide sparse rows (Hsieh and others, ICML 2008), on all threads.

A pass goes through the rows in waves. In each, every thread visits its own rows from the same
weights, and their steps are added. All of them would correct the weight of a frequent column, and so
overshoot together. Such a weight is therefore a multiplier of the constraint ``w = F' coef``: each
wave moves it only part of the way to that sum. The intercept is always moved like that.
"""

from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from daskkernel.native.jit import compiled
from daskkernel.native.simd import prefetch
from daskkernel.native.threads import even_slices, slices
from daskkernel.native.types import Floats, Indices
from daskkernel.solvers.control import CONVERGED, STALLED, Iteration, Limits, Monitor
from daskkernel.solvers.linear.problem import Factor, Optimum, Primal
from daskkernel.solvers.optimality import survey
from daskkernel.solvers.problem import Problem

_CHECK_FALL = 0.1  # of the estimated gap, after which all rows are looked at again
_CHECK_EVERY = 200  # passes, at least
_MOST_PASSES = 5000  # over all rows, or as much work on fewer
_LEAST_PASS = 0.02  # of all rows, that a pass is counted as
_SPRING = 0.04  # of a row's squared norm: how far a coefficient's step moves the intercept
_VISIT, _VISIT_PER_COLUMN = 500_000, 8  # entries that repay a thread, and its copy of the weights
_LEAST_RUNS, _LONGEST_RUN = 1000, 16
_PASSES_PER_CUT, _MOST_PIECES = 50, 16
_OVERSHOOT = 1.15  # of a wave's curvature over what its visits expected; from 4/3, they diverge


class _Rows(NamedTuple):
    """What a pass knows of the rows that it visits."""

    numbers: Indices
    terms: Floats  # each one's target, its two bounds, and what the dual adds to its diagonal
    coef: Floats


class _Visit(NamedTuple):
    coef: Floats
    violations: Floats
    change: Floats  # of the weights, without the intercept
    gap: float  # as it was met


@compiled
def _pass(
    values: Floats,
    columns: Indices,
    starts: Indices,
    rows: _Rows,
    given: Floats,
    epsilon: float,
    spring: float,
) -> tuple[Floats, Floats, Floats, float]:
    weights, coef, violations = given[:-1].copy(), rows.coef.copy(), np.empty(len(rows.coef))
    firsts, lasts = starts[rows.numbers], starts[rows.numbers + 1]
    gap, intercept = 0.0, given[-1]
    for i in range(len(coef)):
        first, last, ahead = np.uint64(firsts[i]), np.uint64(lasts[i]), min(i + 2, len(coef) - 1)
        for at in range(firsts[ahead], lasts[ahead], 8):
            prefetch(values, at)
            prefetch(columns, at)
        fitted, square = 0.0, 0.0
        for k in range(first, last):
            fitted += values[k] * weights[np.uint64(columns[k])]
            square += values[k] * values[k]
        old, target, softness = coef[i], rows.terms[i, 0], rows.terms[i, 3]
        low, high = rows.terms[i, 1], rows.terms[i, 2]
        error = target - fitted - intercept - softness * old
        bend = max(square + spring + softness, 1e-300)
        free = old + error / bend
        new = min(max(free - min(max(free, -epsilon / bend), epsilon / bend), low), high)
        rising = error - (epsilon if old >= 0 else -epsilon) if old < high else -np.inf
        falling = -error - (epsilon if old <= 0 else -epsilon) if old > low else -np.inf
        violations[i] = worst = max(rising, falling)
        if new != old:
            room = high - old if new > old else old - low
            gap += worst * (worst / softness / 2 if softness else room)
            coef[i], step = new, new - old
            for k in range(first, last):
                weights[np.uint64(columns[k])] += step * values[k]
            intercept += step * spring
    for column in range(len(weights)):
        weights[column] -= given[column]
    return coef, violations, weights, gap


def _visit(block: sp.csr_matrix, *arguments: object) -> _Visit:
    return _Visit(*_pass(block.data, block.indices, block.indptr, *arguments))


@compiled
def _add_squares(values: Floats, columns: Indices, out: Floats) -> None:
    for k in range(len(values)):
        out[np.uint64(columns[k])] += values[k] ** 2


def _column_squares(block: sp.csr_matrix) -> tuple[Floats, int]:
    _add_squares(block.data, block.indices, squares := np.zeros(block.shape[1]))
    return squares, block.nnz


@compiled
def _pull(sums: Floats, springs: Floats, multipliers: Floats, weights: Floats) -> None:
    """Move the multipliers towards the sums; the weights are where they would go next."""
    for column in range(len(springs)):
        multipliers[column] += springs[column] * (sums[column] - multipliers[column])
        weights[column] = multipliers[column] + springs[column] * (
            sums[column] - multipliers[column]
        )


def _shuffled(size: int, rng: np.random.Generator) -> Indices:
    """In short runs of neighbours, which memory delivers far faster than single rows."""
    run = min(1 + size // _LEAST_RUNS, _LONGEST_RUN)
    order = (run * rng.permutation(size // run + 2)[:, None] + np.arange(run)).ravel()
    order -= rng.integers(run)
    return order[(order >= 0) & (order < size)]


class _Descent:
    def __init__(self, factor: Factor, primal: Primal) -> None:
        self.factor, self.primal, dual = factor, primal, primal.dual
        self.coef, self.weights = np.zeros(len(dual)), np.zeros(factor.width)
        self.softness, self.bounds = np.zeros(len(dual)), dual
        if primal.squared:
            self.softness = 1 / (2 * np.maximum(dual.high, -dual.low))
            low, high = np.where(dual.low < 0, -np.inf, 0), np.where(dual.high > 0, np.inf, 0)
            self.bounds = Problem(dual.target, low, high, dual.epsilon)
        self.terms = np.column_stack(
            [dual.target, self.bounds.low, self.bounds.high, self.softness]
        )
        [(squares, entries)], size = factor.on([0], _column_squares, [()]), factor.slices[0].stop
        typical = float(squares.sum()) / size or 1.0
        self.spring = 1 / (primal.stiffness + 1 / (_SPRING * typical))
        self.shares = squares / size / typical  # of a row's step, that goes into each column
        self.sums, self.multipliers = np.zeros(len(squares)), np.zeros(len(squares))
        self.visit_rows = max(_VISIT, _VISIT_PER_COLUMN * factor.width) * size / max(entries, 1)
        self.abreast, self.passes = 1, 0
        self.intercept = self.total = 0.0  # the multiplier, and the coefficients' sum

    def _waves(self, active: Indices, rng: np.random.Generator) -> list[list[tuple[int, Indices]]]:
        """For each visit, its block and its places in ``active``.

        Fixed blocks trade weight slowly, so in a long solve they take ever shorter turns.
        """
        parts, slots = self.factor.slices, self.factor.slots
        ends = (active.searchsorted((part.start, part.stop)) for part in parts)
        visits = [(k, first + _shuffled(last - first, rng)) for k, (first, last) in enumerate(ends)]
        if len(parts) == 1 and slots > 1:
            count = int(np.clip(len(active) / self.visit_rows, 1, slots))
            visits = [(0, visits[0][1][part]) for part in even_slices(len(active), count)]
        pieces = min(2 ** (self.passes // _PASSES_PER_CUT), _MOST_PIECES) if len(parts) > 1 else 1
        waves = [
            [(k, places[piece::pieces]) for k, places in visits[wave]]
            for wave in slices(len(visits), slots)
            for piece in range(pieces)
        ]
        self.passes += 1
        return [waves[k] for k in rng.permutation(len(waves))]

    def _springs(self, wave: list[tuple[int, Indices]]) -> Floats:
        """One over the visits that move a column alike: all, if each has the rows to settle it."""
        if len(wave) == 1:
            return np.ones(len(self.shares))
        return 1 / (1 + (len(wave) - 1) * np.minimum(self.shares * len(wave[0][1]), 1))

    def _take(self, rows: list[Indices], visits: list[_Visit], springs: Floats) -> float:
        """Add a wave's steps up, and return by how much they overshoot together."""
        expected = sum(visit.change @ visit.change for visit in visits) if len(visits) > 1 else 0
        change = reduce(iadd, (visit.change for visit in visits))
        for own, visit in zip(rows, visits, strict=True):
            self.total += visit.coef.sum() - self.coef[own].sum()
            self.coef[own] = visit.coef
        self.sums += change
        _pull(self.sums, springs, self.multipliers, self.weights)
        if spring := self.spring / len(visits):
            stiffness = self.primal.stiffness
            self.intercept += spring * (self.total - stiffness * self.intercept)
            self.weights[-1] = self.intercept + spring * (self.total - stiffness * self.intercept)
        return float((springs * change) @ change / expected) if expected else 1.0

    def advance(self, active: Indices, rng: np.random.Generator) -> tuple[Floats, float]:
        """One pass over those rows. Returns their violations, and the gap as it was met."""
        bounds, parts, violations, gap = self.bounds, self.factor.slices, np.empty(len(active)), 0.0
        springs = self._springs(max(waves := self._waves(active, rng), key=len))
        for wave in waves:
            blocks, rows = [k for k, _ in wave], [active[places] for _, places in wave]
            common = self.weights, bounds.epsilon, self.spring
            calls = [
                (_Rows(own - parts[k].start, self.terms.take(own, 0), self.coef[own]), *common)
                for k, own in zip(blocks, rows, strict=True)
            ]
            visits = self.factor.on(blocks, _visit, calls)
            for (_, places), visit in zip(wave, visits, strict=True):
                violations[places], gap = visit.violations, gap + visit.gap
            if (
                self._take(rows, visits, springs) > _OVERSHOOT
            ):  # columns that go together act as one
                self.shares = 2 * self.shares + 0.1 / max(len(rows[0]), 1)
                springs = self._springs(max(waves, key=len))
            self.abreast = max(self.abreast, len(wave))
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
        sums = self.sums if primal.stiffness else weights[:-1]
        dual = coef @ (bounds.target - self.softness * coef / 2) - sums @ sums / 2
        dual -= bounds.epsilon * np.abs(coef).sum()
        dual -= coef.sum() ** 2 / primal.stiffness / 2 if primal.stiffness else 0
        gap = (objective - dual) / (objective or 1)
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
        limits.iterations, limits.blocks = limits.iterations - 1, run.abreast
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
