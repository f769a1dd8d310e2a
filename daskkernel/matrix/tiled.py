"""A symmetric matrix as the tiles on and below its diagonal: held, stored or recomputed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from daskkernel.matrix.operator import KernelOperator
from daskkernel.native.arrays import beside, namespace
from daskkernel.native.threads import even_slices, interruptible, sections, slices
from daskkernel.native.two_sided import add_two_sided
from daskkernel.native.types import Floats
from daskkernel.runtime.executor import Block, Executor, defer, value
from daskkernel.solvers.subspace import Symmetric

_SMALL_BYTES = 64e6


class Place(NamedTuple):
    rows: slice
    columns: slice

    @property
    def entries(self) -> int:
        return (self.rows.stop - self.rows.start) * (self.columns.stop - self.columns.start)


Tiles: TypeAlias = Sequence[Block[Floats]]
Batch: TypeAlias = tuple[Block[Tiles], list[Place]]  # what one task multiplies by


def lower_places(start: int, stop: int, edge: int) -> list[Place]:
    """The tiles that the rows from ``start`` to ``stop`` add to a matrix."""
    new, old = sections(start, stop, edge), slices(start, edge)
    return [Place(rows, columns) for k, rows in enumerate(new) for columns in old + new[: k + 1]]


def recomputed(operator: KernelOperator, places: Sequence[Place], resident: bool = True) -> Tiles:
    """A deferred block for each place; in the host's memory unless ``resident``."""
    block = operator.tile.resident_block if resident else operator.tile.block
    ends = {(part.start, part.stop) for place in places for part in place}
    points = {pair: operator.section(slice(*pair)) for pair in ends}
    return [defer(block, *(points[p.start, p.stop] for p in place)) for place in places]


def add_product(out: np.ndarray, place: Place, tile: np.ndarray, vectors: np.ndarray) -> None:
    """Add the share of a tile, and of its mirror image, to a product. ``vectors`` have its dtype."""
    if place.rows == place.columns:
        out[place.rows] += tile @ vectors[place.rows]
    else:
        add_two_sided(tile, vectors, out, *place)


def _product(tiles: Tiles, places: list[Place], vectors: np.ndarray) -> np.ndarray:
    out: Any = None
    for tile, place in interruptible(zip(tiles, places, strict=True)):
        tile = value(tile)
        if out is None:
            out, near = namespace(tile).zeros(vectors.shape), beside(tile, vectors)
        add_product(out, place, tile, near)
    return beside(vectors, out)


def _compute(tiles: Tiles) -> Tiles:
    return [value(tile) for tile in interruptible(tiles)]


def _batches(tiles: Tiles, places: list[Place], slots: int) -> list[Batch]:
    """One batch for each thread, with nearly equal numbers of entries."""
    if not places:
        return []
    ends = np.cumsum([place.entries for place in places])
    shares = even_slices(int(ends[-1]), slots)
    cuts = [slice(*ends.searchsorted((share.start, share.stop), "right")) for share in shares]
    return [(tiles[cut], places[cut]) for cut in cuts if places[cut]]


@dataclass(frozen=True, eq=False)
class TiledMatrix:
    executor: Executor
    size: int
    dtype: np.dtype
    held: list[Batch]
    streamed: list[Batch]
    stored: bool = False

    @classmethod
    def of(
        cls,
        executor: Executor,
        tiles: Tiles,
        places: list[Place],
        dtype: np.dtype,
        room: float = 0,
        slots: int | None = None,
    ) -> "TiledMatrix":
        """From deferred tiles, as many of which are held as fit in ``room`` bytes."""
        ends = np.cumsum([place.entries for place in places]) * dtype.itemsize
        count = int(ends.searchsorted(room, "right"))
        slots = slots or executor.slots
        batches = _batches(tiles[:count], places[:count], slots)
        blocks = executor.spread("hold-tiles", _compute, [(batch,) for batch, _ in batches])
        held = [(block, where) for block, (_, where) in zip(blocks, batches, strict=True)]
        streamed = _batches(tiles[count:], places[count:], slots)
        return cls(executor, max(place.rows.stop for place in places), dtype, held, streamed)

    def __len__(self) -> int:
        return self.size

    def extended(self, operator: KernelOperator) -> "TiledMatrix":
        """Also holding the tiles of the rows of ``operator`` that follow these."""
        places = lower_places(self.size, len(operator), _edge(operator))
        new = _over(operator, places, math.inf)
        return replace(new, held=self.held + new.held)

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        executor = self.executor
        shared = executor.share(vectors.astype(self.dtype, order="C"))
        held, streamed = ([(*one, shared) for one in kind] for kind in (self.held, self.streamed))
        parts = executor.keep("tile-product", _product, held)
        parts += executor.spread("tile-product", _product, streamed)
        return reduce(np.add, executor.collect(parts))


def _edge(operator: KernelOperator) -> int:
    """A task holds the points of a tile's two sides."""
    return min(max(operator.tile.edge, math.ceil(len(operator) / 256)), operator.task_rows // 2)


def _over(operator: KernelOperator, places: list[Place], room: float) -> TiledMatrix:
    tiles, dtype = recomputed(operator, places), operator.tile.dtype
    return TiledMatrix.of(operator.executor, tiles, places, dtype, room, operator.slots)


def fits_in(operator: KernelOperator, room: float) -> bool:
    size, tile = len(operator), operator.tile
    return size * (size + tile.edge) / 2 * tile.dtype.itemsize <= room


def worth_holding(operator: KernelOperator) -> bool:
    """Touching new memory costs as much as computing a cheap entry a dozen times."""
    tile = operator.tile
    return tile.worth_tiling or tile.device != "cpu" or fits_in(operator, _SMALL_BYTES)


def residence(products: Symmetric) -> str:
    """Where the tiles of an operator come from, for the report."""
    if not isinstance(products, TiledMatrix):
        return "recomputed"
    return "stored" if products.stored else "recomputed" if products.streamed else "held"


def product_operator(operator: KernelOperator, room: float = 0) -> KernelOperator | TiledMatrix:
    """The fastest way to multiply by the whole matrix, with ``room`` bytes for holding tiles."""
    tile, budget, points, size = operator.tile, operator.budget, operator.points, len(operator)
    everywhere = not points.held or points.nbytes <= budget.rows / budget.processes
    shortcut = tile.product_time(size, size) < size * size * tile.cost / 2
    crowded = _edge(operator) < len(operator) / 512  # with more tiles than are worth listing
    room *= worth_holding(operator)
    near = tile.device == "cpu" and not operator.executor.remote  # so that a list of tiles is cheap
    mirrored = near or tile.worth_tiling or fits_in(operator, room)
    if shortcut or crowded or not everywhere or not mirrored:
        return operator
    return _over(operator, lower_places(0, size, _edge(operator)), room)
