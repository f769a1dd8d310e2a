"""Warm starts, partial fits and searches."""

import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline

import daskkernel as dk
from tests.support import blobs, dense_kernel

X, y = blobs(900, 3, spread=1.5)


def outputs(model):
    return (
        model.predict(X)
        if isinstance(model, dk.SVR)
        else model.set_params(decision_function_shape="ovo").decision_function(X)
    )


@pytest.mark.parametrize("kind", [dk.SVC, dk.SVR])
def test_a_warm_start_reaches_the_same_optimum_in_fewer_steps(kind):
    warm = kind(C=10, warm_start=True).fit(X, y)
    cold = kind(C=9).fit(X, y)
    warm.set_params(C=9).fit(X, y)
    np.testing.assert_allclose(outputs(warm), outputs(cold), atol=1e-2)
    assert np.sum(warm.n_iter_) < np.sum(cold.n_iter_)
    assert np.sum(warm.fit(X, y).n_iter_) < 20
    np.testing.assert_allclose(
        outputs(warm.fit(X[500:], 2 - y[500:])), outputs(cold.fit(X[500:], 2 - y[500:])), atol=1e-2
    )


@pytest.mark.parametrize("kind", [dk.SVC, dk.SVR])
@pytest.mark.parametrize("first", ["fit", "memory", "store"])
def test_partial_fit_reaches_the_optimum_over_all_rows(anywhere, kind, first, tmp_path):
    order = np.argsort(y == 0, kind="stable")
    rows, labels = X[order], y[order]
    model = kind(gamma=0.2, tol=1e-6, store=tmp_path if first == "store" else None)
    if first == "fit":
        model.fit(rows[:400], labels[:400])
    else:
        model = pickle.loads(
            pickle.dumps(model.partial_fit(buffer := rows[:400].copy(), labels[:400]))
        )
        buffer[:] = 0
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(rows[:5] * np.nan, labels[:5])
    model.partial_fit(da.from_array(rows[400:899], chunks=200), labels[400:899]).partial_fit(
        rows[899:], labels[899:]
    )
    np.testing.assert_allclose(
        outputs(model), outputs(kind(gamma=0.2, tol=1e-6).fit(rows, labels)), atol=1e-4
    )
    assert any(tmp_path.glob("rows-*")) == (first == "store")


def test_partial_fit_may_begin_with_one_class_and_never_continues_from_lost_rows():
    model = dk.SVC().partial_fit(X[y == 1], y[y == 1], classes=[0, 1, 2])
    assert set(model.predict(X)) == {1}
    with pytest.raises(ValueError, match="first batch"):
        pickle.loads(pickle.dumps(dk.SVC().fit(X, y))).partial_fit(X, y)


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (dk.SVC(tol=1e-5, class_weight="balanced"), {"C": [10, 0.1, 1], "gamma": ["scale", 2.0]}),
        (dk.SVC(tol=1e-5, kernel="precomputed"), {"C": [0.1, 3]}),
        (
            dk.SVR(tol=1e-5, standardize=True),
            [{"C": [1, 10]}, {"kernel": ["linear"], "epsilon": [0.3]}],
        ),
        (
            dk.KernelDiscriminantAnalysis(tol=1e-6),
            {"alpha": [0.01, 1.0, "auto"], "gamma": [0.05, 1.0]},
        ),
    ],
    ids=["SVC", "precomputed", "SVR", "KDA"],
)
def test_a_search_has_the_results_of_grid_search(anywhere, model, grid):
    rows = dense_kernel(X, X, gamma=0.2) if model.kernel == "precomputed" else X
    ours = dk.KernelSearchCV(model, grid, cv=3, return_train_score=True).fit(
        da.from_array(rows, chunks=400), y
    )
    with dask.config.set(scheduler="threads"):
        theirs = GridSearchCV(model, grid, cv=3, return_train_score=True).fit(rows, y)
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    for name, column in theirs.cv_results_.items():
        if name.startswith("param"):
            assert list(
                ours.cv_results_[name].tolist() if name != "params" else ours.cv_results_[name]
            ) == list(column.tolist() if name != "params" else column)
        elif name.endswith("_score"):
            np.testing.assert_allclose(ours.cv_results_[name], column, atol=1e-4)
    assert (ours.best_params_, ours.n_splits_) == (theirs.best_params_, 3)
    assert ours.score(rows, y) == pytest.approx(theirs.score(rows, y), abs=1e-4)


def test_several_scorers_groups_weights_and_failures():
    options = {
        "cv": GroupKFold(3),
        "scoring": ["accuracy", "neg_log_loss"],
        "refit": "neg_log_loss",
    }
    model = dk.KernelDiscriminantAnalysis(tol=1e-6)
    grid = {"alpha": [0.1, 3.0]}
    given = {"groups": np.arange(900) % 7, "sample_weight": 1 + np.arange(900) % 2}
    ours, theirs = (
        kind(model, grid, **options).fit(X, y, **given)
        for kind in (dk.KernelSearchCV, GridSearchCV)
    )
    if not sklearn.__version__.startswith("1.6."):  # its scorers get no weights
        assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=1e-4)
    with pytest.warns(FitFailedWarning, match="C must be"):
        search = dk.KernelSearchCV(dk.SVC(), {"C": [-1, 1]}, cv=2).fit(X, y)
    assert (search.best_params_, list(search.cv_results_["rank_test_score"])) == ({"C": 1}, [2, 1])
    assert (
        clone(dk.KernelSearchCV(make_pipeline(dk.SVC()), {"svc__C": [1]})).fit(X, y).best_score_
        > 0.7
    )


