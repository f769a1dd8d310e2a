import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import kernel_ridge
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

import daskkernel as dk
from daskkernel.training.route import forcing
from tests.support import dense_kernel, relative_error

rng = np.random.default_rng(0)
X, QUERIES = rng.random((2, 1500, 4)) * 3
Y = np.c_[np.sin(2 * X[:, 0]) + X[:, 1], 1e4 + X[:, 2] ** 2, 1e-6 * X[:, 3]]
Y += 0.1 * Y.std(axis=0) * rng.standard_normal(Y.shape)
WEIGHTS = rng.integers(0, 4, 1500).astype(float)


def assert_close(found, expected, error=3e-4):
    spread = np.linalg.norm(expected - expected.mean(axis=0), axis=0)
    assert found.shape == expected.shape
    assert (np.linalg.norm(found - expected, axis=0) <= error * spread).all()


@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian", "polynomial", "cosine", "chi2"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_it_is_scikit_learns(kernel, weights):
    given = {"alpha": np.array([0.1, 2, 0.1]), "kernel": kernel, "gamma": 0.5}
    ours, theirs = (m.KernelRidge(**given).fit(X, Y, weights) for m in (dk, kernel_ridge))
    assert_close(ours.predict(QUERIES), theirs.predict(QUERIES), 1e-3)
    assert_close(ours.dual_coef_, theirs.dual_coef_, 1e-2)
    np.testing.assert_array_equal(ours.X_fit_, X)


