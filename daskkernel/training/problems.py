"""The binary problems of one model, each built only when it is solved."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from daskkernel.solvers.problem import Problem

REST = -1


@dataclass(frozen=True, eq=False)
class Problems:
    """A row that costs nothing is in no problem, which is how a fold is left out."""

    targets: np.ndarray  # class numbers, or the values of a regression
    costs: np.ndarray
    contests: list[tuple[int, int]] | None  # (positive, negative or REST); None for regression
    epsilon: float = 0.0
    starts: Any = None  # CSR, (problems, rows): coefficients to start from
    growth: float = 1.0  # of C, since those were found
    iterates: dict[int, Any] = field(default_factory=dict)  # of ADMM, where a checkpoint has one

    def __len__(self) -> int:
        return 1 if self.contests is None else len(self.contests)

    @cached_property
    def classes(self) -> int:
        return 1 + max(map(max, self.contests or [(0, 0)]))

    @property
    def paired(self) -> bool:
        """Whether these are the pairs of more than two classes."""
        return not self._takes_all(0)

    def scaled(self, factor: Any) -> "Problems":
        return replace(self, costs=self.costs * factor, starts=None, iterates={})

    @cached_property
    def _paying(self) -> np.ndarray:
        return np.flatnonzero(self.costs)

    @cached_property
    def _members(self) -> list[np.ndarray]:
        classes = self.targets[self._paying]
        ends = np.cumsum(np.bincount(classes, minlength=self.classes))
        return np.split(self._paying[np.argsort(classes, kind="stable")], ends[:-1])

    def _takes_all(self, k: int) -> bool:
        return self.contests is None or len(self.contests) == 1 or self.contests[k][1] == REST

    def size(self, k: int) -> int:
        if self.contests is None or self._takes_all(k):
            return len(self._paying)
        return sum(len(self._members[side]) for side in self.contests[k])

    def rows(self, k: int) -> np.ndarray:
        if self.contests is None or self._takes_all(k):
            return self._paying
        return np.sort(
            np.concatenate([self._members[side] for side in self.contests[k]]), kind="stable"
        )

    def problem(self, k: int, rows: np.ndarray) -> Problem:
        chosen = slice(None) if len(rows) == len(self.costs) else rows
        if self.contests is None:
            return Problem.regression(self.targets[chosen], self.costs[chosen], self.epsilon)
        return Problem.classification(
            self.targets[chosen] == self.contests[k][0], self.costs[chosen]
        )

    def given_start(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows with a coefficient to start from, and those coefficients."""
        if self.starts is None:
            return np.zeros(0, np.intp), np.zeros(0)
        own = slice(*self.starts.indptr[k : k + 2])
        return self.starts.indices[own], self.starts.data[own]

    def start(self, k: int, rows: np.ndarray, problem: Problem) -> np.ndarray | None:
        """A row that was at a bound moves with it, since it mostly stays there."""
        known, values = self.given_start(k)
        if len(known) == 0:
            return None
        places = np.minimum(np.searchsorted(rows, known), len(rows) - 1)
        present, coef = rows[places] == known, np.zeros(len(rows))
        coef[places[present]] = values[present]
        bound = np.where(coef > 0, problem.high, problem.low)
        coef = np.where(np.isclose(coef * self.growth, bound, rtol=1e-12, atol=0), bound, coef)
        return problem.feasible(coef) if present.any() else None
