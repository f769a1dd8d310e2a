"""An HSS matrix whose subtrees are on the workers, and whose top levels are in the client."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from daskkernel.compression.hss.factor import (
    factor_levels,
    factor_subtree,
    inverse_blocks,
    inverse_diagonal,
    is_definite,
)
from daskkernel.compression.hss.nodes import Levels, Subtree, replies, unzip
from daskkernel.compression.two_pass import TwoPassMap
from daskkernel.io.job import Job
from daskkernel.native import threads
from daskkernel.native.types import Floats
from daskkernel.runtime.executor import Executor, defer

MATRIX_SHARE = 0.4  # of the budget for blocks; a factorization takes about half as much again


def _as_pieces(subtree: Subtree) -> list[Subtree]:
    return [subtree]


@dataclass(frozen=True, eq=False)
class HssOperator:
    job: Job
    subtrees: list[Any]
    members: list[np.ndarray]  # each subtree's rows, in the order of its leaves
    top: Levels
    leaf_sizes: np.ndarray
    ranks: np.ndarray  # of all nodes, the root first and each level from left to right
    nbytes: int
    error: float = np.nan

    def __len__(self) -> int:
        return int(self.leaf_sizes.sum())

    @property
    def executor(self) -> Executor:
        return self.job.executor

    def _map(
        self, name: str, subtrees: list[Any], top: Levels, definite: bool = True
    ) -> TwoPassMap:
        blocks = [defer(_as_pieces, subtree) for subtree in subtrees]
        size, reply = len(self), partial(replies, top)
        return TwoPassMap(name, self.executor, blocks, self.members, size, reply, definite)

    def __matmul__(self, vectors: Floats) -> np.ndarray:
        return self._map("hss-product", self.subtrees, self.top)(vectors)

    def factor(self, shift: Floats | float) -> "HssInverse":
        """``shift`` may have an entry for each row."""
        allowance = (1 - MATRIX_SHARE) * self.job.budget.blocks / len(self.subtrees)
        spill = self.job.workspace.spill()
        shifts = [shift[rows] if isinstance(shift, np.ndarray) else shift for rows in self.members]
        calls = [(*own, allowance, spill) for own in zip(self.subtrees, shifts, strict=True)]
        subtrees, returned = self.executor.keep_and_return("hss-factor", factor_subtree, calls)
        complements, definite = unzip(returned)
        with threads.using(self.executor.local_cores):
            top, _ = factor_levels(self.top, complements)
        solve = self._map("hss-solve", subtrees, top, all(definite) and is_definite(top))
        return HssInverse(**vars(solve), subtrees=subtrees, top=top, ranks=[*map(len, complements)])


@dataclass(frozen=True, eq=False, kw_only=True)
class HssInverse(TwoPassMap):
    subtrees: list[Any]
    top: Levels
    ranks: list[int]  # of the subtrees

    def diagonal(self) -> Floats:
        """If it is definite."""
        tops = self.executor.place(inverse_blocks(self.top, np.zeros((0, 0)), self.ranks))
        calls, out = zip(self.subtrees, tops, strict=True), np.empty(self.size)
        parts = self.executor.map("hss-diagonal", inverse_diagonal, calls)
        for rows, part in zip(self.members, parts, strict=True):
            out[rows] = part
        return out
