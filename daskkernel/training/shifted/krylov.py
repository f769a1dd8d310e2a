"""The exact solution: preconditioned block Lanczos on the true kernel."""

import math
from functools import partial

import numpy as np

from daskkernel.compression.preconditioner import CentredInverse
from daskkernel.matrix.operator import KernelOperator, basis_memory
from daskkernel.matrix.tiled import product_operator, residence
from daskkernel.native.arrays import beside
from daskkernel.native.sampling import spread_sample
from daskkernel.native.types import Floats
from daskkernel.solvers.block_cg import block_cg, by_parts, relative_residual
from daskkernel.solvers.control import CONVERGED, STALLED
from daskkernel.training.assembly import expansion_over
from daskkernel.training.shifted.regression import Regression, System
from daskkernel.training.shifted.setup import Setup

_CHECKED_ROWS = 256  # whose residual is also computed in float64
_RESTARTS = 3
_PROBE_SIZE = 3  # times tol: the probe is then solved roughly, even from a start that is good


def _checked(
    system: System, exact: KernelOperator, terms: Floats, fitted: Floats
) -> tuple[Floats, float]:
    """What centring took from the outputs, and the norm of their error, from a sample of rows."""
    rows = spread_sample(len(exact), _CHECKED_ROWS)
    roots = system.roots[rows]
    errors = roots[:, None] * by_parts(partial(exact.rows_times, rows), terms) - fitted[rows]
    offset = system.centring * (roots @ errors) / (roots @ roots)
    errors -= roots[:, None] * offset
    return offset.real, float(np.linalg.norm(errors) * math.sqrt(len(exact) / len(rows)))


class _Leverage:
    """The diagonal of the hat matrix, from that of the preconditioner's inverse.

    The preconditioner knows fewer of a row's neighbours than the kernel does, so its diagonal is
    too small. One random vector, solved beside the indicators, measures by how much.
    """

    def __init__(self, system: System, setup: Setup, precondition: CentredInverse) -> None:
        settings, size = system.settings, len(system.roots)
        diagonal = setup.preconditioner.diagonal() - precondition.correction
        self._diagonal = np.maximum(diagonal, 1e-300)
        self.probe, self._expected = np.zeros((size, 0)), 0.0
        if not setup.preconditioner.exact:
            signs = np.random.default_rng(settings.seed).choice([-1.0, 1.0], (size, 1))
            sizes = np.sqrt(np.maximum(self._diagonal, 1e-3 * self._diagonal.mean()))
            probe = system.scaled(None).project(signs / sizes[:, None])
            self.probe = probe * _PROBE_SIZE * min(settings.tol, 0.1) / (np.linalg.norm(probe) or 1)
            self._expected = float(np.sum(self.probe * precondition(self.probe)))

    def given(self, solved: np.ndarray, shift: float) -> np.ndarray:
        growth = 1.0
        if self._expected > 0:
            growth = max(1, abs(solved[:, -1] @ self.probe[:, 0]) / self._expected)
        return np.clip(1 - shift * growth * self._diagonal, 0, 1 - 1e-9)


def on_true_kernel(system: System, setup: Setup, start: np.ndarray | None) -> Regression:
    """Solve until the residual, rounding included, is under ``tol``; in float64 if need be."""
    _, operator, roots, right, ridge, settings, limits, monitor, *_ = system
    products, tol, own = setup.products, settings.tol, slice(right.shape[1])
    precondition = CentredInverse(setup.preconditioner.inverse, roots, system.centring)
    leverage = _Leverage(system, setup, precondition) if system.holds_out else None
    both = np.hstack([right, leverage.probe]) if leverage else right
    solved = None if start is None else np.pad(start, ((0, 0), (0, both.shape[1] - own.stop)))
    for remaining in reversed(range(_RESTARTS)):
        centred, near = system.scaled(products), beside(basis_memory(operator), both)
        solved, reason, defect = block_cg(
            centred, ridge.shift, near, solved, precondition, 0.9 * tol, limits, monitor
        )
        del near
        solution = centred.project(solved[:, own])
        terms = centred.coefficients(solution)
        fitted = right - defect[:, own] - ridge.shift * solved[:, own]
        if settings.polish:
            offset, rounding = _checked(system, operator.exact, terms, fitted)
            rounding /= float(np.linalg.norm(right)) or 1
        else:
            outputs = by_parts(products.__matmul__, terms).real
            offset, rounding = system.centring * np.average(outputs, 0, roots**2), 0.0
        residual = math.hypot(relative_residual(defect[:, own], right), rounding)
        if residual <= tol or limits.reached or not remaining:
            break
        if operator.exact is not operator and (rounding > 0.3 * tol or reason == STALLED):
            operator = operator.exact
            products = product_operator(operator)

    shift, coef, fitted, held_out = abs(ridge.shift), solution.real, fitted.real, None
    if leverage:
        share = leverage.given(solved, shift) / np.maximum(roots**2, 1)  # type: ignore[arg-type]
        held_out = right - fitted + (share / (1 - share))[:, None] * shift * coef
    return Regression(
        np.ascontiguousarray(terms.real),
        partial(expansion_over, operator, np.arange(len(operator))),
        offset,
        fitted,
        ridge.cost(coef, fitted),
        held_out,
        CONVERGED if residual <= tol else limits.reached or STALLED,
        residual,
        setup.preconditioner.rank,
        operator.tile,
        residence(products),
        solution,
    )
