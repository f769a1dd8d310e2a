import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError

import daskkernel as dk
from tests.support import wave

X, y = wave(100)


def with_value(array, place, value):
    array = array.astype(float)
    array[place] = value
    return array


@pytest.mark.parametrize("form", [np.asarray, lambda array: da.from_array(array, chunks=30)])
@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (with_value(X, (7, 1), np.nan), y, "NaN at row 7.*column 1"),
        (with_value(X, (7, 0), -np.inf), y, "infinity at row 7.*column 0"),
        (X, with_value(y, 3, np.nan), "NaN.*row 3"),
        (X, with_value(y, 3, np.inf), "infinity at row 3"),
        (X, np.ones(100), "one class"),
        (X, X[:, 0], "continuous"),
        (X, y[:99], "100 rows and y has 99"),
        (X[:, 0], y, "2D"),
        (X[:0], y[:0], "0 sample"),
        (X + 1j, y, "(?i)complex"),
    ],
)
def test_bad_data_is_named(anywhere, form, rows, labels, message):
    model = dk.SVC()
    with pytest.raises(ValueError, match=message):
        model.fit(form(rows), form(labels))
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(
    "parameter",
    [
        {"C": 0}, {"C": -np.inf}, {"C": "1"}, {"gamma": -1}, {"gamma": "big"}, {"gamma": np.nan},
        {"kernel": "gauss"}, {"degree": 1.5}, {"tol": 0}, {"max_iter": -2}, {"max_time": 0},
        {"rank": 0}, {"rho": -1}, {"compression": "zip"}, {"memory_limit": "plenty"},
        {"memory_limit": "1MB"}, {"polish": "no"}, {"class_weight": {5: 1}}, {"store": 3},
        {"class_weight": {1: "heavy"}},
    ],
    ids=str,
)  # fmt: skip
def test_a_bad_parameter_is_named(parameter):
    with pytest.raises(ValueError, match=next(iter(parameter))):
        dk.SVC(**parameter).fit(X, y)


def test_bad_queries_are_named():
    model = dk.SVC().fit(X, y)
    with pytest.raises(ValueError, match="NaN at row 2"):
        model.predict(with_value(X, (2, 0), np.nan))
    with pytest.raises(ValueError, match="expecting 2 features"):
        model.predict(da.ones((5, 3)))


def test_a_chunk_that_is_not_what_it_was_declared_to_be():
    rows = da.from_array(X, chunks=50).map_blocks(lambda block: block[:, :1], meta=X[:0])
    with pytest.raises(ValueError, match="should have 2 columns"):
        dk.SVC().fit(rows, y)


@pytest.mark.parametrize(
    ("labels", "weights", "message"),
    [
        (np.ma.array(y, mask=np.arange(100) == 3), None, "missing label at row 3"),
        (pd.Series([(label, 0) for label in y]), None, "y holds tuples"),
        (y, np.ma.array(np.ones(100), mask=np.arange(100) == 3), "sample_weight .* NaN"),
        (y, ["heavy"] * 100, "sample_weight must hold real numbers"),
        (y, np.ones(100) + 1j, "sample_weight must hold real numbers"),
    ],
)
def test_bad_labels_and_weights_are_named(labels, weights, message):
    with pytest.raises(ValueError, match=message):
        dk.SVC().fit(X, labels, weights)


@pytest.mark.parametrize(
    "names",
    [
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "datetime64[ns]"),
        np.array([-1, 2**63 + 1, 2**63 + 2], object),
    ],
    ids=["dates", "integers that no float tells apart"],
)
def test_unusual_labels_are_not_bad_input(names):
    codes = np.digitize(X[:, 0], np.quantile(X[:, 0], [0.3, 0.6]))
    model, plain = dk.SVC(), dk.SVC()
    for rows in slice(50), slice(50, None):
        model.partial_fit(X[rows], names[codes[rows]])
        plain.partial_fit(X[rows], codes[rows])
    np.testing.assert_array_equal(model.predict(X), names[plain.predict(X)])


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, sp.csr_matrix])
def test_an_edit_to_rows_too_large_to_copy_stops_partial_fit(form, monkeypatch):
    monkeypatch.setattr("daskkernel.estimators.seen._COPIED_BYTES", 0)
    rows = form(X.copy())
    model, cells = dk.SVC().fit(rows, y), getattr(rows, "iloc", rows)
    for row in range(len(X)):
        cells[row, 0], cells[row, 1] = X[row, 1], X[row, 0]
        with pytest.raises(ValueError, match="have changed"):
            model.partial_fit(X[:2], y[:2])
        cells[row, 0], cells[row, 1] = X[row, 0], X[row, 1]
    assert model.partial_fit(X[:2], y[:2]).shape_fit_ == (102, 2)


def test_an_hss_matrix_and_absurd_weights_are_refused_by_name():
    rows, labels = np.arange(8.0)[:, None], np.arange(8) % 2
    with pytest.raises(ValueError, match="compression='hss'"):
        dk.SVC(kernel="precomputed").fit(dk.HSSMatrix.from_kernel(dk.KernelMatrix(rows)), labels)
    for weight in 1e-300, 1e300:
        with pytest.raises(ValueError, match="Scale the weights"):
            dk.KernelDiscriminantAnalysis().fit(rows, labels, np.full(8, weight))
