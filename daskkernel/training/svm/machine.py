"""Solving one SVM problem: ADMM on a compressed kernel where that pays, then the finish."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.repeats import LEAST_ROWS, first_copies
from daskkernel.native.types import Floats, Indices
from daskkernel.solvers.admm import Compressed, Iterate, admm, cold_start
from daskkernel.solvers.control import CONVERGED, Iteration, Limits, Monitor
from daskkernel.solvers.finish import Operator, finish
from daskkernel.solvers.merged import Merged
from daskkernel.solvers.problem import Problem
from daskkernel.training.report import Stopwatch
from daskkernel.training.route import Route
from daskkernel.training.settings import Settings
from daskkernel.training.svm.coarse import coarse_start
from daskkernel.training.svm.formulation import Formulation, Start
from daskkernel.training.svm.matrices import Matrices
from daskkernel.training.svm.routing import with_start

# By then ADMM has nearly every row at the right bound, and the finish is the faster way on.
_START_GAP, _START_ITERATIONS = 7e-4, 100
# Steps after which a fit without max_iter must show progress; hard problems take 50 for each row.
_STEPS_PER_ROW, _LEAST_STEPS, _MOST_STEPS = 2000, 30_000_000, 10**15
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


def _merged(
    matrices: Matrices | KernelOperator, rows: Indices, problem: Problem, start: Floats | None
) -> Merged | None:
    operator = matrices if isinstance(matrices, KernelOperator) else matrices.true
    if len(rows) < LEAST_ROWS or operator.tile.kernel.precomputed:
        return None
    first = first_copies(operator.rows.take(rows), operator.budget.task)
    return None if first is None else Merged.of(problem, first, start)


def _among(matrices: Matrices | KernelOperator, route: Route, rows: Indices) -> Operator:
    if isinstance(matrices, KernelOperator):
        return matrices.take(rows)
    return matrices.for_finish(route, rows)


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
    allowed = min(settings.max_iter, _MOST_STEPS)
    given, hint, rank = problems.starts.get(k), None, 0
    limits = Limits(allowed - (given.iterations if given else 0), deadline)
    start, residual = problems.start(k, rows, problem)
    if start is not None:
        route = replace(route, start="previous")
    tol, iterate, whole = settings.tol, given and given.iterate, (rows, problem, monitor)
    if merged := _merged(matrices, rows, problem, start):
        reason = f"repeats are merged: {len(rows):,} rows come to {len(merged.rows):,}"
        route = replace(route, reasons=(*route.reasons, reason))
        start, residual = merged.gather(problem.feasible(iterate.z) if iterate else start, residual)
        rows, problem, monitor = rows[merged.rows], merged.problem, merged.watched_by(monitor)
        tol, iterate = merged.tolerance(tol), None
    if settings.max_iter == math.inf:
        limits.patience = max(_LEAST_STEPS, _STEPS_PER_ROW * len(problem))
    if isinstance(matrices, KernelOperator):
        operator = _among(matrices, route, rows)
    else:
        with watch("compress"):
            if start is None and not limits.reached:
                route = with_start(route, matrices, rows, problem)
            operator = matrices.for_finish(route, rows)
            compressed = matrices.for_admm(route, rows) if route.start == "admm" else None
        if compressed is not None:
            iterate = iterate or cold_start(problem, settings.rho)
            adapt = settings.rho is None and route.compression != "hss"  # HSS is slow to factor
            with watch("admm"):
                start, hint = _admm_start(compressed, problem, iterate, adapt, limits, monitor)
        elif route.start == "sample":
            with watch("coarse"):
                start, hint = coarse_start(matrices.whole(route).take(rows), problem, limits)
        rank = matrices.rank(route)
    with watch("finish"):
        found = finish(operator, problem, start, tol, limits, monitor, hint, residual)
        if merged:
            rows, problem, monitor = whole
            how = settings.tol, limits, monitor
            found = merged.refine(found, lambda own: _among(matrices, route, rows[own]), *how)
    if isinstance(ended := found.operator, KernelOperator) and ended.tile is not operator.tile:  # type: ignore[attr-defined]
        reasons = *route.reasons, "it went on in float64: rounding hid the last of the gap"
        route = replace(route, entries="recomputed", tile=str(ended.tile), reasons=reasons)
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
        route,
        rank,
        limits.blocks,
        monitor.history,
        problem.target - found.residual if settings.keep_fitted else None,
    )
