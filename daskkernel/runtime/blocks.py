"""Rows in consecutive blocks, wherever the executor keeps them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Generic, TypeVar, cast

import numpy as np
import scipy.sparse as sp

from daskkernel.kernels import points
from daskkernel.native import threads
from daskkernel.native.types import Floats, Matrix, Selection
from daskkernel.runtime.executor import Block, Deferred, Executor, Result, defer

Rows = TypeVar("Rows")  # an array, a CSR matrix or packed points


def row_count(block: Matrix | points.Points) -> int:
    return block.shape[0] if hasattr(block, "shape") else points.count(block)


def take_rows(block: Any, rows: Selection) -> Any:
    """Rows of an array, a CSR matrix or packed points."""
    if isinstance(block, tuple):
        return cast(points.Points, block).take(rows)
    if isinstance(rows, slice) and getattr(block, "format", None) == "csr":  # SciPy's way is slow
        starts = block.indptr[rows.start : rows.stop + 1]
        used = slice(starts[0], starts[-1])
        parts = block.data[used], block.indices[used], starts - starts[0]
        return sp.csr_matrix(parts, shape=(len(starts) - 1, block.shape[1]))
    indexed = isinstance(rows, slice) or sp.issparse(block)
    return block[rows] if indexed else block.take(rows, axis=0)


def join_rows(*blocks: Any) -> Any:
    if len(blocks) == 1:
        return blocks[0]
    if isinstance(blocks[0], tuple):
        return points.concatenate(blocks)
    if any(map(sp.issparse, blocks)):
        return sp.vstack([sp.csr_matrix(block) for block in blocks], format="csr")
    return threads.concatenate(blocks)


def _take_within(block: Block[Rows], rows: Selection, size: int) -> Block[Rows]:
    taken = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
    if taken == size:
        return block
    if isinstance(block, Deferred) and block.function is take_rows:  # so that rows are copied once
        source, earlier = block.arguments
        if isinstance(earlier, np.ndarray):
            return defer(take_rows, source, earlier[rows])
    return defer(take_rows, block, rows)


@dataclass(frozen=True, eq=False)
class RowBlocks(Generic[Rows]):
    executor: Executor
    blocks: Sequence[Block[Rows]]
    sizes: list[int]
    row_bytes: float
    held: bool = True  # or else each use reads or computes a block again

    def __len__(self) -> int:
        return sum(self.sizes)

    @property
    def nbytes(self) -> float:
        return len(self) * self.row_bytes

    @property
    def slices(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *self.sizes]).tolist())]

    def take(self, rows: np.ndarray | slice) -> "RowBlocks[Rows]":
        """The rows at a slice or at increasing positions. Nothing is computed yet."""
        blocks, sizes = [], []
        for block, part in zip(self.blocks, self.slices, strict=True):
            local: Selection
            if isinstance(rows, slice):
                first, last = max(rows.start, part.start), min(rows.stop, part.stop)
                local, size = slice(first - part.start, last - part.start), last - first
            else:
                first, last = rows.searchsorted((part.start, part.stop))
                local = rows[first:last] - part.start
                size = int(last - first)
            if size > 0:
                blocks.append(_take_within(block, local, part.stop - part.start))
                sizes.append(size)
        return replace(self, blocks=blocks, sizes=sizes)

    def cut(self, most: int) -> "RowBlocks[Rows]":
        """In blocks of at most that many rows."""
        if max(self.sizes) <= most:
            return self
        pieces = [
            (_take_within(block, part, size), part.stop - part.start)
            for block, size in zip(self.blocks, self.sizes, strict=True)
            for part in threads.even_slices(size, -(-size // most))
        ]
        return replace(self, blocks=[p[0] for p in pieces], sizes=[p[1] for p in pieces])

    def each(
        self, function: Callable[..., Result], row_bytes: float | None = None
    ) -> "RowBlocks[Result]":
        """``function`` of each block, row for row. Nothing is computed yet."""
        blocks = [defer(function, block) for block in self.blocks]
        return RowBlocks(self.executor, blocks, self.sizes, row_bytes or self.row_bytes, held=False)

    def hold(self, name: str) -> "RowBlocks[Rows]":
        """Compute the blocks where their sources are, and keep them."""
        blocks = self.executor.keep(name, join_rows, [(block,) for block in self.blocks])
        return replace(self, blocks=blocks, held=True)

    def joined(self) -> Deferred[Rows]:
        """All the rows as one block. Only they travel, not the blocks that they were taken from."""
        return defer(join_rows, *self.hold("take-rows").blocks)

    def merged(self) -> "RowBlocks[Rows]":
        """As a single block in this process."""
        return replace(self, blocks=[self.fetch()], sizes=[len(self)], held=True)

    def gathered(self, rows: np.ndarray) -> Deferred[Rows]:
        """The rows at increasing positions as one deferred block. Streamed ones are read on use."""
        taken = self.take(rows)
        return taken.joined() if self.held else defer(join_rows, *taken.blocks)

    def section(self, rows: slice) -> Deferred[Rows]:
        """Consecutive rows as one deferred block."""
        return defer(join_rows, *self.take(rows).blocks)

    def fetch(self) -> Rows:
        """All the rows, brought to this process."""
        return join_rows(*self.executor.map("fetch-rows", join_rows, [(b,) for b in self.blocks]))

    def fetch_at(self, rows: np.ndarray) -> Matrix:
        """A copy of the rows at distinct positions, in that order. Dense ones are copied once."""
        order = np.argsort(rows)
        taken = self.take(rows[order])
        out: Floats | None = None
        for wave in threads.slices(len(taken.blocks), self.executor.slots):
            blocks = self.executor.map("fetch-rows", join_rows, [(b,) for b in taken.blocks[wave]])
            if any(sp.issparse(b) or (out is not None and b.dtype != out.dtype) for b in blocks):
                whole = join_rows(*blocks) if len(blocks) == len(taken.blocks) else taken.fetch()
                return take_rows(whole, np.argsort(order))
            if out is None:
                out = np.empty((len(rows), blocks[0].shape[1]), np.result_type(*blocks))
            for part, block in zip(taken.slices[wave], blocks, strict=True):
                out[order[part]] = block
        return out


def concatenated(parts: list[RowBlocks]) -> RowBlocks:
    blocks = [b for part in parts for b in part.blocks]
    sizes = [n for part in parts for n in part.sizes]
    row_bytes = sum(part.nbytes for part in parts) / sum(sizes)
    return RowBlocks(parts[0].executor, blocks, sizes, row_bytes, all(part.held for part in parts))
