"""Factoring ``H + shift I`` by recursive skeletonization, from the leaves up."""

import numpy as np

from daskkernel.compression.hss.flat import kept_or_spilled
from daskkernel.compression.hss.nodes import Elimination, Levels, Node, Subtree, pairs, unzip
from daskkernel.io.workspace import Spill
from daskkernel.native.lapack import signed_root
from daskkernel.native.threads import interruptible, matmul, parallel_map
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


def _eliminate_parent(
    step: tuple[Node, tuple[np.ndarray, np.ndarray]],
) -> tuple[Elimination, np.ndarray]:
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
    subtree: Subtree, shift: float, allowance: float, spill: Spill
) -> tuple[Subtree | Deferred, tuple[np.ndarray, bool]]:
    leaves, *upper = subtree.levels
    eliminations, complements = unzip(
        _eliminate(leaf, leaf.block + shift * np.eye(len(leaf.block)))
        for leaf in interruptible(leaves)
    )
    factored, complement = factor_levels(upper, complements)
    levels = [eliminations, *factored]
    return kept_or_spilled(Subtree(levels), allowance, spill), (complement, is_definite(levels))
