"""Novelty detection by a one-class support vector machine."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import OutlierMixin

from daskkernel.estimators.context import FitContext, Output, VectorLike
from daskkernel.estimators.docstrings import documented
from daskkernel.estimators.incremental import Incremental
from daskkernel.estimators.svm import SingleMachine
from daskkernel.io.rows import RowsLike
from daskkernel.models.decisions import Decisions, Estimates
from daskkernel.native.types import Floats
from daskkernel.training.svm.formulation import Formulation

_LABELS = np.array([-1, 1])


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class OneClassSVM(OutlierMixin, SingleMachine, Incremental):
    """The region that holds all but a share ``nu`` of the rows, solved to the exact optimum.

    It minimises ``|f|^2 / 2 + sum(max(0, offset - f(x)) - nu offset)`` over both. Work runs on the
    current Dask client, or else on this process's threads. ``y`` is ignored.

    Parameters
    ----------
    nu : float, default=0.5
        At most that share of the rows are outliers, and at least that share are support vectors.

    Attributes
    ----------
    offset_ : array of shape (1,)
        ``decision_function`` is ``score_samples - offset_``.
    support_, dual_coef_, intercept_, report_ : as in ``SVR``
        So are all its others, but for ``C_`` and ``epsilon_``.

    Examples
    --------
    >>> import daskkernel as dk
    >>> dk.OneClassSVM(gamma=0.1).fit([[0], [1], [2], [3], [4]]).predict([[2], [9]]).tolist()
    [1, -1]
    """

    nu: float = 0.5

    _path_parameter = "nu", +1
    _shift_invariant = False

    def _problems(self, context: FitContext, weights: Floats) -> Formulation:
        return Formulation(np.zeros(len(weights)), weights, None, nu=float(self.nu), one_class=True)

    @property
    def offset_(self) -> Floats:
        return -self.intercept_

    @documented
    def partial_fit(  # type: ignore[override]
        self, X: RowsLike, y: VectorLike = None, sample_weight: VectorLike = None
    ) -> Self:
        """Add rows, and reach the optimum over all the rows seen, as ``SVC.partial_fit`` does.

        Returns
        -------
        self
        """
        return super().partial_fit(X, y, sample_weight=sample_weight)

    @documented
    def decision_function(self, X: RowsLike) -> Output:
        """A value that is positive inside the region, and negative for an outlier.

        Returns
        -------
        decisions : array of shape (rows,)
            Lazy for Dask input.
        """
        self._require_fitted()
        return self._apply(X, "decide", self._decisions, 1)

    @documented
    def score_samples(self, X: RowsLike) -> Output:
        """The decisions without their offset: the lower, the more unusual.

        Returns
        -------
        scores : array of shape (rows,)
            Lazy for Dask input.
        """
        self._require_fitted()
        return self._apply(X, "decide", Estimates(self._decisions.intercept + self.offset_[0]), 1)

    @documented
    def predict(self, X: RowsLike) -> Output:
        """1 for a row inside the region, and -1 for an outlier.

        Returns
        -------
        labels : array of shape (rows,)
            Lazy for Dask input.
        """
        self._require_fitted()
        rule = Decisions(_LABELS, self._decisions.intercepts, False)
        return self._apply(X, "predict", rule.labels, 1, _LABELS, rule.margins)
