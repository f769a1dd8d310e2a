"""Descent on several blocks of rows at once (after Hsieh, Si and Dhillon, KDD 2017).

A round cuts the movable rows into compact blocks, anew each time so that the cuts move. Each block
descends from the same residual, and the best combination of their steps is taken, so the objective
always falls. A block's step is nearly invisible on its own rows but not outside them, and no block
can shift weight to another. One working set drawn from all blocks then corrects both.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from daskkernel.native import costs
from daskkernel.native.jit import compiled
from daskkernel.native.types import Floats, Indices
from daskkernel.solvers.control import Limits
from daskkernel.solvers.descent import Descent, Iterate, descend, one_set, solve_set
from daskkernel.solvers.optimality import Survey, best_rows, survey
from daskkernel.solvers.problem import Problem
from daskkernel.solvers.working_sets import WORKING_SET, Divisible, Effort, LocalOperator

LEAST_BLOCK = 1500  # rows; smaller blocks lose more at their cuts than they gain
_MOST_BLOCKS = 32
_PASSES, _LEAST_ENTRIES = 1.0, 2.4e7  # a block's work in a round: over its own entries, and more
_WASTE = 1.15  # times the work of single working sets, since blocks move some rows in vain
LEAST_SHARE = 0.1  # of the entries, that is taken to be computed
_NEARLY_BEST = 0.7  # share of the best gain for which whole steps, which end on bounds, are taken
# A coupling set has that share of violators, and is solved to that share of the gap.
_COUPLING_VIOLATORS, _COUPLING_REDUCTION, _MOST_COUPLINGS = 0.2, 0.1, 4
_COUPLING_GAIN = 0.8  # another follows only while each leaves less than this share of the gap


class Step(NamedTuple):
    """Of one block."""

    coef: Floats  # on its own rows
    image: Floats  # the kernel times the change, on all rows
    steps: int


def _improve(
    kernel: LocalOperator,
    rows: Indices,
    problem: Problem,
    start: tuple[Floats, Floats],
    tol: float,
    limits: Limits,
) -> Step:
    found = descend(kernel.take(rows), problem, *start, tol, limits)
    change, image = found.coef - start[0], np.zeros(len(kernel))
    others = np.delete(np.arange(len(kernel)), rows)
    if len(moved := np.flatnonzero(change)):
        image[others] = kernel.times(rows[moved], change[moved], others)
        image[rows] = start[1] - found.residual
    return Step(found.coef, image, found.steps)


@compiled
def best_lengths(curvature: Floats, slopes: Floats) -> Floats:
    """Maximise ``slopes't - t'curvature t / 2`` over the unit box, by coordinate ascent."""
    lengths = np.zeros(len(slopes))
    for _ in range(200):
        for j in range(len(slopes)):
            slope = slopes[j] - np.sum(curvature[j] * lengths) + curvature[j, j] * lengths[j]
            lengths[j] = min(max(slope / max(curvature[j, j], 1e-300), 0.0), 1.0)
    return lengths


def _combine(now: Iterate, blocks: list[Indices], steps: list[Step], intercept: float) -> int:
    """Take the best combination of the steps; return the number of rows that move."""
    problem, coef, residual = now
    changes = [step.coef - coef[rows] for rows, step in zip(blocks, steps, strict=True)]
    curvature, slopes = np.empty((len(steps), len(steps))), np.empty(len(steps))
    for j, (rows, change) in enumerate(zip(blocks, changes, strict=True)):
        moved, amounts = rows[change != 0], change[change != 0]
        curvature[j] = [step.image[moved] @ amounts for step in steps]
        # The 1-norm is convex, so along a step it is under its chord.
        growth = np.sum(np.abs(steps[j].coef) - np.abs(coef[rows]))
        slopes[j] = (residual[moved] - intercept) @ amounts - problem.epsilon * growth
    curvature = (curvature + curvature.T) / 2
    lengths = best_lengths(curvature, slopes)
    best = slopes @ lengths - lengths @ curvature @ lengths / 2
    if slopes.sum() - curvature.sum() / 2 >= _NEARLY_BEST * best:
        lengths[:] = 1
    for rows, step, change, length in zip(blocks, steps, changes, lengths, strict=True):
        coef[rows] = step.coef if length == 1 else coef[rows] + length * change
        residual -= step.image if length == 1 else length * step.image
    return int((lengths > 0) @ [np.count_nonzero(change) for change in changes])


def _couple(
    kernel: LocalOperator,
    now: Iterate,
    state: Survey,
    tol: float,
    limits: Limits,
    rng: np.random.Generator,
) -> Effort:
    """Solve the worst violators with free rows from everywhere."""
    size = min(WORKING_SET, len(kernel) // 2)
    cut = len(kernel) - int(_COUPLING_VIOLATORS * size)
    worst = state.violation > np.partition(state.violation, cut)[cut]
    rows = best_rows(rng.random(len(kernel), np.float32) + state.free + 2 * worst, size, state)
    goal = max(0.9 * tol, _COUPLING_REDUCTION * state.gap)
    return solve_set(kernel, now, rows, state, goal, limits)


def block_count(slots: int, rows: int) -> int:
    return max(1, min(slots, rows // LEAST_BLOCK, _MOST_BLOCKS))


def _blocks_pay(kernel: Divisible, count: int, last: Effort | None) -> bool:
    """Whether the last working set left so much to one thread that blocks would be faster."""
    if last is None or not last.steps:  # it was a round of blocks
        return last is not None or count > 2
    alone = last.steps * WORKING_SET * costs.SMO_STEP + costs.SET_OVERHEAD
    entries = len(kernel) * last.moved * kernel.computed_share
    shared = entries * kernel.entry_cost / kernel.slots
    return _WASTE * (alone / count + shared) < alone + shared


def _round(
    kernel: Divisible,
    now: Iterate,
    state: Survey,
    movable: Indices,
    tol: float,
    limits: Limits,
    last: Effort | None,
) -> Effort:
    count = block_count(kernel.slots, len(movable))
    rng = np.random.default_rng([int(limits.iterations), state.rising[0]])
    several = 1 < count <= limits.iterations and _blocks_pay(kernel, count, last)
    if not (several and (blocks := kernel.split(movable, count, rng))):
        return one_set(kernel, now, state, movable, tol, limits, last)
    (problem, coef, residual), count, entry_cost = now, len(blocks), kernel.entry_cost
    # Where most entries are skipped, passes are cheap and the cuts matter little.
    passes = _PASSES / max(kernel.computed_share, LEAST_SHARE)
    work = (passes * len(blocks[0]) ** 2 + _LEAST_ENTRIES) * entry_cost
    share = replace(limits, iterations=limits.iterations // count, work=work)
    goal, signed = tol / 2, problem.keeping_signs(coef)
    calls = [(b, signed.take(b), (coef[b], residual[b]), goal, replace(share)) for b in blocks]
    steps = kernel.each(_improve, calls)
    moved = _combine(now, blocks, steps, state.intercept)
    limits.iterations -= sum(step.steps for step in steps)
    limits.work -= work + len(kernel) * moved * entry_cost / count
    limits.blocks = max(limits.blocks, count)
    wanted, last_gap = tol, np.inf
    for _ in range(_MOST_COUPLINGS):
        after = survey(*now)
        if not wanted < after.gap < _COUPLING_GAIN * last_gap or limits.reached:
            break
        moved += _couple(kernel, now, after, tol, limits, rng).moved
        wanted, last_gap = (0.5 + 1 / count) * state.gap, after.gap
    return Effort(moved, 0)


def descend_in_blocks(
    kernel: LocalOperator,
    problem: Problem,
    coef: Floats,
    residual: Floats,
    tol: float,
    limits: Limits,
) -> Descent:
    """``descend``, on as many blocks at once as the kernel has slots and the rows repay."""
    return descend(kernel, problem, coef, residual, tol, limits, _round)
