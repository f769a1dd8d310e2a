"""A kernel matrix in Zarr: the tiles on and below the diagonal, the rows, and the row sums.

It is a list of segments, one for each time that rows were written. A segment never changes, and
counts only once a numbered record lists it, so an interrupted write leaves the matrix as it was.
"""

import fnmatch
import math
from dataclasses import dataclass, replace

import numpy as np

from daskkernel.io.store import Record, Store, StoreError, save_block
from daskkernel.io.workspace import require_visible
from daskkernel.kernels.definition import Kernel
from daskkernel.kernels.points import Points
from daskkernel.kernels.tile import Tile
from daskkernel.matrix.hashing import fingerprint, rows_hash
from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.tiled import Place, TiledMatrix, Tiles, add_product, lower_places, recomputed
from daskkernel.native.sampling import spread_sample
from daskkernel.native.threads import interruptible, sections, slices
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.runtime.executor import Executor, defer, value

KIND = "kernel matrix"
_MOST_EDGE = 2048  # chunks of 16 MB in float32; Zarr reads smaller ones much more slowly
_TILES_PER_TASK = 16
_TASKS_PER_SLOT = 8  # at once, since each returns a vector as long as the matrix


@dataclass(frozen=True)
class Segment:
    name: str
    start: int
    stop: int
    edge: int
    row_blocks: list[int]
    row_bytes: float

    def locate(self, store: Store, place: Place) -> tuple[Store, tuple[slice, slice]]:
        """The array that holds a tile of these rows, and where in it."""
        rows, columns = (slice(part.start - self.start, part.stop - self.start) for part in place)
        if place.columns.start < self.start:
            return store / self.name / "earlier", (rows, place.columns)
        return store / self.name / "own", (rows, columns)


def describe_kernel(kernel: Kernel) -> Record:
    function = kernel.function if isinstance(kernel.function, str) else "callable"
    record = {"function": function} | {n: getattr(kernel, n) for n in ("gamma", "degree", "coef0")}
    if "smoothness" in kernel.family.parameters:
        record["smoothness"] = kernel.smoothness
    return record


def _own_block(tile: Tile, points: Points) -> np.ndarray:
    return tile.block(points, points).astype(np.float32)


def matrix_fingerprint(operator: KernelOperator) -> str:
    """Of the rows and the kernel. A callable is known by its values on a sample."""
    kernel, parts = operator.tile.kernel, []
    if callable(kernel.function):
        sample = operator.points_at(spread_sample(len(operator), 64)).joined()
        parts = [operator.executor.alone("sample-kernel", _own_block, operator.tile, sample)]
    # Statistics differ in their last bits with the cut into blocks.
    measured = [np.float32(x) for x in (kernel.gamma, kernel.mean, kernel.scale) if x is not None]
    named = describe_kernel(kernel) | {"gamma": None}
    rows, dtype = rows_hash(operator.plain_rows), str(operator.tile.dtype)
    return fingerprint(rows, named, *measured, dtype, *parts)


def _tile_edge(task_bytes: float, dtype: np.dtype) -> int:
    """The largest power of two for which a task holds four copies of a tile."""
    return min(_MOST_EDGE, 1 << int(math.log2(task_bytes / 4 / dtype.itemsize) / 2))


def _write_tiles(
    tiles: Tiles, places: list[Place], store: Store, segment: Segment, dtype: np.dtype, resume: bool
) -> np.ndarray:
    """Write the tiles that are not there yet, and return their share of the row sums."""
    sums, ones = np.zeros(segment.stop), np.ones(segment.stop, dtype)
    for tile, place in interruptible(zip(tiles, places, strict=True)):
        array, where = segment.locate(store, place)
        values = array.read_if_whole(where) if resume else None
        if values is None:
            array.write(values := value(tile).astype(dtype, copy=False), where)
        add_product(sums, place, values, ones)
    return sums


