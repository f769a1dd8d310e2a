"""Regressions on a few eigenvectors: those of a low-rank factor, or of a randomized SVD."""

import math
from functools import partial, reduce

import numpy as np

from daskkernel.matrix.operator import KernelOperator, basis_memory
from daskkernel.matrix.symmetric import BASIS_COPIES
from daskkernel.matrix.tiled import residence
from daskkernel.native.arrays import beside, to_host
from daskkernel.native.threads import interruptible, slices
from daskkernel.native.types import Floats
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.solvers import eigen
from daskkernel.solvers.block_cg import relative_residual
from daskkernel.solvers.control import CONVERGED, MAX_ITER, STALLED, Limits
from daskkernel.solvers.discriminant import RESOLUTION, graded_spectrum, held_out_errors
from daskkernel.training.assembly import expansion_over
from daskkernel.training.low_rank import LowRank
from daskkernel.training.shifted.regression import Regression, System
from daskkernel.training.shifted.setup import Products

_RUN = 2048  # rows of a factor that are copied at once
_GRADED = 1e6  # ratio of two columns' variances, from which the plain eigensolver loses too much
_LEAST_RANK, _MOST_RANK = 16, 1000  # of a randomized SVD, unless one is given
_RANDOMIZED_PASSES = 2  # unless tol asks for more
_STALLED_PASSES = 200  # where max_iter sets no limit
_RANDOMIZED_TOL = 1e-6


def _moments(
    features: np.ndarray, roots: np.ndarray, basis: np.ndarray, origin: np.ndarray
) -> tuple[np.ndarray, ...]:
    total = gram = along = 0
    roots, basis, origin = (beside(features, array) for array in (roots, basis, origin))
    for rows in interruptible(slices(len(features), _RUN)):
        scaled = (features[rows] - origin) * roots[rows, None]
        total = total + roots[rows] @ scaled
        gram = gram + scaled.T @ scaled
        along = along + scaled.T @ basis[rows]
    return tuple(map(to_host, (total, gram, along)))


def _fitted_and_leverage(
    features: np.ndarray, mean: np.ndarray, weights: np.ndarray, hat_root: np.ndarray
) -> np.ndarray:
    parts = []
    mean, weights, hat_root = (beside(features, array) for array in (mean, weights, hat_root))
    for rows in interruptible(slices(len(features), _RUN)):
        centred = features[rows] - mean
        turned = centred.astype(features.dtype) @ hat_root.astype(features.dtype)
        parts.append(np.column_stack([centred @ weights, (turned * turned).sum(axis=1)]))
    return to_host(np.concatenate(parts))


def _centred_spectrum(
    features: RowBlocks, roots: Floats, right: Floats, centring: bool, raw: bool
) -> tuple[np.ndarray, ...]:
    """The features' mean, their scatter's eigenpairs, and their products with the right-hand side.

    Moments are taken about the first row, so that a large mean cancels no digits. Features that
    are ``raw`` columns may have any scales.
    """
    mass = roots @ roots
    origin = features.take(slice(0, 1)).each(to_host).fetch()[0].astype(np.float64)
    origin *= centring
    blocks = zip(features.blocks, features.slices, strict=True)
    calls = [(block, roots[rows], right[rows], origin) for block, rows in blocks]
    moments = features.executor.map("factor-moments", _moments, calls)
    total, gram, along = (reduce(np.add, terms) for terms in zip(*moments, strict=True))
    total *= centring
    scatter = gram - np.outer(total, total) / mass
    spreads = scatter.diagonal()[scatter.diagonal() > 0]
    if raw and len(spreads) and spreads.max() > _GRADED * spreads.min():
        return origin + total / mass, *graded_spectrum(scatter), along
    values, vectors = np.linalg.eigh(scatter)
    kept = values > RESOLUTION * values.max(initial=0)
    return origin + total / mass, values[kept], vectors[:, kept], along


