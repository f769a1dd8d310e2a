"""Which rows are equal. Hashes propose that, and the rows' values confirm it."""

import math

import numpy as np

from daskkernel.matrix.hashing import row_keys
from daskkernel.native.arrays import to_host
from daskkernel.native.threads import slices
from daskkernel.native.types import Indices, Mask, Matrix
from daskkernel.runtime.blocks import RowBlocks

LEAST_ROWS = 1000  # fewer are quick to fit and to evaluate, whatever they are
# Times the root of the rows' number. If every row is there twice, such a sample has 32 repeats.
_SAMPLE, _LEAST_FOUND = 8, 3


def _keys(rows: RowBlocks) -> np.ndarray:
    return np.concatenate(rows.executor.map("hash-rows", row_keys, [(b,) for b in rows.blocks]))


def _first_with_key(keys: np.ndarray) -> Indices:
    """By pandas' hash table, which numbers the keys as they first appear."""
    import pandas as pd

    groups = pd.factorize(keys)[0]
    return np.flatnonzero(np.diff(np.maximum.accumulate(groups), prepend=-1))[groups]


def _differ(block: Matrix, originals: Matrix, places: Indices) -> Mask:
    return np.asarray((to_host(block) != to_host(originals)[places]).sum(axis=1)).ravel() > 0


def first_copies(rows: RowBlocks, room: float) -> Indices | None:
    """For each row, an equal one that stands for its copies. None if a sample has hardly any.

    A task holds about ``room`` bytes.
    """
    size = len(rows)
    if size < LEAST_ROWS:
        return None
    sample = np.unique(np.random.default_rng(0).integers(size, size=int(_SAMPLE * math.sqrt(size))))
    if len(sample) - len(np.unique(_keys(rows.take(sample)))) < _LEAST_FOUND:
        return None
    first, most = _first_with_key(_keys(rows)), max(1, int(room / 4 / rows.row_bytes))
    later = first != np.arange(size)
    originals = np.flatnonzero(np.bincount(first[later]))
    for part in slices(len(originals), most):
        own = originals[part]
        copies = np.flatnonzero(later & (own[0] <= first) & (first <= own[-1]))
        taken, shared = rows.take(copies).cut(most), rows.take(own).joined()
        places = own.searchsorted(first[copies])
        calls = [(b, shared, places[p]) for b, p in zip(taken.blocks, taken.slices, strict=True)]
        collided = copies[np.concatenate(rows.executor.map("compare-rows", _differ, calls))]
        first[collided], later[collided] = collided, False
    return first
