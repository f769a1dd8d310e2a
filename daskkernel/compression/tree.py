"""A balanced cluster tree over rows in blocks.

Each node is halved at the median of its rows' positions along its main direction. Cutting by rank
keeps the halves equal whatever duplicates, clumps or outliers there are. The client sees a small
sample of each node, and one number for each row.
"""

import numpy as np
import scipy.sparse as sp

from daskkernel.matrix.moments import used_columns
from daskkernel.native.arrays import densified
from daskkernel.native.sampling import spread_sample
from daskkernel.native.threads import parallel_map
from daskkernel.native.types import Floats, Matrix
from daskkernel.runtime.blocks import RowBlocks, take_rows

_SAMPLE_ROWS, _SAMPLE_COPIES = 128, 8
_AT_ONCE = 16  # directions; one product with them all beats gathering each node's rows
_FEW_FEATURES = 8  # up to here cuts follow an axis, which keeps bounding boxes tight


def depth_for(size: int, leaf_size: float) -> int:
    """The least depth at which no leaf has over ``leaf_size`` rows."""
    return min((int(np.ceil(size / leaf_size)) - 1).bit_length(), size.bit_length() - 1)


def _direction(sample: Matrix, scale: Floats | float) -> Matrix:
    """Of shape (features, 1), and sparse if the sample is."""
    if not sp.issparse(sample):
        sample = (sample - np.median(sample, axis=0)) / scale
        if sample.shape[1] <= _FEW_FEATURES:
            spread = np.quantile(np.abs(sample), 0.8, axis=0) + 1e-3 * np.abs(sample).mean(axis=0)
            return np.eye(sample.shape[1])[:, [spread.argmax()]]
        # Rows of equal length, so that no outlier decides.
        sample = sample / (np.linalg.norm(sample, axis=1, keepdims=True) + 1e-300)
    gram = densified(sample @ sample.T)
    centred = gram - gram.mean(axis=0) - gram.mean(axis=1)[:, None] + gram.mean()
    mix = np.linalg.eigh(centred)[1][:, -1:]
    if sp.issparse(sample):
        return sample.T @ sp.csr_matrix(mix)
    return sample.T @ mix / np.reshape(scale, (-1, 1))


def _positions(block: Matrix, nodes: np.ndarray, directions: list[Matrix]) -> np.ndarray:
    if isinstance(block, np.ndarray) and len(directions) <= min(_AT_ONCE, block.shape[1]):
        return (block @ np.hstack(directions))[np.arange(len(nodes)), nodes]
    out = np.empty(len(nodes))
    order = np.argsort(nodes, kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(nodes))[:-1])
    for rows, direction in zip(groups, directions, strict=False):
        out[rows] = densified(take_rows(block, rows) @ direction)[:, 0]
    return out


def _halve(
    rows: RowBlocks, groups: list[np.ndarray], scale: Floats | float, room: float
) -> list[np.ndarray]:
    nodes = np.empty(len(rows), np.int32)
    for number, group in enumerate(groups):
        nodes[group] = number
    each = int(np.clip(room / _SAMPLE_COPIES / (1 + rows.row_bytes) / len(groups), 2, _SAMPLE_ROWS))
    sampled = np.sort(np.concatenate([g[spread_sample(len(g), each)] for g in groups]))
    sample = rows.take(sampled).fetch()
    directions = parallel_map(
        lambda k: _direction(sample[nodes[sampled] == k], scale), range(len(groups))
    )
    calls = [(b, nodes[part], directions) for b, part in zip(rows.blocks, rows.slices, strict=True)]
    positions = np.concatenate(rows.executor.map("cluster-rows", _positions, calls))
    halves = []
    for group in groups:
        order = np.argpartition(positions[group], len(group) // 2)
        halves += [group[np.sort(half)] for half in np.split(order, [len(group) // 2])]
    return halves


def cluster_rows(
    rows: RowBlocks, depth: int, scale: np.ndarray | None = None, room: float = np.inf
) -> list[np.ndarray]:
    """The increasing positions in each of the ``2**depth`` leaves, from left to right."""
    groups = [np.arange(len(rows))]
    if depth and sp.issparse(rows.take(slice(0, 1)).fetch()):
        rows = used_columns(rows)[1]  # a direction has an entry for each column
    for _ in range(depth):
        groups = _halve(rows, groups, 1.0 if scale is None else scale, room)
    return groups
