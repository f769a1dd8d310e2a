"""Building an HSS matrix, measuring its error on exact rows, and refining it until that holds."""

import math
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from daskkernel.compression.hss.field import Field
from daskkernel.compression.hss.flat import kept_or_spilled
from daskkernel.compression.hss.nodes import Subtree, pairs
from daskkernel.compression.hss.operator import MATRIX_SHARE, HssOperator
from daskkernel.compression.hss.skeleton import Recipe, compress_leaf, compress_parent
from daskkernel.compression.tree import cluster_rows, depth_for
from daskkernel.io.workspace import Spill
from daskkernel.kernels.ordering import tree_order
from daskkernel.kernels.spatial import DifferenceTile
from daskkernel.kernels.tile import Tile
from daskkernel.matrix.job import Job
from daskkernel.matrix.operator import KernelOperator
from daskkernel.native.threads import even_slices, interruptible
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.runtime.executor import Executor

_SUBTREE_ROWS = 65_536  # at most, so that tasks end evenly and a lost one is cheap
_TYPICAL_ROW_BYTES = 16_000
_MOST_ROW_BYTES = 32_000  # that ranks may grow to by spilling, where memory allows less
_NODE_BYTES = 120  # working memory for a node, in squares of its children's rank
_FIRST_AIM = 0.3  # of tol; sampling and nesting both make the true error larger than the estimate
# For each squared digit of tol. With fewer, sparse regions of real data miss their neighbours.
_OVERSAMPLING = 5
_ATTEMPTS = 4
_PROBE_VECTORS, _LEAST_PROBE_ROWS, _PROBE_TIME = (
    8,
    1000,
    2e4,
)  # the last in nanoseconds for each row


class CompressionWarning(UserWarning):
    """A compressed matrix is less accurate than was asked."""


class _Probe(NamedTuple):
    rows: np.ndarray
    vectors: np.ndarray
    exact: np.ndarray

    @classmethod
    def of(cls, operator: KernelOperator, rng: np.random.Generator) -> "_Probe":
        size = len(operator)
        count = min(size, max(_LEAST_PROBE_ROWS, int(_PROBE_TIME / operator.tile.cost / 4)))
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


def _arrange(block: Any, tile: Tile, depth: int) -> tuple[list[Any], tuple[np.ndarray, list[int]]]:
    """A subtree's points, leaf by leaf; and its rows in that order, with the leaves' sizes."""
    points, size = tile.pack(block), block.shape[0]
    if isinstance(tile, DifferenceTile):
        parts = even_slices(size, 2**depth)
        order = tree_order(points.values, np.array([0, *(part.stop for part in parts)]))
        groups = [order[part] for part in parts]
    else:
        groups = cluster_rows(RowBlocks(Executor(1), [block], [size], 0), depth, tile.kernel.scale)
    return [points.take(group) for group in groups], (
        np.concatenate(groups),
        list(map(len, groups)),
    )


def _proxies(leaves: list[Any], tile: Tile, tol: float) -> Field:
    return Field.join(*(Field.of_leaf(tile, leaf, tol) for leaf in interruptible(leaves)))


def _build_subtree(
    leaves: list[Any], field: Field, number: int, recipe: Recipe, allowance: float, spill: Spill
) -> tuple[Any, Any]:
    first = number * len(leaves)
    results = [
        compress_leaf(recipe, field, leaf, first + k)
        for k, leaf in enumerate(interruptible(leaves))
    ]
    levels = [[node for node, _ in results]]
    while len(results) > 1:
        results = [
            compress_parent(recipe, field, a[1], b[1]) for a, b in interruptible(pairs(results))
        ]
        levels.append([node for node, _ in results])
    subtree = Subtree(levels)
    ranks = [[len(node.transfer) for node in level] for level in levels]
    return kept_or_spilled(subtree, allowance, spill), (results[0][1], ranks, subtree.nbytes)


def _build_top(field: Field, recipe: Recipe, left: Any, right: Any) -> Any:
    return compress_parent(recipe, field, left, right)


