"""The nodes of an HSS matrix and of its factorization, and the two passes over a tree of them.

A leaf's active rows are its own; another node's are its children's skeletons. Towards everything
outside a node, its active rows are combinations of a few of them, its skeleton:
``K[outside, redundant] ~ K[outside, skeleton] @ transfer``. That makes the bases nested.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np


def _interpolate(order: np.ndarray, skeleton: np.ndarray, redundant: np.ndarray) -> np.ndarray:
    out = np.empty((len(order), *skeleton.shape[1:]))
    out[order] = np.concatenate([skeleton, redundant])
    return out


class Node(NamedTuple):
    order: np.ndarray  # of the active rows, skeleton first
    transfer: np.ndarray  # (skeleton, redundant)
    block: np.ndarray  # a leaf's own entries, or those between the two children's skeletons

    def up(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ordered, rank = vectors[self.order], len(self.transfer)
        return vectors, ordered[:rank] + self.transfer @ ordered[rank:]

    def down(self, vectors: np.ndarray, outside: np.ndarray, leaf: bool) -> np.ndarray:
        out = _interpolate(self.order, outside, self.transfer.T @ outside)
        if leaf:
            return out + self.block @ vectors
        left = len(self.block)
        out[:left] += self.block @ vectors[left:]
        out[left:] += self.block.T @ vectors[:left]
        return out


class Elimination(NamedTuple):
    """A node's redundant rows, decoupled from the outside by ``transfer`` and then eliminated."""

    order: np.ndarray
    transfer: np.ndarray
    root: np.ndarray  # the inverse of their block is root @ diag(signs) @ root.T
    signs: np.ndarray
    coupling: np.ndarray  # their entries against the skeleton, times root

    def up(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ordered, rank = vectors[self.order], len(self.transfer)
        reduced = self.root.T @ (ordered[rank:] - self.transfer.T @ ordered[:rank])
        return reduced, ordered[:rank] - self.coupling @ (self.signs * reduced.T).T

    def down(self, reduced: np.ndarray, skeleton: np.ndarray, leaf: bool) -> np.ndarray:
        redundant = self.root @ (self.signs * (reduced - self.coupling.T @ skeleton).T).T
        return _interpolate(self.order, skeleton - self.transfer @ redundant, redundant)


A = TypeVar("A")
B = TypeVar("B")
Carries = list[list[tuple[np.ndarray, int]]]  # what each node keeps, and its left child's rank
Levels = list[list[Any]]  # of nodes, from the bottom up


def pairs(items: list[A]) -> list[tuple[A, A]]:
    return list(zip(items[::2], items[1::2], strict=True))


def unzip(results: Iterable[tuple[A, B]]) -> tuple[list[A], list[B]]:
    firsts, seconds = zip(*results, strict=True)
    return list(firsts), list(seconds)


def ascend(levels: Levels, vectors: list[np.ndarray]) -> tuple[Carries, np.ndarray]:
    """From the vectors of the nodes below ``levels`` to that of the top node, and what to descend by."""
    carries = []
    for level in levels:
        left_sizes = [len(left) for left in vectors[::2]]
        steps = zip(level, pairs(vectors), strict=True)
        kept, vectors = unzip(node.up(np.concatenate(pair)) for node, pair in steps)
        carries.append(list(zip(kept, left_sizes, strict=True)))
    return carries, vectors[0]


def descend(levels: Levels, carries: Carries, top: np.ndarray) -> list[np.ndarray]:
    vectors = [top]
    for level, kept in zip(reversed(levels), reversed(carries), strict=True):
        below: list[np.ndarray] = []
        for node, (carry, left), vector in zip(level, kept, vectors, strict=True):
            both = node.down(carry, vector, leaf=False)
            below += both[:left], both[left:]
        vectors = below
    return vectors


def replies(levels: Levels, messages: list[np.ndarray]) -> list[np.ndarray]:
    """Both passes over the levels above the subtrees. The root has no skeleton."""
    return descend(levels, *ascend(levels, messages))


class Subtree(NamedTuple):
    """What one worker owns. Only its top node's skeleton is seen from outside."""

    levels: Levels

    @property
    def size(self) -> int:
        return sum(len(leaf.order) for leaf in self.levels[0])

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for level in self.levels for node in level for array in node)

    def __sizeof__(self) -> int:
        return self.nbytes

    def up(self, right: np.ndarray) -> tuple[tuple[list[np.ndarray], Carries], np.ndarray]:
        leaves, *upper = self.levels
        spans = pairwise(np.cumsum([0, *(len(leaf.order) for leaf in leaves)]).tolist())
        steps = zip(leaves, spans, strict=True)
        kept, vectors = unzip(leaf.up(right[start:stop]) for leaf, (start, stop) in steps)
        carries, message = ascend(upper, vectors)
        return (kept, carries), message

    def down(self, carry: tuple[list[np.ndarray], Carries], reply: np.ndarray) -> np.ndarray:
        leaves, *upper = self.levels
        steps = zip(leaves, carry[0], descend(upper, carry[1], reply), strict=True)
        return np.concatenate([leaf.down(kept, vector, leaf=True) for leaf, kept, vector in steps])
