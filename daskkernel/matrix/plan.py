"""From rows and kernel parameters to an operator."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from daskkernel.kernels.cuda.tile import CudaTile
from daskkernel.kernels.definition import Kernel
from daskkernel.kernels.planning import Outline, candidate_tiles
from daskkernel.kernels.tile import Tile
from daskkernel.matrix.moments import Moments, merge, moments, pooled, used_columns
from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.outline import outline
from daskkernel.matrix.precomputed import as_points
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.runtime.memory import Budget


def _scale(columns: Moments) -> np.ndarray:
    return np.sqrt(np.where(columns.variance > 0, columns.variance, 1.0))


def _sparse_scale(
    rows: RowBlocks, weights: np.ndarray | None, features: int
) -> tuple[np.ndarray, Moments]:
    """Each column's scale, and the moments of the scaled entries. Empty columns cost only that."""
    used, narrow = used_columns(rows)
    columns = moments(narrow, weights, len(used))
    scale = np.ones(features)
    scale[used] = own = _scale(columns)
    filled = pooled(Moments(len(used), columns.mean / own, columns.variance / own**2))
    return scale, merge([filled, Moments(features - len(used), 0.0, 0.0)])


@dataclass(frozen=True, eq=False)
class KernelChoice:
    """A kernel as the user names it, before the data has had its say."""

    function: Any
    gamma: float | str
    degree: int
    coef0: float
    standardize: bool = False
    shift_invariant: bool = False  # the coefficients sum to zero, so linear rows may be centred
    smoothness: float = 1.5

    def resolve(self, rows: RowBlocks, described: Outline, weights: np.ndarray | None) -> Kernel:
        """A weight counts as that many copies of its row."""
        mean = scale = entries = None
        features = described.sample.shape[1]
        dense = not sp.issparse(described.sample)
        gamma, named = self.gamma, Kernel(self.function)
        if self.standardize and dense:
            columns = moments(rows, weights, features)
            mean, scale = columns.mean, _scale(columns)
            entries = pooled(Moments(columns.weight, 0 * mean, columns.variance / scale**2))
        elif self.standardize:
            scale, entries = _sparse_scale(rows, weights, features)
        elif self.shift_invariant and named.linear and dense:
            mean = np.quantile(described.sample, 0.5, axis=0, method="lower").astype(np.float64)
        if isinstance(gamma, str):
            variance = 1.0
            if gamma == "scale" and "gamma" in named.family.parameters:
                variance = float((entries or moments(rows, weights, None)).variance[0])
            gamma = named.family.usual_gamma(1 / (features * variance)) if variance > 0 else 1.0
        numbers = float(gamma), int(self.degree), float(self.coef0)
        return Kernel(self.function, *numbers, mean, scale, float(self.smoothness))


@dataclass(frozen=True, eq=False)
class Plan:
    rows: RowBlocks
    tiles: list[Tile]
    dense: bool = False

    @classmethod
    def of(
        cls, rows: RowBlocks, kernel: Kernel | KernelChoice, weights: np.ndarray | None = None
    ) -> "Plan":
        described = outline(rows)
        if Kernel(kernel.function).precomputed:
            points, tile = as_points(rows, described.sample.shape[1])
            return cls(points, [tile])
        if isinstance(kernel, KernelChoice):
            kernel = kernel.resolve(rows, described, weights)
        return cls(rows, candidate_tiles(kernel, described), not sp.issparse(described.sample))

    @property
    def kernel(self) -> Kernel:
        return self.tiles[0].kernel

    def operator(
        self, budget: Budget, accuracy: float, dtype: DTypeLike | None = None, hold: bool = True
    ) -> KernelOperator:
        """On the GPU if the budget has one, and the kernel and the rows suit it."""
        twins = CudaTile.twins(self.tiles) if budget.device and self.dense else []
        budget = budget if twins else replace(budget, device=None)
        return KernelOperator.over(self.rows, twins or self.tiles, budget, accuracy, dtype, hold)
