"""Whether the parts of a loaded model agree. Compiled loops trust shapes and indices blindly."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from daskkernel.compression.fourier import FourierMap
from daskkernel.io.rows import MOST_FEATURES
from daskkernel.kernels.definition import Kernel, check_kernel, is_number
from daskkernel.models.decisions import Decisions, Estimates, Outputs
from daskkernel.models.discriminant import Discriminant
from daskkernel.models.expansion import Expansion, Zero
from daskkernel.models.features import ColumnFunction, FourierFunction, LinearFunction
from daskkernel.models.probability import Probabilities
from daskkernel.models.voting import PairExpansion
from daskkernel.training.report import FitReport

if TYPE_CHECKING:
    import daskkernel as dk
    from daskkernel.estimators.base import Estimator

Shape = tuple[int | None, ...]  # None stands for any length


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"the model does not agree with its {what}")


def _shaped(what: str, array: np.ndarray, shape: Shape) -> None:
    _require(isinstance(array, np.ndarray | sp.csr_matrix) and array.ndim == len(shape), what)
    _require(all(want in (None, got) for want, got in zip(shape, array.shape, strict=True)), what)


def _numbers(what: str, array: np.ndarray, *shape: int | None, sparse: bool = False) -> None:
    _shaped(what, array, shape)
    values = np.asarray(array.data) if sparse and sp.issparse(array) else array
    _require(isinstance(values, np.ndarray) and values.dtype in (np.float32, np.float64), what)
    _require(np.isfinite([values.min(initial=0), values.max(initial=0)]).all(), what)


def _indices(what: str, array: np.ndarray, length: int | None, stop: int) -> None:
    _shaped(what, array, (length,))
    _require(array.dtype.kind == "i" and ((array >= 0) & (array < stop)).all(), what)


def checked_csr(parts: list[np.ndarray], shape: list[int]) -> sp.csr_matrix:
    """SciPy's own check lets some starts through that point outside the entries."""
    (data, indices, starts), (height, width) = parts, shape
    _numbers("sparse values", data, None)
    _indices("sparse columns", indices, len(data), width)
    _indices("sparse rows", starts, height + 1, len(data) + 1)
    _require((starts[1:] >= starts[:-1]).all(), "sparse rows")
    return sp.csr_matrix((data, indices, starts), shape=(height, width))


def _kernel(kernel: Kernel, features: int) -> None:
    _require(isinstance(kernel, Kernel) and is_number(kernel.gamma), "kernel")
    check_kernel(kernel.function, kernel.gamma, kernel.degree, kernel.coef0, kernel.smoothness)
    _require("degree" not in kernel.family.parameters or kernel.degree < 2**63, "degree")
    if kernel.mean is not None:
        _numbers("means", kernel.mean, features)
    if kernel.scale is not None:
        _numbers("scales", kernel.scale, features)
        _require((kernel.scale > 0).all(), "scales")


def _expansion(function: Expansion, features: int, outputs: int) -> None:
    _kernel(function.kernel, features)
    _require(not function.kernel.precomputed, "kernel")
    _require(is_number(function.accuracy), "accuracy")
    _numbers("rows", function.rows, None, features, sparse=True)
    terms = function.rows.shape[0]
    _require(terms > 0 and getattr(function.rows, "has_canonical_format", True), "rows")
    if isinstance(function, PairExpansion):
        _indices("class sizes", function.sizes, None, terms + 1)
        classes = len(function.sizes)
        pairs = classes * (classes - 1) // 2
        _require(function.sizes.sum() == terms and pairs == outputs, "class sizes")
        outputs = classes - 1
    _numbers("weights", function.weights, terms, outputs)


