"""One-vs-one classification: the decisions of all pairs of classes, and the vote among them.

Pairs are in LIBSVM's order, (0, 1), (0, 2), ..., (1, 2), ...; a positive decision is for the first.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from operator import iadd

import numpy as np

from daskkernel.kernels.points import Points, count
from daskkernel.kernels.tile import Tile
from daskkernel.models.expansion import Expansion
from daskkernel.native.jit import compiled, inlined
from daskkernel.native.types import Floats, Indices, Matrix

_FEW_QUERIES = 8  # for which a call for each class costs more than the entries


@dataclass(frozen=True, eq=False)
class PairExpansion(Expansion):
    """Each support vector is evaluated once, for all the pairs that its class is in.

    The rows are sorted by class. Column ``m`` of a row's weights is for the pair of its class with
    the ``m``-th of the other classes. Each column is contiguous.
    """

    sizes: np.ndarray  # rows of each class

    @cached_property
    def table(self) -> Floats:
        """The weights, of shape (classes - 1, terms)."""
        return np.ascontiguousarray(self.weights.T)

    @cached_property
    def mass(self) -> float:
        """A pair's weights are one column of each of its two classes."""
        return 2 * max(
            float(np.abs(self.weights[first:last]).sum(axis=0).max())
            for first, last in pairwise(np.cumsum([0, *self.sizes]).tolist())
        )

    def __call__(self, block: Matrix) -> np.ndarray:
        queries, edges = self.tile.pack(block), np.cumsum([0, *self.sizes])
        parts = (
            pair_values(
                self.tile, queries, own, self.table.T[run], np.diff(edges.clip(run.start, run.stop))
            )
            for run, own in self.terms()
        )
        return reduce(iadd, parts)


def pair_values(
    tile: Tile, queries: Points, points: Points, weights: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """The value of each pair's function, of shape (queries, pairs)."""
    if count(queries) <= _FEW_QUERIES:
        table, edges = np.ascontiguousarray(weights.T), np.append(0, np.cumsum(sizes))
        return _all_pairs(tile.block(queries, points), table, edges)
    sums = np.empty((len(sizes), count(queries), len(sizes) - 1))
    for k, ends in enumerate(pairwise(np.cumsum([0, *sizes]).tolist())):
        sums[k] = tile.product(queries, points.take(slice(*ends)), weights[slice(*ends)])
    return _add_sides(sums)


@compiled(reordering=True, borrowing=True)
def pair_sums(
    entries: Floats, table: Floats, edges: Indices, first: int, second: int
) -> tuple[float, float]:
    """A pair's value, from one query's entries; and the 1-norm of its weights."""
    value = mass = 0.0
    for own, other in (first, second - 1), (second, first):
        for j in range(np.uint64(edges[own]), np.uint64(edges[own + 1])):
            value += entries[j] * table[np.uint64(other), j]
            mass += abs(table[np.uint64(other), j])
    return value, mass


@compiled
def _all_pairs(block: Floats, table: Floats, edges: Indices) -> Floats:
    classes, pair = len(edges) - 1, 0
    values = np.empty((len(block), classes * (classes - 1) // 2))
    for i in range(classes):
        for j in range(i + 1, classes):
            for row in range(len(block)):
                values[row, pair] = pair_sums(block[row], table, edges, i, j)[0]
            pair += 1
    return values


@inlined
def score(votes: float, confidence: float) -> float:
    """A class's votes, plus under a third of a vote for its summed confidence."""
    return votes + confidence / (3 * (abs(confidence) + 1))


@compiled
def _add_sides(sums: Floats) -> Floats:
    classes, rows = sums.shape[:2]
    decisions = np.empty((rows, classes * (classes - 1) // 2))
    for row in range(rows):
        pair = 0
        for i in range(classes):
            for j in range(i + 1, classes):
                decisions[row, pair] = sums[i, row, j - 1] + sums[j, row, i]
                pair += 1
    return decisions


@compiled
def tally(decisions: Floats, classes: int) -> Floats:
    """Each class's score."""
    scores = np.empty((len(decisions), classes))
    for row in range(len(decisions)):
        votes = np.zeros(classes)
        confidence = np.zeros(classes)
        pair = 0
        for i in range(classes):
            for j in range(i + 1, classes):
                decision = decisions[row, pair]
                votes[i if decision >= 0 else j] += 1
                confidence[i] += decision
                confidence[j] -= decision
                pair += 1
        for i in range(classes):
            scores[row, i] = score(votes[i], confidence[i])
    return scores


@compiled
def least_margins(decisions: np.ndarray, classes: int) -> np.ndarray:
    """For each row, the least margin of the class that wins all its pairs; negative if none does."""
    margins = np.empty(len(decisions))
    for row in range(len(decisions)):
        least = np.full(classes, np.inf)
        pair = 0
        for i in range(classes):
            for j in range(i + 1, classes):
                least[i] = min(least[i], decisions[row, pair])
                least[j] = min(least[j], -decisions[row, pair])
                pair += 1
        margins[row] = max(least)
    return margins
