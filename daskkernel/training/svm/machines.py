"""The solutions of all of a model's problems, in flat arrays: there may be a million of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from daskkernel.native.arrays import ranges
from daskkernel.native.types import Floats, Indices
from daskkernel.solvers.control import CONVERGED, MAX_TIME
from daskkernel.training.route import Route
from daskkernel.training.svm.formulation import Formulation, Start
from daskkernel.training.svm.machine import ONE_SIDED, Machine


class Terms(NamedTuple):
    """The non-zero coefficients of some problems, end to end."""

    numbers: Indices
    lengths: Indices
    support: Indices
    coef: Floats


def coefficient_matrix(parts: Sequence[Terms], shape: tuple[int, int]) -> sp.csr_matrix:
    """Of shape (problems, rows). No problem is in two of the parts."""
    ends = np.zeros(shape[0] + 1, np.int64)
    for part in parts:
        ends[part.numbers + 1] = part.lengths
    ends = np.cumsum(ends)
    coef, support = np.empty(ends[-1]), np.empty(ends[-1], np.int32)
    for part in parts:
        places = ranges(ends[part.numbers], part.lengths)
        coef[places], support[places] = part.coef, part.support
    return sp.csr_matrix((coef, support, ends), shape=shape)


class Batch(NamedTuple):
    """Problems that took one route, and stopped for one reason."""

    numbers: Indices
    lengths: Indices
    intercepts: Floats
    iterations: Indices
    joined: Machine  # their terms end to end, their summed objective, and their worst figures

    @classmethod
    def of(cls, k: int, machine: Machine) -> "Batch":
        own = k, len(machine.support), machine.intercept, machine.iterations
        return cls._make([*(np.array([figure]) for figure in own), machine])

    @classmethod
    def one_sided(cls, problems: Formulation, route: Route) -> "Batch":
        """The classifications in which a side has no rows, so that the other wins everywhere."""
        numbers = np.flatnonzero(~problems.two_sided)
        positive, negative = (np.sign(side[numbers]) for side in problems.sides)
        joined = Machine(numbers[:0], np.zeros(0), 0.0, CONVERGED, 0, 0.0, 0.0, 0.0, route)
        return cls(numbers, 0 * numbers, ONE_SIDED * (positive - negative), 0 * numbers, joined)

    @classmethod
    def untouched(cls, numbers: Indices, route: Route) -> "Batch":
        """Classifications that there was no time to begin, with the figures of a zero function."""
        joined = Machine(numbers[:0], np.zeros(0), 0.0, MAX_TIME, 0, 0.0, 1.0, 2.0, route)
        return cls(numbers, 0 * numbers, np.zeros(len(numbers)), 0 * numbers, joined)

    @property
    def terms(self) -> Terms:
        return Terms(self.numbers, self.lengths, self.joined.support, self.joined.coef)


class Machines:
    """It fills up as the problems are solved."""

    def __init__(self, problems: Formulation) -> None:
        self.batches: list[Batch] = []
        self.shape = len(problems), len(problems.costs)
        self.solved = np.zeros(len(problems), bool)
        self.intercepts = np.zeros(len(problems))
        self.iterations = np.zeros(len(problems), np.int64)
        self.count = self.terms = 0  # of the solved problems

    def add(self, batch: Batch) -> None:
        if len(numbers := batch.numbers):
            self.batches.append(batch)
            self.solved[numbers] = True
            self.intercepts[numbers], self.iterations[numbers] = batch.intercepts, batch.iterations
            self.count += len(numbers)
            self.terms += len(batch.joined.coef)

    @property
    def joined(self) -> list[Machine]:
        return [batch.joined for batch in self.batches]

    def coefficients(self, *others: Terms) -> sp.csr_matrix:
        """Of shape (problems, rows), with ``others`` for problems that are not solved."""
        return coefficient_matrix([*(batch.terms for batch in self.batches), *others], self.shape)

    def weights(self) -> dict[int, Floats]:
        """On the columns, for the problems whose solver found them itself."""
        found = ((int(batch.numbers[0]), batch.joined.weights) for batch in self.batches)
        return {k: weights for k, weights in found if weights is not None}

    def starts(self) -> dict[int, Start]:
        """For the problems of which more than the coefficients is kept."""
        kept = (batch for batch in self.batches if batch.joined.fitted is not None)
        return {int(batch.numbers[0]): batch.joined.as_start() for batch in kept}