@dataclass(frozen=True, eq=False)
class StoredMatrix:
    store: Store
    kernel: Record
    features: int
    dtype: np.dtype
    segments: list[Segment]

    @classmethod
    def open(cls, store: Store) -> "StoredMatrix":
        store.open(KIND)
        count = len(fnmatch.filter(store.names(), "segments-*.record"))
        return cls._of_record(store, store.final_record(KIND, f"segments-{count}"))

    @classmethod
    def _of_record(cls, store: Store, record: Record) -> "StoredMatrix":
        segments = [Segment(**segment) for segment in record["segments"]]
        return cls(store, record["kernel"], record["features"], np.dtype(record["dtype"]), segments)

    @classmethod
    def write(
        cls, operator: KernelOperator, store: Store, identity: str | None = None
    ) -> "StoredMatrix":
        """Keeps whatever an earlier attempt at the same matrix has finished."""
        identity = identity or matrix_fingerprint(operator)
        store.claim(KIND, identity)
        tile = operator.tile
        empty = cls(store, describe_kernel(tile.kernel), tile.features, tile.dtype, [])
        return empty.extended(operator, identity)

    def __len__(self) -> int:
        return self.segments[-1].stop if self.segments else 0

    def extended(self, operator: KernelOperator, identity: str) -> "StoredMatrix":
        """Add the rows of ``operator`` that follow the stored ones; ``identity`` is their fingerprint."""
        executor, start, stop = operator.executor, len(self), len(operator)
        require_visible(self.store, executor)
        rows = operator.plain_rows.take(slice(start, stop))
        name = f"{len(self.segments) + 1}-{identity}"
        folder = self.store / name
        resuming = folder.record("plan") is not None
        edge = min(_tile_edge(operator.budget.task, self.dtype), operator.task_rows // 2)
        plan = Segment(name, start, stop, edge, rows.sizes, rows.row_bytes)
        segment = Segment(**folder.add_record("plan", vars(plan)))  # an earlier attempt's stands

        cuts = RowBlocks(executor, [], segment.row_blocks, 0).slices
        calls = [(rows.section(cut), folder / f"rows-{k}") for k, cut in enumerate(cuts)]
        executor.map("write-rows", save_block, calls)
        (folder / "sums").save(self._fill(segment, operator, resuming))
        return self._commit(segment)

    def _fill(self, segment: Segment, operator: KernelOperator, resuming: bool) -> np.ndarray:
        """Write a segment's tiles, and return the row sums of the matrix that includes it."""
        executor, height = operator.executor, segment.stop - segment.start
        for part, width in ("earlier", segment.start), ("own", height):
            chunks = min(segment.edge, height), min(segment.edge, width)
            (self.store / segment.name / part).create((height, width), chunks, self.dtype)
        places = lower_places(segment.start, segment.stop, segment.edge)
        tiles = recomputed(operator, places, resident=False)
        runs = slices(len(places), min(_TILES_PER_TASK, math.ceil(len(places) / executor.slots)))
        target = self.store, segment, self.dtype, resuming
        calls = [(tiles[run], places[run], *target) for run in runs]
        sums = np.pad(self.row_sums(), (0, height))
        for wave in slices(len(calls), _TASKS_PER_SLOT * executor.slots):
            sums += sum(executor.collect(executor.spread("write-tiles", _write_tiles, calls[wave])))
        return sums

    def _commit(self, segment: Segment) -> "StoredMatrix":
        """List a written segment, unless another writer has listed a different one in its place."""
        segments = [*self.segments, segment]
        record = {
            "kernel": self.kernel,
            "features": self.features,
            "dtype": self.dtype.name,
            "segments": [vars(listed) for listed in segments],
        }
        standing = self.store.add_record(f"segments-{len(segments)}", record)
        # The name alone decides: the same segment's gamma may differ in its last bits.
        if standing["segments"][-1]["name"] != segment.name:
            (self.store / segment.name).delete()
            raise StoreError(
                f"Another writer has added rows to {self.store.url}. Open it again, then append."
            )
        return self._of_record(self.store, standing)

    def row_sums(self) -> np.ndarray:
        """The statistics that centring needs."""
        if not self.segments:
            return np.zeros(0)
        return (self.store / self.segments[-1].name / "sums").load()

    def rows(self, executor: Executor) -> RowBlocks:
        names = [f"{s.name}/rows-{k}" for s in self.segments for k in range(len(s.row_blocks))]
        sizes = [size for segment in self.segments for size in segment.row_blocks]
        row_bytes = max(segment.row_bytes for segment in self.segments)
        blocks = [defer((self.store / name).load) for name in names]
        return RowBlocks(executor, blocks, sizes, row_bytes, held=False)

    @property
    def sections(self) -> list[slice]:
        return [part for s in self.segments for part in sections(s.start, s.stop, s.edge)]

    def read(self, place: Place) -> np.ndarray:
        """A tile on either side of the diagonal, with each edge inside one segment."""
        if place.rows.start < place.columns.start:
            return self.read(Place(place.columns, place.rows)).T
        segment = next(s for s in self.segments if place.rows.start < s.stop)
        array, where = segment.locate(self.store, place)
        return array.read(where)

    def tiled(self, executor: Executor, room: float = 0) -> TiledMatrix:
        require_visible(self.store, executor)
        places = [place for s in self.segments for place in lower_places(s.start, s.stop, s.edge)]
        tiles = [defer(self.read, place) for place in places]
        return replace(TiledMatrix.of(executor, tiles, places, self.dtype, room), stored=True)
