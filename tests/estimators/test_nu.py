"""The machines with a ``nu``, against LIBSVM."""

import re

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

import daskkernel as dk
from daskkernel import svm
from tests.support import blobs, coefficients, dense_kernel, wave

NAMES = "NuSVC", "NuSVR", "OneClassSVM"


def data(name, rows, seed=0):
    X, y = wave(rows, features=3, seed=seed)
    noise = 0.2 * np.random.default_rng(seed + 1).standard_normal(rows)
    return X, {"NuSVC": y, "NuSVR": np.sin(2 * X[:, 0]) + noise, "OneClassSVM": None}[name]


def values(model, X):
    return np.asarray(getattr(model, "decision_function", model.predict)(X))


def both(name, X, y, weights=None, **parameters):
    ours = getattr(svm, name)(tol=1e-5, **parameters).fit(X, y, weights)
    return ours, getattr(sklearn.svm, name)(tol=1e-7, **parameters).fit(X, y, weights)


def test_the_module_has_every_estimator_of_scikit_learns():
    assert set(svm.__all__) == set(sklearn.svm.__all__) - {"l1_min_c"}
    assert all(getattr(svm, name) is getattr(dk, name) for name in svm.__all__)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("rows", "start"), [(250, "random"), (4000, "sample")])
@pytest.mark.parametrize("nu", [0.4, 0.8])
def test_the_optimum_is_libsvms_and_the_shares_bracket_nu(anywhere, name, rows, start, nu):
    X, y = data(name, rows)
    ours, theirs = both(name, X, y, nu=nu, gamma=0.5)
    assert ours.report_.converged
    assert ours.report_.route.start == start
    np.testing.assert_allclose(values(ours, X), values(theirs, X), atol=2e-3)
    K = dense_kernel(X, X, gamma=0.5)
    found, best = (coefficients(model, rows) for model in (ours, theirs))
    target = y if name == "NuSVR" else np.zeros(rows)
    objective = found @ K @ found / 2 - target @ found
    assert objective == pytest.approx(best @ K @ best / 2 - target @ best, rel=1e-4)
    assert objective == pytest.approx(ours.report_.objective, rel=1e-4)
    bounded = np.abs(found) >= np.abs(found).max() * (1 - 1e-9)
    assert bounded.mean() <= nu + 1e-9
    assert np.mean(found != 0) >= nu - 1e-9


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_kernels_and_weights(name, kernel, form):
    X, y = data(name, 500)
    X, weights = form(X + 2), np.random.default_rng(0).uniform(0.2, 3, 500)
    ours, theirs = both(name, X, y, weights, nu=0.7, kernel=kernel, gamma=0.1)
    expected = values(theirs, X)
    np.testing.assert_allclose(values(ours, X), expected, atol=1e-3 * max(1, expected.std()))


@pytest.mark.parametrize("name", NAMES)
def test_repeated_rows_are_merged(name):
    X, y = data(name, 3000)
    X = X.round()
    ours, theirs = both(name, X, y, nu=0.6)
    assert any("repeats" in reason for reason in ours.report_.route.reasons)
    np.testing.assert_allclose(values(ours, X), values(theirs, X), atol=5e-3)


@pytest.mark.parametrize("name", NAMES)
def test_parallel_blocks(name):
    X, y = data(name, 9000)
    with dask.config.set(num_workers=4):
        model = getattr(svm, name)(gamma=3.0).fit(X, y)
    assert model.report_.workers > 1
    with dask.config.set(num_workers=1):
        alone = getattr(svm, name)(gamma=3.0).fit(X, y)
    assert model.report_.objective == pytest.approx(alone.report_.objective, rel=1e-4)
    if name != "NuSVC":
        assert np.abs(model.dual_coef_).sum() == pytest.approx(0.5 * 9000, rel=1e-9)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("polish", [True, False])
@pytest.mark.parametrize("compression", ["nystrom", "hss"])
def test_admm_starts_them_too(name, polish, compression):
    X, y = data(name, 2500)
    X = X[:, ::2]
    exact = getattr(svm, name)(gamma=0.2).fit(X, y)
    model = getattr(svm, name)(gamma=0.2, polish=polish, compression=compression).fit(X, y)
    assert model.report_.route.start == "admm"
    assert model.report_.converged
    assert np.mean(np.abs(values(model, X) - values(exact, X)) < 0.05) > 0.98


