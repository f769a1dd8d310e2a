"""What support vector classification and regression share."""

from typing import Any

import numpy as np

from daskkernel.compression.low_rank import project
from daskkernel.estimators.base import Fitting, KernelEstimator
from daskkernel.estimators.targets import check_weights
from daskkernel.models.expansion import Expansion, Zero
from daskkernel.training.problems import Problems
from daskkernel.training.session import Session, coefficient_matrix
from daskkernel.training.svm import Fit

# An entry's rounding error, alone and times the largest cost. Beyond either, repairing a float32
# solution takes longer than solving in float64.
_ENTRY_ERROR, _COST_ERROR = 1e-4, 1e-2


class SupportVectorMachine(KernelEstimator):
    C: float
    rho: Any
    warm_start: bool

    support_: np.ndarray
    dual_coef_: np.ndarray
    intercept_: np.ndarray

    def _fit(self, fitting: Fitting) -> None:
        weights = check_weights(fitting.sample_weight, len(fitting.rows))
        problems = self._problems(fitting, weights)
        session = self._session(fitting, weights, problems)
        self._adopt(session, problems, session.fit(problems))

    def _problems(self, fitting: Fitting, weights: np.ndarray) -> Problems:
        raise NotImplementedError

    def _session(self, fitting: Fitting, weights: np.ndarray, problems: Problems) -> Session:
        operator = self._plan(fitting, weights)(
            min(_ENTRY_ERROR, _COST_ERROR / problems.costs.max())
        )
        settings = self._settings(rho=None if isinstance(self.rho, str) else float(self.rho))
        return Session(
            fitting.job,
            operator,
            settings,
            self._deadline(fitting),
            fitting.watch,
            fitting.progress,
        )

    @property
    def _accuracy(self) -> float:
        """The rounding error that a decision may have."""
        return min(self.tol, 1e-3) / 2

    def _adopt(self, session: Session, problems: Problems, fits: list[Fit]) -> None:
        """Set the fitted attributes."""
        rows = session.operator.rows
        coef = coefficient_matrix(fits, len(rows))
        support = np.unique(coef.indices)
        order = self._support_order(problems, support)
        vectors = (
            rows.take(support).fetch()[order]
            if len(support)
            else np.zeros((0, self.n_features_in_))
        )
        self.support_, self.support_vectors_ = support[order].astype(np.int32), vectors
        self.intercept_ = np.array([fit.intercept for fit in fits])
        self._adopt_coefficients(session, problems, coef[:, self.support_])
        self.n_iter_ = np.array([fit.iterations for fit in fits])
        if (factor := session.compressor.final_factor) is not None:
            self._function = factor.function(project(factor.features, coef), self._accuracy)
        self.shape_fit_ = len(rows), self.n_features_in_
        self.report_ = session.report(fits)
        self.fit_status_ = int(not self.report_.converged)

    def _support_order(self, problems: Problems, support: np.ndarray) -> Any:
        return slice(None)

    def _adopt_coefficients(self, session: Session, problems: Problems, coef: Any) -> None:
        self.dual_coef_ = coef.toarray()
        kernel = session.operator.tile.kernel
        self._function = (
            Expansion(kernel, self.support_vectors_, self.dual_coef_.T, self._accuracy)
            if coef.nnz
            else Zero(coef.shape[0])
        )
