"""Continuing a fit with more rows."""

from dataclasses import replace
from typing import Self

import numpy as np

from daskkernel.estimators.base import with_room_for
from daskkernel.estimators.context import FitContext, VectorLike
from daskkernel.estimators.docstrings import documented
from daskkernel.estimators.kernel import KernelEstimator
from daskkernel.estimators.seen import NOTHING, Borrowed, Held, Seen
from daskkernel.estimators.targets import check_weights
from daskkernel.io.rows import RowsLike, is_lazy
from daskkernel.kernels.definition import Kernel


class Incremental(KernelEstimator):
    """Its ``_fit`` gets all the rows seen, and starts from its last solution if they ``continue``."""

    _seen: Seen | None = None

    @documented
    def partial_fit(
        self,
        X: RowsLike,
        y: VectorLike,
        classes: VectorLike = None,
        sample_weight: VectorLike = None,
    ) -> Self:
        """Add rows, and reach the optimum over all the rows seen, starting from the last one.

        The rows are kept under ``store``, or else in memory. The kernel stays that of the first
        batch, with its ``gamma`` and its scaling.

        Parameters
        ----------
        classes : array of shape (classes,), default=None
            Classes that later batches will bring. New ones may appear at any time without it.

        Returns
        -------
        self

        Examples
        --------
        >>> import daskkernel as dk
        >>> model = dk.SVC().partial_fit([[0], [1], [4], [5]], [0, 0, 1, 1])
        >>> model.partial_fit([[8], [9]], [2, 2]).classes_.tolist()
        [0, 1, 2]
        """
        continues = self.__sklearn_is_fitted__()
        seen = self._seen if continues else NOTHING
        if seen is None or Kernel(self.kernel).precomputed:
            raise ValueError(
                "partial_fit needs the rows seen so far. They are not kept for a precomputed kernel, "
                "in a saved model, or by fit on Dask input: call partial_fit from the first batch on."
            )
        y = y if self._supervised else None
        with self._fitting(X, y, sample_weight, reset=not continues) as context:
            if continues:
                self._require_same_kernel()
            size = len(context.rows)
            y = np.zeros(size) if context.y is None else context.y
            added = self._as_targets(y, size), check_weights(context.sample_weight, size)
            seen, rows = seen.extended(context.rows, *added, context.job)
            known = [c for c in (classes, getattr(self, "classes_", None)) if c is not None]
            job = with_room_for(context.job, len(rows), reserved=size)
            whole = replace(context, job=job, rows=rows, y=seen.y, sample_weight=seen.weights)
            joined = np.concatenate([np.asarray(c) for c in known]) if known else None
            self._fit(replace(whole, classes=joined, incremental=True, continues=continues))
            self._seen = seen
        self._warn_unless_converged()
        return self

    def _remember(self, context: FitContext) -> None:
        """The model's own rows if it has them all, or else the caller's."""
        size, self._seen = len(context.rows), None
        own = getattr(self._function, "rows", None)
        complete = own is not None and own.shape[0] == size and not hasattr(self, "support_")
        if not Kernel(self.kernel).precomputed and (complete or not is_lazy(context.X)):
            batch = Held(own) if complete else Borrowed.of(context.X, context.rows, context.job)
            weights = check_weights(context.sample_weight, size).copy()
            y = np.zeros(size) if context.y is None else np.array(context.y)
            y = y if self.__sklearn_tags__().target_tags.multi_output else y.reshape(size)
            self._seen = Seen([batch], y, weights)

    def __getstate__(self) -> dict[str, object]:
        borrowed = self._seen is not None and self._seen.borrowed
        return super().__getstate__() | ({"_seen": None} if borrowed else {})
