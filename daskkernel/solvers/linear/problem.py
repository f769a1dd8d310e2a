"""The primal problem on a factor, and what the solvers need of that factor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
import scipy.linalg

from daskkernel.native.types import Floats, Indices
from daskkernel.solvers.problem import Problem
from daskkernel.solvers.working_sets import Result


class Factor(Protocol):
    """``A = [F, 1]``. A vector of its ``width`` is the weights, and then the intercept."""

    @property
    def width(self) -> int: ...

    @property
    def slices(self) -> list[slice]:
        """The rows of each block."""

    @property
    def slots(self) -> int:
        """The calls that run at once."""

    def times(self, weights: Floats) -> Floats: ...

    def transposed(self, vectors: Floats) -> Floats:
        """``A' vectors``."""

    def gram(self, scales: Floats, vector: Floats) -> tuple[Floats, Floats]:
        """``A' diag(scales) A`` and ``A' vector``, in one pass."""

    def take(self, rows: Indices, more: Floats | None = None) -> "Factor":
        """The rows at increasing positions, followed by ``more`` rows of ``F``."""

    def each(
        self, function: Callable[..., Result], calls: Sequence[Sequence[object]]
    ) -> list[Result]:
        """``function(block of F, *call)``, with a call for each block."""

    def on(
        self, blocks: list[int], function: Callable[..., Result], calls: Sequence[Sequence[object]]
    ) -> list[Result]:
        """The same for those blocks, which may repeat."""


@dataclass(frozen=True, eq=False)
class Primal:
    """Minimise ``|w|^2 / 2 + stiffness c^2 / 2 + sum(loss)`` over the weights and the intercept ``c``.

    With ``e = target - F w - c``, a row's loss is ``high`` times the excess of ``e`` over
    ``epsilon``, or ``-low`` times that of ``-e``; or times its square. ``dual`` holds those four.
    """

    dual: Problem
    stiffness: float = 0.0  # infinite for no intercept
    squared: bool = False

    def over(self, dual: Problem) -> "Primal":
        return replace(self, dual=dual)

    def penalty(self, weights: Floats) -> Floats:
        """The gradient of the two quadratic terms."""
        return np.append(weights[:-1], weights[-1] and self.stiffness * weights[-1])

    def objective(self, weights: Floats, errors: Floats) -> float:
        dual, power = self.dual, 1 + self.squared
        above, below = (np.maximum(side - dual.epsilon, 0) ** power for side in (errors, -errors))
        return float(weights @ self.penalty(weights) / 2 + dual.high @ above - dual.low @ below)

    def solver(self, gram: Floats, ridge: float = 1.0) -> Callable[[Floats], Floats]:
        """For ``gram`` plus ``ridge`` times the penalty's Hessian, whatever the columns' scales."""
        used = len(gram) - np.isinf(self.stiffness)
        matrix = gram[:used, :used] + ridge * np.diag(
            np.append(np.ones(len(gram) - 1), self.stiffness)[:used]
        )
        if not np.isfinite(matrix).all():
            raise ValueError("The columns overflow. Scale them (standardize=True), or lower C.")
        scale = 1 / np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
        matrix *= np.outer(scale, scale)
        for jitter in 10.0 ** np.arange(-15, 1, 2):  # dependent columns leave only rounding
            upper, failed = scipy.linalg.lapack.dpotrf(matrix + jitter * np.eye(used))
            if not failed:
                break

        def solve(right: Floats) -> Floats:
            solution = np.zeros(len(gram))
            solution[:used] = scale * scipy.linalg.lapack.dpotrs(upper, scale * right[:used])[0]
            return solution

        return solve


class Optimum(NamedTuple):
    weights: Floats  # and then the intercept
    coef: Floats  # of the dual
    errors: Floats  # target - F w - c
    stop_reason: str
    gap: float  # between the primal objective and the optimum, relative
