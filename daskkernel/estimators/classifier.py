"""What the classifiers with a ``C`` and with a ``nu`` share."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from daskkernel.estimators import targets
from daskkernel.estimators.base import Classifier
from daskkernel.estimators.context import FitContext, Output
from daskkernel.estimators.docstrings import documented
from daskkernel.estimators.incremental import Incremental
from daskkernel.estimators.svm import SupportVectorMachine, scaled_by
from daskkernel.io.rows import RowsLike
from daskkernel.models.decisions import Decisions
from daskkernel.models.election import Election
from daskkernel.models.probability import Probabilities
from daskkernel.native.types import Indices
from daskkernel.solvers.control import CONVERGED
from daskkernel.training.svm.calibration import calibrate
from daskkernel.training.svm.formulation import REST, Formulation, dichotomies_of
from daskkernel.training.svm.matrices import FOURIER_RANK
from daskkernel.training.svm.room import ModelSize
from daskkernel.training.svm.trainer import Model, Trainer


def _has_probabilities(model: "SupportVectorClassifier") -> bool:
    if not model.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


@dataclass(eq=False, repr=False, kw_only=True)
class SupportVectorClassifier(Classifier, SupportVectorMachine, Incremental):
    class_weight: targets.ClassWeight = None
    probability: bool = False
    multi_class: str = "ovo"
    decision_function_shape: str = "ovr"
    break_ties: bool = True

    def _problems(self, context: FitContext, weights: np.ndarray) -> Formulation:
        self.classes_, codes = targets.encode_labels(context.y, len(weights), context.classes)
        self.class_weight_ = targets.class_weights(self.class_weight, self.classes_, codes, weights)
        costs = scaled_by(self._cost, self.class_weight_)[codes] * weights
        if context.classes is None or len(self.classes_) < 2:  # else later batches may bring more
            targets.require_two_classes(self.classes_, codes, costs)
        classes, paired = len(self.classes_), self.multi_class != "ovr"
        if paired and classes > 2:  # even the list of the pairs may be too long
            pairs, terms = classes * (classes - 1) // 2, (classes - 1) * len(costs)
            size = ModelSize(classes, pairs, len(costs), alone=not self.probability)
            rank = 0 if self.polish else min(len(costs), self.rank or FOURIER_RANK)
            size.require(context.job.budget, 0, size._replace(rank=rank).nbytes(terms))
        return Formulation(codes, costs, dichotomies_of(classes, paired))

    def _earlier(self, problems: Formulation) -> Indices:
        last, numbers = self._decisions, {name: k for k, name in enumerate(self.classes_.tolist())}
        gone = len(numbers)
        now = np.array([*(numbers.get(name, gone) for name in last.classes.tolist()), REST])
        before = now[dichotomies_of(len(last.classes), last.paired)]
        sides, radix = problems.dichotomies_at(np.arange(len(problems))), [gone + 2, 1]
        _, own, theirs = np.intersect1d(sides @ radix, before @ radix, return_indices=True)
        earlier = np.full(len(problems), -1)
        earlier[own] = theirs
        return earlier

    def _conclude(
        self, trainer: Trainer, problems: Formulation, weights: np.ndarray, model: Model
    ) -> str:
        self._decisions = Decisions(self.classes_, model.intercepts, problems.paired)
        self._probabilities: Probabilities | None = None
        self.probA_ = self.probB_ = np.zeros(0)
        if not self.probability:
            return CONVERGED
        self._probabilities, reason = calibrate(trainer, problems, weights, self._decisions)
        self.probA_, self.probB_ = -self._probabilities.slopes, -self._probabilities.shifts
        return reason

    def _shortfall(self) -> str:
        if self.probability and (self.report_.kkt_violation or 0) <= self.tol:
            return "The calibration of the probabilities stopped early"
        return super()._shortfall()

    def _calibrated(self) -> Probabilities:
        self._require_fitted()
        if self._probabilities is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False. Fit again."
            )
        return self._probabilities

    @available_if(_has_probabilities)
    @documented
    def predict_proba(self, X: RowsLike) -> Output:
        """Calibrated probabilities.

        They follow the classes' true frequencies, so the largest need not be that of ``predict``.

        Returns
        -------
        probabilities : array of shape (rows, classes)
            In the order of ``classes_``. Lazy for Dask input.

        Examples
        --------
        >>> import daskkernel as dk
        >>> model = dk.SVC(probability=True).fit([[0], [1], [4], [5]] * 5, [0, 0, 1, 1] * 5)
        >>> model.predict_proba([[0], [5]]).round().tolist()
        [[1.0, 0.0], [0.0, 1.0]]
        """
        finish = self._calibrated()
        return self._apply(X, "predict-proba", finish, len(self.classes_) ** 2, self.classes_)

    @available_if(_has_probabilities)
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
        >>> model = dk.SVC(probability=True).fit([[0], [1], [4], [5]] * 5, [0, 0, 1, 1] * 5)
        >>> model.predict_log_proba([[0], [5]]).argmax(axis=1).tolist()
        [0, 1]
        """
        finish = self._calibrated().logarithms
        return self._apply(X, "predict-proba", finish, len(self.classes_) ** 2, self.classes_)

    @documented
    def decision_function(self, X: RowsLike) -> Output:
        """For two classes, a value that is positive for the second; else a score for each class.

        Returns
        -------
        decisions : array of shape (rows,) or (rows, classes)
            With ``decision_function_shape="ovo"``, a column for each problem. Lazy for Dask input.

        Examples
        --------
        >>> import daskkernel as dk
        >>> model = dk.SVC().fit([[0], [1], [4], [5]], [0, 0, 1, 1])
        >>> (model.decision_function([[0], [5]]) > 0).tolist()
        [False, True]
        """
        self._require_fitted()
        decisions = self._decisions
        finish = decisions.raw if self.decision_function_shape == "ovo" else decisions.scores
        return self._apply(X, "decide", finish, len(decisions.intercepts))

    @documented
    def predict(self, X: RowsLike) -> Output:
        """The class with the highest decision.

        Returns
        -------
        labels : array of shape (rows,)
            Lazy for Dask input.

        Examples
        --------
        >>> import daskkernel as dk
        >>> model = dk.SVC().fit([[0], [1], [4], [5]], [0, 0, 1, 1])
        >>> model.predict([[0], [5]]).tolist()
        [0, 1]
        """
        self._require_fitted()
        rule, outputs = self._decisions, len(self._decisions.intercepts)
        shortcut, names = partial(Election.of, rule), self.classes_
        return self._apply(X, "predict", rule.labels, outputs, names, rule.margins, shortcut)
