"""The preconditioner and the tiles of an exact discriminant, and their growth by new rows."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskkernel.compression.hss.build import build
from daskkernel.compression.preconditioner import LeafFactor
from daskkernel.compression.tree import cluster_rows, depth_for
from daskkernel.io.errors import StoreError
from daskkernel.io.job import Job
from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.stored import StoredMatrix, matrix_fingerprint
from daskkernel.matrix.tiled import fits_in, product_operator, residence
from daskkernel.training.low_rank import LowRank
from daskkernel.training.report import Stopwatch
from daskkernel.training.settings import Settings

# At these sizes, a larger leaf or rank costs as much as the products that it saves.
_LEAVES, _LEAST_LEAF, _MOST_LEAF = 32, 1024, 4096
_IDLE_LEAF = 128  # where the landmarks leave less than the shift for a leaf to catch
_ROWS_PER_LANDMARK, _LEAST_RANK, _MOST_RANK = 15, 64, 2000
_PRECONDITIONER_SHARE = 0.8  # of the budget for blocks, at most; fewer products beat held tiles
_MOST_GROWTH = 1.25  # of the rows or the shift, up to which an old preconditioner still serves
_HSS_TOL = {True: 1e-4, False: 1e-6}


def _sizes(operator: KernelOperator, settings: Settings) -> tuple[int, int]:
    """The rows in a leaf, and the rank."""
    size = len(operator)
    budget = operator.budget
    itemsize = operator.tile.dtype.itemsize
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
    held: Any = None  # a TiledMatrix
    stored: StoredMatrix | None = None


@dataclass(frozen=True, eq=False)
class Setup:
    """What a solve needs besides the labels."""

    operator: KernelOperator
    factor: LeafFactor
    products: Any
    inverse: Any
    compression: str
    rank: int
    reusable: Reusable

    @classmethod
    def build(
        cls,
        job: Job,
        operator: KernelOperator,
        roots: np.ndarray,
        shift: float,
        settings: Settings,
        watch: Stopwatch,
        last: Reusable,
    ) -> "Setup":
        with watch("compress"):
            factor, built_for = _leaf_factor(job, operator, roots, shift, settings, last)
            name = factor.feature_map.name
            rank = factor.feature_map.rank
            inverse = factor.inverse
            products = None
            stored = None
            if settings.compression == "hss":
                hss = build(
                    job,
                    operator,
                    _HSS_TOL[settings.polish],
                    settings.leaf_size or 256,
                    settings.rank,
                    settings.seed,
                )
                name = "hss"
                rank = int(hss.ranks.max())
                inverse = _hss_inverse(hss, roots, shift)
                products = None if settings.polish else hss
        with watch("kernel"):
            taken = len(operator) * sum(_sizes(operator, settings)) * operator.tile.dtype.itemsize
            if products is None:
                products, stored = _products(job, operator, operator.budget.blocks - taken, last)
        reusable = Reusable(stored=stored)
        if not job.executor.remote:
            reusable = Reusable(
                built_for, factor, products if residence(products) == "held" else None, stored
            )
        return cls(
            operator,
            factor,
            products,
            inverse,
            "none" if settings.compression == "none" else name,
            0 if settings.compression == "none" else rank,
            reusable,
        )


def _leaf_factor(
    job: Job,
    operator: KernelOperator,
    roots: np.ndarray,
    shift: float,
    settings: Settings,
    last: Reusable,
) -> tuple[LeafFactor, int]:
    """The factor, and the number of rows that its landmarks were chosen for."""
    leaf, rank = _sizes(operator, settings)
    factor = last.factor
    size = len(operator)
    built_for = last.rows
    if (
        factor is None
        or job.executor.remote
        or max(size / built_for, shift / factor.shift, factor.shift / shift) > _MOST_GROWTH
    ):
        low_rank = LowRank.choose(job, operator, settings.compression, rank, 1e-7, settings.seed)
        factor = LeafFactor.empty(operator.tile, low_rank.feature_map, shift)
        built_for = size
    if getattr(factor.feature_map, "error", 1) * leaf < shift and not settings.leaf_size:
        leaf = min(leaf, _IDLE_LEAF)
    if len(factor) == size:
        return factor, built_for
    new = operator.plain_rows.take(slice(len(factor), size))
    leaves = cluster_rows(
        new, depth_for(len(new), leaf), operator.tile.kernel.scale, operator.budget.client_room / 2
    )
    return factor.with_leaves(operator, [len(factor) + rows for rows in leaves], roots), built_for


def _hss_inverse(hss: Any, roots: np.ndarray, shift: float) -> Any:
    """Exact for equal weights. The shift grows until compression's errors leave it definite."""
    shift /= float(np.mean(roots**2))
    while not (factor := hss.factor(shift)).definite:
        shift *= 5
    return lambda vectors: (factor((vectors.T / roots).T).T / roots).T


def _products(
    job: Job, operator: KernelOperator, room: float, last: Reusable
) -> tuple[Any, StoredMatrix | None]:
    """Tiles are held if they fit, or else stored, unless computing them beats reading them."""
    store, dtype = job.workspace.store, operator.tile.dtype
    if (
        fits_in(operator, room)
        and last.held
        and last.held.dtype == dtype
        and not job.executor.remote
    ):
        return last.held if len(last.held) == len(operator) else last.held.extended(operator), None
    if (
        store is None
        or fits_in(operator, room)
        or operator.tile.device != "cpu"
        or not operator.tile.worth_tiling
    ):
        return product_operator(operator, room), None
    identity, stored = matrix_fingerprint(operator), None
    if last.stored and last.stored.dtype == dtype:
        with suppress(StoreError):  # it is gone, or another model has added other rows to it
            stored = (
                last.stored
                if len(last.stored) == len(operator)
                else last.stored.extended(operator, identity)
            )
    stored = stored or StoredMatrix.write(operator, store / f"kernel-{identity}", identity)
    return stored.tiled(job.executor, room), stored
