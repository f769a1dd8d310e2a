"""Inputs whose sizes, offsets or degeneracy have broken kernel solvers."""

import tracemalloc
import warnings

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

import daskkernel as dk
from daskkernel.kernels.builtin import SparseTile
from daskkernel.kernels.merging import MergingTile
from tests.support import blobs, dense_kernel, kkt_violation, operator_over, wave

LINE = np.arange(4.0)[:, None]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize(
    ("offset", "dtype"), [(0, np.float64), (1e6, np.float32), (1.7e9, np.float64)]
)
def test_a_common_offset_changes_nothing(offset, dtype, form):
    rows = form((LINE + offset).astype(dtype))
    decisions = dk.SVC(C=10, gamma=0.5, tol=1e-6).fit(rows, [0, 0, 1, 1]).decision_function(rows)
    np.testing.assert_allclose(decisions, [-1.19754, -1, 1, 1.19754], atol=1e-4)
    if form is np.asarray:
        decisions = dk.SVC(C=10, kernel="linear").fit(rows, [0, 0, 1, 1]).decision_function(rows)
        np.testing.assert_allclose(decisions, [-3, -1, 1, 3], atol=1e-3)


@pytest.mark.parametrize(
    "form", [np.asarray, sp.csr_matrix, lambda rows: da.from_array(rows, chunks=7)]
)
def test_constant_rows(form):
    model = dk.SVC().fit(form(np.full((100, 1), 14.62)), np.arange(100) < 70)
    assert (model.gamma_, model.predict([[14.62]])[0]) == (1, True)


def test_gamma_is_that_of_all_entries_however_they_are_chunked():
    rows = da.from_array(np.c_[LINE, np.full(4, 7.0)], chunks=1)
    assert dk.SVC().fit(rows, [0, 0, 1, 1]).gamma_ == pytest.approx(0.0610687, rel=1e-6)


def test_a_huge_polynomial_kernel():
    rows = np.array([[1, 1e5], [2, 1e5]])
    decisions = dk.SVC(kernel="poly", degree=2, gamma=0.5).fit(rows, [0, 1]).decision_function(rows)
    np.testing.assert_allclose(decisions, [-1, 1], atol=1e-2)


@pytest.mark.parametrize("C", [1, 1e3, 1e10])
def test_inseparable_rows_at_any_cost(C):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model = dk.SVC(C, kernel="linear").fit(LINE, [0, 1, 0, 1])
    assert (C > 1e3 and len(caught) == 1) or np.allclose(
        [*model.coef_[0], *model.intercept_], [2 / 3, -1], atol=2e-3
    )


def test_overflow_is_named_and_the_next_fit_works():
    model = dk.SVC(kernel="poly", degree=200, gamma=1.0)
    rows = 10 * LINE + 10
    with pytest.raises(ValueError, match="overflow"):
        model.fit(rows, [0, 0, 1, 1])
    assert list(model.set_params(degree=1).fit(rows, [0, 0, 1, 1]).predict(rows)) == [0, 0, 1, 1]
    with pytest.raises(ValueError, match="overflow"):
        model.set_params(degree=3).fit(rows, [0, 0, 1, 1]).predict([[1e200]])


@pytest.mark.parametrize(
    "options",
    [{}, {"compression": "nystrom"}, {"compression": "hss", "leaf_size": 2}, {"polish": False}],
    ids=str,
)
def test_an_indefinite_kernel(options):
    rows = np.array([[1.0], [2.0]]).repeat(3, axis=0)
    labels = [0, 0, 0, 1, 1, 1]
    for kind in dk.SVC, dk.KernelDiscriminantAnalysis:
        assert np.isfinite(
            kind(kernel="sigmoid", gamma=1.0, **options).fit(rows, labels).decision_function(rows)
        ).all()


@pytest.mark.parametrize(
    ("values", "low", "high"), [([1, 1.02, 1.04, 1.1], 1.0, 1.1), ([5] * 4, 4.9, 5.1)]
)
def test_a_regression_without_support_vectors(values, low, high, tmp_path):
    dk.SVR(epsilon=0.1).fit(LINE, values).save(tmp_path / "model")
    predictions = dk.load(tmp_path / "model").predict(LINE)
    assert low <= predictions[0] <= high
    assert np.ptp(predictions) == 0


