"""The public HSS matrix."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from daskkernel.compression.hss import stored
from daskkernel.compression.hss.build import build
from daskkernel.compression.hss.nodes import Subtree
from daskkernel.compression.hss.operator import HssOperator
from daskkernel.compression.two_pass import TwoPassMap
from daskkernel.io.job import Job
from daskkernel.io.rows import as_vectors
from daskkernel.io.store import Location, Store, absolute_url
from daskkernel.kernels.definition import is_number
from daskkernel.matrix.kernel_matrix import KernelMatrix
from daskkernel.matrix.symmetric import SymmetricMatrix
from daskkernel.runtime.display import Facts
from daskkernel.runtime.executor import defer
from daskkernel.runtime.graphs import DaskArray, lazy_array, unique_name
from daskkernel.runtime.memory import MemoryLimit, spell

_REFINEMENTS = 2  # of an indefinite solve, since the elimination does not pivot


def _check_integer(name: str, given: int, least: int) -> None:
    if not (isinstance(given, Integral) and int(given) >= least):
        raise ValueError(f"{name} must be an integer from {least} up; got {given!r}.")


def _padded_leaves(subtree: Subtree, edge: int) -> np.ndarray:
    return np.stack([np.pad(leaf.block, (0, edge - len(leaf.block))) for leaf in subtree.levels[0]])


@dataclass(frozen=True, eq=False)
class HSSFactor:
    """A factorization of ``H + shift I``, to be used for any number of solves.

    Make one with ``HSSMatrix.factor``.

    Attributes
    ----------
    shift : float
        What was added to the diagonal.
    definite : bool
        Whether ``H + shift I`` is positive definite.

    Examples
    --------
    >>> import numpy as np
    >>> import daskkernel as dk
    >>> X = np.random.default_rng(0).random((600, 2))
    >>> factor = dk.HSSMatrix.from_kernel(dk.KernelMatrix(X)).factor(0.5)
    >>> factor.shift, factor.definite
    (0.5, True)
    """

    _matrix: HssOperator
    shift: float
    _inverse: TwoPassMap

    @property
    def definite(self) -> bool:
        """False if compression has pushed an eigenvalue of ``H`` below ``-shift``."""
        return self._inverse.definite

    def solve(self, right: ArrayLike) -> np.ndarray:
        """Solve ``(H + shift I) x = right``.

        Parameters
        ----------
        right : array-like of shape (n,) or (n, k)
            The right-hand sides.

        Returns
        -------
        ndarray of the same shape
            The solutions, in float64.

        Examples
        --------
        >>> import numpy as np
        >>> import daskkernel as dk
        >>> X = np.random.default_rng(0).random((600, 2))
        >>> H = dk.HSSMatrix.from_kernel(dk.KernelMatrix(X))
        >>> x = H.factor(0.5).solve(np.ones(600))
        >>> np.allclose(H @ x + 0.5 * x, 1)
        True
        """
        right = as_vectors(right, len(self._matrix))
        solution = self._inverse(right)
        for _ in range(0 if self.definite else _REFINEMENTS):
            solution += self._inverse(right - self._matrix @ solution - self.shift * solution)
        return solution


class HSSMatrix(SymmetricMatrix):
    """A kernel matrix as dense leaf blocks and nested low-rank bases on a balanced cluster tree.

    Its storage, products and solves are linear in the rows. It suits rows of few dimensions,
    however narrow the kernel. Make one with ``from_kernel`` or ``from_zarr``.

    Attributes
    ----------
    shape : tuple of int
        (n, n).
    dtype : numpy.dtype
        Always float64.
    error : float
        The largest relative error of eight random products, on a sample of exact rows.
    ranks : ndarray of shape (nodes,)
        Of every node: the root (always 0), and then each level from left to right.
    nbytes : int
        The size of the leaves and the bases.
    leaf_rows : list of ndarray
        The rows in each leaf.
    leaves : dask.array.Array of shape (leaves, m, m)
        The dense diagonal blocks.

    Examples
    --------
    >>> import numpy as np
    >>> import daskkernel as dk
    >>> X = np.random.default_rng(0).random((600, 2))
    >>> H = dk.HSSMatrix.from_kernel(dk.KernelMatrix(X, "matern", gamma=5.0))
    >>> (H @ np.ones(600)).shape
    (600,)
    """

    dtype = np.dtype(np.float64)

    def __init__(self, operator: HssOperator) -> None:
        self._operator = operator
        self.error, self.ranks, self.nbytes = operator.error, operator.ranks, operator.nbytes

    @classmethod
    def from_kernel(
        cls, K: KernelMatrix, tol: float = 1e-4, leaf_size: int = 256, rank: int | None = None
    ) -> "HSSMatrix":
        """Compress ``K`` until ``|Hv - Kv| / |Kv|`` is under ``tol`` for Gaussian ``v``.

        If the cap ``rank`` or the memory prevents that, it warns; ``error`` is always as measured.

        Parameters
        ----------
        K : KernelMatrix of shape (n, n)
            On the CPU, and of rows: not precomputed.
        tol : float, default=1e-4
            The relative error of a product, between 0 and 1.
        leaf_size : int, default=256
            The most rows in a leaf.
        rank : int or None, default=None
            The most that a node may have. None leaves it to ``tol`` and the memory.

        Returns
        -------
        HSSMatrix of shape (n, n)
            Held where the rows of ``K`` are.

        Examples
        --------
        >>> import numpy as np
        >>> import daskkernel as dk
        >>> X = np.random.default_rng(0).random((600, 2))
        >>> dk.HSSMatrix.from_kernel(dk.KernelMatrix(X), tol=1e-6).error < 1e-6
        True
        """
        if not isinstance(K, KernelMatrix):
            raise ValueError(
                f"K must be a KernelMatrix; got a {type(K).__name__}. Pass KernelMatrix(X)."
            )
        if not (is_number(tol) and 0 < tol < 1):
            raise ValueError(f"tol must be a number between 0 and 1; got {tol!r}.")
        _check_integer("leaf_size", leaf_size, 2)
        if rank is not None:
            _check_integer("rank", rank, 1)
        job, operator = K._prepare()
        if operator.tile.device != "cpu":
            raise ValueError(
                "An HSS matrix is built on the CPU. Pass a KernelMatrix with device='cpu'."
            )
        return cls(build(job, operator, tol, leaf_size, rank))

    @classmethod
    def from_zarr(cls, path: Location, memory_limit: MemoryLimit = None) -> "HSSMatrix":
        """Open what ``to_zarr`` wrote. Each task reads, and checks, one subtree at a time.

        Parameters
        ----------
        path : str or path-like
            The folder or URL.
        memory_limit : str, int or None, default=None
            Cap on each process's memory, such as "2GB".

        Returns
        -------
        HSSMatrix
            The stored matrix. ``to_zarr`` has an example.
        """
        return cls(stored.read(Job.start(memory_limit), Store(absolute_url(path))))

    def to_zarr(self, path: Location) -> "HSSMatrix":
        """Write the leaves and generators to a new or empty folder or URL, and open them there.

        Parameters
        ----------
        path : str or path-like
            The folder or URL, which every worker must see.

        Returns
        -------
        HSSMatrix
            The same matrix, read from the store at each use.

        Examples
        --------
        >>> import tempfile
        >>> import numpy as np
        >>> import daskkernel as dk
        >>> X = np.random.default_rng(0).random((600, 2))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     stored = dk.HSSMatrix.from_kernel(dk.KernelMatrix(X)).to_zarr(folder)
        ...     dk.HSSMatrix.from_zarr(folder).shape
        (600, 600)
        """
        store = Store(absolute_url(path))
        stored.write(self._operator, store)
        return HSSMatrix(stored.read(self._operator.job, store))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._operator), len(self._operator)

    @property
    def leaf_rows(self) -> list[np.ndarray]:
        """The rows in each leaf."""
        order = np.concatenate(self._operator.members)
        return np.split(order, np.cumsum(self._operator.leaf_sizes)[:-1])

    @property
    def leaves(self) -> DaskArray:
        """The dense blocks as a Dask array (leaves, m, m); one that is a row short ends in zeros."""
        operator, name = self._operator, unique_name("hss-leaves")
        edge = int(operator.leaf_sizes.max())
        count = len(operator.subtrees)
        tasks = {
            (name, k, 0, 0): operator.executor.as_task(defer(_padded_leaves, subtree, edge))
            for k, subtree in enumerate(operator.subtrees)
        }
        chunks = (len(operator.leaf_sizes) // count,) * count, (edge,), (edge,)
        return lazy_array(name, tasks, chunks, self.dtype, operator.job.workspace)

    def _job(self) -> Job:
        return self._operator.job

    def _products(self, room: float = 0) -> HssOperator:
        return self._operator

    def _lazy_product(self, vectors: DaskArray) -> DaskArray:
        """Computed now, since the two passes cannot run inside a task."""
        import dask.array

        return dask.array.from_array(self @ vectors.compute(), name=unique_name("hss-product"))

    def factor(self, shift: float) -> HSSFactor:
        """Factor ``H + shift I``, in time linear in the rows.

        Parameters
        ----------
        shift : float
            A positive number to add to the diagonal.

        Returns
        -------
        HSSFactor
            For any number of solves. ``HSSFactor.solve`` has an example.
        """
        if not (is_number(shift) and shift > 0):
            raise ValueError(f"shift must be a positive number; got {shift!r}.")
        return HSSFactor(self._operator, shift, self._operator.factor(float(shift)))

    def facts(self) -> Facts:
        """Summarize the matrix.

        Returns
        -------
        dict
            Its shape, leaves, top rank, error and size, for display.
        """
        size, leaves = len(self._operator), self._operator.leaf_sizes
        return {
            "shape": f"{size:,} x {size:,}",
            "leaves": f"{len(leaves):,} of {leaves.max()} rows",
            "top rank": int(self.ranks.max()),
            "error": f"{self.error:.1e}",
            "size": spell(self.nbytes),
            "dense in float64": spell(8 * size * size),
        }

    def __repr__(self) -> str:
        size = len(self._operator)
        return f"HSSMatrix({size} x {size}, top rank {self.ranks.max()}, error {self.error:.1e})"