def on_factor(system: System, factor: LowRank) -> Regression:
    """The exact solution for the kernel ``F F'``, in two passes over ``F``."""
    right, ridge, tol = system.right, system.ridge, system.settings.tol
    features, roots, weights = factor.features, system.roots, system.roots**2
    executor, raw = features.executor, factor.name == "none"
    mean, values, vectors, along = _centred_spectrum(features, roots, right, system.centring, raw)
    gains = ridge.gains(values)[:, None]
    along = vectors.T @ along
    coef = gains * along / np.sqrt(values)[:, None]  # along the eigenvectors of the centred kernel
    linear = vectors @ (gains * along)
    hat_root = executor.share(vectors * np.sqrt(gains.T))
    calls = [(block, mean, linear, hat_root) for block in features.blocks]
    found = np.concatenate(executor.map("factor-fitted", _fitted_and_leverage, calls))
    fitted = roots[:, None] * found[:, :-1]
    leverage = weights * (found[:, -1] + system.centring / weights.sum())
    cost = ridge.cost(coef, values[:, None] * coef)
    # The normal equations on the outputs' span, with values that come from the rows themselves.
    defect = (right - fitted).T @ fitted - cost
    residual = relative_residual(defect, right)
    return Regression(
        linear,
        factor.function,
        mean @ linear,
        fitted,
        cost,
        held_out_errors(right - fitted, leverage, weights),
        CONVERGED if residual <= tol else STALLED,
        residual,
        factor.rank,
        factor.operator.tile,
    )


def of_factor(factor: LowRank, count: int) -> eigen.Eigenpairs:
    """The largest of the centred ``F F'``; zeros for those beyond its rank."""
    features, size = factor.features, len(factor.features)
    roots, nothing = np.ones(size), np.zeros((size, 0))
    mean, values, vectors, _ = _centred_spectrum(features, roots, nothing, centring=True, raw=True)
    order = np.argsort(-values)[:count]
    directions, missing = vectors[:, order] / np.sqrt(values[order]), count - len(order)
    calls = [(block, mean, directions, directions[:, :0]) for block in features.blocks]
    found = np.concatenate(features.executor.map("factor-fitted", _fitted_and_leverage, calls))
    found = np.pad(found[:, :-1], ((0, 0), (0, missing)))
    return eigen.Eigenpairs(np.pad(values[order], (0, missing)), found, 0.0, CONVERGED)


def rank_and_room(operator: KernelOperator, asked: int | None) -> tuple[int, float]:
    """The rank of a randomized SVD, and the bytes that its basis leaves for tiles."""
    size, budget = len(operator), operator.budget
    column_bytes = 8 * size * BASIS_COPIES
    affordable = int(budget.client_room / 2 / column_bytes)
    rank = min(size, asked or max(_LEAST_RANK, min(_MOST_RANK, affordable)))
    needed = column_bytes * min(size, eigen.basis_width(rank, "randomized"))
    remaining = budget.reserve(f"A randomized SVD of rank {rank}", needed, ", or lower rank")
    return rank, remaining.blocks


def on_top_eigenvectors(system: System, products: Products, rank: int) -> Regression:
    _, operator, roots, right, ridge, settings, limits, monitor, *_ = system
    size, weights, centred = len(operator), roots**2, system.scaled(products)
    passes = Limits(min(_RANDOMIZED_PASSES, limits.iterations), limits.deadline)
    rng, memory = np.random.default_rng(settings.seed), basis_memory(operator)
    found = eigen.randomized(centred, rank, _RANDOMIZED_TOL, passes, monitor, rng, memory)
    limits.iterations -= len(monitor.history)
    if found.residual > settings.tol and not limits.reached:
        more = _STALLED_PASSES if limits.iterations == math.inf else limits.iterations
        passes = Limits(more, limits.deadline)
        found = eigen.randomized(centred, rank, settings.tol, passes, monitor, rng, memory)
    reason = CONVERGED if found.residual <= settings.tol else found.stop_reason

    noise = max(operator.tile.error * np.sqrt(weights.sum()), RESOLUTION * found.values[0])
    kept = found.values > noise
    values, vectors = found.values[kept], found.vectors[:, kept]
    coef = vectors @ (ridge.gains(values)[:, None] * (vectors.T @ right))
    terms = centred.coefficients(coef)
    outputs = products @ terms
    fitted = centred.of_values(outputs)
    leverage = vectors**2 @ (values * ridge.gains(values)) + weights / weights.sum()
    return Regression(
        terms,
        partial(expansion_over, operator, np.arange(size)),
        weights @ outputs / weights.sum(),
        fitted,
        ridge.cost(coef, fitted),
        held_out_errors(right - fitted, leverage, weights),
        STALLED if reason == MAX_ITER and settings.max_iter == math.inf else reason,
        found.residual,
        rank,
        operator.tile,
        blocks=residence(products),
    )
