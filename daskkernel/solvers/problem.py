"""The one problem behind classification and regression."""

import math
from dataclasses import dataclass, replace

import numpy as np

from daskkernel.native.jit import compiled
from daskkernel.native.types import Floats, Indices, Selection

_ROUNDING = 1e-13  # of a sum, relative to its terms

Known = tuple[Floats | None, Floats | None]  # of a start: feasible coefficients, and their residual


@compiled(reordering=True)
def objective_and_gap(
    target: Floats,
    low: Floats,
    high: Floats,
    epsilon: float,
    coef: Floats,
    residual: Floats,
    intercept: float,
) -> tuple[float, float]:
    norm = gain = loss = 0.0
    for i in range(len(coef)):
        error = residual[i] - intercept
        norm += coef[i] * (target[i] - residual[i]) / 2
        gain += coef[i] * target[i] - epsilon * abs(coef[i])
        loss += high[i] * max(error - epsilon, 0.0) + low[i] * min(error + epsilon, 0.0)
        loss += intercept * coef[i]  # these cancel, unless the sum is held away from zero
    primal = norm + loss
    return norm - gain, max(primal + norm - gain, 0.0) / abs(primal) if primal else 0.0


@compiled
def top_up(coef: Floats, bounds: Floats, amount: float, order: Indices) -> None:
    """Make the coefficients of the sign of ``amount`` sum to it, as far as ``bounds`` allow.

    Rows are filled in that order, and emptied in its reverse.
    """
    sign = math.copysign(1.0, amount)
    left = abs(amount) - np.maximum(sign * coef, 0.0).sum()
    filling = left > 0
    for k in range(len(order)):
        row = order[k if filling else len(order) - 1 - k]
        own = sign * coef[row]
        if own >= 0 and abs(left) > _ROUNDING * abs(amount):
            new = min(max(own + left, 0.0), sign * bounds[row])
            coef[row], left = sign * new, left - (new - own)


@compiled
def unscale(coef: Floats, low: Floats, high: Floats, mass: float) -> None:
    """Scale a classifier's coefficients to that 1-norm, or until the first reaches its bound."""
    have = most = 0.0
    for i in range(len(coef)):
        have, most = have + abs(coef[i]), max(most, abs(coef[i]) / (high[i] - low[i]))
    for i in range(len(coef) if have else 0):
        coef[i] /= max(most, have / mass)
        if abs(coef[i]) > (1 - 1e-9) * (high[i] - low[i]):
            coef[i] = high[i] + low[i]


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise ``b'Kb/2 - target'b + epsilon |b|_1`` with ``low <= b <= high``, ``sum(b) = total``.

    With a ``mass``, each sign's coefficients sum to half of it. ``epsilon`` is then no datum, but
    the multiplier of that constraint. Throughout, ``coef`` is ``b``, and ``residual`` is
    ``target - K b``.
    """

    target: np.ndarray
    low: np.ndarray
    high: np.ndarray
    epsilon: float = 0.0
    total: float = 0.0
    mass: float = 0.0

    @classmethod
    def classification(cls, positive: np.ndarray, costs: np.ndarray) -> "Problem":
        return cls(2.0 * positive - 1, np.where(positive, 0, -costs), np.where(positive, costs, 0))

    @classmethod
    def regression(cls, values: np.ndarray, costs: np.ndarray, epsilon: float) -> "Problem":
        return cls(values, -costs, costs, float(epsilon))

    @classmethod
    def one_class(cls, weights: Floats, nu: float) -> "Problem":
        zeros = np.zeros(len(weights))
        return cls(zeros, zeros, weights, total=nu * float(weights.sum()))

    def __len__(self) -> int:
        return len(self.target)

    @property
    def holds_zero(self) -> bool:
        """Whether zero is feasible."""
        return not (self.total or self.mass)

    @property
    def homogeneous(self) -> bool:
        """Whether it is nu-classification, whose margin is ``-epsilon`` and not one."""
        return bool(self.mass) and not (self.low * self.high).any()

    def take(self, rows: Selection) -> "Problem":
        """At a slice, or at increasing positions. The sums stay those of all the rows."""
        if not isinstance(rows, slice) and len(rows) == len(self):
            return self
        own = self.target[rows], self.low[rows], self.high[rows]
        return Problem(*own, self.epsilon, self.total, self.mass)

    def scaled(self, factor: float) -> "Problem":
        """With each row standing for that many."""
        return replace(self, low=factor * self.low, high=factor * self.high)

    def relaxed(self, epsilon: float) -> "Problem":
        """With that multiplier in place of the constraint on the ``mass``."""
        if self.homogeneous:
            return Problem(-epsilon * np.sign(self.high + self.low), self.low, self.high)
        return replace(self, epsilon=max(epsilon, 0.0), mass=0.0) if self.mass else self

    def keeping_signs(self, coef: Floats) -> "Problem":
        """Under a ``mass``, part of a step keeps it only if no coefficient changes its sign."""
        if not self.mass:
            return self
        return replace(self, low=self.low * (coef <= 0), high=self.high * (coef >= 0))

    def assess(
        self, coef: Floats, residual: Floats, intercept: float, multiplier: float = 0.0
    ) -> tuple[float, float]:
        """The objective, and the duality gap relative to the primal objective."""
        epsilon, bounds = multiplier if self.mass else self.epsilon, (self.low, self.high)
        objective, gap = objective_and_gap(self.target, *bounds, epsilon, coef, residual, intercept)
        return objective - (epsilon * np.abs(coef).sum() if self.mass else 0), gap

    def filled(self, errors: Floats, coef: Floats | None = None) -> Floats:
        """With the sums that it must have, made up by the rows that err most to each side."""
        coef, order = np.zeros(len(self)) if coef is None else coef, np.argsort(-errors)
        top_up(coef, self.high, self.total + self.mass / 2, order)
        if self.mass:
            top_up(coef, self.low, -self.mass / 2, order[::-1].copy())
            top_up(coef, self.high, abs(coef[coef < 0].sum()), order)  # if too few rows were left
        return coef

    def feasible(self, coef: np.ndarray) -> np.ndarray:
        """A nearby point within the bounds that has the sums; if it can, with no new non-zeros."""
        if self.homogeneous:
            unscale(coef := coef.copy(), self.low, self.high, self.mass)
        coef = np.clip(coef, self.low, self.high)
        if not self.holds_zero:
            lots = 1e-9 * np.random.default_rng(0).random(len(coef))
            return self.filled(coef / (self.high - self.low) + lots, coef)
        excess = coef.sum()
        if abs(excess) <= _ROUNDING * np.abs(coef).max():
            return coef
        free = np.flatnonzero((self.low < coef) & (coef < self.high) & (coef != 0))
        if excess > 0:
            room = coef[free] - np.where(coef[free] > 0, 0, self.low[free])
        else:
            room = coef[free] - np.where(coef[free] < 0, 0, self.high[free])
        if abs(room.sum()) > abs(excess):
            coef[free] -= room * (excess / room.sum())
        else:
            heavy = np.flatnonzero(coef * excess > 0)
            order = heavy[
                np.argsort(np.abs(coef[heavy]) / (self.high - self.low)[heavy], kind="stable")
            ]
            kept = np.clip(np.cumsum(np.abs(coef[order])) - abs(excess), 0, np.abs(coef[order]))
            coef[order] = np.sign(excess) * kept
        return coef
