"""A linear function of random features."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from daskkernel.compression.fourier import FourierMap
from daskkernel.native.threads import slices

_RUN = 1024


@dataclass(frozen=True, eq=False)
class FourierFunction:
    feature_map: FourierMap
    weights: np.ndarray  # (rank, outputs)

    def time(self, rows: int) -> float:
        return rows * self.feature_map.rank * (3 + 0.01 * len(self.feature_map.centre))

    def __call__(self, block: Any) -> np.ndarray:
        out = np.empty((block.shape[0], self.weights.shape[1]))
        for rows in slices(len(out), _RUN):
            out[rows] = self.feature_map.features(block[rows]) @ self.weights
        return out
