import dask.array as da
import numpy as np
import pytest

import daskkernel as dk
from tests.support import counting, dense_kernel, leaving_nothing_on, relative_error, wave


@pytest.mark.parametrize("features", [3, 150])
@pytest.mark.parametrize("stored", [False, True])
def test_products_and_entries_match_the_dense_matrix(anywhere, features, stored, tmp_path):
    X, _ = wave(4300, features)
    K = dk.KernelMatrix(X, gamma=1 / features)
    true = dense_kernel(X, X, gamma=1 / features)
    if stored:
        K.to_zarr(tmp_path / "K")
        K = dk.KernelMatrix.from_zarr(tmp_path / "K")
    V = np.random.default_rng(1).standard_normal((len(X), 3))
    assert (K.shape, K.dtype) == (true.shape, np.float32)
    assert relative_error(K @ V, true @ V) < 1e-5
    assert relative_error(K @ V[:, 0], true @ V[:, 0]) < 1e-5
    assert relative_error(V.T @ K, V.T @ true) < 1e-5
    assert relative_error((K @ da.from_array(V, chunks=1000)).compute(), true @ V) < 1e-5
    assert np.abs(K.to_dask().compute() - true).max() < 1e-5


def test_float64_is_chosen_where_float32_would_miss_the_bound():
    X = np.random.default_rng(0).random((2000, 1)) * 3000
    K = dk.KernelMatrix(X, gamma=1.0)
    v = np.random.default_rng(1).standard_normal(2000)
    assert K.dtype == np.float64
    assert relative_error(K @ v, dense_kernel(X, X) @ v) < 1e-9


def test_making_one_computes_nothing_and_using_it_computes_the_rows_once(anywhere, tmp_path):
    X, _ = wave(400, 4)
    with counting(tmp_path / "calls") as (note, calls):
        K = dk.KernelMatrix(da.from_array(X, chunks=(100, 2)).map_blocks(note, meta=X[:0]))
        assert (K.shape, calls()) == ((400, 400), 0)
        K @ np.ones(400)
        product = K @ X
        assert calls() == 8
    assert relative_error(product, dense_kernel(X, X, gamma=1 / (4 * X.var())) @ X) < 1e-5


def test_a_square_input_and_its_transpose_are_not_confused(client):
    X, _ = wave(30, 30)
    for rows in X, X.T:
        assert (
            relative_error(
                dk.KernelMatrix(rows, gamma=0.01) @ X, dense_kernel(rows, rows, gamma=0.01) @ X
            )
            < 1e-5
        )


@pytest.mark.parametrize(
    ("vectors", "message"), [(np.ones(9), "shape"), (np.full(10, np.nan), "NaN")]
)
def test_bad_vectors_are_refused(vectors, message):
    with pytest.raises(ValueError, match=message):
        dk.KernelMatrix(np.eye(10)) @ vectors


def test_a_failed_product_leaves_nothing_on_the_workers(client):
    def fail():
        K = dk.KernelMatrix(np.ones((4000, 2)), kernel=lambda A, B: np.zeros((1, 1)))
        with pytest.raises(ValueError, match="must return a finite matrix"):
            K @ np.ones(4000)

    with leaving_nothing_on(client):
        fail()
