"""Many small one-vs-one problems, which have a compiled solver of their own."""

from itertools import combinations

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

import daskkernel as dk
from tests.support import blobs, dense_kernel

X, y = blobs(1500, 5, spread=1.5)
WEIGHTS = np.arange(1500) % 3


def worst_violation(model, K, costs):
    """LIBSVM's stopping measure in float64, for the worst pair."""
    table = np.zeros((len(model.classes_) - 1, len(y)))
    table[:, model.support_] = sp.csr_matrix(model.dual_coef_).toarray()
    gaps = []
    for first, second in combinations(model.classes_, 2):
        rows = np.flatnonzero(((y == first) | (y == second)) & (costs > 0))
        signs = np.where(y[rows] == first, 1.0, -1.0)
        coef = np.where(signs > 0, table[second - 1, rows], table[first, rows])
        assert abs(coef.sum()) < 1e-6
        assert ((coef * signs >= 0) & (coef * signs <= costs[rows])).all()
        residual = signs - K[np.ix_(rows, rows)] @ coef
        rising = coef < np.maximum(costs[rows] * signs, 0)
        falling = coef > np.minimum(costs[rows] * signs, 0)
        gaps.append(residual[rising].max() - residual[falling].min())
    return max(gaps)


@pytest.mark.parametrize("C", [1.0, 300.0])
@pytest.mark.parametrize(
    ("kernel", "form"),
    [("rbf", np.array), ("laplacian", np.array), ("matern", np.array), ("poly", sp.csr_matrix)],
)
def test_every_pair_is_optimal(anywhere, kernel, form, C):
    model = dk.SVC(C, kernel=kernel, gamma=0.05, degree=2, coef0=1.0).fit(form(X), y, WEIGHTS)
    K = dense_kernel(X, X, kernel, 0.05, 2, 1.0)
    assert worst_violation(model, K, C * WEIGHTS) <= 1.05e-3


@pytest.mark.parametrize("C", [0.2, 1.0, 5.0])
def test_a_warm_start_ends_at_the_new_optimum(C):
    model = dk.SVC(gamma=0.3, warm_start=True).fit(X, y)
    cold_steps = model.n_iter_.sum()
    model.set_params(C=C).fit(X, y)
    assert worst_violation(model, dense_kernel(X, X, gamma=0.3), np.full(1500, C)) <= 1.05e-3
    assert C != 1 or model.n_iter_.sum() < cold_steps / 10


def test_max_iter_counts_the_steps_of_both_solvers():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = dk.SVC(100, max_iter=50).fit(X, y)
    assert set(model.n_iter_) == {50}


def test_the_report_says_when_entries_come_from_a_table():
    X, y = blobs(900, 6, features=400, spread=8.0)
    assert dk.SVC().fit(X, y).report_.blocks == "held"
    assert dk.SVC().fit(X, y == 0).report_.blocks == "recomputed"
