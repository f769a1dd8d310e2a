"""The exact finish: from any feasible start to the optimum on the true kernel.

Each round solves the rows that can still move in one place, and then catches all the others up
with one distributed product. It stops by LIBSVM's rule over all rows.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np

from daskkernel.native.types import Floats, Indices
from daskkernel.solvers.blocks import LEAST_SHARE, descend_in_blocks
from daskkernel.solvers.control import CONVERGED, STALLED, Iteration, Limits, Monitor
from daskkernel.solvers.descent import REDUCTION, absorb
from daskkernel.solvers.optimality import (
    Survey,
    best_rows,
    certain,
    movable_rows,
    round_size,
    survey,
)
from daskkernel.solvers.problem import Problem
from daskkernel.solvers.working_sets import Columns

_ROUND_TIME = 4e8  # nanoseconds of work between two reports, at least
_TEAM_ROUND_TIME = 4e9  # where each report costs a copy of all points on every worker
_RESOLUTION = 1e-14  # of a residual, relative to the largest target
_SMALL_REGRESSION = 5000
_IDLE_ROUNDS = 6  # that improve neither the gap nor the objective, before the finish is stuck
_PROGRESS = 0.85  # share of its best gap or duality gap that half a patience of steps may leave
# Steps for each row, ten times those of a hard problem: then rounding hides the curvature.
_ROUNDED_STEPS = 500
# A margin may be far under one. It is resolved down to that share of a bound, within so many steps.
_LEAST_MARGIN, _MARGIN_STEPS_PER_ROW, _LEAST_MARGIN_STEPS = 1e-7, 200, 100_000
_CACHED_GOAL = 0.25  # of the usual: with a cache, steps cost less than checking what rounding hides
_PROBES, _PROBE_MARGIN = 64, 8  # rows that rounding is measured on, and the factor for the others
_OBJECTIVE_ERROR = 3e-5  # on the rows near the margin, from which all that count are recomputed
_REPAIRS = 4  # of a rounded residual, before the precision is raised or given up on

Result = TypeVar("Result")


class Operator(Columns, Protocol):
    @property
    def capacity(self) -> int:
        """The most rows that ``run`` can hold."""

    @property
    def cached(self) -> bool: ...

    @property
    def entry_error(self) -> float: ...

    @property
    def product_error(self) -> float:
        """Times the weights' 1-norm, a bound on the error of ``times``."""

    @property
    def exact(self) -> "Operator":
        """The same matrix in float64."""

    @property
    def slots(self) -> int: ...

    @property
    def computed_share(self) -> float:
        """Of the time that all entries would take, what a large product does."""

    def product_work(self, columns: int) -> float:
        """In the units of ``Limits.work``, which counts skipped entries too."""

    def prolong(self) -> "Operator":
        """The same matrix, for a solve that has proved long."""

    def replicated(self, size: int) -> bool:
        """Whether all workers take part in a ``run`` on that many rows."""

    def run(self, rows: np.ndarray, function: Callable[..., Result], *arguments: object) -> Result:
        """``function(local operator among rows, *arguments)``."""


@dataclass(frozen=True, eq=False)
class Solution:
    coef: np.ndarray
    residual: np.ndarray
    intercept: float
    stop_reason: str
    objective: float
    duality_gap: float
    violation: float  # the largest, by any pair of rows
    operator: Operator  # that it ended on: the one given, or its float64 twin
    epsilon: float = 0.0  # as in a ``Survey``


def _residual(
    operator: Operator, problem: Problem, coef: np.ndarray, rows: Indices | None = None
) -> np.ndarray:
    support = np.flatnonzero(coef)
    target = problem.target if rows is None else problem.target[rows]
    return target - operator.times(support, coef[support], rows) if len(support) else target.copy()


def _probes(coef: np.ndarray) -> np.ndarray:
    """Rows drawn in proportion to their coefficients, as rounding errors are."""
    mass = np.cumsum(np.abs(coef))
    return np.unique(mass.searchsorted((np.arange(_PROBES) + 0.5) / _PROBES * mass[-1]))


