"""Support vector regression."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar, Self

import numpy as np

from daskkernel.estimators.base import Regressor
from daskkernel.estimators.context import FitContext, VectorLike
from daskkernel.estimators.docstrings import documented
from daskkernel.estimators.incremental import Incremental
from daskkernel.estimators.parameters import INFINITE, POSITIVE, Rule, one_of
from daskkernel.estimators.svm import SingleMachine, scaled_by
from daskkernel.estimators.targets import regression_targets
from daskkernel.io.rows import RowsLike
from daskkernel.training.settings import Settings
from daskkernel.training.svm.formulation import Formulation
from daskkernel.training.svm.trainer import Model, Trainer


def spread_of(targets: np.ndarray, weights: np.ndarray) -> float:
    """The weighted standard deviation; 1 where that is 0."""
    counted = weights > 0
    offsets, weights = targets[counted] - targets[counted][0], weights[counted]
    if (reach := np.abs(offsets).max()) == 0:
        return 1.0
    return float(reach * np.sqrt(np.cov(offsets / reach, aweights=weights, ddof=0)))


class SupportVectorRegressor(Regressor, SingleMachine, Incremental):
    @documented
    def partial_fit(self, X: RowsLike, y: VectorLike, sample_weight: VectorLike = None) -> Self:  # type: ignore[override]
        """Add rows, and reach the optimum over all the rows seen, as ``SVC.partial_fit`` does.

        Returns
        -------
        self

        Examples
        --------
        >>> import daskkernel as dk
        >>> model = dk.SVR(C=100, kernel="linear").fit([[0], [1], [2]], [1, 3, 5])
        >>> model.partial_fit([[3]], [7]).shape_fit_
        (4, 1)
        """
        return super().partial_fit(X, y, sample_weight=sample_weight)


@documented
@dataclass(eq=False, repr=False)
class SVR(SupportVectorRegressor):
    """Support vector regression, solved to the exact optimum.

    It minimises ``|f|^2 / 2 + C sum(max(0, |y - f(x)| - epsilon))``.
    Work runs on the current Dask client, or else on this process's threads.

    Parameters
    ----------
    C : float or "scale", default=1.0
        The cost of an error beyond ``epsilon``. "scale" is the target's weighted standard deviation.
    epsilon : float or "scale", default=0.1
        The largest error that costs nothing. "scale" is a tenth of that deviation.
    tol : float, default=1e-3
        The largest violation of the optimality conditions at which the fit stops. It is in units
        of the target, or of its deviation if ``C`` or ``epsilon`` is "scale".

    Attributes
    ----------
    C_, epsilon_ : float
        The numbers that the fit used. ``partial_fit`` measures them on all the rows seen.
    dual_coef_ : array of shape (1, support vectors)
    n_support_ : array of shape (1,)
    n_iter_ : int
    support_ : array of shape (support vectors,)
        Their positions among the training rows.
    support_vectors_ : array or sparse matrix of shape (support vectors, features)
        In the units of ``X``; empty for a precomputed kernel.
    coef_ : array of shape (1, features)
        For the linear kernel only, in the units of ``X``.
    intercept_ : array of shape (1,)
    fit_status_ : int
        0 if the fit converged, and else 1.
    shape_fit_ : tuple
        Of the training rows.
    mean_, scale_ : array of shape (features,)
        The kernel sees ``(X - mean_) / scale_``.
    gamma_ : float
    n_features_in_ : int
    feature_names_in_ : array of shape (features,)
        Only after a fit on a dataframe.
    report_ : FitReport
        How the fit ended, and the route that it took.

    Examples
    --------
    >>> import daskkernel as dk
    >>> model = dk.SVR(C=100, kernel="linear", epsilon=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.coef_.round(1).tolist()
    [[2.0]]
    """

    C: float | str = 1.0
    _: KW_ONLY
    epsilon: float | str = 0.1

    _rules: ClassVar[Mapping[str, Rule]] = {"C": POSITIVE | INFINITE | one_of("scale")}

    def _settings(self) -> Settings:
        return replace(super()._settings(), tol=self.tol * self._unit)

    def _problems(self, context: FitContext, weights: np.ndarray) -> Formulation:
        targets = regression_targets(context.y, len(weights))
        self._unit = spread_of(targets, weights) if "scale" in (self.C, self.epsilon) else 1.0
        self.C_ = self._cost = self._unit if self.C == "scale" else float(self.C)
        self.epsilon_ = self._unit / 10 if self.epsilon == "scale" else float(self.epsilon)
        return Formulation(targets, scaled_by(self.C_, weights), None, self.epsilon_)


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class NuSVR(SupportVectorRegressor):
    """Support vector regression, where a share ``nu`` of the rows takes the place of ``epsilon``.

    It minimises ``|f|^2 / 2 + C sum(nu epsilon + max(0, |y - f(x)| - epsilon))`` over both.

    Parameters
    ----------
    nu : float, default=0.5
        At most that share of the rows lie outside the tube. Unless its width is zero, at least that
        share are support vectors.
    C : float, default=1.0
        The cost of an error beyond the tube.

    Attributes
    ----------
    epsilon_ : float
        The tube's half width, as it was found. An ``SVR`` with it has the same solution.
    C_, support_, dual_coef_, intercept_, report_ : as in ``SVR``
        So are all its others.

    Examples
    --------
    >>> import daskkernel as dk
    >>> dk.NuSVR(C=100, kernel="linear").fit([[0], [1], [2]], [1, 3, 5]).coef_.round(1).tolist()
    [[2.0]]
    """

    nu: float = 0.5
    C: float = 1.0

    _rules: ClassVar[Mapping[str, Rule]] = {"C": POSITIVE}

    def _problems(self, context: FitContext, weights: np.ndarray) -> Formulation:
        self.C_ = self._cost = float(self.C)
        targets = regression_targets(context.y, len(weights))
        return Formulation(targets, self.C_ * weights, None, nu=float(self.nu))

    def _conclude(
        self, trainer: Trainer, problems: Formulation, weights: np.ndarray, model: Model
    ) -> str:
        self.epsilon_ = model.epsilon
        return super()._conclude(trainer, problems, weights, model)
