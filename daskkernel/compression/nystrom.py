"""Nystrom features: the kernel against landmark rows, whitened by the kernel among them."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import scipy.sparse as sp

from daskkernel.kernels.points import Points, count
from daskkernel.kernels.tile import Tile
from daskkernel.matrix.local import threaded_block
from daskkernel.matrix.operator import KernelOperator
from daskkernel.native.arrays import beside, namespace, to_host
from daskkernel.native.cached import Cached
from daskkernel.native.lapack import invert_upper, pivoted_cholesky, times_upper
from daskkernel.native.threads import interruptible, matmul, slices
from daskkernel.native.types import Floats

_LEAST_DRAW = 48  # candidates that are drawn at once, at least
_CANDIDATES_PER_LANDMARK = 3
_LEAST_CANDIDATES, _RUN = 3000, 512


def _draw_pivots(
    tile: Tile, sample: Points, most: int, tol: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """Randomly pivoted Cholesky, a block at a time: the pivots, their triangle, and what is left.

    Rows are drawn by the part of them that is not yet explained. That follows the density of the
    data, where the greedy choice would spend its rank on outliers, and never picks a duplicate.
    """
    size, left = count(sample), np.maximum(tile.diagonal(sample), 0)
    trace, noise = left.sum() or 1.0, 20 * tile.error
    factor = namespace(sample.values).empty((most, size))
    pivots = np.zeros(0, np.intp)
    while len(pivots) < most and left.sum() > tol * trace and left.max() > noise:
        rank, chances = len(pivots), np.where(left > noise, left, 0)
        drawn = np.unique(rng.choice(size, max(_LEAST_DRAW, rank // 3), p=chances / chances.sum()))
        block = threaded_block(tile, sample.take(drawn), sample)
        block = block - matmul(factor[:rank, drawn].T, factor[:rank])
        order, upper = pivoted_cholesky(to_host(block[:, drawn]), max(noise, tol * trace / size))
        kept = order[: min(len(upper), most - rank)]
        whitener = beside(block, invert_upper(upper[: len(kept), : len(kept)]))
        new = factor[rank : rank + len(kept)] = matmul(whitener.T, block[kept])
        left = np.maximum(left - to_host(np.einsum("ij,ij->j", new, new)), 0)
        if len(kept) == len(upper):
            left[drawn] = 0
        pivots = np.append(pivots, drawn[kept])
    return pivots, factor[: len(pivots), pivots], float(left.sum() / trace)


def _landmarks_among(
    tile: Tile, points: Points, rows: np.ndarray, most: int, tol: float, rng: np.random.Generator
) -> "NystromMap":
    pivots, upper, error = _draw_pivots(tile, points, most, tol, rng)
    whitener = np.ascontiguousarray(to_host(invert_upper(upper)), tile.dtype)
    if len(pivots) == 0:  # the kernel is zero here, or negative
        pivots, whitener = np.zeros(1, np.intp), np.zeros((1, 1), tile.dtype)
    landmarks: Any = tile.as_columns(points.take(pivots))
    return NystromMap(tile, rows[pivots], landmarks._make(map(to_host, landmarks)), whitener, error)


def _nearest_sums(block: Floats, tile: Tile, landmarks: Points) -> Floats:
    """For each landmark, the sum of the rows that are nearest to it, and then their number."""
    runs = interruptible(slices(len(block), _RUN))
    nearest = [tile.block(tile.pack(block[run]), landmarks).argmax(axis=1) for run in runs]
    places = np.concatenate(nearest), np.arange(len(block))
    members = sp.csr_matrix((np.ones(len(block)), places), shape=(count(landmarks), len(block)))
    return np.column_stack([members @ block, np.diff(members.indptr)])


def _whitened(tile: Tile, rows: Floats) -> dict[str, Any]:
    points = tile.pack(rows)
    order, upper = pivoted_cholesky(threaded_block(tile, points, points), 100 * tile.error)
    whitener = invert_upper(np.ascontiguousarray(upper[:, : len(upper)]))
    return {"landmarks": tile.as_columns(points.take(order[: len(upper)])), "whitener": whitener}


@dataclass(frozen=True, eq=False)
class NystromMap(Cached):
    tile: Tile
    rows: np.ndarray  # of the landmarks
    landmarks: Any
    whitener: np.ndarray  # (rank, rank)
    error: float  # the share of the candidates' trace that the features leave out
    name = "nystrom"

    @classmethod
    def choose(
        cls, operator: KernelOperator, most: int, tol: float, rng: np.random.Generator
    ) -> "NystromMap":
        """At most ``most`` landmarks, and no more than leave out ``tol`` of the trace."""
        wanted = max(_LEAST_CANDIDATES, _CANDIDATES_PER_LANDMARK * most)
        room = operator.budget.task * operator.budget.threads
        affordable = int(room / (8 * most + 2 * operator.tile.row_bytes))
        size = min(len(operator), wanted, max(affordable, most))
        candidates = np.sort(rng.choice(len(operator), size, replace=False))
        points = operator.points_at(candidates).joined()
        call = operator.tile, points, candidates, min(most, size), tol, rng
        return operator.executor.alone("choose-landmarks", _landmarks_among, *call)

    def recentred(self, operator: KernelOperator) -> "NystromMap":
        """With each landmark moved to the mean of its nearest rows, where it is no longer a row.

        That one step of k-means saves a quarter of the products that it preconditions.
        """
        tile, shared = self.tile, operator.executor.share(self.landmarks)
        dense = tile.kernel.stationary and not sp.issparse(operator.rows.take(slice(0, 1)).fetch())
        if not dense or tile.device != "cpu":
            return self
        calls = [(block, tile, shared) for block in operator.rows.blocks]
        sums = reduce(np.add, operator.executor.map("recentre-landmarks", _nearest_sums, calls))
        means = sums[sums[:, -1] > 0, :-1] / sums[sums[:, -1] > 0, -1:]
        return replace(self, **operator.executor.alone("whiten-landmarks", _whitened, tile, means))

    @property
    def rank(self) -> int:
        return len(self.whitener)

    @cached_property
    def _resident(self) -> tuple[Any, Any]:
        """The fields themselves travel through the client, which may have no GPU."""
        landmarks = self.landmarks._make(map(self.tile.resident, self.landmarks))
        return landmarks, self.tile.resident(self.whitener)

    def features(self, points: Points) -> np.ndarray:
        landmarks, whitener = self._resident
        return times_upper(self.tile.resident_block(points, landmarks), whitener)
