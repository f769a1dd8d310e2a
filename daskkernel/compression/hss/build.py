"""Building an HSS matrix, measuring its error on exact rows, and refining it until that holds."""

import math
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from daskkernel.compression.hss.field import Field
from daskkernel.compression.hss.flat import kept_or_spilled
from daskkernel.compression.hss.nodes import Levels, Subtree, pairs, unzip
from daskkernel.compression.hss.operator import MATRIX_SHARE, HssOperator
from daskkernel.compression.hss.skeleton import Recipe, Skeleton, compress_leaf, compress_parent
from daskkernel.compression.tree import cluster_rows, depth_for
from daskkernel.io.job import Job
from daskkernel.io.workspace import Spill
from daskkernel.kernels.ordering import tree_order
from daskkernel.kernels.points import Points
from daskkernel.kernels.spatial import DifferenceTile
from daskkernel.kernels.tile import Tile
from daskkernel.matrix.operator import KernelOperator
from daskkernel.native.threads import even_slices, interruptible
from daskkernel.native.types import Matrix
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.runtime.executor import Executor
from daskkernel.runtime.memory import Budget

_SUBTREE_ROWS = 65_536  # at most, so that tasks end evenly and a lost one is cheap
_TYPICAL_ROW_BYTES = 16_000
_MOST_ROW_BYTES = 32_000  # that ranks may grow to by spilling, where memory allows less
_NODE_BYTES = 120  # working memory for a node, in squares of its children's rank
_FIRST_AIM = 0.3  # of tol; sampling and nesting both make the true error larger than the estimate
# For each squared digit of tol. With fewer, sparse regions of real data miss their neighbours.
_OVERSAMPLING = 5
_LEAST_DIGITS = 2.5  # that a looser tol is sampled for
_ATTEMPTS, _LEAST_TOL = 4, 1e-10
_LEAST_PROXY_TOL = 1e-13  # under it, a Cholesky factorization pivots on rounding
_PROBE_VECTORS = 8
_LEAST_PROBE_ROWS = 1000
_PROBE_TIME = 5e3  # nanoseconds of exact entries for each row of the matrix


class CompressionWarning(UserWarning):
    """A compressed matrix is less accurate than was asked.

    Examples
    --------
    >>> import warnings
    >>> import numpy as np
    >>> import daskkernel as dk
    >>> K = dk.KernelMatrix(np.random.default_rng(0).random((600, 2)))
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     H = dk.HSSMatrix.from_kernel(K, rank=2)
    >>> dk.CompressionWarning in [warning.category for warning in caught]
    True
    """


class _Probe(NamedTuple):
    rows: np.ndarray
    vectors: np.ndarray
    exact: np.ndarray

    @classmethod
    def of(cls, operator: KernelOperator, rng: np.random.Generator) -> "_Probe":
        size = len(operator)
        count = min(size, max(_LEAST_PROBE_ROWS, int(_PROBE_TIME / operator.tile.cost)))
        rows = np.sort(rng.choice(size, count, replace=False))
        vectors = rng.standard_normal((size, _PROBE_VECTORS))
        return cls(rows, vectors, operator.times(np.arange(size), vectors, rows))

    @property
    def row_norm(self) -> float:
        """The size of an entry of ``K v``, for the vector where that is least."""
        return float(np.linalg.norm(self.exact, axis=0).min() / math.sqrt(len(self.rows)))

    def error(self, matrix: HssOperator) -> float:
        errors = np.linalg.norm((matrix @ self.vectors)[self.rows] - self.exact, axis=0)
        return float(np.max(errors / np.maximum(np.linalg.norm(self.exact, axis=0), 1e-300)))


class _Leaves(NamedTuple):
    """The rows, sorted into subtrees of leaves. Every attempt builds on the same ones."""

    points: list[Any]  # a block for each subtree: its leaves' points
    members: list[np.ndarray]  # each subtree's rows, in the order of its leaves
    sizes: np.ndarray

    @classmethod
    def of(cls, job: Job, operator: KernelOperator, depth: int) -> "_Leaves":
        size, tile, executor = len(operator), operator.tile, job.executor
        affordable = job.budget.task / 3 / _TYPICAL_ROW_BYTES
        subtree_rows = math.ceil(min(_SUBTREE_ROWS, size / executor.slots, affordable))
        upper = min(depth, depth_for(size, subtree_rows))
        groups = cluster_rows(operator.rows, upper, tile.kernel.scale, job.budget.client_room / 2)
        calls = [(operator.rows.gathered(group), tile, depth - upper) for group in groups]
        points, returned = executor.keep_and_return("hss-arrange", _arrange, calls, spread=True)
        orders, sizes = unzip(returned)
        members = [group[order] for group, order in zip(groups, orders, strict=True)]
        return cls(points, members, np.concatenate(sizes))


def _arrange(
    block: Matrix, tile: Tile, depth: int
) -> tuple[list[Points], tuple[np.ndarray, list[int]]]:
    """A subtree's points, leaf by leaf; and its rows in that order, with the leaves' sizes."""
    points, size = tile.pack(block), block.shape[0]
    if isinstance(tile, DifferenceTile):
        parts = even_slices(size, 2**depth)
        order = tree_order(points.values, np.array([0, *(part.stop for part in parts)]))
        groups = [order[part] for part in parts]
    else:
        groups = cluster_rows(RowBlocks(Executor(1), [block], [size], 0), depth, tile.kernel.scale)
    leaves = [points.take(group) for group in groups]
    return leaves, (np.concatenate(groups), [len(group) for group in groups])


def _proxies(leaves: list[Points], tile: Tile, tol: float) -> Field:
    return Field.join(*(Field.of_leaf(tile, leaf, tol) for leaf in interruptible(leaves)))


