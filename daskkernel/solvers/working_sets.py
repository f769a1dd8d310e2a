"""Which rows SMO works on next.

A working set is the neighbourhood of the worst violators. The directions in which the objective is
flattest are differences between near rows, and a block of neighbours settles them all at once:
where thousands of rows are free, this needs a quarter of the steps that the violators alone do.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from daskkernel.native import costs
from daskkernel.native.types import Floats, Indices
from daskkernel.solvers.optimality import NEAR, Survey, best_rows

WORKING_SET = 1024  # rows, where SMO takes many steps: its block then stays in the L3 cache
_EASY = 2  # steps for each row that moves; with fewer, SMO is cheap and a larger set is better
_WHOLE = 1.6  # working sets; a problem up to that size is solved as one
_LEAST_PASS = 64  # columns that cost as much as the other work of a set on each row
_FRUITFUL = 0.3  # share of a working set that moves if neighbours are a good choice
_VIOLATORS = 0.4  # share that goes to the worst violators if they are not
# Scores: a violator outranks a free row, that any nearness, and nearness any urgency.
_VIOLATOR, _FREE, _URGENCY = 8, 4, np.float32(1e-6)

Result = TypeVar("Result")


class Columns(Protocol):
    def times(self, columns: Indices, weights: Floats, rows: Indices | None = None) -> Floats:
        """``K[rows][:, columns] @ weights``."""


class LocalOperator(Columns, Protocol):
    @property
    def entry_cost(self) -> float: ...

    @property
    def largest_set(self) -> int:
        """The most rows that a working set should grow to."""

    @property
    def slots(self) -> int:
        """The threads, on all machines, that can each solve a block."""

    def __len__(self) -> int: ...

    def take(self, rows: np.ndarray) -> "LocalOperator": ...

    def block(self, rows: np.ndarray, width: int) -> np.ndarray:
        """``K[rows][:, rows]``, padded with zeros to ``width`` columns."""

    def nearness(self, seeds: np.ndarray) -> np.ndarray:
        """A non-negative score that is highest for the rows most like the seeds."""


class Divisible(LocalOperator, Protocol):
    """An operator with several slots."""

    @property
    def computed_share(self) -> float:
        """Of the time that all entries would take, what a large product does."""

    def each(
        self, function: Callable[..., Result], calls: Sequence[Sequence[object]]
    ) -> list[Result]:
        """``function(kernel, *call)`` for all calls at once; that kernel is this with one slot."""

    def split(self, rows: Indices, count: int, rng: np.random.Generator) -> list[Indices]:
        """Compact blocks of equal size, or none if blocks would not pay."""


class Effort(NamedTuple):
    """Of one working set."""

    moved: int  # rows
    steps: int


def _size(kernel: LocalOperator, last: Effort) -> int:
    """A block should cost no more than the rest of its set, and SMO's steps grow costlier with it."""
    balanced = math.sqrt(_LEAST_PASS * len(kernel) + costs.SET_OVERHEAD / kernel.entry_cost)
    wanted = max(balanced, 3 * last.moved)
    easy = last.steps < _EASY * last.moved
    size = int(min(wanted, max(WORKING_SET, kernel.largest_set * easy)))
    return len(kernel) if len(kernel) <= _WHOLE * size else size


def working_set(kernel: LocalOperator, state: Survey, last: Effort | None) -> np.ndarray:
    """Increasing positions."""
    last = last or Effort(min(len(kernel) // 16, WORKING_SET), 0)  # a guess
    if (size := _size(kernel, last)) == len(kernel):
        return np.arange(size)
    seeds = np.sort([state.rising[0], state.falling[0]])
    # Where the seeds have too few neighbours, violators fill the set.
    urgency = state.violation / np.float32(state.gap) + np.float32(NEAR / 2)
    scores = kernel.nearness(seeds).astype(np.float32) + _URGENCY * urgency
    scores = np.where(urgency > 0, scores, urgency)
    # With costly entries, each row that moves in vain costs a whole row of the kernel.
    thrifty = kernel.entry_cost > costs.COSTLY_ENTRY and state.free.sum() < 2 * WORKING_SET
    if thrifty or last.moved < _FRUITFUL * size:
        # In many dimensions a few central rows are everyone's neighbours, and they stay put.
        scores[state.free] += _FREE
        cut = len(scores) - int(_VIOLATORS * size)
        scores[state.violation > max(0, np.partition(state.violation, cut)[cut])] = _VIOLATOR
    return best_rows(scores, size, state)
