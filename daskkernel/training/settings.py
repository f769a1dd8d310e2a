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
