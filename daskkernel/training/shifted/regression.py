"""The ridge regression of class indicators that a discriminant is made from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from daskkernel.kernels.tile import Tile
from daskkernel.models.expansion import Function


@dataclass(frozen=True, eq=False)
class Regression:
    """Vectors over the rows are scaled by the roots of their weights, like ``Indicators.basis``."""

    function: Function  # less ``offset``, it gives the fitted values of any row
    offset: np.ndarray
    fitted: np.ndarray
    cost: np.ndarray  # the penalty, as a quadratic form on the outputs
    held_out: np.ndarray  # the errors, were each row left out of the fit
    stop_reason: str
    residual: float
    compression: str
    rank: int
    tile: Tile  # that evaluated the kernel in the end
    approximate: bool = True
    blocks: str = "recomputed"
    solution: Any = None  # of the linear system, for a later start
