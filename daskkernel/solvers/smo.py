"""Second-order SMO on one dense block of the kernel (Fan, Chen and Lin, JMLR 2005)."""

from typing import TypeVar

import numpy as np

from daskkernel.kernels.on_demand import Demand, supply
from daskkernel.native import simd
from daskkernel.native.buffers import aligned_zeros
from daskkernel.native.jit import compiled, inlined
from daskkernel.native.types import Floats, Indices

WORK_ROWS = 7
_UP, _DOWN = 3, 4  # rows of the work array; the next two are for the negative coefficients
_REGISTERS = 2  # two running maxima hide the latency of compare and select
_FLATTEST = 1e-12  # curvature assumed along a direction that has none, or a negative one


Size = TypeVar("Size", int, Indices)


def padded(size: Size) -> Size:
    """The row length that a block of ``size`` rows must have: whole vectors in any precision."""
    return size + -size % simd.lanes(np.float32, _REGISTERS)


@inlined
def slope_offsets(
    coef: float, low: float, high: float, epsilon: float, sign: int
) -> tuple[float, float]:
    """What to add to a residual for the gain of raising, and the cost of lowering, a coefficient.

    With a ``sign``, only steps on that side of zero are allowed.
    """
    top = (coef >= high) | ((sign < 0) & (coef >= 0)) | ((sign > 0) & (coef < 0))
    bottom = (coef <= low) | ((sign > 0) & (coef <= 0)) | ((sign < 0) & (coef > 0))
    up = -np.inf if top else -epsilon if coef >= 0 else epsilon
    down = np.inf if bottom else epsilon if coef <= 0 else -epsilon
    return up, down


@inlined
def _write_offsets(
    work: Floats, i: int, coef: float, low: float, high: float, epsilon: float, sums: int
) -> None:
    for side in range(sums):
        up, down = slope_offsets(coef, low, high, epsilon, sums - 1 - 2 * side)
        work[_UP + 2 * side, i], work[_DOWN + 2 * side, i] = up + work[2, i], down + work[2, i]


@inlined
def _argmax(best: simd.Vector, where: simd.Vector) -> tuple[float, int]:
    top = simd.largest(best)
    return top, int(simd.largest(simd.if_greater(top, best, 0.0, where)))


@compiled(borrowing=True)
def iterate(
    block: Floats,
    demand: Demand | None,
    places: Indices,
    coef: Floats,
    given: Floats,
    low: Floats,
    high: Floats,
    epsilon: float,
    sums: int,
    work: Floats,
    tol: float,
    limit: int,
) -> int:
    """As ``smo``, for a block whose rows are at ``places``, or else are supplied on ``demand``.

    ``work`` has the shape (WORK_ROWS, block's width): the block's diagonal, and then zeros.
    """
    diagonal, residual, edge = work[0], work[1], work[2]
    size, stride = len(coef), block.shape[1]
    # Each residual is kept from the edge of the tube that it is near, where float32 is finest.
    for i in range(size):
        edge[i] = epsilon if (coef[i] if coef[i] else given[i]) > 0 else -epsilon
        residual[i] = given[i] - edge[i]
        _write_offsets(work, i, coef[i], low[i], high[i], epsilon, sums)
        diagonal[i] /= 2
    for i in range(size, stride):
        for side in range(sums):
            work[_UP + 2 * side, i], work[_DOWN + 2 * side, i] = -np.inf, np.inf
    zero = simd.zeros(block, _REGISTERS)
    lanes, numbers = simd.width(zero), simd.lane_numbers(zero)
    first, second, step = 0, 0, 0.0  # the pair's places in the block
    steps = side = settled = 0
    while steps < limit and settled < sums:
        side = (side + 1) % sums
        up, down = work[_UP + 2 * side], work[_DOWN + 2 * side]
        # Apply the last step, and find the coefficient that gains most from rising.
        best, where, here = zero - np.inf, zero, numbers
        for k in range(0, stride, lanes):
            change = simd.load(block, first * stride + k, zero) - simd.load(
                block, second * stride + k, zero
            )
            updated = simd.load(residual, k, zero) - change * step
            simd.store(residual, k, updated)
            gain = updated + simd.load(up, k, zero)
            where = simd.if_greater(gain, best, here, where)
            best = simd.if_greater(gain, best, gain, best)
            here = here + lanes
        top, i = _argmax(best, where)
        if places[i] < 0:
            supply(demand, places, i, block)
        first = places[i]

        # Its partner is the one that lowers the objective most.
        best, where, here, widest = zero, zero, numbers, zero
        for k in range(0, stride, lanes):
            gap = top - (simd.load(residual, k, zero) + simd.load(down, k, zero))
            gap = simd.if_greater(gap, 0.0, gap, 0.0)
            widest = simd.if_greater(gap, widest, gap, widest)
            bend = (
                simd.load(diagonal, k, zero)
                + diagonal[i]
                - simd.load(block, first * stride + k, zero)
            )
            gain = gap * gap / simd.if_greater(bend, _FLATTEST, bend, _FLATTEST)
            where = simd.if_greater(gain, best, here, where)
            best = simd.if_greater(gain, best, gain, best)
            here = here + lanes
        decrease, j = _argmax(best, where)
        if not (simd.largest(widest) > tol and decrease > 0):
            step, settled = 0.0, settled + 1
            continue
        if places[j] < 0:
            supply(demand, places, j, block)
        second = places[j]

        # A step ends at a bound, or at zero, where the slope of |b| changes.
        ceiling = min(high[i], 0.0) if coef[i] < 0 else high[i]
        floor = max(low[j], 0.0) if coef[j] > 0 else low[j]
        curvature = max(2.0 * (diagonal[i] + diagonal[j] - block[first, j]), _FLATTEST)
        room_i, room_j = ceiling - coef[i], coef[j] - floor
        step = min((top - (residual[j] + down[j])) / curvature, room_i, room_j)
        coef[i] = ceiling if step == room_i else coef[i] + step
        coef[j] = floor if step == room_j else coef[j] - step
        _write_offsets(work, i, coef[i], low[i], high[i], epsilon, sums)
        _write_offsets(work, j, coef[j], low[j], high[j], epsilon, sums)
        steps, settled = steps + 1, 0
    return steps


def smo(
    block: np.ndarray,
    coef: np.ndarray,
    residual: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    epsilon: float,
    tol: float,
    limit: int,
    sums: int = 1,
) -> int:
    """Improve ``coef`` in place until no pair violates by over ``tol``; return the steps taken.

    ``block`` is (size, padded(size)), contiguous and finite. ``residual`` is ``p - K b``; subtract
    the intercept from it first, since it is tracked in the block's precision. With two ``sums``,
    that of each sign is kept, and the signs take turns.
    """
    work = aligned_zeros(WORK_ROWS * block.shape[1], block.dtype).reshape(WORK_ROWS, -1)
    work[0, : len(block)] = block.diagonal()
    problem = coef, residual, low, high, epsilon, sums
    return iterate(block, None, np.arange(len(block)), *problem, work, tol, limit)
