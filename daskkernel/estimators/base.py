"""What every estimator does before and after its solver, and when it predicts."""

import copy
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from importlib import import_module
from os import PathLike
from typing import Self
from weakref import WeakSet

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import validate_data

from daskkernel.estimators.context import FitContext, Output, VectorLike
from daskkernel.estimators.docstrings import documented
from daskkernel.estimators.parameters import CompressionParameters, FitParameters, check_parameters
from daskkernel.estimators.targets import as_vector, check_length
from daskkernel.io.ingest import compute_vectors
from daskkernel.io.job import Job
from daskkernel.io.rows import Rows, RowsLike, as_matrix, check_shape, is_lazy
from daskkernel.models.decisions import Estimates
from daskkernel.models.expansion import Expansion, Function
from daskkernel.models.rowwise import RowFunction, apply_lazily, apply_now
from daskkernel.native.arrays import to_host
from daskkernel.native.types import Floats, Labels
from daskkernel.runtime.current import current_executor
from daskkernel.runtime.progress import Progress
from daskkernel.solvers.control import MAX_ITER, MAX_TIME, NO_MARGIN
from daskkernel.training.report import FitReport, Stopwatch
from daskkernel.training.settings import Settings

_VECTOR_BYTES = 130  # for each row, in the client: labels, bounds, iterates and their temporaries
_sparing: "WeakSet[Estimator]" = WeakSet()
_WRITERS = {"daskkernel": "model_files", "onnx": "onnx_files", "libsvm": "libsvm_writer"}
_onnx_files = partial(import_module, "daskkernel.estimators.onnx_files")


def with_room_for(job: Job, rows: int, reserved: int = 0) -> Job:
    """Set aside the vectors that have a number for each row, beyond those ``reserved`` already."""
    return job.reserve(f"A fit of {rows:,} rows", _VECTOR_BYTES * (rows - reserved))


