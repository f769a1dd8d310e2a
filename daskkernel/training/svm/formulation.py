"""The binary problems of one model, each built only when it is solved."""

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from daskkernel.native.arrays import ranges
from daskkernel.native.types import Floats, Indices, Mask
from daskkernel.solvers.admm import Iterate
from daskkernel.solvers.problem import Known, Problem

REST = -1


class Start(NamedTuple):
    """Where a problem's solver begins: its non-zero coefficients, and what else is known."""

    support: np.ndarray
    coef: np.ndarray
    fitted: np.ndarray | None = None  # the kernel times them, on the problem's rows
    iterate: Iterate | None = None  # of ADMM, where a checkpoint has one
    iterations: int = 0  # of this fit, that led here


def dichotomies_of(classes: int, paired: bool) -> Indices:
    """The positive class of each problem, and its negative one or REST."""
    if classes == 2:
        return np.array([[1, 0]])
    if paired:
        return np.column_stack(np.triu_indices(classes, 1))
    return np.column_stack([np.arange(classes), np.full(classes, REST)])


@dataclass(frozen=True, eq=False)
class Formulation:
    """A row that costs nothing is in no problem, which is how a fold is left out."""

    targets: np.ndarray  # class numbers, or the values of a regression
    costs: np.ndarray
    dichotomies: Indices | None  # of shape (problems, 2); None for regression
    epsilon: float = 0.0
    previous: sp.csr_matrix | None = None  # coefficients to start from, of shape (problems, rows)
    starts: dict[int, Start] = field(default_factory=dict)  # in their place, where more is known
    growth: float = 1.0  # of C, since those were found
    nu: float = 0.0  # if given, it takes the place of a regression's epsilon, or a classifier's C
    one_class: bool = False

    def __len__(self) -> int:
        return 1 if self.dichotomies is None else len(self.dichotomies)

    @cached_property
    def classes(self) -> int:
        return 1 if self.dichotomies is None else 1 + int(self.dichotomies.max())

    @property
    def paired(self) -> bool:
        """Whether these are the pairs of more than two classes."""
        return len(self) > 1 and bool(self.dichotomies_at(0)[1] != REST)

    def dichotomies_at(self, numbers: int | Indices) -> Indices:
        assert self.dichotomies is not None
        return self.dichotomies.take(numbers, axis=0)

    def scaled(self, factor: Floats) -> "Formulation":
        return replace(self, costs=self.costs * factor, previous=None, starts={})

    def starting_from(
        self,
        previous: sp.csr_matrix | None,
        starts: dict[int, Start] | None = None,
        growth: float = 1.0,
    ) -> "Formulation":
        """Unlike ``replace``, this keeps the classes' rows once they are sorted out."""
        other = copy.copy(self)
        vars(other).update(previous=previous, starts=starts or {}, growth=growth)
        vars(other).pop("started", None)
        return other

    @cached_property
    def started(self) -> Mask:
        """Which problems have previous coefficients."""
        if self.previous is None:
            return np.zeros(len(self), bool)
        return np.diff(self.previous.indptr) > 0

    @cached_property
    def _paying(self) -> np.ndarray:
        return np.flatnonzero(self.costs)

    @cached_property
    def by_class(self) -> Indices:
        """The rows that cost something, sorted by class."""
        return self._paying[np.argsort(self.targets[self._paying], kind="stable")]

    @cached_property
    def counts(self) -> Indices:
        """Of each class there."""
        return np.bincount(self.targets[self._paying], minlength=self.classes)

    @cached_property
    def class_starts(self) -> Indices:
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def _ranks(self) -> Indices:
        """Each row's place in ``by_class``."""
        ranks = np.zeros(len(self.costs), np.intp)
        ranks[self.by_class] = np.arange(len(self.by_class))
        return ranks

    @cached_property
    def sides(self) -> tuple[Indices, Indices]:
        """The positive and the negative rows of each problem, counted."""
        if self.dichotomies is None:
            return np.array([len(self._paying)]), np.zeros(1, np.intp)
        positive, negative = self.counts[self.dichotomies.T]
        return positive, negative if self.paired else len(self._paying) - positive

    @cached_property
    def sizes(self) -> Indices:
        return np.add(*self.sides)

    @cached_property
    def two_sided(self) -> Mask:
        """Which problems are classifications with rows on both sides."""
        return np.minimum(*self.sides) > 0

    @cached_property
    def side_costs(self) -> tuple[Floats, Floats]:
        """Of the positive and the negative rows of each classification, summed."""
        totals = np.bincount(self.targets, self.costs, self.classes)
        positive, negative = totals[self.dichotomies_at(np.arange(len(self))).T]
        return positive, negative if self.paired else totals.sum() - positive

    @cached_property
    def masses(self) -> Floats:
        """Each problem's 1-norm, or zero where that is free. A fold may allow less than ``nu``."""
        if not self.nu or self.dichotomies is None:
            return np.full(len(self), self.nu and self.nu * self.costs.sum())
        return np.minimum(self.nu * np.add(*self.side_costs), 2 * np.minimum(*self.side_costs))

    def widened(self, coef: sp.csr_matrix, intercepts: Floats) -> tuple[sp.csr_matrix, Floats]:
        """Where ``nu`` is out of reach, one side is all at its bounds, and any wider margin is optimal.

        It is widened by the share of ``nu`` that is missing, so the heavier side gains ground.
        """
        if not self.nu or self.dichotomies is None:
            return coef, intercepts
        positive, negative = self.side_costs
        shares = np.where(
            self.two_sided, self.masses / (self.nu * (positive + negative) + 1e-300), 1
        )
        shifts = np.sign(positive - negative) * (1 - shares)
        return sp.csr_matrix(sp.diags(shares) @ coef), shares * intercepts + shifts

    def _classification(self, positive: Mask, costs: Floats) -> Problem:
        problem = Problem.classification(positive, costs)
        return replace(problem, target=np.zeros(len(costs))) if self.nu else problem

    def rows(self, k: int) -> np.ndarray:
        if not self.paired:
            return self._paying
        classes = self.dichotomies_at(k)
        rows = self.by_class[ranges(self.class_starts[classes], self.counts[classes])]
        return np.sort(rows, kind="stable")

    def in_turn(self, numbers: Indices) -> tuple[Indices, Indices, Problem, Floats]:
        """Classifications end to end: their rows by class, their edges, and feasible starts."""
        classes, sizes = self.dichotomies_at(numbers), self.sizes[numbers]
        firsts, lengths = self.class_starts[classes], self.counts[classes]
        if not self.paired:
            firsts, lengths = 0 * firsts, np.outer(sizes, [1, 0])
        rows = self.by_class[ranges(firsts.ravel(), lengths.ravel())]
        edges, coef = np.append(0, np.cumsum(sizes)), np.zeros(len(rows))
        positive = self.targets[rows] == np.repeat(classes[:, 0], sizes)
        problems = self._classification(positive, self.costs[rows])
        if self.previous is None:
            return rows, edges, problems, coef
        given = self.previous[numbers].tocoo()
        second = self.paired & (self.targets[given.col] != classes[given.row, 0])
        side = second.astype(np.intp)
        within = self._ranks[given.col] - firsts[given.row, side]
        present = (self.costs[given.col] > 0) & (within >= 0) & (within < lengths[given.row, side])
        places = edges[given.row] + side * lengths[given.row, 0] + within
        if self.nu:  # its solver scales a start
            coef[places[present]] = given.data[present]
            return rows, edges, problems, coef
        terms = given.row[present], given.col[present], given.data[present]
        coef[places[present]] = self._grown(*terms, len(numbers))[0]
        return rows, edges, problems, _balanced(coef.clip(problems.low, problems.high), edges)

    def problem(self, k: int, rows: np.ndarray) -> Problem:
        chosen = slice(None) if len(rows) == len(self.costs) else rows
        targets, costs = self.targets[chosen], self.costs[chosen]
        if self.one_class:
            return Problem.one_class(costs, self.nu)
        if self.dichotomies is None:
            problem = Problem.regression(targets, costs, self.epsilon)
        else:
            problem = self._classification(targets == self.dichotomies[k, 0], costs)
        return replace(problem, mass=float(self.masses[k])) if self.nu else problem

    def _grown(
        self, owners: Indices, support: Indices, coef: Floats, count: int
    ) -> tuple[Floats, Floats]:
        """The coefficients of ``count`` problems at the present ``C``, and each problem's factor.

        If most were at a bound, they all grow with ``C``, since such rows mostly stay there.
        """
        bounds = self.costs[support]
        bound = np.abs(coef) * self.growth >= bounds * (1 - 1e-12)
        grows = (self.growth < 1) | (np.bincount(owners, 2.0 * bound - 1, count) > 0)
        grown = np.where(bound, np.copysign(bounds, coef), self.growth * coef)
        return np.where(grows[owners], grown, coef), np.where(grows, self.growth, 1.0)

    def start(self, k: int, rows: np.ndarray, problem: Problem) -> Known:
        """Feasible coefficients and their residual, each None where it is not known."""
        if (given := self.starts.get(k)) is None:
            if self.previous is None:
                return None, None
            own = slice(*self.previous.indptr[k : k + 2])
            given = Start(self.previous.indices[own], self.previous.data[own])
        places = np.minimum(np.searchsorted(rows, given.support), len(rows) - 1)
        present = rows[places] == given.support
        places, coef = places[present], np.zeros(len(rows))
        coef[places], (factor,) = self._grown(0 * places, rows[places], given.coef[present], 1)
        if problem.homogeneous:
            coef[places] = given.coef[present]
        if not coef.any():
            return None, None
        residual = (
            None if given.fitted is None or self.nu else problem.target - factor * given.fitted
        )
        return problem.feasible(coef), residual


def _balanced(coef: Floats, edges: Indices) -> Floats:
    """With the heavier side of each classification scaled down, so that it sums to zero."""
    excess, mass = (np.add.reduceat(terms, edges[:-1]) for terms in (coef, np.abs(coef)))
    excess[np.abs(excess) <= 1e-13 * mass] = 0
    kept = np.divide(mass - abs(excess), mass + abs(excess), np.ones(len(mass)), where=mass > 0)
    heavy = coef * np.repeat(excess, np.diff(edges)) > 0
    return np.where(heavy, coef * np.repeat(kept.clip(0), np.diff(edges)), coef)
