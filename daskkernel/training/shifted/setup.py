"""The preconditioner and the tiles of an exact solve, and their growth by new rows."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from daskkernel.compression.hss.operator import HssOperator
from daskkernel.compression.nystrom import NystromMap
from daskkernel.compression.preconditioner import LeafFactor
from daskkernel.compression.tree import cluster_rows, depth_for
from daskkernel.io.store import StoreError
from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.stored import StoredMatrix, matrix_fingerprint
from daskkernel.matrix.tiled import TiledMatrix, fits_in, product_operator, residence
from daskkernel.native import costs
from daskkernel.training.low_rank import LowRank
from daskkernel.training.route import Route
from daskkernel.training.shifted.hierarchical import hss_preconditioner
from daskkernel.training.shifted.regression import Preconditioner, System

# With a landmark for every 15 rows a solve takes about 15 products, and fewer by that power of more.
_ROWS_PER_LANDMARK, _PRODUCTS, _POWER = 15, 15, 0.7
_HELD_ENTRY, _BUILD = 0.3, 2.5 * costs.GEMM  # for a held entry; for a row and a square of the rank
_TRIPS = 2 * _PRODUCTS + 20  # to the workers, to apply a factor that they hold, and to build it
_ONE_LEAF, _LEAST_LEAF, _LEAST_RANK = 1024, 512, 64
_ENOUGH = 0.02  # of the shift, for each landmark, that they may leave of the trace
_TIME_SHARE = 0.3  # of what is left of max_time, for building
_IDLE_LEAF = 128  # where the landmarks leave less than the shift for a leaf to catch
_PRECONDITIONER_SHARE = 0.8  # of the budget for blocks, at most; fewer products beat held tiles
_MOST_GROWTH = 1.25  # of the rows or the shift, up to which an old preconditioner still serves
Products = KernelOperator | TiledMatrix | HssOperator


def _best_rank(system: System) -> float:
    """Where one more landmark costs as much as the products that it saves."""
    operator, size = system.operator, len(system.operator)
    product = operator.tile.product_time(size, size) / (2 if operator.tile.worth_tiling else 1)
    if operator.tile.worth_tiling and fits_in(operator, operator.budget.blocks / 2):
        product = min(product, _HELD_ENTRY * size**2 / 2)
    saving = _POWER * _PRODUCTS * product * (size / _ROWS_PER_LANDMARK) ** _POWER
    rank = (saving / (2 * size * _BUILD)) ** (1 / (2 + _POWER))
    left = 1e9 * max(system.limits.deadline - time.monotonic(), 0) * _TIME_SHARE * operator.slots
    in_time = min(math.sqrt(left / size / _BUILD), left / size / operator.tile.cost)
    return max(min(rank, in_time), _LEAST_RANK)


def _sizes(system: System) -> tuple[int, int]:
    """The rows in a leaf, and the rank."""
    operator, settings = system.operator, system.settings
    size, budget, itemsize = len(operator), operator.budget, operator.tile.dtype.itemsize
    rank = settings.rank or _best_rank(system)
    usual = size if size <= _ONE_LEAF else min(max(_LEAST_LEAF, rank / 4), _ONE_LEAF)
    leaf = min(size, settings.leaf_size or usual)
    columns = _PRECONDITIONER_SHARE * budget.blocks / size / itemsize
    shortfall = (min(size, 64) - columns) * size * itemsize / budget.processes / 0.35
    budget.require(f"An exact solve on {size:,} rows", shortfall, ", or pass polish=False")
    shrink = min(1.0, columns / (leaf + rank))
    leaf = min(leaf * shrink, math.sqrt(budget.task / 4 / itemsize), operator.task_rows)
    alone = leaf >= size or settings.compression == "none"
    return max(2, math.ceil(leaf)), 1 if alone else max(1, int(rank * shrink))


@dataclass(frozen=True, eq=False)
class Reusable:
    """What one ``partial_fit`` leaves for the next. On a cluster that is the store alone."""

    rows: int = 0  # when the preconditioner was built
    factor: LeafFactor | None = None
    held: TiledMatrix | None = None
    stored: StoredMatrix | None = None

    def within(self, room: float) -> "Reusable":
        """Without what would take more bytes than that."""
        factor = self.factor if self.factor and self.factor.nbytes <= room else None
        tiles = len(self.held) ** 2 / 2 * self.held.dtype.itemsize if self.held else 0
        held = self.held if factor and factor.nbytes + tiles <= room else None
        return Reusable(self.rows, factor, held, self.stored)


class Setup(NamedTuple):
    """What a solve needs besides the labels."""

    products: Products
    preconditioner: Preconditioner
    reusable: Reusable


def tile_room(system: System) -> float:
    """The bytes that the preconditioner leaves for tiles."""
    operator = system.operator
    columns = sum(_sizes(system))
    return operator.budget.blocks - len(operator) * columns * operator.tile.dtype.itemsize


def suits_client(system: System) -> bool:
    """Whether one of the client's cores builds and applies the factor sooner than trips would."""
    operator, (leaf, rank) = system.operator, _sizes(system)
    size, tile, given = len(operator), operator.tile, operator.rows.nbytes
    factor, room = size * (leaf + rank) * tile.dtype.itemsize, operator.budget.inside_client(1)
    building = size * (leaf + rank) * (rank * _BUILD + tile.cost) + given * costs.SENT
    applying = _PRODUCTS * 2 * factor / costs.MEMORY_RATE
    fits = factor <= room.blocks and 2 * given + size * tile.row_bytes <= room.rows
    return fits and building + applying < _TRIPS * costs.TRIP


