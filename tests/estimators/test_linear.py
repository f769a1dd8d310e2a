"""Linear and polynomial kernels on their exact factors, and the linear estimators."""

import pickle

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
import sklearn.svm
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import daskkernel as dk
from benchmarks.corners import squared_hinge
from benchmarks.hunt import draw
from benchmarks.workloads import documents
from daskkernel.solvers.linear import coordinate_descent, screening
from daskkernel.training.route import forcing
from tests.support import blobs, wave


def hinge(model, X, y, C):
    w = model.coef_[0]
    return w @ w / 2 + C * np.maximum(0, 1 - (2 * y - 1) * (X @ w + model.intercept_[0])).sum()


def relative_gap(model, X, y, C):
    """Between the primal objective of the weights and the dual one of the coefficients."""
    coef = model.dual_coef_[0]
    assert abs(coef.sum()) < 1e-9 * C
    assert np.abs(coef).max() <= C
    assert np.array_equal(coef > 0, y[model.support_] == 1)
    w = coef @ (model.support_vectors_ - X.mean(axis=0))
    return 1 - (np.abs(coef).sum() - w @ w / 2) / hinge(model, X, y, C)


def text(rows, columns=3000, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = sp.random(rows, columns, 20 / columns, "csr", random_state=seed)
    scores = X @ rng.standard_normal((columns, classes)) + rng.standard_normal((rows, classes))
    return X / 2, scores.argmax(axis=1)


@pytest.mark.parametrize("C", [0.01, 1, 1e4])
@pytest.mark.parametrize("scales", [1, np.array([1, 1e-2, 30, 1e3])], ids=["scaled", "raw"])
def test_the_interior_point_method_closes_the_gap_in_few_iterations(anywhere, C, scales):
    X, y = wave(3000, features=4)
    model = dk.SVC(C, kernel="linear").fit(X * scales, y)
    assert model.report_.route.solver == "interior-point"
    assert abs(relative_gap(model, X * scales, y, C)) < 1e-6
    assert model.n_iter_[0] < 45
    assert np.sum(np.abs(model.dual_coef_) < C) <= 6  # free rows, which lie on the margin


def test_a_band_gives_the_solution_of_all_rows(monkeypatch):
    X, y = wave(40_000, features=3)
    order = np.argsort(y, kind="stable")
    X, y = X[order], y[order]
    sizes, solve = [], screening.interior_point
    monkeypatch.setattr(
        screening, "interior_point", lambda *a: sizes.append(len(a[1].dual)) or solve(*a)
    )
    model = dk.SVC(kernel="linear").fit(X, y)
    assert max(sizes) < len(y) / 4
    assert abs(relative_gap(model, X, y, 1)) < 1e-7


def test_a_column_of_huge_values():
    rng = np.random.default_rng(2)
    X = rng.standard_normal((300, 4))
    y = (X[:, 0] + X[:, 1] + 0.5 * rng.standard_normal(300) > 0).astype(int)
    X[:, 3] = -9e7 + 1e7 * X[:, 3]
    model = dk.SVC(kernel="linear").fit(X, y)
    assert "SMO took too many steps" in model.report_.route.reasons[-1]
    assert hinge(model, X, y, 1) == pytest.approx(69.5, abs=0.05)
    assert model.score(X, y) == pytest.approx(0.91, abs=0.01)


def test_raw_breast_cancer():
    X, y = load_breast_cancer(return_X_y=True)
    assert abs(relative_gap(dk.SVC(10, kernel="linear").fit(X, y), X, y, 10)) < 1e-6


def test_a_regression_on_raw_columns_is_near_its_linear_program():
    rng = np.random.default_rng(0)
    X, y = rng.lognormal(5, 1.5, (500, 20)), rng.lognormal(5, 1.5, 500)
    model = dk.SVR(kernel="linear", epsilon=0).fit(X, y)
    # Without the penalty, the least loss is the optimum of the dual's linear program.
    free = scipy.optimize.linprog(
        -y, A_eq=np.vstack([X.T, np.ones(500)]), b_eq=np.zeros(21), bounds=(-1, 1)
    )
    assert np.abs(y - model.predict(X)).sum() == pytest.approx(-free.fun, rel=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize(
    "kernel",
    [{"kernel": "linear"}, {"kernel": "poly", "degree": 2, "coef0": 1.0}, {"kernel": "poly"}],
    ids=str,
)
def test_forced_onto_the_factor_they_are_libsvms(form, kernel):
    X, y = blobs(450, 3, spread=2.0)
    weights, rows = np.random.default_rng(0).integers(1, 4, 450), form(X)
    with forcing(solver="interior-point"):
        classifier = dk.SVC(decision_function_shape="ovo", **kernel).fit(rows, y, weights)
        regressor = dk.SVR(gamma=0.1, **kernel).fit(rows, np.sin(X[:, 0]), weights)
    kernel = kernel | {"tol": 1e-7}
    oracle = sklearn.svm.SVC(decision_function_shape="ovo", gamma=classifier.gamma_, **kernel).fit(
        X, y, weights
    )
    np.testing.assert_allclose(
        classifier.decision_function(rows), oracle.decision_function(X), atol=5e-3
    )
    np.testing.assert_array_equal(classifier.support_, oracle.support_)
    oracle = sklearn.svm.SVR(gamma=0.1, **kernel).fit(X, np.sin(X[:, 0]), weights)
    np.testing.assert_allclose(regressor.predict(rows), oracle.predict(X), atol=5e-3)


def test_wide_sparse_rows_keep_the_weights_and_form_no_entry(anywhere):
    X, y = text(4000)
    ours, oracle = dk.SVC(kernel="linear").fit(X, y), sklearn.svm.SVC(kernel="linear").fit(X, y)
    assert ours.report_.route.solver == "coordinate-descent"
    np.testing.assert_allclose(ours.decision_function(X), oracle.decision_function(X), atol=1e-2)
    assert abs(ours.dual_coef_.sum()) < 1e-9


@pytest.mark.parametrize("threads", [3, 16])
@pytest.mark.parametrize("shared", [0, 40])
@pytest.mark.parametrize("model", [dk.LinearSVC(), dk.SVC(kernel="linear")], ids=str)
def test_threads_share_one_wide_problem(monkeypatch, model, shared, threads):
    """The rows are sorted by class. Columns that all of them share would overshoot together."""
    monkeypatch.setattr(coordinate_descent, "_VISIT", 1)
    monkeypatch.setattr(coordinate_descent, "_VISIT_PER_COLUMN", 0)
    X, y = text(4000)
    common = np.random.default_rng(0).random((4000, 1)) * np.full(shared, 0.05)
    X, y = sp.hstack([X, common], "csr")[np.argsort(y)], np.sort(y)
    reports = []
    for count in 1, threads:
        with dask.config.set(num_workers=count):
            reports.append(model.fit(X, y).report_)
    assert [report.workers for report in reports] == [1, threads]
    assert reports[1].objective == pytest.approx(reports[0].objective, rel=2e-5)


def test_workers_share_wide_rows_that_none_can_hold(client):
    X, y, _, _ = documents(60_000, length=50)
    model = dk.LinearSVC(tol=1e-2, memory_limit="530MB").fit(X, y)
    assert model.report_.workers == 2
    ours, best = (
        squared_hinge(fitted.coef_, fitted.intercept_, X, y, 1)
        for fitted in (model, sklearn.svm.LinearSVC().fit(X, y))
    )
    assert ours == pytest.approx(best, rel=5e-4)


def test_a_text_model_of_many_classes_is_small():
    X, y = text(600, 30_000, classes=15)
    ours, theirs = (len(pickle.dumps(m.SVC(kernel="linear").fit(X, y))) for m in (dk, sklearn.svm))
    assert ours < 3 * theirs


@pytest.mark.parametrize(
    "options", [{}, {"fit_intercept": False}, {"intercept_scaling": 5.0, "C": 0.3}], ids=str
)
@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("wide", [False, True])
def test_the_linear_estimators_are_liblinears(wide, squared, options):
    X, y = text(400, classes=3) if wide else blobs(400, 3, spread=2.0)
    weights, values = (
        np.random.default_rng(0).uniform(0.5, 2, 400),
        np.sin(X @ np.ones(X.shape[1])) + 1,
    )
    tight = {"tol": 1e-9, "max_iter": 10**6, "dual": True}
    prefix, solver = "squared_" * squared, "newton" if squared else "interior-point"
    for name, target, own in (
        ("LinearSVC", y, {"loss": f"{prefix}hinge", "class_weight": {0: 2.0}}),
        ("LinearSVC", y == 1, {"loss": f"{prefix}hinge", "class_weight": {True: 2.0}}),
        ("LinearSVR", values, {"loss": f"{prefix}epsilon_insensitive", "epsilon": 0.1}),
    ):
        ours = getattr(dk, name)(**own, **options).fit(X, target, weights)
        oracle = getattr(sklearn.svm, name)(**own, **options, **tight).fit(X, target, weights)
        assert ours.report_.route.solver == ("coordinate-descent" if wide else solver)
        np.testing.assert_allclose(ours.coef_, oracle.coef_, atol=1e-2 if wide else 1e-4)
        np.testing.assert_allclose(ours.intercept_, oracle.intercept_, atol=1e-2 if wide else 1e-4)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("classes", [2, 3])
def test_dask_rows_beyond_the_budget_give_the_same_model(anywhere, loss, classes, tmp_path):
    X, y = blobs(12_000, classes, features=60, spread=8.0)
    expected = dk.LinearSVC(loss=loss, standardize=True).fit(X, y)
    model = dk.LinearSVC(loss=loss, standardize=True, memory_limit="455MB")
    model.fit(da.from_array(X, chunks=(2500, -1)), y).save(tmp_path / "model")
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    decisions = dk.load(tmp_path / "model").decision_function(X).reshape(len(X), -1)
    np.testing.assert_allclose(decisions, X @ model.coef_.T + model.intercept_, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "value"), [("penalty", "l1"), ("multi_class", "crammer_singer"), ("device", "cuda")]
)
def test_what_is_not_supported_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=f"{name} must be .*{value}"):
        dk.LinearSVC(**{name: value}).fit(*wave(20))


