"""What an estimator's parameters mean to the training code."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    tol: float = 1e-3
    max_iter: float = math.inf
    compression: str = "auto"
    rank: int | None = None
    leaf_size: int | None = None
    rho: float | None = None  # None adapts it
    polish: bool = True
    seed: int = 0
    keep_fitted: bool = False  # in each fit, for the next one along a path of C
