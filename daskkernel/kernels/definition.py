"""What a kernel is, apart from how it is evaluated."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp

NAMES = ("rbf", "linear", "poly", "sigmoid", "laplacian", "precomputed")


@dataclass(frozen=True, eq=False)
class Kernel:
    """``k((x - mean) / scale, (z - mean) / scale)``, with scikit-learn's names and formulas."""

    function: str | Callable[[Any, Any], Any]
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    mean: np.ndarray | None = None
    scale: np.ndarray | None = None

    @property
    def stationary(self) -> bool:
        """Whether values depend on the difference of two rows alone, and fall with distance."""
        return self.function in ("rbf", "laplacian")

    @property
    def precomputed(self) -> bool:
        return self.function == "precomputed"

    @property
    def linear(self) -> bool:
        return self.function == "linear"

    @property
    def polynomial(self) -> bool:
        """Whether it has finitely many features, as the linear kernel has too."""
        return self.function in ("linear", "poly")

    def standardized(self, rows: Any) -> Any:
        """Sparse rows stay sparse unless they are to be centred."""
        if self.mean is not None:
            rows = (rows.toarray() if sp.issparse(rows) else rows) - self.mean
        if self.scale is None:
            return rows
        return (
            sp.csr_matrix(rows.multiply(1 / self.scale)) if sp.issparse(rows) else rows / self.scale
        )


def is_number(value: Any) -> bool:
    return (
        isinstance(value, Real) and not isinstance(value, bool) and bool(np.isfinite(float(value)))
    )


def check_kernel(function: Any, gamma: Any, degree: Any, coef0: Any) -> None:
    """Raise a ValueError that names the first bad kernel parameter."""
    if not (callable(function) or (isinstance(function, str) and function in NAMES)):
        raise ValueError(
            f"kernel must be one of {', '.join(NAMES)} or a callable; got {function!r}."
        )
    named = isinstance(gamma, str) and gamma in ("scale", "auto")
    if not (named or (is_number(gamma) and gamma >= 0)):
        raise ValueError(f"gamma must be 'scale', 'auto' or a number from 0 up; got {gamma!r}.")
    if not (isinstance(degree, Integral) and int(degree) >= 0):
        raise ValueError(f"degree must be an integer from 0 up; got {degree!r}.")
    if not is_number(coef0):
        raise ValueError(f"coef0 must be a finite number; got {coef0!r}.")