@pytest.mark.parametrize("compression", ["none", "nystrom", "fourier", "hss"])
@pytest.mark.parametrize("intercept", [False, True])
def test_every_preconditioner_ends_on_the_dense_solution(anywhere, compression, intercept):
    K, y, paying = dense_kernel(X, X, gamma=0.5), Y[:, 0], WEIGHTS + 0.5
    system = np.block([[K + np.diag(0.1 / paying), np.ones((1500, 1))], [np.ones(1500), 0]])
    size = 1500 + intercept
    solution = np.linalg.solve(system[:size, :size], np.append(y, 0)[:size])
    model = dk.KernelRidge(0.1, kernel="rbf", gamma=0.5, fit_intercept=intercept, tol=1e-8)
    with forcing(compression=compression):
        model.fit(da.from_array(X, (400, 4)), da.from_array(y, 700), paying)
    assert model.report_.residual <= 1e-8
    assert relative_error(model.dual_coef_, solution[:1500]) < 1e-5
    assert model.intercept_ == pytest.approx(solution[-1] * intercept, abs=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_a_linear_kernel_with_an_intercept_is_ridge(form):
    rows = form(X + 100)
    model = dk.KernelRidge(3, fit_intercept=True).fit(rows, Y)
    expected = Ridge(3).fit(X + 100, Y)
    assert model.report_.route.solver == "direct"
    assert_close(model.predict(rows), expected.predict(X + 100))
    np.testing.assert_allclose(model.intercept_, expected.intercept_, rtol=1e-5)


@pytest.mark.parametrize("kernel", [lambda a, b, c: np.minimum(a, b).sum() + c, "precomputed"])
def test_a_function_of_two_rows_and_a_given_matrix(kernel):
    rows = dense_kernel(X[:60], X[:60]) if kernel == "precomputed" else X[:60]
    given = {"kernel": kernel, "kernel_params": {"c": 1}}
    ours, theirs = (m.KernelRidge(**given).fit(rows, Y[:60, 0]) for m in (dk, kernel_ridge))
    assert_close(ours.predict(rows), theirs.predict(rows))


@pytest.mark.parametrize(("kernel", "gamma"), [("rbf", 300), ("matern", 20)])
def test_a_narrow_kernel_on_a_map_takes_hss_and_few_products(kernel, gamma):
    rows = np.random.default_rng(1).random((9000, 2))
    y = np.sin(20 * rows[:, 0]) * rows[:, 1]
    model = dk.KernelRidge(0.01, kernel=kernel, gamma=gamma).fit(rows, y)
    assert (model.report_.route.compression, model.report_.converged) == ("hss", True)
    assert model.n_iter_ < 15
    fitted = dense_kernel(rows[:500], rows, kernel, gamma) @ model.dual_coef_
    assert relative_error(fitted + 0.01 * model.dual_coef_[:500], y[:500]) < 2e-4
    wide = dk.KernelRidge(kernel="rbf", gamma=1).fit(rows, y)
    assert wide.report_.route.compression == "nystrom"


@pytest.mark.parametrize(("rows", "features"), [(500, 4), (2500, 4), (8000, 2)])
@pytest.mark.parametrize("noise", [0.03, 1.0])
def test_auto_is_as_good_as_the_best_of_a_grid(rows, features, noise):
    rng = np.random.default_rng(2)
    points, gamma = rng.random((rows + 8000, features)), 2 if features == 4 else 300
    y = np.sin(6 * points[:, 0]) * points[:, 1] + noise * rng.standard_normal(len(points))

    def error(alpha):
        model = dk.KernelRidge(alpha, kernel="rbf", gamma=gamma, tol=1e-4)
        return np.std(model.fit(points[:rows], y[:rows]).predict(points[rows:]) - y[rows:])

    assert error("auto") < 1.01 * min(map(error, 10.0 ** np.arange(-4, 3)))


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_partial_fit_ends_where_a_full_fit_would(first):
    model = dk.KernelRidge(0.1, kernel="rbf", fit_intercept=True)
    getattr(model, first)(X[:1400], Y[:1400])
    factor = model._reusable.factor
    model.partial_fit(X[1400:], Y[1400:])
    assert model._reusable.factor.feature_map is factor.feature_map
    assert model.report_.route.start == "previous"
    whole = dk.KernelRidge(0.1, kernel="rbf", fit_intercept=True).fit(X, Y)
    assert_close(model.predict(QUERIES), whole.predict(QUERIES))


def test_the_next_fit_frees_what_a_plain_fit_kept():
    first = dk.KernelRidge(kernel="rbf").fit(X, Y)
    dk.SVR().fit(X[:50], Y[:50, 0])
    assert first._reusable is None


@pytest.mark.parametrize("compression", ["nystrom", "fourier", "hss"])
def test_an_approximate_model_is_close_and_saves(compression, tmp_path):
    given = {"kernel": "rbf", "gamma": 0.2, "fit_intercept": True}
    model = dk.KernelRidge(polish=False, compression=compression, **given).fit(X, Y)
    assert_close(
        found := model.predict(QUERIES), dk.KernelRidge(**given).fit(X, Y).predict(QUERIES), 0.03
    )
    if compression != "fourier":
        rebuilt = dense_kernel(QUERIES, model.X_fit_, gamma=0.2) @ model.dual_coef_
        assert_close(rebuilt + model.intercept_, found, 1e-3)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(dk.load(tmp_path / "model").predict(QUERIES), found)


def test_a_search_matches_grid_search():
    given = dk.KernelRidge(kernel="rbf"), {"alpha": [0.01, 1, 100], "gamma": [0.1, 1]}
    found = (kind(*given, cv=3).fit(X, Y[:, ::2]) for kind in (dk.KernelSearchCV, GridSearchCV))
    np.testing.assert_allclose(*(s.cv_results_["mean_test_score"] for s in found), atol=1e-4)


def test_constant_targets_no_penalty_and_limits():
    flat = dk.KernelRidge(kernel="rbf", fit_intercept=True).fit(X, np.full(1500, 7.0))
    np.testing.assert_allclose(flat.predict(QUERIES), 7)
    exact = dk.KernelRidge(0, kernel="matern").fit(X[:200], Y[:200, 0])
    assert_close(exact.predict(X[:200]), Y[:200, 0])
    with pytest.warns(ConvergenceWarning, match="max_time"):
        dk.KernelRidge("auto", kernel="rbf", max_time=1e-9).fit(np.r_[X, QUERIES], np.r_[Y, Y])
    with pytest.raises(ValueError, match="alpha has 2 values"):
        dk.KernelRidge([1, 2]).fit(X, Y)
