"""Taking the rows of a precomputed kernel matrix as points."""

from dataclasses import replace

import numpy as np

from daskkernel.kernels.definition import Kernel
from daskkernel.kernels.given import TablePoints, TableTile
from daskkernel.native.arrays import densified
from daskkernel.native.sampling import spread_sample
from daskkernel.native.types import Matrix
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.runtime.executor import defer

_CHECKED_ROWS = 64
_ASYMMETRY = 1e-3  # of the largest entry; above what rounding leaves


def _numbered(block: Matrix, rows: slice) -> TablePoints:
    return TablePoints(densified(block), np.arange(rows.start, rows.stop), False)


def _common_table(rows: RowBlocks) -> np.ndarray | None:
    """The caller's own array, if the blocks are its consecutive slices."""
    table = getattr(rows.blocks[0], "base", None) if len(rows.blocks) > 1 else rows.blocks[0]
    if not isinstance(table, np.ndarray) or table.shape != (len(rows), len(rows)):
        return None
    found = [getattr(block, "__array_interface__", None) for block in rows.blocks]
    return table if found == [table[part].__array_interface__ for part in rows.slices] else None


def as_points(rows: RowBlocks, columns: int) -> tuple[RowBlocks, TableTile]:
    size = len(rows)
    if columns != size:
        raise ValueError(f"A precomputed kernel must be a square matrix; X is {size} x {columns}.")
    if (table := _common_table(rows)) is not None:
        whole = (TablePoints(table, np.arange(p.start, p.stop), True) for p in rows.slices)
        points = replace(rows, blocks=list(whole), row_bytes=8)
    else:
        blocks = [defer(_numbered, *pair) for pair in zip(rows.blocks, rows.slices, strict=True)]
        points = replace(rows, blocks=blocks)
    tile = TableTile.of(Kernel("precomputed"), size, points.row_bytes)
    sample = points.take(spread_sample(size, _CHECKED_ROWS)).fetch()
    block = tile.block(sample, sample)
    if np.abs(block - block.T).max() > _ASYMMETRY * np.abs(block).max():
        raise ValueError(
            "A precomputed kernel must be symmetric: X[i, j] is k(row i, row j) of the training rows."
        )
    return points, tile
