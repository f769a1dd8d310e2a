"""Working-set descent on rows that lie in one process, shrinking as it goes."""

from typing import NamedTuple

import numpy as np

from daskkernel.solvers.control import Limits
from daskkernel.solvers.optimality import Survey, movable_rows, round_size, survey
from daskkernel.solvers.problem import Problem
from daskkernel.solvers.smo import padded, smo
from daskkernel.solvers.working_sets import (
    SET_OVERHEAD,
    WORKING_SET,
    Columns,
    Effort,
    LocalOperator,
    working_set,
)

REDUCTION = 0.05  # of the gap, that a working set or a shrunk problem is solved to
_WHOLE_REDUCTION = 1e-4  # for a set that is the whole problem; float32 resolves no more at once
_SHRUNK = 0.6  # share of the rows under which a shrunk problem is worth its copy
_MOST_STEPS = 30_000  # of SMO on a working set, before the other rows have their say
_STEP_TIME = 0.25  # nanoseconds of an SMO step, for each row of the working set


class Descent(NamedTuple):
    coef: np.ndarray
    residual: np.ndarray
    steps: int


def absorb(
    kernel: Columns, rows: np.ndarray, part: Descent, coef: np.ndarray, residual: np.ndarray
) -> bool:
    """Take over the solution on some rows, and catch the others up. False if nothing moved."""
    change = part.coef - coef[rows]
    moved = np.flatnonzero(change)
    if len(moved) and len(rows) < len(coef):
        others = np.ones(len(coef), bool)
        others[rows] = False
        others = np.flatnonzero(others)
        residual[others] -= kernel.times(rows[moved], change[moved], others)
    coef[rows], residual[rows] = part.coef, part.residual
    return len(moved) > 0


def _step(
    kernel: LocalOperator,
    problem: Problem,
    rows: np.ndarray,
    coef: np.ndarray,
    residual: np.ndarray,
    state: Survey,
    tol: float,
    limits: Limits,
) -> Effort:
    """Solve one working set in place."""
    block = kernel.block(rows, padded(len(rows)))
    new = coef[rows]
    goal = max(0.9 * tol, state.gap * (_WHOLE_REDUCTION if len(rows) == len(kernel) else REDUCTION))
    most = int(min(limits.iterations, _MOST_STEPS))
    shifted = residual[rows] - state.intercept
    steps = smo(
        block, new, shifted, problem.low[rows], problem.high[rows], problem.epsilon, goal, most
    )
    change = new - coef[rows]
    moved = np.flatnonzero(change)
    coef[rows] = new
    if len(moved):
        residual -= kernel.times(rows[moved], change[moved])
    limits.iterations -= steps
    entries = len(rows) ** 2 + len(kernel) * len(moved)
    limits.work -= entries * kernel.entry_cost + steps * len(rows) * _STEP_TIME + SET_OVERHEAD
    return Effort(len(moved), steps)


def descend(
    kernel: LocalOperator,
    problem: Problem,
    coef: np.ndarray,
    residual: np.ndarray,
    tol: float,
    limits: Limits,
) -> Descent:
    """Lower the gap to ``tol``, or as far as ``limits`` or the precision allow."""
    coef = coef.copy()
    residual = residual.copy()
    before = limits.iterations
    moving, last = True, None
    while moving and limits.work > 0 and not limits.reached:
        state = survey(problem, coef, residual)
        if state.gap <= tol:
            break
        rows = movable_rows(state, round_size(len(kernel), state.free))
        if len(kernel) > WORKING_SET and len(rows) < _SHRUNK * len(kernel):
            goal = max(tol, REDUCTION * state.gap)
            part = descend(
                kernel.take(rows), problem.take(rows), coef[rows], residual[rows], goal, limits
            )
            moving = absorb(kernel, rows, part, coef, residual)
        else:
            rows = working_set(kernel, state, last)
            last = _step(kernel, problem, rows, coef, residual, state, tol, limits)
            moving = last.moved > 0
    return Descent(coef, residual, int(before - limits.iterations))
