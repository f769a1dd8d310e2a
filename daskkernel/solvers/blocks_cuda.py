"""The steps of ``blocks`` on a GPU, where each block is one working set and there are dozens."""

import math
from typing import NamedTuple

import numpy as np

from daskkernel.kernels.cuda.points import DeviceArray, upload
from daskkernel.native import costs
from daskkernel.native.types import Floats, Indices
from daskkernel.solvers.control import Limits
from daskkernel.solvers.descent import Iterate
from daskkernel.solvers.optimality import Survey, best_rows
from daskkernel.solvers.smo_cuda import smo_on_each
from daskkernel.solvers.working_sets import Batched

LEAST_FREE = 8000  # rows; fewer are settled sooner by single working sets
_SIZE = 2048  # rows of a block, at most
_NEAR = 0.05  # rows with less slack than this share of the gap take part
_REDUCTION, _STEPS = 0.02, 2.0  # a block is solved to that share of the gap, in so many steps a row


class DeviceSteps(NamedTuple):
    rows: Indices  # (blocks, size)
    coef: Floats
    curvature: Floats  # of the objective, between each two steps
    images: DeviceArray  # the kernel times each step, on all rows


def device_steps(
    kernel: Batched,
    now: Iterate,
    state: Survey,
    tol: float,
    limits: Limits,
    rng: np.random.Generator,
) -> DeviceSteps | None:
    """None, where blocks would not pay."""
    (problem, coef, residual), most = now, min(kernel.most_blocks(_SIZE), limits.iterations)
    if most < 2 or np.count_nonzero(state.free) < LEAST_FREE:
        return None
    wanted = state.free | (state.violation > -_NEAR * state.gap)
    chosen, halvings = np.flatnonzero(wanted), int(math.log2(most))
    if len(chosen) > _SIZE << halvings:
        chosen = best_rows(rng.random(len(wanted)) + wanted, _SIZE << halvings, state)
    rows = kernel.halve(chosen, max(1, math.ceil(math.log2(len(chosen) / _SIZE))), rng)
    signed, (count, size) = problem.keeping_signs(coef), rows.shape
    start = coef[rows], residual[rows] - state.intercept, signed.low[rows], signed.high[rows]
    goal, limit = (
        max(tol / 2, _REDUCTION * state.gap),
        min(_STEPS * size, limits.iterations / count),
    )
    new, steps = smo_on_each(
        kernel.blocks(rows),
        np.stack(start, axis=-1),
        state.epsilon,
        goal,
        int(limit),
        2 if problem.mass else 1,
    )
    change = new - start[0]
    width = max(1, np.count_nonzero(change, axis=1).max())
    first = np.argsort(change == 0, axis=1, kind="stable")[:, :width]
    moved, amounts = np.take_along_axis(rows, first, 1), np.take_along_axis(change, first, 1)
    images = kernel.images(moved, amounts)
    curvature = (images[:, upload(moved)] * upload(amounts)).sum(axis=-1).get()
    limits.iterations -= steps
    limits.work -= len(kernel) * moved.size * kernel.entry_cost + costs.GPU_ROUND
    return DeviceSteps(rows, new, curvature, images)
