"""Kernel discriminant analysis."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from daskkernel.estimators import targets
from daskkernel.estimators.base import Classifier
from daskkernel.estimators.context import FitContext, Output
from daskkernel.estimators.docstrings import documented
from daskkernel.estimators.shifted import BLOCK_COPIES, FACTOR_COPIES, ShiftedEstimator
from daskkernel.io.rows import RowsLike
from daskkernel.matrix.operator import KernelOperator
from daskkernel.models.discriminant import Discriminant
from daskkernel.native.types import Floats, Indices, Labels
from daskkernel.solvers.control import CONVERGED, STALLED, Limits, Monitor
from daskkernel.solvers.discriminant import Indicators, Ridge, directions
from daskkernel.training.shifted import discriminant as kda
from daskkernel.training.shifted.regression import Regression, System

_NEVER = -1e6  # the logit of a class that has no weight


@documented
@dataclass(eq=False, repr=False)
class KernelDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin, Classifier, TransformerMixin, ShiftedEstimator
):
    """Fisher's discriminant in a kernel's feature space, without holding the kernel matrix.

    With the centred kernel ``K`` and the class matrix ``W`` (blocks of ``1 / n_c``), it solves
    ``K W K a = lambda (K K + alpha R) a``.

    Parameters
    ----------
    n_components : int, default=None
        Columns of ``transform``; at most, and by default, one fewer than the classes.
    alpha : float or "auto", default="auto"
        Strength of the penalty; "auto" takes the best by leave-one-out error on a sample.
    penalty : "rkhs" or "coef", default="rkhs"
        ``R`` is ``K``, the norm of the direction; or ``I``, the norm of its coefficients.
    solver : "lanczos" or "randomized", default="lanczos"
        Exact, or on the top ``rank`` eigenvectors.
    priors : array of shape (classes,), default=None
        For classification; None is the classes' shares of the weight.
    tol : float, default=1e-2
        Relative residual of the linear system behind the directions; for "randomized", of the
        eigenvectors.
    max_iter : int or None, default=-1
        Cap on Lanczos iterations, or on randomized passes; -1 or None for no cap.

    Attributes
    ----------
    classes_, priors_ : array of shape (classes,)
    alpha_ : float
        The penalty's strength that the fit used.
    eigenvalues_ : array of shape (n_components,)
        The pencil's, from 0 to 1, largest first.
    explained_variance_ratio_ : array of shape (n_components,)
        Each direction's share of the ratios of between-class to within-class scatter.
    n_iter_ : int
    mean_, scale_ : array of shape (features,)
        The kernel sees ``(X - mean_) / scale_``.
    gamma_ : float
    n_features_in_ : int
    feature_names_in_ : array of shape (features,)
        Only after a fit on a dataframe.
    report_ : FitReport
        How the fit ended, and the route that it took.

    Examples
    --------
    >>> import daskkernel as dk
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> dk.KernelDiscriminantAnalysis().fit_transform(X, y).shape
    (150, 2)
    """

    n_components: int | None = None
    _: KW_ONLY
    alpha: float | str = "auto"
    penalty: str = "rkhs"
    solver: str = "lanczos"
    priors: ArrayLike | None = None
    tol: float = 1e-2

    def _check_priors(self, sizes: np.ndarray) -> Floats:
        priors = sizes if self.priors is None else np.asarray(self.priors, np.float64)
        shaped = priors.shape == sizes.shape
        if not (shaped and np.isfinite(priors).all() and priors.min() >= 0 and priors @ sizes > 0):
            raise ValueError(
                f"priors must be {len(sizes)} numbers from 0 up, one for each class, and not all "
                f"zero; got {self.priors!r}."
            )
        return priors / priors.sum()

    def _fit(self, context: FitContext) -> None:
        weights = targets.check_weights(context.sample_weight, len(context.rows))
        self.classes_, codes = targets.encode_labels(context.y, len(weights), context.classes)
        targets.require_two_classes(self.classes_, codes, weights)
        if (self.n_components or 1) >= len(self.classes_):
            raise ValueError(
                f"n_components cannot be larger than {len(self.classes_) - 1}, one fewer than the "
                f"{len(self.classes_)} classes; got {self.n_components}."
            )
        targets.require_moderate(weights)
        sizes = np.bincount(codes, weights, len(self.classes_))
        self.priors_ = self._check_priors(sizes)
        live, rows = np.flatnonzero(sizes), np.flatnonzero(weights)
        parts = 2 if self.penalty == "coef" else 1  # its shift makes the solution complex
        copies = BLOCK_COPIES * parts if self.polish else FACTOR_COPIES
        what = f"A discriminant of {len(rows):,} rows in {len(live)} classes"
        job = context.job.reserve(what, 8 * copies * len(rows) * len(live))
        context = replace(context, job=job)
        codes = live.searchsorted(codes[rows])
        indicators = Indicators.of(codes, weights[rows])
        operator, ridge, resolved = self._operator_and_ridge(context, weights, rows, codes)
        settings, monitor = self._settings(), Monitor(context.progress)
        limits = Limits(settings.max_iter, self._deadline(context))
        problem = operator, indicators.roots, indicators.basis, ridge
        system = System(job, *problem, settings, limits, monitor, context.watch)
        start = self._start(system, indicators, self.classes_[live]) if context.continues else None
        route, regression = self._solve(context, system, self.solver, start)
        self._adopt(indicators, regression, codes, live)
        # The outputs are of size 1 / sqrt(rows), and the logits ten times them.
        accuracy = 0.1 * self.tol / float(np.linalg.norm(indicators.roots))
        function = regression.function_of(regression.weights, accuracy)
        self._use_function(function, operator.tile.device)
        self._last: tuple[Labels, Floats] | None = None
        if regression.solution is not None:
            self._last = self.classes_[live], regression.solution @ indicators.mixing
        self.alpha_ = ridge.alpha
        if regression.stop_reason == CONVERGED and not resolved:
            regression = replace(regression, stop_reason=STALLED)
        self._report(system, route, regression)

    def _operator_and_ridge(
        self, context: FitContext, weights: Floats, rows: Indices, codes: Indices
    ) -> tuple[KernelOperator, Ridge, bool]:
        """The weaker the ridge, the more it amplifies rounding, so the precision depends on it."""
        plan = self._plan(context, weights)
        if isinstance(self.alpha, str):
            with context.watch("alpha"):
                sampled = plan(1e-6, hold=False).take(rows)
                ridge, _, resolved = kda.choose_ridge(sampled, codes, weights[rows], self.penalty)
        else:
            ridge, resolved = Ridge(self.penalty, float(self.alpha)), True
        accuracy = kda.entry_accuracy(self.tol, abs(ridge.shift), weights)
        return plan(1e-12 if self._kernel.linear else accuracy).take(rows), ridge, resolved

    def _shortfall(self) -> str:
        if (self.report_.residual or 0) <= self.tol:
            return "The choice of alpha could not reach the smaller columns"
        return super()._shortfall()

    def _start(self, system: System, indicators: Indicators, classes: Labels) -> Floats | None:
        """The last solution, which is kept as a column for each class, on more rows and classes."""
        if self._last is None:
            return None
        (known, columns), shift = self._last, system.ridge.shift
        start = np.zeros((len(system.operator), len(classes)), np.result_type(columns, shift))
        start[: len(columns), classes.searchsorted(known)] = columns
        start = start @ np.linalg.pinv(indicators.mixing)
        return start if self.penalty == "coef" else start.real

    def _adopt(
        self, indicators: Indicators, regression: Regression, codes: Indices, live: Indices
    ) -> None:
        found = directions(indicators, regression.fitted, regression.cost)
        classes = len(self.classes_)
        # Few linear features cannot collapse the classes, and there the rule is that of plain LDA.
        if self._kernel.linear and self.n_features_in_ < indicators.sizes.sum() / 2:
            rule = kda.gaussian_rule(indicators, regression, found)
        else:
            rule = kda.calibrated_rule(indicators, regression, codes)
        slopes = np.zeros((len(live) - 1, classes))
        intercepts = np.full(classes, _NEVER)
        slopes[:, live], intercepts[live] = rule
        intercepts += np.log(self.priors_, out=np.full(classes, _NEVER), where=self.priors_ > 0)

        kept = slice(self.n_components)
        absent = (0, classes - len(live))
        eigenvalues = np.pad(found.eigenvalues, absent)
        ratios = eigenvalues / np.maximum(1 - eigenvalues, 1e-15)
        self.eigenvalues_ = eigenvalues[kept]
        self.explained_variance_ratio_ = ratios[kept] / (ratios.sum() or 1)
        rotation = np.pad(found.rotation, ((0, 0), absent))[:, kept]
        offset = regression.offset
        self._discriminant = Discriminant(self.classes_, offset, rotation, slopes, intercepts)

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def _classify(self, X: RowsLike, label: str, finish: str, named: bool = True) -> Output:
        self._require_fitted()
        rule, names = getattr(self._discriminant, finish), self.classes_ if named else None
        return self._apply(X, label, rule, len(self.classes_), names)

    @documented
    def transform(self, X: RowsLike) -> Output:
        """Projections on the directions, centred as the training rows were.

        On the training rows, within-class scatter plus the penalty has unit variance.

        Returns
        -------
        projections : array of shape (rows, n_components)
            Lazy for Dask input.

        Examples
        --------
        >>> import daskkernel as dk
        >>> model = dk.KernelDiscriminantAnalysis().fit([[0], [5]] * 5, [0, 1] * 5)
        >>> model.transform([[0], [2], [5]]).shape
        (3, 1)
        """
        self._require_fitted()
        names = self.get_feature_names_out()
        return self._apply(X, "transform", self._discriminant.project, len(self.classes_), names)

    @documented
    def decision_function(self, X: RowsLike) -> Output:
        """Log odds of the second class for two classes; else each class's logit.

        Returns
        -------
        decisions : array of shape (rows,) or (rows, classes)
            Lazy for Dask input.

        Examples
        --------
        >>> import daskkernel as dk
        >>> model = dk.KernelDiscriminantAnalysis().fit([[0], [5]] * 5, [0, 1] * 5)
        >>> (model.decision_function([[0], [5]]) > 0).tolist()
        [False, True]
        """
        return self._classify(X, "decide", "scores", named=False)

    @documented
    def predict(self, X: RowsLike) -> Output:
        """The most probable class. It uses all the directions, whatever ``n_components`` is.

        Returns
        -------
        labels : array of shape (rows,)
            Lazy for Dask input.

        Examples
        --------
        >>> import daskkernel as dk
        >>> model = dk.KernelDiscriminantAnalysis().fit([[0], [5]] * 5, [0, 1] * 5)
        >>> model.predict([[0], [5]]).tolist()
        [0, 1]
        """
        return self._classify(X, "predict", "labels")

    @documented
    def predict_proba(self, X: RowsLike) -> Output:
        """Calibrated probabilities.

        Returns
        -------
        probabilities : array of shape (rows, classes)
            In the order of ``classes_``. Lazy for Dask input.

        Examples
        --------
        >>> import daskkernel as dk
        >>> model = dk.KernelDiscriminantAnalysis().fit([[0], [5]] * 5, [0, 1] * 5)
        >>> model.predict_proba([[0], [5]]).round().tolist()
        [[1.0, 0.0], [0.0, 1.0]]
        """
        return self._classify(X, "predict-proba", "probabilities")

    @documented
    def predict_log_proba(self, X: RowsLike) -> Output:
        """The logarithms of ``predict_proba``, which do not underflow.

        Returns
        -------
        logarithms : array of shape (rows, classes)
            Lazy for Dask input.

        Examples
        --------
        >>> import daskkernel as dk
        >>> model = dk.KernelDiscriminantAnalysis().fit([[0], [5]] * 5, [0, 1] * 5)
        >>> model.predict_log_proba([[0], [5]]).argmax(axis=1).tolist()
        [0, 1]
        """
        return self._classify(X, "predict-proba", "log_probabilities")
