"""Thousands of tiny problems on one table of the kernel, solved without returning to Python."""

from typing import Any, NamedTuple

import numpy as np

from daskkernel.kernels.given import look_up
from daskkernel.native.jit import aligned_zeros, compiled
from daskkernel.solvers.optimality import survey_arrays
from daskkernel.solvers.problem import Problem, objective_and_gap
from daskkernel.solvers.smo import iterate, padded

MOST_ROWS = 512
_MOST_STEPS = 200 * MOST_ROWS


class Verdicts(NamedTuple):
    """For each problem."""

    intercept: np.ndarray
    steps: np.ndarray
    objective: np.ndarray
    duality_gap: np.ndarray
    violation: np.ndarray


@compiled
def _solve(
    table: Any,
    rows: Any,
    edges: Any,
    widths: Any,
    target: Any,
    low: Any,
    high: Any,
    tol: float,
    memory: Any,
) -> Any:
    coef = np.zeros(len(rows))
    verdicts = np.empty((5, len(widths)))
    for k, width in enumerate(widths):
        own = slice(edges[k], edges[k + 1])
        size = edges[k + 1] - edges[k]
        memory[: (size + 4) * width] = 0
        work = memory[: 4 * width].reshape(4, width)
        block = memory[4 * width : (size + 4) * width].reshape(size, width)
        look_up(table, rows[own], rows[own], block)
        b, residual = coef[own], target[own].copy()
        steps = iterate(block, b, residual, low[own], high[own], 0.0, work, tol, _MOST_STEPS)
        for j in range(size):
            for i in range(size if b[j] else 0):
                residual[i] -= b[j] * block[j, i]
        violation, intercept = survey_arrays(b, residual, low[own], high[own], 0.0)[:2]
        objective, gap = objective_and_gap(
            target[own], low[own], high[own], 0.0, b, residual, intercept
        )
        verdicts[0, k], verdicts[1, k], verdicts[2, k] = intercept, steps, objective
        verdicts[3, k], verdicts[4, k] = gap, violation
    return coef, verdicts


def solve_small(
    table: np.ndarray, rows: np.ndarray, edges: np.ndarray, problems: Problem, tol: float
) -> tuple[np.ndarray, Verdicts]:
    """Classifications laid end to end: number ``k`` is on ``rows[edges[k]:edges[k + 1]]``.

    One that is too hard is left unfinished, which its violation shows.
    """
    widths = np.array([padded(size) for size in np.diff(edges).tolist()])
    memory = aligned_zeros((MOST_ROWS + 4) * padded(MOST_ROWS), table.dtype)
    coef, verdicts = _solve(
        table, rows, edges, widths, problems.target, problems.low, problems.high, tol, memory
    )
    return coef, Verdicts(*verdicts)
