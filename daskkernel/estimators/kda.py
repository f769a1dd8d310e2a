"""Kernel discriminant analysis."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.metrics import accuracy_score

from daskkernel.compression.identity import IdentityMap
from daskkernel.estimators import targets
from daskkernel.estimators.base import KernelEstimator
from daskkernel.estimators.context import FitContext
from daskkernel.kernels.definition import Kernel
from daskkernel.matrix.operator import KernelOperator
from daskkernel.models.discriminant import Discriminant
from daskkernel.solvers.control import CONVERGED, STALLED, Limits, Monitor
from daskkernel.solvers.discriminant import Indicators, Ridge, directions
from daskkernel.training.low_rank import LowRank, workable_rank
from daskkernel.training.report import FitReport
from daskkernel.training.shifted import discriminant as kda
from daskkernel.training.shifted.journal import LanczosJournal
from daskkernel.training.shifted.krylov import on_true_kernel
from daskkernel.training.shifted.regression import Regression
from daskkernel.training.shifted.setup import Reusable, Setup
from daskkernel.training.shifted.spectral import on_factor, on_top_eigenvectors

_BLOCK_COPIES = 14  # of a (rows, classes) array in the client, while Lanczos runs
_LANDMARKS, _LANDMARK_TOL = 2000, 1e-6
_MOST_WEIGHT = 1e30  # beyond it, float32 overflows
_NEVER = -1e6  # the logit of a class that has no weight


class KernelDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, KernelEstimator
):
    """Fisher's discriminant in a kernel's feature space, without holding the kernel matrix.

    With the centred kernel ``K`` and the class matrix ``W`` (blocks of ``1 / n_c``), it solves
    ``K W K a = lambda (K K + alpha R) a``.

    Parameters
    ----------
    n_components : int or None
        Columns of ``transform``; at most, and by default, one fewer than the classes.
    alpha : float or "auto"
        Strength of the penalty; "auto" takes the best by leave-one-out error on a sample.
    penalty : "rkhs" or "coef"
        ``R`` is ``K``, the norm of the direction; or ``I``, the norm of its coefficients.
    solver : "lanczos" or "randomized"
        Exact, or on the top ``rank`` eigenvectors.
    priors : array of shape (classes,) or None
        For classification; None is the classes' shares of the weight.
    kernel, gamma, degree, coef0, smoothness
        As in ``SVC``.
    tol : float
        Relative residual of the linear system behind the directions; for "randomized", of the
        eigenvectors.
    max_iter : int
        Cap on Lanczos iterations, or on randomized passes; -1 for none.
    compression, rank, leaf_size
        Of the preconditioner, or with ``polish=False`` of the model.
    polish : bool
        False gives the landmark model, whose cost is linear in the rows.
    max_time, standardize, store, memory_limit, device, verbose, random_state
        As in ``SVC``.

    Attributes
    ----------
    classes_, priors_, alpha_, gamma_, mean_, scale_, n_iter_, report_
    eigenvalues_ : array of shape (n_components,)
        The pencil's, from 0 to 1, largest first.
    explained_variance_ratio_ : array of shape (n_components,)
        Each direction's share of the ratios of between-class to within-class scatter.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float | str = "auto",
        penalty: str = "rkhs",
        solver: str = "lanczos",
        priors: Any = None,
        kernel: Any = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        smoothness: float = 1.5,
        tol: float = 1e-2,
        max_iter: int | None = -1,
        max_time: float | None = None,
        standardize: bool = False,
        compression: str = "auto",
        rank: int | None = None,
        leaf_size: int | None = None,
        polish: bool = True,
        store: Any = None,
        memory_limit: Any = None,
        device: str = "cpu",
        verbose: Any = "auto",
        random_state: Any = None,
    ) -> None:
        self._keep_parameters(locals())

    n_components: int | None
    alpha: Any
    penalty: str
    solver: str
    priors: Any
    classes_: np.ndarray
    _path_parameter = "alpha", -1
    _last: Any
    _reusable: Reusable | None = None

    def _check_priors(self, sizes: np.ndarray) -> np.ndarray:
        priors = sizes if self.priors is None else np.asarray(self.priors, np.float64)
        if priors.shape != sizes.shape or not (
            np.isfinite(priors).all() and priors.min() >= 0 and priors @ sizes > 0
        ):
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
        if not 1 / _MOST_WEIGHT < weights.max() < _MOST_WEIGHT:
            raise ValueError(
                f"sample_weight reaches {weights.max():g}, and a weight counts as that many copies "
                "of its row. Scale the weights to about 1."
            )
        sizes = np.bincount(codes, weights, len(self.classes_))
        self.priors_ = self._check_priors(sizes)
        live, rows = np.flatnonzero(sizes), np.flatnonzero(weights)
        copies = _BLOCK_COPIES * (2 if self.penalty == "coef" else 1) if self.polish else 5
        job = context.job.reserve(
            f"A discriminant of {len(rows):,} rows in {len(live)} classes",
            8 * copies * len(rows) * len(live),
        )
        context = replace(context, job=job)
        codes = live.searchsorted(codes[rows])
        indicators = Indicators.of(codes, weights[rows])
        operator, ridge, resolved = self._operator_and_ridge(context, weights, rows, codes)
        self.alpha_, monitor = ridge.alpha, Monitor(context.progress)
        regression = self._regress(
            context, operator, indicators, ridge, self.classes_[live], monitor
        )
        self._adopt(indicators, regression, codes, live)
        self._use_function(regression.function, operator.tile.device)
        self._last = (
            None
            if regression.solution is None
            else (self.classes_[live], regression.solution @ indicators.mixing)
        )
        self.n_iter_ = max(1, len(monitor.history))
        if regression.stop_reason == CONVERGED and not resolved:
            regression = replace(regression, stop_reason=STALLED)
        self.report_ = FitReport(
            converged=regression.stop_reason == CONVERGED,
            stop_reason=regression.stop_reason,
            approximate=regression.approximate,
            compression=regression.compression,
            rank=regression.rank,
            precision=regression.tile.dtype.name,
            device="cpu" if self._on_columns(operator) else regression.tile.device,
            residual=regression.residual,
            blocks=regression.blocks,
            history=tuple(monitor.history),
            timings=context.watch.timings(),
        )

    def _operator_and_ridge(
        self, context: FitContext, weights: np.ndarray, rows: np.ndarray, codes: np.ndarray
    ) -> tuple[KernelOperator, Ridge, bool]:
        """The weaker the ridge, the more it amplifies rounding, so the precision depends on it."""
        plan = self._plan(context, weights)
        if isinstance(self.alpha, str):
            with context.watch("alpha"):
                ridge, _, resolved = kda.choose_ridge(
                    plan(1e-6, hold=False).take(rows), codes, weights[rows], self.penalty
                )
        else:
            ridge, resolved = Ridge(self.penalty, float(self.alpha)), True
        accuracy = (
            kda.entry_accuracy(self.tol, abs(ridge.shift), weights)
            if not Kernel(self.kernel).linear
            else 1e-12
        )
        return plan(accuracy).take(rows), ridge, resolved

    def _shortfall(self) -> str:
        if (self.report_.residual or 0) <= self.tol:
            return "The choice of alpha could not reach the smaller columns"
        return super()._shortfall()

    def _on_columns(self, operator: KernelOperator) -> bool:
        """Whether few columns are an exact factor, within any rank that an approximation may have."""
        exact = self.polish and self.solver == "lanczos"
        most = min(workable_rank(operator), _LANDMARKS, (not exact and self.rank) or _LANDMARKS)
        return Kernel(self.kernel).linear and operator.tile.features <= most

    def _regress(
        self,
        context: FitContext,
        operator: KernelOperator,
        indicators: Indicators,
        ridge: Ridge,
        classes: np.ndarray,
        monitor: Monitor,
    ) -> Regression:
        job = context.job
        watch = context.watch
        settings = self._settings()
        last = (context.continues and self._reusable) or Reusable()
        self._reusable = None
        limits = Limits(settings.max_iter, self._deadline(context))
        if self._on_columns(operator):
            with watch("solve"):
                own = LowRank(job, operator, IdentityMap(self._kernel, operator.tile.features))
                return on_factor(own, indicators, ridge, self.tol)
        if not self.polish and self.compression != "hss":
            with watch("compress"):
                factor = LowRank.choose(
                    job,
                    operator,
                    self.compression,
                    self.rank or _LANDMARKS,
                    _LANDMARK_TOL,
                    settings.seed,
                )
            with watch("solve"):
                return on_factor(factor, indicators, ridge, self.tol)
        if self.solver == "randomized":
            with watch("solve"):
                return on_top_eigenvectors(operator, indicators, ridge, settings, limits, monitor)
        setup = Setup.build(
            job, operator, indicators.roots, abs(ridge.shift), settings, watch, last
        )
        self._reusable = setup.reusable if context.incremental else None
        with watch("solve"):
            journal = LanczosJournal(job, operator, settings, indicators.basis, ridge.shift)
            start = (
                self._start(context, indicators, ridge, classes)
                if journal.start is None
                else journal.start
            )
            monitor.save = journal.offer
            regression = on_true_kernel(setup, indicators, ridge, start, settings, limits, monitor)
            journal.offer(lambda: regression.solution, final=True)
            return regression

    def _start(
        self, context: FitContext, indicators: Indicators, ridge: Ridge, classes: np.ndarray
    ) -> Any:
        """The last solution, which is kept as a column for each class, on more rows and classes."""
        if not context.continues or self._last is None:
            return None
        known, columns = self._last
        start = np.zeros(
            (len(indicators.roots), len(classes)), np.result_type(columns, ridge.shift)
        )
        start[: len(columns), classes.searchsorted(known)] = columns
        start = start @ np.linalg.pinv(indicators.mixing)
        return start if self.penalty == "coef" else start.real

    def _adopt(
        self, indicators: Indicators, regression: Regression, codes: np.ndarray, live: np.ndarray
    ) -> None:
        found = directions(indicators, regression.fitted, regression.cost)
        classes = len(self.classes_)
        # Few linear features cannot collapse the classes, and there the rule is that of plain LDA.
        if Kernel(self.kernel).linear and self.n_features_in_ < indicators.sizes.sum() / 2:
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
        self._discriminant = Discriminant(
            self.classes_, regression.offset, rotation, slopes, intercepts
        )

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_reusable": None}

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def _evaluate(self, X: Any, label: str, finish: str, names: Any = None) -> Any:
        self._require_fitted()
        return self._apply(X, label, getattr(self._discriminant, finish), len(self.classes_), names)

    def transform(self, X: Any) -> Any:
        """Projections on the directions, centred as the training rows were. Lazy for Dask input.

        On the training rows, within-class scatter plus the penalty has unit variance.
        """
        self._require_fitted()
        return self._evaluate(X, "transform", "project", self.get_feature_names_out())

    def decision_function(self, X: Any) -> Any:
        """Log odds of the second class for two classes; else each class's logit."""
        return self._evaluate(X, "decide", "scores")

    def predict(self, X: Any) -> Any:
        """The most probable class. It uses all the directions, whatever ``n_components`` is."""
        return self._evaluate(X, "predict", "labels", getattr(self, "classes_", None))

    def predict_proba(self, X: Any) -> Any:
        """Calibrated probabilities, with columns in the order of ``classes_``."""
        return self._evaluate(X, "predict-proba", "probabilities", getattr(self, "classes_", None))

    def predict_log_proba(self, X: Any) -> Any:
        return self._evaluate(
            X, "predict-proba", "log_probabilities", getattr(self, "classes_", None)
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are predicted rightly."""
        return self._score(accuracy_score, X, y, sample_weight)
