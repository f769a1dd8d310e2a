"""Solving one SVM problem: ADMM on a compressed kernel where that pays, then the finish."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from daskkernel.matrix.operator import KernelOperator
from daskkernel.native.types import Floats
from daskkernel.solvers.admm import Compressed, Iterate, admm, cold_start
from daskkernel.solvers.control import CONVERGED, MAX_ITER, STALLED, Iteration, Limits, Monitor
from daskkernel.solvers.finish import Operator, finish
from daskkernel.solvers.problem import Problem
from daskkernel.training.report import Stopwatch
from daskkernel.training.route import Route
from daskkernel.training.settings import Settings
from daskkernel.training.svm.coarse import coarse_start
from daskkernel.training.svm.formulation import Formulation, Start
from daskkernel.training.svm.matrices import Matrices
from daskkernel.training.svm.on_factor import brief_finish, on_factor
from daskkernel.training.svm.routing import has_fallback, with_fallback, with_start

# By then ADMM has nearly every row at the right bound, and the finish is the faster way on.
_START_GAP, _START_ITERATIONS = 7e-4, 100
# Steps after which a fit without max_iter is given up; hard problems take about 50 for each row.
_STEPS_PER_ROW, _LEAST_STEPS = 2000, 30_000_000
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

    def as_start(self, iterations: int = 0) -> Start:
        """For a later solve, which ``iterations`` already count against."""
        return Start(self.support, self.coef, self.fitted, iterations=iterations)


def _admm_start(
    matrix: Compressed,
    problem: Problem,
    start: Iterate,
    adapt: bool,
    limits: Limits,
    monitor: Monitor,
) -> tuple[Floats, Floats]:
    own = Limits(allowed := min(_START_ITERATIONS, limits.iterations), limits.deadline)
    iterate = admm(matrix, problem, start, _START_GAP, own, monitor, adapt).iterate
    limits.iterations -= allowed - own.iterations
    return problem.feasible(iterate.z), iterate.force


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
    if not (problem.high.any() and problem.low.any()):  # one side wins everywhere
        intercept = ONE_SIDED * (int(problem.high.any()) - int(problem.low.any()))
        return Machine(rows[:0], np.zeros(0), intercept, CONVERGED, 0, 0.0, 0.0, 0.0, route)
    allowed = settings.max_iter
    if allowed == math.inf:
        allowed = max(_LEAST_STEPS, _STEPS_PER_ROW * len(problem))
    given, hint, rank = problems.starts.get(k), None, 0
    limits = Limits(allowed - (given.iterations if given else 0), deadline)
    start, residual = problems.start(k, rows, problem)
    if start is not None and route.solver == "smo":
        route = replace(route, start="previous")
    if isinstance(matrices, KernelOperator):
        operator: Operator = matrices.take(rows)
    else:
        with watch("compress"):
            if start is None and not limits.reached and route.solver == "smo":
                route = with_start(route, matrices, rows, problem)
            operator = matrices.for_finish(route, rows)
            compressed = matrices.for_admm(route, rows) if route.start == "admm" else None
        if compressed is not None:
            iterate = (given and given.iterate) or cold_start(problem, settings.rho)
            adapt = settings.rho is None and route.compression != "hss"  # HSS is slow to factor
            with watch("admm"):
                start, hint = _admm_start(compressed, problem, iterate, adapt, limits, monitor)
        elif route.start == "sample":
            with watch("coarse"):
                start, hint = coarse_start(matrices.whole(route).take(rows), problem, limits)
        rank = matrices.rank(route)
    with watch("finish"):
        how, weights = (settings.tol, limits, monitor), None
        if isinstance(operator, KernelOperator) and (
            route.solver != "smo" or has_fallback(route, operator)
        ):
            if route.solver == "smo":
                found = brief_finish(operator, problem, start, *how)
                if found.stop_reason != CONVERGED and not limits.reached:
                    route = with_fallback(route)
            if route.solver != "smo":
                found, weights = on_factor(operator, route.solver, problem, *how)
        else:
            found = finish(operator, problem, start, *how, hint, residual)
    if isinstance(found.operator, KernelOperator) and found.operator is not operator:
        reasons = *route.reasons, "it went on in float64: rounding hid the last of the gap"
        route = replace(route, entries="recomputed", tile=str(found.operator.tile), reasons=reasons)
    gave_up = found.stop_reason == MAX_ITER and settings.max_iter == math.inf
    support = np.flatnonzero(found.coef)
    return Machine(
        rows[support],
        found.coef[support],
        found.intercept,
        STALLED if gave_up else found.stop_reason,
        int(allowed - limits.iterations),
        found.objective,
        found.duality_gap,
        found.violation,
        route,
        rank,
        limits.blocks,
        monitor.history,
        problem.target - found.residual if settings.keep_fitted else None,
        weights,
    )
