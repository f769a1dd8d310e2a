"""Factoring ``H + shift I`` by recursive skeletonization, from the leaves up."""

import numpy as np

from daskkernel.compression.hss.flat import kept_or_spilled
from daskkernel.compression.hss.nodes import Elimination, Levels, Node, Subtree, pairs, unzip
from daskkernel.io.workspace import Spill
from daskkernel.native.lapack import signed_root
from daskkernel.native.threads import interruptible, matmul, parallel_map
from daskkernel.native.types import Floats
from daskkernel.runtime.executor import Deferred


def _eliminate(node: Node, matrix: np.ndarray) -> tuple[Elimination, np.ndarray]:
    """From the matrix on a node's active rows to the Schur complement on its skeleton."""
    rank, transfer = len(node.transfer), node.transfer
    matrix = matrix.take(node.order, axis=0).take(node.order, axis=1)
    own, cross = matrix[:rank, :rank], matrix[:rank, rank:]
    decoupled = cross - matmul(own, transfer)
    correction = matmul(transfer.T, (cross + decoupled) / 2)
    root, signs = signed_root(matrix[rank:, rank:] - correction - correction.T)
    coupling = matmul(decoupled, root)
    signed = coupling if (signs > 0).all() else coupling * signs
    return Elimination(node.order, transfer, root, signs, coupling), own - signed @ coupling.T


def _eliminate_parent(step: tuple[Node, tuple[Floats, Floats]]) -> tuple[Elimination, Floats]:
    node, (left, right) = step
    return _eliminate(node, np.block([[left, node.block], [node.block.T, right]]))


def factor_levels(levels: Levels, complements: list[np.ndarray]) -> tuple[Levels, np.ndarray]:
    """Given the Schur complements of the nodes below ``levels``; also gives the top node's."""
    factored = []
    for level in interruptible(levels):
        results = parallel_map(_eliminate_parent, list(zip(level, pairs(complements), strict=True)))
        eliminations, complements = unzip(results)
        factored.append(eliminations)
    return factored, complements[0]


def is_definite(levels: Levels) -> bool:
    """By Sylvester's law, the signs are those of the eigenvalues."""
    return all((node.signs > 0).all() for level in levels for node in level)


def factor_subtree(
    subtree: Subtree, shift: Floats | float, allowance: float, spill: Spill
) -> tuple[Subtree | Deferred, tuple[np.ndarray, bool]]:
    """``shift`` may have an entry for each row."""
    leaves, *upper = subtree.levels
    ends = np.cumsum([len(leaf.block) for leaf in leaves[:-1]], dtype=np.intp)
    shifts = np.split(np.broadcast_to(shift, subtree.size), ends)
    steps = interruptible(zip(leaves, shifts, strict=True))
    eliminations, complements = unzip(
        _eliminate(leaf, leaf.block + np.diag(d)) for leaf, d in steps
    )
    factored, complement = factor_levels(upper, complements)
    levels = [eliminations, *factored]
    return kept_or_spilled(Subtree(levels), allowance, spill), (complement, is_definite(levels))


def _spread(node: Elimination, inverse: Floats) -> tuple[Floats, Floats, Floats]:
    """From the inverse on a node's skeleton, ``(A, B, C)``: on its active rows it is ``A B' + C C'``."""
    rank, redundant = node.transfer.shape
    outer = node.down(np.zeros((redundant, rank)), np.eye(rank), leaf=True)
    inner = np.empty((rank + redundant, redundant))
    inner[node.order] = np.vstack([-matmul(node.transfer, node.root), node.root])
    return matmul(outer, inverse), outer, inner


def inverse_blocks(levels: Levels, top: Floats, ranks: list[int]) -> list[Floats]:
    """Of a definite matrix's inverse, the blocks on the skeletons of those ``ranks`` below ``levels``."""
    blocks = [top]
    for depth in interruptible(reversed(range(len(levels)))):
        sizes = [len(node.transfer) for node in levels[depth - 1]] if depth else ranks
        below: list[Floats] = []
        for node, inverse, left in zip(levels[depth], blocks, sizes[::2], strict=True):
            a, b, c = _spread(node, inverse)
            halves = slice(left), slice(left, None)
            below += [matmul(a[own], b[own].T) + matmul(c[own], c[own].T) for own in halves]
        blocks = below
    return blocks


def inverse_diagonal(subtree: Subtree, top: Floats) -> Floats:
    leaves, *upper = subtree.levels
    blocks = inverse_blocks(upper, top, [len(leaf.transfer) for leaf in leaves])
    spread = (_spread(*pair) for pair in interruptible(zip(leaves, blocks, strict=True)))
    return np.concatenate([np.vecdot(a, b) + np.vecdot(c, c) for a, b, c in spread])
