"""The public kernel matrices: lazy, and stored in Zarr."""

from functools import partial
from typing import Any

import numpy as np

from daskkernel.io.ingest import as_matrix
from daskkernel.io.job import Job
from daskkernel.io.rows import check_shape
from daskkernel.io.store import Store, absolute_url
from daskkernel.kernels.definition import Kernel, check_kernel
from daskkernel.matrix.hashing import rows_hash
from daskkernel.matrix.operator import KernelOperator, basis_memory
from daskkernel.matrix.plan import KernelChoice, Plan
from daskkernel.matrix.stored import StoredMatrix
from daskkernel.matrix.symmetric import SymmetricMatrix
from daskkernel.matrix.tiled import Place, product_operator
from daskkernel.native.threads import slices
from daskkernel.runtime.blocks import RowBlocks, concatenated
from daskkernel.runtime.current import current_client, current_executor
from daskkernel.runtime.graphs import lazy_array, unique_name
from daskkernel.runtime.memory import parse_limit, spell

_ACCURACY = 3e-6  # of an entry, so that a product's error stays under 1e-5
_CHUNK_EDGE = 4096


class KernelMatrix(SymmetricMatrix):
    """The matrix ``K[i, j] = k(X[i], X[j])``, which is never held whole.

    Making one computes nothing. At its first use the rows are checked and placed on the workers of
    the current Dask client, or else on this process's threads, and they stay there while it lives.
    ``X`` is not copied, so do not change it meanwhile.

    Parameters
    ----------
    X : array, sparse matrix or dataframe, in memory or in Dask, of shape (n, features)
    kernel, gamma, degree, coef0
        As in ``SVC``.
    dtype : float32, float64 or None
        Of the entries. None is float32 where a product's relative error stays under 1e-5.
    memory_limit : str, int or None
        Cap on each process's memory.
    device : "cpu" or "cuda"
    smoothness : 0.5, 1.5 or 2.5
        Of the Matern kernel.
    """

    def __init__(
        self,
        X: Any,
        kernel: Any = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        dtype: Any = None,
        memory_limit: Any = None,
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
        self._parameters: tuple[Any, Any, int, float] = kernel, gamma, degree, coef0
        self._dtype, self._smoothness = dtype, smoothness
        self._memory_limit = parse_limit(memory_limit)
        self._prepared: tuple[Job, KernelOperator] | None = None

    def _rows(self, job: Job) -> RowBlocks:
        return job.ingest(self._X)[0]

    def _prepare(self) -> tuple[Job, KernelOperator]:
        if self._prepared is None or self._prepared[0].executor.client is not current_client():
            job = Job.start(self._memory_limit, device=self._device)
            self._prepared = job, self._operator_over(self._rows(job), job)
        return self._prepared

    def _operator_over(self, rows: RowBlocks, job: Job) -> KernelOperator:
        plan = Plan.of(rows, KernelChoice(*self._parameters, smoothness=self._smoothness))
        return plan.operator(job.budget, _ACCURACY, self._dtype)

    def _job(self) -> Job:
        return self._prepare()[0]

    def _basis_memory(self) -> Any:
        return np.zeros(0) if self._device == "cpu" else basis_memory(self._prepare()[1])

    def _products(self, room: float = 0) -> Any:
        return product_operator(self._prepare()[1], room)

    @property
    def kernel(self) -> Kernel:
        """The kernel, with ``gamma`` as a number."""
        return self._prepare()[1].tile.kernel

    @property
    def shape(self) -> tuple[int, int]:
        size = self._X.shape[0]
        size = int(size) if isinstance(size, int | np.integer) else len(self._prepare()[1])
        return size, size

    @property
    def dtype(self) -> np.dtype:
        return self._prepare()[1].tile.dtype if self._dtype is None else np.dtype(self._dtype)

    def to_dask(self) -> Any:
        """The entries, as a lazy Dask array of square chunks."""
        job, operator = self._prepare()
        name = unique_name("kernel")
        parts = slices(len(operator), _CHUNK_EDGE)
        points = [(f"points-{name}", k) for k in range(len(parts))]
        tasks: dict[Any, Any] = {
            key: job.executor.as_task(operator.section(part))
            for key, part in zip(points, parts, strict=True)
        }
        for i, j in np.ndindex(len(parts), len(parts)):
            tasks[name, i, j] = operator.tile.block, points[i], points[j]
        return lazy_array(name, tasks, _chunks(parts), operator.tile.dtype, job.workspace)

    def to_zarr(self, path: Any) -> "StoredKernelMatrix":
        """Write the matrix to a new or empty folder or URL; a second call resumes the first."""
        store = Store(absolute_url(path))
        return StoredKernelMatrix(
            StoredMatrix.write(self._prepare()[1], store), self._memory_limit, self.kernel.function
        )

    @staticmethod
    def from_zarr(path: Any, memory_limit: Any = None) -> "StoredKernelMatrix":
        """Open what ``to_zarr`` wrote. Tiles are read, and their checksums tested, at each use."""
        return StoredKernelMatrix(
            StoredMatrix.open(Store(absolute_url(path))), parse_limit(memory_limit)
        )

    def _known_size(self) -> int | None:
        return size if isinstance(size := self._X.shape[0], int) else None

    def facts(self) -> dict[str, Any]:
        function, gamma, _, _ = self._parameters
        size = self._known_size()
        return {
            "shape": "unknown until used" if size is None else f"{size:,} x {size:,}",
            "kernel": getattr(function, "__name__", function),
            "gamma": gamma,
            "dense in float64": size and spell(8 * size * size),
            "tiles": "recomputed at each use",
        }

    def __repr__(self) -> str:
        return "KernelMatrix({shape}, kernel={kernel!r}, gamma={gamma!r}, {tiles})".format(
            **self.facts()
        )


class StoredKernelMatrix(KernelMatrix):
    """A ``KernelMatrix`` whose products read its tiles from Zarr."""

    def __init__(
        self, stored: StoredMatrix, memory_limit: int | None, function: Any = None
    ) -> None:
        kernel = stored.kernel
        self._stored, self._memory_limit = stored, memory_limit
        # New rows may lie so far out that float32 entries have to be computed in float64.
        self._dtype = None if stored.dtype == np.float32 else stored.dtype
        self._parameters = (
            function or kernel["function"],
            kernel["gamma"],
            kernel["degree"],
            kernel["coef0"],
        )
        self._prepared, self._device = None, "cpu"
        self._smoothness = kernel.get("smoothness", Kernel.smoothness)

    def _rows(self, job: Job) -> RowBlocks:
        if self._parameters[0] == "callable":
            raise ValueError(
                "This needs new kernel entries, and a store cannot keep a callable kernel. "
                "Use the matrix that to_zarr returned, or make a new KernelMatrix."
            )
        return self._stored.rows(job.executor)

    def _job(self) -> Job:
        return Job.start(self._memory_limit)

    def _products(self, room: float = 0) -> Any:
        return self._stored.tiled(current_executor(), room)

    def _row_sums(self) -> np.ndarray:
        return self._stored.row_sums()

    def append(self, X_new: Any) -> "StoredKernelMatrix":
        """Add rows, computing only their tiles, with the same ``gamma``. Returns this matrix.

        If it is interrupted, the store still holds the old matrix, and the same call resumes.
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
        return Kernel(*self._parameters, smoothness=self._smoothness)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._stored), len(self._stored)

    @property
    def dtype(self) -> np.dtype:
        return self._stored.dtype

    def to_dask(self) -> Any:
        name = unique_name("read-kernel")
        parts = self._stored.sections
        tasks = {
            (name, i, j): (partial(self._stored.read, Place(parts[i], parts[j])),)
            for i, j in np.ndindex(len(parts), len(parts))
        }
        return lazy_array(name, tasks, _chunks(parts), self.dtype)

    def _known_size(self) -> int:
        return len(self._stored)

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"tiles": f"{self.dtype} in {self._stored.store.url}"}


def _chunks(parts: list[slice]) -> tuple[tuple[int, ...], ...]:
    return (tuple(part.stop - part.start for part in parts),) * 2
