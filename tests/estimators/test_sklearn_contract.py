"""Changing the import changes nothing else."""

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import daskkernel as dk
from tests.support import blobs

_LOOSER = "its tolerance of 1e-7 is tighter than tol; test_weights.py checks this at a tight tol"


@parametrize_with_checks(
    [
        dk.SVC(),
        dk.SVR(),
        dk.NuSVC(),
        dk.NuSVR(),
        dk.OneClassSVM(),
        dk.KernelRidge(),
        dk.KernelRidge(kernel="rbf"),
        dk.KernelPCA(),
        dk.KernelDiscriminantAnalysis(),
        dk.SVC(probability=True),
    ],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": _LOOSER,
        "check_sample_weight_equivalence_on_sparse_data": _LOOSER,
    },
)
@pytest.mark.filterwarnings("ignore:This nu leaves no margin")  # some have random labels
@pytest.mark.filterwarnings("ignore:.*reached max_iter=1000")  # which one check sets
def test_estimator_checks(estimator, check):
    check(estimator)


X, y = blobs(1400, 3, features=8, spread=2.0)
X[np.abs(X) < 1.5] = 0
TARGETS = np.sin(X[:, 0]) + X[:, 1] / 3


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else matrix


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
def test_predictions_agree(kernel, form, weighted):
    train, test = form(X[:400]), form(X[400:])
    weights = np.random.default_rng(0).uniform(0.2, 2, 400) if weighted else None
    shared = {"kernel": kernel, "gamma": 0.02, "coef0": 0.5, "tol": 1e-4}
    classing = {"break_ties": True, "class_weight": {0: 2.0} if weighted else None}
    ours, theirs = (
        m.SVC(**shared, **classing).fit(train, y[:400], weights) for m in (dk, sklearn.svm)
    )
    if kernel == "sigmoid":
        assert ours.score(test, y[400:]) >= theirs.score(test, y[400:]) - 0.02
        return
    assert np.mean(ours.predict(test) == theirs.predict(test)) >= 0.998
    assert sp.issparse(ours.dual_coef_) == sp.issparse(ours.support_vectors_) == sp.issparse(train)
    if kernel == "linear":
        np.testing.assert_allclose(dense(ours.coef_), dense(theirs.coef_), atol=1e-3)
        np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=2e-3)
    models = dk.SVR(**shared), sklearn.svm.SVR(**shared | {"tol": 1e-6})
    ours, theirs = (model.fit(train, TARGETS[:400], weights) for model in models)
    np.testing.assert_allclose(ours.predict(test), theirs.predict(test), atol=1e-3)


@pytest.mark.parametrize(("rows", "classes"), [(240, 3), (400, 8), (3300, 5)])
def test_one_vs_one_has_the_same_layout(anywhere, rows, classes):
    rows, labels = blobs(rows, classes)
    ours, theirs = (
        m.SVC(tol=1e-7, decision_function_shape="ovo").fit(rows, labels) for m in (dk, sklearn.svm)
    )
    np.testing.assert_array_equal(ours.support_, theirs.support_)
    np.testing.assert_array_equal(ours.n_support_, theirs.n_support_)
    np.testing.assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=2e-2)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)
    np.testing.assert_allclose(
        ours.decision_function(rows), theirs.decision_function(rows), atol=1e-4
    )
    np.testing.assert_allclose(
        ours.decision_function(rows[:1]), theirs.decision_function(rows[:1]), atol=1e-4
    )
    scores = [
        model.set_params(decision_function_shape="ovr").decision_function(rows)
        for model in (ours, theirs)
    ]
    assert np.mean(np.abs(scores[0] - scores[1]) < 1e-3) > 0.999


def test_one_vs_rest():
    from sklearn.multiclass import OneVsRestClassifier

    ours = dk.SVC(multi_class="ovr").fit(X, y)
    theirs = OneVsRestClassifier(sklearn.svm.SVC()).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=5e-3)


@pytest.mark.parametrize(
    "options", [{}, {"compression": "nystrom"}, {"compression": "hss"}, {"polish": False}], ids=str
)
def test_regression_by_each_route(anywhere, options):
    rows = np.random.default_rng(0).standard_normal((3100, 2))
    values = np.sinc(rows[:, 0]) + 0.2 * np.random.default_rng(1).standard_normal(3100) + 50
    expected = sklearn.svm.SVR(tol=1e-6).fit(rows, values).predict(rows)
    found = dk.SVR(tol=1e-4, **options).fit(rows, values).predict(rows)
    np.testing.assert_allclose(found, expected, atol=2e-2 if "polish" in options else 1e-3)


def test_model_selection_works_under_the_dask_backend(client):
    pipeline = make_pipeline(StandardScaler(), dk.SVC())
    grid = {"svc__C": [0.1, 10]}
    with joblib.parallel_config(backend="dask"):
        search = GridSearchCV(pipeline, grid, cv=3, n_jobs=-1).fit(X, y)
        scores = cross_val_score(dk.SVC(), X, y, cv=3, n_jobs=-1)
    expected = GridSearchCV(make_pipeline(StandardScaler(), sklearn.svm.SVC()), grid, cv=3).fit(
        X, y
    )
    assert search.best_score_ == pytest.approx(expected.best_score_, abs=3e-3)
    np.testing.assert_allclose(scores, cross_val_score(sklearn.svm.SVC(), X, y, cv=3), atol=5e-3)
