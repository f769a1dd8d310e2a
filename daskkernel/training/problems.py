"""The binary problems of one model, each built only when it is solved."""

from dataclasses import dataclass, replace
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

    def __len__(self) -> int:
        return 1 if self.contests is None else len(self.contests)

    def scaled(self, factor: Any, starts: Any = None) -> "Problems":
        return replace(self, costs=self.costs * factor, starts=starts)

    @cached_property
    def _paying(self) -> np.ndarray:
        return np.flatnonzero(self.costs)

    @cached_property
    def _members(self) -> list[np.ndarray]:
        classes = self.targets[self._paying]
        ends = np.cumsum(np.bincount(classes, minlength=1 + np.max(self.contests or 0)))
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

    def start(self, k: int, rows: np.ndarray, problem: Problem) -> np.ndarray | None:
        if self.starts is None or len(rows) == 0:
            return None
        own = slice(*self.starts.indptr[k : k + 2])
        known, values = self.starts.indices[own], self.starts.data[own]
        places = np.minimum(np.searchsorted(rows, known), len(rows) - 1)
        present, coef = rows[places] == known, np.zeros(len(rows))
        coef[places[present]] = values[present]
        return problem.feasible(coef) if present.any() else None
