"""What a kernel is, apart from how it is evaluated."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from daskkernel.kernels.families import FAMILIES, Family, Stationary
from daskkernel.native.arrays import densified
from daskkernel.native.types import Matrix


@dataclass(frozen=True, eq=False)
class Kernel:
    """``k((x - mean) / scale, (z - mean) / scale)``, with scikit-learn's names and formulas."""

    function: str | Callable[[Matrix, Matrix], Matrix]
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    mean: np.ndarray | None = None
    scale: np.ndarray | None = None
    smoothness: float = 1.5

    @property
    def _kind(self) -> type[Family]:
        function = self.function
        if not (callable(function) or (isinstance(function, str) and function in FAMILIES)):
            raise ValueError(
                f"kernel must be one of {', '.join(FAMILIES)} or a callable; got {function!r}."
            )
        return Family if callable(function) else FAMILIES[function]

    @property
    def family(self) -> Family:
        return self._kind(self.gamma, self.degree, self.coef0, self.smoothness)

    @property
    def stationary(self) -> bool:
        """Whether values depend on the difference of two rows alone, and fall with distance."""
        return issubclass(self._kind, Stationary)

    @property
    def precomputed(self) -> bool:
        return self.function == "precomputed"

    @property
    def linear(self) -> bool:
        return self.function == "linear"

    @property
    def polynomial(self) -> bool:
        """Whether it has finitely many features, as the linear kernel has too."""
        return self._kind.finite

    def standardized(self, rows: Matrix) -> Matrix:
        """Sparse rows stay sparse unless they are to be centred."""
        if self.mean is not None:
            rows = densified(rows) - self.mean
        if self.scale is None:
            return rows
        if isinstance(rows, np.ndarray) or not sp.issparse(rows):
            return rows / self.scale
        return sp.csr_matrix(rows.multiply(1 / self.scale))


def is_number(value: Any) -> bool:
    return (
        isinstance(value, Real) and not isinstance(value, bool) and bool(np.isfinite(float(value)))
    )


def check_kernel(
    function: Any, gamma: float | str, degree: int, coef0: float, smoothness: float = 1.5
) -> None:
    """Raise a ValueError that names the first bad kernel parameter."""
    _ = Kernel(function).family
    if not (is_number(smoothness) and smoothness in (0.5, 1.5, 2.5)):
        raise ValueError(f"smoothness must be 0.5, 1.5 or 2.5; got {smoothness!r}.")
    named = isinstance(gamma, str) and gamma in ("scale", "auto")
    if not (named or (is_number(gamma) and float(gamma) >= 0)):
        raise ValueError(f"gamma must be 'scale', 'auto' or a number from 0 up; got {gamma!r}.")
    if not (isinstance(degree, Integral) and int(degree) >= 0):
        raise ValueError(f"degree must be an integer from 0 up; got {degree!r}.")
    if not is_number(coef0):
        raise ValueError(f"coef0 must be a finite number; got {coef0!r}.")
