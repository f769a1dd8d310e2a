"""What every estimator does before and after its solver."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from daskkernel.estimators.parameters import check_parameters
from daskkernel.estimators.targets import check_length
from daskkernel.io.ingest import as_matrix, compute_vectors
from daskkernel.io.rows import check_shape, is_lazy
from daskkernel.kernels.definition import Kernel
from daskkernel.kernels.planning import candidate_tiles
from daskkernel.matrix.job import Job, resolve_kernel
from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.statistics import outline
from daskkernel.models.expansion import Function
from daskkernel.models.rowwise import RowFunction, apply_lazily, apply_now
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.runtime.current import current_executor
from daskkernel.runtime.progress import Progress
from daskkernel.solvers.control import MAX_ITER, MAX_TIME
from daskkernel.training.report import FitReport, Stopwatch
from daskkernel.training.settings import Settings

_VECTOR_BYTES = 130  # for each row, in the client: labels, bounds, iterates and their temporaries
_FLOAT64_ROWS = 300  # up to here, float32 saves less time than checking its result takes


@dataclass(frozen=True, eq=False)
class Fitting:
    """One call of ``fit``, with its rows on the workers."""

    job: Job
    rows: RowBlocks
    y: Any
    sample_weight: Any
    watch: Stopwatch
    progress: Progress


class KernelEstimator(BaseEstimator):
    kernel: Any
    gamma: Any
    degree: int
    coef0: float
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
        with self._fitting(X, y, sample_weight) as fitting:
            self._fit(fitting)
        return self

    def _fit(self, fitting: Fitting) -> None:
        raise NotImplementedError

    @contextmanager
    def _fitting(self, X: Any, y: Any, sample_weight: Any, reset: bool = True) -> Iterator[Fitting]:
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
                Job.start(self.memory_limit, self.store).running() as job,
                Progress(self.verbose) as progress,
            ):
                with watch("ingest"):
                    rows, vectors = job.ingest(X, y, sample_weight)
                job = job.reserve(f"A fit of {len(rows):,} rows", _VECTOR_BYTES * len(rows))
                yield Fitting(job, rows, vectors[0], vectors[1], watch, progress)
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise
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

    def _deadline(self, fitting: Fitting) -> float:
        return fitting.watch.started + (self.max_time or math.inf)

    def _operator(
        self, fitting: Fitting, weights: np.ndarray, accuracy: float, kernel: Kernel | None = None
    ) -> KernelOperator:
        rows = fitting.rows
        with fitting.watch("ingest"):
            described = outline(rows)
            parameters = self.kernel, self.gamma, self.degree, self.coef0, self.standardize
            kernel = kernel or resolve_kernel(rows, described, *parameters, weights)
            self.gamma_ = kernel.gamma
            dtype = np.float64 if len(rows) <= _FLOAT64_ROWS else None
            return KernelOperator.over(
                rows, candidate_tiles(kernel, described), fitting.job.budget, accuracy, dtype
            )

    def _warn_unless_converged(self) -> None:
        report = self.report_
        if report.converged:
            return
        distance = report.residual if report.kkt_violation is None else report.kkt_violation
        cause = {
            MAX_ITER: f"it reached max_iter={self.max_iter}. Raise max_iter or tol",
            MAX_TIME: f"it reached max_time={self.max_time} s. Raise max_time or tol",
        }.get(
            report.stop_reason,
            "it stalled, as the problem is too badly conditioned. Scale the columns "
            "(standardize=True), regularise more, or raise tol",
        )
        message = f"The fit stopped {distance:.1e} from optimal (tol={self.tol:g}) because {cause}."
        warnings.warn(message, ConvergenceWarning, stacklevel=5)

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
    ) -> Any:
        """``finish`` of the fitted function on each row; lazy if ``X`` is."""
        X = self._check_rows(X, reset=False)
        model = RowFunction(self._function, finish, self.n_features_in_, outputs)
        return apply_lazily(model, X, label, names) if is_lazy(X) else apply_now(model, X, label)

    def _score(self, metric: Callable[..., float], X: Any, y: Any, sample_weight: Any) -> float:
        vectors = [self.predict(X), y, sample_weight]  # type: ignore[attr-defined]
        if any(map(is_lazy, vectors)):  # together, so that a shared graph runs once
            vectors = compute_vectors(vectors, current_executor())
        return float(
            metric(np.asarray(vectors[1]), np.asarray(vectors[0]), sample_weight=vectors[2])
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "report_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags


def _check_known_lengths(X: Any, **vectors: Any) -> None:
    """Refuse a mismatch before any work, where the lengths need no computing."""
    for name, vector in vectors.items():
        lengths = X.shape[0], (getattr(vector, "shape", None) or [None])[0]
        if all(isinstance(length, int) for length in lengths):
            check_length(name, lengths[1], lengths[0])
