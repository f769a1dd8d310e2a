"""Support vector classification."""

from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if

from daskkernel.estimators import targets
from daskkernel.estimators.context import FitContext
from daskkernel.estimators.svm import SupportVectorMachine
from daskkernel.models.decisions import Decisions
from daskkernel.models.probability import Probabilities
from daskkernel.solvers.control import CONVERGED
from daskkernel.training.svm.calibration import calibrate
from daskkernel.training.svm.formulation import REST, Formulation
from daskkernel.training.svm.trainer import PAIR_BYTES, Model, Trainer


def _has_probabilities(model: "SVC") -> bool:
    if not model.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class SVC(ClassifierMixin, SupportVectorMachine):
    """Support vector classification, solved to the exact optimum.

    For two classes, with ``y`` in {-1, 1}, it minimises ``|f|^2 / 2 + C sum(max(0, 1 - y f(x)))``.
    Work runs on the current Dask client, or else on this process's threads.

    Parameters
    ----------
    C, kernel, gamma, degree, coef0, tol, class_weight, decision_function_shape
        As in ``sklearn.svm.SVC``. ``kernel`` may also be "laplacian" or "matern".
    smoothness : 0.5, 1.5 or 2.5
        Of the Matern kernel, whose ``gamma`` is one over its length scale.
    probability : bool
        Calibrate ``predict_proba`` on held-out decisions.
    multi_class : "ovo" or "ovr"
        One problem for each pair of classes, or for each class against the rest.
    warm_start : bool
        Start from the last fit's coefficients, taking its rows to be the first ones.
    max_iter : int
        Cap on the ADMM iterations and SMO steps of each problem; -1 for none.
    max_time : float or None
        Seconds after which the fit stops at its next check.
    standardize : bool
        Scale the columns to unit variance, and keep that in the model.
    compression : "auto", "nystrom", "fourier", "hss" or "none"
        What ADMM runs on. "auto" decides by a probe; "none" runs the finish alone.
    rank, leaf_size : int or None
        Cap on the compression's rank, and the rows in an HSS leaf.
    rho : float or "auto"
        ADMM's penalty; "auto" adapts it.
    polish : bool
        False stops at the optimum on the compressed kernel.
    store : folder, URL or None
        For checkpoints, and for blocks that exceed the memory.
    memory_limit : str, int or None
        Cap on each process's memory, such as "2GB". None reads the workers' or this machine's.
    device : "cpu" or "cuda"
    verbose : bool or "auto"
        Show progress; "auto" does for a long fit.
    random_state : int, RandomState or None
        For landmarks, features and folds. None is a fixed seed.
    cache_size, shrinking, break_ties
        Accepted, with no effect: the memory budget sizes the cache, and ties are always broken.

    Attributes
    ----------
    classes_, class_weight_, support_, support_vectors_, n_support_
    dual_coef_, intercept_, coef_, n_iter_
        As in ``sklearn.svm.SVC``, and in the units of ``X``.
    mean_, scale_ : array of shape (features,)
        The kernel sees ``(X - mean_) / scale_``.
    gamma_ : float
    report_ : FitReport
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: Any = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        smoothness: float = 1.5,
        tol: float = 1e-3,
        class_weight: Any = None,
        probability: bool = False,
        multi_class: str = "ovo",
        warm_start: bool = False,
        max_iter: int | None = -1,
        max_time: float | None = None,
        standardize: bool = False,
        compression: str = "auto",
        rank: int | None = None,
        leaf_size: int | None = None,
        rho: float | str = "auto",
        polish: bool = True,
        store: Any = None,
        memory_limit: Any = None,
        device: str = "cpu",
        verbose: Any = "auto",
        random_state: Any = None,
        cache_size: float = 200,
        shrinking: bool = True,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
    ) -> None:
        self._keep_parameters(locals())

    class_weight: Any
    probability: bool
    multi_class: str
    decision_function_shape: str
    classes_: np.ndarray
    _probabilities: Probabilities | None

    def _problems(self, context: FitContext, weights: np.ndarray) -> Formulation:
        self.classes_, codes = targets.encode_labels(context.y, len(weights), context.classes)
        self.class_weight_ = targets.class_weights(self.class_weight, self.classes_, codes, weights)
        costs = (self.C * self.class_weight_)[codes] * weights
        if (
            context.classes is None or len(self.classes_) < 2
        ):  # else later batches may bring the others
            targets.require_two_classes(self.classes_, codes, costs)
        classes = range(len(self.classes_))
        if len(classes) == 2:
            return Formulation(codes, costs, [(1, 0)])
        if self.multi_class == "ovo":
            pairs = len(classes) * (len(classes) - 1) // 2
            context.job.budget.reserve(
                f"A model of {len(classes):,} classes",
                PAIR_BYTES * pairs,
                ", or pass multi_class='ovr'",
            )
        dichotomies = (
            list(combinations(classes, 2))
            if self.multi_class == "ovo"
            else [(k, REST) for k in classes]
        )
        return Formulation(codes, costs, dichotomies)

    def _sides(self, problems: Formulation) -> list[Any]:
        names = [*self.classes_.tolist(), None]
        return [(names[first], names[second]) for first, second in problems.dichotomies or []]

    def _conclude(
        self, trainer: Trainer, problems: Formulation, weights: np.ndarray, model: Model
    ) -> str:
        self._decisions = Decisions(self.classes_, model.intercepts, problems.paired)
        self._probabilities = None
        self.probA_ = self.probB_ = np.zeros(0)
        if not self.probability:
            return CONVERGED
        self._probabilities, reason = calibrate(trainer, problems, weights, self._decisions)
        self.probA_, self.probB_ = -self._probabilities.slopes, -self._probabilities.shifts
        return reason

    @property
    def _intercepts(self) -> np.ndarray:
        return self._decisions.intercepts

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
    def predict_proba(self, X: Any) -> Any:
        """Calibrated probabilities, in the order of ``classes_``.

        They follow the classes' true frequencies, so the largest need not be that of ``predict``.
        """
        return self._apply(
            X, "predict-proba", self._calibrated(), len(self.classes_) ** 2, self.classes_
        )

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Any:
        return self._apply(
            X,
            "predict-proba",
            self._calibrated().logarithms,
            len(self.classes_) ** 2,
            self.classes_,
        )

    def decision_function(self, X: Any) -> Any:
        """Of shape (n,) for two classes, positive for the second; else a column for each class.

        With ``decision_function_shape="ovo"``, a column for each binary problem.
        """
        self._require_fitted()
        decisions = self._decisions
        finish = decisions.raw if self.decision_function_shape == "ovo" else decisions.scores
        return self._apply(X, "decide", finish, len(self._intercepts))

    def predict(self, X: Any) -> Any:
        """The class with the highest decision. Lazy for Dask input."""
        self._require_fitted()
        decisions, outputs = self._decisions, len(self._intercepts)
        return self._apply(
            X, "predict", decisions.labels, outputs, self.classes_, decisions.margins
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are predicted rightly."""
        return self._score(accuracy_score, X, y, sample_weight)
