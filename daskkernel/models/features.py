"""Linear functions: of random features, or of the columns themselves."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from daskkernel.compression.fourier import FourierMap
from daskkernel.kernels.definition import Kernel
from daskkernel.native import costs
from daskkernel.native.arrays import densified
from daskkernel.native.threads import slices
from daskkernel.native.types import Matrix

_RUN = 1024


@dataclass(frozen=True, eq=False)
class FourierFunction:
    feature_map: FourierMap
    weights: np.ndarray  # (rank, outputs)

    @property
    def query_bytes(self) -> float:
        return 16 * self.feature_map.rank

    def time(self, rows: int) -> float:
        feature = costs.SINE + costs.GEMM * len(self.feature_map.centre)
        return rows * self.feature_map.rank * feature

    def __call__(self, block: Matrix) -> np.ndarray:
        out = np.empty((block.shape[0], self.weights.shape[1]))
        for rows in slices(len(out), _RUN):
            out[rows] = self.feature_map.features(block[rows]) @ self.weights
        return out


@dataclass(frozen=True, eq=False)
class LinearFunction:
    """``(x - origin) @ weights``: all that an expansion in the linear kernel comes to."""

    origin: np.ndarray | None
    weights: np.ndarray  # (features, outputs)
    query_bytes = 0.0

    @classmethod
    def of(cls, kernel: Kernel, weights: np.ndarray) -> "LinearFunction":
        """From weights on the standardized columns."""
        weights = weights if kernel.scale is None else weights / kernel.scale[:, None]
        return cls(kernel.mean, np.ascontiguousarray(weights))

    def time(self, rows: int) -> float:
        features, outputs = self.weights.shape
        return rows * min(features, 1000) * (costs.LOOKUP + costs.MULTIPLY * outputs)

    def __call__(self, block: Matrix) -> np.ndarray:
        if self.origin is None:
            return block @ self.weights
        if sp.issparse(block):
            return block @ self.weights - self.origin @ self.weights
        return (block - self.origin) @ self.weights


@dataclass(frozen=True, eq=False)
class ColumnFunction:
    """An expansion in a precomputed kernel: some of a query's columns, times weights."""

    columns: np.ndarray
    weights: Matrix  # (columns, outputs), dense or sparse

    @property
    def query_bytes(self) -> float:
        return 24 * len(self.columns)

    def time(self, rows: int) -> float:
        return rows * (costs.LOOKUP * len(self.columns) + costs.GATHERED * self.weights.size)

    def __call__(self, block: Matrix) -> np.ndarray:
        return np.asarray(densified(block[:, self.columns]) @ self.weights, np.float64)
