"""What every public matrix can do, given its products."""

import warnings
from abc import ABC, abstractmethod
from numbers import Integral

import numpy as np

from daskkernel.io.job import Job
from daskkernel.io.rows import Rows, RowsLike, as_vectors, is_lazy
from daskkernel.kernels.definition import is_number
from daskkernel.matrix.centered import Centred
from daskkernel.native import threads
from daskkernel.native.types import Floats
from daskkernel.runtime.display import Described, Facts
from daskkernel.runtime.graphs import DaskArray
from daskkernel.runtime.progress import Progress
from daskkernel.solvers import eigen
from daskkernel.solvers.control import CONVERGED, Limits, Monitor
from daskkernel.solvers.subspace import Symmetric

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
    def _products(self, room: float = 0) -> Symmetric:
        """An operator for ``@``, which may hold ``room`` bytes of tiles."""

    def __matmul__(self, vectors: RowsLike) -> "Floats | DaskArray":
        """The product with one vector, or with several as columns.

        Parameters
        ----------
        vectors : array of shape (n,) or (n, k)
            Finite numbers, in memory or in Dask.

        Returns
        -------
        array of shape (n,) or (n, k)
            In float64. It is a Dask array if ``vectors`` is one.

        Examples
        --------
        >>> import daskkernel as dk
        >>> K = dk.KernelMatrix([[0.0], [1.0], [2.0]], kernel="linear")
        >>> (K @ [0, 1, 0]).round(4).tolist()
        [0.0, 1.0, 2.0]
        """
        if is_lazy(vectors):
            return self._lazy_product(vectors)
        return self._products() @ as_vectors(vectors, self.shape[0])

    def _lazy_product(self, vectors: DaskArray) -> DaskArray:
        return self.to_dask() @ vectors.astype(np.float64)  # type: ignore[attr-defined]

    def __rmatmul__(self, vectors: Rows) -> "Floats | DaskArray":
        return (self @ np.transpose(vectors)).T

    def _basis_memory(self) -> Floats:
        return np.zeros(0)

    def _row_sums(self) -> np.ndarray:
        return self @ np.ones(self.shape[0])

    def centered(self) -> "CenteredMatrix":
        """The kernel of the rows less their mean in feature space, as in kernel PCA.

        Returns
        -------
        CenteredMatrix of shape (n, n)
            A lazy view of this matrix.

        Examples
        --------
        >>> import daskkernel as dk
        >>> K = dk.KernelMatrix([[0.0], [1.0], [2.0]], kernel="linear")
        >>> (K.centered() @ [1, 2, 4]).round(4)[[0, 2]].tolist()
        [-3.0, 3.0]
        """
        return CenteredMatrix(self)

    def eigh(
        self, k: int, method: str = "lanczos", tol: float = 1e-6, random_state: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ``k`` largest eigenvalues and their vectors, from products alone.

        Parameters
        ----------
        k : int
            How many, from 1 to n.
        method : {"lanczos", "randomized"}, default="lanczos"
            "lanczos" warns if it does not reach ``tol``. "randomized" stops after twelve passes at
            most, so it is approximate where the spectrum is flat.
        tol : float, default=1e-6
            Each ``|K v - value v|`` ends under ``tol`` times the largest value.
        random_state : int or None, default=None
            Seeds the starting vectors. None is 0, so results repeat.

        Returns
        -------
        values : ndarray of shape (k,)
            Largest first.
        vectors : ndarray of shape (n, k)
            Orthonormal columns. The largest entry of each is positive.

        Examples
        --------
        >>> import daskkernel as dk
        >>> K = dk.KernelMatrix([[0.0], [1.0], [2.0]], kernel="linear")
        >>> values, vectors = K.eigh(1)
        >>> values.round(4).tolist(), vectors.shape
        ([5.0], (3, 1))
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
        solver, limits = getattr(eigen, method), Limits(_MOST_PRODUCTS[method])
        rng = np.random.default_rng(random_state or 0)
        with threads.using(job.executor.local_cores), Progress("auto") as progress:
            products, memory = self._products(budget.blocks), self._basis_memory()
            found = solver(products, k, tol, limits, Monitor(progress), rng, memory)
        if found.stop_reason != CONVERGED and method == "lanczos":
            message = f"eigh's residual is {found.residual:.1e}, not {tol:g}."
            warnings.warn(f"{message} Raise tol, or use float64.", RuntimeWarning, stacklevel=2)
        return found.values, found.vectors


class CenteredMatrix(SymmetricMatrix):
    """``(I - 1 1' / n) K (I - 1 1' / n)``, applied through the products of ``K``.

    Get one from ``K.centered()``.

    Examples
    --------
    >>> import daskkernel as dk
    >>> K = dk.KernelMatrix([[0.0], [1.0], [2.0]], kernel="linear")
    >>> K.centered().eigh(1)[0].round(4).tolist()
    [2.0]
    """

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

    def _basis_memory(self) -> Floats:
        return self._matrix._basis_memory()

    def _products(self, room: float = 0) -> Symmetric:
        return Centred(self._matrix._products(room), np.ones(self.shape[0]))

    def to_dask(self) -> DaskArray:
        """The entries, as a lazy Dask array. The row means are computed now, or read from the store.

        Returns
        -------
        dask.array.Array of shape (n, n)
            In the chunks of the matrix that was centred.

        Examples
        --------
        >>> import daskkernel as dk
        >>> K = dk.KernelMatrix([[0.0], [1.0], [2.0]], kernel="linear")
        >>> K.centered().to_dask()[0].compute().round(4)[[0, 2]].tolist()
        [1.0, -1.0]
        """
        means = self._matrix._row_sums() / self.shape[0]
        shifts = means - means.mean() / 2
        return (self._matrix.to_dask() - shifts[:, None] - shifts).astype(self.dtype)  # type: ignore[attr-defined]

    def facts(self) -> Facts:
        return self._matrix.facts()

    def __repr__(self) -> str:
        return f"{self._matrix!r}.centered()"