@pytest.mark.parametrize("columns", [4, 10_000_000])
def test_sparse_rows_with_wide_indices_and_very_many_columns(columns):
    rows = sp.csr_array(
        (np.ones(4), np.arange(4) * (columns // 4), np.arange(5)), shape=(4, columns)
    )
    rows.indices = rows.indices.astype(np.int64)
    rows.indptr = rows.indptr.astype(np.int64)
    dk.SVC(gamma=1.0).fit(sp.eye(4, 60_000, format="csr"), [0, 0, 1, 1]).predict(sp.eye(4, 60_000))
    tracemalloc.start()
    decisions = dk.SVC(gamma=1.0).fit(rows, [0, 0, 1, 1]).decision_function(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(decisions, np.array([-1, -1, 1, 1]) * 0.864665, atol=1e-5)
    assert peak < 100e6


def test_a_problem_too_flat_for_float32_ends_in_float64():
    rng = np.random.default_rng(1)
    rows, labels = rng.standard_normal((900, 1)), (rng.random(900) < 0.25).astype(int)
    model = dk.SVC(200, gamma=3.6, tol=1e-4).fit(rows, labels)
    assert kkt_violation(model, rows, labels, 200, 3.6) <= 1.05e-4
    assert model.report_.precision == "float64"


def test_rounding_errors_that_line_up():
    """Thousands of equal coefficients round the same way in float32."""
    rng = np.random.default_rng(0)
    rows = rng.random((40_000, 4))
    labels = (rows[:, 0] + 1.5 * rng.standard_normal(len(rows)) > 1.2).astype(int)
    model = dk.SVC(4.3, gamma=0.1, class_weight={1: 2.1}).fit(rows, labels)
    own = dense_kernel(rows[:1000], model.support_vectors_, gamma=0.1) @ model.dual_coef_[0]
    own += model.intercept_
    assert np.abs(model.decision_function(rows[:1000]) - own).max() <= model.tol / 2
    assert np.array_equal(model.predict(rows[:1000]), own > 0)
    costs = 4.3 * model.class_weight_[labels[::8]]
    assert kkt_violation(model, rows, labels, costs, 0.1, slice(None, None, 8)) <= model.tol


@pytest.mark.parametrize("options", [{}, {"multi_class": "ovr"}], ids=str)
def test_labels_are_those_of_the_decisions_even_on_a_boundary(options):
    rows, labels = blobs(3000, 3, features=20, spread=4.0)
    model = dk.SVC(**options).fit(rows, labels)
    inside, outside = rows[model.predict(rows) == 0][:200], rows[model.predict(rows) == 1][:200]
    for _ in range(25):
        middle = (inside + outside) / 2
        first = (model.decision_function(middle).argmax(axis=1) == 0)[:, None]
        inside, outside = np.where(first, middle, inside), np.where(first, outside, middle)
    assert model._function.rough is not None
    assert (model.predict(inside) == 0).all()
    assert (model.predict(outside) != 0).all()


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_sparse_rows_with_a_column_of_prices(kernel):
    rng = np.random.default_rng(0)
    prices = 1e7 * rng.integers(0, 20, (300, 1)) + rng.random((300, 1))
    rows = sp.hstack([sp.random(300, 3000, 0.003, random_state=0), prices], "csr")
    true = dense_kernel(rows, rows, kernel, gamma=0.1)
    matrix = dk.KernelMatrix(rows, kernel, gamma=0.1)
    tile = operator_over(rows, kernel=kernel, gamma=0.1).exact_tile
    assert isinstance(tile, MergingTile if kernel == "rbf" else SparseTile)
    np.testing.assert_allclose(matrix @ np.eye(300), true, atol=1e-6)


def test_labels_follow_the_decisions_where_rounding_is_measured():
    """The bound on rounding spans the whole margin, and many queries lie on the boundary."""
    X, y = wave(12_000, features=6, noise=2.0)
    model = dk.SVC(C=50, gamma=0.05).fit(X, y)
    assert model._function.rough.error > 1
    low, high = (X[model.decision_function(X) * sign > 0][:1000] for sign in (-1, 1))
    for _ in range(25):
        above = model.decision_function(middle := (low + high) / 2)[:, None] > 0
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    queries = np.vstack([X, low, high])
    np.testing.assert_array_equal(model.predict(queries), model.decision_function(queries) > 0)