class Estimator(FitParameters, BaseEstimator):
    """It needs no kernel, and a ``y`` only if its scikit-learn tags say so.

    A public estimator is a dataclass of its parameters. Its ``_fit`` sets ``_function`` and
    ``report_``, and its methods pass the function's values through ``_apply``.
    """

    n_features_in_: int
    feature_names_in_: Labels
    report_: FitReport
    _function: Function
    _evaluated: tuple[Rows, Floats] | None = None

    @documented
    def fit(self, X: RowsLike, y: VectorLike = None, sample_weight: VectorLike = None) -> Self:
        """Fit the model. If that fails or is interrupted, the estimator stays as it was.

        Returns
        -------
        self

        Examples
        --------
        >>> import daskkernel as dk
        >>> dk.SVC().fit([[0], [1], [4], [5]], [0, 0, 1, 1]).report_.converged
        True
        """
        with self._fitting(X, y if self._supervised else None, sample_weight) as context:
            self._fit(context)
            self._remember(context)
        self._warn_unless_converged()
        return self

    @property
    def _supervised(self) -> bool:
        return self.__sklearn_tags__().target_tags.required

    def _fit(self, context: FitContext) -> None:
        raise NotImplementedError

    def _remember(self, context: FitContext) -> None:
        """Keep what a later call needs of the input of ``fit``."""

    def _keep_spare(self) -> None:
        """Ask for a call of ``_drop_spare`` before any other fit needs the memory."""
        _sparing.add(self)

    def _drop_spare(self) -> None:
        """Free what only makes a later ``partial_fit`` faster."""

    @staticmethod
    def _as_targets(y: VectorLike, size: int) -> np.ndarray:
        return as_vector(y, size)

    @contextmanager
    def _fitting(
        self, X: RowsLike, y: VectorLike, weights: VectorLike, reset: bool = True, once: bool = True
    ) -> Iterator[FitContext]:
        """``once`` is false if the rows serve many fits."""
        check_parameters(self)
        if y is None and self._supervised:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        for holder in list(_sparing):
            if reset or holder is not self:
                holder._drop_spare()
            _sparing.discard(holder)
        before, watch = dict(vars(self)), Stopwatch()
        try:
            X = self._check_rows(X, reset)
            if reset:
                self.__dict__.pop("file_schema_", None)
            _check_known_lengths(X, y=y, sample_weight=weights)
            job = Job.start(self.memory_limit, self.store, self.device)
            given = [X, to_host(y), to_host(weights)]
            if once and reset and not callable(getattr(self, "kernel", None)):  # that may be slow
                job, given = job.nearest(self.memory_limit, *given)
            with job.running(), Progress(self.verbose) as progress:
                if isinstance(X.shape[0], int):  # refused before any row is read
                    with_room_for(job, X.shape[0])
                job = job.reserve_columns(X, self.standardize)
                with watch("ingest"):
                    rows, (y, weights) = job.ingest(*given)
                job = with_room_for(job, len(rows))
                yield FitContext(job, self.n_features_in_, rows, y, weights, watch, progress, X)
        except BaseException:
            self.__dict__ = before
            raise

    def _check_rows(self, given: RowsLike, reset: bool) -> Rows:
        """Check the shape and the feature names, computing nothing."""
        named, plain = hasattr(self, "feature_names_in_"), False
        if type(given) is np.ndarray and given.ndim == 2:
            plain = given.dtype.kind == "f" and given.size > 0
            if plain and not (reset or named) and given.shape[1] == self.n_features_in_:
                return given
        X = as_matrix(given)
        if not (plain or is_lazy(X) or hasattr(X, "iloc") or np.ma.is_masked(X)):
            X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
        features = check_shape(X)
        like = X
        if is_lazy(X):
            like = (
                X._meta
                if hasattr(X, "columns") and hasattr(X, "_meta")
                else np.empty((0, features))
            )
        validate_data(self, like, reset=reset, skip_check_array=True)
        if reset and hasattr(self, "feature_names_in_"):  # it may be the frame's own array
            self.feature_names_in_ = self.feature_names_in_.copy()
        return X

    def _settings(self) -> Settings:
        seed = self.random_state
        if isinstance(seed, np.random.RandomState | np.random.Generator):
            seed = int.from_bytes(seed.bytes(4))
        max_iter = math.inf if self.max_iter in (None, -1) else self.max_iter
        names = [field.name for field in fields(CompressionParameters)]
        compression = {name: getattr(self, name) for name in names if hasattr(self, name)}
        return Settings(float(self.tol), max_iter, seed=int(seed or 0), **compression)

    def _deadline(self, context: FitContext) -> float:
        return context.watch.started + (self.max_time or math.inf)

    def save(self, path: str | PathLike[str], format: str = "daskkernel") -> None:
        """Write the model to one file, which ``daskkernel.load`` reads without running any code.

        Parameters
        ----------
        path : str or path
            An existing file is replaced only by a complete one.
        format : "daskkernel", "onnx" or "libsvm", default="daskkernel"
            The last two are for serving elsewhere, and refuse by name what they have no place for.

        Examples
        --------
        >>> import tempfile
        >>> import daskkernel as dk
        >>> model = dk.SVC().fit([[0], [1], [4], [5]], [0, 0, 1, 1])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/model.dkm")
        """
        self._require_fitted()
        if format not in _WRITERS:
            raise ValueError(f"format must be {' or '.join(map(repr, _WRITERS))}; got {format!r}.")
        import_module(f"daskkernel.estimators.{_WRITERS[format]}").write(self, path)

    # skl2onnx looks for these three, so it needs no registration and no import.

    @property
    def onnx_parser(self) -> Callable[[], Callable[..., object]]:
        return lambda: partial(_onnx_files().skl2onnx_outputs, self)

    @property
    def onnx_shape_calculator(self) -> Callable[[], Callable[..., object]]:
        return lambda: lambda operator: None  # the parser has set the shapes

    @property
    def onnx_converter(self) -> Callable[[], Callable[..., object]]:
        return lambda: _onnx_files().skl2onnx_convert

    def _use_function(self, function: Function, device: str) -> None:
        if isinstance(function, Expansion):
            function = replace(function, device=device)
        self._function = function

    def _warn_unless_converged(self) -> None:
        report = self.report_
        if report.converged:
            return
        if report.stop_reason == NO_MARGIN:
            message = (
                "This nu leaves no margin that can be resolved, so decisions are unsure. Raise nu."
            )
            return warnings.warn(message, ConvergenceWarning, stacklevel=3)
        cause = {
            MAX_ITER: f"it reached max_iter={self.max_iter}. Raise max_iter or tol",
            MAX_TIME: f"it reached max_time={self.max_time} s. Raise max_time or tol",
        }.get(
            report.stop_reason,
            "it stalled, as the problem is too badly conditioned. Scale the columns "
            "(standardize=True), regularise more, or raise tol",
        )
        warnings.warn(f"{self._shortfall()} because {cause}.", ConvergenceWarning, stacklevel=3)

    def _shortfall(self) -> str:
        report = self.report_
        distance = report.residual if report.kkt_violation is None else report.kkt_violation
        return f"The fit stopped {distance:.1e} from optimal (tol={self.tol:g})"

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )

    def _with_values(self, X: Rows, values: Floats | None) -> Self:
        """A copy that answers for this very ``X`` from the function's ``values`` on it, if given."""
        if values is None:
            return self
        twin = copy.copy(self)
        twin._evaluated = X, values
        return twin

    def _for_width(self, X: RowsLike) -> Self:
        """The model that answers for rows as wide as these."""
        return self

    def _apply(
        self,
        X: RowsLike,
        label: str,
        finish: Callable[[np.ndarray], np.ndarray],
        outputs: int,
        names: Labels | None = None,
        margins: Callable[[np.ndarray], np.ndarray] | None = None,
        shortcut: Callable[[RowFunction], RowFunction] | None = None,
    ) -> Output:
        """``finish`` of the fitted function on each row; lazy if ``X`` is."""
        if self._evaluated is not None and X is self._evaluated[0]:
            return finish(self._evaluated[1])
        if hasattr(self, "file_schema_") and hasattr(X, "columns"):
            from daskkernel.files.frames import encoded_if_raw

            X = encoded_if_raw(X, self.file_schema_, self.n_features_in_)
        fitted = self._for_width(X)
        X, function = fitted._check_rows(X, reset=False), fitted._function
        if isinstance(function, Expansion) and self.device == "cpu" != function.device:
            function = replace(function, device="cpu")
        model = RowFunction(function, finish, fitted.n_features_in_, outputs, margins)
        model = shortcut(model) if shortcut else model
        if is_lazy(X):
            return apply_lazily(model, X, label, self.memory_limit, names)
        with Progress(self.verbose and "auto"):
            return apply_now(model, X, label, self.memory_limit)

    def _score(
        self, metric: Callable[..., float], X: RowsLike, y: VectorLike, weights: VectorLike
    ) -> float:
        vectors = [self.predict(X), to_host(y), to_host(weights)]
        if any(map(is_lazy, vectors)):  # together, so that a shared graph runs once
            vectors = compute_vectors(vectors, current_executor())
        predicted, true = map(np.asarray, vectors[:2])
        return float(metric(true, predicted, sample_weight=vectors[2]))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "report_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Classifier(ClassifierMixin, Estimator):
    classes_: Labels

    @documented
    def score(self, X: RowsLike, y: VectorLike, sample_weight: VectorLike = None) -> float:
        """The share of rows that are predicted rightly.

        Returns
        -------
        accuracy : float

        Examples
        --------
        >>> import daskkernel as dk
        >>> model = dk.SVC().fit([[0], [1], [4], [5]], [0, 0, 1, 1])
        >>> model.score([[0], [5]], [0, 0])
        0.5
        """
        from sklearn.metrics import accuracy_score  # slow to import

        return self._score(accuracy_score, X, y, sample_weight)


