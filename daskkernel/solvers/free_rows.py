"""A damped Newton step on the free rows of a working set, where SMO crawls along flat directions.

The step is followed until a coefficient meets a bound. That one is then held, which costs two
triangular solves and no new factor, and the rest go on. SMO frees the rows that should not stay.
"""

import numpy as np

from daskkernel.native.jit import compiled
from daskkernel.native.lapack import cholesky, substitute
from daskkernel.native.types import Floats, Indices

_DAMPING = 2.0  # so that a typical slope along a flat direction goes half of the way to a bound
_LEAST_DAMPING = 30  # roundoffs of an entry
_MOST_HELD = 40


@compiled
def _damped(block: Floats, rows: Indices, damping: float) -> Floats:
    """Its upper triangle."""
    out = np.empty((len(rows), len(rows)))
    for i, row in enumerate(rows):
        for j in range(np.uint64(i), np.uint64(len(rows))):
            out[i, j] = block[np.uint64(row), np.uint64(rows[j])]
        out[i, i] += damping
    return out


def newton_step(
    block: Floats,
    coef: Floats,
    residual: Floats,
    low: Floats,
    high: Floats,
    epsilon: float,
    sums: int = 1,
) -> None:
    """Lower the objective in place, and keep the sums. The arguments are those of ``smo``."""
    free = np.flatnonzero((low < coef) & (coef < high) & (coef != 0))
    if len(free) < 3:
        return
    point, positive = coef[free], coef[free] > 0
    floor, ceiling = low[free] * ~positive, high[free] * positive
    slopes = residual[free] - epsilon * np.sign(point)
    least = _LEAST_DAMPING * np.finfo(block.dtype).eps * block.diagonal().max()
    damping = max(_DAMPING * slopes.std() / np.mean(ceiling - floor), least)
    if (upper := cholesky(_damped(block, free, damping), overwrite=True)) is None:
        return
    groups = [positive, ~positive] if sums == 2 else [np.ones(len(free), bool)]
    groups = [group for group in groups if group.any()]
    left, normals = substitute(upper, slopes, transposed=True), [1.0 * group for group in groups]
    basis, moving = np.empty((min(_MOST_HELD, len(free) - 1), len(free))), np.ones(len(free), bool)
    for k in range(len(basis)):
        normal = substitute(upper, normals[k], transposed=True)
        for _ in range(2):
            normal -= basis[:k] @ normal @ basis[:k]
        basis[k] = normal / np.linalg.norm(normal)
        left -= basis[k] * (basis[k] @ left)
        if k + 1 < len(normals):
            continue
        step = substitute(upper, left) * moving
        for group in groups:  # its sum is rounding
            step[group & moving] -= step[group & moving].mean()
        ends = np.where(step > 0, ceiling, floor)
        lengths = np.divide(ends - point, step, np.full(len(free), np.inf), where=step != 0)
        first = lengths.argmin()
        point = (point + min(lengths[first], 1) * step).clip(floor, ceiling)
        if lengths[first] >= 1:
            break
        point[first], moving[first] = ends[first], False
        left *= 1 - lengths[first]
        normals.append(1.0 * (np.arange(len(free)) == first))
    coef[free] = point
