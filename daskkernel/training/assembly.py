"""From coefficients on the training rows to a model that needs no cluster."""

import numpy as np

from daskkernel.kernels.builtin import SparseTile
from daskkernel.kernels.definition import Kernel
from daskkernel.matrix.operator import KernelOperator
from daskkernel.models.distinct import distinct_terms
from daskkernel.models.expansion import Expansion, Function, Zero
from daskkernel.models.features import ColumnFunction, LinearFunction
from daskkernel.models.skeleton import compacted
from daskkernel.native.arrays import densified
from daskkernel.native.types import Matrix

_FEW_WEIGHTS = 200_000


def linear_weights(kernel: Kernel, rows: Matrix, weights: Matrix) -> Matrix:
    """Of shape (features, outputs), on the standardized columns; sparse if both factors are."""
    return kernel.standardized(rows).astype(np.float64, copy=False).T @ weights


def is_short_linear(kernel: Kernel, rows: Matrix, weights: Matrix) -> bool:
    """Whether weights on the columns are not far larger than the rows and their coefficients."""
    most = max(_FEW_WEIGHTS, 2 * (rows.size + weights.size))
    return kernel.linear and rows.shape[1] * weights.shape[1] <= most


def expansion(
    kernel: Kernel, positions: np.ndarray, rows: Matrix, weights: Matrix, accuracy: float
) -> Function:
    """The cheapest form of ``k(x, rows) @ weights``, for rows at those positions of the input."""
    if len(positions) == 0:
        return Zero(weights.shape[1])
    if kernel.precomputed:
        return ColumnFunction(positions, weights)
    if is_short_linear(kernel, rows, weights):
        return LinearFunction.of(kernel, densified(linear_weights(kernel, rows, weights)))
    weights = np.ascontiguousarray(densified(weights))
    return compacted(distinct_terms(Expansion(kernel, rows, weights, accuracy)))


def model_bytes(operator: KernelOperator, terms: int) -> float:
    """What fetching that many rows takes. Sparse ones are joined, and then put in order."""
    if operator.tile.kernel.precomputed:
        return 0.0
    return terms * operator.rows.row_bytes * (3 if isinstance(operator.tile, SparseTile) else 1)


def fetch_rows(operator: KernelOperator, positions: np.ndarray) -> Matrix:
    """The rows at those positions; none for a precomputed kernel."""
    if operator.tile.kernel.precomputed:
        return np.zeros((0, 0))
    if len(positions) == 0:
        return operator.rows.fetch_at(np.zeros(1, np.intp))[:0]
    needed = model_bytes(operator, len(positions))
    operator.budget.reserve(f"A model of {len(positions):,} rows", needed, ", or pass polish=False")
    return operator.rows.fetch_at(positions)


def expansion_over(
    operator: KernelOperator, positions: np.ndarray, weights: np.ndarray, accuracy: float
) -> Function:
    rows = fetch_rows(operator, positions)
    if len(operator.rows.take(positions).blocks) == 1:  # a whole block may be the caller's array
        rows = rows.copy()
    if operator.tile.kernel.precomputed:  # the operator may be of some rows only
        positions = operator.rows.take(positions).each(operator.tile.as_columns).fetch().offsets
    return expansion(operator.tile.kernel, positions, rows, weights, accuracy)


def shown_rows(operator: KernelOperator, function: Function) -> Matrix:
    """All the rows, for an attribute: the function's own, or a copy if that takes little room."""
    if isinstance(function, Expansion) and len(function.weights) == len(operator):
        return function.rows
    room = min(operator.budget.client_room, operator.budget.room) / 4
    shown = len(operator) if model_bytes(operator, len(operator)) <= room else 0
    return fetch_rows(operator, np.arange(shown))