def _repair(
    operator: Operator, problem: Problem, coef: np.ndarray, residual: np.ndarray, tol: float
) -> None:
    """Recompute in float64 the residual of each row that rounding could have misjudged."""
    state = survey(problem, coef, residual)

    def recompute(rows: np.ndarray) -> float:
        true = _residual(operator.exact, problem, coef, rows) if len(rows) else np.zeros(0)
        error = np.abs(true - residual[rows]).max(initial=0)
        residual[rows] = true
        return error

    probes, support = _probes(coef), np.flatnonzero(coef)
    independent = operator.entry_error * np.linalg.norm(coef)
    slack, done, band = -state.violation, -math.inf, 4 * tol
    if not certain(state.gap, independent / 2, tol):
        slack[probes] = 0
    elif certain(state.gap, (error := _PROBE_MARGIN * recompute(probes)) / 2, tol):
        return
    else:
        band = max(band, error)
    rough = residual.copy()
    while band > done:
        error = recompute(np.flatnonzero((slack > done) & (slack <= band)))
        done, band = band, max(band, 4 * error)
    objective = problem.assess(coef, residual, state.intercept, state.epsilon)[0]
    if abs(coef @ (residual - rough)) > _OBJECTIVE_ERROR * abs(objective):
        recompute(support[slack[support] > done])


def _next_round(
    state: Survey, operator: Operator, hint: np.ndarray | None, goal: float
) -> tuple[np.ndarray, float]:
    """The rows to solve together, and the gap to solve them to."""
    size, capacity = len(state.violation), operator.capacity
    most = min(capacity, round_size(size, state.free))
    if most >= size:
        return np.arange(size), goal
    if hint is not None:
        return best_rows(-np.abs(hint), min(most, round_size(size)), state), 10 * goal
    if size <= capacity and operator.replicated(size) and REDUCTION * state.gap > goal:
        return np.arange(size), goal  # the workers shrink it, without the client
    return movable_rows(state, most), max(goal, REDUCTION * state.gap)


class _Progress:
    """Tells a slow solve from a hopeless one. Gaps cannot fall by a share forever, so both end."""

    def __init__(self, limits: Limits) -> None:
        self.limits, self.due = limits, limits.iterations - limits.patience / 2
        self.best = self.before = np.full(2, math.inf)

    def made(self, gap: float, duality_gap: float) -> bool:
        self.best = np.minimum(self.best, [gap, duality_gap])
        if self.limits.iterations > self.due:
            return True
        made = (self.best < _PROGRESS * self.before).any()
        self.before, self.due = self.best, self.limits.iterations - self.limits.patience / 2
        return bool(made)


