"""A grid search that reads the rows once, and walks along C or alpha from solution to solution."""

import time
import warnings
from typing import Any

import numpy as np
import scipy.stats
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv

from daskkernel.estimators.base import KernelEstimator
from daskkernel.estimators.search_paths import Trial, plan_paths, run_paths
from daskkernel.estimators.targets import as_vector


class KernelSearchCV(GridSearchCV):
    """``GridSearchCV`` for ``SVC``, ``SVR`` and ``KernelDiscriminantAnalysis``, only faster.

    The parameters, results and attributes are the same, and Dask input is accepted. The rows are
    placed on the workers once. Candidates that differ only in ``C`` or ``alpha`` share their kernel
    and factor, and each starts from the last one's solution. Any other estimator, such as a
    pipeline, is searched by ``GridSearchCV`` itself.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Any:
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        if not isinstance(self.estimator, KernelEstimator):
            return super().fit(X, y, groups=groups, **weighted)
        candidates = list(ParameterGrid(self.param_grid))
        models = [clone(self.estimator).set_params(**clone(c, safe=False)) for c in candidates]
        self._choose_scorers()
        with clone(self.estimator)._fitting(X, y, sample_weight, warn=False) as fitting:
            labels = as_vector(fitting.y, len(fitting.rows))
            splitter = check_cv(self.cv, labels, classifier=is_classifier(self.estimator))
            splits = list(
                splitter.split(
                    np.empty((len(labels), 0)),
                    labels,
                    None if groups is None else np.asarray(groups),
                )
            )
            scorers = self.scorer_ if self.multimetric_ else {"score": self.scorer_}
            paths = plan_paths(models, candidates, splits)
            trials = run_paths(fitting, labels, paths, scorers, self.return_train_score)
        table = [[trials[k, split] for split in range(len(splits))] for k in range(len(candidates))]
        self._report_failures([trial for row in table for trial in row])
        self.n_splits_ = len(splits)
        self.cv_results_ = self._tabulate(candidates, table, list(scorers))
        self._choose_best(candidates)
        if self.refit:
            started = time.perf_counter()
            self.best_estimator_ = models[self.best_index_].fit(X, y, **weighted)
            self.refit_time_ = time.perf_counter() - started
            if hasattr(self.best_estimator_, "feature_names_in_"):
                self.feature_names_in_ = self.best_estimator_.feature_names_in_
        return self

    def _choose_scorers(self) -> None:
        self.multimetric_ = isinstance(self.scoring, list | tuple | set | dict)
        if not self.multimetric_:
            self.scorer_ = check_scoring(self.estimator, self.scoring)
            return
        named = (
            self.scoring
            if isinstance(self.scoring, dict)
            else {name: name for name in self.scoring}
        )
        if self.refit and not callable(self.refit) and self.refit not in named:
            raise ValueError(
                f"With several scorers, refit must be one of {list(named)}, a callable or False."
            )
        self.scorer_ = {
            name: check_scoring(self.estimator, scoring) for name, scoring in named.items()
        }

    def _report_failures(self, trials: list[Trial]) -> None:
        errors = [trial.error for trial in trials if trial.error is not None]
        if errors and (self.error_score == "raise" or len(errors) == len(trials)):
            raise errors[0]
        if errors:
            message = f"{len(errors)} of {len(trials)} fits failed. The first: {errors[0]}"
            warnings.warn(message, FitFailedWarning, stacklevel=3)
        if stopped := sum(not trial.converged for trial in trials):
            message = f"{stopped} of {len(trials)} fits did not converge. Raise max_iter, max_time or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _tabulate(
        self, candidates: list[dict[str, Any]], table: list[list[Trial]], metrics: list[str]
    ) -> dict[str, Any]:
        results: dict[str, Any] = {}

        def summarise(name: str, values: Any) -> None:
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

    def _choose_best(self, candidates: list[dict[str, Any]]) -> None:
        if callable(self.refit):
            self.best_index_ = self.refit(self.cv_results_)
        elif self.refit or not self.multimetric_:
            metric = self.refit if self.multimetric_ else "score"
            self.best_index_ = int(self.cv_results_[f"rank_test_{metric}"].argmin())
            self.best_score_ = self.cv_results_[f"mean_test_{metric}"][self.best_index_]
        else:
            return
        self.best_params_ = candidates[self.best_index_]