def _ranks(levels: Levels) -> list[np.ndarray]:
    return [np.array([len(node.transfer) for node in level]) for level in levels]


def _build_subtree(
    leaves: list[Points], field: Field, number: int, recipe: Recipe, allowance: float, spill: Spill
) -> tuple[Any, Any]:
    numbered = enumerate(interruptible(leaves), number * len(leaves))
    nodes, skeletons = unzip(compress_leaf(recipe, field, leaf, k) for k, leaf in numbered)
    levels = [nodes]
    while len(skeletons) > 1:
        siblings = interruptible(pairs(skeletons))
        nodes, skeletons = unzip(compress_parent(recipe, field, *pair) for pair in siblings)
        levels.append(nodes)
    subtree, [skeleton] = Subtree(levels), skeletons
    return kept_or_spilled(subtree, allowance, spill), (skeleton, _ranks(levels), subtree.nbytes)


def _build_top(
    executor: Executor, recipe: Recipe, field: Any, skeletons: list[Skeleton]
) -> tuple[Levels, Skeleton]:
    """The levels above the subtrees, and the root's skeleton."""
    levels = []
    while len(skeletons) > 1:
        calls = [(recipe, field, *executor.place(list(pair))) for pair in pairs(skeletons)]
        results = executor.collect(executor.spread("hss-build-top", compress_parent, calls))
        nodes, skeletons = unzip(results)
        levels.append(nodes)
    return levels, skeletons[0]


def _assemble(
    job: Job, leaves: _Leaves, recipe: Recipe, proxy_tol: float
) -> tuple[HssOperator, bool]:
    """The matrix, and whether any rank was cut short."""
    executor = job.executor
    sources = [(own, recipe.tile, proxy_tol) for own in leaves.points]
    fields = executor.keep("hss-proxies", _proxies, sources)
    [field] = executor.keep("hss-field", Field.join, [fields])
    room = MATRIX_SHARE * job.budget.blocks / len(leaves.points), job.workspace.spill()
    calls = [(own, field, number, recipe, *room) for number, own in enumerate(leaves.points)]
    subtrees, returned = executor.keep_and_return("hss-build", _build_subtree, calls)
    skeletons, subtree_ranks, subtree_bytes = zip(*returned, strict=True)
    top, root = _build_top(executor, recipe, field, list(skeletons))

    lower_ranks = [np.concatenate(level) for level in zip(*subtree_ranks, strict=True)]
    ranks = np.concatenate([*lower_ranks, *_ranks(top)][::-1])
    nbytes = sum(subtree_bytes) + Subtree(top).nbytes
    return HssOperator(job, subtrees, leaves.members, top, leaves.sizes, ranks, nbytes), root.capped


def _affordable_rank(budget: Budget, leaf_size: int, size: int) -> int:
    """The largest that a thread has the working memory for. A leaf that is too large is refused."""
    working = budget.task + (1 - MATRIX_SHARE) * budget.blocks / budget.processes / budget.threads
    leaf_bytes = _NODE_BYTES * (min(leaf_size, size) / 2) ** 2
    budget.require(f"An HSS leaf of {leaf_size} rows", leaf_bytes - working, ", or lower leaf_size")
    return int(math.sqrt(working / _NODE_BYTES))


def build(
    job: Job,
    operator: KernelOperator,
    tol: float,
    leaf_size: int,
    max_rank: int | None,
    seed: int = 0,
    insist: bool = True,
    entry_error: float | None = None,
) -> HssOperator:
    """An HSS matrix within ``tol``. Unless ``insist``, the first attempt is taken as it is.

    With an ``entry_error``, ``tol`` is lowered until an entry of a product errs by about that.
    """
    operator, size = operator.exact, len(operator)
    if operator.tile.kernel.precomputed:
        raise ValueError(
            "HSS needs the rows themselves, not a precomputed kernel. Use compression='nystrom'."
        )
    most_rank = min(max_rank or size, _affordable_rank(job.budget, leaf_size, size))
    row_bytes = max(job.budget.blocks / size, _MOST_ROW_BYTES) / 3
    depth = depth_for(size, leaf_size)
    leaves = _Leaves.of(job, operator, depth)
    probe = _Probe.of(operator, np.random.default_rng(seed))

    if entry_error:
        tol = max(min(tol, entry_error / probe.row_norm), _LEAST_TOL)
    aim = _FIRST_AIM * tol
    oversampling = int(_OVERSAMPLING * max(_LEAST_DIGITS, -math.log10(tol)) ** 2)
    attempt = 1
    while True:
        allowed = (aim * probe.row_norm) ** 2 / (2 * max(depth, 1))
        recipe = Recipe(operator.tile, allowed, oversampling, most_rank, row_bytes, seed)
        matrix, capped = _assemble(job, leaves, recipe, max(aim, _LEAST_PROXY_TOL))
        error = probe.error(matrix)
        if error <= tol or not insist:
            return replace(matrix, error=error)
        if capped or attempt == _ATTEMPTS:
            cap = "the rank cap" if most_rank == max_rank else "the memory limit"
            message = (
                f"The HSS matrix has an error of {error:.1e}, not the {tol:.1e} that was asked, "
                f"because of {cap if capped else 'rounding'}. Allow more, ask for less, or use "
                "another compression: ranks grow fast with the dimension."
            )
            warnings.warn(message, CompressionWarning, stacklevel=3)
            return replace(matrix, error=error)
        del matrix  # or two would be in memory at once
        aim *= max(0.5 * tol / error, 0.1)
        oversampling *= 2
        attempt += 1
