"""What a node sees of the rows outside it: a weighted sample of every other leaf's proxies.

A leaf's proxies are the pivots of a Cholesky factorization of its own block, so they include its
outliers, which a plain sample of rows would miss. Each is weighted by the rows it stands for.
"""

from typing import NamedTuple

import numpy as np

from daskkernel.kernels import points
from daskkernel.kernels.ordering import bounding_boxes
from daskkernel.kernels.points import Points
from daskkernel.kernels.spatial import DifferenceTile
from daskkernel.kernels.tile import Tile
from daskkernel.native.lapack import pivoted_cholesky, solve_upper

_MOST_EXPONENT = 200  # so that no closeness underflows
_RESCALINGS = 6  # each hands on what the chances that were capped at one could not take


def _chances(closeness: np.ndarray, counts: np.ndarray, most: int) -> np.ndarray:
    """For each leaf, that one of its proxies is drawn; about ``most`` are, in all."""
    if counts.sum() <= most:
        return np.ones(len(counts))
    chances = np.sqrt(closeness)
    for _ in range(_RESCALINGS):
        chances = np.minimum(1, chances * most / (chances @ counts))
    return chances


class Field(NamedTuple):
    points: Points
    weights: np.ndarray
    counts: np.ndarray  # proxies of each leaf
    boxes: np.ndarray  # (leaves, 2, features); no features for a tile without a geometry

    @classmethod
    def of_leaf(cls, tile: Tile, leaf: Points, tol: float) -> "Field":
        size = points.count(leaf)
        chosen, weights = np.arange(size), np.ones(size)
        if tile.kernel.stationary:
            order, upper = pivoted_cholesky(tile.block(leaf, leaf), tol)
            chosen = order[: len(upper)]
            weights = np.linalg.norm(solve_upper(upper[:, : len(upper)], upper), axis=1)
        spatial = isinstance(tile, DifferenceTile)
        box = bounding_boxes(leaf.values, size) if spatial else np.zeros((1, 2, 0))
        return cls(tile.as_columns(leaf.take(chosen)), weights, np.array([len(chosen)]), box)

    @classmethod
    def join(cls, *fields: "Field") -> "Field":
        pieces, *rest = zip(*fields, strict=True)
        return cls(points.concatenate(pieces), *map(np.concatenate, rest))

    def _closeness(self, tile: Tile, leaves: slice) -> np.ndarray:
        """A bound on the kernel between each leaf and a node."""
        low = self.boxes[leaves, 0].min(axis=0)
        high = self.boxes[leaves, 1].max(axis=0)
        gaps = np.maximum(np.maximum(self.boxes[:, 0] - high, low - self.boxes[:, 1]), 0)
        halvings: np.ndarray = np.zeros(len(gaps))
        if isinstance(tile, DifferenceTile):
            halvings = tile.family.halvings(tile.family.metric.lengths(gaps))
        closeness = np.exp2(-np.minimum(halvings, _MOST_EXPONENT))
        closeness[leaves] = 0
        return closeness

    def sample(
        self, tile: Tile, leaves: slice, most: int, negligible: float, rng: np.random.Generator
    ) -> tuple[Points, np.ndarray]:
        """About ``most`` proxies from outside ``leaves``, the nearer the likelier, and their weights.

        The weights make every squared norm over them unbiased.
        """
        closeness = self._closeness(tile, leaves)
        near = np.flatnonzero(closeness > negligible)
        counts = self.counts[near]
        chances = _chances(closeness[near], counts, most)

        # Systematic sampling: each proxy is a stretch as long as its chance, and marks are 1 apart.
        ends = np.cumsum(chances * counts)
        marks = np.arange(rng.random(), ends[-1] if len(ends) else 0)
        drawn = np.minimum(ends.searchsorted(marks, "right"), len(near) - 1)
        from_end = np.ceil((ends[drawn] - marks) / chances[drawn]).clip(1, counts[drawn])
        chosen = np.cumsum(self.counts)[near[drawn]] - from_end.astype(np.intp)
        weights = self.weights[chosen] / np.sqrt(chances[drawn])
        shuffle = rng.permutation(len(chosen))
        return self.points.take(chosen[shuffle]), weights[shuffle]
