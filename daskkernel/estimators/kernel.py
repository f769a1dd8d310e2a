"""Estimators with a kernel: fixing it from the data, and making its operator."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.utils import Tags

from daskkernel.estimators.base import Estimator
from daskkernel.estimators.context import FitContext
from daskkernel.estimators.parameters import KernelParameters
from daskkernel.kernels.definition import Kernel
from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.plan import KernelChoice, Plan
from daskkernel.native.types import Floats

_FLOAT64_ROWS = 300  # up to here, float32 saves less time than checking its result takes


class Scaled(Estimator):
    """Its kernel, if only the linear one, holds what ``standardize`` measured."""

    _kernel: Kernel

    @property
    def mean_(self) -> Floats:
        """What ``standardize`` subtracts from each column: zeros without it, or for sparse rows."""
        self._require_fitted()
        mean = None if self._kernel.scale is None else self._kernel.mean
        return np.zeros(self.n_features_in_) if mean is None else mean.copy()

    @property
    def scale_(self) -> Floats:
        """What ``standardize`` then divides each column by: ones without it."""
        self._require_fitted()
        scale = self._kernel.scale
        return np.ones(self.n_features_in_) if scale is None else scale.copy()


class KernelEstimator(Scaled, KernelParameters):
    _shift_invariant = True  # the coefficients sum to zero, so linear rows may be centred

    def _plan(self, context: FitContext, weights: Floats | None) -> Callable[..., KernelOperator]:
        """Fix the kernel. The result makes its operator, given the accuracy of an entry."""
        kernel = self._kernel if context.continues else self._choice()
        with context.watch("ingest"):
            plan = Plan.of(context.rows, kernel, weights)
        self._kernel, budget = plan.kernel, context.job.budget
        if getattr(self, "compression", None) == "hss":
            budget = replace(budget, device=None)
        dtype = np.float64 if len(context.rows) <= _FLOAT64_ROWS else None
        return partial(plan.operator, budget, dtype=dtype)

    def _choice(self) -> KernelChoice:
        named = self.kernel, self.gamma, self.degree, self.coef0
        return KernelChoice(*named, self.standardize, self._shift_invariant, self.smoothness)

    def _require_same_kernel(self) -> None:
        now, kernel = self._choice(), self._kernel
        fitted = vars(kernel) | {"standardize": kernel.scale is not None}
        asked = vars(now) | ({"gamma": kernel.gamma} if isinstance(now.gamma, str) else {})
        if any(asked[name] != fitted[name] for name in asked.keys() & fitted.keys()):
            raise ValueError(
                "partial_fit keeps the first batch's kernel, but kernel, gamma, degree, coef0, "
                "smoothness or standardize has changed since. Set it back, or call fit with all the rows."
            )

    @property
    def gamma_(self) -> float:
        """The kernel's ``gamma``, as a number."""
        self._require_fitted()
        return self._kernel.gamma

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = Kernel(self.kernel).precomputed
        return tags
