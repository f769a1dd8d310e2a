"""Discriminants on a few eigenvectors: those of a low-rank factor, or of a randomized SVD."""

from typing import Any

import numpy as np

from daskkernel.matrix.centered import Centred
from daskkernel.matrix.operator import KernelOperator, basis_memory
from daskkernel.matrix.symmetric import BASIS_COPIES
from daskkernel.matrix.tiled import product_operator, residence
from daskkernel.native.arrays import beside, to_host
from daskkernel.native.threads import interruptible, slices
from daskkernel.solvers import eigen
from daskkernel.solvers.control import CONVERGED, MAX_TIME, Limits, Monitor
from daskkernel.solvers.discriminant import Indicators, Ridge, held_out_errors
from daskkernel.training.assembly import expansion_over
from daskkernel.training.low_rank import LowRank
from daskkernel.training.regression import Regression
from daskkernel.training.settings import Settings

_RUN = 2048
_RANDOMIZED_RANK, _RANDOMIZED_PASSES = 1000, 2


def _moments(
    features: np.ndarray, roots: np.ndarray, basis: np.ndarray, origin: np.ndarray
) -> tuple[Any, ...]:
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


def accuracy_for(indicators: Indicators, tol: float) -> float:
    """Of the regression's outputs, which are of size ``1 / sqrt(rows)``; logits are ten times them."""
    return 0.1 * tol / float(np.linalg.norm(indicators.roots))


def on_factor(
    factor: LowRank, indicators: Indicators, ridge: Ridge, tol: float, approximate: bool
) -> Regression:
    """The exact solution for the kernel ``F F'``, in two passes over ``F``."""
    features, roots, weights = factor.features, indicators.roots, indicators.roots**2
    executor = features.executor
    origin = features.take(slice(0, 1)).each(to_host).fetch()[0].astype(np.float64)
    calls = [
        (block, roots[rows], indicators.basis[rows], origin)
        for block, rows in zip(features.blocks, features.slices, strict=True)
    ]
    total, gram, along = (
        sum(terms) for terms in zip(*executor.map("factor-moments", _moments, calls), strict=True)
    )
    values, vectors = np.linalg.eigh(gram - np.outer(total, total) / weights.sum())
    kept = values > 1e-14 * values.max()
    values = values[kept]
    vectors = vectors[:, kept]
    mean = origin + total / weights.sum()

    gains = ridge.gains(values)[:, None]
    along = vectors.T @ along
    coef = gains * along / np.sqrt(values)[:, None]  # along the eigenvectors of the centred kernel
    linear = vectors @ (gains * along)
    hat_root = executor.share(vectors * np.sqrt(gains.T))
    calls = [(block, mean, linear, hat_root) for block in features.blocks]
    found = np.concatenate(executor.map("factor-fitted", _fitted_and_leverage, calls))
    fitted, leverage = roots[:, None] * found[:, :-1], weights * (found[:, -1] + 1 / weights.sum())
    return Regression(
        factor.function(linear, accuracy_for(indicators, tol)),
        mean @ linear,
        fitted,
        ridge.cost(coef, values[:, None] * coef),
        held_out_errors(indicators.basis - fitted, leverage, weights),
        CONVERGED,
        0.0,
        factor.name,
        factor.rank,
        approximate,
    )


def on_top_eigenvectors(
    operator: KernelOperator,
    indicators: Indicators,
    ridge: Ridge,
    settings: Settings,
    limits: Limits,
    monitor: Monitor,
) -> Regression:
    size, weights = len(operator), indicators.roots**2
    column_bytes = 8 * size * BASIS_COPIES
    rank = min(
        size,
        settings.rank
        or max(16, min(_RANDOMIZED_RANK, int(operator.budget.client_room / 2 / column_bytes))),
    )
    needed = column_bytes * min(size, eigen.basis_width(rank, "randomized"))
    budget = operator.budget.reserve(f"A randomized SVD of rank {rank}", needed, ", or lower rank")
    products = product_operator(operator, budget.blocks)
    centred = Centred(products, indicators.roots)
    passes = Limits(min(_RANDOMIZED_PASSES, limits.iterations), limits.deadline)
    found = eigen.randomized(
        centred,
        rank,
        1e-6,
        passes,
        monitor,
        np.random.default_rng(settings.seed),
        basis_memory(operator),
    )

    kept = found.values > max(operator.tile.error * np.sqrt(weights.sum()), 1e-14 * found.values[0])
    values, vectors = found.values[kept], found.vectors[:, kept]
    coef = vectors @ (ridge.gains(values)[:, None] * (vectors.T @ indicators.basis))
    outputs = products @ (terms := centred.coefficients(coef))
    fitted = centred.of_values(outputs)
    leverage = vectors**2 @ (values * ridge.gains(values)) + weights / weights.sum()
    return Regression(
        expansion_over(operator, np.arange(size), terms, accuracy_for(indicators, settings.tol)),
        weights @ outputs / weights.sum(),
        fitted,
        ridge.cost(coef, fitted),
        held_out_errors(indicators.basis - fitted, leverage, weights),
        MAX_TIME if found.stop_reason == MAX_TIME else CONVERGED,
        found.residual,
        "none",
        rank,
        blocks=residence(products),
    )
