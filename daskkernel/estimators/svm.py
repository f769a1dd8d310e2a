"""What support vector classification and regression share."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from daskkernel.estimators.base import KernelEstimator
from daskkernel.estimators.fitting import Fitting
from daskkernel.estimators.targets import check_weights
from daskkernel.models.features import LinearFunction
from daskkernel.training.assembly import linear_weights
from daskkernel.training.compressing import Compressor
from daskkernel.training.problems import Problems, Start, starts_from
from daskkernel.training.session import Model, Session

# An entry's rounding error, alone and times the largest cost. Beyond either, repairing a float32
# solution takes longer than solving in float64.
_ENTRY_ERROR, _COST_ERROR = 1e-4, 1e-2
_SCORING_ERROR = 20  # times a decision's; it is a bound, and typical errors are far under it


class SupportVectorMachine(KernelEstimator):
    C: Any
    rho: Any
    warm_start: bool

    _path_parameter = "C", +1
    _solved_at: float  # C
    _unit = 1.0  # of tol, in those of the target
    _coef: Any  # sparse, (problems, support vectors)

    def _problems(self, fitting: Fitting, weights: np.ndarray) -> Problems:
        raise NotImplementedError

    def _sides(self, problems: Problems) -> list[Any]:
        """What names each problem from one fit to the next."""
        return [None]

    def _conclude(
        self, session: Session, problems: Problems, weights: np.ndarray, model: Model
    ) -> None:
        """Set what only a classifier or only a regressor has."""

    @property
    def _cost(self) -> float:
        """C, as a number."""
        return float(self.C)

    @property
    def _accuracy(self) -> float:
        """The rounding error that a decision may have."""
        return min(self.tol, 1e-3) / 2 * self._unit

    def _fit(self, fitting: Fitting) -> None:
        weights = check_weights(fitting.sample_weight, len(fitting.rows))
        problems = self._problems(fitting, weights)
        session = self._session(fitting, weights, problems)
        if (self.warm_start or fitting.continues) and self.__sklearn_is_fitted__():
            starts = self._starts(fitting, problems)
            problems = problems.starting_from(starts, self._cost / self._solved_at)
        fits = fitting.shared.fits = session.fit(problems)
        model = session.model(problems, fits, self._accuracy)

        if held_out := fitting.shared.held_out:
            accuracy = _SCORING_ERROR * self._accuracy
            fitting.shared.values = session.held_out(held_out, problems, model.vectors, accuracy)

        vectors, sparse = model.vectors, sp.issparse(model.rows)
        self.support_ = vectors.support.astype(np.int32)
        self.support_vectors_ = model.rows
        self.dual_coef_ = sp.csr_matrix(vectors.dual_coef) if sparse else vectors.dual_coef
        self.n_support_ = vectors.sizes.astype(np.int32)
        self.intercept_ = model.intercepts
        self.n_iter_: Any = np.array([fit.iterations for fit in fits])
        self._solved_at = self._cost
        self.shape_fit_ = len(fitting.rows), self.n_features_in_
        self._coef = vectors.coef
        self._solved = self._sides(problems)
        self._use_function(model.function, session.operator.tile.device)
        self._conclude(session, problems, weights, model)
        self.report_ = session.report(fits)
        self.fit_status_ = int(not self.report_.converged)
        if self.kernel == "linear" and self._kernel.mean is not None and not self.standardize:
            self.intercept_ = model.intercepts - self.coef_ @ self._kernel.mean  # rows were centred

    def _session(self, fitting: Fitting, weights: np.ndarray, problems: Problems) -> Session:
        """A path of C over the same rows keeps its operator and its factor."""
        shared = fitting.shared
        accuracy = min(_ENTRY_ERROR, _COST_ERROR * self._unit / problems.costs.max())
        if shared.compressor is None or shared.compressor.true.tile.error > accuracy:
            fitted_bytes = 8 * len(weights) * problems.classes
            settings = self._settings(
                rho=None if isinstance(self.rho, str) else float(self.rho),
                keep_fitted=shared.uses > 1 and 8 * fitted_bytes < fitting.job.budget.client_room,
            )
            operator = self._plan(fitting, weights)(accuracy)
            shared.compressor, shared.fits = Compressor(fitting.job, operator, settings), None
        compressor = shared.compressor
        self._use_kernel(compressor.true.tile.kernel)
        uses = shared.uses * (2 if getattr(self, "probability", False) else 1)
        return Session(
            compressor, fitting.rows, uses, self._deadline(fitting), fitting.watch, fitting.progress
        )

    def _starts(self, fitting: Fitting, problems: Problems) -> dict[int, Start]:
        """The last solution of each problem that the last fit also had."""
        if fitting.shared.fits:
            return {k: fit.as_start() for k, fit in enumerate(fitting.shared.fits)}
        last = dict(zip(self._solved, starts_from(self._coef), strict=True))
        return {
            k: Start(self.support_[last[sides].support], last[sides].coef)
            for k, sides in enumerate(self._sides(problems))
            if sides in last
        }

    @property
    def coef_(self) -> Any:
        """The weight of each column, for the linear kernel; of each scaled one if ``standardize``."""
        self._require_fitted()
        if self._kernel.function != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        function, rows, scale = self._function, self.support_vectors_, self._kernel.scale
        if isinstance(function, LinearFunction):
            coef = function.weights.T * (1 if scale is None else scale)
        else:
            coef = linear_weights(self._kernel, rows, self._coef.T).T
        return sp.csr_matrix(coef) if sp.issparse(rows) else coef
