"""Support vector classification."""

import math
from dataclasses import dataclass, replace

import numpy as np

from daskkernel.estimators.classifier import SupportVectorClassifier
from daskkernel.estimators.context import FitContext
from daskkernel.estimators.docstrings import documented
from daskkernel.native.types import Floats
from daskkernel.training.svm.formulation import Formulation


@documented
@dataclass(eq=False, repr=False)
class SVC(SupportVectorClassifier):
    """Support vector classification, solved to the exact optimum.

    For two classes, with ``y`` in {-1, 1}, it minimises ``|f|^2 / 2 + C sum(max(0, 1 - y f(x)))``.
    Work runs on the current Dask client, or else on this process's threads.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a row's violating its margin. With infinity, the rows must be separable.

    Attributes
    ----------
    classes_, class_weight_, n_support_ : array of shape (classes,)
    dual_coef_ : array of shape (classes - 1, support vectors)
        As in ``sklearn.svm.SVC``. With "ovr", a row for each problem.
    n_iter_ : array of shape (problems,)
    probA_, probB_ : array of shape (problems,)
        Each problem's sigmoid; empty without ``probability``.
    support_ : array of shape (support vectors,)
        Their positions among the training rows.
    support_vectors_ : array or sparse matrix of shape (support vectors, features)
        In the units of ``X``; empty for a precomputed kernel.
    coef_ : array of shape (problems, features)
        For the linear kernel only, in the units of ``X``.
    intercept_ : array of shape (problems,)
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
    >>> model = dk.SVC(C=10).fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> model.predict([[0.5], [4.5]]).tolist()
    ['low', 'high']
    """

    C: float = 1.0

    def _problems(self, context: FitContext, weights: Floats) -> Formulation:
        self._cost = float(self.C)
        return super()._problems(context, weights)


def _largest_nu(problems: Formulation) -> float:
    sides = np.array(problems.side_costs)[:, problems.two_sided]
    return float((2 * sides.min(axis=0) / sides.sum(axis=0)).min(initial=1))


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class NuSVC(SupportVectorClassifier):
    """Support vector classification, where a share ``nu`` of the rows takes the place of ``C``.

    Each problem's solution is that of an ``SVC``, with the ``C`` that gives such a share.

    Parameters
    ----------
    nu : float, default=0.5
        At most that share of a problem's rows violate their margin, and at least that share are
        support vectors. It can be up to twice the smaller side's share.

    Attributes
    ----------
    classes_, support_, dual_coef_, intercept_, report_ : as in ``SVC``
        So are all its others.

    Examples
    --------
    >>> import daskkernel as dk
    >>> dk.NuSVC(nu=0.4).fit([[0], [1], [4], [5]], [0, 0, 1, 1]).predict([[0.5], [4.5]]).tolist()
    [0, 1]
    """

    nu: float = 0.5

    _path_parameter = "nu", -1

    def _problems(self, context: FitContext, weights: Floats) -> Formulation:
        problems = replace(super()._problems(context, weights), nu=float(self.nu))
        largest = _largest_nu(problems)
        if self.class_weight is not None:  # they never make a nu infeasible; it is then lowered
            largest = max(largest, _largest_nu(replace(problems, costs=weights)))
        if self.nu > largest * (1 + 1e-12):
            step = 10.0 ** (math.floor(math.log10(largest)) - 3)
            raise ValueError(
                f"The specified nu is infeasible: with classes of these sizes, the largest feasible "
                f"nu is {math.floor(largest / step + 1e-9) * step:.4g}, and nu is {self.nu:g}. "
                "Lower it, or pass class_weight='balanced'."
            )
        return problems
