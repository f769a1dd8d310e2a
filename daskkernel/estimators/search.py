"""A grid search that reads the rows once, and walks along C or alpha from solution to solution."""

import copy
import time
import warnings
from numbers import Real
from os import PathLike
from typing import Any, Self

import numpy as np
import scipy.stats
import sklearn
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.utils.validation import check_is_fitted

from daskkernel.estimators.context import FitContext, VectorLike
from daskkernel.estimators.docstrings import documented
from daskkernel.estimators.encoder import TableEncoder
from daskkernel.estimators.search_paths import Candidate, Judging, plan_paths, run_paths
from daskkernel.estimators.search_scores import Trial
from daskkernel.estimators.targets import check_weights
from daskkernel.files.frames import SizedFrame
from daskkernel.io.ingest import compute_vectors
from daskkernel.io.rows import RowsLike, is_lazy
from daskkernel.native.types import Indices, Labels
from daskkernel.runtime.current import current_executor

_PLACING = "store", "memory_limit", "device", "verbose"  # what reading the rows depends on


def _steps(estimator: BaseEstimator) -> list[BaseEstimator]:
    return [step for _, step in getattr(estimator, "steps", [("", estimator)])]


class KernelSearchCV(GridSearchCV):
    """``GridSearchCV`` for this package's kernel estimators, only faster.

    Its parameters, results and attributes are the same, and it accepts Dask input. The rows are
    placed on the workers once. Candidates that differ only in ``C``, ``nu`` or ``alpha`` share their kernel
    and factor, and each starts from the last one's solution. Any other estimator, such as a
    pipeline, routed metadata, and a grid over ``store``, ``memory_limit``, ``device`` or ``verbose``
    are left to ``GridSearchCV`` itself. A pipeline that begins with a ``TableEncoder`` takes a Dask
    frame too.

    Parameters
    ----------
    estimator : estimator
        The model whose parameters are searched.
    param_grid : dict or list of dicts
        For each parameter's name, the values to try.
    scoring : str, callable, list, tuple or dict, default=None
        One scorer or several; None is the estimator's ``score``.
    n_jobs : int, default=None
        Only for what is left to ``GridSearchCV``. Otherwise the Dask workers or threads are used.
    refit : bool, str or callable, default=True
        Fit the best candidate to all the rows. With several scorers, the name of the one that
        decides. A callable takes ``cv_results_`` and returns the best candidate's index.
    cv : int, splitter or iterable of splits, default=None
        None is five folds, which are stratified for a classifier.
    verbose : int, default=0
        Only for what is left to ``GridSearchCV``.
    pre_dispatch : int or str, default="2*n_jobs"
        Only for what is left to ``GridSearchCV``.
    error_score : float or "raise", default=numpy.nan
        The score of a fit that fails.
    return_train_score : bool, default=False
        Also score each fit on its training rows.

    Attributes
    ----------
    cv_results_ : dict of arrays of shape (candidates,)
        The parameters, scores, ranks and times.
    best_estimator_ : estimator
        Fitted to all the rows, unless ``refit`` is False.
    best_params_ : dict
    best_score_ : float
    best_index_, n_splits_ : int
    scorer_ : callable or dict
    refit_time_ : float

    Examples
    --------
    >>> import daskkernel as dk
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> dk.KernelSearchCV(dk.SVC(), {"C": [0.01, 10]}).fit(X, y).best_params_
    {'C': 10}
    """

    cv: object

    @documented
    def fit(
        self,
        X: RowsLike,
        y: VectorLike = None,
        sample_weight: VectorLike = None,
        groups: VectorLike = None,
    ) -> Self:
        """Score every candidate on every split, and fit the best one to all the rows.

        Parameters
        ----------
        groups : array of shape (rows,), default=None
            For a splitter that keeps groups of rows together.

        Returns
        -------
        self

        Examples
        --------
        >>> import daskkernel as dk
        >>> search = dk.KernelSearchCV(dk.SVC(), {"C": [1, 10]}, cv=2)
        >>> search.fit([[0], [1], [4], [5]], [0, 0, 1, 1]).n_splits_
        2
        """
        given = {"sample_weight": sample_weight, "groups": groups}
        given = {name: value for name, value in given.items() if value is not None}
        routed = given and sklearn.get_config()["enable_metadata_routing"]
        if (
            is_lazy(X)
            and hasattr(X, "columns")
            and isinstance(_steps(self.estimator)[0], TableEncoder)
        ):
            return self._fit_frame(X, y, given)
        if routed or not hasattr(self.estimator, "_walk"):
            return super().fit(X, y, **given)
        if not (candidates := list(ParameterGrid(self.param_grid))):
            raise ValueError("param_grid has no candidates. Give it a list of values to try.")
        if any(name in candidate for candidate in candidates for name in _PLACING):
            return super().fit(X, y, **given)
        models = [clone(self.estimator).set_params(**clone(c, safe=False)) for c in candidates]
        if not (isinstance(self.error_score, Real) or self.error_score == "raise"):
            raise ValueError(f"error_score must be 'raise' or a number; got {self.error_score!r}.")
        self._choose_scorers()
        reader = type(self.estimator)(**{name: getattr(self.estimator, name) for name in _PLACING})
        with reader._fitting(X, y, sample_weight, once=False) as context:
            judging = self._judging(context, getattr(reader, "feature_names_in_", None))
            splits = self._splits(len(context.rows), judging.labels, groups)
            trials = run_paths(context, plan_paths(models, candidates, splits), judging)
        del context  # its rows, before the best candidate reads them again
        table = [[trials[k, split] for split in range(len(splits))] for k in range(len(models))]
        self._report_failures([trial for row in table for trial in row])
        self.n_splits_ = len(table[0])
        self.cv_results_ = self._tabulate(candidates, table, self._metrics(table))
        self._choose_best(candidates)
        self.__dict__.pop("feature_names_in_", None)
        if self.refit:
            started = time.perf_counter()
            self.best_estimator_ = models[self.best_index_].fit(X, y, sample_weight)
            self.refit_time_ = time.perf_counter() - started
            if hasattr(self.best_estimator_, "feature_names_in_"):
                self.feature_names_in_ = self.best_estimator_.feature_names_in_
        return self

    def _fit_frame(self, X: RowsLike, y: VectorLike, given: dict[str, VectorLike]) -> Self:
        """Each fold is a lazy selection of the frame's rows. Only the vectors are gathered."""
        vectors = compute_vectors(
            [y, given.get("sample_weight"), given.get("groups")], current_executor()
        )
        labels, weights, groups = (None if one is None else np.asarray(one) for one in vectors)
        frame, cv = SizedFrame.of(X), self.cv
        self.cv = [
            tuple(map(np.sort, split)) for split in self._splits(frame.shape[0], labels, groups)
        ]
        last = f"{self.estimator.steps[-1][0]}__sample_weight"
        try:
            return super().fit(frame, labels, **({} if weights is None else {last: weights}))
        finally:
            self.cv = cv

    def save(self, path: str | PathLike[str], format: str = "daskkernel") -> None:
        """Write the best model to one file. That of a pipeline takes the raw frame, once loaded.

        Parameters
        ----------
        path : str or path
            An existing file is replaced only by a complete one.
        format : "daskkernel", "onnx" or "libsvm", default="daskkernel"
            As for an estimator.
        """
        check_is_fitted(self, "best_estimator_", msg="Fit the search with refit=True first.")
        *first, model = _steps(self.best_estimator_)
        if [type(step) for step in first] not in ([], [TableEncoder]) or not hasattr(
            model, "report_"
        ):
            raise ValueError(
                "A model file holds one of daskkernel's estimators, alone or after a TableEncoder. "
                "Use pickle for this search."
            )
        if first:
            model = copy.copy(model)
            model.file_schema_ = first[0].schema_
            model.__dict__.pop("feature_names_in_", None)
        model.save(path, format)

    def _judging(self, context: FitContext, names: Labels | None) -> Judging:
        size, weights = len(context.rows), context.sample_weight
        checked = None if weights is None else check_weights(weights, size)
        scorers = self.scorer_ if self.multimetric_ else {"score": self.scorer_}
        labels = None if context.y is None else self.estimator._as_targets(context.y, size)
        return Judging(labels, scorers, checked, self.return_train_score, names)

    def _splits(
        self, size: int, labels: Labels | None, groups: VectorLike
    ) -> list[tuple[Indices, Indices]]:
        splitter = check_cv(self.cv, labels, classifier=is_classifier(self.estimator))
        groups = None if groups is None else np.asarray(groups)
        return list(splitter.split(np.empty((size, 0)), labels, groups))

    def _choose_scorers(self) -> None:
        self.multimetric_ = isinstance(self.scoring, list | tuple | set | dict)
        if not self.multimetric_:
            self.scorer_ = check_scoring(self.estimator, self.scoring)
            return
        named = self.scoring if isinstance(self.scoring, dict) else {s: s for s in self.scoring}
        self._check_refit(list(named))
        self.scorer_ = {name: check_scoring(self.estimator, one) for name, one in named.items()}

    def _check_refit(self, metrics: list[str]) -> None:
        if self.refit and not callable(self.refit) and self.refit not in metrics:
            raise ValueError(
                f"With several scorers, refit must be one of {metrics}, a callable or False."
            )

    def _metrics(self, table: list[list[Trial]]) -> list[str]:
        """A callable may turn out to give several scores."""
        if self.multimetric_:
            return list(self.scorer_)
        found = dict.fromkeys(key for row in table for trial in row for key in trial.scores)
        metrics = [key.removeprefix("test_") for key in found if key.startswith("test_")]
        if metrics in ([], ["score"]):
            return ["score"]
        self.multimetric_ = True
        self._check_refit(metrics)
        return metrics

    def _report_failures(self, trials: list[Trial]) -> None:
        def warn(category: type[Warning], count: int, what: str) -> None:
            warnings.warn(f"{count} of {len(trials)} fits {what}", category, stacklevel=4)

        failed = [trial.fit_error for trial in trials if trial.fit_error is not None]
        unscored = [trial.score_error for trial in trials if trial.score_error is not None]
        if self.error_score == "raise" and failed + unscored:
            raise (failed + unscored)[0]
        if len(failed) == len(trials):
            message = f"All the {len(trials)} fits failed. The first: {failed[0]}"
            raise ValueError(message) from failed[0]
        if failed:
            warn(FitFailedWarning, len(failed), f"failed. The first: {failed[0]}")
        if unscored:
            warn(UserWarning, len(unscored), f"could not be scored. The first: {unscored[0]}")
        if count := sum(trial.unweighted for trial in trials):
            warn(UserWarning, count, "were scored without sample_weight, which a scorer refuses.")
        if count := sum(not trial.converged for trial in trials):
            warn(ConvergenceWarning, count, "did not converge. Raise max_iter, max_time or tol.")

    def _tabulate(
        self, candidates: list[Candidate], table: list[list[Trial]], metrics: list[str]
    ) -> dict[str, Any]:
        results: dict[str, Any] = {}

        def summarise(name: str, values: np.ndarray | list[list[float]]) -> None:
            results[f"mean_{name}"] = np.mean(values, axis=1)
            results[f"std_{name}"] = np.std(values, axis=1)

        for name in "fit_time", "score_time":
            summarise(name, [[getattr(trial, name) for trial in row] for row in table])
        for name in dict.fromkeys(name for candidate in candidates for name in candidate):
            values = [candidate[name] for candidate in candidates if name in candidate]
            numeric = all(isinstance(value, int | float | np.number) for value in values)
            column = results[f"param_{name}"] = np.ma.masked_all(
                len(candidates), np.array(values).dtype if numeric else object
            )
            for k, candidate in enumerate(candidates):
                if name in candidate:
                    column[k] = candidate[name]
        results["params"] = candidates
        for side in ("test", "train")[: 1 + bool(self.return_train_score)]:
            for metric in metrics:
                name = f"{side}_{metric}"
                scores = np.array(
                    [[trial.scores.get(name, self.error_score) for trial in row] for row in table]
                )
                results |= {f"split{k}_{name}": column for k, column in enumerate(scores.T)}
                summarise(name, scores)
                if side == "test":
                    means = np.nan_to_num(results[f"mean_{name}"], nan=-np.inf)
                    results[f"rank_{name}"] = scipy.stats.rankdata(-means, "min").astype(np.int32)
        return results

    def _choose_best(self, candidates: list[Candidate]) -> None:
        if callable(self.refit):
            self.best_index_ = self.refit(self.cv_results_)
        elif self.refit or not self.multimetric_:
            metric = self.refit if self.multimetric_ else "score"
            self.best_index_ = int(self.cv_results_[f"rank_test_{metric}"].argmin())
            self.best_score_ = self.cv_results_[f"mean_test_{metric}"][self.best_index_]
        else:
            return
        self.best_params_ = candidates[self.best_index_]
