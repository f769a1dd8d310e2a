"""The fused tile: distances, the kernel function and the product, without leaving the L1 cache.

One side is laid out as a panel, a row to each SIMD lane. The other side's rows are run against
it one by one, at a cost proportional to their non-zero entries. Dense rows are compared by their
differences, which loses nothing to cancellation; sparse rows by their inner products.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from daskkernel.kernels.families import Link, apply
from daskkernel.kernels.points import DensePoints, Packed, SparsePoints
from daskkernel.kernels.skipping import Batch
from daskkernel.native import simd
from daskkernel.native.jit import by_type, compiled, inlined
from daskkernel.native.simd import Vector
from daskkernel.native.types import Floats

ARGUMENT = -1  # as a link's degree: ``block`` writes the link's argument, not its value

PANEL_REGISTERS = 8  # independent sums that keep two FMA units of latency four busy
_HALF_PANEL = PANEL_REGISTERS // 2
STRIP = 32  # rows run against a panel before their values are used; 16 kB


class Scratch(NamedTuple):
    panel: np.ndarray  # (slots, lanes), flat; slot 0 of a sparse panel stays zero
    offsets: np.ndarray  # (lanes,)
    strip: np.ndarray  # (STRIP, lanes), flat
    slots: np.ndarray  # for each sparse column, where it starts in the panel


@inlined
def _absolute(x: Vector) -> Vector:
    return simd.if_greater(x, 0.0, x, 0.0 - x)


def _fill_dense(points: DensePoints, rows: Iterable[int], scratch: Scratch) -> None:
    lanes = len(scratch.offsets)
    for lane, i in enumerate(rows):
        for k in range(points.values.shape[1]):
            scratch.panel[np.uint64(k * lanes + lane)] = points.values[np.uint64(i), k]


def _fill_sparse(points: SparsePoints, rows: Iterable[int], scratch: Scratch) -> None:
    lanes, used = len(scratch.offsets), 0
    blank = simd.zeros(scratch.panel, PANEL_REGISTERS)
    for lane, i in enumerate(rows):  # they may lie anywhere, so all are asked for at once
        scratch.offsets[lane] = points.offsets[np.uint64(i)]
        for end in points.starts[np.uint64(i)], points.starts[np.uint64(i + 1)] - 1:
            simd.prefetch(points.columns, end)
            simd.prefetch(points.values, end)
    for lane, i in enumerate(rows):
        for k in range(np.uint64(points.starts[i]), np.uint64(points.starts[i + 1])):
            column = points.columns[k]
            if scratch.slots[column] == 0:
                used += lanes
                scratch.slots[column] = used
                simd.store(scratch.panel, used, blank)
            scratch.panel[np.uint64(scratch.slots[column] + lane)] = points.values[k]


def _release_dense(points: DensePoints, rows: Iterable[int], scratch: Scratch) -> None:
    return None


def _release_sparse(points: SparsePoints, rows: Iterable[int], scratch: Scratch) -> None:
    for i in rows:
        for k in range(np.uint64(points.starts[i]), np.uint64(points.starts[i + 1])):
            scratch.slots[points.columns[k]] = 0


@inlined
def differences(values: Floats, row: int, panels: Floats, at: int, link: Link) -> Vector:
    """Minus the distances from a row of ``values`` to those of the panel that starts ``at``.

    Half a panel is subtracted at a time, since a whole one and its sums overflow AVX2's registers.
    """
    first = second = simd.zeros(panels, _HALF_PANEL)
    half, i = simd.width(first), np.uint64(row)
    if link.manhattan:
        for k in range(values.shape[1]):
            here, value = at + 2 * half * k, values[i, k]
            first = first - _absolute(simd.load(panels, here, first) - value)
            second = second - _absolute(simd.load(panels, here + half, first) - value)
    else:
        for k in range(values.shape[1]):
            here, value = at + 2 * half * k, values[i, k]
            difference = value - simd.load(panels, here, first)
            first = first - difference * difference
            difference = value - simd.load(panels, here + half, first)
            second = second - difference * difference
    return simd.joined(first, second)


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


_fill = by_type({DensePoints: _fill_dense, SparsePoints: _fill_sparse})
_release = by_type({DensePoints: _release_dense, SparsePoints: _release_sparse})
_argument = by_type({DensePoints: _argument_dense, SparsePoints: _argument_sparse})


@inlined
def _column(batch: Batch, at: int) -> np.uint64:
    return np.uint64(batch.columns[np.uint64(at)]) if len(batch.columns) else np.uint64(at)


@compiled(borrowing=True)
def product(
    left: Packed,
    right: Packed,
    weights: Floats,
    link: Link,
    scratch: Scratch,
    batch: Batch,
    sums: Floats,
    out: Floats,
) -> None:
    """Add a batch's part of ``k(left, right) @ weights`` to ``out``. ``sums`` is (vectors, lanes)."""
    zero = simd.zeros(scratch.panel, PANEL_REGISTERS)
    lanes = simd.width(zero)
    for panel in range(len(batch.spans)):
        first, last = batch.spans[panel, 0], batch.spans[panel, 1]
        if first == last:
            continue
        rows = batch.rows[panel * lanes : (panel + 1) * lanes]
        _fill(left, rows, scratch)
        for vector in range(len(sums)):
            simd.store(sums, vector * lanes, simd.as_float64(zero))
        for start in range(first, last, STRIP):
            size = min(STRIP, last - start)
            for j in range(size):
                values = apply(link, _argument(right, _column(batch, start + j), scratch, link))
                simd.store(scratch.strip, j * lanes, values)
            for vector in range(len(sums)):
                total = zero
                for j in range(size):
                    weight = weights[_column(batch, start + j), vector]
                    total = total + simd.load(scratch.strip, j * lanes, zero) * weight
                at = vector * lanes
                simd.store(sums, at, simd.load(sums, at, zero) + simd.as_float64(total))
        for vector in range(len(sums)):
            for lane in range(len(rows)):
                out[rows[lane], vector] += sums[vector, lane]
        _release(left, rows, scratch)


@compiled(borrowing=True)
def block(left: Packed, right: Packed, link: Link, scratch: Scratch, out: Floats) -> None:
    """Write ``k(left, right)`` into the first columns of the contiguous ``out``."""
    lanes = len(scratch.offsets)
    columns = len(right.offsets)
    stride = out.shape[1]
    for first in range(0, columns, lanes):
        last = min(columns, first + lanes)
        _fill(right, range(first, last), scratch)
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
        _release(right, range(first, last), scratch)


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
