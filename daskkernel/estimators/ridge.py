"""Kernel ridge regression."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin

from daskkernel.estimators import targets
from daskkernel.estimators.base import Regressor
from daskkernel.estimators.context import FitContext, Output, VectorLike
from daskkernel.estimators.docstrings import documented
from daskkernel.estimators.pairwise import PairwiseEstimator
from daskkernel.estimators.parameters import Rule, one_of
from daskkernel.estimators.shifted import BLOCK_COPIES, FACTOR_COPIES, ShiftedEstimator
from daskkernel.io.rows import RowsLike
from daskkernel.matrix.centered import Centred
from daskkernel.matrix.operator import KernelOperator
from daskkernel.models.decisions import Outputs
from daskkernel.models.expansion import Expansion
from daskkernel.native.types import Floats, Indices
from daskkernel.solvers.control import CONVERGED, Limits, Monitor
from daskkernel.solvers.discriminant import Ridge
from daskkernel.training.assembly import shown_rows
from daskkernel.training.shifted.discriminant import entry_accuracy
from daskkernel.training.shifted.penalty import choose_alpha
from daskkernel.training.shifted.regression import Regression, System
from daskkernel.training.shifted.routing import solve
from daskkernel.training.shifted.setup import Reusable

_LEAST_ALPHA = 1e-11  # for each row; it stands in for zero
_LEAST_SPREAD = 1e-3  # of a target's size, that tol is relative to
_TRIAL_TOL = 1e-3


def _are_strengths(value: object) -> bool:
    array = np.asarray(value)
    numeric = array.dtype.kind in "iuf" and array.ndim <= 1
    return numeric and bool((np.isfinite(array) & (array >= 0)).all())


class _Targets(NamedTuple):
    """On the rows that have weight: ``roots * (y - means) = right * scales``."""

    rows: Indices
    roots: Floats
    right: Floats
    means: Floats
    scales: Floats
    spread: float  # the least of the columns' deviations, as a share of their sizes
    flat: bool  # y is a vector, and not a matrix of columns

    @classmethod
    def of(cls, y: Floats, weights: Floats, centring: bool) -> "_Targets":
        rows, flat = np.flatnonzero(weights), y.ndim == 1
        roots, y = np.sqrt(weights[rows]), y.reshape(len(y), -1)[rows]
        means = centring * np.average(y, 0, weights[rows])
        reach = np.abs(y - means).max(axis=0)
        right = roots[:, None] * (y - means) / np.where(reach, reach, 1)
        sizes = np.linalg.norm(right, axis=0)
        right /= np.where(sizes, sizes, 1)
        spreads = np.linalg.norm(Centred(None, roots).project(right), axis=0)[sizes > 0]
        spread = max(spreads.min(initial=1), _LEAST_SPREAD)
        return cls(rows, roots, right, means, reach * sizes, spread, flat)


@documented
@dataclass(eq=False, repr=False)
class KernelRidge(MultiOutputMixin, Regressor, PairwiseEstimator, ShiftedEstimator):
    """Kernel ridge regression, without holding the kernel matrix.

    It minimises ``sum((y - f(x) - intercept)^2) + alpha |f|^2``, for one target or several.

    Parameters
    ----------
    alpha : float, array of shape (targets,) or "auto", default=1.0
        Strength of the penalty. "auto" takes the best by leave-one-out error, for about four fits.
    kernel : str or callable, default="linear"
        As in ``SVC``; or "polynomial", "cosine", "chi2" or "additive_chi2". A callable takes two
        rows, or far faster, two blocks of rows.
    gamma : float, "scale" or None, default=None
        The kernel's coefficient. None is ``1 / features``.
    coef0 : float, default=1
        The constant term of the "poly" and "sigmoid" kernels.
    fit_intercept : bool, default=False
        Fit a constant too, which is not penalised.
    tol : float, default=1e-4
        Residual of the linear system, relative to the target's deviation. It bounds the error of
        the fitted values.
    max_iter : int or None, default=-1
        Cap on Lanczos iterations; -1 or None for no cap.

    Attributes
    ----------
    dual_coef_ : array of shape (rows,) or (rows, targets)
    X_fit_ : array or sparse matrix of shape (rows, features)
        The model is ``k(X, X_fit_) @ dual_coef_ + intercept_``. With Nystrom's compression and
        ``polish=False``, these are the landmarks. It is empty for a precomputed kernel, or where
        the model does not need it and it would fill a quarter of the memory.
    intercept_ : float or array of shape (targets,)
    alpha_ : float or array of shape (targets,)
        The penalty's strength that the fit used.
    n_iter_ : int
    mean_, scale_ : array of shape (features,)
        The kernel sees ``(X - mean_) / scale_``.
    gamma_ : float
    n_features_in_ : int
    feature_names_in_ : array of shape (features,)
        Only after a fit on a dataframe.
    report_ : FitReport

    Examples
    --------
    >>> import daskkernel as dk
    >>> model = dk.KernelRidge(1e-6, fit_intercept=True).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[3]]).round(3).tolist()
    [7.0]
    """

    alpha: ArrayLike | str = 1.0
    _: KW_ONLY
    fit_intercept: bool = False
    tol: float = 1e-4

    _rules: ClassVar[Mapping[str, Rule]] = {
        "alpha": Rule("a number from 0 up, one for each target,", _are_strengths) | one_of("auto")
    }
    _as_targets = staticmethod(targets.as_columns)

    @property
    def _shift_invariant(self) -> bool:  # type: ignore[override]
        return bool(self.fit_intercept)

    def _fit(self, context: FitContext) -> None:
        weights = targets.check_weights(context.sample_weight, len(context.rows))
        targets.require_moderate(weights)
        y = targets.as_columns(context.y, len(weights))
        needed = 8 * (BLOCK_COPIES if self.polish else FACTOR_COPIES) * y.size
        context = replace(context, job=context.job.reserve(f"{y.size:,} targets", needed))
        own = _Targets.of(y, weights, bool(self.fit_intercept))
        plan, limits = self._plan(context, weights), Limits(deadline=self._deadline(context))

        def system(alpha: float, columns: Indices | slice, tol: float) -> System:
            settings = replace(self._settings(), tol=tol * own.spread)
            shift = alpha or _LEAST_ALPHA * weights.sum()
            accuracy = entry_accuracy(settings.tol, shift, weights)
            operator = plan(1e-12 if self._kernel.linear else accuracy).take(own.rows)
            problem = operator, own.roots, own.right[:, columns], Ridge("rkhs", shift)
            capped = replace(limits, iterations=settings.max_iter)
            means = settings, capped, Monitor(context.progress), context.watch
            return System(context.job, *problem, *means, bool(self.fit_intercept))

        alphas = self._alphas(own, plan, system)
        start = self._start(own) if context.continues else None
        groups = [np.flatnonzero(alphas == alpha) for alpha in np.unique(alphas)]
        solved = []
        for columns in groups:
            one = system(alphas[columns[0]], columns, self.tol)._replace(holds_out=False)
            first = None if start is None else one.scaled(None).project(start[:, columns])
            solved.append((one, *self._solve(context, one, "lanczos", first)))
        order = np.argsort(np.concatenate(groups))
        worst = max(solved, key=lambda s: (s[2].stop_reason != CONVERGED, s[2].residual))
        self._adopt(own, [s[2] for s in solved], order, alphas, worst[0].operator.tile.device)
        self._keep_rows(own, plan(1.0, hold=False), worst[1].matrix)
        self.alpha_ = alphas if np.ndim(self.alpha) else float(alphas[0])
        self._report(*worst)

    def _alphas(
        self, own: _Targets, plan: Callable[..., KernelOperator], system: Callable[..., System]
    ) -> Floats:
        count, errors = len(own.scales), [1.0]

        def error_at(alpha: float) -> float:
            trial = system(alpha, slice(None), max(self.tol, min(_TRIAL_TOL, min(errors) / 30)))
            if trial.limits.reached:
                return math.inf
            regression = solve(trial, "lanczos", None, Reusable())[1]
            error = float(np.linalg.norm(regression.held_out) / math.sqrt(count))  # type: ignore[arg-type]
            errors.append(error / own.spread if regression.stop_reason == CONVERGED else math.inf)
            return errors[-1]

        if isinstance(self.alpha, str):
            operator = plan(1e-6, hold=False).take(own.rows)
            problem = own.roots, own.right, bool(self.fit_intercept)
            return np.full(count, choose_alpha(operator, *problem, error_at))
        if np.size(self.alpha) not in (1, count):
            raise ValueError(f"alpha has {np.size(self.alpha)} values, but y has {count} targets.")
        return np.broadcast_to(np.asarray(self.alpha, np.float64), count).copy()

    def _start(self, own: _Targets) -> Floats:
        """The last solution, with zeros for the new rows."""
        start = np.zeros(own.right.shape)
        start[: len(self._last)] = self._last
        return start / own.roots[:, None] / np.where(own.scales, own.scales, 1)

    def _adopt(
        self, own: _Targets, parts: list[Regression], order: Indices, alphas: Floats, device: str
    ) -> None:
        def joined(arrays: list[Floats]) -> Floats:
            return np.concatenate(arrays, axis=-1)[..., order] * own.scales

        least_scale = own.scales[own.scales > 0].min(initial=math.inf)
        rms = own.spread * least_scale / np.linalg.norm(own.roots)
        weights = joined([part.weights for part in parts])
        self._use_function(parts[0].function_of(weights, min(self.tol * rms, 1e30)), device)
        self._decisions = Outputs(own.means - joined([part.offset for part in parts]), own.flat)  # type: ignore[assignment]
        if parts[0].solution is None:
            errors = own.right * own.scales - joined([part.fitted for part in parts])
            shifts = np.where(alphas, alphas, _LEAST_ALPHA * (own.roots @ own.roots))
            weights = own.roots[:, None] * errors / shifts
        self._last = weights

    def _keep_rows(self, own: _Targets, operator: KernelOperator, matrix: str) -> None:
        function = self._function
        if matrix == "nystrom" and isinstance(function, Expansion):
            self.X_fit_, coef = function.rows, function.weights
        else:
            coef = np.zeros((len(operator), len(own.scales)))
            coef[own.rows] = self._last
            self.X_fit_ = shown_rows(operator, function)
        self.dual_coef_ = coef[:, 0] if own.flat else coef

    @property
    def intercept_(self) -> Floats | float:
        self._require_fitted()
        values = np.zeros((1, len(self._decisions.intercepts)))
        if self._kernel.linear and self._kernel.scale is None:  # its rows may have been centred
            values = self._function(np.zeros((1, self.n_features_in_)))
        return self._decisions(values)[0]

    @documented
    def partial_fit(self, X: RowsLike, y: VectorLike, sample_weight: VectorLike = None) -> Self:  # type: ignore[override]
        """Add rows, and reach the optimum over all the rows seen, as ``SVC.partial_fit`` does.

        Returns
        -------
        self
        """
        return super().partial_fit(X, y, sample_weight=sample_weight)

    @documented
    def predict(self, X: RowsLike) -> Output:
        """The estimate of each row's targets.

        Returns
        -------
        estimates : array of shape (rows,) or (rows, targets)
            Lazy for Dask input.
        """
        self._require_fitted()
        return self._apply(X, "predict", self._decisions, len(self._decisions.intercepts))
