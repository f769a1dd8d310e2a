"""The forms of one kernel matrix that a route can ask for. Each is built once, when it is."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from daskkernel.compression.hss.build import build
from daskkernel.compression.hss.operator import HssOperator
from daskkernel.compression.low_rank import LowRankMatrix
from daskkernel.io.job import Job
from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.tabulated import is_tabulated, tabulated
from daskkernel.native.types import Floats, Indices
from daskkernel.solvers.admm import Compressed
from daskkernel.solvers.finish import Operator
from daskkernel.training.low_rank import LowRank, held_rank
from daskkernel.training.route import Route
from daskkernel.training.settings import Settings

# Default rank cap and tolerance, for a start and for a final model.
_NYSTROM = {True: (256, 3e-5), False: (1000, 1e-5)}
_HSS_TOL = {True: 1e-3, False: 1e-5}
FOURIER_RANK, _HSS_LEAF = 1024, 128
_SPARE_SHARE = 0.4  # of the room for blocks; the rest is for working sets and their steps

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class _HssFinish:
    """The finish on an HSS matrix: its products judge the rows, and true entries propose steps."""

    matrix: HssOperator
    true: KernelOperator
    entry_error = product_error = np.inf  # so that the residual of a step is always computed again
    computed_share, cached = 1.0, False

    @property
    def capacity(self) -> int:
        return self.true.capacity

    @property
    def slots(self) -> int:
        return self.true.slots

    def prolong(self) -> "_HssFinish":
        return self

    def replicated(self, size: int) -> bool:
        return False  # a round of all rows would go by the true kernel's residual

    @property
    def exact(self) -> "_HssFinish":
        return self

    def product_work(self, columns: int) -> float:
        return self.matrix.nbytes / 4

    def times(self, columns: Indices, weights: Floats, rows: Indices | None = None) -> Floats:
        vector = np.zeros(len(self.matrix))
        vector[columns] = weights
        return (self.matrix @ vector)[slice(None) if rows is None else rows]

    def run(self, rows: Indices, function: Callable[..., Result], *arguments: object) -> Result:
        return self.true.run(rows, function, *arguments)


class Matrices:
    def __init__(self, job: Job, operator: KernelOperator, settings: Settings) -> None:
        self.job, self.true, self.settings = job, operator, settings
        self.fastest = operator  # the true kernel too; a table, once a route has asked for one
        self._hss: tuple[Indices, HssOperator] | None = None

    @cached_property
    def low_rank(self) -> LowRank | None:
        """None if ADMM has no room for even one feature."""
        settings = self.settings
        most, tol = _NYSTROM[settings.polish]
        most = settings.rank or (FOURIER_RANK if settings.compression == "fourier" else most)
        if settings.polish and (most := min(most, held_rank(self.true))) < 1:
            return None
        return LowRank.choose(self.job, self.true, settings.compression, most, tol, settings.seed)

    def _hss_over(self, rows: Indices) -> HssOperator:
        if self._hss is None or not np.array_equal(self._hss[0], rows):
            self._hss, own = None, self.settings
            options = _HSS_TOL[own.polish], own.leaf_size or _HSS_LEAF, own.rank, own.seed
            self._hss = rows, build(self.job, self.true.take(rows), *options, insist=not own.polish)
        return self._hss[1]

    def final_factor(self, route: Route) -> LowRank | None:
        """The factor that the model is optimal on, if it is such a model."""
        return None if route.matrix in ("exact", "hss") else self.low_rank

    def whole(self, route: Route, classes: Indices | None = None) -> KernelOperator:
        """Over all the rows. A table keeps those of each of the ``classes`` together."""
        if factor := self.final_factor(route):
            return replace(factor.compressed, cached=route.entries == "cached")
        if route.entries != "held":
            return replace(self.true, cached=route.entries == "cached")
        if not is_tabulated(self.fastest) and not self.true.tile.kernel.precomputed:
            self.fastest = tabulated(self.true, classes)
        return self.fastest

    def for_finish(self, route: Route, rows: Indices) -> Operator:
        operator, budget = self.whole(route).take(rows), self.true.budget
        if route.compression == "none" and route.entries == "recomputed":
            operator = replace(operator, spare=_SPARE_SHARE * budget.blocks / budget.processes)
        return _HssFinish(self._hss_over(rows), operator) if route.matrix == "hss" else operator

    def for_admm(self, route: Route, rows: Indices) -> Compressed:
        if route.compression == "hss" or self.low_rank is None:
            return self._hss_over(rows)
        features = self.low_rank.features.take(rows)
        whole = len(rows) == len(self.true)
        return LowRankMatrix(features if whole else features.hold("take-factor"))

    def rank(self, route: Route) -> int:
        """Of the compression that the route has used."""
        if route.compression == "hss" and self._hss:
            return int(self._hss[1].ranks.max())
        return self.low_rank.rank if route.compression != "none" and self.low_rank else 0
