"""Every route of an SVM reaches LIBSVM's optimum, and each is taken where it should be."""

import logging

import dask
import dask.array as da
import numpy as np
import pytest
import sklearn.svm

import daskkernel as dk
from daskkernel.training.route import forcing
from tests.support import blobs, wave


def agrees_with_libsvm(model, X, y):
    oracle = sklearn.svm.SVC(tol=1e-5, decision_function_shape="ovo").fit(X, y)
    return np.abs(model.decision_function(X[:300]) - oracle.decision_function(X[:300])).max() < 5e-3


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("start", value) for value in ("zero", "admm", "sample")),
        *(("entries", value) for value in ("recomputed", "cached", "held")),
    ],
)
def test_a_forced_route_for_one_problem(name, value):
    X, y = wave(2500, features=4)
    with forcing(**{name: value}):
        model = dk.SVC().fit(X, y)
    assert getattr(model.report_.route, name) == value
    assert ("admm" in model.report_.timings) == (value == "admm")
    assert ("coarse" in model.report_.timings) == (value == "sample")
    assert agrees_with_libsvm(model, X, y)


@pytest.mark.parametrize("schedule", ["together", "side-by-side", "batched"])
def test_a_forced_schedule(schedule):
    X, y = blobs(600, 3)
    with forcing(schedule=schedule):
        model = dk.SVC(decision_function_shape="ovo").fit(X, y)
    assert model.report_.route.schedule == schedule
    assert agrees_with_libsvm(model, X, y)


@pytest.mark.parametrize("matrix", ["nystrom", "hss"])
def test_a_forced_approximation(matrix):
    X, y = wave(2000)
    with forcing(matrix=matrix):
        model = dk.SVC(polish=False).fit(X, y)
    assert (model.report_.route.matrix, model.report_.compression) == (matrix, matrix)
    assert np.mean(model.predict(X) == sklearn.svm.SVC().fit(X, y).predict(X)) > 0.995


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        (wave(500), {}, {"start": "zero", "schedule": "together", "entries": "recomputed"}),
        (wave(70_000), {}, {"start": "admm", "compression": "nystrom", "matrix": "exact"}),
        (wave(2100, features=400), {}, {"entries": "cached", "tile": "gemm, float32, cpu"}),
        (blobs(900, 3), {}, {"schedule": "side-by-side"}),
        (blobs(900, 6), {}, {"schedule": "batched", "entries": "recomputed"}),
        (blobs(900, 6, features=400), {}, {"schedule": "batched", "entries": "held"}),
        (blobs(12_000, 10, features=200), {}, {"schedule": "batched", "entries": "held"}),
        (wave(3000), {"polish": False}, {"matrix": "nystrom", "start": "admm"}),
        (wave(4000), {"polish": False, "gamma": 300.0}, {"matrix": "hss"}),
    ],
)
def test_the_route_follows_the_data(data, options, expected):
    route = dk.SVC(**options).fit(*data).report_.route
    assert {name: getattr(route, name) for name in expected} == expected


def test_the_route_is_logged_with_its_reasons(caplog):
    model = dk.SVC(warm_start=True).fit(*wave(500))
    with caplog.at_level(logging.INFO, "daskkernel"):
        model.set_params(C=2).fit(*wave(500))
    assert model.report_.route.start == "previous"
    assert "entries is recomputed: that is faster than reading them" in caplog.text


@pytest.mark.parametrize(("C", "schedule"), [(1, "alone"), (1000, "together")])
def test_one_worker_solves_a_short_problem_and_begins_a_long_one(client, C, schedule):
    X, y = wave(1500, features=4)
    model, oracle = dk.SVC(C=C).fit(X, y), sklearn.svm.SVC(C=C, tol=1e-5).fit(X, y)
    assert (model.report_.route.schedule, model.report_.route.start) == (schedule, "zero")
    np.testing.assert_allclose(model.decision_function(X), oracle.decision_function(X), atol=2e-2)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(("rows", "schedule"), [(500, "together"), (501, "alone")])
def test_very_few_rows_are_fitted_in_the_client(client, rows, schedule, lazy):
    X, y = wave(rows)
    given = client.persist([da.from_array(X, 200), da.from_array(y, 300)]) if lazy else (X, y)
    with dask.config.set({"daskkernel.local-rows": 500}):
        model = dk.SVC().fit(*given)
    assert model.report_.route.schedule == schedule
    assert agrees_with_libsvm(model, X, y)
