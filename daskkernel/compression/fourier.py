"""Random Fourier features (Rahimi and Recht, NIPS 2007) for the stationary kernels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from daskkernel.matrix.operator import KernelOperator
from daskkernel.native.arrays import beside
from daskkernel.native.types import Matrix


@dataclass(frozen=True, eq=False)
class FourierMap:
    """A cosine and a sine for each frequency, so that the diagonal is exact."""

    centre: np.ndarray  # (features,)
    frequencies: np.ndarray  # (features, rank / 2)
    name = "fourier"

    @classmethod
    def draw(cls, operator: KernelOperator, rank: int, rng: np.random.Generator) -> "FourierMap":
        tile: Any = operator.tile
        kernel = tile.kernel
        shape = (tile.features, max(1, rank // 2))
        what = f"{rank} Fourier features of {tile.features:,} columns"
        shortfall = 8 * shape[0] * shape[1] - operator.budget.task
        operator.budget.require(what, shortfall, ", or use compression='nystrom'")
        frequencies = kernel.family.frequencies(rng, shape)
        scale = 1.0 if kernel.scale is None else kernel.scale[:, None]
        return cls(tile.centre.dense(tile.features), frequencies / scale)

    @property
    def rank(self) -> int:
        return 2 * self.frequencies.shape[1]

    def features(self, rows: Matrix) -> np.ndarray:
        """Of rows as given, not of packed points."""
        if sp.issparse(rows):
            turns = rows @ self.frequencies - self.centre @ self.frequencies
        else:
            turns = (rows - beside(rows, self.centre)) @ beside(rows, self.frequencies)
        turns /= 2 * np.pi
        angles = (turns - np.rint(turns)).astype(np.float32) * np.float32(2 * np.pi)
        return np.hstack([np.cos(angles), np.sin(angles)]) * np.float32(np.sqrt(2 / self.rank))
