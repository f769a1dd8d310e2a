"""The public kernel matrices: lazy, and stored in Zarr."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from daskkernel.io.job import Job
from daskkernel.io.rows import RowsLike, as_matrix, check_shape
from daskkernel.io.store import Location, Store, absolute_url
from daskkernel.kernels.definition import Kernel, check_kernel
from daskkernel.matrix.hashing import rows_hash
from daskkernel.matrix.operator import KernelOperator, basis_memory
from daskkernel.matrix.plan import KernelChoice, Plan
from daskkernel.matrix.stored import StoredMatrix
from daskkernel.matrix.symmetric import SymmetricMatrix
from daskkernel.matrix.tiled import Place, product_operator
from daskkernel.native.threads import slices
from daskkernel.native.types import Floats
from daskkernel.runtime.blocks import RowBlocks, concatenated
from daskkernel.runtime.current import current_client, current_executor
from daskkernel.runtime.display import Facts
from daskkernel.runtime.graphs import DaskArray, lazy_array, unique_name
from daskkernel.runtime.memory import MemoryLimit, parse_limit, spell
from daskkernel.solvers.subspace import Symmetric

_ACCURACY = 3e-6  # of an entry, so that a product's error stays under 1e-5
_CHUNK_EDGE = 4096


class KernelMatrix(SymmetricMatrix):
    """The matrix ``K[i, j] = k(X[i], X[j])``, which is never held whole.

    Making one computes nothing. At its first use the rows are checked and placed on the workers of
    the current Dask client, or else on this process's threads, and they stay there while it lives.
    ``X`` is not copied, so do not change it meanwhile.

    Parameters
    ----------
    X : array, sparse matrix or dataframe of shape (n, n_features)
        The rows, in memory or in Dask. With ``kernel="precomputed"``, the symmetric matrix itself.
    kernel : str or callable, default="rbf"
        "rbf", "laplacian", "matern", "linear", "poly", "sigmoid" or "precomputed"; or a function
        from rows of the shapes (a, n_features) and (b, n_features) to their (a, b) kernel values.
    gamma : float, "scale" or "auto", default="scale"
        The factor on the distance or the inner product. "scale" is ``1 / (n_features * X.var())``
        and "auto" is ``1 / n_features``.
    degree : int, default=3
        Of the "poly" kernel.
    coef0 : float, default=0.0
        The constant term in the "poly" and "sigmoid" kernels.
    dtype : float32, float64 or None, default=None
        Of the entries. None is float32 where a product's relative error stays under 1e-5.
    memory_limit : str, int or None, default=None
        Cap on each process's memory, such as "2GB". None is a share of the machine's, or the
        workers' own limit.
    device : {"cpu", "cuda"}, default="cpu"
        Where entries are computed. What the GPU cannot do runs on the CPU.
    smoothness : {0.5, 1.5, 2.5}, default=1.5
        Of the "matern" kernel, whose ``gamma`` is one over its length scale.

    Attributes
    ----------
    shape : tuple of int
        (n, n).
    dtype : numpy.dtype
        Of the entries.
    kernel : Kernel
        The kernel, with ``gamma`` as a number.

    Examples
    --------
    >>> import daskkernel as dk
    >>> K = dk.KernelMatrix([[0.0], [1.0], [2.0]], kernel="linear")
    >>> K.shape
    (3, 3)
    >>> (K @ [1, 1, 1]).round(4).tolist()
    [0.0, 3.0, 6.0]
    """

    def __init__(
        self,
        X: RowsLike,
        kernel: Any = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        dtype: DTypeLike | None = None,
        memory_limit: MemoryLimit = None,
        device: str = "cpu",
        smoothness: float = 1.5,
    ) -> None:
        check_kernel(kernel, gamma, degree, coef0, smoothness)
        if dtype is not None and np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32, float64 or None; got {dtype!r}.")
        if device not in ("cpu", "cuda"):
            raise ValueError(f"device must be 'cpu' or 'cuda'; got {device!r}.")
        self._X, self._device = as_matrix(X), device
        check_shape(self._X)
        self._choice = KernelChoice(kernel, gamma, degree, coef0, smoothness=smoothness)
        self._dtype, self._memory_limit = dtype, parse_limit(memory_limit)
        self._prepared: tuple[Job, KernelOperator] | None = None

    def _rows(self, job: Job) -> RowBlocks:
        return job.ingest(self._X)[0]

    def _prepare(self) -> tuple[Job, KernelOperator]:
        if self._prepared is None or self._prepared[0].executor.client is not current_client():
            job = Job.start(self._memory_limit, device=self._device)
            self._prepared = job, self._operator_over(self._rows(job), job)
        return self._prepared

    def _operator_over(self, rows: RowBlocks, job: Job) -> KernelOperator:
        return Plan.of(rows, self._choice).operator(job.budget, _ACCURACY, self._dtype)

    def _job(self) -> Job:
        return self._prepare()[0]

    def _basis_memory(self) -> Floats:
        return np.zeros(0) if self._device == "cpu" else basis_memory(self._prepare()[1])

    def _products(self, room: float = 0) -> Symmetric:
        return product_operator(self._prepare()[1], room)

    @property
    def kernel(self) -> Kernel:
        """The kernel, with ``gamma`` as a number."""
        return self._prepare()[1].tile.kernel

    @property
    def shape(self) -> tuple[int, int]:
        size = self._known_size()
        size = len(self._prepare()[1]) if size is None else size
        return size, size

    @property
    def dtype(self) -> np.dtype:
        return self._prepare()[1].tile.dtype if self._dtype is None else np.dtype(self._dtype)

    def to_dask(self) -> DaskArray:
        """The entries, as a lazy Dask array.

        Returns
        -------
        dask.array.Array of shape (n, n)
            In square chunks, each of which is computed, or read from the store, when it is used.

        Examples
        --------
        >>> import daskkernel as dk
        >>> K = dk.KernelMatrix([[0.0], [1.0], [2.0]], kernel="linear")
        >>> K.to_dask()[2].compute().round(4).tolist()
        [0.0, 2.0, 4.0]
        """
        job, operator = self._prepare()
        name = unique_name("kernel")
        parts = slices(len(operator), _CHUNK_EDGE)
        points = [(f"points-{name}", k) for k in range(len(parts))]
        tasks: dict[tuple, tuple] = {
            key: job.executor.as_task(operator.section(part))
            for key, part in zip(points, parts, strict=True)
        }
        for i, j in np.ndindex(len(parts), len(parts)):
            tasks[name, i, j] = operator.tile.block, points[i], points[j]
        return lazy_array(name, tasks, _chunks(parts), operator.tile.dtype, job.workspace)

    def to_zarr(self, path: Location) -> "StoredKernelMatrix":
        """Write the matrix to Zarr. A second call resumes one that was interrupted.

        Parameters
        ----------
        path : str or path-like
            A new or empty folder or URL, which every worker can reach.

        Returns
        -------
        StoredKernelMatrix
            The same matrix, whose products read their tiles from there.

        Raises
        ------
        StoreError
            If the place holds something else, or cannot be written.

        Examples
        --------
        >>> import tempfile
        >>> import daskkernel as dk
        >>> K = dk.KernelMatrix([[0.0], [1.0], [2.0]], kernel="linear")
        >>> folder = tempfile.TemporaryDirectory()
        >>> (K.to_zarr(folder.name) @ [1, 1, 1]).round(4).tolist()
        [0.0, 3.0, 6.0]
        >>> folder.cleanup()
        """
        stored = StoredMatrix.write(self._prepare()[1], Store(absolute_url(path)))
        return StoredKernelMatrix(stored, self._memory_limit, self.kernel.function)

    @staticmethod
    def from_zarr(path: Location, memory_limit: MemoryLimit = None) -> "StoredKernelMatrix":
        """Open what ``to_zarr`` wrote. Tiles are read, and their checksums tested, at each use.

        Parameters
        ----------
        path : str or path-like
            The store's folder or URL.
        memory_limit : str, int or None, default=None
            Cap on each process's memory, such as "2GB". None is a share of the machine's, or the
            workers' own limit.

        Returns
        -------
        StoredKernelMatrix
            Of the shape that the last finished write left.

        Raises
        ------
        StoreError
            If there is no finished kernel matrix at ``path``.

        Examples
        --------
        >>> import tempfile
        >>> import daskkernel as dk
        >>> K = dk.KernelMatrix([[0.0], [1.0], [2.0]], kernel="linear")
        >>> folder = tempfile.TemporaryDirectory()
        >>> _ = K.to_zarr(folder.name)
        >>> dk.KernelMatrix.from_zarr(folder.name).shape
        (3, 3)
        >>> folder.cleanup()
        """
        stored = StoredMatrix.open(Store(absolute_url(path)))
        return StoredKernelMatrix(stored, parse_limit(memory_limit))

    def _known_size(self) -> int | None:
        return int(size) if isinstance(size := self._X.shape[0], int | np.integer) else None

    def facts(self) -> Facts:
        function, size = self._choice.function, self._known_size()
        return {
            "shape": "unknown until used" if size is None else f"{size:,} x {size:,}",
            "kernel": getattr(function, "__name__", function),
            "gamma": self._choice.gamma,
            "dense in float64": size and spell(8 * size * size),
            "tiles": "recomputed at each use",
        }

    def __repr__(self) -> str:
        shown = "KernelMatrix({shape}, kernel={kernel!r}, gamma={gamma!r}, {tiles})"
        return shown.format_map(self.facts())


class StoredKernelMatrix(KernelMatrix):
    """A ``KernelMatrix`` whose products read its tiles from Zarr, and which can grow.

    Get one from ``KernelMatrix.to_zarr`` or ``KernelMatrix.from_zarr``.

    Examples
    --------
    >>> import tempfile
    >>> import daskkernel as dk
    >>> K = dk.KernelMatrix([[0.0], [1.0], [2.0]], kernel="linear")
    >>> folder = tempfile.TemporaryDirectory()
    >>> values, vectors = K.to_zarr(folder.name).eigh(1)
    >>> values.round(4).tolist()
    [5.0]
    >>> folder.cleanup()
    """

    def __init__(
        self, stored: StoredMatrix, memory_limit: int | None, function: Any = None
    ) -> None:
        self._stored, self._memory_limit = stored, memory_limit
        # New rows may lie so far out that float32 entries have to be computed in float64.
        self._dtype = None if stored.dtype == np.float32 else stored.dtype
        self._record = stored.kernel | ({"function": function} if function else {})
        self._choice, self._prepared, self._device = KernelChoice(**self._record), None, "cpu"

    def _rows(self, job: Job) -> RowBlocks:
        if self._choice.function == "callable":
            raise ValueError(
                "This needs new kernel entries, and a store cannot keep a callable kernel. "
                "Use the matrix that to_zarr returned, or make a new KernelMatrix."
            )
        return self._stored.rows(job.executor)

    def _job(self) -> Job:
        return Job.start(self._memory_limit)

    def _products(self, room: float = 0) -> Symmetric:
        return self._stored.tiled(current_executor(), room)

    def _row_sums(self) -> np.ndarray:
        return self._stored.row_sums()

    def append(self, X_new: RowsLike) -> "StoredKernelMatrix":
        """Add rows, computing only their tiles, with the same ``gamma``.

        If it is interrupted, the store still holds the old matrix, and the same call resumes.

        Parameters
        ----------
        X_new : array, sparse matrix or dataframe of shape (m, n_features)
            The rows that follow the stored ones, in memory or in Dask.

        Returns
        -------
        StoredKernelMatrix
            This matrix, now of the shape (n + m, n + m).

        Examples
        --------
        >>> import tempfile
        >>> import daskkernel as dk
        >>> K = dk.KernelMatrix([[0.0], [1.0], [2.0]], kernel="linear")
        >>> folder = tempfile.TemporaryDirectory()
        >>> K.to_zarr(folder.name).append([[3.0]]).shape
        (4, 4)
        >>> folder.cleanup()
        """
        if self.kernel.precomputed:
            raise ValueError(
                "Rows cannot be appended to a precomputed kernel. Store the larger matrix."
            )
        with self._job().running() as job:
            if (given := check_shape(as_matrix(X_new))) != self._stored.features:
                raise ValueError(
                    f"X_new has {given} features, but the stored rows have {self._stored.features}."
                )
            old, new = self._rows(job), job.ingest(X_new)[0]
            operator = self._operator_over(concatenated([old, new]), job)
            self._stored = self._stored.extended(operator, rows_hash(new))
            self._prepared = None
        return self

    @property
    def kernel(self) -> Kernel:
        return Kernel(**self._record)

    @property
    def dtype(self) -> np.dtype:
        return self._stored.dtype

    def to_dask(self) -> DaskArray:
        name = unique_name("read-kernel")
        parts = self._stored.sections
        tasks = {
            (name, i, j): (partial(self._stored.read, Place(parts[i], parts[j])),)
            for i, j in np.ndindex(len(parts), len(parts))
        }
        return lazy_array(name, tasks, _chunks(parts), self.dtype)

    def _known_size(self) -> int:
        return len(self._stored)

    def facts(self) -> Facts:
        return super().facts() | {"tiles": f"{self.dtype} in {self._stored.store.url}"}


def _chunks(parts: list[slice]) -> tuple[tuple[int, ...], ...]:
    return (tuple(part.stop - part.start for part in parts),) * 2
