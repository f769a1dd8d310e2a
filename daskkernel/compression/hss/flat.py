"""A tree of nodes as three flat arrays, for Zarr, and back."""

import uuid

import numpy as np

from daskkernel.compression.hss.nodes import Elimination, Levels, Node, Subtree
from daskkernel.io.workspace import Spill
from daskkernel.runtime.executor import Deferred, defer

PARTS = "shapes", "orders", "values"


def flatten(levels: Levels) -> tuple[np.ndarray, ...]:
    """Each array's shape (-1 columns for a vector), the nodes' orders, and all their other arrays."""
    nodes = [node for level in levels for node in level]
    shapes = np.array([[(*array.shape, -1)[:2] for array in node] for node in nodes], np.int64)
    orders = np.concatenate([node.order for node in nodes])
    return shapes, orders, np.concatenate([array.ravel() for node in nodes for array in node[1:]])


def unflatten(
    kind: type[Node | Elimination], shapes: np.ndarray, orders: np.ndarray, values: np.ndarray
) -> Subtree:
    nodes, sizes = [], np.abs(shapes.prod(axis=2))
    arrays = iter(np.split(values, np.cumsum(sizes[:, 1:])))
    for order, own in zip(np.split(orders, np.cumsum(sizes[:-1, 0])), shapes.tolist(), strict=True):
        rest = [next(arrays).reshape([n for n in shape if n >= 0]) for shape in own[1:]]
        nodes.append(kind(order, *rest))
    levels = []
    while nodes:
        width = (len(nodes) + 1) // 2
        levels.append(nodes[:width])
        nodes = nodes[width:]
    return Subtree(levels)


def kept_or_spilled(subtree: Subtree, allowance: float, spill: Spill) -> Subtree | Deferred:
    """The subtree itself if it is within ``allowance`` bytes, or else a block that reads it."""
    if subtree.nbytes <= allowance:
        return subtree
    name = f"subtree-{uuid.uuid4().hex}"
    arrays = zip(PARTS, flatten(subtree.levels), strict=True)
    parts = [spill.put(f"{name}-{part}", array) for part, array in arrays]
    return defer(unflatten, type(subtree.levels[0][0]), *parts)
