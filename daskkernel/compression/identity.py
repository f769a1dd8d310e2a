"""The features of the linear kernel: the columns themselves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from daskkernel.kernels.definition import Kernel


@dataclass(frozen=True, eq=False)
class IdentityMap:
    kernel: Kernel
    rank: int
    name = "none"

    def features(self, rows: Any) -> np.ndarray:
        return self.kernel.standardized(rows.toarray() if sp.issparse(rows) else rows)
