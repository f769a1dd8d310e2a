"""Descent on several blocks of rows at once (after Hsieh, Si and Dhillon, KDD 2017).

A round cuts the movable rows into compact blocks, anew each time so that the cuts move. Each block
descends from the same residual, and the best combination of their steps is taken, so the objective
always falls. A block's step is nearly invisible on its own rows but not outside them, and no block
can shift weight to another. One working set drawn from all blocks then corrects both.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from daskkernel.kernels.cuda.points import upload
from daskkernel.native import costs
from daskkernel.native.jit import compiled
from daskkernel.native.types import Floats, Indices
from daskkernel.solvers.blocks_cuda import device_steps
from daskkernel.solvers.control import Limits
from daskkernel.solvers.descent import Descent, Iterate, descend, one_set, solve_set
from daskkernel.solvers.optimality import Survey, best_rows, survey
from daskkernel.solvers.problem import Problem
from daskkernel.solvers.working_sets import WORKING_SET, Batched, Divisible, Effort, LocalOperator

LEAST_BLOCK = 1500  # rows; smaller blocks lose more at their cuts than they gain
_MOST_BLOCKS = 32
_PASSES, _LEAST_ENTRIES = 1.0, 2.4e7  # a block's work in a round: over its own entries, and more
_WASTE = 1.15  # times the work of single working sets, since blocks move some rows in vain
LEAST_SHARE = 0.1  # of the entries, that is taken to be computed
_NEARLY_BEST = 0.7  # share of the best gain for which whole steps, which end on bounds, are taken
# A coupling set has that share of violators, and is solved to that share of the gap.
_COUPLING_VIOLATORS, _COUPLING_REDUCTION, _MOST_COUPLINGS = 0.2, 0.1, 4
_COUPLING_GAIN = 0.8  # another follows only while each leaves less than this share of the gap

Blocks = list[np.ndarray] | np.ndarray  # a vector for each block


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


@compiled(reordering=True)
def best_lengths(curvature: Floats, slopes: Floats) -> Floats:
    """Maximise ``slopes't - t'curvature t / 2`` over the unit box, by coordinate ascent."""
    lengths = np.zeros(len(slopes))
    for _ in range(200):
        for j in range(len(slopes)):
            slope = slopes[j] + curvature[j, j] * lengths[j]
            for k in range(len(slopes)):
                slope -= curvature[j, k] * lengths[k]
            lengths[j] = min(max(slope / max(curvature[j, j], 1e-300), 0.0), 1.0)
    return lengths


def _combine(
    now: Iterate, blocks: Blocks, found: Blocks, curvature: Floats, intercept: float
) -> tuple[Floats, int]:
    """Move the coefficients by the best combination of the steps to those ``found``.

    Returns the steps' lengths, and the number of rows that move.
    """
    (problem, coef, residual), sizes = now, [len(rows) for rows in blocks]
    rows, new = np.concatenate(blocks), np.concatenate(found)
    old, curvature = coef[rows], (curvature + curvature.T) / 2
    # The 1-norm is convex, so along a step it is under its chord.
    gains = (residual[rows] - intercept) * (new - old) - problem.epsilon * (abs(new) - abs(old))
    slopes = np.add.reduceat(gains, np.cumsum([0, *sizes[:-1]]))
    lengths = best_lengths(curvature, slopes)
    best = slopes @ lengths - lengths @ curvature @ lengths / 2
    if slopes.sum() - curvature.sum() / 2 >= _NEARLY_BEST * best:
        lengths[:] = 1
    own = lengths.repeat(sizes)
    coef[rows] = np.where(own == 1, new, old + own * (new - old))
    return lengths, int(np.count_nonzero(own * (new - old)))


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


def _on_threads(
    kernel: Divisible,
    now: Iterate,
    state: Survey,
    movable: Indices,
    tol: float,
    limits: Limits,
    last: Effort | None,
    rng: np.random.Generator,
) -> tuple[int, int]:
    """Step on a block for each slot, if that pays. Counts the blocks, and the rows that move."""
    count = block_count(kernel.slots, len(movable))
    several = 1 < count <= limits.iterations and _blocks_pay(kernel, count, last)
    if not (several and (blocks := kernel.split(movable, count, rng))):
        return 0, 0
    (problem, coef, residual), count, entry_cost = now, len(blocks), kernel.entry_cost
    # Where most entries are skipped, passes are cheap and the cuts matter little.
    passes = _PASSES / max(kernel.computed_share, LEAST_SHARE)
    work = (passes * len(blocks[0]) ** 2 + _LEAST_ENTRIES) * entry_cost
    share = replace(limits, iterations=limits.iterations // count, work=work)
    goal, signed = tol / 2, problem.keeping_signs(coef)
    calls = [(b, signed.take(b), (coef[b], residual[b]), goal, replace(share)) for b in blocks]
    steps, curvature = kernel.each(_improve, calls), np.empty((count, count))
    for j, rows in enumerate(blocks):
        change = steps[j].coef - coef[rows]
        changed, amounts = rows[change != 0], change[change != 0]
        curvature[j] = [step.image[changed] @ amounts for step in steps]
    found = [step.coef for step in steps]
    lengths, moved = _combine(now, blocks, found, curvature, state.intercept)
    for step, length in zip(steps, lengths, strict=True):
        residual -= step.image if length == 1 else length * step.image
    limits.iterations -= sum(step.steps for step in steps)
    limits.work -= work + len(kernel) * moved * entry_cost / count
    limits.blocks = max(limits.blocks, count)
    return count, moved


def _on_device(
    kernel: Batched,
    now: Iterate,
    state: Survey,
    tol: float,
    limits: Limits,
    rng: np.random.Generator,
) -> tuple[int, int]:
    if (steps := device_steps(kernel, now, state, tol, limits, rng)) is None:
        return 0, 0
    lengths, moved = _combine(now, steps.rows, steps.coef, steps.curvature, state.intercept)
    now.residual[:] -= (upload(lengths) @ steps.images).get()
    return len(lengths), moved


def _round(
    kernel: Divisible,
    now: Iterate,
    state: Survey,
    movable: Indices,
    tol: float,
    limits: Limits,
    last: Effort | None,
) -> Effort:
    rng = np.random.default_rng([int(limits.iterations), state.rising[0]])
    if isinstance(kernel, Batched):
        count, moved = _on_device(kernel, now, state, tol, limits, rng)
    else:
        count, moved = _on_threads(kernel, now, state, movable, tol, limits, last, rng)
    if not count:
        return one_set(kernel, now, state, movable, tol, limits, last)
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
