"""The leading eigenpairs of a centred kernel, for kernel PCA."""

import math
from dataclasses import replace

import numpy as np
import scipy.linalg

from daskkernel.compression.identity import IdentityMap
from daskkernel.io.job import Job
from daskkernel.kernels.points import Points
from daskkernel.kernels.tile import Tile
from daskkernel.matrix.centered import Centred
from daskkernel.matrix.local import threaded_block
from daskkernel.matrix.operator import KernelOperator, basis_memory
from daskkernel.matrix.symmetric import BASIS_COPIES
from daskkernel.matrix.tiled import product_operator, residence
from daskkernel.native.arrays import to_host
from daskkernel.native.sampling import spread_sample
from daskkernel.native.types import Floats
from daskkernel.solvers import eigen
from daskkernel.solvers.control import CONVERGED, MAX_ITER, STALLED, Limits, Monitor
from daskkernel.training.low_rank import LowRank, columns_suffice
from daskkernel.training.route import Route
from daskkernel.training.settings import Settings
from daskkernel.training.shifted.spectral import of_factor

MOST_DENSE_ROWS = 5000  # for which all the components are found
_SMALL, _DENSE_COPIES = 500, 5
_STALLED_PASSES = 300  # where max_iter sets no limit
_START_ROWS, _LEAST_FOR_START = 3000, 50_000
_LANCZOS_COPIES, _BLOCK_COPIES = 2, 7  # of its basis, and of a block of it


def has_few_columns(operator: KernelOperator) -> bool:
    return columns_suffice(operator, len(operator) / 2)


def _dense(tile: Tile, points: Points, count: int) -> eigen.Eigenpairs:
    block = to_host(threaded_block(tile, points, points)).astype(np.float64, copy=False)
    block -= block.mean(axis=0)
    block -= block.mean(axis=1)[:, None]
    wanted = None if 5 * count > len(block) else (len(block) - count, len(block) - 1)
    values, vectors = scipy.linalg.eigh(block, subset_by_index=wanted, overwrite_a=True)
    return eigen.Eigenpairs(values[::-1][:count], vectors[:, ::-1][:, :count], 0.0, CONVERGED)


def _sample_start(operator: KernelOperator, count: int, tol: float, seed: int) -> Floats:
    """A sample's eigenvectors, extended to all the rows. That costs a small share of a pass."""
    rows = spread_sample(len(operator), _START_ROWS)
    sample = Centred(product_operator(operator.take(rows)), np.ones(len(rows)))
    how = Limits(_STALLED_PASSES), Monitor(), np.random.default_rng(seed), np.zeros(0)
    vectors = eigen.lanczos(sample, count, max(tol, 1e-4), *how).vectors
    return Centred(None, np.ones(len(operator))).project(operator.times(rows, vectors))


def _route(operator: KernelOperator, count: int, asked: str) -> Route:
    route, size = Route("", tile=str(operator.tile)), len(operator)
    if asked == "randomized":
        return route.choosing("solver", asked, "it was asked for")
    if has_few_columns(operator):
        return route.choosing("solver", "direct", "a linear kernel's few columns are its factor")
    if size <= _SMALL or (size <= MOST_DENSE_ROWS and (asked == "dense" or 10 * count > size)):
        return route.choosing("solver", "dense", "the rows are few, or the components many")
    return route.choosing("solver", "lanczos", "few of many components are wanted")


def principal_components(
    job: Job,
    operator: KernelOperator,
    count: int,
    asked: str,
    settings: Settings,
    limits: Limits,
    monitor: Monitor,
) -> tuple[eigen.Eigenpairs, Route]:
    """``asked`` is "auto", "dense", "lanczos" or "randomized"."""
    route, size, budget = _route(operator, count, asked), len(operator), operator.budget
    what, remedy = f"{count:,} components of {size:,} rows", ", or lower n_components"
    if route.solver == "dense":
        budget.reserve(what, 8 * _DENSE_COPIES * size**2, remedy)
        tile = operator.exact_tile
        points = operator.rows.each(tile.pack).joined()
        pairs = operator.executor.alone("eigenvectors", _dense, tile, points, count)
        return pairs, replace(route, tile=str(tile), entries="held").logged()
    if route.solver == "direct":
        budget.reserve(what, 8 * 4 * size * count, remedy)
        factor = LowRank(job, operator, IdentityMap(operator.tile.kernel, operator.tile.features))
        return of_factor(factor, count), route.logged()
    columns = int(0.6 * budget.client_room / 8 / size) - _BLOCK_COPIES * eigen.block_width(count)
    blocks = (columns // _LANCZOS_COPIES - count) // eigen.block_width(count)
    blocks = min(max(blocks, eigen.LEAST_BLOCKS), eigen.MOST_BLOCKS)
    width = min(size, eigen.basis_width(count, route.solver, blocks))
    needed = _LANCZOS_COPIES * width + _BLOCK_COPIES * eigen.block_width(count)
    needed = BASIS_COPIES * width if route.solver == "randomized" else needed
    products = product_operator(operator, budget.reserve(what, 8 * size * needed, remedy).blocks)
    centred, rng = Centred(products, np.ones(size)), np.random.default_rng(settings.seed)
    own = replace(limits, iterations=_STALLED_PASSES) if limits.iterations == math.inf else limits
    how = count, settings.tol, own, monitor, rng, basis_memory(operator)
    if route.solver == "randomized":
        pairs = eigen.randomized(centred, *how)
    elif size >= _LEAST_FOR_START and 10 * count < _START_ROWS:
        route = route.choosing("start", "sample", "the rows are many")
        wide, tol, seed = eigen.block_width(count), settings.tol, settings.seed
        pairs = eigen.lanczos(centred, *how, blocks, _sample_start(operator, wide, tol, seed))
    else:
        pairs = eigen.lanczos(centred, *how, blocks)
    if pairs.stop_reason == MAX_ITER and limits.iterations == math.inf:
        pairs = pairs._replace(stop_reason=STALLED)
    return pairs, replace(route, entries=residence(products)).logged()
