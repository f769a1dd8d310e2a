"""A sample of the rows and the range of each column, from which a tile is chosen."""

import numpy as np
import scipy.sparse as sp

from daskkernel.io.rows import block_bytes
from daskkernel.kernels.planning import Outline
from daskkernel.matrix.moments import in_waves
from daskkernel.native.arrays import on_device, to_host
from daskkernel.native.jit import compiled
from daskkernel.native.sampling import spread_sample
from daskkernel.native.types import Floats, Matrix
from daskkernel.runtime.blocks import RowBlocks, join_rows, take_rows

_SAMPLE_ROWS = 255
_SAMPLE_BYTES = 2e6


@compiled
def _dense_range(block: Floats) -> tuple[Floats, Floats]:
    low, high = np.full(block.shape[1], np.inf), np.full(block.shape[1], -np.inf)
    for i in range(len(block)):
        for k in range(block.shape[1]):
            value = block[i, k]
            low[k] = value if value < low[k] else low[k]
            high[k] = value if value > high[k] else high[k]
    return low, high


def _sample_and_range(block: Matrix, sampled: np.ndarray) -> tuple[Matrix, Floats, Floats]:
    if sp.issparse(block):
        return block[sampled], np.min(block.data, initial=0), np.max(block.data, initial=0)
    if on_device(block):
        return tuple(map(to_host, (block[sampled], block.min(axis=0), block.max(axis=0))))
    return take_rows(block, sampled), *_dense_range(block)


def _sampled(size: int, row_bytes: float) -> np.ndarray:
    return spread_sample(size, int(min(max(_SAMPLE_BYTES / row_bytes, 3), _SAMPLE_ROWS)))


def block_outline(block: Matrix) -> Outline:
    size = block.shape[0]
    return Outline(size, *_sample_and_range(block, _sampled(size, block_bytes(block) / size)))


def outline(rows: RowBlocks) -> Outline:
    sampled = _sampled(len(rows), rows.row_bytes)
    calls = [
        (block, sampled[(part.start <= sampled) & (sampled < part.stop)] - part.start)
        for block, part in zip(rows.blocks, rows.slices, strict=True)
    ]
    samples, low, high = [], np.array(np.inf), np.array(-np.inf)
    for wave in in_waves(rows, "outline-rows", _sample_and_range, calls, 1 + rows.row_bytes / 4):
        for sample, least, most in wave:
            samples.append(sample)
            low, high = np.minimum(low, least), np.maximum(high, most)
    return Outline(len(rows), join_rows(*samples), low, high)
