"""The ridge regression of class indicators that a discriminant is made from."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daskkernel.io.job import Job
from daskkernel.kernels.tile import Tile
from daskkernel.matrix.operator import KernelOperator
from daskkernel.models.expansion import Function
from daskkernel.solvers.control import Limits, Monitor
from daskkernel.solvers.discriminant import Indicators, Ridge
from daskkernel.training.report import Stopwatch
from daskkernel.training.settings import Settings


class System(NamedTuple):
    """``(K + shift I) X = Y`` for the centred kernel and the indicators, and the means to solve it."""

    job: Job
    operator: KernelOperator
    indicators: Indicators
    ridge: Ridge
    settings: Settings
    limits: Limits
    monitor: Monitor
    watch: Stopwatch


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
    rank: int
    tile: Tile  # that evaluated the kernel in the end
    blocks: str = "recomputed"
    solution: np.ndarray | None = None  # of the linear system, for a later start
