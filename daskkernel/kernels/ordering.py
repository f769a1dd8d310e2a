"""An order of points in which every run of consecutive ones is compact in space."""

import numpy as np

from daskkernel.native.jit import compiled
from daskkernel.native.types import Floats, Indices

_SAMPLED = 32  # points that decide which coordinate of a run is cut


@compiled
def _select(keys: Floats, order: Indices, first: int, last: int, rank: int) -> None:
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
def _widest_axis(values: Floats, rows: Indices) -> int:
    """By the mean distance between sampled pairs, which an outlier seldom sways."""
    widest, axis = -1.0, 0
    for k in range(values.shape[1]):
        spread = 0.0
        for i in range(0, len(rows), max(1, len(rows) // _SAMPLED)):
            spread += abs(
                values[rows[i], k] - values[rows[(7919 * i + len(rows) // 2) % len(rows)], k]
            )
        if spread > widest:
            widest, axis = spread, k
    return axis


@compiled
def tree_order(values: Floats, edges: Indices) -> Indices:
    """The points of a k-d tree whose leaves, a power of two in number, end at ``edges``."""
    order = np.empty(len(values), np.intp)
    for i in range(len(order)):  # arange would take longer to compile than all the rest
        order[i] = i
    keys = np.empty(len(values), values.dtype)
    span = len(edges) - 1
    while span > 1:
        for node in range(0, len(edges) - 1, span):
            first, middle, last = edges[node], edges[node + span // 2], edges[node + span]
            if middle < last:
                axis = _widest_axis(values, order[first:last])
                for i in range(first, last):
                    keys[i] = values[order[i], axis]
                _select(keys, order, first, last, middle)
        span //= 2
    return order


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
