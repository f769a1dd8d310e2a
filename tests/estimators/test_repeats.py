"""Repeated rows are solved once, and the model is still that of all the caller's rows."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

import daskkernel as dk
from daskkernel.matrix import repeats

GAMMA = 0.3
GRID = np.indices((6, 6)).reshape(2, -1).T.astype(float)


def ratings(size):
    rng = np.random.default_rng(0)
    X = GRID[rng.integers(len(GRID), size=size)]
    return X, np.sin(X[:, 0]) + 0.3 * X[:, 1] + rng.standard_normal(size), rng.random(size) + 0.5


def merged(model):
    return any("repeats" in reason for reason in model.report_.route.reasons)


def assert_optimal(model, X, target, low, high, epsilon=0.0):
    """LIBSVM's rule over all rows, from the public attributes alone."""
    coef = np.zeros(len(X))
    coef[model.support_] = sp.csr_matrix(model.dual_coef_).toarray()[0]
    distinct, group = np.unique(X, axis=0, return_inverse=True)
    fitted = rbf_kernel(distinct, gamma=GAMMA) @ np.bincount(group, coef)
    residual = target - fitted[group]
    up = np.where(coef >= 0, residual - epsilon, residual + epsilon)[coef < high]
    down = np.where(coef <= 0, residual + epsilon, residual - epsilon)[coef > low]
    assert np.all((low <= coef) & (coef <= high))
    assert abs(coef.sum()) < 1e-6
    assert up.max() - down.min() <= model.tol * max(1, target.std())
    assert np.sum((coef != 0) & (low < coef) & (coef < high)) <= 3 * len(distinct)
    values = getattr(model, "decision_function", model.predict)(distinct)
    np.testing.assert_allclose(values, fitted + model.intercept_, atol=1e-3)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix, lambda X: da.from_array(X, (7000, 2))])
def test_a_weighted_classifier_is_solved_on_its_distinct_rows(anywhere, form):
    X, score, weights = ratings(30_000)
    y = score > 1
    model = dk.SVC(gamma=GAMMA).fit(form(X), y, sample_weight=weights)
    assert merged(model)
    assert "30,000 rows come to 72" in str(model.report_.route.reasons)
    assert len(model._function.weights) <= len(GRID)
    assert_optimal(model, X, 2.0 * y - 1, -weights * ~y, weights * y)


@pytest.mark.parametrize("epsilon", [0.0, 0.3])
@pytest.mark.parametrize("decimals", [0, 9])
def test_equal_rows_may_have_any_targets(anywhere, epsilon, decimals):
    X, y, weights = ratings(30_000)
    y = y.round(decimals)
    model = dk.SVR(gamma=GAMMA, C=1, epsilon=epsilon).fit(X, y, sample_weight=weights)
    assert merged(model)
    assert model.report_.converged
    assert_optimal(model, X, y, -weights, weights, epsilon)


def test_several_classes_match_libsvm():
    X, score, _ = ratings(3600)
    y, options = np.digitize(score, [0.2, 1.3]), {"gamma": GAMMA, "decision_function_shape": "ovo"}
    ours, theirs = (kind(tol=1e-5, **options).fit(X, y) for kind in (dk.SVC, svm.SVC))
    assert merged(ours)
    assert len(ours._function.weights) <= 3 * len(GRID)
    np.testing.assert_array_equal(ours.support_vectors_, X[ours.support_])
    np.testing.assert_allclose(*(m.decision_function(GRID) for m in (ours, theirs)), atol=2e-3)


def test_colliding_hashes_merge_no_unequal_rows(monkeypatch):
    monkeypatch.setattr(repeats, "row_keys", lambda block: block[:, 0].astype(np.uint64))
    X, score, _ = ratings(3000)
    y = score > 1
    model = dk.SVC(gamma=GAMMA).fit(X, y)
    assert merged(model)
    np.testing.assert_allclose(
        *(m.decision_function(GRID) for m in (model, svm.SVC(gamma=GAMMA).fit(X, y))), atol=1e-2
    )


@pytest.mark.parametrize("how", ["warm_start", "store"])
def test_a_stopped_fit_goes_on(how, tmp_path):
    X, y, _ = ratings(5000)
    options = {"warm_start": True} if how == "warm_start" else {"store": tmp_path / "fit"}
    model = dk.SVR(gamma=GAMMA, C=1, epsilon=0.1, max_iter=100, **options)
    with pytest.warns(ConvergenceWarning):
        model.fit(X, y)
    model.set_params(max_iter=-1).fit(X, y)
    assert_optimal(model, X, y, -1, 1, 0.1)
    steps = model.n_iter_
    assert model.fit(X, y).report_.route.start == "previous"
    assert model.n_iter_ < steps / 2
    assert_optimal(model, X, y, -1, 1, 0.1)


def test_probabilities_follow_each_rows_frequencies():
    X, score, _ = ratings(30_000)
    y, group = score > 1, (X @ [6, 1]).astype(int)
    shares = np.bincount(group, y) / np.bincount(group)
    model = dk.SVC(gamma=GAMMA, probability=True).fit(X, y)
    assert np.abs(model.predict_proba(GRID)[:, 1] - shares).mean() < 0.15
