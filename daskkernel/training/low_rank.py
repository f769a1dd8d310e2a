"""The low-rank factor of one fit, which all of its problems share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from daskkernel.compression.fourier import FourierMap
from daskkernel.compression.low_rank import feature_rows
from daskkernel.compression.nystrom import NystromMap
from daskkernel.io.job import Job
from daskkernel.kernels.definition import Kernel
from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.plan import Plan
from daskkernel.models.expansion import Function
from daskkernel.models.features import FourierFunction, LinearFunction
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.training.assembly import expansion_over

ADMM_ROW_BYTES = 90  # the problem, two states and the solve with ones, on the workers
_RANK_BYTES = 64  # working memory, in squares of the rank: Gram matrices and their factors


def held_rank(operator: KernelOperator) -> int:
    """The largest rank whose factor fits in memory beside ADMM's state."""
    row_bytes = operator.budget.blocks / len(operator) - ADMM_ROW_BYTES
    return int(row_bytes / operator.tile.dtype.itemsize)


def workable_rank(operator: KernelOperator) -> int:
    budget = operator.budget
    room = budget.task * budget.threads + budget.blocks / budget.processes / 2
    return int(np.sqrt(room / _RANK_BYTES))


def columns_suffice(operator: KernelOperator, most: float) -> bool:
    """Whether the columns themselves are an exact factor, of a rank up to ``most``."""
    tile = operator.tile
    return tile.kernel.linear and tile.features <= min(workable_rank(operator), most)


@dataclass(frozen=True, eq=False)
class LowRank:
    job: Job
    operator: KernelOperator
    feature_map: Any

    @classmethod
    def choose(
        cls, job: Job, operator: KernelOperator, name: str, most: int, tol: float, seed: int
    ) -> "LowRank":
        """``most`` is a cap; the memory may lower it."""
        rng = np.random.default_rng(seed)
        most = min(most, workable_rank(operator), operator.capacity)
        if name == "fourier":
            return cls(job, operator, FourierMap.draw(operator, most, rng))
        return cls(job, operator, NystromMap.choose(operator, most, tol, rng))

    @property
    def name(self) -> str:
        return self.feature_map.name

    @property
    def rank(self) -> int:
        return self.feature_map.rank

    @cached_property
    def features(self) -> RowBlocks:
        """Held if that fits, and else streamed from Zarr."""
        operator = self.operator
        source = operator.points if self.name == "nystrom" else operator.rows
        if self.name == "fourier" and operator.tile.device != "cpu":
            source = source.each(operator.tile.resident)
        spill = None if self.rank <= held_rank(operator) else self.job.workspace.spill()
        block_bytes = operator.budget.task / 3
        return feature_rows(source, self.feature_map, operator.tile.dtype, spill, block_bytes)

    @cached_property
    def compressed(self) -> KernelOperator:
        """``F F'``, as the linear kernel of the features."""
        plan = Plan.of(self.features, Kernel("linear"))
        return plan.operator(self.operator.budget, np.inf, self.operator.tile.dtype)

    def function(self, weights: np.ndarray, accuracy: float) -> Function:
        """The function whose values on the training rows are ``F @ weights``."""
        if self.name == "fourier":
            return FourierFunction(self.feature_map, weights)
        if self.name == "none":
            return LinearFunction.of(self.operator.tile.kernel, weights)
        order = np.argsort(self.feature_map.rows)
        weights = self.feature_map.whitener @ weights
        return expansion_over(self.operator, self.feature_map.rows[order], weights[order], accuracy)
