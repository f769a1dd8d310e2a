"""Dense points on a GPU. The solver takes a few of them very often, so each call is kept short."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from daskkernel.kernels.cuda import source as cuda_source
from daskkernel.native.arrays import on_device
from daskkernel.native.types import Selection

if TYPE_CHECKING:
    import cupy

DeviceArray: TypeAlias = "cupy.ndarray"
Launch: TypeAlias = "cupy.RawKernel"


def upload(array: DeviceArray, dtype: DTypeLike | None = None) -> DeviceArray:
    """``cupy.asarray`` first copies to pinned memory, which costs more than a small transfer."""
    import cupy

    if on_device(array):
        return cupy.ascontiguousarray(array, dtype)
    array = np.ascontiguousarray(array, dtype)
    if (out := cupy.empty(array.shape, array.dtype)).size:
        out.set(array)
    return out


@cache
def _gather() -> Launch:
    import cupy

    return cupy.RawKernel(cuda_source.GATHER, "gather")


class CudaPoints(NamedTuple):
    values: DeviceArray  # (rows, features), contiguous
    offsets: DeviceArray

    def take(self, rows: Selection) -> "CudaPoints":
        import cupy

        if isinstance(rows, slice):
            whole = rows == slice(0, len(self.offsets))
            return self if whole else CudaPoints(self.values[rows], self.offsets[rows])
        size, features, dtype = len(rows), self.values.shape[1], self.values.dtype
        taken = CudaPoints(cupy.empty((size, features), dtype), cupy.empty(size, dtype))
        if size:
            words, threads = dtype.itemsize // 4, cuda_source.THREADS
            blocks = -(-size * (features + 1) * words // threads)
            arguments = *self, upload(rows, np.int64), size, features * words, words, *taken
            _gather()((blocks,), (threads,), arguments)
        return taken

    @staticmethod
    def join(pieces: Sequence["CudaPoints"]) -> "CudaPoints":
        return CudaPoints(*map(np.concatenate, zip(*pieces, strict=True)))
