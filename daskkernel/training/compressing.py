"""Choosing and building the compressed kernel that ADMM runs on."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from daskkernel.compression.low_rank import LowRankMatrix, feature_rows
from daskkernel.compression.nystrom import NystromMap
from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.statistics import spread_sample
from daskkernel.solvers.control import Limits
from daskkernel.solvers.descent import WORKING_SET, descend
from daskkernel.solvers.problem import Problem
from daskkernel.training.settings import Settings

ADMM_ROW_BYTES = 90  # the problem, two states and the solve with ones, on the workers

# ADMM repays its factor only where the finish would need many rounds, and only a nearly exact
# factor puts the rows at the right bounds.
_LEAST_ROWS = 60_000
_LEAST_BOUND_SHARE = 0.1
_START_RANK, _START_TOL, _USEFUL_ERROR = 256, 1e-5, 1e-3


class Compression(NamedTuple):
    name: str
    matrix: Any
    rank: int


NONE = Compression("none", None, 0)


def affordable_rank(operator: KernelOperator, wanted: int) -> int:
    room = operator.budget.blocks / len(operator) - ADMM_ROW_BYTES
    return int(min(wanted, room / operator.tile.dtype.itemsize))


def _bound_share(operator: KernelOperator, problem: Problem) -> float:
    """The share of rows at a bound, in a small problem with the same balance of loss and norm."""
    rows = spread_sample(len(problem), WORKING_SET)
    small, growth = problem.take(rows), min(len(problem) / len(rows), 30)
    small = replace(small, low=small.low * growth, high=small.high * growth)
    coef = operator.run(
        rows, descend, small, np.zeros(len(rows)), small.target, 0.1, Limits(10 * len(rows))
    ).coef
    return float(np.mean((coef != 0) & ((coef == small.low) | (coef == small.high))))


def low_rank(name: str, operator: KernelOperator, feature_map: Any) -> Compression:
    features = feature_rows(operator.points, feature_map, operator.tile.dtype)
    return Compression(name, LowRankMatrix(features), feature_map.rank)


def worth_admm(operator: KernelOperator, problem: Problem) -> bool:
    return len(problem) >= _LEAST_ROWS and _bound_share(operator, problem) >= _LEAST_BOUND_SHARE


def compress_for_start(
    operator: KernelOperator, problem: Problem, settings: Settings
) -> Compression:
    """The compression that ``settings`` names; for "auto", one only if a probe says that it pays."""
    rng, automatic = np.random.default_rng(settings.seed), settings.compression == "auto"
    rank = affordable_rank(operator, settings.rank or _START_RANK)
    if (
        settings.compression == "none"
        or rank < 1
        or (automatic and not worth_admm(operator, problem))
    ):
        return NONE
    nystrom = NystromMap.choose(operator, rank, _START_TOL, rng)
    return (
        NONE
        if automatic and nystrom.error > _USEFUL_ERROR
        else low_rank("nystrom", operator, nystrom)
    )
