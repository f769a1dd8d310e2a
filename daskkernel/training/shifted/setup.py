"""The preconditioner and the tiles of an exact discriminant, and their growth by new rows."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daskkernel.compression.hss.build import build
from daskkernel.compression.hss.operator import HssOperator
from daskkernel.compression.preconditioner import LeafFactor
from daskkernel.compression.tree import cluster_rows, depth_for
from daskkernel.io.store import StoreError
from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.stored import StoredMatrix, matrix_fingerprint
from daskkernel.matrix.tiled import TiledMatrix, product_operator, residence
from daskkernel.native.types import Floats
from daskkernel.training.low_rank import LowRank
from daskkernel.training.settings import Settings
from daskkernel.training.shifted.regression import System

# At these sizes, a larger leaf or rank costs as much as the products that it saves.
_LEAVES, _LEAST_LEAF, _MOST_LEAF = 32, 1024, 4096
_IDLE_LEAF = 128  # where the landmarks leave less than the shift for a leaf to catch
_ROWS_PER_LANDMARK, _LEAST_RANK, _MOST_RANK = 15, 64, 2000
_PRECONDITIONER_SHARE = 0.8  # of the budget for blocks, at most; fewer products beat held tiles
_MOST_GROWTH = 1.25  # of the rows or the shift, up to which an old preconditioner still serves
_HSS_TOL = {True: 1e-4, False: 1e-6}
Products = KernelOperator | TiledMatrix | HssOperator
Inverse = Callable[[Floats], Floats]


def _sizes(operator: KernelOperator, settings: Settings) -> tuple[int, int]:
    """The rows in a leaf, and the rank."""
    size, budget, itemsize = len(operator), operator.budget, operator.tile.dtype.itemsize
    leaf = min(size, settings.leaf_size or max(min(size / _LEAVES, _MOST_LEAF), _LEAST_LEAF))
    rank = settings.rank or max(min(size / _ROWS_PER_LANDMARK, _MOST_RANK), _LEAST_RANK)
    columns = _PRECONDITIONER_SHARE * budget.blocks / size / itemsize
    budget.require(
        f"A discriminant of {size:,} rows",
        (min(size, 64) - columns) * size * itemsize / budget.processes / 0.35,
        ", or pass polish=False",
    )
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


class Setup(NamedTuple):
    """What a solve needs besides the labels."""

    factor: LeafFactor
    products: Products
    inverse: Inverse
    rank: int
    reusable: Reusable


def tile_room(system: System) -> float:
    """The bytes that the preconditioner leaves for tiles."""
    operator = system.operator
    columns = sum(_sizes(operator, system.settings))
    return operator.budget.blocks - len(operator) * columns * operator.tile.dtype.itemsize


def prepare(system: System, entries: str, room: float, last: Reusable) -> Setup:
    """With the settings' compression, and tiles that are held in ``room`` bytes, stored or neither."""
    job, settings, shift = system.job, system.settings, abs(system.ridge.shift)
    with system.watch("compress"):
        factor, built_for = _leaf_factor(system, shift, last)
        rank = factor.feature_map.rank
        inverse: Inverse = factor.inverse
        if settings.compression == "hss":
            tol, leaf = _HSS_TOL[settings.polish], settings.leaf_size or 256
            hss = build(job, system.operator, tol, leaf, settings.rank, settings.seed)
            rank, inverse = int(hss.ranks.max()), _hss_inverse(hss, system.indicators.roots, shift)
    with system.watch("kernel"):
        products, stored = (
            _products(system, entries, room, last) if settings.polish else (hss, None)
        )
    held = products if isinstance(products, TiledMatrix) and residence(products) == "held" else None
    kept = (
        Reusable(stored=stored)
        if job.executor.remote
        else Reusable(built_for, factor, held, stored)
    )
    return Setup(factor, products, inverse, rank, kept)


def _leaf_factor(system: System, shift: float, last: Reusable) -> tuple[LeafFactor, int]:
    """The factor, and the number of rows that its landmarks were chosen for."""
    job, operator, settings = system.job, system.operator, system.settings
    leaf, rank = _sizes(operator, settings)
    factor, built_for, size = last.factor, last.rows, len(operator)
    if (
        factor is None
        or job.executor.remote
        or (factor.feature_map.name == "fourier") != (settings.compression == "fourier")
        or max(size / built_for, shift / factor.shift, factor.shift / shift) > _MOST_GROWTH
    ):
        low_rank = LowRank.choose(job, operator, settings.compression, rank, 1e-7, settings.seed)
        factor, built_for = LeafFactor.empty(operator.tile, low_rank.feature_map, shift), size
    if getattr(factor.feature_map, "error", 1) * leaf < shift and not settings.leaf_size:
        leaf = min(leaf, _IDLE_LEAF)
    if len(factor) == size:
        return factor, built_for
    new = operator.plain_rows.take(slice(len(factor), size))
    leaves = cluster_rows(
        new, depth_for(len(new), leaf), operator.tile.kernel.scale, operator.budget.client_room / 2
    )
    leaves = [len(factor) + rows for rows in leaves]
    return factor.with_leaves(operator, leaves, system.indicators.roots), built_for


def _hss_inverse(hss: HssOperator, roots: Floats, shift: float) -> Inverse:
    """Exact for equal weights. The shift grows until compression's errors leave it definite."""
    shift /= float(np.mean(roots**2))
    while not (factor := hss.factor(shift)).definite:
        shift *= 5
    return lambda vectors: (factor((vectors.T / roots).T).T / roots).T


def _products(
    system: System, entries: str, room: float, last: Reusable
) -> tuple[Products, StoredMatrix | None]:
    """Tiles that were held or stored for the last rows are extended to the new ones."""
    job, operator, held, old = system.job, system.operator, last.held, last.stored
    store, dtype = job.workspace.store, operator.tile.dtype
    if entries == "held" and held and held.dtype == dtype and not job.executor.remote:
        return held if len(held) == len(operator) else held.extended(operator), None
    if entries != "stored" or store is None:
        return product_operator(operator, room), None
    identity, stored = matrix_fingerprint(operator), None
    if old and old.dtype == dtype:
        with suppress(StoreError):  # it is gone, or another model has added other rows to it
            stored = old if len(old) == len(operator) else old.extended(operator, identity)
    stored = stored or StoredMatrix.write(operator, store / f"kernel-{identity}", identity)
    return stored.tiled(job.executor, room), stored
