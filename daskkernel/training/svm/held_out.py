"""A model's values on rows that its fit left out, from what that fit has at hand."""

from functools import partial
from typing import Any

import numpy as np

from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.tabulated import is_tabulated
from daskkernel.models.voting import pair_values
from daskkernel.native.threads import parallel_map, shares
from daskkernel.training.svm.support import SupportVectors


class HeldOut:
    """For successive fits on one kernel. Each costs only what has changed since the last."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows
        self._last: tuple[np.ndarray, np.ndarray, float] | None = None  # coef, values, precision

    def values(
        self,
        operator: KernelOperator,
        vectors: SupportVectors,
        paired: bool,
        accuracy: float,
        growth: float = 1.0,
    ) -> np.ndarray | None:
        """Of shape (rows, problems); None where the model itself is the better way to them."""
        size = np.linalg.norm(vectors.dual_coef, axis=1).max()
        aligned = np.finfo(operator.tile.dtype).eps * np.abs(vectors.dual_coef).sum(axis=1).max()
        if size == 0 or operator.entry_error * size + aligned > accuracy:
            return None
        if len(vectors.dual_coef) == 1:
            coef = np.zeros(len(operator))
            coef[vectors.support] = vectors.dual_coef[0]
            return self._updated(operator, coef, growth)[:, None]
        sums_bytes = 16 * len(self.rows) * len(vectors.sizes) ** 2
        if not is_tabulated(operator) or sums_bytes > operator.budget.task:
            return None
        points: Any = operator.points.fetch()
        evaluate: Any = (
            partial(pair_values, sizes=vectors.sizes) if paired else type(operator.tile).product
        )
        terms = points.take(vectors.support), vectors.dual_coef.T
        parts = shares(len(self.rows), len(self.rows) * len(vectors.support))
        queries = [points.take(self.rows[part]) for part in parts]
        return np.concatenate(
            parallel_map(lambda own: evaluate(operator.tile, own, *terms), queries)
        )

    def _updated(self, operator: KernelOperator, coef: np.ndarray, growth: float) -> np.ndarray:
        """A coefficient that stays at its bound has merely grown with ``C``."""
        change, values = coef, np.zeros(len(self.rows))
        if self._last is not None and self._last[2] <= operator.entry_error:
            since = coef - growth * self._last[0]
            since[np.abs(since) <= 1e-12 * np.abs(coef)] = 0
            if np.count_nonzero(since) < np.count_nonzero(coef):
                change, values = since, growth * self._last[1]
        if len(moved := np.flatnonzero(change)):
            values += operator.times(moved, change[moved], self.rows)
        self._last = coef, values, operator.entry_error
        return values
