"""What support vector classification and regression share."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone

from daskkernel.estimators.context import FitContext
from daskkernel.estimators.kernel import KernelEstimator
from daskkernel.estimators.parameters import CompressionParameters
from daskkernel.estimators.targets import check_weights
from daskkernel.estimators.walk import Walk
from daskkernel.io.rows import RowsLike, as_matrix, check_shape
from daskkernel.models.decisions import Estimates
from daskkernel.models.expansion import Expansion
from daskkernel.models.features import LinearFunction
from daskkernel.models.voting import PairExpansion
from daskkernel.native.arrays import densified
from daskkernel.native.types import Floats, Indices, Matrix
from daskkernel.solvers.control import CONVERGED, MAX_ITER, MAX_TIME
from daskkernel.training.assembly import linear_weights
from daskkernel.training.svm.formulation import Formulation
from daskkernel.training.svm.held_out import HeldOut
from daskkernel.training.svm.machines import Machines
from daskkernel.training.svm.matrices import Matrices
from daskkernel.training.svm.routing import entry_accuracy, worth_taking_turns
from daskkernel.training.svm.support import SupportVectors
from daskkernel.training.svm.trainer import Model, Trainer

_HARD_COSTS = 1e3, 1e6, 1e9, 1e12  # that stand in for an infinite one, in turn
_SCORING_ERROR = 20  # times a decision's; it is a bound, and typical errors are far under it


def scaled_by(cost: float, weights: Floats) -> Floats:
    """Under an infinite cost, all that matters of a weight is whether it is zero."""
    return weights if cost == math.inf else cost * weights


class CostWalk(Walk):
    """Along ``C``: the operator and its factor stay, and each fit starts from the last one."""

    _matrices: Matrices | None = None
    _machines: Machines | None = None
    _held_out: HeldOut | None = None

    @staticmethod
    def spans_folds(model: "SupportVectorMachine") -> bool:
        """Unless the kernel or the tolerance is measured on the training rows, or compressed from them."""
        values = (getattr(model, name, None) for name in ("gamma", "C", "epsilon"))
        measured = any(isinstance(value, str) and value == "scale" for value in values)
        return bool(model.polish) and not (model.standardize or measured)

    @staticmethod
    def takes_turns(model: "SupportVectorMachine", context: FitContext) -> bool:
        try:
            return CostWalk.spans_folds(model) and worth_taking_turns(
                clone(model)._plan(context, None)(entry_accuracy(1))
            )
        except Exception:  # a bad candidate, as its own fits will report
            return False

    def begin(self, held_out: Indices | None) -> None:
        self._machines, self._held_out = None, None if held_out is None else HeldOut(held_out)

    def fit(self, model: "SupportVectorMachine", context: FitContext) -> Floats | None:
        weights = check_weights(context.sample_weight, len(context.rows))
        if getattr(model, "C", None) != math.inf:
            return self._fit(model, context, weights, model._problems(context, weights))
        hard = model._problems(context, weights)
        for cost in _HARD_COSTS:  # once no coefficient is at its bound, a higher one is the same
            model._cost, problems = cost, replace(hard, costs=cost * (hard.costs > 0))
            values = self._fit(model, context, weights, problems)
            bounded = np.abs(model._coef.data).max(initial=0) >= cost * (1 - 1e-9)
            if model.report_.stop_reason in (MAX_ITER, MAX_TIME) or (
                model.report_.converged and not bounded
            ):
                return values
            if not model.report_.converged:
                break
        raise ValueError(
            "C=inf allows no error, but with this kernel the rows are not separable (for a "
            "regression: no function keeps them all within epsilon). Pass a finite C."
        )

    def _fit(
        self,
        model: "SupportVectorMachine",
        context: FitContext,
        weights: Floats,
        problems: Formulation,
    ) -> Floats | None:
        trainer = self._trainer(model, context, weights, problems)
        last, self._machines = self._machines, None
        if (model.warm_start or context.continues) and model.__sklearn_is_fitted__():
            previous, growth = model._previous(problems), model._cost / model._solved_at
            problems = problems.starting_from(previous, last.starts() if last else None, growth)
        machines = trainer.fit(problems)
        solved, values = trainer.model(problems, machines, model._accuracy), None
        if self._held_out:
            accuracy = _SCORING_ERROR * model._accuracy
            values = trainer.held_out(self._held_out, problems, solved, accuracy)
        model._adopt(trainer, problems, weights, machines, solved)
        self._machines = machines
        return values

    def _trainer(
        self,
        model: "SupportVectorMachine",
        context: FitContext,
        weights: Floats,
        problems: Formulation,
    ) -> Trainer:
        accuracy = entry_accuracy(problems.costs.max() / model._unit)
        if self._matrices is None or self._matrices.true.tile.error > accuracy:
            fitted_bytes = 8 * len(weights) * problems.classes
            settings = replace(
                model._settings(),
                rho=None if isinstance(model.rho, str) else float(model.rho),
                keep_fitted=self.uses > 1 and 8 * fitted_bytes < context.job.budget.client_room,
            )
            operator = model._plan(context, weights)(accuracy)
            self._matrices, self._machines = Matrices(context.job, operator, settings), None
        model._kernel = self._matrices.true.tile.kernel
        uses = self.uses * (2 if getattr(model, "probability", False) else 1)
        deadline = model._deadline(context)
        return Trainer(
            self._matrices, context.rows, uses, deadline, context.watch, context.progress
        )


@dataclass(eq=False, repr=False, kw_only=True)
class SupportVectorMachine(CompressionParameters, KernelEstimator):
    rho: float | str = "auto"
    warm_start: bool = False
    cache_size: float = 200
    shrinking: bool = True

    _path_parameter = "C", +1
    _walk = CostWalk
    _unit = 1.0  # of tol, in those of the target
    _cost = 1.0  # C as a number

    def _problems(self, context: FitContext, weights: np.ndarray) -> Formulation:
        """Also sets ``_cost``, if there is a C."""
        raise NotImplementedError

    def _earlier(self, problems: Formulation) -> Indices:
        """Each problem's number in the last fit, or -1."""
        return np.zeros(1, np.intp)

    def _conclude(
        self, trainer: Trainer, problems: Formulation, weights: np.ndarray, model: Model
    ) -> str:
        """Set how values become outputs, and say how that work stopped."""
        raise NotImplementedError

    @property
    def _accuracy(self) -> float:
        """The rounding error that a decision may have."""
        return min(self.tol, 1e-3) / 2 * self._unit

    def _fit(self, context: FitContext) -> None:
        CostWalk().fit(self, context)

    def _adopt(
        self,
        trainer: Trainer,
        problems: Formulation,
        weights: Floats,
        machines: Machines,
        model: Model,
    ) -> None:
        self._keep(model.vectors, model.rows, len(weights))
        steps = machines.iterations
        self.n_iter_: Indices | int = int(steps[0]) if problems.dichotomies is None else steps
        self._solved_at: float = self._cost
        self._use_function(model.function, trainer.operator.tile.device)
        reason = self._conclude(trainer, problems, weights, model)
        self.report_ = trainer.report(machines)
        if self.report_.converged and reason != CONVERGED:
            self.report_ = replace(self.report_, converged=False, stop_reason=reason)
        self.fit_status_ = int(not self.report_.converged)

    def _keep(self, vectors: SupportVectors, rows: Matrix, size: int) -> None:
        self.support_, self.support_vectors_ = vectors.support.astype(np.int32), rows
        dual_coef = vectors.dual_coef
        self.dual_coef_ = sp.csr_matrix(dual_coef) if sp.issparse(rows) else dual_coef
        self.n_support_ = vectors.sizes.astype(np.int32)
        self.shape_fit_ = size, self.n_features_in_
        self._coef = vectors.coef  # sparse, (problems, support vectors)
        self.__dict__.pop("_open_width", None)

    def _for_width(self, X: RowsLike) -> Self:
        """LIBSVM's files leave out the last columns if no support vector has a value there."""
        width = check_shape(as_matrix(X)) if hasattr(self, "_open_width") else 0
        if width <= self.n_features_in_:
            return self
        twin, function = copy.copy(self), self._function
        twin.n_features_in_ = width
        if isinstance(function, Expansion):
            rows = function.rows.copy()
            rows.resize(rows.shape[0], width)
            twin._function = replace(function, rows=rows)
        return twin

    def _previous(self, problems: Formulation) -> sp.csr_matrix:
        """The last solution of each problem that the last fit also had, of shape (problems, rows)."""
        last, rows = self._coef, len(problems.costs)
        parts = last.data, self.support_[last.indices], np.append(last.indptr, last.nnz)
        padded = sp.csr_matrix(parts, shape=(last.shape[0] + 1, max(rows, self.shape_fit_[0])))
        previous = padded[self._earlier(problems)]
        previous.resize(len(problems), rows)
        return previous

    def _column_weights(self) -> Matrix:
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
    def coef_(self) -> Matrix:
        """For the linear kernel, the decisions are ``X @ coef_.T + intercept_``."""
        self._require_fitted()
        if not self._kernel.linear:
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef = self._column_weights().T
        coef = (
            sp.csr_matrix(coef, copy=True)
            if sp.issparse(self.support_vectors_)
            else np.array(densified(coef))
        )
        values = coef.data if isinstance(coef, sp.csr_matrix) else coef
        values.flags.writeable = False  # it is a copy
        return coef

    @property
    def intercept_(self) -> np.ndarray:
        self._require_fitted()
        intercepts = self._decisions.intercepts
        if not self._kernel.linear or self._kernel.mean is None:
            return intercepts.copy()
        return intercepts - self._kernel.mean @ self._column_weights()  # rows were centred


class SingleMachine(SupportVectorMachine):
    """One function, whose value is the output."""

    def _conclude(
        self, trainer: Trainer, problems: Formulation, weights: Floats, model: Model
    ) -> str:
        self._decisions = Estimates(float(model.intercepts[0]))
        return CONVERGED
