"""The exact factor of a linear or polynomial kernel, in row blocks, as the linear solvers see it."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import combinations_with_replacement

import numpy as np

from daskkernel.kernels.definition import Kernel
from daskkernel.native import costs
from daskkernel.native.arrays import densified
from daskkernel.native.jit import compiled
from daskkernel.native.threads import interruptible, parallel_map, shares, slices
from daskkernel.native.types import Floats, Indices, Matrix
from daskkernel.runtime.blocks import RowBlocks, concatenated, join_rows
from daskkernel.runtime.executor import Result, value
from daskkernel.runtime.memory import Budget


def exact_columns(kernel: Kernel, features: int) -> float:
    """Of the kernel's factor; infinite if it has none."""
    if kernel.linear:
        return features
    if not kernel.polynomial or kernel.coef0 < 0:
        return math.inf
    return math.comb(features + kernel.degree - (kernel.coef0 == 0), kernel.degree)


def _factor_rows(kernel: Kernel, rows: Matrix) -> Matrix:
    rows = kernel.standardized(rows).astype(np.float64, copy=False)
    if kernel.linear:
        return rows
    base = math.sqrt(kernel.gamma) * densified(rows).T
    if kernel.coef0:
        base = np.vstack([base, np.full(base.shape[1], math.sqrt(kernel.coef0))])
    monomials = list(combinations_with_replacement(range(len(base)), kernel.degree))
    out = np.empty((base.shape[1], len(monomials)))
    for k, factors in enumerate(monomials):
        repeats = math.prod(map(math.factorial, Counter(factors).values()))
        out[:, k] = math.sqrt(math.factorial(kernel.degree) / repeats) * base[list(factors)].prod(
            axis=0
        )
    return out


@compiled(reordering=True)
def _sparse_times(values: Floats, columns: Indices, starts: Indices, weights: Floats) -> Floats:
    out = np.empty(len(starts) - 1)
    for i in range(len(out)):
        total = weights[-1]
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            total += values[k] * weights[np.uint64(columns[k])]
        out[i] = total
    return out


def _times(block: Matrix, weights: Floats) -> Floats:
    """SciPy would copy a sparse block to cut it up for the threads."""
    if isinstance(block, np.ndarray):
        return block @ weights[:-1] + weights[-1]
    starts = [
        block.indptr[part.start : part.stop + 1] for part in shares(block.shape[0], block.nnz)
    ]
    multiply = partial(_sparse_times, block.data, block.indices, weights=weights)
    return np.concatenate(parallel_map(multiply, starts))


def _transposed(block: Matrix, vectors: Floats) -> Floats:
    return np.concatenate([(vectors.T @ block).T, vectors.sum(axis=0)[None]])


@compiled
def _sparse_gram(
    values: Floats, columns: Indices, starts: Indices, scales: Floats, gram: Floats
) -> None:
    """Adds to the upper triangle."""
    for i in np.flatnonzero(scales):
        last = np.uint64(starts[i + 1])
        for a in range(np.uint64(starts[i]), last):
            row, value = gram[columns[a]], scales[i] * values[a]
            row[-1] += value
            for b in range(a, last):
                row[np.uint64(columns[b])] += value * values[b]
        gram[-1, -1] += scales[i]


@compiled
def _scaled_rows(block: Floats, scales: Floats, out: Floats) -> int:
    """Write the rows of ``A`` that have a scale, times its root; return their number."""
    count = 0
    for i in range(len(block)):
        root = np.sqrt(scales[i])
        for k in range(block.shape[1] if root else 0):
            out[count, k] = root * block[i, k]
        out[count, -1] = root
        count += root > 0
    return count


