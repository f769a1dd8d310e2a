import dask.array as da
import numpy as np
import pytest
import sklearn.svm
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

import daskkernel as dk
from tests.support import (
    coefficients,
    counting,
    dense_kernel,
    dual_objective,
    kkt_violation,
    leaving_nothing_on,
    wave,
)


def binary_features(rows):
    rng = np.random.default_rng(0)
    X = (rng.random((rows, 60)) < 0.1).astype(float)
    return X, (X[:, :20].sum(axis=1) + rng.standard_normal(rows) > 2).astype(int)


CASES = {
    "real": ((scale(load_breast_cancer().data), load_breast_cancer().target), 10.0, 0.03),
    "smooth": (wave(4000), 1.0, 0.5),
    "narrow": (wave(4000, 3), 100.0, 10.0),
    "mostly zero": (binary_features(3500), 10.0, 0.1),
    "many features": (wave(3000, 200), 3.0, 0.005),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("compression", ["auto", "nystrom"])
def test_the_optimum_is_libsvms(anywhere, case, compression):
    (X, y), C, gamma = CASES[case]
    model = dk.SVC(C, gamma=gamma, compression=compression).fit(X, y)
    oracle = sklearn.svm.SVC(C=C, gamma=gamma).fit(X, y)
    K = dense_kernel(X, X, gamma=gamma)
    coef = coefficients(model, len(y))
    assert np.all((coef * (2 * y - 1) >= 0) & (np.abs(coef) <= C))
    assert abs(coef.sum()) < 1e-8
    assert dual_objective(K, coef) == pytest.approx(
        dual_objective(K, coefficients(oracle, len(y))), rel=1e-5
    )
    assert kkt_violation(model, X, y, C, gamma) <= 1.05e-3
    assert np.abs(model.decision_function(X) - oracle.decision_function(X)).max() < 0.01
    assert np.mean(model.predict(X) == oracle.predict(X)) >= 0.998

    decisions = K @ coef + model.intercept_
    primal = coef @ K @ coef / 2 + C * np.maximum(0, 1 - (2 * y - 1) * decisions).sum()
    assert model.report_.duality_gap == pytest.approx(
        1 - dual_objective(K, coef) / primal, rel=0.2, abs=2e-6
    )


@pytest.mark.parametrize("seed", range(25))
def test_random_small_problems_meet_the_kkt_conditions(seed):
    rng = np.random.default_rng(seed)
    X, y = wave(rng.integers(10, 1500), rng.integers(1, 9), seed)
    C, gamma, tol = 10.0 ** rng.uniform([-2, -2, -7], [3, 1.5, -2])
    model = dk.SVC(C, gamma=gamma, tol=tol).fit(X, y)
    assert kkt_violation(model, X, y, C, gamma) <= 1.1 * tol


@pytest.mark.parametrize(("gamma", "compression"), [(0.5, "nystrom"), (300.0, "none")])
def test_a_fit_of_many_rounds_chooses_its_route_and_is_exact(anywhere, gamma, compression):
    X, y = wave(70_000)
    model = dk.SVC(gamma=gamma).fit(X, y)
    free = model.support_[np.abs(model.dual_coef_[0]) < 1][:300]
    assert model.report_.compression == compression
    assert kkt_violation(model, X, y, 1.0, gamma, np.r_[free, 0:700]) <= 1.05e-3


def test_attributes_are_laid_out_as_in_scikit_learn():
    X, y = wave(200)
    labels = np.array(["no", "yes"])[y]
    ours, theirs = (kind(tol=1e-9).fit(X, labels) for kind in (dk.SVC, sklearn.svm.SVC))
    for name in (
        "classes_",
        "support_",
        "n_support_",
        "support_vectors_",
        "class_weight_",
        "shape_fit_",
    ):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
    for name in "dual_coef_", "intercept_":
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=2e-4)
    assert ours.n_iter_.shape == (1,)
    assert set(theirs.get_params()) <= set(ours.get_params())


def test_history_holds_each_admm_iteration_and_then_the_finish():
    report = dk.SVC(compression="nystrom").fit(*wave(3000)).report_
    steps = [step for step in report.history if step.phase == "admm"]
    assert steps[-1].primal_residual < steps[0].primal_residual / 20
    assert steps[-1].dual_residual < steps[0].dual_residual / 20
    assert steps[-1].objective == pytest.approx(report.objective, rel=1e-2)
    assert report.history[-1].phase == "finish"
    assert report.history[-1].dual_residual == report.kkt_violation <= 1e-3


def test_dask_input_is_computed_once_and_predictions_are_lazy(anywhere, tmp_path):
    X, y = wave(3300)
    table = da.from_array(np.c_[X, y], chunks=((1000, 0, 1, 2299), 3))
    with counting(tmp_path / "calls") as (note, calls):
        table = table.map_blocks(note, meta=table._meta)
        rows = table[:, :2].rechunk({1: 1})
        labels = table[:, 2].rechunk(1700).astype(int)
        model = dk.SVC().fit(rows, labels)
        lazy = model.predict(rows), model.decision_function(rows)
        assert calls() == 3
    expected = dk.SVC().fit(X, y)
    assert all(isinstance(result, da.Array) and result.shape == (3300,) for result in lazy)
    np.testing.assert_array_equal(lazy[0].compute(), model.predict(X))
    np.testing.assert_allclose(lazy[1].compute(), expected.decision_function(X), atol=5e-3)
    assert model.score(rows, labels) == model.score(X, y)


def test_both_workers_compute_and_nothing_stays_on_them(client):
    from distributed import get_task_stream

    with get_task_stream(client) as stream, leaving_nothing_on(client):
        dk.SVC().fit(*wave(70_000, 6))
    seconds = {}
    for task in stream.data:
        spans = [
            span["stop"] - span["start"]
            for span in task["startstops"]
            if span["action"] == "compute"
        ]
        seconds[task["worker"]] = seconds.get(task["worker"], 0) + sum(spans)
    assert len(seconds) == 2
    assert min(seconds.values()) > 0


def test_very_many_rows_start_from_a_sample_where_no_factor_serves(anywhere, monkeypatch):
    monkeypatch.setattr("daskkernel.training.svm.coarse.LEAST_ROWS", 60_000)
    X, y = wave(70_000)
    model = dk.SVC(gamma=0.5, rank=2).fit(X, y)
    free = model.support_[np.abs(model.dual_coef_[0]) < 1][:300]
    assert "coarse" in model.report_.timings
    assert abs(model.dual_coef_.sum()) < 1e-6
    assert kkt_violation(model, X, y, 1.0, 0.5, np.r_[free, 0:700]) <= 1.05e-3
