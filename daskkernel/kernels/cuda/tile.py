"""The tile on a GPU. Points stay on the device; results come back to the host unless asked not to."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from daskkernel.kernels.builtin import GemmTile
from daskkernel.kernels.cuda import source as cuda_source
from daskkernel.kernels.cuda.points import CudaPoints, upload
from daskkernel.kernels.points import count
from daskkernel.kernels.spatial import DifferenceTile
from daskkernel.kernels.tile import Tile
from daskkernel.native.arrays import on_device, to_host
from daskkernel.native.threads import interruptible, slices

_FUSED_FEATURES, _FUSED_VECTORS = 64, 16  # what the registers hold
_THREAD_BLOCKS = 2048  # that keep the largest GPUs busy
_LEAST_SHARE = 1024  # of the columns for one of them; fewer do not repay adding the shares up
_UNINTERRUPTED = 1e11  # entries in one launch of the fused product
_EDGE = 8192
# Nanoseconds on an H100, for an entry and for each feature of it.
_LINK_COST, _FUSED_COST = 2e-4, 3.5e-5
_BLOCK_PASSES, _BLOCK_COST, _GEMM_COST = 6e-3, 3e-4, 4e-5


@cache
def unavailable() -> str | None:
    """Why this process cannot use a GPU, if it cannot."""
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
    except ImportError:
        return "CuPy is not installed"
    except RuntimeError as error:
        return f"CuPy finds no GPU ({error})"
    return None


def free_memory() -> int | str:
    """Bytes that this process could have on its GPU, or why it has none."""
    if problem := unavailable():
        return problem
    import cupy

    return cupy.cuda.Device().mem_info[0] + cupy.get_default_memory_pool().free_bytes()


@cache
def _kernel(name: str, *constants: Any) -> Any:
    import cupy

    return cupy.RawKernel(cuda_source.source(*constants), name)


def _cost(host: Tile) -> float:
    """Nanoseconds for an entry. A difference takes two instructions, and a product one."""
    differences = isinstance(host, DifferenceTile)
    if host.features <= _FUSED_FEATURES:
        cost = _LINK_COST + _FUSED_COST * host.features * (1 + differences)
    else:
        cost = _BLOCK_PASSES + host.features * (_BLOCK_COST if differences else _GEMM_COST)
    return cost * host.dtype.itemsize / 4


@dataclass(frozen=True, eq=False)
class CudaTile(Tile):
    """Evaluates the points of a dense tile of the host, with the same formula and rounding."""

    host: Any
    device = "cuda"
    edge = _EDGE

    @classmethod
    def twins(cls, tiles: list[Tile]) -> list[Tile]:
        """Of those that have one, fastest first."""
        found: list[Tile] = [
            cls(t.kernel, t.dtype, t.features, _cost(t), t.error, t.worst_error, t.row_bytes, t)
            for t in tiles
            if isinstance(t, DifferenceTile | GemmTile)
        ]
        return sorted(found, key=lambda tile: tile.cost)

    @property
    def centre(self) -> Any:
        return self.host.centre

    @property
    def worth_tiling(self) -> bool:
        return self.features > _FUSED_FEATURES and self.kernel.function != "linear"

    def _compiled(self, name: str, features: int = 1, vectors: int = 1) -> Any:
        differences = isinstance(self.host, DifferenceTile)
        return _kernel(name, self.dtype.itemsize, self.host.link, differences, features, vectors)

    def resident(self, array: Any) -> Any:
        return upload(array)

    def pack(self, rows: Any) -> CudaPoints:
        if on_device(rows):  # the features of a compression, under the linear kernel
            return CudaPoints(upload(rows, self.dtype), upload(np.zeros(len(rows), self.dtype)))
        return CudaPoints(*map(upload, self.host.pack(rows)))

    def resident_block(self, left: Any, right: Any) -> Any:
        import cupy

        rows = count(left)
        columns = count(right)
        edge = cuda_source.BLOCK_EDGE
        if not isinstance(self.host, DifferenceTile):
            out = left.values @ right.values.T
            if out.size:
                self._compiled("link_in_place")(
                    (rows,), (256,), (out, left.offsets, right.offsets, columns)
                )
        elif (out := cupy.empty((rows, columns), self.dtype)).size:
            blocks = -(-rows // edge) * -(-columns // edge)
            self._compiled("block")(
                (blocks,),
                (edge, edge),
                (left.values, rows, right.values, columns, self.features, out),
            )
        return out

    def staging(self, shape: tuple[int, int]) -> np.ndarray:
        import cupyx

        return cupyx.empty_pinned(shape, self.dtype)

    def fill(self, left: Any, right: Any, out: np.ndarray) -> None:
        from cupy.cuda import runtime

        block = self.resident_block(left, right)
        if block.size:
            width = count(right) * out.itemsize
            target = out.ctypes.data, out.shape[1] * out.itemsize
            runtime.memcpy2D(
                *target, block.data.ptr, width, width, len(block), runtime.memcpyDeviceToHost
            )

    def _fused(self, left: Any, right: Any, weights: Any) -> Any:
        import cupy

        rows, columns = (count(left), count(right))
        vectors = weights.shape[1]
        per_block = cuda_source.THREADS * cuda_source.rows_per_thread(
            self.dtype.itemsize, self.features, vectors
        )
        blocks = -(-rows // per_block)
        share = max(_LEAST_SHARE, -(-columns // max(1, _THREAD_BLOCKS // blocks)))
        out = cupy.empty((-(-columns // share), rows, vectors))
        arguments = *left, rows, *right, columns, upload(weights, self.dtype), share, out
        self._compiled("product", self.features, vectors)(
            (blocks, len(out)), (cuda_source.THREADS,), arguments
        )
        return out[0] if len(out) == 1 else out.sum(axis=0)

    def product(self, left: Any, right: Any, weights: np.ndarray) -> np.ndarray:
        out = np.zeros((count(left), weights.shape[1]))
        if count(right) == 0:
            return out
        if self.kernel.function == "linear":
            directions = right.values.T @ self.resident(weights)
            return to_host(left.values @ directions.astype(self.dtype)).astype(np.float64)
        if self.features <= _FUSED_FEATURES:
            for rows in interruptible(slices(len(out), int(_UNINTERRUPTED / count(right)))):
                for some in slices(weights.shape[1], _FUSED_VECTORS):
                    out[rows, some] = self._fused(left.take(rows), right, weights[:, some]).get()
            return out
        given = upload(weights, self.dtype)
        for rows in interruptible(slices(len(out), _EDGE * _EDGE // min(count(right), _EDGE))):
            parts = (
                self.resident_block(left.take(rows), right.take(c)) @ given[c]
                for c in slices(count(right), _EDGE)
            )
            out[rows] = to_host(sum(part.astype(np.float64) for part in parts))
        return out
