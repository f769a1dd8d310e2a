"""How far each row is from the KKT conditions, and which rows to work on next."""

from typing import NamedTuple, TypeVar

import numpy as np

from daskkernel.native.jit import compiled, inlined
from daskkernel.native.types import Floats, Indices, Mask
from daskkernel.solvers.problem import Problem
from daskkernel.solvers.smo import slope_offsets

NEAR = 0.2  # rows with more slack than this share of the gap are left out for a while
_ROUND_ROWS = 40_000  # with more, a working-set step outweighs a round remote and should be shared
_ROUNDS = 12  # that a pass over very many rows is cut into, since each costs a product
_WORST = 32  # violators from each side that are in every working set
LEAST_SET = 2 * _WORST

Measure = TypeVar("Measure", float, Floats)


class Survey(NamedTuple):
    gap: float  # LIBSVM's measure: the largest violation by any pair of rows
    intercept: float
    violation: np.ndarray  # by each row against the intercept; negative where it has slack
    free: np.ndarray  # whether a row is strictly between its bounds, and not at zero
    rising: np.ndarray  # the rows that gain most from a larger coefficient, best first
    falling: np.ndarray
    epsilon: float  # the problem's, or under a constraint on the 1-norm, its multiplier


@compiled(reordering=True)
def _slopes(
    coef: Floats, residual: Floats, low: Floats, high: Floats, epsilon: float, sign: int
) -> tuple[Floats, Floats, float, int, Mask, int]:
    """The gain from raising and from lowering each coefficient, and sums over the free rows."""
    raising, lowering = np.empty(len(coef)), np.empty(len(coef))
    free, total, count, broken = np.empty(len(coef), np.bool_), 0.0, 0, 0
    for i in range(len(coef)):
        up, down = slope_offsets(coef[i], low[i], high[i], epsilon, sign)
        raising[i], lowering[i] = residual[i] + up, -(residual[i] + down)
        is_free = (low[i] < coef[i]) & (coef[i] < high[i]) & (coef[i] != 0) & (sign * coef[i] >= 0)
        total += residual[i] + up if is_free else 0.0
        free[i], count = is_free, count + is_free
        broken += not abs(residual[i]) < np.inf
    return raising, lowering, total, count, free, broken


@compiled
def _leaders(scores: Floats) -> tuple[float, Indices]:
    best, rows, bar = np.empty(_WORST), np.empty(_WORST, np.int64), -np.inf
    for k in range(_WORST):
        best[k], rows[k] = bar, 0
    for row in range(len(scores)):
        if scores[row] > bar:
            k = _WORST - 1
            while k > 0 and best[k - 1] < scores[row]:
                best[k], rows[k] = best[k - 1], rows[k - 1]
                k -= 1
            best[k], rows[k] = scores[row], row
            bar = best[_WORST - 1]
    return best[0], rows


@inlined
def between(least: float, most: float) -> float:
    """An intercept that no free row fixes. Where no row can rise or fall, an end is infinite."""
    if least == -np.inf:
        return most if most < np.inf else 0.0
    return (least + most) / 2 if most < np.inf else least


@compiled
def survey_arrays(
    coef: Floats, residual: Floats, low: Floats, high: Floats, epsilon: float, sign: int
) -> tuple[float, float, Floats, Mask, Indices, Indices]:
    raising, lowering, total, count, free, broken = _slopes(
        coef, residual, low, high, epsilon, sign
    )
    (gain, rising), (saving, falling) = _leaders(raising), _leaders(lowering)
    intercept = total / count if count else between(gain, -saving)
    violation = np.empty(len(coef), np.float32)
    for i in range(len(coef)):
        violation[i] = max(raising[i] - intercept, lowering[i] + intercept)
    return np.nan if broken else gain + saving, intercept, violation, free, rising, falling


def _joined(positive: Survey, negative: Survey) -> Survey:
    """The two signs' intercepts are the edges of the tube."""
    worse, other = (positive, negative) if positive.gap > negative.gap else (negative, positive)
    return Survey(
        float(np.maximum(positive.gap, negative.gap)),
        (positive.intercept + negative.intercept) / 2,
        np.maximum(positive.violation, negative.violation),
        positive.free | negative.free,
        np.append(worse.rising[: _WORST // 2], other.rising[: _WORST // 2]),
        np.append(worse.falling[: _WORST // 2], other.falling[: _WORST // 2]),
        (positive.intercept - negative.intercept) / 2,
    )


def survey(problem: Problem, coef: np.ndarray, residual: np.ndarray) -> Survey:
    def of(sign: int) -> Survey:
        epsilon, bounds = problem.epsilon, (problem.low, problem.high)
        return Survey._make([*survey_arrays(coef, residual, *bounds, epsilon, sign), epsilon])

    found = _joined(of(+1), of(-1)) if problem.mass else of(0)
    if np.isnan(found.gap):
        raise ValueError(
            "The kernel or the coefficients overflowed, or the kernel returned NaN. "
            "Scale the columns (standardize=True), or lower gamma, degree or C."
        )
    return found


def certain(gap: Measure, error: Measure, tol: float) -> bool | Mask:
    """Whether a gap is within ``tol``, although each of its two residuals may err by that much."""
    return gap + 2 * error <= tol


def best_rows(scores: np.ndarray, count: int, state: Survey) -> np.ndarray:
    """The ``count`` rows that score highest, in order, the worst violators always among them."""
    scores[state.rising] = scores[state.falling] = np.inf
    cut = np.partition(scores, len(scores) - count)[len(scores) - count]
    chosen = scores > cut
    tied = np.flatnonzero(scores == cut)
    missing = count - np.count_nonzero(chosen)
    chosen[tied[np.arange(missing) * len(tied) // missing]] = True
    return np.flatnonzero(chosen)


def round_size(size: int, free: Mask | int = 0) -> int:
    """The most rows to solve together before the others are caught up."""
    most = max(_ROUND_ROWS, size // _ROUNDS, 3 * int(np.count_nonzero(free)))
    return size if size < 1.5 * most else most


def movable_rows(state: Survey, most: int) -> np.ndarray:
    """The rows that could move before the gap has shrunk, or a sample of the violators among them.

    The worst violators would be a poor choice. They lie together and on one side, so a few of them
    cancel the rest, and the round achieves almost nothing.
    """
    near = state.violation > -NEAR * state.gap
    if np.count_nonzero(near) <= most:
        return np.flatnonzero(near)
    lottery = np.random.default_rng(state.rising[0]).random(len(near), np.float32)
    return best_rows(np.where(state.violation > 0, 1 + lottery, state.violation), most, state)
