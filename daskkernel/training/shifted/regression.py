"""The ridge regression behind a discriminant and behind ``KernelRidge``."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from daskkernel.io.job import Job
from daskkernel.kernels.tile import Tile
from daskkernel.matrix.centered import Centred
from daskkernel.matrix.operator import KernelOperator
from daskkernel.models.expansion import Function
from daskkernel.native.types import Floats
from daskkernel.solvers.control import Limits, Monitor
from daskkernel.solvers.discriminant import Ridge
from daskkernel.solvers.subspace import Symmetric
from daskkernel.training.report import Stopwatch
from daskkernel.training.settings import Settings


class System(NamedTuple):
    """``(K + shift I) X = right``, and the means to solve it.

    The kernel and every vector over the rows are scaled by the ``roots`` of the rows' weights.
    """

    job: Job
    operator: KernelOperator
    roots: Floats
    right: Floats  # its columns are no longer than one, and are centred if the kernel is
    ridge: Ridge
    settings: Settings
    limits: Limits
    monitor: Monitor
    watch: Stopwatch
    centring: bool = True
    holds_out: bool = True  # whether the leave-one-out errors are wanted

    def scaled(self, products: Symmetric | None) -> Centred:
        return Centred(products, self.roots, self.centring)


class Preconditioner(NamedTuple):
    inverse: Callable[[Floats], Floats]
    diagonal: Callable[[], Floats]  # of that inverse
    exact: bool  # whether that is nearly the system's own
    rank: int


@dataclass(frozen=True, eq=False)
class Regression:
    weights: Floats  # on the rows, or on a factor's columns
    function_of: Callable[[Floats, float], Function]  # from such weights, to that accuracy
    offset: Floats  # less it, that function gives the fitted values of any row
    fitted: Floats
    cost: Floats  # the penalty, as a quadratic form on the outputs
    held_out: Floats | None  # the errors, were each row left out of the fit
    stop_reason: str
    residual: float
    rank: int
    tile: Tile  # that evaluated the kernel in the end
    blocks: str = "recomputed"
    solution: Floats | None = None  # of the linear system, for a later start
