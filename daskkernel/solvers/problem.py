"""The one problem behind classification and regression."""

from dataclasses import dataclass

import numpy as np

from daskkernel.native.jit import compiled
from daskkernel.native.types import Floats, Selection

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
    primal = norm + loss
    return norm - gain, max(primal + norm - gain, 0.0) / abs(primal) if primal else 0.0


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise ``b'Kb/2 - target'b + epsilon |b|_1`` with ``low <= b <= high`` and ``sum(b) = 0``.

    Throughout, ``coef`` is ``b`` and ``residual`` is ``target - K b``.
    """

    target: np.ndarray
    low: np.ndarray
    high: np.ndarray
    epsilon: float = 0.0

    @classmethod
    def classification(cls, positive: np.ndarray, costs: np.ndarray) -> "Problem":
        return cls(2.0 * positive - 1, np.where(positive, 0, -costs), np.where(positive, costs, 0))

    @classmethod
    def regression(cls, values: np.ndarray, costs: np.ndarray, epsilon: float) -> "Problem":
        return cls(values, -costs, costs, float(epsilon))

    def __len__(self) -> int:
        return len(self.target)

    def take(self, rows: Selection) -> "Problem":
        """At a slice, or at increasing positions."""
        if not isinstance(rows, slice) and len(rows) == len(self):
            return self
        return Problem(self.target[rows], self.low[rows], self.high[rows], self.epsilon)

    def scaled(self, factor: float) -> "Problem":
        """With each row standing for that many."""
        return Problem(self.target, factor * self.low, factor * self.high, self.epsilon)

    def assess(
        self, coef: np.ndarray, residual: np.ndarray, intercept: float
    ) -> tuple[float, float]:
        """The objective, and the duality gap relative to the primal objective."""
        return objective_and_gap(
            self.target, self.low, self.high, self.epsilon, coef, residual, intercept
        )

    def feasible(self, coef: np.ndarray) -> np.ndarray:
        """A nearby point within the bounds that sums to zero; it has no new non-zeros."""
        coef = np.clip(coef, self.low, self.high)
        excess = coef.sum()
        if abs(excess) <= 1e-13 * np.abs(coef).max():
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
