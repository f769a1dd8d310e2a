"""Classifications so small that the interpreter would take longer than the solver."""

import numpy as np

from daskkernel.kernels.points import Points
from daskkernel.matrix.operator import KernelOperator
from daskkernel.native.threads import interruptible, slices
from daskkernel.native.types import Indices
from daskkernel.solvers.control import CONVERGED, STALLED, Limits
from daskkernel.solvers.optimality import certain
from daskkernel.solvers.problem import Problem
from daskkernel.solvers.small import solve_small
from daskkernel.training.route import Route
from daskkernel.training.settings import Settings
from daskkernel.training.svm.formulation import Formulation
from daskkernel.training.svm.machine import Machine
from daskkernel.training.svm.routing import batch_rows

_RUN_ROWS = 32_000  # that are solved between two looks at the clock


def solve_batched(
    route: Route,
    operator: KernelOperator,
    problems: Formulation,
    batch: Indices,
    settings: Settings,
    limits: Limits,
) -> dict[int, Machine]:
    """Those in ``batch`` that suit. One that has not converged is for the finish to go on from."""
    chosen = batch[problems.two_sided[batch] & (problems.sizes[batch] <= batch_rows(operator))]
    if len(chosen) == 0:
        return {}
    points = operator.points.fetch()
    fits: dict[int, Machine] = {}
    for run in interruptible(slices(len(chosen), _RUN_ROWS // problems.sizes[chosen].max())):
        if not limits.reached:
            fits |= _solve_run(route, operator, points, problems, chosen[run].tolist(), settings)
    return fits


def _solve_run(
    route: Route,
    operator: KernelOperator,
    points: Points,
    problems: Formulation,
    run: list[int],
    settings: Settings,
) -> dict[int, Machine]:
    rows, sizes = problems.rows_in_turn(run), problems.sizes[run]
    edges = np.cumsum([0, *sizes])
    positives = np.repeat([problems.dichotomies[k][0] for k in run], sizes)  # type: ignore[index]
    laid_out = Problem.classification(problems.targets[rows] == positives, problems.costs[rows])
    coef = np.zeros(len(rows))
    for i, k in enumerate(run):
        if k in problems.starts:
            own = slice(edges[i], edges[i + 1])
            start, _ = problems.start(k, rows[own], laid_out.take(own))
            coef[own] = 0 if start is None else start
    goal = 0.8 * settings.tol
    found = solve_small(operator.tile, points, rows, edges, laid_out, coef, goal, settings.max_iter)

    # The solver sums in float64, so only the entries err; all alike, at worst.
    rounding = operator.entry_error * np.add.reduceat(np.abs(coef), edges[:-1])
    sound = np.asarray(certain(found.violation, rounding, settings.tol)).tolist()
    support = np.flatnonzero(coef)
    ends, rows, coef = support.searchsorted(edges).tolist(), rows[support], coef[support]
    return {
        run[i]: Machine(
            support=rows[ends[i] : ends[i + 1]],
            coef=coef[ends[i] : ends[i + 1]],
            intercept=intercept,
            stop_reason=CONVERGED if sound[i] else STALLED,
            iterations=int(steps),
            objective=objective,
            duality_gap=gap,
            violation=max(violation, 0),
            route=route,
        )
        for i, (intercept, steps, objective, gap, violation) in enumerate(
            np.transpose(found).tolist()
        )
    }
