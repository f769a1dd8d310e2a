"""An approximate inverse of the centred kernel plus a shift: low rank, with exact leaf blocks.

``M = F F' + blockdiag(K - F F') + shift I``, with rows and columns scaled by the roots of the
weights. The factor catches the large eigenvalues, and the leaves the local detail that it misses.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from daskkernel.compression.low_rank import FeatureMap
from daskkernel.compression.two_pass import TwoPassMap
from daskkernel.kernels.points import Points
from daskkernel.kernels.tile import Tile
from daskkernel.matrix.operator import KernelOperator, basis_memory
from daskkernel.native.arrays import beside, namespace, to_host
from daskkernel.native.lapack import signed_root, times_upper
from daskkernel.native.threads import even_slices, interruptible, slices
from daskkernel.native.types import Matrix
from daskkernel.runtime.executor import defer

_GRAM_ROWS = 2048  # that are summed in the tile's precision


class Leaf(NamedTuple):
    root: np.ndarray  # the inverse of this leaf's block of M - F F' is root @ root.T
    features: np.ndarray  # root.T @ F

    @property
    def size(self) -> int:
        return len(self.root)

    def up(self, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        reduced = self.root.T @ beside(self.root, right.astype(self.root.dtype))
        return reduced, to_host(self.features.T @ reduced).astype(np.float64)

    def down(self, reduced: np.ndarray, reply: np.ndarray) -> np.ndarray:
        return self.root @ (reduced - self.features @ beside(reduced, reply.astype(reduced.dtype)))


def _leaves(
    points: Points,
    rows: Matrix | None,
    order: list[np.ndarray],
    roots: list[np.ndarray],
    tile: Tile,
    feature_map: FeatureMap,
    shift: float,
) -> tuple[list[Leaf], np.ndarray]:
    """``rows`` is None unless the features are random, and so made from the rows as given."""
    leaves = []
    gram = tile.resident(np.zeros((feature_map.rank, feature_map.rank)))
    for members, root in interruptible(zip(order, roots, strict=True)):
        own = points.take(members)
        source = own if rows is None else tile.resident(rows[members])
        features = feature_map.features(source).astype(tile.dtype, copy=False)
        block = tile.resident_block(own, own)
        if rows is None:  # random features can overshoot the kernel
            block -= features @ features.T
        if (root != 1).any():
            root = beside(block, root)
            block *= np.outer(root, root)
            features = features * root[:, None].astype(tile.dtype)
        block[namespace(block).diag_indices(len(block))] += shift
        factor = signed_root(block)[0]
        leaves.append(Leaf(factor, factor.T @ features))
    for run in interruptible(slices(len(leaves), max(1, _GRAM_ROWS // leaves[0].size))):
        stacked = np.concatenate([leaf.features for leaf in leaves[run]])
        gram += stacked.T @ stacked
    return leaves, to_host(gram)


def _diagonal(leaves: list[Leaf], core_root: np.ndarray) -> np.ndarray:
    parts, core_root = [], beside(leaves[0].root, core_root.astype(leaves[0].root.dtype))
    triangle = not np.tril(core_root, -1).any()
    for root, features in interruptible(leaves):
        turned = times_upper(features.copy(), core_root) if triangle else features @ core_root
        low_rank = root @ turned
        whole, lost = (np.einsum("ij,ij->i", factor, factor) for factor in (root, low_rank))
        parts.append(to_host(whole - lost))
    return np.concatenate(parts)


def _replies(core_root: np.ndarray, messages: list[np.ndarray]) -> list[np.ndarray]:
    total = beside(core_root, sum(messages))
    return [core_root @ (core_root.T @ total)] * len(messages)


@dataclass(frozen=True, eq=False)
class LeafFactor:
    """``M``, factored; each block is a list of leaves."""

    executor: Any
    tile: Tile
    feature_map: FeatureMap
    shift: float
    blocks: list[Any]
    members: list[np.ndarray]
    gram: np.ndarray
    leaves: int = 0

    @classmethod
    def empty(cls, tile: Tile, feature_map: FeatureMap, shift: float) -> "LeafFactor":
        return cls(None, tile, feature_map, shift, [], [], np.eye(feature_map.rank))

    def __len__(self) -> int:
        return sum(map(len, self.members))

    @property
    def nbytes(self) -> float:
        columns = len(self) / self.leaves + self.feature_map.rank
        return len(self) * columns * self.tile.dtype.itemsize

    def with_leaves(
        self, operator: KernelOperator, leaves: list[np.ndarray], roots: np.ndarray
    ) -> "LeafFactor":
        """With more rows of ``operator``, each leaf given by increasing positions."""
        executor, random = operator.executor, self.feature_map.name == "fourier"
        row_bytes = operator.rows.row_bytes + operator.tile.row_bytes
        most = max(1, int(operator.budget.task / 2 / row_bytes / len(leaves[0])))
        count = min(len(leaves), max(operator.slots, -(-len(leaves) // most)))
        batches = [leaves[part] for part in even_slices(len(leaves), count)]
        shared = executor.share(self.feature_map)
        calls = []
        for batch in batches:
            union = np.sort(np.concatenate(batch))
            points = self._points(operator, union)
            rows = operator.rows.gathered(union) if random else None
            order, own = [union.searchsorted(leaf) for leaf in batch], [roots[k] for k in batch]
            calls.append((points, rows, order, own, self.tile, shared, self.shift))
        blocks, grams = executor.keep_and_return("factor-leaves", _leaves, calls, spread=True)
        return replace(
            self,
            executor=executor,
            blocks=[*self.blocks, *blocks],
            members=[*self.members, *map(np.concatenate, batches)],
            gram=beside(basis_memory(operator), to_host(self.gram) + sum(grams)),
            leaves=self.leaves + len(leaves),
        )

    def _points(self, operator: KernelOperator, rows: np.ndarray) -> Any:
        """Packed as the landmarks were. An operator with more rows has another centre."""
        if operator.tile is self.tile and operator.points.held:
            return operator.points.gathered(rows)
        return defer(self.tile.pack, operator.rows.gathered(rows))

    @cached_property
    def _core_root(self) -> np.ndarray:
        return signed_root(self.gram)[0]

    @property
    def inverse(self) -> TwoPassMap:
        size, replies = len(self), partial(_replies, self._core_root)
        return TwoPassMap("precondition", self.executor, self.blocks, self.members, size, replies)

    def inverse_diagonal(self) -> np.ndarray:
        executor, out = self.executor, np.empty(len(self))
        shared = executor.share(self._core_root)
        parts = executor.map("leverage", _diagonal, [(block, shared) for block in self.blocks])
        out[np.concatenate(self.members)] = np.concatenate(parts)
        return out


class CentredInverse:
    """The inverse of ``P M P`` on the vectors that ``P`` keeps, from the inverse of ``M``."""

    def __init__(
        self, inverse: Callable[[np.ndarray], np.ndarray], roots: np.ndarray, centring: bool = True
    ) -> None:
        self._inverse, self._roots = inverse, roots
        solved = inverse(roots) if centring else np.zeros(len(roots))
        self._solved = solved / (solved @ roots or 1)
        self.correction = solved * self._solved  # what centring takes from the diagonal

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        solved = self._inverse(vectors)
        along = beside(solved, self._roots) @ solved
        return solved - beside(solved, self._solved)[:, None] * along