def prepare(system: System, route: Route, room: float, last: Reusable) -> Setup:
    """With the route's compression, and tiles that are held in ``room`` bytes, stored or neither."""
    job, settings, shift = system.job, system.settings, abs(system.ridge.shift)
    factor, built_for, final = None, 0, None
    with system.watch("compress"):
        if settings.compression == "hss":
            preconditioner, final = hss_preconditioner(system)
        else:
            factor, built_for = _leaf_factor(system, route.schedule == "client", shift, last)
            inverse = factor.inverse, factor.inverse_diagonal
            preconditioner = Preconditioner(*inverse, factor.leaves == 1, factor.feature_map.rank)
    with system.watch("kernel"):
        products, stored = (final, None) if final else _products(system, route.entries, room, last)
    held = products if isinstance(products, TiledMatrix) and residence(products) == "held" else None
    kept = Reusable(built_for, factor, held, stored)
    return Setup(products, preconditioner, Reusable(stored=stored) if job.executor.remote else kept)


def _leaf_factor(
    system: System, in_client: bool, shift: float, last: Reusable
) -> tuple[LeafFactor, int]:
    """The factor, and the number of rows that its landmarks were chosen for."""
    job, settings, (leaf, rank) = system.job, system.settings, _sizes(system)
    operator = system.operator.fetched() if in_client else system.operator
    factor, built_for, size = last.factor, last.rows, len(operator)
    if (
        factor is None
        or job.executor.remote
        or (factor.feature_map.name == "fourier") != (settings.compression == "fourier")
        or max(size / built_for, shift / factor.shift, factor.shift / shift) > _MOST_GROWTH
    ):
        enough = _ENOUGH * rank * shift / float(system.roots @ system.roots)
        tol = max(enough * operator.tile.kernel.stationary, 1e-7)
        features = LowRank.choose(job, operator, settings.compression, rank, tol, settings.seed)
        own = features.feature_map
        if isinstance(own, NystromMap) and own.error > tol and own.rank > _LEAST_RANK:
            own = own.recentred(operator)
        factor, built_for = LeafFactor.empty(operator.tile, own, shift), size
    if getattr(factor.feature_map, "error", 1) * leaf < shift and not settings.leaf_size:
        leaf = min(leaf, _IDLE_LEAF)
    if len(factor) == size:
        return factor, built_for
    new = operator.plain_rows.take(slice(len(factor), size))
    scale, room = operator.tile.kernel.scale, operator.budget.client_room / 2
    groups = cluster_rows(new, depth_for(len(new), leaf), scale, room)
    leaves = [len(factor) + rows for rows in groups]
    return factor.with_leaves(operator, leaves, system.roots), built_for


def _products(
    system: System, entries: str, room: float, last: Reusable
) -> tuple[Products, StoredMatrix | None]:
    """Tiles that were held or stored for the last rows are extended to the new ones."""
    job, operator, held, old = system.job, system.operator, last.held, last.stored
    store, dtype = job.workspace.store, operator.tile.dtype
    if entries == "held" and held and held.dtype == dtype and not job.executor.remote:
        return held if len(held) == len(operator) else held.extended(operator), None
    if entries != "stored" or store is None or system.limits.reached:
        return product_operator(operator, 0 if system.limits.reached else room), None
    identity, stored = matrix_fingerprint(operator), None
    if old and old.dtype == dtype:
        with suppress(StoreError):  # it is gone, or another model has added other rows to it
            stored = old if len(old) == len(operator) else old.extended(operator, identity)
    stored = stored or StoredMatrix.write(operator, store / f"kernel-{identity}", identity)
    return stored.tiled(job.executor, room), stored
