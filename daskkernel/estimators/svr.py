"""Support vector regression."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from daskkernel.estimators.context import FitContext
from daskkernel.estimators.svm import SupportVectorMachine
from daskkernel.estimators.targets import regression_targets
from daskkernel.models.decisions import Estimates
from daskkernel.solvers.control import CONVERGED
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


class SVR(RegressorMixin, SupportVectorMachine):
    """Support vector regression, solved to the exact optimum.

    It minimises ``|f|^2 / 2 + C sum(max(0, |y - f(x)| - epsilon))``. The other parameters, and the
    attributes, are those of ``SVC``.

    Parameters
    ----------
    C, epsilon : float or "scale"
        "scale" is the target's weighted standard deviation for ``C``, and a tenth of it for
        ``epsilon``. With either, ``tol`` is in units of that deviation, and not of the target.

    Attributes
    ----------
    C_, epsilon_ : float
        The numbers that the fit used. ``partial_fit`` measures them on all the rows seen.
    """

    def __init__(
        self,
        C: float | str = 1.0,
        *,
        epsilon: float | str = 0.1,
        kernel: Any = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        smoothness: float = 1.5,
        tol: float = 1e-3,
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
    ) -> None:
        self._keep_parameters(locals())

    epsilon: float | str

    @property
    def _cost(self) -> float:
        return self.C_

    def _settings(self, **more: Any) -> Settings:
        return replace(super()._settings(**more), tol=self.tol * self._unit)

    def _problems(self, context: FitContext, weights: np.ndarray) -> Formulation:
        targets = regression_targets(context.y, len(weights))
        self._unit = spread_of(targets, weights) if "scale" in (self.C, self.epsilon) else 1.0
        self.C_ = self._unit if self.C == "scale" else float(self.C)
        self.epsilon_ = self._unit / 10 if self.epsilon == "scale" else float(self.epsilon)
        return Formulation(targets, self.C_ * weights, None, self.epsilon_)

    def _conclude(
        self, trainer: Trainer, problems: Formulation, weights: np.ndarray, model: Model
    ) -> str:
        self._estimates = Estimates(float(model.intercepts[0]))
        self.n_iter_ = int(self.n_iter_[0])
        return CONVERGED

    @property
    def _intercepts(self) -> np.ndarray:
        return np.array([self._estimates.intercept])

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:  # type: ignore[override]
        """Add rows, and reach the optimum over all the rows seen, as ``SVC.partial_fit`` does."""
        return super().partial_fit(X, y, sample_weight=sample_weight)

    def predict(self, X: Any) -> Any:
        """Lazy for Dask input."""
        self._require_fitted()
        return self._apply(X, "predict", self._estimates, 1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination."""
        return self._score(r2_score, X, y, sample_weight)
