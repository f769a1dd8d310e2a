import numpy as np
import pytest

import daskkernel as dk
from tests.support import dense_kernel, relative_error, wave

X = wave(1200, 3)[0]
TRUE = dense_kernel(X, X, gamma=0.5)
CENTRED = TRUE - TRUE.mean(axis=0) - TRUE.mean(axis=1)[:, None] + TRUE.mean()


def matrix(kind, folder):
    K = dk.KernelMatrix(X, gamma=0.5)
    return (
        K
        if kind == "lazy"
        else K.to_zarr(folder / "K")
        if kind == "stored"
        else dk.HSSMatrix.from_kernel(K, 1e-7)
    )


@pytest.mark.parametrize("method", ["lanczos", "randomized"])
@pytest.mark.parametrize("kind", ["lazy", "stored", "hss"])
def test_eigenpairs_match_numpy_with_repeatable_signs(anywhere, kind, method, tmp_path):
    K = matrix(kind, tmp_path)
    for ours, dense in (K, TRUE), (K.centered(), CENTRED):
        true_values, true_vectors = (part[..., :-7:-1] for part in np.linalg.eigh(dense))
        true_vectors = true_vectors * np.sign(
            true_vectors[np.abs(true_vectors).argmax(axis=0), range(6)]
        )
        values, vectors = ours.eigh(6, method=method, random_state=len(kind))
        np.testing.assert_allclose(values, true_values, rtol=1e-5)
        np.testing.assert_allclose(vectors, true_vectors, atol=2e-4)


@pytest.mark.parametrize("kind", ["lazy", "stored"])
def test_centred_entries_and_products(kind, tmp_path):
    centred = matrix(kind, tmp_path).centered()
    assert np.abs(centred.to_dask().compute() - CENTRED).max() < 1e-5
    assert relative_error(centred @ X, CENTRED @ X) < 1e-5


@pytest.mark.parametrize("method", ["lanczos", "randomized"])
@pytest.mark.parametrize(("rows", "k"), [(1, 1), (5, 5), (400, 8), (1200, 150)])
def test_more_pairs_than_the_rank(method, rows, k):
    values, vectors = dk.KernelMatrix(X[:rows], kernel="linear").eigh(k, method)
    np.testing.assert_allclose(
        values, np.linalg.eigvalsh(X[:rows] @ X[:rows].T)[::-1][:k], atol=1e-5 * values[0]
    )
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(k), atol=1e-10)


def test_a_flat_spectrum_needs_restarts():
    dense = dense_kernel(X, X, gamma=60.0)
    values, vectors = dk.KernelMatrix(X, gamma=60.0).eigh(30)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(dense)[:-31:-1], rtol=1e-5)
    assert relative_error(dense @ vectors, vectors * values) < 1e-5


@pytest.mark.parametrize(
    ("arguments", "message"), [((0,), "k must"), ((1201,), "1 to 1200"), ((2, "qr"), "method")]
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        dk.KernelMatrix(X).eigh(*arguments)
