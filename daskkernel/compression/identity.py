"""The features of the linear kernel: the columns themselves."""

from dataclasses import dataclass

import numpy as np

from daskkernel.kernels.definition import Kernel
from daskkernel.native.arrays import densified
from daskkernel.native.types import Matrix


@dataclass(frozen=True, eq=False)
class IdentityMap:
    kernel: Kernel
    rank: int
    name = "none"

    def features(self, rows: Matrix) -> np.ndarray:
        return self.kernel.standardized(densified(rows))
