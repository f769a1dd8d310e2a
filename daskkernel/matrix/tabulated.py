"""Computing a costly kernel once, for the many problems that share it."""

from dataclasses import replace

import numpy as np

from daskkernel.kernels.given import TablePoints, TableTile, store_mirrored
from daskkernel.kernels.points import count
from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.tiled import Place, lower_places
from daskkernel.native import costs
from daskkernel.native.threads import parallel_map

_MOST_BYTES = 2e9  # paging in more takes longer than it saves


def is_tabulated(operator: KernelOperator) -> bool:
    return isinstance(operator.tile, TableTile) and all(
        getattr(b, "whole", False) for b in operator.points.blocks
    )


def can_tabulate(operator: KernelOperator) -> bool:
    near = operator.points.held and not operator.executor.remote
    nbytes = len(operator) ** 2 * operator.tile.dtype.itemsize
    joined = 2 * operator.points.nbytes  # the points, which are also put in order
    return near and nbytes <= min(operator.budget.blocks / 2 - joined, _MOST_BYTES)


def tabulated(operator: KernelOperator, classes: np.ndarray | None = None) -> KernelOperator:
    """The operator with its whole matrix in this process.

    The table keeps the rows of a class together, so that a pair's entries share cache lines.
    """
    size, tile = len(operator), operator.tile
    order = np.arange(size) if classes is None else np.argsort(classes, kind="stable")
    table, points = np.empty((size, size), tile.dtype), operator.points.fetch().take(order)

    def fill(place: Place) -> None:
        rows, columns = map(points.take, place)
        tile.fill(rows, columns, block := tile.staging((count(rows), count(columns))))
        table[place] = block
        if place.rows != place.columns:
            store_mirrored(block, table, np.arange(size)[place.columns], place.rows.start)

    parallel_map(fill, lower_places(0, size, costs.BLOCK_EDGE))
    places = np.argsort(order)
    blocks = [TablePoints(table, places[part], True) for part in operator.rows.slices]
    lookup = replace(
        TableTile.of(tile.kernel, size, 8),
        dtype=tile.dtype,
        error=tile.error,
        worst_error=tile.worst_error,
    )
    return replace(
        operator, points=replace(operator.points, blocks=blocks, row_bytes=8), tile=lookup
    )
