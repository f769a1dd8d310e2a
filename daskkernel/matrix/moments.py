"""The means and variances of the columns, from which a kernel takes its scaling and gamma."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from daskkernel.native.jit import compiled
from daskkernel.native.threads import slices
from daskkernel.native.types import Floats, Matrix
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.runtime.executor import Result

_WAVE_BYTES = 16e6  # of the blocks' statistics, that are merged at once


class Moments(NamedTuple):
    weight: float
    mean: Any
    variance: Any


def merge(parts: list[Moments]) -> Moments:
    """Equal means stay exactly equal, so constant data has exactly no variance."""
    parts = [part for part in parts if part.weight > 0]
    weight = sum(part.weight for part in parts)
    first = parts[0].mean
    mean = first + sum(part.weight * (part.mean - first) for part in parts) / weight
    squares = sum(part.weight * (part.variance + (part.mean - mean) ** 2) for part in parts)
    return Moments(weight, mean, squares / weight)


@compiled
def _dense_sums(block: Floats, weights: Floats, origin: Floats) -> tuple[Floats, Floats]:
    first, second = np.zeros(len(origin)), np.zeros(len(origin))
    for i in range(len(block)):
        for k in range(len(origin)):
            difference = block[i, k] - origin[k]
            first[k] += weights[i] * difference
            second[k] += weights[i] * difference * difference
    return first, second


def _sparse_moments(block: sp.csr_matrix, weights: np.ndarray, by_column: bool) -> Moments:
    """Each column's moments, or else those of all entries as one column."""
    width, total = block.shape[1], weights.sum()
    columns = block.indices if by_column else np.zeros(block.nnz, np.intp)
    count, cells = (width, total) if by_column else (1, total * width)
    entry_weights = np.repeat(weights, np.diff(block.indptr))
    origin = np.zeros(count)
    origin[columns] = block.data
    zeros = cells - np.bincount(columns, entry_weights, count)
    zeros[zeros < 1e-12 * cells] = 0
    shifted = np.bincount(columns, entry_weights * (block.data - origin[columns]), count)
    mean = origin + (shifted - zeros * origin) / cells
    squares = np.bincount(columns, entry_weights * (block.data - mean[columns]) ** 2, count)
    return Moments(total, mean, (squares + zeros * mean**2) / cells)


def _block_moments(block: Matrix, weights: np.ndarray | None, by_column: bool) -> Moments:
    weights = np.ones(block.shape[0]) if weights is None else weights
    total = float(weights.sum())
    if total == 0:
        return Moments(0.0, 0.0, 0.0)
    if sp.issparse(block):
        return _sparse_moments(block, weights, by_column)
    origin = block[np.argmax(weights > 0)].astype(np.float64)
    first, second = _dense_sums(block, weights, origin)
    shift = first / total
    columns = Moments(total, origin + shift, np.maximum(second / total - shift**2, 0))
    return columns if by_column else pooled(columns)


def pooled(columns: Moments) -> Moments:
    """The moments of all entries, as those of one column."""
    shift = columns.mean - columns.mean[0]
    variance = np.mean(columns.variance) + np.var(shift)
    return Moments(columns.weight, columns.mean[:1] + shift.mean(), np.array([variance]))


def in_waves(
    rows: RowBlocks, name: str, function: Callable[..., Result], calls: list[tuple], columns: float
) -> Iterator[list[Result]]:
    """For results that have two numbers for each of that many columns."""
    step = max(rows.executor.slots, int(_WAVE_BYTES / 16 / columns))
    return (rows.executor.map(name, function, calls[wave]) for wave in slices(len(calls), step))


def moments(rows: RowBlocks, weights: np.ndarray | None, columns: int | None) -> Moments:
    """The weighted mean and variance of each of the ``columns``, or of all entries together."""
    calls = [
        (block, None if weights is None else weights[part], columns is not None)
        for block, part in zip(rows.blocks, rows.slices, strict=True)
    ]
    merged = Moments(0.0, 0.0, 0.0)
    with np.errstate(over="ignore", invalid="ignore"):
        for wave in in_waves(rows, "column-moments", _block_moments, calls, columns or 1):
            if any(part.weight for part in wave):
                merged = merge([merged, *wave])
    if not np.isfinite(merged.variance).all():
        raise ValueError("The variance of X overflows. Scale its values down.")
    return merged


def _columns_in(block: sp.csr_matrix) -> np.ndarray:
    return np.union1d(block.indices, [0])


def _on_columns(columns: np.ndarray, block: sp.csr_matrix) -> sp.csr_matrix:
    parts = block.data, columns.searchsorted(block.indices), block.indptr
    return sp.csr_matrix(parts, shape=(block.shape[0], len(columns)))


def used_columns(rows: RowBlocks) -> tuple[np.ndarray, RowBlocks]:
    """The columns in which sparse rows have entries, and the rows without the others."""
    rows = rows.each(sp.csr_matrix)
    found = rows.executor.map("used-columns", _columns_in, [(block,) for block in rows.blocks])
    columns = np.unique(np.concatenate(found))
    return columns, rows.each(partial(_on_columns, columns))
