"""Working-set descent on rows that lie in one process.

A working set is the neighbourhood of the worst violators. The directions in which the objective is
flattest are differences between near rows, and a block of neighbours settles them all at once:
where thousands of rows are free, this needs a quarter of the steps that the violators alone do.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from daskkernel.solvers.control import Limits
from daskkernel.solvers.optimality import NEAR, Survey, best_rows, movable_rows, round_size, survey
from daskkernel.solvers.problem import Problem
from daskkernel.solvers.smo import padded, smo

WORKING_SET = 1024  # its block stays in the L3 cache; half or twice as many is about 20% slower
_EASY = 2  # steps for each row that moves; with fewer, SMO is cheap and a larger set is better
_WHOLE = 1.6  # working sets; a problem up to that size is solved as one
_STEP_OVERHEAD = 2.5e5  # nanoseconds in the interpreter
REDUCTION = 0.05  # of the gap, that a working set or a shrunk problem is solved to
_SHRUNK = 0.6  # share of the rows under which a shrunk problem is worth its copy
_MOST_STEPS = 30_000  # of SMO on a working set, before the other rows have their say
_DEAR = 0.6  # nanoseconds an entry
_ROOM_FOR_FREE = 1.3  # times their number, in a set of dear entries
_FRUITFUL = 0.3  # share of a working set that moves if neighbours are a good choice
_VIOLATORS = 0.4  # share that goes to the worst violators if they are not
_STEP_TIME = 0.25  # nanoseconds of an SMO step, for each row of the working set


class LocalOperator(Protocol):
    @property
    def entry_cost(self) -> float: ...

    @property
    def largest_set(self) -> int:
        """The most rows that a working set should grow to."""

    def __len__(self) -> int: ...

    def take(self, rows: np.ndarray) -> "LocalOperator": ...

    def block(self, rows: np.ndarray, width: int) -> np.ndarray:
        """``K[rows][:, rows]``, padded with zeros to ``width`` columns unless it is on a GPU."""

    def times(
        self, columns: np.ndarray, weights: np.ndarray, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """``K[rows][:, columns] @ weights``."""

    def nearness(self, seeds: np.ndarray) -> np.ndarray:
        """A non-negative score that is highest for the rows most like the seeds."""


class Descent(NamedTuple):
    coef: np.ndarray
    residual: np.ndarray
    steps: int


def absorb(
    kernel: Any, rows: np.ndarray, part: Descent, coef: np.ndarray, residual: np.ndarray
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


class _Outcome(NamedTuple):
    """Of one working set."""

    moved: int  # rows
    steps: int


def _set_size(kernel: LocalOperator, last: _Outcome, free: int) -> int:
    """A block should cost no more than the rest of its step, and SMO's steps grow dearer with it."""
    wanted = max(math.sqrt(64 * len(kernel) + _STEP_OVERHEAD / kernel.entry_cost), 3 * last.moved)
    if kernel.entry_cost > _DEAR:
        wanted = max(wanted, _ROOM_FOR_FREE * free)
    easy = last.steps < _EASY * last.moved
    size = int(min(wanted, max(WORKING_SET, kernel.largest_set * easy)))
    return len(kernel) if len(kernel) <= _WHOLE * size else size


def _working_set(kernel: LocalOperator, state: Survey, last: _Outcome) -> np.ndarray:
    free = int(np.count_nonzero(state.free))
    if (size := _set_size(kernel, last, free)) == len(kernel):
        return np.arange(size)
    seeds = np.sort([state.rising[0], state.falling[0]])
    # Where the seeds have too few neighbours, violators fill the set.
    urgency = state.violation / np.float32(state.gap) + np.float32(NEAR / 2)
    scores = kernel.nearness(seeds).astype(np.float32) + np.float32(1e-6) * urgency
    scores = np.where(urgency > 0, scores, urgency)
    # With dear entries, each row that moves in vain costs a whole row of the kernel.
    thrifty = kernel.entry_cost > _DEAR and free < 2 * WORKING_SET
    if thrifty or last.moved < _FRUITFUL * size:
        # In many dimensions a few central rows are everyone's neighbours, and they stay put.
        scores[state.free] += 4
        cut = len(scores) - int(_VIOLATORS * size)
        scores[state.violation > max(0, np.partition(state.violation, cut)[cut])] = 8
    return best_rows(scores, size, state)


def _step(
    kernel: LocalOperator,
    problem: Problem,
    rows: np.ndarray,
    coef: np.ndarray,
    residual: np.ndarray,
    state: Survey,
    tol: float,
    limits: Limits,
) -> _Outcome:
    """Solve one working set in place."""
    block = kernel.block(rows, padded(len(rows)))
    new = coef[rows]
    goal = max(0.9 * tol, state.gap * (1e-4 if len(rows) == len(kernel) else REDUCTION))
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
    limits.work -= entries * kernel.entry_cost + steps * len(rows) * _STEP_TIME + _STEP_OVERHEAD
    return _Outcome(len(moved), steps)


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
    moving, last = True, _Outcome(min(len(kernel) // 16, WORKING_SET), 0)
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
            rows = _working_set(kernel, state, last)
            last = _step(kernel, problem, rows, coef, residual, state, tol, limits)
            moving = last.moved > 0
    return Descent(coef, residual, int(before - limits.iterations))