@pytest.mark.parametrize("seed", range(12))
def test_a_tube_that_shrinks_to_nothing(seed):
    rng = np.random.default_rng(seed)
    X, y, weights = rng.standard_normal((31, 2)), rng.standard_normal(31), rng.uniform(0.1, 5, 31)
    nu, C = rng.choice([0.3, 0.9, 1.0]), rng.choice([0.1, 3, 100])
    ours, theirs = both("NuSVR", X, y, weights, nu=nu, C=C, gamma=2.0)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-3)
    same = dk.SVR(C=C, epsilon=ours.epsilon_, gamma=2.0, tol=1e-6).fit(X, y, weights)
    np.testing.assert_allclose(coefficients(ours, 31), coefficients(same, 31), atol=1e-2 * C)


@pytest.mark.parametrize(("rows", "classes", "features"), [(300, 3, 4), (1200, 8, 4), (900, 9, 90)])
def test_many_classes_have_libsvms_layout(anywhere, rows, classes, features):
    X, y = blobs(rows, classes, features, spread=features**0.5 / 2)
    ours, theirs = both("NuSVC", X, y, nu=0.6137, decision_function_shape="ovo")
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=2e-3)
    steps = ours.n_iter_.sum()
    assert ours.set_params(warm_start=True).fit(X, y).n_iter_.sum() < steps / 5


def test_probabilities_are_as_good_as_an_svcs():
    X, y = blobs(1500, 3, spread=1.5)
    losses = [
        -model.fit(X[:900], y[:900]).predict_log_proba(X[900:])[np.arange(600), y[900:]].mean()
        for model in (dk.NuSVC(probability=True), dk.SVC(probability=True))
    ]
    assert losses[0] < 1.15 * losses[1]


def test_an_infeasible_nu_is_refused_with_the_largest_feasible_one():
    X, y = blobs(300, 3)
    weights = np.where(y == 1, 0.13, 1)
    with pytest.raises(ValueError, match="largest feasible nu is") as error:
        dk.NuSVC().fit(X, y, weights)
    largest = float(re.search(r"nu is ([\d.]+),", str(error.value))[1])
    assert largest == pytest.approx(0.26 / 1.13, abs=1e-4)
    assert dk.NuSVC(nu=largest).fit(X, y, weights).report_.converged
    assert dk.NuSVC(class_weight="balanced").fit(X, y, weights).report_.converged


def test_a_nu_that_leaves_no_margin_is_reported():
    X, y = wave(400, noise=2)
    with pytest.warns(ConvergenceWarning, match="Raise nu"):
        assert dk.NuSVC(nu=0.1, kernel="linear").fit(X, y).report_.stop_reason == "no_margin"


def test_one_class_methods_agree_and_are_lazy():
    X, _ = wave(600)
    model = dk.OneClassSVM(nu=0.1)
    labels, lazy = model.fit_predict(X), da.from_array(X, (200, 2))
    decisions = model.decision_function(lazy).compute()
    np.testing.assert_allclose(model.score_samples(lazy).compute() - model.offset_, decisions)
    np.testing.assert_array_equal(labels, np.where(decisions > 0, 1, -1))
    expected = sklearn.svm.OneClassSVM(nu=0.1).fit(X).offset_
    np.testing.assert_allclose(model.offset_, expected, rtol=1e-3)
    grown = dk.OneClassSVM(nu=0.1, gamma=model.gamma_).partial_fit(X[:300]).partial_fit(X[300:])
    np.testing.assert_allclose(grown.decision_function(X), decisions, atol=1e-2)
    assert (dk.OneClassSVM(nu=1).fit_predict(X) == -1).mean() > 0.99


@pytest.mark.parametrize("name", NAMES)
def test_a_search_matches_grid_search(name):
    X, y = data(name, 600)
    given = {"param_grid": {"nu": [0.4, 0.6, 0.8], "gamma": [0.2, 1]}, "cv": 3}
    if y is None:
        y, given["scoring"] = np.hypot(*X.T[:2]) < 1.5, "roc_auc"
    model = getattr(svm, name)(tol=1e-5)
    searches = (kind(model, **given).fit(X, y) for kind in (dk.KernelSearchCV, GridSearchCV))
    np.testing.assert_allclose(*(s.cv_results_["mean_test_score"] for s in searches), atol=2e-3)


@pytest.mark.parametrize("name", NAMES)
def test_saving_and_resuming(name, tmp_path):
    X, y = data(name, 2000)
    model = getattr(svm, name)(store=tmp_path / "store").fit(X, y)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(values(dk.load(tmp_path / "model"), X), values(model, X))
    again = getattr(svm, name)(store=tmp_path / "store").fit(X, y)
    assert again.report_.route.start == "previous"
    assert np.sum(again.n_iter_) < np.sum(model.n_iter_) / 10
    other = getattr(svm, name)(nu=0.6, store=tmp_path / "store").fit(X, y)
    assert other.report_.route.start != "previous"
