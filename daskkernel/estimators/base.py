"""What every estimator does before and after its solver."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from daskkernel.estimators import model_files
from daskkernel.estimators.context import FitContext
from daskkernel.estimators.parameters import check_parameters
from daskkernel.estimators.seen import NOTHING, Borrowed, Held, Seen
from daskkernel.estimators.targets import as_vector, check_length, check_weights
from daskkernel.io.ingest import as_matrix, compute_vectors
from daskkernel.io.job import Job
from daskkernel.io.rows import check_shape, is_lazy
from daskkernel.kernels.definition import Kernel
from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.plan import KernelChoice, Plan
from daskkernel.models.expansion import Expansion, Function
from daskkernel.models.rowwise import RowFunction, apply_lazily, apply_now
from daskkernel.native.arrays import to_host
from daskkernel.runtime.current import current_executor
from daskkernel.runtime.progress import Progress
from daskkernel.solvers.control import MAX_ITER, MAX_TIME
from daskkernel.training.report import FitReport, Stopwatch
from daskkernel.training.settings import Settings

_VECTOR_BYTES = 130  # for each row, in the client: labels, bounds, iterates and their temporaries
_FLOAT64_ROWS = 300  # up to here, float32 saves less time than checking its result takes


class KernelEstimator(BaseEstimator):
    kernel: Any
    gamma: Any
    degree: int
    coef0: float
    smoothness: float = 1.5  # which a pickle of 0.1.0 lacks
    tol: float
    max_iter: int | None
    max_time: float | None
    standardize: bool
    compression: str
    rank: int | None
    leaf_size: int | None
    polish: bool
    store: Any
    memory_limit: Any
    device: str
    verbose: Any
    random_state: Any

    n_features_in_: int
    report_: FitReport
    _function: Function
    _kernel: Kernel
    _seen: Seen | None
    _known: tuple[Any, np.ndarray] | None = None  # in a search: rows, and the values on them
    _path_parameter: tuple[str, int]  # what a search walks along, and in which direction

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Fit the model. If that fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, sparse matrix or dataframe, in memory or in Dask, of shape (n, features)
        y : of shape (n,), in memory or in Dask, with any chunks
        sample_weight : of shape (n,), or None
            A weight counts as that many copies of its row.
        """
        with self._fitting(X, y, sample_weight) as context:
            self._fit(context)
            self._seen = self._rows_to_continue_from(context)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Any:
        """Add rows, and reach the optimum over all the rows seen, starting from the last one.

        The rows are kept under ``store``, or else in memory. The kernel stays that of the first
        batch, with its ``gamma`` and its scaling. New classes may appear at any time.
        """
        continues = self.__sklearn_is_fitted__()
        seen = getattr(self, "_seen", None) if continues else NOTHING
        if seen is None or Kernel(self.kernel).precomputed:
            raise ValueError(
                "partial_fit needs the rows seen so far. They are not kept for a precomputed kernel, "
                "in a saved model, or by fit on Dask input: call partial_fit from the first batch on."
            )
        with self._fitting(X, y, sample_weight, reset=not continues) as context:
            if continues:
                self._require_same_kernel()
            size = len(context.rows)
            added = as_vector(context.y, size), check_weights(context.sample_weight, size)
            seen, rows = seen.extended(context.rows, *added, context.job)
            known = [
                np.asarray(c) for c in (classes, getattr(self, "classes_", None)) if c is not None
            ]
            job = context.job.reserve(
                f"A fit of {len(rows):,} rows", _VECTOR_BYTES * (len(rows) - size)
            )
            self._fit(
                replace(
                    context,
                    job=job,
                    rows=rows,
                    y=seen.y,
                    sample_weight=seen.weights,
                    classes=np.concatenate(known) if known else None,
                    incremental=True,
                    continues=continues,
                )
            )
            self._seen = seen
        return self

    def _require_same_kernel(self) -> None:
        kernel = self._kernel
        gamma = kernel.gamma if isinstance(self.gamma, str) else self.gamma
        fitted = (
            kernel.function,
            kernel.gamma,
            kernel.degree,
            kernel.coef0,
            kernel.smoothness,
            kernel.scale is not None,
        )
        if (
            self.kernel,
            gamma,
            self.degree,
            self.coef0,
            self.smoothness,
            self.standardize,
        ) != fitted:
            raise ValueError(
                "partial_fit keeps the first batch's kernel, but kernel, gamma, degree, coef0, "
                "smoothness or standardize has changed since. Set it back, or call fit with all the rows."
            )

    def _rows_to_continue_from(self, context: FitContext) -> Seen | None:
        """For a later ``partial_fit``: the model's own rows if it has them all, or else the caller's."""
        size = len(context.rows)
        own = getattr(self._function, "rows", None)
        complete = own is not None and own.shape[0] == size and not hasattr(self, "support_")
        if Kernel(self.kernel).precomputed or (is_lazy(context.X) and not complete):
            return None
        batch = Held(own) if complete else Borrowed.of(context.X, context.rows, context.job)
        return Seen(
            [batch],
            np.array(context.y).reshape(size),
            check_weights(context.sample_weight, size).copy(),
        )

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.get("_seen") is not None and state["_seen"].borrowed:
            state["_seen"] = None
        return state

    def _fit(self, context: FitContext) -> None:
        raise NotImplementedError

    @contextmanager
    def _fitting(
        self, X: Any, y: Any, sample_weight: Any, reset: bool = True, warn: bool = True
    ) -> Iterator[FitContext]:
        check_parameters(vars(self))
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        before, watch = dict(vars(self)), Stopwatch()
        try:
            X = self._check_rows(X, reset)
            _check_known_lengths(X, y=y, sample_weight=sample_weight)
            with (
                Job.start(self.memory_limit, self.store, self.device).running() as job,
                Progress(self.verbose) as progress,
            ):
                if isinstance(X.shape[0], int):  # refused before any row is read
                    job.reserve(f"A fit of {X.shape[0]:,} rows", _VECTOR_BYTES * X.shape[0])
                job = job.reserve_columns(X, self.standardize)
                with watch("ingest"):
                    rows, vectors = job.ingest(X, to_host(y), to_host(sample_weight))
                job = job.reserve(f"A fit of {len(rows):,} rows", _VECTOR_BYTES * len(rows))
                yield FitContext(
                    job, X, self.n_features_in_, rows, vectors[0], vectors[1], watch, progress
                )
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise
        if warn:
            self._warn_unless_converged()

    def _check_rows(self, X: Any, reset: bool) -> Any:
        """Check the shape and the feature names, computing nothing."""
        plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f" and X.size > 0
        if (
            plain
            and not reset
            and X.shape[1] == self.n_features_in_
            and not hasattr(self, "feature_names_in_")
        ):
            return X
        X = as_matrix(X)
        if not (plain or is_lazy(X) or hasattr(X, "iloc") or np.ma.is_masked(X)):
            X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
        features = check_shape(X)
        like = (
            X if not is_lazy(X) else X._meta if hasattr(X, "columns") else np.empty((0, features))
        )
        validate_data(self, like, reset=reset, skip_check_array=True)
        if reset and hasattr(self, "feature_names_in_"):  # it may be the frame's own array
            self.feature_names_in_: np.ndarray = self.feature_names_in_.copy()
        return X

    def _settings(self, **more: Any) -> Settings:
        seed = self.random_state
        if isinstance(seed, np.random.RandomState | np.random.Generator):
            seed = int.from_bytes(seed.bytes(4))
        max_iter = math.inf if self.max_iter in (None, -1) else self.max_iter
        return Settings(
            float(self.tol),
            max_iter,
            self.compression,
            self.rank,
            self.leaf_size,
            polish=self.polish,
            seed=int(seed or 0),
            **more,  # type: ignore[arg-type]
        )

    def _deadline(self, context: FitContext) -> float:
        return context.watch.started + (self.max_time or math.inf)

    def _plan(self, context: FitContext, weights: Any) -> Callable[..., KernelOperator]:
        """Fix the kernel. The result makes its operator, given the accuracy of an entry."""
        choice = KernelChoice(
            self.kernel,
            self.gamma,
            self.degree,
            self.coef0,
            self.standardize,
            shift_invariant=True,
            smoothness=self.smoothness,
        )
        with context.watch("ingest"):
            plan = Plan.of(context.rows, self._kernel if context.continues else choice, weights)
        self._use_kernel(plan.kernel)
        dtype = np.float64 if len(context.rows) <= _FLOAT64_ROWS else None
        budget = (
            context.job.budget
            if self.compression != "hss"
            else replace(context.job.budget, device=None)
        )
        return partial(plan.operator, budget, dtype=dtype)

    def save(self, path: Any) -> None:
        """Write the model to one file, which ``daskkernel.load`` reads without running any code.

        An existing file is replaced only by a complete one.
        """
        self._require_fitted()
        model_files.save(self, path)

    @property
    def mean_(self) -> np.ndarray:
        """What ``standardize`` subtracts from each column: zeros without it, or for sparse rows."""
        self._require_fitted()
        mean = None if self._kernel.scale is None else self._kernel.mean
        return np.zeros(self.n_features_in_) if mean is None else mean.copy()

    @property
    def scale_(self) -> np.ndarray:
        """What ``standardize`` then divides each column by: ones without it."""
        self._require_fitted()
        scale = self._kernel.scale
        return np.ones(self.n_features_in_) if scale is None else scale.copy()

    def _use_kernel(self, kernel: Kernel) -> None:
        self._kernel, self.gamma_ = kernel, kernel.gamma

    def _use_function(self, function: Function, device: str) -> None:
        self._function = (
            replace(function, device=device) if isinstance(function, Expansion) else function
        )

    def _warn_unless_converged(self) -> None:
        report = self.report_
        if report.converged:
            return
        cause = {
            MAX_ITER: f"it reached max_iter={self.max_iter}. Raise max_iter or tol",
            MAX_TIME: f"it reached max_time={self.max_time} s. Raise max_time or tol",
        }.get(
            report.stop_reason,
            "it stalled, as the problem is too badly conditioned. Scale the columns "
            "(standardize=True), regularise more, or raise tol",
        )
        warnings.warn(f"{self._shortfall()} because {cause}.", ConvergenceWarning, stacklevel=5)

    def _shortfall(self) -> str:
        report = self.report_
        distance = report.residual if report.kkt_violation is None else report.kkt_violation
        return f"The fit stopped {distance:.1e} from optimal (tol={self.tol:g})"

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )

    def _apply(
        self,
        X: Any,
        label: str,
        finish: Callable[[np.ndarray], np.ndarray],
        outputs: int,
        names: Any = None,
        margins: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> Any:
        """``finish`` of the fitted function on each row; lazy if ``X`` is."""
        if self._known is not None and X is self._known[0]:
            return finish(self._known[1])
        X = self._check_rows(X, reset=False)
        function = self._function
        if isinstance(function, Expansion) and self.device == "cpu" != function.device:
            function = replace(function, device="cpu")
        model = RowFunction(function, finish, self.n_features_in_, outputs, margins)
        if is_lazy(X):
            return apply_lazily(model, X, label, self.memory_limit, names)
        return apply_now(model, X, label, self.memory_limit)

    def _score(self, metric: Callable[..., float], X: Any, y: Any, sample_weight: Any) -> float:
        vectors = [self.predict(X), to_host(y), to_host(sample_weight)]  # type: ignore[attr-defined]
        if any(map(is_lazy, vectors)):  # together, so that a shared graph runs once
            vectors = compute_vectors(vectors, current_executor())
        return float(
            metric(np.asarray(vectors[1]), np.asarray(vectors[0]), sample_weight=vectors[2])
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "report_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = Kernel(self.kernel).precomputed
        tags.input_tags.sparse = True
        return tags


def _check_known_lengths(X: Any, **vectors: Any) -> None:
    """Refuse a mismatch before any work, where the lengths need no computing."""
    for name, vector in vectors.items():
        lengths = X.shape[0], (getattr(vector, "shape", None) or [None])[0]
        if all(isinstance(length, int) for length in lengths):
            check_length(name, lengths[1], lengths[0])
