"""Choosing one node's skeleton: an interpolative decomposition of its rows against the outside."""

import math
from typing import NamedTuple

import numpy as np

from daskkernel.compression.hss.field import Field
from daskkernel.compression.hss.nodes import Node
from daskkernel.kernels.points import Points, concatenate, count
from daskkernel.kernels.tile import Tile
from daskkernel.native.jit import compiled
from daskkernel.native.lapack import pivoted_cholesky, solve_upper
from daskkernel.native.threads import interruptible, matmul, slices
from daskkernel.native.types import Floats, Indices

_GRAM_RESOLUTION = 3e-15  # of a squared residual, relative to the trace; under it, two are needed
_FIRST_STAGE = 1e-8  # of the trace, that the first of those two leaves to the second
_LEAST_WIDTH = 16  # that a node is sampled for, however few its rows or proxies
_RUN = 512  # outside points that are evaluated at once


class Recipe(NamedTuple):
    tile: Tile
    allowed: float  # squared error for each row, at each level
    oversampling: int  # outside points that are evaluated for each independent active row
    most_rank: int
    row_bytes: float  # that one level may take for each row
    seed: int


class Skeleton(NamedTuple):
    """What a node passes to its parent."""

    points: Points
    weights: np.ndarray  # how much an error at each point grows on the way down to the rows
    leaves: slice
    size: int  # rows under the node
    capped: bool  # here or below, a rank was cut short


@compiled
def _fold(block: Floats, gains: Floats, buckets: Indices, sketch: Floats) -> None:
    for i in range(len(block)):
        for copy in range(2):
            target, gain = sketch[buckets[i, copy]], gains[i, copy]
            for j in range(block.shape[1]):
                target[j] += gain * block[i, j]


def _sketch(
    tile: Tile, active: Points, outside: Points, weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The weighted block, folded with random signs into about twice as many rows as columns.

    Folding costs no more than evaluating, so far more outside points are seen than a Gram matrix
    of the unfolded block could afford.
    """
    height, width = 2 * count(active) + 32, count(active)
    if len(weights) <= height:
        return tile.block(active, outside).T * weights[:, None]
    sketch = np.zeros((height, width))
    places = np.arange(len(weights))
    buckets = np.column_stack([places, rng.permutation(places)]) % height
    gains = (2 * rng.integers(0, 2, buckets.shape) - 1) * (weights / math.sqrt(2))[:, None]
    gains[buckets[:, 0] == buckets[:, 1]] *= (math.sqrt(2), 0)
    for run in interruptible(slices(len(weights), _RUN)):
        _fold(tile.block(outside.take(run), active), gains[run], buckets[run], sketch)
    return sketch


def _pivoted_triangle(sketch: np.ndarray, allowed: float) -> tuple[np.ndarray, np.ndarray]:
    """The order and triangle of a pivoted QR, down to a squared residual of ``allowed``.

    A Gram matrix is several times faster, but resolves only half the digits. Where more are
    needed, the leading columns are projected out, and the rest have a Gram matrix of their own.
    """
    gram, width = sketch.T @ sketch, max(sketch.shape[1], 1)
    if allowed >= _GRAM_RESOLUTION * (trace := np.trace(gram)):
        return pivoted_cholesky(gram, allowed / width)
    order, upper = pivoted_cholesky(gram, _FIRST_STAGE * trace / width)
    rank, sketch = len(upper), sketch.take(order, axis=1)
    transfer = solve_upper(upper[:, :rank], upper[:, rank:])
    rest = sketch[:, rank:] - matmul(sketch[:, :rank], transfer)
    later, corner = pivoted_cholesky(rest.T @ rest, allowed / width)
    columns = np.concatenate([np.arange(rank), rank + later])
    return order[columns], np.vstack([upper[:, columns], np.pad(corner, ((0, 0), (rank, 0)))])


def _compress(
    recipe: Recipe, field: Field, active: Skeleton, block: np.ndarray
) -> tuple[Node, Skeleton]:
    rng = np.random.default_rng((recipe.seed, active.leaves.start, active.leaves.stop))
    allowed = recipe.allowed * active.size
    # All the entries under this add up to a hundredth of the allowed error at most.
    negligible = math.sqrt(recipe.allowed / (100 * field.weights @ field.weights))
    independent = min(len(active.weights), field.counts[active.leaves].sum())
    most = recipe.oversampling * max(independent, _LEAST_WIDTH)
    outside, weights = field.sample(recipe.tile, active.leaves, most, negligible, rng)
    sketch = _sketch(recipe.tile, active.points, outside, weights, rng)
    sketch *= active.weights
    order, upper = _pivoted_triangle(sketch, allowed)

    left_out = np.cumsum(np.vecdot(upper, upper)[::-1])
    wanted = int(np.count_nonzero(left_out > allowed))
    storable = int(math.sqrt(recipe.row_bytes * active.size / 16))  # two float64 squares of it
    rank = min(wanted, recipe.most_rank, storable)
    kept, dropped = active.weights[order[:rank]], active.weights[order[rank:]]
    weighted = solve_upper(upper[:rank, :rank], upper[:rank, rank:])
    skeleton = active._replace(
        points=active.points.take(order[:rank]),
        weights=kept * np.sqrt(1 + np.vecdot(weighted, weighted)),
        capped=active.capped or rank < wanted,
    )
    return Node(order, weighted * kept[:, None] / dropped, block), skeleton


def compress_leaf(recipe: Recipe, field: Field, leaf: Points, number: int) -> tuple[Node, Skeleton]:
    active = Skeleton(leaf, np.ones(count(leaf)), slice(number, number + 1), count(leaf), False)
    return _compress(recipe, field, active, recipe.tile.block(leaf, leaf))


def compress_parent(
    recipe: Recipe, field: Field, left: Skeleton, right: Skeleton
) -> tuple[Node, Skeleton]:
    active = Skeleton(
        concatenate([left.points, right.points]),
        np.concatenate([left.weights, right.weights]),
        slice(left.leaves.start, right.leaves.stop),
        left.size + right.size,
        left.capped or right.capped,
    )
    return _compress(recipe, field, active, recipe.tile.block(left.points, right.points))
