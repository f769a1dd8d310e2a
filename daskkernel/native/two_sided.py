"""A block and its transpose, each times a few vectors, in one pass over the block.

BLAS first copies the block into its own layout, which for few vectors costs more than the product.
"""

from typing import Any

import numpy as np

from daskkernel.native import simd
from daskkernel.native.jit import aligned_zeros, compiled, inlined

_MOST_REGISTERS = 3  # filled by the vectors; with more, BLAS has repaid its copy
_ROWS = 6  # at once: their sums and their vectors fill the sixteen registers of AVX2


@inlined
def _both(entry: float, across: Any, total: Any, own: Any, mirrored: Any) -> tuple[Any, Any]:
    return total + across * entry, mirrored + own * entry


@compiled
def _multiply(block: Any, right: Any, left: Any, direct: Any, mirrored: Any) -> None:
    """The vectors of a row lie side by side in one register. Rows past the last repeat it."""
    zero = simd.zeros(block, 1)
    lanes, last = simd.width(zero), len(block) - 1
    for i in range(0, len(block), _ROWS):
        a, b, c = block[i], block[min(i + 1, last)], block[min(i + 2, last)]
        d, e, f = block[min(i + 3, last)], block[min(i + 4, last)], block[min(i + 5, last)]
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


def two_sided_product(block: Any, right: Any, left: Any) -> tuple[Any, Any]:
    """``(block @ right, block.T @ left)``, all of one dtype."""
    lanes = simd.lanes(block.dtype, 1)
    vectors = right.size // len(right)
    if not (
        1 < vectors <= _MOST_REGISTERS * lanes
        and isinstance(block, np.ndarray)
        and block.flags.c_contiguous
    ):
        return block @ right, block.T @ left
    groups = -(-vectors // lanes)
    rows = len(left) + -len(left) % _ROWS
    columns = len(right)

    def grouped(size: int, source: Any = None) -> np.ndarray:
        out = aligned_zeros(groups * size * lanes, block.dtype).reshape(groups, size, lanes)
        for group in range(0 if source is None else groups):
            part = source[:, group * lanes : (group + 1) * lanes]
            out[group, : len(part), : part.shape[1]] = part
        return out

    direct, mirrored = grouped(rows), grouped(columns)
    _multiply(block, grouped(columns, right), grouped(rows, left), direct, mirrored)
    return np.hstack(list(direct))[: len(left), :vectors], np.hstack(list(mirrored))[:, :vectors]
