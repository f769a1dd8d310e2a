"""Which columns of a product can matter to each run of its rows, in any layout.

Both sides are sorted by their keys. The box around a run's levels is compared with the boxes of
strips of columns, and then with each column of the strips that are near, a SIMD vector at a time.
Where entries cost enough, a run that leaps from one cluster to another has a box for each.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from daskkernel.kernels.families import Link
from daskkernel.kernels.sketch import Sketch
from daskkernel.native import costs, simd
from daskkernel.native.buffers import buffer
from daskkernel.native.jit import compiled, inlined
from daskkernel.native.threads import interruptible, slices
from daskkernel.native.types import Floats, Indices

_SLACK = 1.05  # levels, by which rounding can have widened a gap
_TESTS_SHARE = 0.1  # of the time of the entries, which boxes may take to rule them out
_LISTED = 1 << 17  # columns in one batch, which bounds its memory and its time
_SORTED_ROWS = 1 << 15  # at once, so that they are gathered from the cache


class Batch(NamedTuple):
    """Run ``k`` of ``rows`` meets ``columns[spans[k, 0] : spans[k, 1]]``."""

    rows: Indices
    spans: Indices
    columns: Indices  # if empty, the spans are of the columns themselves

    @classmethod
    def whole(cls, rows: slice, run: int, columns: slice) -> "Batch":
        spans = np.empty((-((rows.start - rows.stop) // run), 2), np.int64)
        spans[:] = columns.start, columns.stop
        return cls(np.arange(rows.start, rows.stop, dtype=np.uint32), spans, np.empty(0, np.uint32))


class _Columns(NamedTuple):
    """Coordinates, as (vectors, axes, lanes)."""

    size: int
    steps: Floats
    points: Floats  # a vector of them is a strip
    lows: Floats  # the corners of the strips' boxes
    highs: Floats


@compiled
def _tagged(keys: Indices) -> Indices:
    tagged = np.empty(len(keys), np.uint64)
    for i in range(len(keys)):
        tagged[i] = np.uint64(keys[i]) << np.uint64(32) | np.uint64(i)
    return tagged


def key_order(sketch: Sketch, places: Indices) -> Indices:
    """A stable sort. NumPy sorts values several times faster than it finds their order."""
    tagged = _tagged(sketch.keys(places))
    tagged.sort()
    return tagged.astype(np.uint32)


@inlined
def _enclose(levels: Indices, rows: Indices, box: Indices) -> None:
    like, width = simd.short_zeros(levels), levels.shape[1]
    for k in range(0, width, simd.width(like)):
        low = high = simd.load(levels, rows[0] * width + k, like)
        for row in rows:
            own = simd.load(levels, row * width + k, like)
            low, high = simd.if_greater(own, low, low, own), simd.if_greater(own, high, own, high)
        simd.store(box, k, low)
        simd.store(box, width + k, high)


@compiled
def _lay_out(levels: Indices, steps: Floats) -> _Columns:
    size, axes, lanes = len(levels), len(steps), simd.width(simd.zeros(steps, 1))
    strips = -(-size // lanes)
    points = np.zeros((strips, axes, lanes), np.float32)
    lows = np.zeros((-(-strips // lanes), axes, lanes), np.float32)
    highs, box = np.zeros_like(lows), np.empty((2, levels.shape[1]), levels.dtype)
    rows = np.arange(size)
    for strip in range(strips):
        own = levels[strip * lanes : (strip + 1) * lanes]
        _enclose(own, rows[: len(own)], box)
        group, lane = divmod(strip, lanes)
        for k in range(axes):
            step = steps[k]
            lows[group, k, lane], highs[group, k, lane] = box[0, k] * step, box[1, k] * step
            for j in range(len(own)):
                points[strip, k, j] = own[j, k] * step
    return _Columns(size, steps, points, lows, highs)


@compiled(reordering=True, borrowing=True)
def _split(
    levels: Indices, rows: Indices, steps: Floats, link: Link, leaps: Floats, edges: Indices
) -> int:
    """Cut a run at its longest leaps past the cutoff, and return the number of pieces."""
    pieces, least = len(rows) + len(edges), np.float32(link.cutoff)
    for i in range(1, len(rows)):
        own, last, total = levels[rows[i]], levels[rows[i - 1]], np.float32(0)
        for k in range(len(steps)):
            gap = abs(np.float32(own[k]) - np.float32(last[k])) * steps[k]
            total += gap if link.manhattan else gap * gap
        leaps[i] = total
    while pieces >= len(edges):
        pieces = 1
        for i in range(1, len(rows)):
            if leaps[i] > least:
                edges[min(pieces, len(edges) - 1)] = i
                pieces += 1
        least *= np.float32(1.5)
    return pieces


@inlined
def _measure(boxes: Floats, lows: Floats, highs: Floats, at: int, link: Link, out: Floats) -> bool:
    """Write the distances from the nearest box to a vector of others. Is any within the cutoff?"""
    zero, axes = simd.zeros(out, 1), boxes.shape[2]
    nearest = zero + np.inf
    for piece in range(len(boxes)):
        total = zero
        for k in range(axes):
            place = (at * axes + k) * simd.width(zero)
            below = boxes[piece, 0, k] - simd.load(highs, place, zero)
            above = simd.load(lows, place, zero) - boxes[piece, 1, k]
            gap = simd.if_greater(below, above, below, above)
            gap = simd.if_greater(gap, 0.0, gap, 0.0)
            total = total + gap if link.manhattan else total + gap * gap
        nearest = simd.if_greater(total, nearest, nearest, total)
    simd.store(out, 0, nearest)
    return -simd.largest(0.0 - nearest) <= link.cutoff


@compiled
def _list_near(
    levels: Indices, rows: Indices, run: int, most: int, columns: _Columns, link: Link, out: Indices
) -> Indices:
    """List the near columns of as many runs as ``out`` has room for, and return their spans."""
    size, steps, points, lows, highs = columns
    lanes, found = points.shape[2], 0
    spans = np.empty((-(-len(rows) // run), 2), np.int64)
    ends, edges = np.empty((2, levels.shape[1]), levels.dtype), np.zeros(most + 1, np.int64)
    room, leaps = np.empty((most, 2, len(steps)), np.float32), np.empty(run, np.float32)
    to_strips, to_points = np.empty(lanes, np.float32), np.empty(lanes, np.float32)
    for index in range(len(spans)):
        if found + size > len(out):
            return spans[:index]
        own = rows[index * run : (index + 1) * run]
        boxes = room[: _split(levels, own, steps, link, leaps, edges) if most > 1 else 1]
        edges[len(boxes)] = len(own)
        for piece in range(len(boxes)):
            _enclose(levels, own[edges[piece] : edges[piece + 1]], ends)
            for k in range(len(steps)):
                boxes[piece, 0, k] = (ends[0, k] - _SLACK) * steps[k]
                boxes[piece, 1, k] = (ends[1, k] + _SLACK) * steps[k]
        spans[index, 0] = found
        for group in range(len(lows)):
            if not _measure(boxes, lows, highs, group, link, to_strips):
                continue
            for lane in range(min(lanes, len(points) - group * lanes)):
                strip = group * lanes + lane
                near = to_strips[lane] <= link.cutoff
                if near and _measure(boxes, points, points, strip, link, to_points):
                    for j in range(min(lanes, size - strip * lanes)):
                        out[np.uint64(found)] = strip * lanes + j
                        found += to_points[j] <= link.cutoff
        spans[index, 1] = found
    return spans


def near_batches(
    sketch: Sketch, link: Link, left: Indices, right: Indices, run: int, cost: float
) -> Iterator[Batch]:
    """For the places of two sides, of which ``right`` is sorted. A batch lasts until the next."""
    test = costs.BOX + costs.BOX_AXIS * len(sketch.steps)
    most = int(max(1, _TESTS_SHARE * cost / test * min(run, len(right))))  # boxes for a run
    columns = _lay_out(sketch.levels(right), sketch.steps.astype(np.float32))
    listed = buffer("near", (len(right) + _LISTED,), np.uint32)
    levels = sketch.levels(left)
    for part in slices(len(left), max(_SORTED_ROWS, 8 * len(right))):
        rows = key_order(sketch, left[part])
        rows += part.start
        while len(rows):
            spans = _list_near(levels, rows, run, most, columns, link, listed)
            yield from interruptible([Batch(rows[: run * len(spans)], spans, listed)])
            rows = rows[run * len(spans) :]
