"""The one way in: any matrix or frame becomes checked blocks of rows on the workers.

A Dask input's graph is computed once, together with its labels and weights, and its rows never
pass through the client. Rows beyond the budget go to Zarr, and are read again at each use.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeAlias, cast

import numpy as np
import scipy.sparse as sp
from dask.delayed import Delayed, delayed

from daskkernel.io.rows import (
    Rows,
    RowsLike,
    as_block,
    block_bytes,
    check_shape,
    float_dtype,
    is_lazy,
)
from daskkernel.io.workspace import Spill, Workspace
from daskkernel.native.arrays import to_host
from daskkernel.native.threads import even_slices
from daskkernel.native.types import Matrix
from daskkernel.runtime.blocks import RowBlocks, join_rows, take_rows
from daskkernel.runtime.executor import Block, Executor, defer
from daskkernel.runtime.memory import Budget

Vectors: TypeAlias = Sequence[RowsLike | None]  # labels or weights, lazy or not

_LEAST_BLOCK_ROWS = 1500  # fewer rows are not worth a second task
_MOST_BLOCK_BYTES = 256e6
_RAW_SHARE = 0.6  # of the budget for rows; the rest is for their packed form


def _block_bytes(budget: Budget) -> float:
    """A task holds a block, its copy in transit, and what it makes from it."""
    return min(budget.task / 3, _MOST_BLOCK_BYTES)


def _cuts(size: int, nbytes: float, budget: Budget, slots: int) -> list[slice]:
    """Equal blocks, the same number for each thread."""
    fewest = math.ceil(nbytes / _block_bytes(budget))
    count = math.ceil(fewest / slots) * slots
    return even_slices(size, max(1, min(size, max(fewest, min(count, size // _LEAST_BLOCK_ROWS)))))


Admitted: TypeAlias = tuple[Sequence[Block[Matrix]], list[tuple[int, int, bool]]]


def _admit(
    chunk: Rows, features: int, number: int, allowance: float, most: float, spill: Spill
) -> Admitted:
    """One chunk as checked pieces, with the rows, bytes and residence of each."""
    block = as_block(chunk, features, place=f" of chunk {number}")
    size, nbytes = block.shape[0], block_bytes(block)
    if size == 0:
        return [], []
    if nbytes <= allowance:
        return [block], [(size, nbytes, True)]
    parts = even_slices(size, min(size, math.ceil(nbytes / most)))
    pieces = [spill.put(f"rows-{number}-{part.start}", block[part]) for part in parts]
    return pieces, [(part.stop - part.start, nbytes // len(parts), False) for part in parts]


def _piece(admitted: Admitted, position: int) -> Block[Matrix]:
    return admitted[0][position]


def _chunks(data: Any) -> list[Delayed]:
    """Optimising each input by itself would compute what they share once for each."""
    if hasattr(data, "rechunk") and data.ndim == 2 and data.numblocks[1] > 1:
        data = data.rechunk({1: -1})
    chunks = data.to_delayed(optimize_graph=False)
    return chunks if isinstance(chunks, list) else chunks.ravel().tolist()


def _join_vector(chunks: list[Rows]) -> Rows:
    filled = [chunk for chunk in chunks if chunk.shape[0]] or chunks[:1]
    if hasattr(filled[0], "iloc"):
        import pandas as pd

        return pd.concat(filled)
    return join_rows(*map(to_host, filled))


def _compute(executor: Executor, admitted: list[Delayed], vectors: Vectors) -> tuple[list, ...]:
    """The admitted chunks as blocks, what they are like, and the vectors in memory."""
    groups = [_chunks(vector) if is_lazy(vector) else [] for vector in vectors]
    returned = [chunk[1] for chunk in admitted] + [chunk for group in groups for chunk in group]
    blocks, values = executor.compute(admitted, returned) if returned else ([], [])
    rest = iter(values[len(admitted) :])
    joined = [
        _join_vector([next(rest) for _ in group]) if group else vector
        for vector, group in zip(vectors, groups, strict=True)
    ]
    return blocks, values[: len(admitted)], joined


def compute_vectors(vectors: Vectors, executor: Executor) -> list[Any]:
    """Bring the lazy ones into memory, from one graph."""
    return _compute(executor, [], vectors)[2]


def _regroup(pieces: RowBlocks, budget: Budget) -> RowBlocks:
    cuts = _cuts(len(pieces), pieces.nbytes, budget, pieces.executor.slots)
    if not pieces.held:  # a piece on disk is read whole, so none is cut
        starts = np.array([part.start for part in pieces.slices])
        edges = np.unique(starts[np.searchsorted(starts, [cut.start for cut in cuts], "right") - 1])
        cuts = [slice(*ends) for ends in pairwise([*edges.tolist(), len(pieces)])]
    blocks, sizes = map(pieces.section, cuts), [cut.stop - cut.start for cut in cuts]
    rows = replace(pieces, blocks=list(blocks), sizes=sizes)
    return rows.hold("join-rows") if pieces.held else rows


def from_dask(
    X: Rows, vectors: Vectors, executor: Executor, budget: Budget, workspace: Workspace
) -> tuple[RowBlocks, list[Any]]:
    features, chunks = check_shape(X), _chunks(X)
    allowance = _RAW_SHARE * budget.rows / len(chunks)
    if hasattr(X, "chunks") and X.size * 8 <= _RAW_SHARE * budget.rows:
        allowance = math.inf
    options = allowance, _block_bytes(budget), workspace.spill()
    admit = delayed(_admit, name="check-rows", pure=False)
    admitted = [admit(chunk, features, number, *options) for number, chunk in enumerate(chunks)]
    blocks, described, vectors = _compute(executor, admitted, vectors)
    pieces = [
        defer(_piece, block, k)
        for block, one in zip(blocks, described, strict=True)
        for k in range(len(one))
    ]
    _require_rows(len(pieces))
    sizes, nbytes, held = zip(*(piece for one in described for piece in one), strict=True)
    rows = RowBlocks(executor, pieces, list(sizes), sum(nbytes) / sum(sizes), all(held))
    return _regroup(rows, budget), list(vectors)


def from_memory(X: Rows, executor: Executor, budget: Budget, workspace: Workspace) -> RowBlocks:
    features = check_shape(X)
    _require_rows(X.shape[0])
    X = cast(sp.spmatrix, X).tocsr() if sp.issparse(X) else X
    source = getattr(X, "iloc", X)
    nbytes = block_bytes(X) if source is X else X.size * 8
    cuts = _cuts(X.shape[0], nbytes, budget, executor.slots)
    fits = nbytes <= _RAW_SHARE * budget.rows

    sizes = [cut.stop - cut.start for cut in cuts]
    if not executor.remote:  # tasks read the caller's own array, so nothing is sent or spilled
        parts: list[Block[Rows]] = [defer(take_rows, source, cut) for cut in cuts]
        in_place = isinstance(X, np.ndarray) and X.dtype == float_dtype(X.dtype)
        fits |= in_place and X.flags.c_contiguous
    elif fits:
        parts = executor.place([source[cut] for cut in cuts])
    else:
        put = workspace.spill().put
        spilled = (put(f"rows-{c.start}", as_block(source[c], features, c.start)) for c in cuts)
        return RowBlocks(executor, list(spilled), sizes, nbytes / X.shape[0], held=False)
    checked = (defer(as_block, p, features, c.start) for p, c in zip(parts, cuts, strict=True))
    rows = RowBlocks(executor, list(checked), sizes, nbytes / X.shape[0], held=False)
    return rows.hold("check-rows") if fits else rows


def _require_rows(count: int) -> None:
    if count == 0:
        raise ValueError("X has no rows (0 samples); at least one is needed.")
