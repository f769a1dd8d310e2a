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
from daskkernel.solvers import blocks_cuda
from daskkernel.solvers.smo_cuda import smo_on_each
from tests.estimators.test_kda import dense_pencil
from tests.kernels.test_tiles import tiles_for
from tests.solvers.oracles import KINDS, case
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
        blocks = tile.blocks_of_runs(left.take(slice(0, 600)), right, 3).get()
        expected = np.einsum("kikj->kij", true[:600].reshape(3, 200, 3, 111))
        assert np.abs(blocks - expected).max() <= 4 * tile.worst_error
        images = tile.products_of_runs(left, right, weights[:, 0].reshape(3, 111)).get()
        expected = (true * weights[:, 0]).reshape(700, 3, 111).sum(axis=2).T
        assert relative_error(images, expected) <= 50 * np.finfo(tile.dtype).eps
        assert (
            relative_error(tile.product(left, right, weights), true @ weights)
            <= 50 * np.finfo(tile.dtype).eps
        )


@gpu
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("size", "dtype"), [(5, np.float64), (300, np.float32), (1100, np.float64)]
)
def test_each_block_reaches_libsvms_optimum(kind, size, dtype):
    import cupy

    known = case(kind, size)
    problem, orders = known.problem, np.random.default_rng(0).random((3, size)).argsort()
    rows = np.stack([np.zeros(size), problem.target, problem.low, problem.high], axis=1)[orders]
    blocks = cupy.asarray(known.K[orders[:, :, None], orders[:, None]], dtype, order="C")
    found = smo_on_each(blocks, rows, problem.epsilon, 1e-4, 10**6, 1)[0]
    for coef, order in zip(found, orders, strict=True):
        known.assert_optimal(coef[order.argsort()], 2e-4)
    assert smo_on_each(blocks, rows, problem.epsilon, 0, 1, 1)[1] == 3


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
@pytest.mark.parametrize("features", [6, 80])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SVC", {"C": 10}),
        ("SVR", {"C": 3}),
        ("NuSVC", {"nu": 0.4}),
        ("NuSVR", {"C": 3}),
        ("OneClassSVM", {"nu": 0.1}),
    ],
)
def test_many_blocks_at_once_give_libsvms_model_and_repeat(name, options, features, monkeypatch):
    counts, steps = [], blocks_cuda.smo_on_each
    monkeypatch.setattr(blocks_cuda, "LEAST_FREE", 300)
    monkeypatch.setattr(blocks_cuda, "_SIZE", 200)
    monkeypatch.setattr(
        blocks_cuda, "smo_on_each", lambda K, *rest: counts.append(len(K)) or steps(K, *rest)
    )
    X, y = wave(5000, features)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    options = options | {"gamma": 1.0 if features == 6 else 0.04, "tol": 1e-4}
    model, again = (getattr(dk, name)(device="cuda", **options).fit(X, y, weights) for _ in "12")
    oracle = getattr(sklearn.svm, name)(**options).fit(X, y, weights)
    method = "predict" if name.endswith("SVR") else "decision_function"
    assert max(counts) >= 4
    np.testing.assert_allclose(getattr(model, method)(X), getattr(oracle, method)(X), atol=5e-3)
    np.testing.assert_array_equal(model.dual_coef_, again.dual_coef_)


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
        dk.KernelRidge(kernel="rbf"),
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
def test_ridge_regression_chooses_an_alpha_near_the_best():
    X = wave(3000, 3)[0]
    y = np.sin(2 * X[:, 0]) + 0.3 * np.random.default_rng(1).standard_normal(len(X))
    model = dk.KernelRidge(kernel="rbf", gamma=0.5, alpha="auto", device="cuda").fit(X, y)
    values, vectors = np.linalg.eigh(dense_kernel(X, X, gamma=0.5))

    def fitted(alpha):
        return vectors @ (values / (values + alpha) * (y @ vectors))

    def left_out_error(alpha):
        return np.mean(((y - fitted(alpha)) / (1 - vectors**2 @ (values / (values + alpha)))) ** 2)

    np.testing.assert_allclose(model.predict(X), fitted(model.alpha_), atol=0.01)
    assert left_out_error(model.alpha_) < 1.01 * min(map(left_out_error, np.logspace(-4, 2, 25)))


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
