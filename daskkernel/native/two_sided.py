"""A block and its transpose, each times a few vectors, in one pass over the block.

BLAS first copies the block into its own layout, which for few vectors costs more than the product.
"""

import numpy as np

from daskkernel.native import simd
from daskkernel.native.buffers import buffer
from daskkernel.native.jit import compiled, inlined
from daskkernel.native.simd import Vector
from daskkernel.native.types import Floats

_MOST_REGISTERS = 3  # filled by the vectors; with more, BLAS has repaid its copy
_SIDE_BY_SIDE = 0.5  # of a register, that the vectors must fill; fewer are taken one at a time
_ROWS = 6  # at once: their sums and their vectors fill the sixteen registers of AVX2


@inlined
def _both(entry: float, across: Vector, total: Vector, own: Vector, mirrored: Vector) -> tuple:
    return total + across * entry, mirrored + own * entry


@inlined
def _six_rows(block: Floats, i: int) -> tuple:
    """Rows past the last repeat it. Only a borrowing loop may take these uncounted views."""
    last = len(block) - 1
    a, b, c = block[i], block[min(i + 1, last)], block[min(i + 2, last)]
    return a, b, c, block[min(i + 3, last)], block[min(i + 4, last)], block[min(i + 5, last)]


@compiled(reordering=True, borrowing=True)
def _multiply_each(
    block: Floats, right: Floats, left: Floats, direct: Floats, mirrored: Floats
) -> None:
    """A register holds a run of columns of one vector."""
    for i in range(0, len(block), _ROWS):
        a, b, c, d, e, f = _six_rows(block, i)
        for k in range(len(right)):
            across, column, own = right[k], mirrored[k], left[k, i:]
            va, vb, vc, vd, ve, vf = own[0], own[1], own[2], own[3], own[4], own[5]
            sa = sb = sc = sd = se = sf = block.dtype.type(0)
            for j in range(block.shape[1]):
                x = across[j]
                sa, sb, sc = sa + a[j] * x, sb + b[j] * x, sc + c[j] * x
                sd, se, sf = sd + d[j] * x, se + e[j] * x, sf + f[j] * x
                column[j] += a[j] * va + b[j] * vb + c[j] * vc + d[j] * vd + e[j] * ve + f[j] * vf
            for row, total in enumerate((sa, sb, sc, sd, se, sf)):
                direct[k, i + row] = total


@compiled(borrowing=True)
def _multiply(block: Floats, right: Floats, left: Floats, direct: Floats, mirrored: Floats) -> None:
    """The vectors of a row lie side by side in one register."""
    zero = simd.zeros(block, 1)
    lanes = simd.width(zero)
    for i in range(0, len(block), _ROWS):
        a, b, c, d, e, f = _six_rows(block, i)
        for group in range(len(right)):
            at, first = (group * left.shape[1] + i) * lanes, group * right.shape[1] * lanes
            va, vb = simd.load(left, at, zero), simd.load(left, at + lanes, zero)
            vc, vd = simd.load(left, at + 2 * lanes, zero), simd.load(left, at + 3 * lanes, zero)
            ve, vf = simd.load(left, at + 4 * lanes, zero), simd.load(left, at + 5 * lanes, zero)
            sa = sb = sc = sd = se = sf = zero
            for j in range(block.shape[1]):
                across = simd.load(right, first + j * lanes, zero)
                column = simd.load(mirrored, first + j * lanes, zero)
                sa, column = _both(a[j], across, sa, va, column)
                sb, column = _both(b[j], across, sb, vb, column)
                sc, column = _both(c[j], across, sc, vc, column)
                sd, column = _both(d[j], across, sd, vd, column)
                se, column = _both(e[j], across, se, ve, column)
                sf, column = _both(f[j], across, sf, vf, column)
                simd.store(mirrored, first + j * lanes, column)
            for row, total in enumerate((sa, sb, sc, sd, se, sf)):
                simd.store(direct, at + row * lanes, total)


@compiled
def _group(vectors: Floats, grouped: Floats) -> None:
    lanes = grouped.shape[2]
    for group in range(len(grouped)):
        some = vectors[:, group * lanes : (group + 1) * lanes]
        for i in range(some.shape[0]):
            for k in range(some.shape[1]):
                grouped[group, i, k] = some[i, k]


@compiled
def _add_ungrouped(grouped: Floats, out: Floats) -> None:
    lanes = grouped.shape[2]
    for group in range(len(grouped)):
        some = out[:, group * lanes : (group + 1) * lanes]
        for i in range(some.shape[0]):
            for k in range(some.shape[1]):
                some[i, k] += grouped[group, i, k]


@compiled
def _add_products(
    block: Floats, vectors: Floats, out: Floats, top: int, side: int, scratch: Floats
) -> None:
    """One call, because many threads that each want the interpreter for a moment queue for it."""
    rows, columns = slice(top, top + block.shape[0]), slice(side, side + block.shape[1])
    right, left, direct, mirrored = scratch[0], scratch[1], scratch[2], scratch[3]
    scratch.fill(0)
    _group(vectors[columns], right)
    _group(vectors[rows], left)
    if scratch.shape[3] == 1:
        flat = scratch.reshape(scratch.shape[:3])
        _multiply_each(block, flat[0], flat[1], flat[2], flat[3])
    else:
        _multiply(block, right, left, direct, mirrored)
    _add_ungrouped(direct, out[rows])
    _add_ungrouped(mirrored, out[columns])


def add_two_sided(block: Floats, vectors: Floats, out: Floats, rows: slice, columns: slice) -> None:
    """Add ``block @ vectors[columns]`` to ``out[rows]``, and its mirror image to ``out[columns]``."""
    lanes, width = simd.lanes(block.dtype, 1), vectors.size // len(vectors)
    plain = isinstance(block, np.ndarray) and block.flags.c_contiguous
    if not (plain and width <= _MOST_REGISTERS * lanes):
        out[rows] += block @ vectors[columns]
        out[columns] += block.T @ vectors[rows]
        return
    lanes = lanes if width > _SIDE_BY_SIDE * lanes else 1
    shape = 4, -(-width // lanes), max(block.shape) + _ROWS, lanes
    scratch = buffer("two-sided", shape, block.dtype)
    vectors, out = vectors.reshape(-1, width), out.reshape(-1, width)
    _add_products(block, vectors, out, rows.start, columns.start, scratch)
