"""The binary problems of one model, each built only when it is solved."""

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from daskkernel.native.types import Floats, Indices, Mask
from daskkernel.solvers.admm import Iterate
from daskkernel.solvers.problem import Problem

REST = -1


class Start(NamedTuple):
    """Where a problem's solver begins: its non-zero coefficients, and what else is known."""

    support: np.ndarray
    coef: np.ndarray
    fitted: np.ndarray | None = None  # the kernel times them, on the problem's rows
    iterate: Iterate | None = None  # of ADMM, where a checkpoint has one
    iterations: int = 0  # of this fit, that led here


def starts_from(matrix: sp.csr_matrix) -> list[Start]:
    """One for each row of a CSR matrix."""
    return [
        Start(matrix.indices[first:last], matrix.data[first:last])
        for first, last in pairwise(matrix.indptr.tolist())
    ]


@dataclass(frozen=True, eq=False)
class Formulation:
    """A row that costs nothing is in no problem, which is how a fold is left out."""

    targets: np.ndarray  # class numbers, or the values of a regression
    costs: np.ndarray
    dichotomies: list[tuple[int, int]] | None  # (positive, negative or REST); None for regression
    epsilon: float = 0.0
    starts: dict[int, Start] = field(default_factory=dict)
    growth: float = 1.0  # of C, since those were found

    def __len__(self) -> int:
        return 1 if self.dichotomies is None else len(self.dichotomies)

    @cached_property
    def classes(self) -> int:
        return 1 + max(map(max, self.dichotomies or [(0, 0)]))

    @property
    def paired(self) -> bool:
        """Whether these are the pairs of more than two classes."""
        return not self._takes_all(0)

    def scaled(self, factor: Floats) -> "Formulation":
        return replace(self, costs=self.costs * factor, starts={})

    def starting_from(self, starts: dict[int, Start], growth: float = 1.0) -> "Formulation":
        """Unlike ``replace``, this keeps the classes' rows once they are sorted out."""
        other = copy.copy(self)
        vars(other).update(starts=starts, growth=growth)
        return other

    @cached_property
    def _paying(self) -> np.ndarray:
        return np.flatnonzero(self.costs)

    @cached_property
    def _members(self) -> list[np.ndarray]:
        classes = self.targets[self._paying]
        ends = np.cumsum(np.bincount(classes, minlength=self.classes))
        return np.split(self._paying[np.argsort(classes, kind="stable")], ends[:-1])

    def _takes_all(self, k: int) -> bool:
        return (
            self.dichotomies is None or len(self.dichotomies) == 1 or self.dichotomies[k][1] == REST
        )

    @cached_property
    def _sides(self) -> tuple[Indices, Indices]:
        """The positive and the negative rows of each problem, counted."""
        if self.dichotomies is None:
            return np.array([len(self._paying)]), np.zeros(1, np.intp)
        counts = np.array([len(members) for members in self._members])
        positive, negative = np.transpose(self.dichotomies)
        rest = len(self._paying) - counts[positive]
        return counts[positive], np.where(negative == REST, rest, counts[negative])

    @cached_property
    def sizes(self) -> Indices:
        return np.add(*self._sides)

    @cached_property
    def two_sided(self) -> Mask:
        """Which problems are classifications with rows on both sides."""
        return np.minimum(*self._sides) > 0

    def rows(self, k: int) -> np.ndarray:
        return self._paying if self._takes_all(k) else self.rows_in_turn([k])

    def rows_in_turn(self, numbers: list[int]) -> np.ndarray:
        """The rows of those problems, end to end. One sort costs less than one for each."""
        if self.dichotomies is None or self._takes_all(0):
            return np.tile(self._paying, len(numbers))
        rows = np.concatenate(
            [self._members[side] for k in numbers for side in self.dichotomies[k]]
        )
        starts = np.repeat(np.arange(len(numbers)) * len(self.costs), self.sizes[numbers])
        return np.sort(rows + starts, kind="stable") - starts

    def problem(self, k: int, rows: np.ndarray) -> Problem:
        chosen = slice(None) if len(rows) == len(self.costs) else rows
        if self.dichotomies is None:
            return Problem.regression(self.targets[chosen], self.costs[chosen], self.epsilon)
        return Problem.classification(
            self.targets[chosen] == self.dichotomies[k][0], self.costs[chosen]
        )

    def start(
        self, k: int, rows: np.ndarray, problem: Problem
    ) -> tuple[Floats | None, Floats | None]:
        """Feasible coefficients and their residual, each None where it is not known.

        If most were at a bound, they all grow with ``C``, since such rows mostly stay there.
        """
        if k not in self.starts:
            return None, None
        given = self.starts[k]
        places = np.minimum(np.searchsorted(rows, given.support), len(rows) - 1)
        present = rows[places] == given.support
        places, values = places[present], given.coef[present]
        bounds = self.costs[given.support[present]]
        bound = np.abs(values) * self.growth >= bounds * (1 - 1e-12)
        factor, coef = 1.0, np.zeros(len(rows))
        if self.growth < 1 or 2 * np.count_nonzero(bound) > len(bound):
            factor = self.growth
            values = np.where(bound, np.copysign(bounds, values), factor * values)
        coef[places] = values
        if not coef.any():
            return None, None
        residual = None if given.fitted is None else problem.target - factor * given.fitted
        return problem.feasible(coef), residual