class _Finish:
    """The iterate, with what is known about its residual."""

    def __init__(
        self,
        operator: Operator,
        problem: Problem,
        coef: np.ndarray,
        residual: Floats | None,
        tol: float,
    ) -> None:
        self.problem, self.coef, self.tol = problem, coef, tol
        self.margin_steps = math.inf
        if problem.homogeneous:
            self.margin_steps = _LEAST_MARGIN_STEPS + _MARGIN_STEPS_PER_ROW * len(problem)
        self._use(operator, residual)

    def unit(self, state: Survey) -> float:
        """Of the gap: the margin, at the widest that it may prove; LIBSVM's, once that is given up."""
        if self.margin_steps == math.inf:
            return 1.0
        bound = float(np.mean(self.problem.high - self.problem.low))
        least = bound * (_LEAST_MARGIN if self.margin_steps > 0 else 1)
        return max(max(state.gap, 0) - state.epsilon, least)

    def give_up_margin(self) -> bool:
        if pursued := 0 < self.margin_steps < math.inf:
            self.margin_steps = self.idle = self.repairs = 0
        return pursued

    def _use(self, operator: Operator, residual: Floats | None = None) -> None:
        self.operator = operator
        self.residual = (
            _residual(operator, self.problem, self.coef) if residual is None else residual
        )
        self.repairs, self.repaired, self.steps, self.moved = 0, False, 0, 0.0
        self.idle, self.best_gap, self.best_objective = 0, math.inf, math.inf

    @property
    def goal(self) -> float:
        """A little under ``tol``, to leave room for rounding; never under what rounding resolves."""
        # Away from its rows a regression errs by several times the gap, and small ones are cheap.
        problem = self.problem
        tube = problem.epsilon or (problem.mass and self.margin_steps == math.inf)
        share = 0.2 if tube and len(problem) <= _SMALL_REGRESSION else 0.9
        return max(share * self.tol, _RESOLUTION * np.abs(problem.target).max())

    def trusted(self, gap: float) -> bool:
        """Whether the residual is checked, or so little has moved that it needs no check."""
        moved = self.moved + np.abs(self.coef).sum()
        return (
            self.repaired
            or not moved
            or bool(certain(gap, self.operator.product_error * moved, self.tol))
        )

    def repair(self) -> None:
        _repair(self.operator, self.problem, self.coef, self.residual, self.tol)
        self.repairs, self.repaired = self.repairs + 1, True

    def stuck(self, gap: float, objective: float) -> bool:
        gained = gap < self.best_gap or objective < self.best_objective - 1e-13 * abs(objective)
        self.idle = 0 if gained else self.idle + 1
        self.best_gap = min(gap, self.best_gap)
        self.best_objective = min(objective, self.best_objective)
        return gap <= self.goal or self.idle > _IDLE_ROUNDS or self.repairs > _REPAIRS

    def raise_precision(self) -> bool:
        exact = self.operator.exact
        if raised := exact is not self.operator:
            self._use(exact)
        return raised

    def round(self, state: Survey, hint: np.ndarray | None, limits: Limits) -> None:
        operator, coef, residual = self.operator, self.coef, self.residual
        if self.steps and REDUCTION * state.gap > self.goal:
            operator = operator.prolong()
        goal = self.goal * (_CACHED_GOAL if operator.cached else 1)
        rows, wanted = _next_round(state, operator, hint, goal)
        passes = 4 * operator.product_work(min(len(rows), round_size(len(coef), state.free)))
        least = _TEAM_ROUND_TIME if operator.replicated(len(rows)) else _ROUND_TIME
        least /= max(operator.computed_share, LEAST_SHARE)
        share = replace(limits, work=max(least, passes / operator.slots))
        if self.margin_steps > 0:
            share.iterations = min(share.iterations, self.margin_steps)
        part = operator.run(
            rows,
            descend_in_blocks,
            self.problem.take(rows),
            coef[rows],
            residual[rows],
            wanted,
            share,
        )
        limits.iterations -= part.steps
        self.margin_steps -= part.steps
        limits.blocks = max(limits.blocks, part.blocks)
        self.moved += np.abs(part.coef - coef[rows]).sum()
        absorb(operator, rows, part, coef, residual)
        self.repaired, self.steps = False, self.steps + part.steps
        if self.steps > _ROUNDED_STEPS * len(coef):
            self.raise_precision()


def finish(
    operator: Operator,
    problem: Problem,
    start: np.ndarray | None,
    tol: float,
    limits: Limits,
    monitor: Monitor,
    hint: np.ndarray | None = None,
    residual: np.ndarray | None = None,
) -> Solution:
    """Solve ``problem`` from a feasible ``start``, or from anywhere. ``limits.iterations`` is finite.

    ``hint`` estimates each row's distance from the margin at the optimum. ADMM knows that long
    before its coefficients have a small residual, so the first round goes by it. ``residual`` is
    that of ``start``, where it is known; it is overwritten.
    """
    coef = np.zeros(len(problem)) if start is None else start.copy()
    if start is None and not problem.holds_zero:
        coef = problem.feasible(coef)
    run = _Finish(operator, problem, coef, residual, tol)
    reason, progress = None, _Progress(limits)
    while reason is None:
        state = survey(problem, run.coef, run.residual)
        gap, unit = max(state.gap, 0), run.unit(state)
        objective, duality_gap = problem.assess(coef, run.residual, state.intercept, state.epsilon)
        step = Iteration("finish", abs(coef.sum() - problem.total), gap / unit, objective)
        monitor.step(step, gap / unit, tol, lambda: coef)
        run.tol = tol * unit
        if gap <= run.goal and not run.trusted(gap):
            run.repair()
        elif gap <= run.tol and (run.repaired or gap <= run.goal):
            reason = CONVERGED
        elif limits.reached:
            reason = limits.reached
        elif not progress.made(gap, duality_gap):
            reason = STALLED
        elif not run.stuck(gap, objective):
            run.round(state, hint, limits)
            hint = None
        elif not (run.raise_precision() or run.give_up_margin()):
            reason = STALLED
    figures = objective, duality_gap, gap / unit, run.operator, state.epsilon
    return Solution(coef, run.residual, state.intercept, reason, *figures)
