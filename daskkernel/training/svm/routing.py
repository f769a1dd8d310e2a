"""Choosing the compressed kernel that ADMM runs on, and the kernel that the finish runs on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from daskkernel.compression.hss.build import build
from daskkernel.compression.hss.operator import HssOperator
from daskkernel.compression.low_rank import LowRankMatrix
from daskkernel.io.job import Job
from daskkernel.kernels.spatial import DifferenceTile
from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.tabulated import is_tabulated, tabulated
from daskkernel.native.sampling import spread_sample
from daskkernel.solvers.control import Limits
from daskkernel.solvers.descent import descend
from daskkernel.solvers.problem import Problem
from daskkernel.solvers.working_sets import WORKING_SET
from daskkernel.training.low_rank import LowRank, held_rank
from daskkernel.training.settings import Settings
from daskkernel.training.svm import coarse
from daskkernel.training.svm.formulation import Formulation
from daskkernel.training.svm.tabulating import table_pays

# ADMM repays its factor only where the finish would need many rounds, and only a nearly exact
# factor puts the rows at the right bounds.
_LEAST_ROWS = 60_000
_LEAST_BOUND_SHARE = 0.1
_USEFUL_ERROR = 1e-3
# Default rank cap and tolerance, for a start and for a final model.
_NYSTROM = {True: (256, 3e-5), False: (1000, 1e-5)}
_FOURIER_RANK = 1024
_HSS_TOL = {True: 1e-3, False: 1e-5}
_HSS_LEAF = 128
# A final model uses HSS where landmarks leave out this much of the trace, and its ranks stay low.
_POOR_ERROR, _HSS_FEATURES = 0.05, 3


class Route(NamedTuple):
    """How one problem is solved."""

    operator: Any  # for the finish
    matrix: Any = None  # for ADMM, if it runs
    compression: str = "none"
    rank: int = 0
    coarse: bool = False  # start from the solution on a sample


@dataclass(frozen=True, eq=False)
class _HssFinish:
    """The finish on an HSS matrix: its products judge the rows, and true entries propose steps."""

    matrix: HssOperator
    true: KernelOperator
    entry_error = product_error = np.inf  # so that the residual of a step is always computed again

    @property
    def capacity(self) -> int:
        return self.true.capacity

    @property
    def exact(self) -> "_HssFinish":
        return self

    def product_time(self, columns: int) -> float:
        return self.matrix.nbytes / 4

    def times(self, columns: np.ndarray, weights: np.ndarray, rows: Any = None) -> np.ndarray:
        vector = np.zeros(len(self.matrix))
        vector[columns] = weights
        return (self.matrix @ vector)[slice(None) if rows is None else rows]

    def run(self, rows: np.ndarray, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.true.run(rows, function, *arguments)


def _bound_share(operator: KernelOperator, problem: Problem) -> float:
    """The share of rows at a bound, in a small problem with a like balance of loss and norm."""
    rows = spread_sample(len(problem), WORKING_SET)
    small = problem.take(rows)
    growth = min(len(problem) / len(rows), 30)
    small = replace(small, low=small.low * growth, high=small.high * growth)
    coef = operator.run(
        rows, descend, small, np.zeros(len(rows)), small.target, 0.1, Limits(10 * len(rows))
    ).coef
    return float(np.mean((coef != 0) & ((coef == small.low) | (coef == small.high))))


class Router:
    """Builds each compression once, and only when a problem asks for it."""

    def __init__(self, job: Job, operator: KernelOperator, settings: Settings) -> None:
        self.job, self.true, self.settings = job, operator, settings
        self.fastest = operator  # the true kernel too; tabulated, once that pays
        self._hss: tuple[np.ndarray, HssOperator] | None = None

    @cached_property
    def low_rank(self) -> LowRank | None:
        """None where the fit is to use HSS, or no compression."""
        settings, true = self.settings, self.true
        most, tol = _NYSTROM[settings.polish]
        most = settings.rank or (_FOURIER_RANK if settings.compression == "fourier" else most)
        if settings.polish:
            most = min(most, held_rank(true))
        if settings.compression in ("hss", "none") or most < 1:
            return None
        chosen = LowRank.choose(self.job, true, settings.compression, most, tol, settings.seed)
        if settings.compression != "auto":
            return chosen
        if settings.polish:
            return chosen if chosen.feature_map.error <= _USEFUL_ERROR else None
        spatial = isinstance(true.tile, DifferenceTile) and true.tile.features <= _HSS_FEATURES
        return (
            None
            if spatial and not settings.rank and chosen.feature_map.error > _POOR_ERROR
            else chosen
        )

    @property
    def final_factor(self) -> LowRank | None:
        """The factor on which the model is to be optimal, if it is such a model."""
        return None if self.settings.polish else self.low_rank

    @property
    def plain(self) -> bool:
        """Whether the settings leave it open to run the finish alone on the true kernel."""
        return self.settings.polish and self.settings.compression in ("auto", "none")

    def plain_route(self, problems: Formulation, uses: int) -> Route | None:
        """For small problems, which need no ADMM; None if the settings ask for it all the same."""
        if (factor := self.final_factor) is not None:
            return Route(factor.compressed, None, factor.name, factor.rank)
        if not self.plain:
            return None
        if table_pays(self.fastest, problems, uses):
            self.fastest = tabulated(self.true, problems.targets if problems.paired else None)
        return Route(self.fastest)

    def _hss_over(self, rows: np.ndarray) -> HssOperator:
        if self._hss is None or not np.array_equal(self._hss[0], rows):
            self._hss, settings = None, self.settings
            options = (
                _HSS_TOL[settings.polish],
                settings.leaf_size or _HSS_LEAF,
                settings.rank,
                settings.seed,
            )
            self._hss = (
                rows,
                build(self.job, self.true.take(rows), *options, insist=not settings.polish),
            )
        return self._hss[1]

    def route(self, rows: np.ndarray, problem: Problem, cold: bool) -> Route:
        settings, true = self.settings, self.true.take(rows)
        if self.plain and is_tabulated(self.fastest):
            return Route(self.fastest.take(rows))
        if settings.polish and (not cold or settings.compression == "none"):
            return Route(true)
        if settings.polish and settings.compression == "auto":
            pays = len(rows) >= _LEAST_ROWS and _bound_share(true, problem) >= _LEAST_BOUND_SHARE
            if not pays:
                return Route(true)
        if (factor := self.low_rank) is not None:
            features = factor.features.take(rows)
            held = cold and features.held
            matrix = (
                LowRankMatrix(
                    features if len(rows) == len(self.true) else features.hold("take-factor")
                )
                if held
                else None
            )
            return Route(
                true if settings.polish else factor.compressed.take(rows),
                matrix,
                factor.name,
                factor.rank,
            )
        if settings.polish and settings.compression != "hss":
            return Route(true, coarse=len(rows) >= coarse.LEAST_ROWS)
        hss = self._hss_over(rows)
        return Route(
            true if settings.polish else _HssFinish(hss, true),
            hss if cold else None,
            "hss",
            int(hss.ranks.max()),
        )
