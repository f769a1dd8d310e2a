"""The fused tile: distances, the kernel function and the product, without leaving the L1 cache.

One side is laid out as a panel, a row to each SIMD lane. The other side's rows are run against
it one by one, at a cost proportional to their non-zero entries. Dense rows are compared by their
differences, which loses nothing to cancellation; sparse rows by their inner products.
"""

from typing import NamedTuple

import numpy as np

from daskkernel.kernels.families import Link, apply
from daskkernel.kernels.points import DensePoints, Packed, SparsePoints
from daskkernel.native import simd
from daskkernel.native.jit import by_type, compiled, inlined
from daskkernel.native.simd import Vector
from daskkernel.native.types import Floats

ARGUMENT = -1  # as a link's degree: ``block`` writes the link's argument, not its value

PANEL_REGISTERS = 8  # independent sums that keep two FMA units of latency four busy
STRIP = 32  # rows run against a panel before their values are used; 16 kB
GROUP = 32  # strips under one outer bounding box


Boxes = tuple[Floats, ...]  # of the panels, the strips and the groups of strips


class Scratch(NamedTuple):
    panel: np.ndarray  # (slots, lanes), flat; slot 0 of a sparse panel stays zero
    offsets: np.ndarray  # (lanes,)
    strip: np.ndarray  # (STRIP, lanes), flat
    slots: np.ndarray  # for each sparse column, where it starts in the panel


@inlined
def _absolute(x: Vector) -> Vector:
    return simd.if_greater(x, 0.0, x, 0.0 - x)


def _fill_dense(points: DensePoints, first: int, last: int, scratch: Scratch) -> None:
    lanes = len(scratch.offsets)
    for k in range(points.values.shape[1]):
        for i in range(first, last):
            scratch.panel[np.uint64(k * lanes + i - first)] = points.values[np.uint64(i), k]


def _fill_sparse(points: SparsePoints, first: int, last: int, scratch: Scratch) -> None:
    lanes, used = len(scratch.offsets), 0
    blank = simd.zeros(scratch.panel, PANEL_REGISTERS)
    for i in range(first, last):
        scratch.offsets[i - first] = points.offsets[i]
        for k in range(np.uint64(points.starts[i]), np.uint64(points.starts[i + 1])):
            column = points.columns[k]
            if scratch.slots[column] == 0:
                used += lanes
                scratch.slots[column] = used
                simd.store(scratch.panel, used, blank)
            scratch.panel[np.uint64(scratch.slots[column] + i - first)] = points.values[k]


def _release_dense(points: DensePoints, first: int, last: int, scratch: Scratch) -> None:
    return None


def _release_sparse(points: SparsePoints, first: int, last: int, scratch: Scratch) -> None:
    for k in range(np.uint64(points.starts[first]), np.uint64(points.starts[last])):
        scratch.slots[points.columns[k]] = 0


@inlined
def differences(values: Floats, row: int, panels: Floats, at: int, link: Link) -> Vector:
    """Minus the distances from a row of ``values`` to those of the panel that starts ``at``."""
    total = simd.zeros(panels, PANEL_REGISTERS)
    lanes, i = simd.width(total), np.uint64(row)
    if link.manhattan:
        for k in range(values.shape[1]):
            total = total - _absolute(simd.load(panels, at + k * lanes, total) - values[i, k])
    else:
        for k in range(values.shape[1]):
            difference = values[i, k] - simd.load(panels, at + k * lanes, total)
            total = total - difference * difference
    return total


def _argument_dense(points: DensePoints, row: int, scratch: Scratch, link: Link) -> Vector:
    return differences(points.values, row, scratch.panel, 0, link)


def _argument_sparse(points: SparsePoints, row: int, scratch: Scratch, link: Link) -> Vector:
    like = simd.zeros(scratch.panel, PANEL_REGISTERS)
    total = simd.load(scratch.offsets, 0, like) + points.offsets[np.uint64(row)]
    first = np.uint64(points.starts[np.uint64(row)])
    last = np.uint64(points.starts[np.uint64(row + 1)])
    if link.manhattan:
        for k in range(first, last):
            a = simd.load(scratch.panel, scratch.slots[points.columns[k]], like)
            b = points.values[k]
            total = total + (_absolute(a) + abs(b) - _absolute(a - b))
    else:
        for k in range(first, last):
            a = simd.load(scratch.panel, scratch.slots[points.columns[k]], like)
            total = total + a * points.values[k]
    return total


_fill = by_type(DensePoints, _fill_dense, _fill_sparse)
_release = by_type(DensePoints, _release_dense, _release_sparse)
_argument = by_type(DensePoints, _argument_dense, _argument_sparse)


