"""Fingerprints, by which stores, checkpoints and repeated rows are known."""

import hashlib

import numpy as np

from daskkernel.io.rows import MOST_FEATURES
from daskkernel.native.arrays import to_host
from daskkernel.native.jit import compiled, inlined
from daskkernel.native.types import Floats, Indices, Matrix
from daskkernel.runtime.blocks import RowBlocks


@inlined
def _mix(word: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser: each output bit depends on every input bit."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inlined
def _term(place: int, value: float) -> np.uint64:
    """Zero for a zero, which sparse rows leave out."""
    return _mix(_mix(np.uint64(place)) ^ np.float64(value).view(np.uint64)) * np.uint64(value != 0)


@compiled
def _dense_sums(block: Floats, first_row: int, row_step: int, sums: np.ndarray) -> None:
    for row in range(len(sums)):
        total = np.uint64(0)
        for column in range(block.shape[1]):
            total += _term((first_row + row) * row_step + column, block[row, column])
        sums[row] = total


@compiled
def _sparse_sums(
    values: Floats, columns: Indices, starts: Indices, first: int, row_step: int, sums: np.ndarray
) -> None:
    for row in range(len(sums)):
        total = np.uint64(0)
        for k in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total += _term((first + row) * row_step + columns[k], values[k])
        sums[row] = total


def row_keys(block: Matrix, first_row: int = 0, row_step: int = 0) -> np.ndarray:
    """A hash of each row, dense or sparse alike. With a ``row_step``, of its position too."""
    block, sums = to_host(block), np.empty(block.shape[0], np.uint64)
    if isinstance(block, np.ndarray):
        _dense_sums(block, first_row, row_step, sums)
    else:
        _sparse_sums(block.data, block.indices, block.indptr, first_row, row_step, sums)
    return sums


def _block_hash(block: Matrix, first_row: int) -> int:
    return int(row_keys(block, first_row, MOST_FEATURES).sum())


def rows_hash(rows: RowBlocks) -> str:
    """A hash of the values and their places, the same however the rows are cut into blocks."""
    calls = [(block, part.start) for block, part in zip(rows.blocks, rows.slices, strict=True)]
    return f"{len(rows)}-{sum(rows.executor.map('hash-rows', _block_hash, calls)) % 2**64:x}"


def fingerprint(*parts: object) -> str:
    """A hash of arrays (their bytes, shapes and dtypes) and of plain values."""
    digest = hashlib.blake2b(digest_size=12)
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part).encode() + b"\0")
    return digest.hexdigest()
