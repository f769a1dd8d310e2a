"""Kernels as ``KernelRidge`` and ``KernelPCA`` name them: after ``sklearn.metrics.pairwise``."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels

from daskkernel.estimators.kernel import KernelEstimator
from daskkernel.matrix.plan import KernelChoice
from daskkernel.native.types import Floats, Matrix

_WITHOUT_A_TILE = "cosine", "chi2", "additive_chi2"


@dataclass(frozen=True)
class PairwiseKernel:
    """A function of two blocks, from a name or from a function of two blocks or of two rows."""

    metric: str | Callable[..., Floats | float]
    parameters: dict[str, object] = field(default_factory=dict)

    def __call__(self, left: Matrix, right: Matrix) -> Floats:
        if callable(self.metric) and self._takes_blocks(left[[0] * 2], right[[0] * 3]):
            return np.asarray(self.metric(left, right, **self.parameters))
        return pairwise_kernels(left, right, self.metric, **self.parameters)

    def _takes_blocks(self, left: Matrix, right: Matrix) -> bool:
        """A function of rows fails on blocks of unequal length, or gives another shape."""
        with suppress(Exception):
            return np.shape(self.metric(left, right, **self.parameters)) == (2, 3)  # type: ignore[operator]
        return False


@dataclass(eq=False, repr=False, kw_only=True)
class PairwiseEstimator(KernelEstimator):
    kernel: str | Callable[..., Floats] = "linear"
    gamma: float | str | None = None  # type: ignore[assignment]
    coef0: float = 1
    kernel_params: Mapping[str, object] | None = None

    def _choice(self) -> KernelChoice:
        choice, kernel = super()._choice(), self.kernel
        if callable(kernel):
            kernel = PairwiseKernel(kernel, dict(self.kernel_params or {}))
        elif kernel in _WITHOUT_A_TILE:
            given = kernel == "chi2" and self.gamma is not None
            kernel = PairwiseKernel(kernel, {"gamma": self.gamma} if given else {})
        elif kernel == "polynomial":
            kernel = "poly"
        return replace(choice, function=kernel, gamma="auto" if self.gamma is None else self.gamma)
