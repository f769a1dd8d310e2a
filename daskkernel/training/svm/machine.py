"""Solving one SVM problem: ADMM on a compressed kernel where that pays, then the finish."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.repeats import LEAST_ROWS, first_copies
from daskkernel.native.types import Floats, Indices
from daskkernel.solvers.admm import Iterate, admm, cold_start
from daskkernel.solvers.control import CONVERGED, NO_MARGIN, Iteration, Limits, Monitor
from daskkernel.solvers.finish import Operator, Solution, finish
from daskkernel.solvers.merged import Merged
from daskkernel.solvers.optimality import survey
from daskkernel.solvers.problem import Known, Problem
from daskkernel.solvers.tube import narrowest_tube
from daskkernel.training.report import Stopwatch
from daskkernel.training.route import Route
from daskkernel.training.settings import Settings
from daskkernel.training.svm.coarse import coarse_start, sample_errors
from daskkernel.training.svm.formulation import Formulation, Start
from daskkernel.training.svm.matrices import Matrices
from daskkernel.training.svm.on_factor import brief_finish, on_factor
from daskkernel.training.svm.routing import (
    in_float64,
    uses_factor,
    with_fallback,
    with_feasible_start,
    with_start,
)

# By then ADMM has nearly every row at the right bound, and the finish is the faster way on.
_START_GAP, _START_ITERATIONS = 7e-4, 100
# Steps after which a fit without max_iter must show progress; hard problems take 50 for each row.
_STEPS_PER_ROW, _LEAST_STEPS, _MOST_STEPS = 2000, 30_000_000, 10**15
_LEAST_MARGIN = 1e-14  # of a coefficient, that float64 resolves
ONE_SIDED = 1e6  # a decision that no fitted one outweighs


@dataclass(frozen=True, eq=False, slots=True)
class Machine:
    """The solution of one problem, by its non-zero coefficients."""

    support: np.ndarray
    coef: np.ndarray
    intercept: float
    stop_reason: str
    iterations: int
    objective: float
    duality_gap: float
    violation: float
    route: Route
    rank: int = 0
    blocks: int = 1  # the most that were solved at once
    history: Sequence[Iteration] = ()
    fitted: np.ndarray | None = None  # the kernel times the coefficients, if the settings keep it
    weights: Floats | None = None  # on the columns, if a linear solver found them itself
    epsilon: float = 0.0  # of a regression's tube

    def as_start(self, iterations: int = 0) -> Start:
        """For a later solve, which ``iterations`` already count against."""
        return Start(self.support, self.coef, self.fitted, iterations=iterations)


@dataclass(eq=False)
class _Solver:
    """Of one problem, and of its merged forms. It amends the route as it goes."""

    route: Route
    matrices: Matrices | KernelOperator
    settings: Settings
    limits: Limits
    watch: Stopwatch
    iterate: Iterate | None  # of ADMM, from a checkpoint
    rank: int = 0
    weights: Floats | None = None

    def _merged(self, rows: Indices, problem: Problem, start: Floats | None) -> Merged | None:
        matrices = self.matrices
        operator = matrices if isinstance(matrices, KernelOperator) else matrices.true
        if len(rows) < LEAST_ROWS or operator.tile.kernel.precomputed:
            return None
        first = first_copies(operator.rows.take(rows), operator.budget.task)
        merged = None if first is None else Merged.of(problem, first, start)
        if merged:
            reason = f"repeats are merged: {len(rows):,} rows come to {len(merged.rows):,}"
            self.route = replace(self.route, reasons=(*self.route.reasons, reason))
            self.iterate = None
        return merged

    def _admm_start(
        self, matrices: Matrices, rows: Indices, problem: Problem, monitor: Monitor
    ) -> tuple[Floats, Floats]:
        """ADMM keeps one sum only, so a sample gives it the multiplier of the other."""
        route, rho, limits = self.route, self.settings.rho, self.limits
        with self.watch("compress"):
            compressed = matrices.for_admm(route, rows)
        errors, epsilon = None, -1.0
        if not problem.holds_zero:
            with self.watch("coarse"):
                errors = sample_errors(matrices.whole(route).take(rows), problem, limits)
        if errors is not None:
            epsilon = survey(problem, problem.filled(errors), errors).epsilon
        relaxed = problem.relaxed(epsilon)
        adapt = rho is None and route.compression != "hss"  # HSS is slow to factor
        own = Limits(allowed := min(_START_ITERATIONS, limits.iterations), limits.deadline)
        with self.watch("admm"):
            start = self.iterate or cold_start(relaxed, rho, errors)
            iterate = admm(compressed, relaxed, start, _START_GAP, own, monitor, adapt).iterate
        limits.iterations -= allowed - own.iterations
        if problem.holds_zero:
            return problem.feasible(iterate.z), iterate.force
        errors = iterate.force + problem.target - relaxed.target
        return problem.filled(errors, iterate.z), np.abs(iterate.force) - relaxed.epsilon

    def _own_start(
        self, rows: Indices, problem: Problem, monitor: Monitor
    ) -> tuple[Floats | None, Floats | None]:
        """Coefficients, and a hint for the finish."""
        if isinstance(matrices := self.matrices, KernelOperator):
            self.route, operator = with_feasible_start(self.route, problem), matrices
        else:
            with self.watch("compress"):
                self.route = with_start(self.route, matrices, rows, problem)
            if self.route.start == "admm":
                return self._admm_start(matrices, rows, problem, monitor)
            operator = matrices.whole(self.route)
        if self.route.start != "sample":
            return None, None
        with self.watch("coarse"):
            return coarse_start(operator.take(rows), problem, self.limits)

    def whole(self, rows: Indices, monitor: Monitor, problem: Problem, start: Known) -> Solution:
        how = start, self.settings.tol, monitor
        if merged := self._merged(rows, problem, start[0]):
            return merged.solve(lambda own, *rest: self._solve(rows[own], *rest), *how)
        return self._solve(rows, problem, *how)

    def _solve(
        self, rows: Indices, problem: Problem, start: Known, tol: float, monitor: Monitor
    ) -> Solution:
        (coef, residual), hint, matrices = start, None, self.matrices
        if coef is None and not self.limits.reached and self.route.solver == "smo":
            coef, hint = self._own_start(rows, problem, monitor)
        if isinstance(matrices, KernelOperator):
            operator: Operator = matrices.take(rows)
        else:
            with self.watch("compress"):
                operator = matrices.for_finish(self.route, rows)
            self.rank = matrices.rank(self.route)
        with self.watch("finish"):
            found = self._finish(operator, problem, (coef, residual), hint, tol, monitor)
        if isinstance(ended := found.operator, KernelOperator) and ended is not operator:
            self.route = in_float64(self.route, "recomputed", ended)
        return found

    def _finish(
        self,
        operator: Operator,
        problem: Problem,
        start: Known,
        hint: Floats | None,
        tol: float,
        monitor: Monitor,
    ) -> Solution:
        how = tol, self.limits, monitor
        if not isinstance(operator, KernelOperator) or not (
            problem.holds_zero and uses_factor(self.route, operator)
        ):
            return finish(operator, problem, start[0], *how, hint, start[1])
        if self.route.solver == "smo":
            found = brief_finish(operator, problem, start[0], *how)
            if found.stop_reason == CONVERGED or self.limits.reached:
                return found
            self.route = with_fallback(self.route)
        found, self.weights = on_factor(operator, self.route.solver, problem, *how)
        return found


def _at_unit_margin(problem: Problem, found: Solution) -> Solution:
    """Scaled as a classifier with a ``C`` is. A margin that the gap hides has vanished."""
    gap = survey(problem, found.coef, found.residual).gap
    margin = max(-found.epsilon, gap, _LEAST_MARGIN * np.abs(found.coef).max())
    vanished = found.stop_reason == CONVERGED and margin > -found.epsilon
    return replace(
        found,
        coef=found.coef / margin,
        residual=found.residual / margin,
        intercept=found.intercept / margin,
        objective=found.objective / margin**2,
        stop_reason=NO_MARGIN if vanished else found.stop_reason,
    )


def solve(
    problems: Formulation,
    k: int,
    route: Route,
    matrices: Matrices | KernelOperator,
    settings: Settings,
    deadline: float,
    monitor: Monitor,
    watch: Stopwatch,
) -> Machine:
    """Solve problem ``k``. Inside a task, ``matrices`` is the one that the finish runs on."""
    rows = problems.rows(k)
    problem = problems.problem(k, rows)
    if not (
        problem.total or (problem.high.any() and problem.low.any())
    ):  # one side wins everywhere
        intercept = ONE_SIDED * (int(problem.high.any()) - int(problem.low.any()))
        return Machine(rows[:0], np.zeros(0), intercept, CONVERGED, 0, 0.0, 0.0, 0.0, route)
    allowed, given = min(settings.max_iter, _MOST_STEPS), problems.starts.get(k)
    limits = Limits(allowed - (given.iterations if given else 0), deadline)
    if settings.max_iter == math.inf:
        limits.patience = max(_LEAST_STEPS, _STEPS_PER_ROW * len(problem))
    start = problems.start(k, rows, problem)
    if start[0] is not None and route.solver == "smo" and problems.started[k]:
        route = replace(route, start="previous")
    solver = _Solver(route, matrices, settings, limits, watch, given and given.iterate)
    if problem.mass and not problem.homogeneous:
        found = narrowest_tube(partial(solver.whole, rows, monitor), problem, start)
    else:
        found = solver.whole(rows, monitor, problem, start)
    if problem.homogeneous:
        found = _at_unit_margin(problem, found)
    support = np.flatnonzero(found.coef)
    return Machine(
        rows[support],
        found.coef[support],
        found.intercept,
        found.stop_reason,
        int(allowed - limits.iterations),
        found.objective,
        found.duality_gap,
        found.violation,
        solver.route,
        solver.rank,
        limits.blocks,
        monitor.history,
        problem.target - found.residual if settings.keep_fitted else None,
        solver.weights,
        found.epsilon,
    )
