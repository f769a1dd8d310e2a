"""What support vector classification and regression share."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from daskkernel.estimators.base import KernelEstimator
from daskkernel.estimators.context import FitContext
from daskkernel.estimators.targets import check_weights
from daskkernel.models.expansion import Expansion
from daskkernel.models.features import LinearFunction
from daskkernel.models.voting import PairExpansion
from daskkernel.solvers.control import CONVERGED
from daskkernel.training.assembly import linear_weights
from daskkernel.training.svm.formulation import Formulation, Start, starts_from
from daskkernel.training.svm.matrices import Matrices
from daskkernel.training.svm.trainer import Model, Trainer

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

    def _problems(self, context: FitContext, weights: np.ndarray) -> Formulation:
        raise NotImplementedError

    def _sides(self, problems: Formulation) -> list[Any]:
        """What names each problem from one fit to the next."""
        return [None]

    def _conclude(
        self, trainer: Trainer, problems: Formulation, weights: np.ndarray, model: Model
    ) -> str:
        """Set what only a classifier or only a regressor has, and say how that work stopped."""
        raise NotImplementedError

    @property
    def _intercepts(self) -> np.ndarray:
        """What is added to the fitted function."""
        raise NotImplementedError

    @property
    def _cost(self) -> float:
        """C, as a number."""
        return float(self.C)

    @property
    def _accuracy(self) -> float:
        """The rounding error that a decision may have."""
        return min(self.tol, 1e-3) / 2 * self._unit

    def _fit(self, context: FitContext) -> None:
        weights = check_weights(context.sample_weight, len(context.rows))
        problems = self._problems(context, weights)
        trainer = self._trainer(context, weights, problems)
        if (self.warm_start or context.continues) and self.__sklearn_is_fitted__():
            starts = self._starts(context, problems)
            problems = problems.starting_from(starts, self._cost / self._solved_at)
        fits = context.shared.fits = trainer.fit(problems)
        model = trainer.model(problems, fits, self._accuracy)

        if held_out := context.shared.held_out:
            accuracy = _SCORING_ERROR * self._accuracy
            context.shared.values = trainer.held_out(held_out, problems, model.vectors, accuracy)

        vectors, sparse = model.vectors, sp.issparse(model.rows)
        self.support_ = vectors.support.astype(np.int32)
        self.support_vectors_ = model.rows
        self.dual_coef_ = sp.csr_matrix(vectors.dual_coef) if sparse else vectors.dual_coef
        self.n_support_ = vectors.sizes.astype(np.int32)
        self.n_iter_: Any = np.array([fit.iterations for fit in fits])
        self._solved_at = self._cost
        self.shape_fit_ = len(context.rows), self.n_features_in_
        self._coef = vectors.coef
        self._solved = self._sides(problems)
        self._use_function(model.function, trainer.operator.tile.device)
        reason = self._conclude(trainer, problems, weights, model)
        self.report_ = trainer.report(fits)
        if self.report_.converged and reason != CONVERGED:
            self.report_ = replace(self.report_, converged=False, stop_reason=reason)
        self.fit_status_ = int(not self.report_.converged)

    def _trainer(self, context: FitContext, weights: np.ndarray, problems: Formulation) -> Trainer:
        """A path of C over the same rows keeps its operator and its factor."""
        shared = context.shared
        accuracy = min(_ENTRY_ERROR, _COST_ERROR * self._unit / problems.costs.max())
        if shared.router is None or shared.router.true.tile.error > accuracy:
            fitted_bytes = 8 * len(weights) * problems.classes
            settings = self._settings(
                rho=None if isinstance(self.rho, str) else float(self.rho),
                keep_fitted=shared.uses > 1 and 8 * fitted_bytes < context.job.budget.client_room,
            )
            operator = self._plan(context, weights)(accuracy)
            shared.router, shared.fits = Matrices(context.job, operator, settings), None
        router = shared.router
        self._use_kernel(router.true.tile.kernel)
        uses = shared.uses * (2 if getattr(self, "probability", False) else 1)
        return Trainer(
            router, context.rows, uses, self._deadline(context), context.watch, context.progress
        )

    def _starts(self, context: FitContext, problems: Formulation) -> dict[int, Start]:
        """The last solution of each problem that the last fit also had."""
        if context.shared.fits:
            return {k: fit.as_start() for k, fit in enumerate(context.shared.fits)}
        last = dict(zip(self._solved, starts_from(self._coef), strict=True))
        return {
            k: Start(self.support_[last[sides].support], last[sides].coef)
            for k, sides in enumerate(self._sides(problems))
            if sides in last
        }

    def _column_weights(self) -> Any:
        """Of a linear model, of shape (features, problems), in the units of ``X``."""
        function, kernel = self._function, self._kernel
        if isinstance(function, LinearFunction):
            return function.weights
        if isinstance(function, Expansion) and not isinstance(function, PairExpansion):
            weights = linear_weights(kernel, function.rows, sp.csr_matrix(function.weights))
        else:
            weights = linear_weights(kernel, self.support_vectors_, self._coef.T)
        return weights if kernel.scale is None else sp.diags(1 / kernel.scale) @ weights

    @property
    def coef_(self) -> Any:
        """For the linear kernel, the decisions are ``X @ coef_.T + intercept_``."""
        self._require_fitted()
        if not self._kernel.linear:
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef = self._column_weights().T
        if sp.issparse(self.support_vectors_):
            return sp.csr_matrix(coef)
        return coef.toarray() if sp.issparse(coef) else coef.copy()

    @property
    def intercept_(self) -> np.ndarray:
        self._require_fitted()
        if not self._kernel.linear or self._kernel.mean is None:
            return self._intercepts.copy()
        return self._intercepts - self._kernel.mean @ self._column_weights()  # rows were centred