def _both_searches(model, grid, rows=X, labels=y, fit=None, **options):
    kinds = dk.KernelSearchCV, GridSearchCV
    return [kind(model, grid, cv=3, **options).fit(rows, labels, **fit or {}) for kind in kinds]


def _assert_same_scores(ours, theirs, atol=1e-4):
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    for name in (name for name in theirs.cv_results_ if name.startswith(("mean_test", "split"))):
        np.testing.assert_allclose(ours.cv_results_[name], theirs.cv_results_[name], atol=atol)


@pytest.mark.parametrize(("classes", "multi_class"), [(2, "ovo"), (5, "ovo"), (5, "ovr")])
@pytest.mark.parametrize("features", [4, 300])
def test_held_out_rows_get_the_models_own_decisions(features, classes, multi_class):
    def margin(model, rows, labels):
        return np.abs(model.decision_function(rows)).mean()

    model = dk.SVC(tol=1e-4, multi_class=multi_class, decision_function_shape="ovo")
    grid = {"C": [0.1, 0.3, 3.0], "gamma": [0.01 / features, 0.1 / features]}
    rows, labels = blobs(700, classes, features, spread=features**0.5)
    _assert_same_scores(*_both_searches(model, grid, rows, labels, scoring=margin), atol=1e-3)


def test_a_scorer_may_name_several_scores_and_use_a_frames_columns():
    def two(model, rows, labels):
        return {"right": model.score(rows, labels), "a": rows.a.mean()}

    frame = pd.DataFrame(X).rename(columns=dict(enumerate("abcd")))
    ours, theirs = _both_searches(dk.SVC(C=None), {"C": [1, 9]}, frame, scoring=two, refit="right")
    _assert_same_scores(ours, theirs)
    assert ours.score(frame, y) == theirs.score(frame, y)
    assert not hasattr(ours.set_params(scoring=None, refit=True).fit(X, y), "feature_names_in_")


def test_scorers_that_fail_or_take_no_weights_warn_as_in_grid_search():
    with pytest.warns(UserWarning, match="predict_proba"):
        searches = _both_searches(dk.SVC(), {"probability": [False, True]}, scoring="neg_log_loss")
    assert [np.isnan(one.cv_results_["mean_test_score"]).tolist() for one in searches] == [
        [True, False]
    ] * 2
    weighted = {"sample_weight": 1.0 + np.arange(len(y)) % 2}
    with pytest.warns(UserWarning, match="sample_weight"):
        searches = _both_searches(
            dk.SVR(tol=1e-6), {"C": [1, 2]}, fit=weighted, scoring="neg_max_error"
        )
    _assert_same_scores(*searches)
    with pytest.raises(ValueError, match="no candidates"):
        dk.KernelSearchCV(dk.SVC(), []).fit(X, y)


@pytest.mark.parametrize("change", [{"kernel": "linear"}, {"gamma": 3.0}, {"standardize": True}])
def test_partial_fit_refuses_another_kernel(change):
    model = dk.SVC().partial_fit(X, y)
    with pytest.raises(ValueError, match="first batch's kernel"):
        model.set_params(**change).partial_fit(X, y)


@pytest.mark.parametrize(
    "model",
    [
        dk.SVR(gamma=0.2, tol=1e-6),
        dk.SVR(kernel="precomputed", tol=1e-6),
        dk.SVR(gamma=0.2, tol=1e-6, compression="fourier"),
        dk.KernelDiscriminantAnalysis(),
    ],
    ids=str,
)
def test_an_approximate_search_takes_no_landmark_from_held_out_rows(anywhere, model):
    model = clone(model).set_params(polish=False, rank=6)
    rows = dense_kernel(X[:300], X[:300], gamma=0.2) if model.kernel == "precomputed" else X[:300]
    grid = {model._path_parameter[0]: [0.1, 1.0]}
    _assert_same_scores(*_both_searches(model, grid, rows, y[:300]))


def test_any_error_of_a_fit_becomes_the_error_score():
    def broken(A, B):
        raise ZeroDivisionError("no kernel")

    search = dk.KernelSearchCV(dk.SVC(gamma=0.2), {"kernel": [broken, "rbf"]}, error_score=-1)
    with pytest.warns(FitFailedWarning, match="no kernel"):
        assert search.fit(X, y).cv_results_["mean_test_score"][0] == -1
    with pytest.raises(ZeroDivisionError):
        search.set_params(error_score="raise").fit(X, y)
