"""Computing a dear kernel once, for the many problems that share it."""

from dataclasses import replace

import numpy as np

from daskkernel.kernels.given import TablePoints, TableTile
from daskkernel.matrix.cache import WORTH_CACHING
from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.tiled import Place, lower_places
from daskkernel.native.threads import parallel_map

_EDGE = 768
_MOST_BYTES = 2e9  # paging in more takes longer than it saves


def is_tabulated(operator: KernelOperator) -> bool:
    return isinstance(operator.tile, TableTile) and all(
        getattr(b, "whole", False) for b in operator.points.blocks
    )


def tabulated(operator: KernelOperator, entries: float, always: bool = False) -> KernelOperator:
    """The operator with its whole matrix in this process, if that beats computing ``entries`` of it."""
    size, tile = len(operator), operator.tile
    fits = size * size * tile.dtype.itemsize <= min(operator.budget.blocks / 2, _MOST_BYTES)
    pays = entries > size * size / 2 and (always or tile.cost > WORTH_CACHING)
    if (
        operator.executor.trip
        or not (fits and pays and operator.points.held)
        or is_tabulated(operator)
    ):
        return operator
    table = np.empty((size, size), tile.dtype)
    points = operator.points.fetch()

    def fill(place: Place) -> None:
        block = table[place] = tile.block(points.take(place.rows), points.take(place.columns))
        table[place.columns, place.rows] = block.T

    parallel_map(fill, lower_places(0, size, _EDGE))
    blocks = [
        TablePoints(table, np.arange(part.start, part.stop), True) for part in operator.rows.slices
    ]
    lookup = replace(
        TableTile.of(tile.kernel, size, 8),
        dtype=tile.dtype,
        error=tile.error,
        worst_error=tile.worst_error,
    )
    return replace(
        operator, points=replace(operator.points, blocks=blocks, row_bytes=8), tile=lookup
    )
