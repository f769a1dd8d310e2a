"""Linear support vector machines, with the objectives of scikit-learn's."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from daskkernel.estimators import targets
from daskkernel.estimators.base import Classifier, Regressor
from daskkernel.estimators.context import FitContext, Output
from daskkernel.estimators.docstrings import documented
from daskkernel.estimators.kernel import Scaled
from daskkernel.estimators.parameters import NOT_NEGATIVE, POSITIVE, Rule, one_of
from daskkernel.io.rows import RowsLike
from daskkernel.kernels.definition import Kernel
from daskkernel.matrix.outline import outline
from daskkernel.matrix.plan import KernelChoice
from daskkernel.models.decisions import Decisions, Estimates
from daskkernel.models.features import LinearFunction
from daskkernel.native.types import Floats
from daskkernel.training.svm.formulation import Formulation, dichotomies_of
from daskkernel.training.svm.linear_models import LinearTrainer


@dataclass(eq=False, repr=False, kw_only=True)
class LinearMachine(Scaled):
    tol: float = 1e-4
    max_iter: int | None = 1000
    C: float = 1.0
    loss: str = ""
    fit_intercept: bool = True
    intercept_scaling: float = 1.0
    dual: bool | str = "auto"

    def _solve(
        self, context: FitContext, problems: Formulation, weights: Floats, factors: Floats | None
    ) -> Floats:
        """Fit the weights, and return the intercepts."""
        self._kernel = Kernel("linear")
        if self.standardize:
            choice = KernelChoice("linear", 1.0, 1, 0.0, standardize=True)
            self._kernel = choice.resolve(context.rows, outline(context.rows), weights)
        stiffness = float(self.intercept_scaling) ** -2 if self.fit_intercept else np.inf
        loss = stiffness, self.loss.startswith("squared"), factors
        trainer = LinearTrainer(self._kernel, *loss, self._settings(), self._deadline(context))
        rows, how = context.rows, (context.job, context.watch, context.progress)
        found, self.n_iter_, self.report_ = trainer.fit(rows, context.features, problems, *how)
        self._function = LinearFunction.of(self._kernel, found[:-1])
        return found[-1].copy()

    def _shortfall(self) -> str:
        return f"The fit stopped at a relative gap of {self.report_.duality_gap:.1e}"

    @property
    def _weights(self) -> Floats:
        """Of shape (problems, features)."""
        self._require_fitted()
        assert isinstance(self._function, LinearFunction)
        return self._function.weights.T.copy()

    @property
    def intercept_(self) -> Floats:
        """In the units of ``X``, whose rows may have been centred."""
        self._require_fitted()
        mean, fitted = self._kernel.mean, self._decisions.intercepts  # type: ignore[attr-defined]
        return fitted - (0 if mean is None else self._weights @ mean)


@documented
@dataclass(eq=False, repr=False)
class LinearSVC(LinearMachine, Classifier):
    """Linear support vector classification, for rows of any number, also beyond memory.

    For each class against the rest, it minimises ``(|w|^2 + (c / intercept_scaling)^2) / 2 +
    C sum(loss(y (x w + c)))``. Work runs on the current Dask client, or else on threads.

    Parameters
    ----------
    penalty : "l2", default="l2"
        "l1" is not supported.
    loss : "squared_hinge" or "hinge", default="squared_hinge"
        The square of ``max(0, 1 - margin)``, or that itself.
    multi_class : "ovr", default="ovr"
        "crammer_singer" is not supported.
    class_weight : dict or "balanced", default=None
        Multiplies ``C``. With over two classes, only for a class's rows in its own problem.
    tol : float, default=1e-4
        The objective ends within ``tol / 20`` of the optimum, relatively; with few columns, far closer.
    max_iter : int or None, default=1000
        Cap on the iterations or passes of each problem; -1 or None for no cap.
    device : "cpu", default="cpu"
        A linear model is fitted on the CPU.

    Attributes
    ----------
    coef_ : array of shape (problems, features)
    intercept_ : array of shape (problems,)
        In the units of ``X``. Two classes are one problem.
    classes_ : array of shape (classes,)
    n_iter_ : int
        The most of any problem.
    mean_, scale_ : array of shape (features,)
        The penalty is on the weights of ``(X - mean_) / scale_``.
    n_features_in_ : int
    feature_names_in_ : array of shape (features,)
        Only after a fit on a dataframe.
    report_ : FitReport

    Examples
    --------
    >>> import daskkernel as dk
    >>> dk.LinearSVC().fit([[0], [1], [4], [5]], [0, 0, 1, 1]).predict([[0.5], [4.5]]).tolist()
    [0, 1]
    """

    penalty: str = "l2"
    loss: str = "squared_hinge"
    _: KW_ONLY
    multi_class: str = "ovr"
    class_weight: targets.ClassWeight = None

    _rules: ClassVar[Mapping[str, Rule]] = {
        "C": POSITIVE,
        "device": one_of("cpu"),
        "loss": one_of("hinge", "squared_hinge"),
        "multi_class": Rule("'ovr' ('crammer_singer' is not supported)", one_of("ovr").holds),
        "penalty": Rule("'l2' ('l1' is not supported)", one_of("l2").holds),
    }

    def _fit(self, context: FitContext) -> None:
        weights = targets.check_weights(context.sample_weight, len(context.rows))
        self.classes_, codes = targets.encode_labels(context.y, len(weights))
        factors = targets.class_weights(self.class_weight, self.classes_, codes, weights)
        many = len(self.classes_) > 2
        costs, own = self.C * weights * (1 if many else factors[codes]), factors if many else None
        problems = Formulation(codes, costs, dichotomies_of(len(self.classes_), paired=False))
        targets.require_two_classes(self.classes_, codes, problems.costs)
        intercepts = self._solve(context, problems, weights, own)
        self._decisions = Decisions(self.classes_, intercepts, False)

    @property
    def coef_(self) -> Floats:
        """The decisions are ``X @ coef_.T + intercept_``."""
        return self._weights

    @documented
    def decision_function(self, X: RowsLike) -> Output:
        """For two classes, a value that is positive for the second; else one for each class.

        Returns
        -------
        decisions : array of shape (rows,) or (rows, classes)
            Lazy for Dask input.

        Examples
        --------
        >>> import daskkernel as dk
        >>> model = dk.LinearSVC().fit([[0], [1], [4], [5]], [0, 0, 1, 1])
        >>> (model.decision_function([[0], [5]]) > 0).tolist()
        [False, True]
        """
        self._require_fitted()
        return self._apply(X, "decide", self._decisions.raw, len(self.classes_))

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
        >>> dk.LinearSVC().fit([[0], [1], [4], [5]], [0, 0, 1, 1]).predict([[5]]).tolist()
        [1]
        """
        self._require_fitted()
        return self._apply(X, "predict", self._decisions.labels, len(self.classes_), self.classes_)


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class LinearSVR(LinearMachine, Regressor):
    """Linear support vector regression, for rows of any number, also beyond memory.

    It minimises ``(|w|^2 + (c / intercept_scaling)^2) / 2 + C sum(loss(y - x w - c))``.
    Work runs on the current Dask client, or else on this process's threads.

    Parameters
    ----------
    epsilon : float, default=0.0
        The largest error that costs nothing.
    loss : "epsilon_insensitive" or "squared_epsilon_insensitive", default="epsilon_insensitive"
        An error's excess over ``epsilon``, or the square of that.
    tol : float, default=1e-4
        The objective ends within ``tol / 20`` of the optimum, relatively; with few columns, far closer.
    max_iter : int or None, default=1000
        Cap on the iterations or passes; -1 or None for no cap.
    device : "cpu", default="cpu"
        A linear model is fitted on the CPU.

    Attributes
    ----------
    coef_ : array of shape (features,)
    intercept_ : array of shape (1,)
        In the units of ``X``.
    n_iter_ : int
    mean_, scale_ : array of shape (features,)
        The penalty is on the weights of ``(X - mean_) / scale_``.
    n_features_in_ : int
    feature_names_in_ : array of shape (features,)
        Only after a fit on a dataframe.
    report_ : FitReport

    Examples
    --------
    >>> import daskkernel as dk
    >>> dk.LinearSVR(C=100).fit([[0], [1], [2]], [1, 3, 5]).coef_.round(1).tolist()
    [2.0]
    """

    epsilon: float = 0.0
    loss: str = "epsilon_insensitive"

    _rules: ClassVar[Mapping[str, Rule]] = {
        "C": POSITIVE,
        "device": one_of("cpu"),
        "epsilon": NOT_NEGATIVE,
        "loss": one_of("epsilon_insensitive", "squared_epsilon_insensitive"),
    }

    def _fit(self, context: FitContext) -> None:
        weights = targets.check_weights(context.sample_weight, len(context.rows))
        values = targets.regression_targets(context.y, len(weights))
        problems = Formulation(values, self.C * weights, None, self.epsilon)
        self._decisions = Estimates(float(self._solve(context, problems, weights, None)[0]))

    @property
    def coef_(self) -> Floats:
        """The estimates are ``X @ coef_ + intercept_``."""
        return self._weights[0]
