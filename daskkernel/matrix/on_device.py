"""The kernel among rows that lie on one GPU, for solving many small blocks of them at once."""

from dataclasses import dataclass

import numpy as np

from daskkernel.kernels.cuda.points import CudaPoints, DeviceArray, upload
from daskkernel.kernels.cuda.tile import CudaTile
from daskkernel.matrix.local import LocalKernel
from daskkernel.native.types import Floats, Indices
from daskkernel.solvers.working_sets import Batched

_POWER_STEPS = 2  # from a random direction towards the widest; with more, the cuts repeat


@dataclass(frozen=True, eq=False)
class DeviceKernel(LocalKernel, Batched):
    tile: CudaTile
    points: CudaPoints

    def most_blocks(self, size: int) -> int:
        return int(self.room / (size**2 * self.tile.dtype.itemsize + 16 * len(self)))

    def halve(self, rows: Indices, times: int, rng: np.random.Generator) -> Indices:
        """Each cut is across a direction in which its own rows spread."""
        import cupy

        extra = rng.choice(len(rows), len(rows) % 2**times, replace=False)
        order = upload(np.delete(rows, extra))[None]
        for _ in range(times):
            values = self.points.values[order]
            a, b = rng.choice(order.shape[1], 2, replace=False)
            positions = values @ (values[:, a] - values[:, b])[..., None]
            for _ in range(_POWER_STEPS):
                positions -= positions.mean(axis=1, keepdims=True)
                positions = values @ (values * positions).mean(axis=1)[..., None]
            order = cupy.take_along_axis(order, positions[..., 0].argsort(axis=1), 1)
            order = order.reshape(2 * len(order), -1)
        return order.get()

    def blocks(self, rows: Indices) -> DeviceArray:
        chosen = self.points.take(rows.ravel())
        return self.tile.blocks_of_runs(chosen, chosen, len(rows))

    def images(self, rows: Indices, weights: Floats) -> DeviceArray:
        return self.tile.products_of_runs(self.points, self.points.take(rows.ravel()), weights)
