"""The exact discriminant: preconditioned block Lanczos on the true kernel."""

import math
from functools import partial

import numpy as np

from daskkernel.compression.preconditioner import CentredInverse
from daskkernel.matrix.centered import Centred
from daskkernel.matrix.operator import KernelOperator, basis_memory
from daskkernel.matrix.tiled import product_operator, residence
from daskkernel.native.arrays import beside
from daskkernel.native.sampling import spread_sample
from daskkernel.solvers.block_cg import block_cg, by_parts, relative_residual
from daskkernel.solvers.control import CONVERGED, STALLED
from daskkernel.training.assembly import expansion_over
from daskkernel.training.settings import Settings
from daskkernel.training.shifted.regression import Regression, System
from daskkernel.training.shifted.setup import Setup
from daskkernel.training.shifted.spectral import accuracy_for

_CHECKED_ROWS = 256  # whose residual is also computed in float64
_RESTARTS = 3
_PROBE_SIZE = 3  # times tol: the probe is then solved roughly, even from a start that is good


def _rounding(
    operator: KernelOperator, terms: np.ndarray, outputs: np.ndarray, roots: np.ndarray
) -> float:
    """The norm of a product's rounding error, from a sample of its rows in float64."""
    if operator.exact is operator:
        return 0.0
    rows = spread_sample(len(operator), _CHECKED_ROWS)
    errors = by_parts(partial(operator.exact.rows_times, rows), terms) - outputs[rows]
    errors = roots[rows, None] * (errors - errors.mean(axis=0))
    return float(np.linalg.norm(errors) * math.sqrt(len(operator) / len(rows)))


class _Leverage:
    """The diagonal of the hat matrix, from that of the preconditioner's inverse.

    The preconditioner knows fewer of a row's neighbours than the kernel does, so its diagonal is
    too small. One random vector, solved beside the indicators, measures by how much.
    """

    def __init__(
        self, setup: Setup, precondition: CentredInverse, roots: np.ndarray, settings: Settings
    ) -> None:
        self._diagonal = np.maximum(
            setup.factor.inverse_diagonal() - precondition.correction, 1e-300
        )
        signs = np.random.default_rng(settings.seed).choice([-1.0, 1.0], (len(roots), 1))
        probe = Centred(None, roots).project(
            signs / np.sqrt(np.maximum(self._diagonal, 1e-3 * self._diagonal.mean()))[:, None]
        )
        self.probe = probe * (_PROBE_SIZE * min(settings.tol, 0.1) / (np.linalg.norm(probe) or 1))
        self._expected = float(np.sum(self.probe * precondition(self.probe)))
        self._needed = setup.factor.leaves > 1

    def given(self, solved: np.ndarray, shift: float) -> np.ndarray:
        growth = 1.0
        if self._needed and self._expected > 0:
            growth = max(1, abs(solved @ self.probe[:, 0]) / self._expected)
        return np.clip(1 - shift * growth * self._diagonal, 0, 1 - 1e-9)


def on_true_kernel(system: System, setup: Setup, start: np.ndarray | None) -> Regression:
    """Solve until the residual, rounding included, is under ``tol``; in float64 if need be."""
    _, operator, indicators, ridge, settings, limits, monitor, _ = system
    products, roots, right, tol = setup.products, indicators.roots, indicators.basis, settings.tol
    precondition = CentredInverse(setup.inverse, roots)
    leverage = _Leverage(setup, precondition, roots, settings)
    both = np.hstack([right, leverage.probe])
    solved = None if start is None else np.pad(start, ((0, 0), (0, 1)))
    for remaining in reversed(range(_RESTARTS)):
        centred = Centred(products, roots)
        near = beside(basis_memory(operator), both)
        solved, reason = block_cg(
            centred, ridge.shift, near, solved, precondition, 0.9 * tol, limits, monitor
        )
        del near
        solution = centred.project(solved[:, :-1])
        outputs = by_parts(products.__matmul__, terms := centred.coefficients(solution))
        fitted = centred.of_values(outputs)
        rounding = _rounding(operator, terms, outputs, roots) if settings.polish else 0.0
        rounding /= float(np.linalg.norm(right))
        defect = relative_residual(right - fitted - ridge.shift * solution, right)
        residual = math.hypot(defect, rounding)
        if residual <= tol or limits.reached or not remaining:
            break
        if operator.exact is not operator and (rounding > 0.3 * tol or reason == STALLED):
            operator = operator.exact
            products = product_operator(operator)

    weights, shift, coef, fitted = roots**2, abs(ridge.shift), solution.real, fitted.real
    own = leverage.given(solved[:, -1], shift) / np.maximum(weights, 1)  # type: ignore[index]
    terms, accuracy = np.ascontiguousarray(terms.real), accuracy_for(indicators, tol)
    return Regression(
        expansion_over(operator, np.arange(len(operator)), terms, accuracy),
        weights @ outputs.real / weights.sum(),
        fitted,
        ridge.cost(coef, fitted),
        right - fitted + (own / (1 - own))[:, None] * shift * coef,  # the leave-one-out formula
        CONVERGED if residual <= tol else limits.reached or STALLED,
        residual,
        setup.rank,
        operator.tile,
        residence(products),
        solution,
    )
