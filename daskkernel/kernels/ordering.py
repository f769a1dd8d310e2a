"""An order of points in which every run of consecutive ones is compact in space."""

from typing import Any

import numpy as np

from daskkernel.native.jit import compiled

_SAMPLED = 32  # points that decide which coordinate of a run is cut


@compiled
def _select(keys: Any, order: Any, first: int, last: int, rank: int) -> None:
    """Hoare's selection: reorder both arrays so that no key before ``rank`` exceeds one after it."""
    last -= 1
    while first < last:
        a, b, c = keys[first], keys[rank], keys[last]
        pivot, i, j = max(min(a, b), min(max(a, b), c)), first, last
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while pivot < keys[j]:
                j -= 1
            if i <= j:
                keys[i], keys[j] = keys[j], keys[i]
                order[i], order[j] = order[j], order[i]
                i, j = i + 1, j - 1
        if j < rank:
            first = i
        if rank < i:
            last = j


@compiled
def spatial_order(values: Any, run: int) -> Any:
    """The leaves of a k-d tree, left to right. Cuts fall on multiples of ``run``, a power of two."""
    size = len(values)
    order, keys = np.arange(size), np.empty(size, values.dtype)
    span = run
    while span < size:
        span *= 2
    while span > run:
        for first in range(0, size - span // 2, span):
            last, widest, axis = min(size, first + span), -1.0, 0
            for k in range(values.shape[1]):
                spread = 0.0
                for i in range(first, last, max(1, (last - first) // _SAMPLED)):
                    spread += abs(
                        values[order[i], k] - values[order[(i * 7919) % (last - first) + first], k]
                    )
                if spread > widest:
                    widest, axis = spread, k
            for i in range(first, last):
                keys[i] = values[order[i], axis]
            _select(keys, order, first, last, first + span // 2)
        span //= 2
    return order
