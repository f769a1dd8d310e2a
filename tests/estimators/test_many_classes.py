"""Pairs of classes that are solved from tiles, and votes that only the leading classes decide."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from sklearn.exceptions import ConvergenceWarning

import daskkernel as dk
from daskkernel.kernels.builtin import FusedTile, GemmTile
from daskkernel.training.route import forcing
from daskkernel.training.svm import side_by_side, trainer
from tests.support import dense_kernel


def clusters(classes, rows, features=80, noise=2.0, seed=0):
    """Classes of uneven sizes, which overlap enough for votes to go round in circles."""
    rng = np.random.default_rng(seed)
    y = np.append(np.arange(classes), (classes * rng.random(rows - classes) ** 1.5).astype(int))
    centres = np.random.default_rng(0).standard_normal((classes, features))
    return centres[y] + noise * rng.standard_normal((rows, features)), y


def worst_violation(model, X, y, costs):
    """LIBSVM's stopping measure in float64, over all pairs at once."""
    K, classes = dense_kernel(X, X, gamma=model.gamma_), len(model.classes_)
    table = np.zeros((classes - 1, len(y)))
    table[:, model.support_] = sp.csr_matrix(model.dual_coef_).toarray()
    worst = 0
    for first, second in zip(*np.triu_indices(classes, 1), strict=True):
        rows = np.flatnonzero(((y == first) | (y == second)) & (costs > 0))
        signs = np.where(y[rows] == first, 1.0, -1.0)
        coef = np.where(signs > 0, table[second - 1, rows], table[first, rows])
        assert abs(coef.sum()) < 1e-9 * costs.max()
        assert ((coef * signs >= 0) & (coef * signs <= costs[rows])).all()
        residual = signs - K[np.ix_(rows, rows)] @ coef
        rising = coef < np.maximum(costs[rows] * signs, 0)
        falling = coef > np.minimum(costs[rows] * signs, 0)
        worst = max(worst, residual[rising].max() - residual[falling].min())
    return worst


X, y = clusters(45, 2200)
WEIGHTS = np.append(np.ones(45), np.arange(2155) % 3)


@pytest.fixture
def no_pair_alone(monkeypatch):
    for module in side_by_side, trainer:
        monkeypatch.setattr(module, "solve", lambda *_: pytest.fail("a pair was solved alone"))


def test_tiled_pairs_are_optimal_and_decide_as_libsvm(anywhere):
    model = dk.SVC(3, decision_function_shape="ovo").fit(X, y, WEIGHTS)
    assert (model.report_.route.entries, model.report_.route.schedule) == ("tiled", "batched")
    assert worst_violation(model, X, y, 3 * WEIGHTS) <= 1e-3
    oracle = sklearn.svm.SVC(C=3, gamma=model.gamma_, tol=1e-5, decision_function_shape="ovo")
    oracle.fit(X[WEIGHTS > 0], y[WEIGHTS > 0], WEIGHTS[WEIGHTS > 0])
    for rows in X[:3], X[:50]:
        found, expected = model.decision_function(rows), oracle.decision_function(rows)
        np.testing.assert_allclose(found, expected, atol=3e-3)


@pytest.mark.parametrize("limit", [None, "520MB"])
def test_each_entry_is_computed_about_once(monkeypatch, no_pair_alone, limit):
    entries = []
    for tile in GemmTile, FusedTile:  # the processor decides which is faster
        monkeypatch.setattr(
            tile, "fill", lambda *a, f=tile.fill: entries.append(a[3].size) or f(*a)
        )
    dk.SVC(memory_limit=limit).fit(X, y)
    assert len(y) ** 2 / 2 < sum(entries) < len(y) ** 2


def test_pairs_that_rounding_leaves_in_doubt_go_on_together_in_float64(no_pair_alone):
    model = dk.SVC(10, tol=1e-6).fit(X, y)
    assert model.report_.precision == "float64"
    assert worst_violation(model, X, y, np.full(len(y), 10)) <= 1e-6


@pytest.mark.parametrize(("C", "weights"), [(1, None), (0.3, None), (4, None), (1, WEIGHTS)])
def test_a_warm_start_from_tiles(no_pair_alone, C, weights):
    model = dk.SVC(gamma=0.002, warm_start=True).fit(X, y)
    cold = model.n_iter_.sum()
    model.set_params(C=C).fit(X, y, weights)
    costs = np.full(len(y), C) if weights is None else weights
    assert worst_violation(model, X, y, costs) <= 1e-3
    assert (C, weights is None) != (1, True) or model.n_iter_.sum() < cold / 100


def test_a_pair_keeps_its_solution_when_other_classes_arrive():
    old = y % 3 > 0
    model = dk.SVC(gamma=0.002).partial_fit(X[old], y[old]).partial_fit(X[~old], y[~old])
    first, second = np.triu_indices(45, 1)
    np.testing.assert_array_equal(model.n_iter_ == 0, (first % 3 > 0) & (second % 3 > 0))


@pytest.mark.parametrize("schedule", ["batched", "side-by-side", "together"])
def test_pairs_without_time_are_not_begun(no_pair_alone, schedule):
    with forcing(schedule=schedule), pytest.warns(ConvergenceWarning, match="max_time"):
        model = dk.SVC(max_time=1e-9).fit(X, y)
    assert not model.n_iter_.any()
    assert (model.report_.kkt_violation, model.report_.duality_gap) == (2, 1)


def test_max_iter_ends_pairs_in_their_batches(no_pair_alone):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert set(dk.SVC(max_iter=5).fit(X, y).n_iter_) == {5}


@pytest.mark.parametrize(
    "options",
    [{}, {"C": 1e-3}, {"gamma": 1e3}, {"kernel": "poly", "degree": 2}, {"max_iter": 1}],
    ids=str,
)
def test_the_label_is_that_of_the_highest_score(options):
    rows, labels = clusters(60, 400, noise=4.0)
    queries = np.vstack([clusters(60, 2000, noise=4.0, seed=1)[0], rows[:20], 1e3 * rows[:5]])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = dk.SVC(**{"C": 10} | options).fit(rows, labels.astype(str))
    scores = model.decision_function(queries)
    assert options or (scores.max(axis=1) < 58.5).sum() > 10  # no class wins all its pairs
    np.testing.assert_array_equal(model.predict(queries), model.classes_[scores.argmax(axis=1)])
    assert model.predict(queries[:1]) == model.classes_[scores[0].argmax()]
