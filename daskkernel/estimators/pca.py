"""Kernel principal component analysis."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from daskkernel.estimators.context import FitContext, Output, VectorLike
from daskkernel.estimators.docstrings import documented
from daskkernel.estimators.pairwise import PairwiseEstimator
from daskkernel.estimators.parameters import BOOLEAN, NONE, NOT_NEGATIVE, Rule, integer, one_of
from daskkernel.estimators.ridge import KernelRidge
from daskkernel.io.rows import RowsLike, is_lazy
from daskkernel.matrix.operator import KernelOperator
from daskkernel.models.decisions import Outputs
from daskkernel.native.sampling import spread_sample
from daskkernel.native.types import Floats
from daskkernel.solvers.control import CONVERGED, MAX_ITER, Limits, Monitor
from daskkernel.training.assembly import expansion_over, shown_rows
from daskkernel.training.report import FitReport
from daskkernel.training.shifted import components

_TOL, _RANDOMIZED_PASSES = 1e-6, 7
_ROUNDING, _NEGATIVE = 1e-12, 1e-5  # of the largest eigenvalue; as in scikit-learn
_CENTRING_ROWS = 256
_SHARED = "kernel degree coef0 smoothness kernel_params memory_limit store device verbose"


@documented
@dataclass(eq=False, repr=False)
class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, PairwiseEstimator):
    """Principal components in a kernel's feature space, without holding the kernel matrix.

    Parameters
    ----------
    n_components : int, default=None
        None is all that are not zero. That is refused for over 5,000 rows, unless the kernel is
        linear and the columns are few.
    kernel : str or callable, default="linear"
        As in ``KernelRidge``.
    gamma : float, "scale" or None, default=None
        The kernel's coefficient. None is ``1 / features``.
    coef0 : float, default=1
        The constant term of the "poly" and "sigmoid" kernels.
    alpha : float, default=1.0
        Of the ridge regression behind ``inverse_transform``.
    fit_inverse_transform : bool, default=False
        Fit that regression, from the components to the rows.
    eigen_solver : "auto", "dense", "arpack", "lanczos" or "randomized", default="auto"
        "arpack" is our block Lanczos, which also stands in for "dense" from 5,000 rows.
    tol : float, default=0
        Each ``|K v - value v|`` ends under ``tol`` times the largest value; 0 is 1e-6.
    max_iter : int or None, default=None
        Cap on the products with the kernel.
    iterated_power : int or "auto", default="auto"
        For "randomized", the passes after which its result stands; "auto" is 7.
    remove_zero_eig : bool, default=False
        Leave out components whose eigenvalue is zero.
    copy_X : bool, default=True
        Accepted, with no effect: the model always owns its rows.
    n_jobs : int, default=None
        Accepted, with no effect: Dask's workers or threads are used.

    Attributes
    ----------
    eigenvalues_ : array of shape (n_components,)
        Of the centred kernel, largest first.
    eigenvectors_ : array of shape (rows, n_components)
        The largest entry of each is positive.
    X_fit_ : array or sparse matrix of shape (rows, features)
        It may be empty, as in ``KernelRidge``.
    dual_coef_, X_transformed_fit_ : array of shape (rows, features) and (rows, n_components)
        Of the inverse transform, if there is one.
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
    >>> dk.KernelPCA(1).fit_transform([[0, 0], [3, 4], [15, 20]]).round().tolist()
    [[-10.0], [-5.0], [15.0]]
    """

    n_components: int | None = None
    _: KW_ONLY
    alpha: float = 1.0
    fit_inverse_transform: bool = False
    eigen_solver: str = "auto"
    tol: float = 0
    max_iter: int | None = None
    iterated_power: int | str = "auto"
    remove_zero_eig: bool = False
    copy_X: bool = True
    n_jobs: int | None = None

    _rules: ClassVar[Mapping[str, Rule]] = {
        "alpha": NOT_NEGATIVE,
        "copy_X": BOOLEAN,
        "eigen_solver": one_of("auto", "dense", "arpack", "lanczos", "randomized"),
        "fit_inverse_transform": BOOLEAN,
        "iterated_power": integer(0) | one_of("auto"),
        "n_jobs": integer(-(2**31)) | NONE,
        "remove_zero_eig": BOOLEAN,
        "tol": NOT_NEGATIVE,
    }

    @documented
    def fit(self, X: RowsLike, y: VectorLike = None) -> Self:  # type: ignore[override]
        """Find the components. ``y`` is ignored.

        Returns
        -------
        self
        """
        return super().fit(X)

    def _count(self, operator: KernelOperator) -> int:
        if self.n_components is not None:
            return min(self.n_components, len(operator))
        if components.has_few_columns(operator):
            return operator.tile.features
        if len(operator) > components.MOST_DENSE_ROWS:
            raise ValueError(
                f"n_components=None asks for all {len(operator):,} components, which take the "
                "whole kernel matrix and cubic time. Pass the number that you need, such as 50."
            )
        return len(operator)

    def _fit(self, context: FitContext) -> None:
        if self.fit_inverse_transform and self.kernel == "precomputed":
            raise ValueError(
                "Cannot fit_inverse_transform with a precomputed kernel. Pass the rows."
            )
        settings = replace(self._settings(), tol=self.tol or _TOL)
        plan, monitor = self._plan(context, None), Monitor(context.progress)
        operator = plan(10 * settings.tol if self._kernel.stationary else 1e-12)
        limits, rough = Limits(settings.max_iter, self._deadline(context)), False
        if self.eigen_solver == "randomized":
            passes = _RANDOMIZED_PASSES if self.iterated_power == "auto" else self.iterated_power
            rough = (passes := 2 * int(passes) + 1) <= limits.iterations
            limits.iterations = min(limits.iterations, passes)
        with context.watch("solve"):
            how = self._count(operator), self.eigen_solver, settings, limits, monitor
            pairs, route = components.principal_components(context.job, operator, *how)
        self._keep(pairs.values, pairs.vectors)
        self._adopt(operator, 100 * settings.tol)
        self._inverse = self._fit_inverse(context) if self.fit_inverse_transform else None
        rough &= pairs.stop_reason == MAX_ITER
        reason = CONVERGED if rough else pairs.stop_reason
        self.n_iter_ = max(1, len(monitor.history))
        self.report_ = FitReport(
            converged=reason == CONVERGED,
            stop_reason=reason,
            approximate=rough,
            compression="none",
            rank=0,
            precision="float64" if "float64" in route.tile else "float32",
            device=operator.tile.device,
            residual=pairs.residual,
            blocks=route.entries,
            route=route,
            history=tuple(monitor.history),
            timings=context.watch.timings(),
        )

    def _keep(self, values: Floats, vectors: Floats) -> None:
        if values.min() < -max(_NEGATIVE * values.max(), 1e-10):
            raise ValueError(
                f"There are significant negative eigenvalues, down to {values.min():.3g}: this "
                "kernel is not positive semi-definite. Lower n_components, or choose another."
            )
        values = np.where(values > _ROUNDING * max(values.max(), 0), values, 0)
        kept = (values > 0) | (self.n_components is not None and not self.remove_zero_eig)
        vectors = vectors[:, kept]
        largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
        self.eigenvalues_, self.eigenvectors_ = values[kept], vectors * np.where(largest < 0, -1, 1)

    def _adopt(self, operator: KernelOperator, tol: float) -> None:
        """The projections of a sample of the rows show what centring subtracts."""
        size, roots = len(operator), np.sqrt(self.eigenvalues_)
        weights = self.eigenvectors_ / np.where(roots, roots, np.inf)
        weights -= weights.mean(axis=0)
        accuracy = tol * roots.max(initial=0) / np.sqrt(size)
        function = expansion_over(operator, np.arange(size), weights, accuracy)
        rows, intercepts = spread_sample(size, _CENTRING_ROWS), np.zeros(len(roots))
        if len(roots):
            values = operator.exact.rows_times(rows, weights)
            intercepts = np.mean(roots * self.eigenvectors_[rows] - values, axis=0)
        self._use_function(function, operator.tile.device)
        self._decisions, self.X_fit_ = Outputs(intercepts), shown_rows(operator, function)

    def _fit_inverse(self, context: FitContext) -> KernelRidge:
        if sp.issparse(context.rows.take(slice(0, 1)).fetch()):
            raise NotImplementedError("Inverse transform not implemented for sparse matrices!")
        context.job.budget.reserve("The inverse transform", context.rows.nbytes)
        shared = {name: getattr(self, name) for name in _SHARED.split()}
        ridge = KernelRidge(self.alpha, gamma=self._kernel.gamma, **shared)
        ridge.fit(self.eigenvectors_ * np.sqrt(self.eigenvalues_), context.rows.fetch())
        ridge._seen = ridge._reusable = None
        return ridge

    def _ridge(self) -> KernelRidge:
        self._require_fitted()
        if self._inverse is None:
            raise NotFittedError("There is no inverse. Fit with fit_inverse_transform=True.")
        return self._inverse

    @property
    def dual_coef_(self) -> Floats:
        return self._ridge().dual_coef_

    @property
    def X_transformed_fit_(self) -> Floats:
        return self._ridge().X_fit_

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    @documented
    def transform(self, X: RowsLike) -> Output:
        """Projections on the components, centred as the training rows were.

        Returns
        -------
        projections : array of shape (rows, n_components)
            Lazy for Dask input.
        """
        self._require_fitted()
        names = self.get_feature_names_out()
        return self._apply(X, "transform", self._decisions, len(names), names)

    @documented
    def fit_transform(self, X: RowsLike, y: VectorLike = None) -> Output:
        """Fit, and project the same rows, which for rows in memory takes no further pass.

        Returns
        -------
        projections : array of shape (rows, n_components)
            Lazy for Dask input.
        """
        self.fit(X)
        return self.transform(X) if is_lazy(X) else self.eigenvectors_ * np.sqrt(self.eigenvalues_)

    def inverse_transform(self, X: RowsLike) -> Output:
        """Estimates of the rows that have these projections.

        Parameters
        ----------
        X : array of shape (rows, n_components)
            In memory or in Dask.

        Returns
        -------
        rows : array of shape (rows, features)
            Lazy for Dask input.
        """
        return self._ridge().predict(X.values if hasattr(X, "columns") else X)  # type: ignore[union-attr]
