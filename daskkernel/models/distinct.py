"""An expansion with one term for all the copies of a row."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from daskkernel.io.rows import block_bytes
from daskkernel.matrix.repeats import first_copies
from daskkernel.models.expansion import Expansion
from daskkernel.models.voting import PairExpansion
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.runtime.executor import Executor

_LEFT = 0.7  # share of the terms, under which the distinct rows are worth their own copy
_ROOM = 16e6  # bytes of rows that are compared at once


def distinct_terms(expansion: Expansion) -> Expansion:
    """Or else the expansion itself. One of pairs keeps a term for each class that a row has."""
    rows, size = expansion.rows, len(expansion.weights)
    first = first_copies(RowBlocks(Executor(1), [rows], [size], block_bytes(rows) / size), _ROOM)
    if first is None:
        return expansion
    sizes = expansion.sizes if isinstance(expansion, PairExpansion) else np.array([size])
    classes = np.repeat(np.arange(len(sizes)), sizes)
    keys, term = np.unique(classes * size + first, return_inverse=True)
    if len(keys) > _LEFT * size:
        return expansion
    weights = sp.csr_matrix((np.ones(size), (term, np.arange(size)))) @ expansion.weights
    if isinstance(expansion, PairExpansion):
        expansion = replace(expansion, sizes=np.bincount(keys // size, minlength=len(sizes)))
    return replace(expansion, rows=rows[keys % size], weights=weights)
