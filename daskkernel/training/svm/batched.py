"""Classifications so small that the interpreter would take longer than the solver."""

import math
from typing import Any

import numpy as np

from daskkernel.kernels.on_demand import can_supply
from daskkernel.matrix.operator import KernelOperator
from daskkernel.native.threads import interruptible, slices
from daskkernel.solvers.control import CONVERGED, STALLED, Limits
from daskkernel.solvers.problem import Problem
from daskkernel.solvers.small import MOST_ROWS, solve_small
from daskkernel.training.settings import Settings
from daskkernel.training.svm.formulation import Formulation
from daskkernel.training.svm.machine import Machine
from daskkernel.training.svm.tabulating import LEAST_TINY

_RUN_ROWS = 32_000  # that are solved between two looks at the clock


def solve_tiny(
    operator: KernelOperator,
    problems: Formulation,
    batch: list[int],
    settings: Settings,
    limits: Limits,
) -> dict[int, Machine]:
    """Fits of those in ``batch`` that suit. One that has not converged is for the finish to go on from."""
    if len(problems) < LEAST_TINY or not operator.points.held:
        return {}
    most = min(MOST_ROWS, math.sqrt(operator.budget.blocks / operator.tile.dtype.itemsize))
    chosen = [k for k in batch if problems.two_sided(k) and problems.size(k) <= most]
    if not (chosen and can_supply(operator.tile, operator.points.blocks[0])):
        return {}
    points = operator.points.fetch()
    fits: dict[int, Machine] = {}
    for run in interruptible(slices(len(chosen), _RUN_ROWS // max(map(problems.size, chosen)))):
        if not limits.reached:
            fits |= _solve_run(operator, points, problems, chosen[run], settings)
    return fits


def _solve_run(
    operator: KernelOperator, points: Any, problems: Formulation, run: list[int], settings: Settings
) -> dict[int, Machine]:
    rows, sizes = problems.rows_in_turn(run), list(map(problems.size, run))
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
    sound = (found.violation + rounding <= settings.tol).tolist()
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
        )
        for i, (intercept, steps, objective, gap, violation) in enumerate(
            np.transpose(found).tolist()
        )
    }
