"""The kernel for many pairs of classes, a tile at a time.

A pair needs the entries within each of its classes, and those between the two. The first are kept
for all the pairs of a cell. The second serve one pair only, so their tile is dropped after use.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from daskkernel.kernels.on_demand import Source, Tiled
from daskkernel.matrix.operator import KernelOperator
from daskkernel.native import costs
from daskkernel.native.arrays import ranges
from daskkernel.native.buffers import buffer
from daskkernel.native.types import Floats, Indices
from daskkernel.training.svm.formulation import Formulation

Supply = tuple[Source, Indices, Indices]  # with each row's number in it, and the problems it serves
_POINT_COPIES = 3  # as taken from their blocks, joined, and sorted by class


def _by_key(numbers: Indices, keys: Indices) -> list[Indices]:
    order = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")
    return np.split(numbers[order], 1 + np.flatnonzero(np.diff(keys[order])))


def _involved(problems: Formulation, pairs: Indices) -> Indices:
    """The rows of each class, or zero if it is in none of those pairs."""
    used = np.zeros(problems.classes, bool)
    used[problems.dichotomies_at(pairs)] = True
    return problems.counts * used


def cells(
    problems: Formulation, pairs: Indices, loads: Floats | Indices, groups: int
) -> list[Indices]:
    """The pairs between each two of some groups of classes, which have about equal loads."""
    groups = min(groups, problems.classes)
    group = ((np.cumsum(loads) - loads / 2) * (groups / (loads.sum() + 1))).astype(np.intp)
    first, second = group[problems.dichotomies_at(pairs)].T
    return _by_key(pairs, first * groups + second)


def entries_between(problems: Formulation, pairs: Indices) -> float:
    """The most that their tiles hold."""
    first, second = problems.dichotomies_at(pairs).T
    return math.prod(float(problems.counts[np.unique(side)].sum()) for side in (first, second))


def class_tiles(
    operator: KernelOperator, problems: Formulation, pairs: Indices
) -> Iterator[Supply]:
    """For a task's operator. Each supply is valid until the next."""
    counts, tile = _involved(problems, pairs), operator.tile
    nbytes = counts * (_POINT_COPIES * tile.row_bytes + counts * tile.dtype.itemsize)
    groups = 1 + int(2 * nbytes.sum() / operator.budget.blocks)
    for cell in cells(problems, pairs, nbytes, groups):
        yield from _cell_tiles(operator, problems, cell)


def _cell_tiles(
    operator: KernelOperator, problems: Formulation, pairs: Indices
) -> Iterator[Supply]:
    counts, tile = _involved(problems, pairs), operator.tile
    edges = np.append(0, np.cumsum(counts))
    rows = problems.by_class[ranges(problems.class_starts, counts)]
    ascending = np.sort(rows)
    points = operator.points_at(ascending).fetch().take(ascending.searchsorted(rows))
    numbers = np.empty(len(operator), np.intp)
    numbers[rows] = np.arange(len(rows))

    starts = np.append(0, np.cumsum(np.repeat(counts, counts)))
    within = np.empty(starts[-1], tile.dtype)
    for first, last in pairwise(np.unique(edges).tolist()):
        own = points.take(slice(first, last))
        tile.fill(own, own, within[starts[first] : starts[last]].reshape(last - first, -1))

    edge = min(costs.BLOCK_EDGE, math.isqrt(int(operator.budget.task / tile.dtype.itemsize)) // 2)
    run = np.unique(edges[:-1] // edge, return_inverse=True)[1]
    first, second = run[problems.dichotomies_at(pairs)].T
    for own_pairs in _by_key(pairs, first * (run[-1] + 1) + second):
        classes = problems.dichotomies_at(own_pairs)
        (top, left), (bottom, right) = edges[classes.min(axis=0)], edges[classes.max(axis=0) + 1]
        between = buffer("between", (bottom - top, right - left), tile.dtype)
        tile.fill(points.take(slice(top, bottom)), points.take(slice(left, right)), between)
        yield Tiled(within, starts, between, top, left), numbers, own_pairs