def _function(function: object, features: int, outputs: int) -> None:
    match function:
        case Expansion():
            _expansion(function, features, outputs)
        case Zero():
            _require(type(function.outputs) is int and function.outputs == outputs, "outputs")
        case LinearFunction():
            _numbers("weights", function.weights, features, outputs)
            if function.origin is not None:
                _numbers("origin", function.origin, features)
        case ColumnFunction():
            _indices("columns", function.columns, None, features)
            _numbers("weights", function.weights, len(function.columns), outputs, sparse=True)
        case FourierFunction(feature_map=FourierMap() as feature_map):
            _numbers("centre", feature_map.centre, features)
            _numbers("frequencies", feature_map.frequencies, features, None)
            _require(feature_map.rank > 0, "frequencies")
            if feature_map.weights is not None:
                _numbers("frequencies", feature_map.weights, feature_map.rank // 2)
                _require((feature_map.weights >= 0).all(), "frequencies")
            _numbers("weights", function.weights, feature_map.rank, outputs)
        case _:
            _require(False, "function")


def _classes(classes: np.ndarray, known: np.ndarray) -> int:
    _shaped("classes", classes, (None,))
    _require(len(classes) > 1 and classes.tolist() == known.tolist(), "classes")
    _require(len(set(classes.tolist())) == len(classes), "classes")
    return len(classes)


def _decisions(decisions: Decisions, known: np.ndarray) -> int:
    _require(isinstance(decisions, Decisions), "decisions")
    classes = _classes(decisions.classes, known)
    _require(decisions.paired is False or (decisions.paired is True and classes > 2), "pairs")
    outputs = classes * (classes - 1) // 2 if decisions.paired or classes == 2 else classes
    _numbers("intercepts", decisions.intercepts, outputs)
    return outputs


def _estimates(estimates: Estimates) -> int:
    _require(isinstance(estimates, Estimates) and is_number(estimates.intercept), "intercept")
    return 1


def check_classifier(model: "dk.SVC") -> int:
    outputs = _decisions(model._decisions, model.classes_)
    if (sigmoids := model._probabilities) is not None:
        _require(isinstance(sigmoids, Probabilities), "probabilities")
        _require(_decisions(sigmoids.decisions, model.classes_) == outputs, "probabilities")
        _require(is_number(sigmoids.sharpness), "probabilities")
        _numbers("sigmoids", sigmoids.slopes, outputs)
        _numbers("sigmoids", sigmoids.shifts, outputs)
        if not is_number(sigmoids.biases):
            _numbers("biases", np.asarray(sigmoids.biases), len(model.classes_))
    return _support_vectors(model, outputs)


def check_regressor(model: "dk.SVR") -> int:
    return _support_vectors(model, _estimates(model._decisions))


def check_linear(model: "dk.LinearSVC | dk.LinearSVR") -> int:
    _require(isinstance(model._function, LinearFunction), "function")
    if isinstance(model._decisions, Decisions):
        return _decisions(model._decisions, model.classes_)
    return _estimates(model._decisions)


def _support_vectors(model: "dk.SVC | dk.SVR", outputs: int) -> int:
    """A warm start indexes with these."""
    _indices("support", model.support_, None, model.shape_fit_[0])
    count = len(model.support_)
    stored = (0, 0) if model._kernel.precomputed else (count, model.n_features_in_)
    _numbers("support vectors", model.support_vectors_, *stored, sparse=True)
    _require(sp.issparse(model._coef), "coefficients")
    _numbers("coefficients", model._coef, outputs, count, sparse=True)
    _numbers("coefficients", model.dual_coef_, None, count, sparse=True)
    return outputs


def check_discriminant(model: "dk.KernelDiscriminantAnalysis") -> int:
    rule = model._discriminant
    _require(isinstance(rule, Discriminant), "discriminant")
    classes = _classes(rule.classes, model.classes_)
    _numbers("offset", rule.offset, None)
    _numbers("eigenvalues", model.eigenvalues_, None)
    outputs = len(rule.offset)
    _require(outputs > 0, "offset")
    _numbers("rotation", rule.rotation, outputs, len(model.eigenvalues_))
    _numbers("slopes", rule.slopes, outputs, classes)
    _numbers("intercepts", rule.intercepts, classes)
    return outputs


def check_ridge(model: "dk.KernelRidge | dk.KernelPCA") -> int:
    outputs = model._decisions
    _require(isinstance(outputs, Outputs), "outputs")
    _numbers("intercepts", outputs.intercepts, 1 if outputs.flat else None)  # type: ignore[union-attr]
    return len(outputs.intercepts)


def check_components(model: "dk.KernelPCA") -> int:
    _numbers("eigenvalues", model.eigenvalues_, count := check_ridge(model))
    _require(model._inverse is None or type(model._inverse).__name__ == "KernelRidge", "inverse")
    return count


def check_model(model: "Estimator", check_rest: Callable[..., int]) -> None:
    """Raise unless the model can predict. A ValueError names the part that does not fit.

    ``check_rest`` checks what follows the function, and returns the number of outputs that this needs.
    """
    for name in vars(model):
        _require(not callable(getattr(type(model), name, None)), f"field {name}")
    for name in "kernel", "decision_function_shape", "probability":  # a prediction reads these
        _require(np.isscalar(getattr(model, name, "")), f"parameter {name}")
    features = model.n_features_in_
    _require(type(features) is int and 0 < features <= MOST_FEATURES, "number of features")
    if hasattr(model, "feature_names_in_"):
        _shaped("feature names", model.feature_names_in_, (features,))
        _require(all(isinstance(name, str) for name in model.feature_names_in_), "feature names")
    report = model.report_
    _require(isinstance(report, FitReport) and isinstance(report.device, str), "report")
    if hasattr(model, "_kernel"):
        _kernel(model._kernel, features)
    _function(model._function, features, check_rest(model))