def _assemble(
    job: Job,
    leaves: list[Any],
    members: list[np.ndarray],
    sizes: np.ndarray,
    recipe: Recipe,
    proxy_tol: float,
) -> tuple[HssOperator, bool]:
    """The matrix, and whether any rank was cut short."""
    executor = job.executor
    fields = executor.keep(
        "hss-proxies", _proxies, [(own, recipe.tile, proxy_tol) for own in leaves]
    )
    [field] = executor.keep("hss-field", Field.join, [fields])
    room = MATRIX_SHARE * job.budget.blocks / len(leaves), job.workspace.spill()
    calls = [(own, field, number, recipe, *room) for number, own in enumerate(leaves)]
    subtrees, told = executor.keep_and_tell("hss-build", _build_subtree, calls)
    skeletons, top = [one[0] for one in told], []
    while len(skeletons) > 1:
        calls = [(field, recipe, *executor.place(pair)) for pair in pairs(skeletons)]  # type: ignore[misc]
        results = executor.collect(executor.spread("hss-build-top", _build_top, calls))
        top.append([node for node, _ in results])
        skeletons = [skeleton for _, skeleton in results]
    ranks = [np.concatenate(level) for level in zip(*(one[1] for one in told), strict=True)]
    ranks += [np.array([len(node.transfer) for node in level]) for level in top]
    nbytes = sum(one[2] for one in told) + Subtree(top).nbytes
    return HssOperator(
        job, subtrees, members, top, sizes, np.concatenate(ranks[::-1]), nbytes
    ), skeletons[0].capped


def build(
    job: Job,
    operator: KernelOperator,
    tol: float,
    leaf_size: int,
    max_rank: int | None,
    seed: int = 0,
    insist: bool = True,
) -> HssOperator:
    """An HSS matrix within ``tol``. Unless ``insist``, the first attempt is taken as it is."""
    operator, budget, size = operator.exact, job.budget, len(operator)
    tile, executor = operator.tile, job.executor
    if tile.kernel.function == "precomputed":
        raise ValueError(
            "HSS needs the rows themselves, not a precomputed kernel. Use compression='nystrom'."
        )
    working = budget.task + (1 - MATRIX_SHARE) * budget.blocks / budget.processes / budget.threads
    budget.require(
        f"An HSS leaf of {leaf_size} rows",
        _NODE_BYTES * min(leaf_size, size) ** 2 / 4 - working,
        ", or lower leaf_size",
    )
    depth = depth_for(size, leaf_size)
    subtree_rows = min(_SUBTREE_ROWS, size / executor.slots, budget.task / 3 / _TYPICAL_ROW_BYTES)
    upper = min(depth, depth_for(size, math.ceil(subtree_rows)))
    groups = cluster_rows(operator.rows, upper, tile.kernel.scale)
    calls = [(operator.rows.gathered(group), tile, depth - upper) for group in groups]
    leaves, told = executor.keep_and_tell("hss-arrange", _arrange, calls, spread=True)
    members = [group[order] for group, (order, _) in zip(groups, told, strict=True)]
    sizes = np.concatenate([sizes for _, sizes in told])

    probe = _Probe.of(operator, np.random.default_rng(seed))
    most_rank = min(max_rank or size, int(math.sqrt(working / _NODE_BYTES)))
    row_bytes = max(budget.blocks / size, _MOST_ROW_BYTES) / 3
    aim = _FIRST_AIM * tol
    oversampling = int(_OVERSAMPLING * max(2.5, -math.log10(tol)) ** 2)
    for _ in range(_ATTEMPTS):
        allowed = (aim * probe.row_norm) ** 2 / (2 * max(depth, 1))
        recipe = Recipe(tile, allowed, oversampling, most_rank, row_bytes, seed)
        matrix = None
        matrix, capped = _assemble(job, leaves, members, sizes, recipe, max(aim, 1e-13))
        error = probe.error(matrix)
        if error <= tol or not insist:
            return replace(matrix, error=error)
        if capped:
            break
        aim, oversampling = aim * max(0.5 * tol / error, 0.1), 2 * oversampling
    cause = (
        "rounding"
        if not capped
        else "the rank cap"
        if most_rank == max_rank
        else "the memory limit"
    )
    message = (
        f"The HSS matrix has an error of {error:.1e}, not the {tol:.1e} that was asked, because of {cause}. "
        "Allow more, ask for less, or use another compression: ranks grow fast with the dimension."
    )
    warnings.warn(message, CompressionWarning, stacklevel=3)
    return replace(matrix, error=error)  # type: ignore[type-var, return-value]
