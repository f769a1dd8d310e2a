"""Rows of a small kernel block, each computed when a compiled solver first asks for it.

Most rows of a small problem never move, so most of its block is never needed.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from daskkernel.kernels.families import Link, apply
from daskkernel.kernels.fused import PANEL_REGISTERS, differences
from daskkernel.kernels.given import TableTile
from daskkernel.native import simd
from daskkernel.native.buffers import aligned_zeros
from daskkernel.native.jit import by_type, compiled, inlined
from daskkernel.native.types import Floats, Indices


class Computed(NamedTuple):
    """Dense points under a stationary kernel."""

    values: np.ndarray
    link: Link
    panels: np.ndarray  # the members' coordinates, laid out for the fused tile


class LookedUp(NamedTuple):
    table: np.ndarray


class Tiled(NamedTuple):
    """For a block of two whole classes, one after the other. The rows are sorted by class."""

    within: np.ndarray  # each row's entries with its own class, end to end
    starts: np.ndarray  # of each row there
    between: np.ndarray  # rows of first classes, and columns of second ones
    top: int  # the row that it begins at
    left: int


Source: TypeAlias = Computed | LookedUp | Tiled


class Demand(NamedTuple):
    source: Source
    members: np.ndarray  # the block's rows, among the source's


def source_of(tile: Any, points: Any, most_rows: int) -> tuple[Source, Indices]:
    """The source, and each point's row in it."""
    if isinstance(tile, TableTile):
        return LookedUp(points.values), points.offsets
    panels = aligned_zeros((most_rows + tile.lanes) * tile.features, tile.dtype)
    return Computed(points.values, tile.link, panels), np.arange(len(points.values))


def lanes_of(source: Source) -> int:
    """The number that a block's width must be a multiple of."""
    return simd.lanes(source.panels.dtype, PANEL_REGISTERS) if isinstance(source, Computed) else 1


def _begin_computed(source: Computed, members: Indices, diagonal: Floats) -> None:
    lanes = simd.width(simd.zeros(source.panels, PANEL_REGISTERS))
    features = source.values.shape[1]
    for i in range(len(members)):
        at, diagonal[i] = i // lanes * lanes * features + i % lanes, 1
        for k in range(features):
            source.panels[np.uint64(at + k * lanes)] = source.values[np.uint64(members[i]), k]


def _begin_looked_up(source: LookedUp, members: Indices, diagonal: Floats) -> None:
    for i in range(len(members)):
        diagonal[i] = source.table[members[i], members[i]]


def _begin_tiled(source: Tiled, members: Indices, diagonal: Floats) -> None:
    split = source.starts[members[0] + 1] - source.starts[members[0]]
    for i in range(len(members)):
        diagonal[i] = source.within[source.starts[members[i]] + (i if i < split else i - split)]


def _write_computed(
    source: Computed, members: Indices, row: int, block: Floats, place: int
) -> None:
    lanes = simd.width(simd.zeros(source.panels, PANEL_REGISTERS))
    features = source.values.shape[1]
    for first in range(0, len(members), lanes):
        exponents = differences(
            source.values, members[row], source.panels, first * features, source.link
        )
        simd.store(block, place * block.shape[1] + first, apply(source.link, exponents))


def _write_looked_up(
    source: LookedUp, members: Indices, row: int, block: Floats, place: int
) -> None:
    for j in range(len(members)):
        block[np.uint64(place), j] = source.table[np.uint64(members[row]), np.uint64(members[j])]


def _write_tiled(source: Tiled, members: Indices, row: int, block: Floats, place: int) -> None:
    split = source.starts[members[0] + 1] - source.starts[members[0]]
    top, left = members[0] - source.top, members[split] - source.left
    within, between, out = (
        source.within[source.starts[members[row]] :],
        source.between,
        block[place],
    )
    if row < split:
        for j in range(split):
            out[j] = within[j]
        for j in range(len(members) - split):
            out[np.uint64(split + j)] = between[np.uint64(top + row), np.uint64(left + j)]
    else:
        for j in range(split):
            out[j] = between[np.uint64(top + j), np.uint64(left + row - split)]
        for j in range(len(members) - split):
            out[np.uint64(split + j)] = within[j]


_begin = by_type({Computed: _begin_computed, LookedUp: _begin_looked_up, Tiled: _begin_tiled})
_write = by_type({Computed: _write_computed, LookedUp: _write_looked_up, Tiled: _write_tiled})


@compiled
def begin(source: Source, members: Indices, diagonal: Floats) -> tuple[Demand, Indices]:
    """The demand for a block that has no rows yet, and their places. Also writes its diagonal."""
    _begin(source, members, diagonal)
    places = np.full(len(members) + 1, -1, np.int64)
    places[-1] = 0
    return Demand(source, members), places


@inlined
def supply(demand: Demand | None, places: Indices, row: int, block: Floats) -> None:
    """Write a row of the kernel at the block's next place. The last of ``places`` counts them."""
    if demand is not None:
        places[row] = places[-1]
        places[-1] += 1
        _write(demand.source, demand.members, row, block, places[row])
