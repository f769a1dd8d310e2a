"""Checking labels, targets and weights, once they are in this process's memory."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.exceptions import DataConversionWarning


def check_length(name: str, length: Any, size: Any) -> None:
    if length != size:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: "
            f"X has {size} rows and {name} has {length}."
        )


def as_vector(y: Any, size: int) -> np.ndarray:
    if sp.issparse(y):
        raise ValueError("y must be dense; got a sparse matrix. Pass y.toarray().ravel().")
    vector = np.asarray(y)
    if (
        vector.dtype.kind in "US"
        and isinstance(y, list | tuple)
        and pd.isna(np.asarray(y, object)).any()
    ):
        vector = np.asarray(y, object)  # or NaN would have become the label "nan"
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
    y: Any, size: int, known: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, with any that are ``known`` already, and each row's place among them."""
    labels = as_vector(y, size)
    try:
        codes, found = pd.factorize(labels) if labels.dtype == object else (None, np.unique(labels))
        if known is not None and (known.dtype.kind in "biuf") != (
            np.array(found.tolist()).dtype.kind in "biuf"
        ):
            raise TypeError("text and numbers")
        classes = np.unique(found if known is None else np.concatenate([known, found]))
    except TypeError as error:
        raise ValueError(
            f"Unknown label type: y mixes types ({error}). Convert it to one."
        ) from error
    if classes.dtype == object and np.array(classes.tolist()).dtype.kind in "biuf":
        classes = np.array(classes.tolist())
    if classes.dtype.kind == "f" and (classes != np.round(classes)).any():
        raise ValueError(
            "Unknown label type: continuous. y holds fractions; use SVR for regression, "
            "or convert y to class labels."
        )
    return classes, classes.searchsorted(labels) if codes is None else classes.searchsorted(found)[
        codes
    ]


def require_two_classes(classes: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> None:
    present = classes[np.bincount(codes, weights, len(classes)) > 0]
    if len(present) < 2:
        among = "" if len(classes) < 2 else " among the rows of non-zero weight"
        raise ValueError(
            f"At least two classes are needed, but y has only one class{among}: {present.tolist()}."
        )


def regression_targets(y: Any, size: int) -> np.ndarray:
    vector = as_vector(y, size)
    try:
        return as_vector(vector.astype(np.float64), size)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"y must hold finite numbers ({error}). For class labels, use SVC."
        ) from error


def check_weights(weights: Any, size: int) -> np.ndarray:
    weights = np.asarray(1.0 if weights is None else weights, np.float64)
    if weights.ndim == 0:
        weights = np.full(size, weights)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be a 1D array; got the shape {weights.shape}.")
    check_length("sample_weight", len(weights), size)
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise ValueError("sample_weight must hold no negative value, NaN or infinity.")
    if not weights.any():
        raise ValueError("sample_weight is all zero; at least one weight must be above zero.")
    return weights


def class_weights(
    rule: Any, classes: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    if isinstance(rule, Mapping):
        names = classes.tolist()
        unknown = [name for name in rule if name not in names]
        if unknown and any(name not in rule for name in names):
            raise ValueError(
                f"class_weight names {unknown}, which y does not hold; its classes are {names}."
            )
        factors = np.array([rule.get(name, 1.0) for name in names], np.float64)
        if not (np.isfinite(factors).all() and factors.min() >= 0):
            raise ValueError("class_weight must hold no negative value, NaN or infinity.")
        return factors
    if rule is None:
        return np.ones(len(classes))
    totals = np.bincount(codes, weights, len(classes))
    return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
