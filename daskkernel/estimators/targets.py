"""Checking labels, targets and weights, once they are in this process's memory."""

import warnings
from collections.abc import Hashable, Mapping
from numbers import Real

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.exceptions import DataConversionWarning

from daskkernel.estimators.context import VectorLike

_MOST_WEIGHT = 1e30  # beyond it, float32 overflows

ClassWeight = Mapping[Hashable, float] | str | None


def check_length(name: str, length: int, size: int) -> None:
    if length != size:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: "
            f"X has {size} rows and {name} has {length}."
        )


def _as_array(values: VectorLike) -> np.ndarray:
    """A missing value stays one, where NumPy would unmask it or spell it "nan" among text."""
    array = np.asarray(values)
    if np.ma.is_masked(values):
        return np.where(np.ma.asarray(values).mask, np.nan, array.astype(object))
    if array.dtype.kind == "T":  # variable-width text, which a .npy file cannot hold
        return array.astype(object)
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        objects = np.asarray(values, object)
        return objects if pd.isna(objects).any() else array
    return array


def _numbers_unboxed(labels: np.ndarray) -> np.ndarray:
    """Objects that are all numbers become a numeric array, if one holds them exactly."""
    if labels.dtype != object:
        return labels
    items = labels.tolist()
    if not all(isinstance(item, Real | np.bool_) for item in items):
        return labels
    return plain if (plain := np.array(items)).tolist() == items else labels


def joined_labels(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Numbers and text are joined as objects, since NumPy would spell the numbers as text."""
    alike = (first.dtype.kind in "biuf") == (second.dtype.kind in "biuf")
    return np.concatenate([first, second], dtype=None if alike else object)


def as_vector(y: VectorLike, size: int) -> np.ndarray:
    if sp.issparse(y):
        raise ValueError("y must be dense; got a sparse matrix. Pass y.toarray().ravel().")
    vector = _as_array(y)
    if vector.ndim == 2 and vector.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        vector = vector[:, 0]
    if vector.ndim != 1:
        raise ValueError(f"y should be a 1d array, got an array of shape {vector.shape} instead.")
    if vector.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    check_length("y", len(vector), size)
    if vector.dtype.kind in "fOmM" and (missing := pd.isna(vector)).any():
        raise ValueError(
            f"y contains NaN or a missing label at row {missing.argmax()}. Drop such rows first."
        )
    if vector.dtype.kind == "f" and (infinite := np.isinf(vector)).any():
        raise ValueError(f"y contains infinity at row {infinite.argmax()}. Drop such rows first.")
    return vector


def encode_labels(
    y: VectorLike, size: int, known: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, with any that are ``known`` already, and each row's place among them."""
    labels = as_vector(y, size)
    try:
        # Hashing objects is far faster than sorting them.
        codes, found = pd.factorize(labels) if labels.dtype == object else (None, np.unique(labels))
        classes = np.unique(found if known is None else joined_labels(known, found))
    except TypeError as error:
        raise ValueError(
            f"Unknown label type: y mixes types ({error}). Convert it to one."
        ) from error
    if classes.dtype == object and any(isinstance(label, tuple) for label in classes):
        raise ValueError("Unknown label type: y holds tuples. Give each row one number or text.")
    classes = _numbers_unboxed(classes)
    if classes.dtype.kind == "f" and (classes != np.round(classes)).any():
        raise ValueError(
            "Unknown label type: continuous. y holds fractions; use SVR for regression, "
            "or convert y to class labels."
        )
    if codes is None:
        return classes, classes.searchsorted(labels)
    return classes, classes.searchsorted(found)[codes]


def require_two_classes(classes: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> None:
    present = classes[np.bincount(codes, weights, len(classes)) > 0]
    if len(present) < 2:
        among = "" if len(classes) < 2 else " among the rows of non-zero weight"
        raise ValueError(
            f"At least two classes are needed, but y has only one class{among}: {present.tolist()}."
        )


def regression_targets(y: VectorLike, size: int) -> np.ndarray:
    vector = as_vector(y, size)
    try:
        return as_vector(vector.astype(np.float64), size)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"y must hold finite numbers ({error}). For class labels, use SVC."
        ) from error


def _as_weights(name: str, given: VectorLike) -> np.ndarray:
    weights = _as_array(given)
    try:
        if weights.dtype.kind == "c":
            raise TypeError("it is complex")
        weights = weights.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers ({error}).") from error
    if not (np.isfinite(weights).all() and weights.min(initial=0) >= 0):
        raise ValueError(f"{name} must hold no negative value, NaN or infinity.")
    return weights


def check_weights(weights: VectorLike, size: int) -> np.ndarray:
    weights = _as_weights("sample_weight", 1.0 if weights is None else weights)
    if weights.ndim == 0:
        weights = np.full(size, weights)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be a 1D array; got the shape {weights.shape}.")
    check_length("sample_weight", len(weights), size)
    if not weights.any():
        raise ValueError("sample_weight is all zero; at least one weight must be above zero.")
    return weights


def class_weights(
    rule: ClassWeight, classes: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    if isinstance(rule, Mapping):
        names = classes.tolist()
        unknown = [name for name in rule if name not in names]
        if unknown and any(name not in rule for name in names):
            raise ValueError(
                f"class_weight names {unknown}, which y does not hold; its classes are {names}."
            )
        return _as_weights("class_weight", [rule.get(name, 1.0) for name in names])
    if rule is None:
        return np.ones(len(classes))
    totals = np.bincount(codes, weights, len(classes))
    return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)


def require_moderate(weights: np.ndarray) -> None:
    if not 1 / _MOST_WEIGHT < weights.max() < _MOST_WEIGHT:
        raise ValueError(
            f"sample_weight reaches {weights.max():g}, and a weight counts as that many copies "
            "of its row. Scale the weights to about 1."
        )


def as_columns(y: VectorLike, size: int) -> np.ndarray:
    """A regression's target or targets, in the shape that they have."""
    if sp.issparse(y) or (array := _as_array(y)).ndim != 2:
        return regression_targets(y, size)
    return np.column_stack([regression_targets(column, size) for column in array.T])
