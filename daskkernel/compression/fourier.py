"""Random Fourier features (Rahimi and Recht, NIPS 2007) for the stationary kernels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from daskkernel.matrix.operator import KernelOperator
from daskkernel.native.arrays import beside
from daskkernel.native.types import Floats, Matrix

_SOBOL_FEATURES = 32  # with more, a few hundred Sobol points are no more even than random ones


def _quantiles(rng: np.random.Generator, axes: int, count: int) -> Floats:
    if axes > _SOBOL_FEATURES:
        return rng.uniform(1e-12, 1, (axes, count))
    from scipy.stats import qmc  # slow to import

    points = qmc.Sobol(axes, seed=rng).random_base2((count - 1).bit_length())
    return points[:count].T.clip(1e-12)


@dataclass(frozen=True, eq=False)
class FourierMap:
    """A cosine and a sine for each frequency, so that the diagonal is exact."""

    centre: np.ndarray  # (features,)
    frequencies: np.ndarray  # (features, rank / 2)
    weights: Floats | None = None  # of each frequency in the kernel; None if all are one
    name = "fourier"

    @classmethod
    def draw(cls, operator: KernelOperator, rank: int, rng: np.random.Generator) -> "FourierMap":
        tile: Any = operator.tile
        kernel = tile.kernel
        shape = (tile.features, max(1, rank // 2))
        what = f"{rank} Fourier features of {tile.features:,} columns"
        shortfall = 8 * shape[0] * shape[1] - operator.budget.task
        operator.budget.require(what, shortfall, ", or use compression='nystrom'")
        frequencies, weights = kernel.family.frequencies(_quantiles(rng, shape[0] + 1, shape[1]))
        frequencies /= 1.0 if kernel.scale is None else kernel.scale[:, None]
        return cls(tile.centre.dense(tile.features), np.ascontiguousarray(frequencies), weights)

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
        weights = np.ones(self.rank) if self.weights is None else np.tile(self.weights, 2)
        amplitudes = np.sqrt(2 / self.rank * weights).astype(np.float32)
        return np.hstack([np.cos(angles), np.sin(angles)]) * beside(angles, amplitudes)
