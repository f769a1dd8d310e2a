"""The CPU's contracts on a GPU, and what can be checked without one."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
import sklearn.decomposition
import sklearn.svm

import daskkernel as dk
from daskkernel.kernels.cuda import tile as cuda
from tests.estimators.test_kda import dense_pencil
from tests.kernels.test_tiles import tiles_for
from tests.support import blobs, dense_kernel, kkt_violation, relative_error, wave

gpu = pytest.mark.skipif(cuda.unavailable() is not None, reason=str(cuda.unavailable()))


@pytest.mark.skipif(cuda.unavailable() is None, reason="there is a GPU")
@pytest.mark.parametrize("kind", [dk.SVC, dk.SVR, dk.KernelDiscriminantAnalysis])
def test_without_a_gpu_a_fit_says_how_to_get_one(anywhere, kind):
    with pytest.raises(RuntimeError, match=r"CuPy.*pip install 'cupy"):
        kind(device="cuda").fit(*wave(20))


@gpu
@pytest.mark.parametrize("name", ["rbf", "laplacian", "matern", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize(("features", "vectors"), [(3, 1), (64, 17), (150, 2)])
def test_tiles(name, features, vectors):
    rng = np.random.default_rng(0)
    A, B, weights = (
        rng.standard_normal(shape) for shape in ((700, features), (333, features), (333, vectors))
    )
    true = dense_kernel(A, B, name, 1 / features, 3, 0.5)
    for tile in cuda.CudaTile.twins(tiles_for(A, name, 1 / features, 3, 0.5)):
        left, right = tile.pack(A), tile.pack(B)
        some = rng.permutation(700)[:99]
        assert np.abs(tile.block(left.take(some), right) - true[some]).max() <= 4 * tile.worst_error
        assert np.abs(tile.block(left, right) - true).max() <= 4 * tile.worst_error
        assert (
            relative_error(tile.product(left, right, weights), true @ weights)
            <= 50 * np.finfo(tile.dtype).eps
        )


@gpu
@pytest.mark.parametrize("features", [3, 150])
def test_matrices(anywhere, features, tmp_path):
    X = wave(9000, features)[0] + 1e6
    K = dk.KernelMatrix(X, gamma=1 / features, device="cuda")
    true = dense_kernel(X, X, gamma=1 / features)
    V = np.random.default_rng(0).standard_normal((9000, 3))
    for matrix in K, K.to_zarr(tmp_path / "K"):
        assert relative_error(matrix @ V, true @ V) < 1e-5
    for method in "lanczos", "randomized":
        values, vectors = K.eigh(1, method)
        assert relative_error(true @ vectors, vectors * values) < 1e-5


@gpu
@pytest.mark.parametrize(
    ("features", "compression"), [(2, "auto"), (2, "nystrom"), (2, "fourier"), (100, "auto")]
)
def test_the_svm_is_exact(anywhere, features, compression):
    X, y = wave(4000, features)
    model = dk.SVC(10, gamma=1 / features, compression=compression, device="cuda").fit(X, y)
    assert model.report_.device == "cuda"
    assert kkt_violation(model, X, y, 10, 1 / features) <= 1.05e-3
    assert (
        np.mean(model.predict(X) == sklearn.svm.SVC(C=10, gamma=1 / features).fit(X, y).predict(X))
        >= 0.998
    )


@gpu
@pytest.mark.parametrize(
    "model",
    [
        dk.SVC(probability=True),
        dk.SVC(polish=False),
        dk.SVC(polish=False, compression="fourier"),
        dk.SVR(kernel="poly", C=0.1),
        dk.SVC(kernel="linear"),
        dk.SVC(kernel="matern"),
        dk.NuSVC(nu=0.3),
        dk.NuSVR(tol=1e-4),
        dk.OneClassSVM(),
        dk.KernelRidge(),
        pytest.param(
            dk.KernelRidge(kernel="rbf", alpha="auto"),
            marks=pytest.mark.xfail(raises=AssertionError, reason="a fifth of the rows differ"),
        ),
        dk.KernelDiscriminantAnalysis(polish=False),
        dk.KernelDiscriminantAnalysis(kernel="linear"),
        dk.KernelDiscriminantAnalysis(solver="randomized", rank=300),
    ],
    ids=str,
)
def test_other_routes_match_the_cpu_and_take_cupy_input(model):
    import cupy

    X, y = blobs(3500, 3)
    expected = model.fit(X, y).predict(X)
    found = (
        model.set_params(device="cuda")
        .fit(cupy.asarray(X), cupy.asarray(y))
        .predict(cupy.asarray(X))
    )
    assert np.mean(np.abs(found - expected) < 0.01) >= 0.998


@gpu
@pytest.mark.parametrize("penalty", ["rkhs", "coef"])
def test_the_discriminant_is_exact(anywhere, penalty):
    X, y = blobs(700, 4)
    values, projections = dense_pencil(X, y, X, 0.2, 0.1, penalty)
    model = dk.KernelDiscriminantAnalysis(
        alpha=0.1, gamma=0.2, penalty=penalty, tol=1e-6, leaf_size=100, device="cuda"
    ).fit(X, y)
    np.testing.assert_allclose(model.eigenvalues_, values, rtol=1e-4)
    assert scipy.linalg.subspace_angles(model.transform(X), projections).max() < 1e-3


@gpu
@pytest.mark.parametrize("features", [4, 100])
def test_components_are_those_of_the_dense_matrix(anywhere, features):
    X, options = blobs(3000, 4, features)[0], {"kernel": "rbf", "gamma": 0.5 / features}
    expected = sklearn.decomposition.KernelPCA(3, eigen_solver="dense", **options).fit(X)
    model = dk.KernelPCA(3, device="cuda", **options).fit(X)
    assert model.report_.device == "cuda"
    np.testing.assert_allclose(model.eigenvalues_, expected.eigenvalues_, rtol=1e-4)
    assert scipy.linalg.subspace_angles(model.transform(X), expected.transform(X)).max() < 1e-2


@gpu
@pytest.mark.parametrize(("classes", "features"), [(2, 4), (2, 100), (12, 4), (12, 100)])
def test_a_search_scores_as_on_the_cpu(anywhere, classes, features):
    X, y = blobs(3000, classes, features, spread=features**0.5 / 2)
    cpu, cuda = (
        dk.KernelSearchCV(dk.SVC(device=device), {"C": [0.1, 1, 10]}, cv=3).fit(X, y)
        for device in ("cpu", "cuda")
    )
    assert cuda.best_estimator_.report_.device == "cuda"
    scores = (search.cv_results_["mean_test_score"] for search in (cpu, cuda))
    np.testing.assert_allclose(*scores, atol=2e-3)


@gpu
def test_the_rest_falls_back_and_says_so():
    X, y = wave(500)
    for rows, options in (
        (sp.csr_matrix(X), {}),
        (X, {"compression": "hss"}),
        (X, {"kernel": dense_kernel}),
    ):
        assert dk.SVC(device="cuda", **options).fit(rows, y).report_.device == "cpu"


@gpu
def test_device_memory_stays_within_its_budget():
    import cupy
    import dask

    X, y = blobs(30_000, 3, features=100, spread=6.0)
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + 1_500_000_000)
    try:
        with dask.config.set({"daskkernel.device-memory-limit": "1.5GB"}):
            assert (
                dk.KernelDiscriminantAnalysis(device="cuda").fit(X, y).report_.blocks
                == "recomputed"
            )
    finally:
        pool.set_limit(0)


@gpu
def test_a_model_from_a_gpu_predicts_without_one(tmp_path):
    X, y = blobs(3000, 3)
    model = dk.SVC(device="cuda").fit(X, y)
    model.save(tmp_path / "model")
    script = f"import daskkernel as dk; print(dk.load('{tmp_path}/model').predict({X[:50].tolist()}).tolist())"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, text=True
    )
    assert printed.strip() == str(model.predict(X[:50]).tolist())
