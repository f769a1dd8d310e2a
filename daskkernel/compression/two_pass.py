"""Linear maps that are applied in two passes over blocks, with rank-sized messages between.

Products and solves with low-rank and HSS matrices all have this shape: each block sends a message
up, the client turns the messages into replies, and each block finishes its own rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskkernel.native.arrays import namespace, on_device, to_host
from daskkernel.native.types import Floats, Selection
from daskkernel.runtime.executor import Executor
from daskkernel.solvers.admm_sweep import Piece, spans


def _up(pieces: list[Piece], right: np.ndarray | None) -> tuple[list[Any], Any]:
    """A right-hand side of None stands for all ones."""
    carries, message = [], 0
    for piece, rows in spans(pieces):
        carry, part = piece.up(np.ones(piece.size) if right is None else right[rows])
        carries.append(carry)
        message = message + part
    return carries, message


def _down(pieces: list[Piece], carries: list[Any], reply: Any) -> np.ndarray:
    return np.concatenate([p.down(carry, reply) for p, carry in zip(pieces, carries, strict=True)])


def _down_to_host(pieces: list[Piece], carries: list[Any], reply: Any) -> np.ndarray:
    return to_host(_down(pieces, carries, reply))


def _down_and_sum(pieces: list[Piece], carries: list[Any], reply: Any) -> tuple[np.ndarray, float]:
    solution = _down(pieces, carries, reply)
    return solution, float(solution.sum())


@dataclass(frozen=True, eq=False)
class TwoPassMap:
    name: str
    executor: Executor
    blocks: list[Any]  # each a list of pieces
    members: Sequence[Selection]  # the rows of each block
    size: int
    replies: Callable[[list[Any]], list[Any]]
    definite: bool = True

    def _ascend(self, rights: list[Any]) -> Any:
        calls = zip(self.blocks, rights, strict=True)
        carries, messages = self.executor.keep_and_return(f"{self.name}-up", _up, calls)
        return zip(self.blocks, carries, self.replies(messages), strict=True)

    def solve_blocks(self, rights: list[Any]) -> tuple[list[Any], float]:
        calls = self._ascend(rights)
        blocks, sums = self.executor.keep_and_return(f"{self.name}-down", _down_and_sum, calls)
        return blocks, sum(sums)

    def __call__(self, vectors: Floats) -> np.ndarray:
        """The image, in the memory where ``vectors`` are."""
        down = _down if on_device(vectors) else _down_to_host
        calls = self._ascend(self.executor.place([vectors[rows] for rows in self.members]))
        parts = self.executor.map(f"{self.name}-down", down, calls)
        out = namespace(vectors).empty(vectors.shape)
        for rows, part in zip(self.members, parts, strict=True):
            out[rows] = part
        return out
