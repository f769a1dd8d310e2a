"""Taking the rows of a precomputed kernel matrix as points."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from daskkernel.kernels.definition import Kernel
from daskkernel.kernels.given import TablePoints, TableTile
from daskkernel.native.sampling import spread_sample
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.runtime.executor import defer

_CHECKED_ROWS = 64
_ASYMMETRY = 1e-3  # of the largest entry; above what rounding leaves


def _numbered(block: Any, rows: slice) -> TablePoints:
    dense = block.toarray() if sp.issparse(block) else block
    return TablePoints(dense, np.arange(rows.start, rows.stop), False)


def _common_table(rows: RowBlocks) -> np.ndarray | None:
    """The caller's own array, if the blocks are its consecutive slices."""
    table = getattr(rows.blocks[0], "base", None) if len(rows.blocks) > 1 else rows.blocks[0]
    if not isinstance(table, np.ndarray) or table.shape != (len(rows), len(rows)):
        return None
    interfaces = (getattr(block, "__array_interface__", None) for block in rows.blocks)
    same = all(
        found == table[part].__array_interface__
        for found, part in zip(interfaces, rows.slices, strict=True)
    )
    return table if same else None


def as_points(rows: RowBlocks, columns: int) -> tuple[RowBlocks, TableTile]:
    size = len(rows)
    if columns != size:
        raise ValueError(f"A precomputed kernel must be a square matrix; X is {size} x {columns}.")
    if (table := _common_table(rows)) is not None:
        blocks: list[Any] = [
            TablePoints(table, np.arange(part.start, part.stop), True) for part in rows.slices
        ]
        points = replace(rows, blocks=blocks, row_bytes=8)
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
