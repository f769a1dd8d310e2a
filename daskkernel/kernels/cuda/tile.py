"""The tile on a GPU. Points stay on the device; results come back to the host unless asked not to."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from daskkernel.kernels.builtin import BuiltinTile, GemmTile
from daskkernel.kernels.cuda import source as cuda_source
from daskkernel.kernels.cuda.points import CudaPoints, DeviceArray, Launch, upload
from daskkernel.kernels.packing import Centre
from daskkernel.kernels.points import count
from daskkernel.kernels.spatial import DifferenceTile
from daskkernel.kernels.tile import Tile
from daskkernel.native import costs
from daskkernel.native.arrays import on_device, to_host
from daskkernel.native.threads import interruptible, slices
from daskkernel.native.types import Floats, Matrix

_FUSED_FEATURES, _FUSED_VECTORS = 64, 16  # what the registers hold
_THREAD_BLOCKS = 2048  # that keep the largest GPUs busy
_LEAST_SHARE = 1024  # of the columns for one of them; fewer do not repay adding the shares up
_UNINTERRUPTED = 1e11  # entries in one launch of the fused product
_EDGE = 8192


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
def _kernel(name: str, *constants: Any) -> Launch:
    import cupy

    return cupy.RawKernel(cuda_source.source(*constants), name)


def _cost(host: BuiltinTile) -> float:
    """Nanoseconds for an entry. A difference takes two instructions, and a product one."""
    differences = isinstance(host, DifferenceTile)
    if host.features <= _FUSED_FEATURES:
        cost = costs.GPU_LINK + costs.GPU_FUSED * host.features * (1 + differences)
    else:
        cost = costs.GPU_PASSES + host.features * (
            costs.GPU_BLOCK if differences else costs.GPU_GEMM
        )
    return cost * host.dtype.itemsize / 4


@dataclass(frozen=True, eq=False)
class CudaTile(Tile[CudaPoints]):
    """Evaluates the points of a dense tile of the host, with the same formula and rounding."""

    host: BuiltinTile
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
    def centre(self) -> Centre:
        return self.host.centre

    @property
    def worth_tiling(self) -> bool:
        return self.features > _FUSED_FEATURES and not self.kernel.linear

    def _compiled(self, name: str, features: int = 1, vectors: int = 1) -> Launch:
        differences = isinstance(self.host, DifferenceTile)
        return _kernel(name, self.dtype.itemsize, self.host.link, differences, features, vectors)

    def resident(self, array: DeviceArray) -> DeviceArray:
        return upload(array)

    def pack(self, rows: Matrix) -> CudaPoints:
        if on_device(rows):  # the features of a compression, under the linear kernel
            return CudaPoints(upload(rows, self.dtype), upload(np.zeros(len(rows), self.dtype)))
        points = self.host.pack_unplaced(rows)
        return CudaPoints(upload(points.values), upload(points.offsets))

    def resident_block(self, left: CudaPoints, right: CudaPoints) -> DeviceArray:
        import cupy

        rows, columns, edge = count(left), count(right), cuda_source.BLOCK_EDGE
        if not isinstance(self.host, DifferenceTile):
            out = left.values @ right.values.T
            if out.size:
                self._compiled("link_in_place")(
                    (rows,), (256,), (out, left.offsets, right.offsets, columns)
                )
        elif (out := cupy.empty((rows, columns), self.dtype)).size:
            blocks = -(-rows // edge) * -(-columns // edge)
            arguments = left.values, rows, right.values, columns, self.features, out
            self._compiled("block")((blocks,), (edge, edge), arguments)
        return out

    def staging(self, shape: tuple[int, int]) -> np.ndarray:
        import cupyx

        return cupyx.empty_pinned(shape, self.dtype)

    def fill(self, left: CudaPoints, right: CudaPoints, out: np.ndarray) -> None:
        from cupy.cuda import runtime

        block = self.resident_block(left, right)
        if block.size:
            width = count(right) * out.itemsize
            target = out.ctypes.data, out.shape[1] * out.itemsize
            runtime.memcpy2D(
                *target, block.data.ptr, width, width, len(block), runtime.memcpyDeviceToHost
            )

    def _fused(self, left: CudaPoints, right: CudaPoints, weights: Floats) -> DeviceArray:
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

    def product(self, left: CudaPoints, right: CudaPoints, weights: np.ndarray) -> np.ndarray:
        out = np.zeros((count(left), weights.shape[1]))
        if count(right) == 0:
            return out
        if self.kernel.linear:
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
