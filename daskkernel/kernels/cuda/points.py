"""Dense points on a GPU. The solver takes a few of them very often, so each call is kept short."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from daskkernel.kernels.cuda import source as cuda_source
from daskkernel.native.arrays import on_device


def upload(array: Any, dtype: Any = None) -> Any:
    """``cupy.asarray`` first copies to pinned memory, which costs more than a small transfer."""
    import cupy

    if on_device(array):
        return cupy.ascontiguousarray(array, dtype)
    array = np.ascontiguousarray(array, dtype)
    if (out := cupy.empty(array.shape, array.dtype)).size:
        out.set(array)
    return out


@cache
def _gather() -> Any:
    import cupy

    return cupy.RawKernel(cuda_source.GATHER, "gather")


class CudaPoints(NamedTuple):
    values: Any  # (rows, features), contiguous
    offsets: Any

    def take(self, rows: Any) -> "CudaPoints":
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
