"""Working-set descent on rows that lie in one process, shrinking as it goes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from daskkernel.native import costs
from daskkernel.native.types import Floats, Indices
from daskkernel.solvers.control import Limits
from daskkernel.solvers.free_rows import newton_step
from daskkernel.solvers.optimality import Survey, movable_rows, round_size, survey
from daskkernel.solvers.problem import Problem
from daskkernel.solvers.smo import padded, smo
from daskkernel.solvers.working_sets import (
    WORKING_SET,
    Columns,
    Effort,
    LocalOperator,
    working_set,
)

REDUCTION = 0.05  # of the gap, that a working set or a shrunk problem is solved to
_WHOLE_REDUCTION = 1e-4  # for a set that is the whole problem; float32 resolves no more at once
_SHRUNK = 0.6  # share of the rows under which a shrunk problem is worth its copy
_FAR_SHRUNK = 0.1  # and under which solving it further costs less than catching the others up
_MOST_STEPS = 30_000  # of SMO on a working set, before the other rows have their say
_STIFF_STEPS, _STIFF_SETS = 2500, 3  # its steps in that many sets, after one that it left unsolved


class Iterate(NamedTuple):
    """Steps change its arrays in place."""

    problem: Problem
    coef: Floats
    residual: Floats


class Descent(NamedTuple):
    coef: Floats
    residual: Floats
    steps: int
    blocks: int  # the most that were solved at once


def absorb(
    kernel: Columns, rows: np.ndarray, part: Descent, coef: np.ndarray, residual: np.ndarray
) -> int:
    """Take over the solution on some rows, and catch the others up. Counts the rows that moved."""
    change = part.coef - coef[rows]
    moved = np.flatnonzero(change)
    if len(moved) and len(rows) < len(coef):
        others = np.ones(len(coef), bool)
        others[rows] = False
        others = np.flatnonzero(others)
        residual[others] -= kernel.times(rows[moved], change[moved], others)
    coef[rows], residual[rows] = part.coef, part.residual
    return len(moved)


def solve_set(
    kernel: LocalOperator,
    now: Iterate,
    rows: Indices,
    state: Survey,
    goal: float,
    limits: Limits,
) -> Effort:
    """Solve those rows by SMO to a gap of ``goal``, and catch the others up.

    While sets are stiff, two short runs of it have a Newton step between them.
    """
    problem, coef, residual = now
    block, new = kernel.block(rows, padded(len(rows))), coef[rows]
    box = problem.low[rows], problem.high[rows], state.epsilon
    centred, sums = residual[rows] - state.intercept, 2 if problem.mass else 1
    most = _STIFF_STEPS if limits.stiff else _MOST_STEPS
    steps = smo(block, new, centred, *box, goal, int(min(limits.iterations, most)), sums)
    if limits.stiff and steps == most:

        def current() -> Floats:
            return centred - ((new - coef[rows]).astype(block.dtype) @ block)[: len(rows)]

        newton_step(block, new, current(), *box, sums)
        allowed = int(min(limits.iterations - steps, most))
        steps += smo(block, new, current(), *box, goal, allowed, sums)
        limits.work -= costs.MULTIPLY * len(rows) ** 3
    limits.stiff = _STIFF_SETS if steps >= most else max(limits.stiff - 1, 0)
    change = new - coef[rows]
    moved = np.flatnonzero(change)
    coef[rows] = new
    if len(moved):
        residual -= kernel.times(rows[moved], change[moved])
    limits.iterations -= steps
    entries = len(rows) ** 2 + len(kernel) * len(moved) / kernel.slots
    limits.work -= (
        entries * kernel.entry_cost + steps * len(rows) * costs.SMO_STEP + costs.SET_OVERHEAD
    )
    return Effort(len(moved), steps)


def one_set(
    kernel: LocalOperator,
    now: Iterate,
    state: Survey,
    movable: Indices,
    tol: float,
    limits: Limits,
    last: Effort | None,
) -> Effort:
    rows = working_set(kernel, state, last)
    goal = max(0.9 * tol, state.gap * (_WHOLE_REDUCTION if len(rows) == len(kernel) else REDUCTION))
    return solve_set(kernel, now, rows, state, goal, limits)


def descend(
    kernel: LocalOperator,
    problem: Problem,
    coef: Floats,
    residual: Floats,
    tol: float,
    limits: Limits,
    step: Callable[..., Effort] = one_set,
) -> Descent:
    """Lower the gap to ``tol``, or as far as ``limits`` or the precision allow."""
    _, coef, residual = now = Iterate(problem, coef.copy(), residual.copy())
    before, moving, last = limits.iterations, True, None
    while moving and limits.work > 0 and not limits.reached:
        state = survey(*now)
        if state.gap <= tol:
            break
        rows = movable_rows(state, round_size(len(kernel), state.free))
        if len(kernel) > WORKING_SET and len(rows) < _SHRUNK * len(kernel):
            shrunk = kernel.take(rows), problem.take(rows), coef[rows], residual[rows]
            reduction = REDUCTION ** (2 if len(rows) < _FAR_SHRUNK * len(kernel) else 1)
            part = descend(*shrunk, max(tol, reduction * state.gap), limits, step)
            moved = absorb(kernel, rows, part, coef, residual)
            limits.work -= (len(kernel) - len(rows)) * moved * kernel.entry_cost / kernel.slots
        else:
            last = step(kernel, now, state, rows, tol, limits, last)
            moved = last.moved
        moving = moved > 0
    return Descent(coef, residual, int(before - limits.iterations), limits.blocks)
