"""One-vs-one problems so small that the interpreter would take longer than the solver."""

import numpy as np

from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.tabulated import is_tabulated
from daskkernel.native.threads import parallel_map, slices
from daskkernel.solvers.control import CONVERGED, Limits
from daskkernel.solvers.problem import Problem
from daskkernel.solvers.small import MOST_ROWS, solve_small
from daskkernel.training.problems import Problems
from daskkernel.training.settings import Settings
from daskkernel.training.svm import Fit

LEAST_PROBLEMS = 6
_BATCH = 128


def tiny_problems(problems: Problems) -> list[int]:
    tiny = (
        [k for k in range(len(problems)) if 1 < problems.size(k) <= MOST_ROWS]
        if len(problems) >= LEAST_PROBLEMS
        else []
    )
    return tiny if len(tiny) >= LEAST_PROBLEMS else []


def solve_tiny(
    operator: KernelOperator,
    problems: Problems,
    chosen: list[int],
    settings: Settings,
    deadline: float,
) -> dict[int, Fit]:
    """The fits of those ``chosen`` that come out right at once; the general solver does the rest."""
    if not (chosen and is_tabulated(operator) and problems.contests):
        return {}
    table = operator.points.blocks[0].values
    positives = np.array(problems.contests)[:, 0]

    def solve(batch: list[int]) -> dict[int, Fit]:
        if Limits(deadline=deadline).reached:
            return {}
        members = [problems.rows(k) for k in batch]
        rows = np.concatenate(members)
        sizes = [len(own) for own in members]
        edges = np.cumsum([0, *sizes])
        laid_out = Problem.classification(
            problems.targets[rows] == positives[batch].repeat(sizes), problems.costs[rows]
        )
        coef, found = solve_small(table, rows, edges, laid_out, 0.8 * settings.tol)
        rounding = operator.entry_error * np.sqrt(np.add.reduceat(coef**2, edges[:-1]))
        sound = (
            (found.violation + rounding <= settings.tol)
            & (found.steps > 0)
            & (found.steps <= settings.max_iter)
        )
        support = np.flatnonzero(coef)
        ends = support.searchsorted(edges).tolist()
        rows = rows[support]
        coef = coef[support]
        return {
            batch[i]: Fit(
                rows[ends[i] : ends[i + 1]],
                coef[ends[i] : ends[i + 1]],
                intercept,
                CONVERGED,
                int(steps),
                objective,
                gap,
                max(violation, 0),
                "none",
                0,
                [],
            )
            for i, (intercept, steps, objective, gap, violation) in enumerate(
                np.transpose(found).tolist()
            )
            if sound[i]
        }

    solved = parallel_map(solve, [chosen[part] for part in slices(len(chosen), _BATCH)])
    return {k: fit for batch in solved for k, fit in batch.items()}
