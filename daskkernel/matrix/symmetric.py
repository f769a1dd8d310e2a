"""What every public matrix can do, given its products."""

import warnings
from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any

import numpy as np

from daskkernel.io.job import Job
from daskkernel.io.rows import as_vectors, is_lazy
from daskkernel.kernels.definition import is_number
from daskkernel.matrix.centered import Centred
from daskkernel.native import threads
from daskkernel.runtime.display import Described
from daskkernel.runtime.progress import Progress
from daskkernel.solvers import eigen
from daskkernel.solvers.control import CONVERGED, Limits, Monitor

_MOST_PRODUCTS = {"lanczos": 500, "randomized": 12}
BASIS_COPIES = 6  # of a basis in the client: itself, its image, Ritz vectors and temporaries


class SymmetricMatrix(Described, ABC):
    __array_ufunc__ = None  # so that ``array @ matrix`` comes here

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @property
    @abstractmethod
    def dtype(self) -> np.dtype: ...

    @abstractmethod
    def _job(self) -> Job: ...

    @abstractmethod
    def _products(self, room: float = 0) -> Any:
        """An operator for ``@``, which may hold ``room`` bytes of tiles."""

    def __matmul__(self, vectors: Any) -> Any:
        """The product in float64, for a shape (n,) or (n, k). A Dask array gives a lazy result."""
        if is_lazy(vectors):
            return self._lazy_product(vectors)
        return self._products() @ as_vectors(vectors, self.shape[0])

    def _lazy_product(self, vectors: Any) -> Any:
        return self.to_dask() @ vectors.astype(np.float64)  # type: ignore[attr-defined]

    def __rmatmul__(self, vectors: Any) -> Any:
        return (self @ np.transpose(vectors)).T

    def _basis_memory(self) -> Any:
        return np.zeros(0)

    def _row_sums(self) -> np.ndarray:
        return self @ np.ones(self.shape[0])

    def centered(self) -> "CenteredMatrix":
        """The kernel of the rows less their mean in feature space, as in kernel PCA. It is lazy."""
        return CenteredMatrix(self)

    def eigh(
        self, k: int, method: str = "lanczos", tol: float = 1e-6, random_state: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ``k`` largest eigenvalues, largest first, and their vectors as columns.

        Each ``|K v - value v|`` ends under ``tol`` times the largest value. "randomized" stops after
        twelve passes at most, so it is approximate where the spectrum is flat. Each vector's largest
        entry is positive.
        """
        size = self.shape[0]
        if not (isinstance(k, Integral) and 1 <= k <= size):
            raise ValueError(f"k must be an integer from 1 to {size}; got {k!r}.")
        if method not in _MOST_PRODUCTS:
            raise ValueError(f"method must be 'lanczos' or 'randomized'; got {method!r}.")
        if not (is_number(tol) and tol > 0):
            raise ValueError(f"tol must be a positive number; got {tol!r}.")
        job = self._job()
        basis = 8 * size * min(size, eigen.basis_width(k, method))
        copies = BASIS_COPIES if method == "randomized" else 3
        budget = job.budget.reserve(f"A basis for {k} eigenvectors", copies * basis, ", or lower k")
        solver = getattr(eigen, method)
        rng = np.random.default_rng(random_state or 0)
        with threads.using(job.executor.local_cores), Progress("auto") as progress:
            found = solver(
                self._products(budget.blocks),
                k,
                tol,
                Limits(_MOST_PRODUCTS[method]),
                Monitor(progress),
                rng,
                self._basis_memory(),
            )
        if found.stop_reason != CONVERGED and method == "lanczos":
            message = (
                f"eigh's residual is {found.residual:.1e}, not {tol:g}. Raise tol, or use float64."
            )
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return found.values, found.vectors


class CenteredMatrix(SymmetricMatrix):
    """``(I - 1 1' / n) K (I - 1 1' / n)``."""

    def __init__(self, matrix: SymmetricMatrix) -> None:
        self._matrix = matrix

    @property
    def shape(self) -> tuple[int, int]:
        return self._matrix.shape

    @property
    def dtype(self) -> np.dtype:
        return self._matrix.dtype

    def _job(self) -> Job:
        return self._matrix._job()

    def _basis_memory(self) -> Any:
        return self._matrix._basis_memory()

    def _products(self, room: float = 0) -> Any:
        return Centred(self._matrix._products(room), np.ones(self.shape[0]))

    def to_dask(self) -> Any:
        """The entries as a Dask array. The row means are computed now, or read from the store."""
        means = self._matrix._row_sums() / self.shape[0]
        shifts = means - means.mean() / 2
        return (self._matrix.to_dask() - shifts[:, None] - shifts).astype(self.dtype)  # type: ignore[attr-defined]

    def facts(self) -> dict[str, Any]:
        return self._matrix.facts()

    def __repr__(self) -> str:
        return f"{self._matrix!r}.centered()"
