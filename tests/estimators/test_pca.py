import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import decomposition

import daskkernel as dk
from daskkernel.training.shifted import components
from tests.support import dense_kernel

X, QUERIES = np.random.default_rng(0).gamma(2, size=(2, 900, 4)) * [1, 0.7, 0.5, 0.3]


def assert_alike(ours, theirs, queries, error=1e-3):
    np.testing.assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, rtol=error / 10)
    np.testing.assert_allclose(ours.eigenvectors_, theirs.eigenvectors_, atol=error / 10)
    expected = theirs.transform(queries)
    np.testing.assert_allclose(ours.transform(queries), expected, atol=error * expected.std())


@pytest.mark.parametrize(
    ("kernel", "solver", "route"),
    [
        ("rbf", "auto", "lanczos"),
        ("rbf", "dense", "dense"),
        ("rbf", "randomized", "randomized"),
        ("poly", "arpack", "lanczos"),
        ("cosine", "auto", "lanczos"),
        ("linear", "auto", "direct"),
    ],
)
def test_it_is_scikit_learns_with_its_signs(anywhere, kernel, solver, route):
    ours = dk.KernelPCA(3, kernel=kernel, eigen_solver=solver).fit(da.from_array(X, (250, 4)))
    assert ours.report_.route.solver == route
    assert_alike(ours, decomposition.KernelPCA(3, kernel=kernel).fit(X), QUERIES)


@pytest.mark.parametrize("form", [sp.csr_matrix, lambda rows: dense_kernel(rows, X, gamma=0.25)])
def test_sparse_rows_and_a_given_matrix(form):
    kernel = "rbf" if form is sp.csr_matrix else "precomputed"
    ours, theirs = (m.KernelPCA(5, kernel=kernel).fit(form(X)) for m in (dk, decomposition))
    assert_alike(ours, theirs, form(QUERIES))


def test_a_start_from_a_sample_and_a_short_basis_reach_the_same(monkeypatch):
    monkeypatch.setattr(components, "_LEAST_FOR_START", 0)
    monkeypatch.setattr(components, "_START_ROWS", 300)
    monkeypatch.setattr(components.eigen, "MOST_BLOCKS", 2)
    ours = dk.KernelPCA(6, kernel="rbf").fit(X)
    assert ours.report_.route.start == "sample"
    assert_alike(ours, decomposition.KernelPCA(6, kernel="rbf").fit(X), QUERIES)


def test_all_components_for_few_rows_or_few_columns():
    for rows, kernel in (X[:40], "rbf"), (np.tile(X, (7, 1)), "linear"):
        model = dk.KernelPCA(kernel=kernel)
        projections = model.fit_transform(rows)
        assert projections.shape[1] == (39 if kernel == "rbf" else 4)
        np.testing.assert_allclose(model.transform(rows), projections, atol=1e-6)
    with pytest.raises(ValueError, match="Pass the number"):
        dk.KernelPCA(kernel="rbf").fit(np.tile(X, (7, 1)))
    assert dk.KernelPCA(6).fit_transform(X)[:, 4:].tolist() == [[0, 0]] * 900
    assert dk.KernelPCA(6, remove_zero_eig=True).fit_transform(X).shape == (900, 4)


def test_the_inverse_is_scikit_learns_is_lazy_and_saves(tmp_path):
    given = {"kernel": "rbf", "alpha": 0.1, "fit_inverse_transform": True}
    ours, theirs = (m.KernelPCA(5, **given).fit(X) for m in (dk, decomposition))
    ours.save(tmp_path / "model")
    model = dk.load(tmp_path / "model")
    found = model.inverse_transform(model.transform(da.from_array(QUERIES, (300, 4))))
    assert isinstance(found, da.Array)
    expected = theirs.inverse_transform(theirs.transform(QUERIES))
    np.testing.assert_allclose(found.compute(), expected, atol=2e-3)
    np.testing.assert_allclose(model.X_transformed_fit_, theirs.X_transformed_fit_, atol=1e-4)
    assert not hasattr(dk.KernelPCA(2).fit(X), "dual_coef_")
