import dask.array as da
import numpy as np
import pytest

import daskkernel as dk
from daskkernel.compression.hss.build import CompressionWarning
from daskkernel.io.store import StoreError
from tests.support import compressed, dense_kernel, relative_error


def clumps(rows, features, seed=0):
    rng = np.random.default_rng(seed)
    town = rng.integers(0, 12, rows)
    X = rng.random((12, features))[town] + 10 ** rng.uniform(-4, -1, 12)[
        town, None
    ] * rng.standard_normal((rows, features))
    X[:20], X[20:25] = X[20], 50 * rng.random((5, features))
    return X


def vectors(rows):
    return np.random.default_rng(5).standard_normal((rows, 3))


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-6, 1e-9])
@pytest.mark.parametrize(
    ("features", "kernel", "gamma"),
    [(1, "rbf", 1e4), (2, "rbf", 300.0), (3, "rbf", 1.0), (6, "rbf", 20.0), (2, "laplacian", 10.0)],
)
def test_the_error_is_within_tol_and_solves_are_exact(features, kernel, gamma, tol):
    X, V = clumps(2500, features), vectors(2500)
    H = dk.HSSMatrix.from_kernel(dk.KernelMatrix(X, kernel, gamma), tol, leaf_size=64)
    error = relative_error(H @ V, dense_kernel(X, X, kernel, gamma) @ V)
    assert max(error, H.error) <= tol
    assert error < 3 * H.error + 1e-13
    solution = H.factor(0.01).solve(V)
    assert relative_error(H @ solution + 0.01 * solution, V) < 1e-6


@pytest.mark.parametrize("rows", [1, 2, 3, 65, 130])
def test_tiny_matrices(rows, tmp_path):
    X, V = clumps(200, 2)[-rows:], vectors(rows)
    H = dk.HSSMatrix.from_kernel(dk.KernelMatrix(X, gamma=5.0), 1e-8, leaf_size=64).to_zarr(
        tmp_path / "H"
    )
    assert (
        relative_error(
            H.factor(1.0).solve(V), np.linalg.solve(dense_kernel(X, X, gamma=5.0) + np.eye(rows), V)
        )
        < 1e-6
    )


def test_dask_rows_leaves_and_a_round_trip_through_zarr(anywhere, tmp_path):
    X, V = clumps(3001, 2), vectors(3001)
    H = dk.HSSMatrix.from_kernel(
        dk.KernelMatrix(da.from_array(X, chunks=(400, 1)), gamma=100.0), leaf_size=100
    )
    H.to_zarr(tmp_path / "H")
    again = dk.HSSMatrix.from_zarr(tmp_path / "H")
    assert relative_error(H @ V, dense_kernel(X, X, gamma=100.0) @ V) < 1e-4
    np.testing.assert_allclose(again @ V, H @ V, atol=1e-10)
    np.testing.assert_allclose(again.factor(1.0).solve(V), H.factor(1.0).solve(V), atol=1e-10)
    assert (again.error, again.nbytes, list(again.ranks)) == (H.error, H.nbytes, list(H.ranks))
    assert len(H.ranks) == 63
    assert H.nbytes < 1500 * len(X)
    for matrix in H, again:
        assert isinstance(matrix.leaves, da.Array)
        assert matrix.leaves.numblocks[0] > 1
        for block, rows in zip(matrix.leaves.compute(), matrix.leaf_rows, strict=True):
            np.testing.assert_allclose(
                block[: len(rows), : len(rows)],
                dense_kernel(X[rows], X[rows], gamma=100.0),
                atol=1e-12,
            )

    next((tmp_path / "H").glob("subtree-1/values/c/*")).unlink()
    with pytest.raises(StoreError, match="damaged"):
        again @ V


def test_a_rank_cap_warns_with_the_true_error_and_an_indefinite_matrix_still_solves():
    X = np.random.default_rng(0).random((2000, 4))
    V = vectors(2000)
    with pytest.warns(CompressionWarning, match="rank cap"):
        H = dk.HSSMatrix.from_kernel(dk.KernelMatrix(X, gamma=3.0), 1e-6, leaf_size=64, rank=8)
    dense = H @ np.eye(2000)
    assert H.ranks.max() == 8
    assert 0.5 < H.error / relative_error(dense, dense_kernel(X, X, gamma=3.0)) < 3
    assert np.linalg.eigvalsh(dense)[0] < -0.1
    factor = H.factor(0.01)
    assert not factor.definite
    assert relative_error((dense + 0.01 * np.eye(2000)) @ factor.solve(V), V) < 1e-6


def test_storage_grows_linearly():
    X = np.random.default_rng(0).random((16_000, 2))
    small, large = (
        dk.HSSMatrix.from_kernel(dk.KernelMatrix(X[:n], gamma=50.0)) for n in (4000, 16_000)
    )
    assert large.nbytes < 4.2 * small.nbytes


@pytest.mark.parametrize("bad", [{"tol": 0}, {"tol": 2}, {"leaf_size": 1}, {"rank": 0}], ids=str)
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        dk.HSSMatrix.from_kernel(dk.KernelMatrix(np.eye(3)), **bad)


@pytest.mark.parametrize("rows", [100, 1100])
def test_the_diagonal_of_the_inverse_with_a_shift_for_each_row(rows):
    rng = np.random.default_rng(0)
    matrix, shifts = compressed("hss", rng.random((rows, 2)), gamma=30), rng.uniform(1, 3, rows)
    expected = np.linalg.inv(matrix @ np.eye(rows) + np.diag(shifts)).diagonal()
    np.testing.assert_allclose(matrix.factor(shifts).diagonal(), expected, rtol=1e-8)
