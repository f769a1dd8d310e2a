"""The true kernel matrix of rows in blocks, as the solvers see it. No entry is kept."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from daskkernel.kernels.given import TableTile, entries
from daskkernel.kernels.planning import choose_tile
from daskkernel.kernels.points import Points
from daskkernel.kernels.tile import Tile
from daskkernel.matrix.cache import with_cache
from daskkernel.matrix.local import SET_BYTES, LocalKernel
from daskkernel.matrix.replicated import Replica, ReplicatedKernel
from daskkernel.native import costs
from daskkernel.native.arrays import beside, to_host
from daskkernel.native.threads import slices
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.runtime.executor import Executor, defer
from daskkernel.runtime.memory import Budget
from daskkernel.solvers.optimality import LEAST_SET

if TYPE_CHECKING:
    from daskkernel.runtime.team import Team

_CACHE_GAIN = 10  # how many times fewer entries a fit computes with a cache than a pass has
_PROLONGED_PASSES = 8  # that a solve takes, if its first round has left it far from done
_EXACT = 1e-11  # error of an entry that counts as none
_SOLVER_ROW_BYTES = 200  # vectors that the working-set solver keeps for a row, at all its depths
_FEW_ROWS, _WIDE_SHARE = 256, 0.45  # rows, and the share of the room that so few may take
_POINTS_SHARE = 0.7  # of a task's room, for a block's points; they can far exceed its rows
_BLOCK_SHARE = 0.1  # of the room for blocks, for a working set; a cache has two, and the rest
_MOST_COLUMN_BYTES = 128e6  # that are sent to every worker at once

Result = TypeVar("Result")


def _replica(tile: Tile, points: Points, room: float, cached: bool, threads: int) -> Replica:
    kernel = LocalKernel(tile, points, _BLOCK_SHARE * room, threads)
    return Replica(with_cache(kernel, (1 - 2 * _BLOCK_SHARE) * room * cached))


def _run_alone(replica: Replica, function: Callable[..., Result], *arguments: object) -> Result:
    return function(replica.whole, *arguments)


def _run_as_leader(
    team: "Team[Replica]", function: Callable[..., Result], *arguments: object
) -> Result:
    return function(ReplicatedKernel.of(team), *arguments)


def _from_columns(tile: Tile, columns: Points, rows: Points, weights: np.ndarray) -> np.ndarray:
    return tile.product(rows, columns, weights)


def cross_product(
    tile: Tile, left: RowBlocks, right: RowBlocks, weights: np.ndarray, budget: Budget
) -> np.ndarray:
    """``k(left, right) @ weights`` for packed blocks: a task for each block of ``left``."""
    executor = left.executor
    out = np.zeros((len(left), weights.shape[1]))
    column_bytes = tile.row_bytes + weights[:1].nbytes
    at_once = max(1, int(min(budget.task / 3, _MOST_COLUMN_BYTES) / column_bytes))
    for part in slices(len(right), at_once):
        columns = right.take(part).each(tile.as_columns).joined()
        shared = executor.share(weights[part])
        calls = [(block, columns, shared) for block in left.blocks]
        for rows, sums in zip(
            left.slices, executor.map("kernel-product", tile.product, calls), strict=True
        ):
            out[rows] += sums
    return out


@dataclass(frozen=True, eq=False)
class KernelOperator:
    rows: RowBlocks
    points: RowBlocks
    tile: Tile
    exact_tile: Tile  # in float64; it may be ``tile`` itself
    budget: Budget
    cached: bool = False  # whether ``run`` keeps the rows of the kernel that it computes
    spare: float = 0.0  # bytes in each process, that neither a cache nor a factor takes
    prolonged: bool = False  # whether its solve has outlasted a first round

    @classmethod
    def over(
        cls,
        rows: RowBlocks,
        tiles: list[Tile],
        budget: Budget,
        accuracy: float,
        dtype: DTypeLike | None = None,
        hold: bool = True,
    ) -> "KernelOperator":
        """With the fastest of ``tiles`` whose typical entry is within ``accuracy``."""
        tile = choose_tile(tiles, accuracy, dtype)
        exact_tile = (
            tile
            if tile.dtype == np.float64 and tile.error <= _EXACT
            else choose_tile(tiles, _EXACT, np.float64)
        )
        widest = max(tile.row_bytes, exact_tile.row_bytes)
        scratch = max(tile.scratch_bytes(len(rows)), exact_tile.scratch_bytes(len(rows)))
        least = min(len(rows), max(LEAST_SET, 2 * budget.threads))
        budget = budget.reserve_in_each_thread(
            f"A kernel of {tile.features:,} columns", scratch, least * 3 * widest / _WIDE_SHARE
        )
        rows = rows.cut(max(1, int(_POINTS_SHARE * budget.task / widest)))
        points = rows.each(tile.pack, tile.row_bytes)
        if hold and points.nbytes <= budget.points(rows.held * rows.nbytes):
            points = points.hold("pack-rows")
            if tile.device != "cpu" and not rows.executor.remote:  # one GPU is best fed by one task
                points = points.merged()
        return cls(rows, points, tile, exact_tile, budget)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def executor(self) -> Executor:
        return self.rows.executor

    @property
    def slots(self) -> int:
        """The tasks among which kernel work is best shared: a GPU is fed by one."""
        return self.executor.slots if self.tile.device == "cpu" else self.executor.processes

    @property
    def plain_rows(self) -> RowBlocks:
        """The rows as arrays or CSR matrices, for a precomputed kernel too."""
        return self.rows.each(entries) if self.tile.kernel.precomputed else self.rows

    @property
    def entry_error(self) -> float:
        return self.tile.worst_error

    @property
    def product_error(self) -> float:
        return self.tile.product_error

    @property
    def residence(self) -> str:
        """Where the entries come from, for the report."""
        if not isinstance(self.tile, TableTile):
            return "recomputed"
        return "held" if self.points.held else "stored"

    @property
    def capacity(self) -> int:
        """Shrinking copies the points, at most two and a half times over.

        Wide rows also take the room of a cache, which few rows do not need.
        """
        budget, row_bytes = self.budget, 3 * self.tile.row_bytes + _SOLVER_ROW_BYTES
        room = budget.task * budget.threads + self.spare
        few = min(_FEW_ROWS, _WIDE_SHARE * budget.room / row_bytes)
        return int(max(few, room / row_bytes))

    @property
    def task_rows(self) -> int:
        """The most rows that a task can hold, as given and as packed, beside the other threads'."""
        row_bytes = self.rows.row_bytes + 2 * self.tile.row_bytes
        return max(2, int(self.budget.task / row_bytes))

    @property
    def exact(self) -> "KernelOperator":
        """The same matrix in float64. Rows are packed anew for each use."""
        if self.exact_tile is self.tile:
            return self
        points = self.rows.each(self.exact_tile.pack, self.exact_tile.row_bytes)
        return replace(self, points=points, tile=self.exact_tile)

    def take(self, rows: np.ndarray) -> "KernelOperator":
        """The matrix among the rows at increasing positions."""
        if len(rows) == len(self):
            return self
        return replace(self, rows=self.rows.take(rows), points=self.points_at(rows))

    def moved(self, executor: Executor, rows: list[Any], points: list[Any]) -> "KernelOperator":
        """The same matrix with other stand-ins for its blocks, as a task sees it."""
        return replace(
            self,
            rows=replace(self.rows, executor=executor, blocks=rows),
            points=replace(self.points, executor=executor, blocks=points),
        )

    def fetched(self) -> "KernelOperator":
        """The same matrix in the client, on its own threads."""
        executor = Executor(self.executor.local_cores)
        rows = RowBlocks(executor, [self.rows.fetch()], [len(self)], self.rows.row_bytes)
        rows = rows.cut(-(-len(rows) // executor.slots))
        points = rows.each(self.tile.pack, self.tile.row_bytes).hold("pack-rows")
        budget = self.budget.inside_client(executor.slots)
        return replace(self, rows=rows, points=points, budget=budget)

    def points_at(self, rows: np.ndarray | slice | None) -> RowBlocks:
        if rows is None:
            return self.points
        if self.points.held:
            return self.points.take(rows)
        return self.rows.take(rows).each(self.tile.pack, self.tile.row_bytes)

    def section(self, rows: slice) -> Any:
        """The points of consecutive rows, as one deferred block."""
        return self.points_at(rows).section(slice(0, rows.stop - rows.start))

    @property
    def computed_share(self) -> float:
        return self.tile.product_time(len(self), len(self)) / self.product_work(len(self))

    def product_work(self, columns: int) -> float:
        return len(self) * columns * self.tile.cost

    def times(
        self, columns: np.ndarray, weights: np.ndarray, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """``K[rows][:, columns] @ weights``, for increasing positions."""
        if rows is not None and len(rows) > 0.8 * len(self):
            return self.times(columns, weights)[rows]
        left, right = self.points_at(rows), self.points_at(columns)
        out = cross_product(
            self.tile, left, right, weights[:, None] if weights.ndim == 1 else weights, self.budget
        )
        return out.reshape(len(left), *weights.shape[1:])

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        given = to_host(vectors)
        used = np.flatnonzero(given.reshape(len(given), -1).any(axis=1))
        return beside(vectors, self.times(used, given[used]))

    def rows_times(self, rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """``K[rows] @ vectors`` for a few rows, which travel to the columns' blocks."""
        few, parts = self.points_at(rows).joined(), self.points.slices
        calls = [(b, few, vectors[p]) for b, p in zip(self.points.blocks, parts, strict=True)]
        return sum(self.executor.map("kernel-product", partial(_from_columns, self.tile), calls))  # type: ignore[return-value]

    def prolong(self) -> "KernelOperator":
        return replace(self, prolonged=True)

    def replicated(self, size: int) -> bool:
        """Whether ``run`` gives that many rows to every worker, and not to one."""
        time = self.tile.product_time(size, size) / (_CACHE_GAIN if self.cached else 1)
        several = self.executor.processes > 1 and self.tile.device == "cpu"
        worth = costs.WORTH_REPLICAS / (_PROLONGED_PASSES if self.prolonged else 1)
        return several and time > worth and not isinstance(self.tile, TableTile)

    def run(self, rows: np.ndarray, function: Callable[..., Result], *arguments: object) -> Result:
        """``function(kernel among rows, *arguments)``, computed where all their points are."""
        executor, room = self.executor, self.budget.blocks / self.budget.processes
        points = self.points_at(None if len(rows) == len(self) else rows).joined()
        replicated = self.replicated(len(rows))
        threads = executor.threads if replicated else executor.host_threads
        threads = max(1, min(threads, int(room / SET_BYTES))) if self.tile.device == "cpu" else 1
        replica = defer(_replica, self.tile, points, room, self.cached, threads)
        if replicated:
            return executor.together("descend", replica, _run_as_leader, function, *arguments)
        return executor.alone("descend", _run_alone, replica, function, *arguments)


def basis_memory(operator: KernelOperator) -> np.ndarray:
    """An array in the memory where a Krylov basis should be: the GPU's, if this process has it."""
    return np.zeros(0) if operator.executor.remote else operator.tile.resident(np.zeros(0))
