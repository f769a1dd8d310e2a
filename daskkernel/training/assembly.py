"""From coefficients on the training rows to a model that needs no cluster."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from daskkernel.kernels.builtin import SparseTile
from daskkernel.kernels.definition import Kernel
from daskkernel.matrix.operator import KernelOperator
from daskkernel.models.expansion import Expansion, Function, Zero
from daskkernel.models.features import ColumnFunction, LinearFunction
from daskkernel.models.skeleton import compacted
from daskkernel.models.voting import PairExpansion
from daskkernel.native.jit import compiled
from daskkernel.training.problems import Problems

_FEW_WEIGHTS = 2_000_000


def linear_weights(kernel: Kernel, rows: Any, weights: Any) -> Any:
    """Of shape (features, outputs), on the standardized columns; sparse if both factors are."""
    return kernel.standardized(rows).astype(np.float64, copy=False).T @ weights


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sp.issparse(matrix) else matrix


def _is_short_linear(kernel: Kernel, rows: Any, weights: Any) -> bool:
    """Whether weights on the columns are not far larger than the rows and their coefficients."""
    most = max(_FEW_WEIGHTS, 2 * (rows.size + weights.size))
    return kernel.function == "linear" and rows.shape[1] * weights.shape[1] <= most


def expansion(
    kernel: Kernel, positions: np.ndarray, rows: Any, weights: Any, accuracy: float
) -> Function:
    """The cheapest form of ``k(x, rows) @ weights``, for rows at those positions of the input."""
    if len(positions) == 0:
        return Zero(weights.shape[1])
    if kernel.function == "precomputed":
        return ColumnFunction(positions, weights)
    if _is_short_linear(kernel, rows, weights):
        return LinearFunction.of(kernel, _dense(linear_weights(kernel, rows, weights)))
    return compacted(Expansion(kernel, rows, np.ascontiguousarray(_dense(weights)), accuracy))


def model_bytes(operator: KernelOperator, terms: int) -> float:
    """What fetching that many rows takes. Sparse ones are joined, and then put in order."""
    if operator.tile.kernel.function == "precomputed":
        return 0.0
    return terms * operator.rows.row_bytes * (3 if isinstance(operator.tile, SparseTile) else 1)


def fetch_rows(operator: KernelOperator, positions: np.ndarray) -> Any:
    """The rows at those positions; none for a precomputed kernel."""
    if operator.tile.kernel.function == "precomputed":
        return np.zeros((0, 0))
    if len(positions) == 0:
        return np.zeros((0, operator.exact_tile.features))
    needed = model_bytes(operator, len(positions))
    operator.budget.reserve(f"A model of {len(positions):,} rows", needed, ", or pass polish=False")
    return operator.rows.fetch_at(positions)


def expansion_over(
    operator: KernelOperator, positions: np.ndarray, weights: np.ndarray, accuracy: float
) -> Function:
    rows = fetch_rows(operator, positions)
    if len(operator.rows.take(positions).blocks) == 1:  # a whole block may be the caller's array
        rows = rows.copy()
    if operator.tile.kernel.function == "precomputed":  # the operator may be of some rows only
        positions = operator.rows.take(positions).each(operator.tile.as_columns).fetch().offsets
    return expansion(operator.tile.kernel, positions, rows, weights, accuracy)


@compiled
def _lay_out_pairs(
    values: np.ndarray,
    terms: np.ndarray,
    starts: np.ndarray,
    sums: np.ndarray,
    codes: np.ndarray,
    out: np.ndarray,
) -> None:
    """``sums`` holds each pair's two class numbers, added up."""
    for pair in range(len(sums)):
        for k in range(starts[pair], starts[pair + 1]):
            own = codes[terms[k]]
            other = sums[pair] - own
            out[other - (other > own), terms[k]] = values[k]


@dataclass(frozen=True, eq=False)
class SupportVectors:
    """The solutions of a model's problems, laid out as LIBSVM does."""

    support: np.ndarray  # sorted by class, if there are classes
    coef: Any  # sparse, (problems, support)
    dual_coef: np.ndarray  # the same; for one-vs-one, (classes - 1, support)
    sizes: np.ndarray  # support vectors of each class

    @classmethod
    def of(cls, problems: Problems, coef: Any) -> "SupportVectors":
        support = np.flatnonzero(np.bincount(coef.indices, minlength=coef.shape[1]))
        codes = (
            np.zeros(len(support), np.intp)
            if problems.contests is None
            else problems.targets[support]
        )
        order = np.argsort(codes, kind="stable")
        support = support[order]
        codes = codes[order]
        places = np.empty(coef.shape[1], coef.indices.dtype)
        places[support] = np.arange(len(support))
        coef = sp.csr_matrix(
            (coef.data, places[coef.indices], coef.indptr), shape=(coef.shape[0], len(support))
        )
        sizes = np.bincount(codes, minlength=problems.classes)
        if not problems.paired:
            return cls(support, coef, coef.toarray(), sizes)
        dual_coef = np.zeros((len(sizes) - 1, len(support)))
        sums = np.fromiter(map(sum, problems.contests or []), np.intp)
        _lay_out_pairs(coef.data, coef.indices, coef.indptr, sums, codes, dual_coef)
        return cls(support, coef, dual_coef, sizes)

    def function(self, kernel: Kernel, rows: Any, paired: bool, accuracy: float) -> Function:
        direct = (
            kernel.function == "precomputed"
            or len(self.support) == 0
            or _is_short_linear(kernel, rows, self.coef.T)
        )
        if direct or not paired:
            return expansion(
                kernel,
                self.support,
                rows,
                self.coef.T.tocsr() if paired else self.dual_coef.T,
                accuracy,
            )
        return PairExpansion(
            kernel, rows, np.ascontiguousarray(self.dual_coef.T), accuracy, self.sizes
        )
