"""What is measured about the rows before a kernel is fixed and its tile is chosen."""

import hashlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp

from daskkernel.io.rows import MOST_FEATURES, block_bytes
from daskkernel.kernels.planning import Outline
from daskkernel.native.arrays import on_device, to_host
from daskkernel.native.jit import compiled, inlined
from daskkernel.native.threads import slices
from daskkernel.runtime.blocks import RowBlocks, join_rows, take_rows

_SAMPLE_ROWS = 255
_SAMPLE_BYTES = 2e6
_WAVE_BYTES = 16e6  # of the blocks' statistics, that are merged at once

Result = TypeVar("Result")


class Moments(NamedTuple):
    weight: float
    mean: Any
    variance: Any


def spread_sample(size: int, count: int) -> np.ndarray:
    """Up to ``count`` increasing positions, evenly spread but in step with no period of the data."""
    if size <= count:
        return np.arange(size)
    steps = np.arange(count)
    edges = np.arange(count + 1) * size // count
    return edges[:-1] + (steps * 0.6180339887498949 % 1 * np.diff(edges)).astype(np.intp)


def merge(parts: list[Moments]) -> Moments:
    """Equal means stay exactly equal, so constant data has exactly no variance."""
    parts = [part for part in parts if part.weight > 0]
    weight = sum(part.weight for part in parts)
    first = parts[0].mean
    mean = first + sum(part.weight * (part.mean - first) for part in parts) / weight
    squares = sum(part.weight * (part.variance + (part.mean - mean) ** 2) for part in parts)
    return Moments(weight, mean, squares / weight)


@compiled
def _dense_sums(block: Any, weights: Any, origin: Any) -> Any:
    first, second = np.zeros(len(origin)), np.zeros(len(origin))
    for i in range(len(block)):
        for k in range(len(origin)):
            difference = block[i, k] - origin[k]
            first[k] += weights[i] * difference
            second[k] += weights[i] * difference * difference
    return first, second


@compiled
def _dense_range(block: Any) -> Any:
    low, high = np.full(block.shape[1], np.inf), np.full(block.shape[1], -np.inf)
    for i in range(len(block)):
        for k in range(block.shape[1]):
            value = block[i, k]
            low[k] = value if value < low[k] else low[k]
            high[k] = value if value > high[k] else high[k]
    return low, high


def _sparse_moments(block: Any, weights: np.ndarray, by_column: bool) -> Moments:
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


def _block_moments(block: Any, weights: np.ndarray | None, by_column: bool) -> Moments:
    weights = np.ones(block.shape[0]) if weights is None else weights
    total = float(weights.sum())
    if total == 0:
        return Moments(0.0, 0.0, 0.0)
    if sp.issparse(block):
        return _sparse_moments(block, weights, by_column)
    origin = block[np.argmax(weights > 0)].astype(np.float64)
    first, second = _dense_sums(block, weights, origin)
    columns = Moments(
        total, origin + first / total, np.maximum(second / total - (first / total) ** 2, 0)
    )
    return columns if by_column else pooled(columns)


def pooled(columns: Moments) -> Moments:
    """The moments of all entries, as those of one column."""
    shift = columns.mean - columns.mean[0]
    variance = np.mean(columns.variance) + np.var(shift)
    return Moments(columns.weight, columns.mean[:1] + shift.mean(), np.array([variance]))


def _in_waves(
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
        for wave in _in_waves(rows, "column-moments", _block_moments, calls, columns or 1):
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


def _sample_and_range(block: Any, sampled: np.ndarray) -> tuple[Any, Any, Any]:
    if sp.issparse(block):
        return block[sampled], block.data.min(initial=0), block.data.max(initial=0)
    if on_device(block):
        return tuple(map(to_host, (block[sampled], block.min(axis=0), block.max(axis=0))))
    return take_rows(block, sampled), *_dense_range(block)


def _sampled(size: int, row_bytes: float) -> np.ndarray:
    return spread_sample(size, int(min(max(_SAMPLE_BYTES / row_bytes, 3), _SAMPLE_ROWS)))


def block_outline(block: Any) -> Outline:
    size = block.shape[0]
    return Outline(size, *_sample_and_range(block, _sampled(size, block_bytes(block) / size)))


def outline(rows: RowBlocks) -> Outline:
    sampled = _sampled(len(rows), rows.row_bytes)
    calls = [
        (block, sampled[(part.start <= sampled) & (sampled < part.stop)] - part.start)
        for block, part in zip(rows.blocks, rows.slices, strict=True)
    ]
    samples, low, high = [], np.inf, -np.inf
    for wave in _in_waves(rows, "outline-rows", _sample_and_range, calls, 1 + rows.row_bytes / 4):
        for sample, least, most in wave:
            samples.append(sample)
            low, high = np.minimum(low, least), np.maximum(high, most)
    return Outline(len(rows), join_rows(*samples), low, high)


@inlined
def _mix(word: Any) -> Any:
    """The SplitMix64 finaliser: each output bit depends on every input bit."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@compiled
def _entries_hash(values: Any, columns: Any, starts: Any, first_row: int) -> Any:
    """A sum over the non-zero entries. Dense rows have no ``columns``."""
    total = np.uint64(0)
    for row in range(len(starts) - 1):
        for k in range(starts[row], starts[row + 1]):
            place = (first_row + row) * MOST_FEATURES + (
                columns[k] if len(columns) else k - starts[row]
            )
            if values[k]:
                total += _mix(_mix(np.uint64(place)) ^ np.float64(values[k]).view(np.uint64))
    return total


def _block_hash(block: Any, first_row: int) -> int:
    if sp.issparse(block):
        return int(_entries_hash(block.data, block.indices, block.indptr, first_row))
    starts = np.arange(len(block) + 1) * block.shape[1]
    return int(_entries_hash(block.ravel(), np.zeros(0, np.int32), starts, first_row))


def rows_hash(rows: RowBlocks) -> str:
    """A hash of the values and their places, the same however the rows are cut into blocks."""
    calls = [(block, part.start) for block, part in zip(rows.blocks, rows.slices, strict=True)]
    return f"{len(rows)}-{sum(rows.executor.map('hash-rows', _block_hash, calls)) % 2**64:x}"


def fingerprint(*parts: Any) -> str:
    """A hash of arrays (their bytes, shapes and dtypes) and of plain values."""
    digest = hashlib.blake2b(digest_size=12)
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part).encode() + b"\0")
    return digest.hexdigest()
