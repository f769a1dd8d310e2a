"""Solving one SVM problem: ADMM on a compressed kernel where that pays, then the finish."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskkernel.solvers.admm import admm, cold_start
from daskkernel.solvers.control import CONVERGED, MAX_ITER, STALLED, Iteration, Limits, Monitor
from daskkernel.solvers.finish import finish
from daskkernel.solvers.problem import Problem
from daskkernel.training.report import Stopwatch
from daskkernel.training.settings import Settings
from daskkernel.training.svm.coarse import coarse_start
from daskkernel.training.svm.formulation import Formulation, Start
from daskkernel.training.svm.routing import Route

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
    compression: str = "none"
    rank: int = 0
    history: Sequence[Iteration] = ()
    fitted: np.ndarray | None = None  # the kernel times the coefficients, if the settings keep it
    refined: bool = False  # it went on in float64

    def as_start(self, iterations: int = 0) -> Start:
        """For a later solve, which ``iterations`` already count against."""
        return Start(self.support, self.coef, self.fitted, iterations=iterations)


def _one_sided(problem: Problem) -> Machine:
    """One side has no rows, so the other wins everywhere."""
    intercept = ONE_SIDED * (int(problem.high.any()) - int(problem.low.any()))
    return Machine(np.zeros(0, np.intp), np.zeros(0), intercept, CONVERGED, 0, 0.0, 0.0, 0.0)


def _admm_start(
    route: Route,
    problem: Problem,
    resumed: Any,
    settings: Settings,
    limits: Limits,
    monitor: Monitor,
) -> tuple[np.ndarray, Any]:
    own = Limits(min(_START_ITERATIONS, limits.iterations), limits.deadline)
    allowed = own.iterations
    start = resumed or cold_start(problem, settings.rho)
    adapt = settings.rho is None and route.compression != "hss"  # HSS would be factored again
    iterate = admm(route.matrix, problem, start, _START_GAP, own, monitor, adapt).iterate
    limits.iterations -= allowed - own.iterations
    return problem.feasible(iterate.z), iterate.force


def solve(
    problems: Formulation,
    k: int,
    choose: Callable[..., Route],
    settings: Settings,
    deadline: float,
    monitor: Monitor,
    watch: Stopwatch,
) -> Machine:
    """Solve problem ``k`` by the route that ``choose(rows, problem, cold)`` gives."""
    rows = problems.rows(k)
    problem = problems.problem(k, rows)
    if not (problem.high.any() and problem.low.any()):
        return _one_sided(problem)
    allowed = settings.max_iter
    if allowed == math.inf:
        allowed = max(_LEAST_STEPS, _STEPS_PER_ROW * len(problem))
    given, hint = problems.starts.get(k), None
    limits = Limits(allowed - (given.iterations if given else 0), deadline)
    start, residual = problems.start(k, rows, problem)
    cold = start is None
    with watch("compress"):
        route = choose(rows, problem, cold and not limits.reached)
    if route.matrix is not None:
        with watch("admm"):
            start, hint = _admm_start(
                route, problem, given and given.iterate, settings, limits, monitor
            )
    elif route.coarse:
        with watch("coarse"):
            start, hint = coarse_start(route.operator, problem, limits)
    with watch("finish"):
        found = finish(
            route.operator, problem, start, settings.tol, limits, monitor, hint, residual
        )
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
        route.compression,
        route.rank,
        monitor.history,
        problem.target - found.residual if settings.keep_fitted else None,
        found.refined,
    )