def _gram(block: Matrix, scales: Floats, vector: Floats) -> tuple[Floats, Floats]:
    width = block.shape[1] + 1
    gram = np.zeros((width, width))
    if not isinstance(block, np.ndarray):
        block = block if block.has_sorted_indices else block.sorted_indices()
        _sparse_gram(block.data, block.indices, block.indptr, scales, gram)
        return gram + np.triu(gram, 1).T, _transposed(block, vector)
    run, total = max(512, costs.COLUMN_BYTES // (8 * width)), np.zeros(width)
    scaled = np.empty((min(run, len(block)), width))
    for rows in interruptible(slices(len(block), run)):
        used = scaled[: _scaled_rows(block[rows], scales[rows], scaled)]
        gram += used.T @ used
        total += _transposed(block[rows], vector[rows])
    return gram, total


@dataclass(frozen=True, eq=False)
class ExactFactor:
    rows: RowBlocks  # of ``F``
    width: int  # with the intercept's column
    budget: Budget

    @classmethod
    def of(cls, kernel: Kernel, rows: RowBlocks, features: int, budget: Budget) -> "ExactFactor":
        columns = int(exact_columns(kernel, features))
        sparse = kernel.linear and kernel.mean is None and 2 * rows.row_bytes < 8 * columns
        row_bytes = 2 * rows.row_bytes if sparse else 8 * columns
        rows = rows.cut(max(1, int(budget.task / 2 / row_bytes)))
        return cls(rows.each(partial(_factor_rows, kernel), row_bytes), columns + 1, budget)

    def held(self) -> "ExactFactor":
        """In memory, if it fits; or else each pass reads and makes the rows again."""
        rows = self.rows
        if rows.nbytes > self.budget.blocks / 2:
            return self
        if rows.nbytes < costs.WORTH_A_BLOCK and not rows.executor.remote:
            return replace(self, rows=rows.merged())
        return replace(self, rows=rows.hold("factor"))

    @property
    def slices(self) -> list[slice]:
        return self.rows.slices

    @property
    def slots(self) -> int:
        return self.rows.executor.slots

    def each(
        self, function: Callable[..., Result], calls: Sequence[Sequence[object]]
    ) -> list[Result]:
        rows = self.rows
        if len(rows.blocks) == 1 and rows.held and not rows.executor.remote:
            return [function(value(rows.blocks[0]), *calls[0])]
        pairs = zip(rows.blocks, calls, strict=True)
        return rows.executor.map("factor-pass", function, [(b, *call) for b, call in pairs])

    def on(
        self, blocks: list[int], function: Callable[..., Result], calls: Sequence[Sequence[object]]
    ) -> list[Result]:
        some = replace(self.rows, blocks=[self.rows.blocks[k] for k in blocks])
        return replace(self, rows=some).each(function, calls)

    def times(self, weights: Floats) -> Floats:
        return join_rows(*self.each(_times, [(weights,)] * len(self.rows.blocks)))

    def transposed(self, vectors: Floats) -> Floats:
        return reduce(np.add, self.each(_transposed, [(vectors[part],) for part in self.slices]))

    def gram(self, scales: Floats, vector: Floats) -> tuple[Floats, Floats]:
        """A wave of blocks at a time, since each returns a matrix."""
        gram, total = np.zeros((self.width, self.width)), np.zeros(self.width)
        parts, step = (
            self.slices,
            max(self.rows.executor.slots, int(self.budget.task / gram.nbytes)),
        )
        for wave in slices(len(parts), step):
            some = replace(self, rows=replace(self.rows, blocks=self.rows.blocks[wave]))
            for own, part in some.each(_gram, [(scales[p], vector[p]) for p in parts[wave]]):
                gram += own
                total += part
        return gram, total

    def take(self, rows: Indices, more: Floats | None = None) -> "ExactFactor":
        taken = replace(self, rows=self.rows.take(rows)).held()
        if more is None or len(more) == 0:
            return taken
        executor = self.rows.executor
        extra = RowBlocks(executor, executor.place([more]), [len(more)], self.rows.row_bytes)
        return replace(taken, rows=concatenated([taken.rows, extra]))