class Regressor(RegressorMixin, Estimator):
    _decisions: Estimates

    @documented
    def predict(self, X: RowsLike) -> Output:
        """The estimate of each row's target.

        Returns
        -------
        estimates : array of shape (rows,)
            Lazy for Dask input.

        Examples
        --------
        >>> import daskkernel as dk
        >>> model = dk.SVR(C=100, kernel="linear").fit([[0], [1], [2]], [1, 3, 5])
        >>> model.predict([[3]]).round().tolist()
        [7.0]
        """
        self._require_fitted()
        return self._apply(X, "predict", self._decisions, 1)

    @documented
    def score(self, X: RowsLike, y: VectorLike, sample_weight: VectorLike = None) -> float:
        """The coefficient of determination.

        Returns
        -------
        r2 : float
            1 for a perfect fit, and 0 for one that is no better than the mean.

        Examples
        --------
        >>> import daskkernel as dk
        >>> model = dk.SVR(C=100, kernel="linear").fit([[0], [1], [2]], [1, 3, 5])
        >>> model.score([[0], [2]], [1, 5]) > 0.99
        True
        """
        from sklearn.metrics import r2_score

        return self._score(r2_score, X, y, sample_weight)


def _check_known_lengths(X: Rows, **vectors: VectorLike) -> None:
    """Refuse a mismatch before any work, where the lengths need no computing."""
    for name, vector in vectors.items():
        lengths = X.shape[0], (getattr(vector, "shape", None) or [None])[0]
        if all(isinstance(length, int) for length in lengths):
            check_length(name, lengths[1], lengths[0])