@compiled
def bounding_boxes(values: Floats, size: int) -> Floats:
    """The (low, high) corners of each run of ``size`` rows, as (runs, 2, features)."""
    boxes = np.empty((-(-len(values) // size), 2, values.shape[1]), values.dtype)
    for run in range(len(boxes)):
        for k in range(values.shape[1]):
            low = high = values[run * size, k]
            for i in range(run * size, min(len(values), (run + 1) * size)):
                low, high = min(low, values[i, k]), max(high, values[i, k])
            boxes[run, 0, k], boxes[run, 1, k] = low, high
    return boxes


@inlined
def _far(boxes: Floats, i: int, others: Floats, j: int, link: Link) -> bool:
    distance = 0.0
    for k in range(boxes.shape[2]):
        gap = max(boxes[i, 0, k] - others[j, 1, k], others[j, 0, k] - boxes[i, 1, k], 0.0)
        distance += gap if link.manhattan else gap * gap
    return distance > link.cutoff


@compiled(borrowing=True)
def product(
    left: Packed,
    right: Packed,
    weights: Floats,
    link: Link,
    scratch: Scratch,
    boxes: Boxes,
    out: Floats,
) -> None:
    """Add ``k(left, right) @ weights`` to ``out``: (vectors, rows of ``left`` in whole panels).

    ``boxes`` holds the bounding boxes of the panels, strips and groups of strips; they have no
    features where nothing is to be skipped.
    """
    zero = simd.zeros(scratch.panel, PANEL_REGISTERS)
    lanes, rows, columns = simd.width(zero), len(left.offsets), len(right.offsets)
    panels, strips, groups = boxes
    for first in range(0, rows, lanes):
        last, panel = min(rows, first + lanes), first // lanes
        _fill(left, first, last, scratch)
        for group in range(-(-columns // (STRIP * GROUP))):
            if _far(panels, panel, groups, group, link):
                continue
            for strip in range(group * GROUP, min(-(-columns // STRIP), (group + 1) * GROUP)):
                if _far(panels, panel, strips, strip, link):
                    continue
                start = strip * STRIP
                size = min(STRIP, columns - start)
                for j in range(size):
                    values = apply(link, _argument(right, start + j, scratch, link))
                    simd.store(scratch.strip, j * lanes, values)
                for vector in range(weights.shape[1]):
                    total = zero
                    for j in range(size):
                        weight = weights[np.uint64(start + j), vector]
                        total = total + simd.load(scratch.strip, j * lanes, zero) * weight
                    at = vector * out.shape[1] + first
                    simd.store(out, at, simd.load(out, at, zero) + simd.as_float64(total))
        _release(left, first, last, scratch)


@compiled(borrowing=True)
def block(left: Packed, right: Packed, link: Link, scratch: Scratch, out: Floats) -> None:
    """Write ``k(left, right)`` into the first columns of the contiguous ``out``."""
    lanes = len(scratch.offsets)
    columns = len(right.offsets)
    stride = out.shape[1]
    for first in range(0, columns, lanes):
        last = min(columns, first + lanes)
        _fill(right, first, last, scratch)
        for i in range(len(left.offsets)):
            values = _argument(left, i, scratch, link)
            if link.degree != ARGUMENT:
                values = apply(link, values)
            if last - first == lanes:
                simd.store(out, i * stride + first, values)
            else:
                simd.store(scratch.strip, 0, values)
                for j in range(last - first):
                    out[i, np.uint64(first + j)] = scratch.strip[j]
        _release(right, first, last, scratch)


@compiled(borrowing=True)
def link_in_place(
    inner: Floats, left_offsets: Floats, right_offsets: Floats, link: Link, spare: Floats
) -> None:
    """Turn the inner products in the first columns of ``inner`` into kernel values."""
    like = simd.zeros(inner, 2)
    lanes = simd.width(like)
    columns = len(right_offsets)
    stride = inner.shape[1]
    whole = columns - columns % lanes
    for i in range(len(left_offsets)):
        for j in range(0, whole, lanes):
            own = simd.load(right_offsets, j, like) + left_offsets[i]
            at = i * stride + j
            simd.store(inner, at, apply(link, simd.load(inner, at, like) + own))
        for j in range(whole, columns):
            spare[j - whole] = inner[i, j] + right_offsets[j] + left_offsets[i]
        simd.store(spare, 0, apply(link, simd.load(spare, 0, like)))
        for j in range(whole, columns):
            inner[i, j] = spare[j - whole]