@pytest.mark.parametrize("data", [wave(500), text(500)], ids=["narrow", "wide"])
def test_max_iter_acts(data):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert dk.LinearSVC(loss="hinge", max_iter=2).fit(*data).n_iter_ == 2


@parametrize_with_checks([dk.LinearSVC(), dk.LinearSVR()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("scale", [1, 1e-4])
def test_an_infinite_cost(scale):
    line = scale * np.array([[0.0], [1], [3], [4]])
    assert dk.SVC(np.inf, kernel="linear").fit(line, [0, 0, 1, 1]).coef_ * scale == pytest.approx(
        1, rel=1e-3
    )
    bent = dk.SVC(np.inf).fit(line, [0, 1, 0, 1])
    assert np.abs(bent.decision_function(line)).min() == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize(
    "model", [dk.SVC(np.inf, kernel="linear"), dk.SVC(np.inf), dk.SVR(np.inf, kernel="linear")]
)
def test_an_infinite_cost_on_inseparable_rows(model):
    with pytest.raises(ValueError, match="not separable"):
        model.fit([[0.0], [1], [1], [4]], [0, 1, 0, 1])


def test_a_sparse_model_without_support_vectors():
    model = dk.SVR(kernel="linear", epsilon=1).fit(sp.eye(4, format="csr"), [0, 0.1, 0.2, 0.3])
    assert all(map(sp.issparse, (model.coef_, model.dual_coef_, model.support_vectors_)))
    with pytest.raises(ValueError, match="read-only"):
        dk.SVC(kernel="linear").fit(*wave(20)).coef_[0, 0] = 1


def test_hundreds_of_tiny_pairs_on_raw_columns_all_converge():
    _, parameters, X, y, _ = draw(151)  # on one of its pairs, Mehrotra's corrector cycles
    report = dk.SVC(**parameters).fit(X, y).report_
    assert report.converged
    assert report.kkt_violation <= 1e-3
