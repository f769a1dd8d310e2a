import dask.array as da
import numpy as np
import pytest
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
        {"C": 0}, {"C": np.inf}, {"C": "1"}, {"gamma": -1}, {"gamma": "big"}, {"gamma": np.nan},
        {"kernel": "gauss"}, {"degree": 1.5}, {"tol": 0}, {"max_iter": -2}, {"max_time": 0},
        {"rank": 0}, {"rho": -1}, {"compression": "zip"}, {"memory_limit": "plenty"},
        {"memory_limit": "1MB"}, {"polish": "no"}, {"class_weight": {5: 1}}, {"store": 3},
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
