"""The Matern kernel everywhere, against scikit-learn's."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm

import daskkernel as dk
from daskkernel.compression.fourier import FourierMap
from daskkernel.io.store import StoreError
from daskkernel.kernels.definition import Kernel
from daskkernel.kernels.planning import candidate_tiles, choose_tile
from daskkernel.matrix.outline import block_outline
from tests.support import dense_kernel, relative_error

each_smoothness = pytest.mark.parametrize("smoothness", [0.5, 1.5, 2.5])
X = np.random.default_rng(0).standard_normal((500, 3))
y = np.sin(2 * X[:, 0]) + X[:, 1]


def matern(A, B, gamma, smoothness):
    return dense_kernel(A, B, "matern", gamma, smoothness=smoothness)


def tiles_for(rows, gamma, smoothness):
    return candidate_tiles(Kernel("matern", gamma, smoothness=smoothness), block_outline(rows))


@pytest.mark.parametrize("question", ["family", "stationary", "polynomial"])
def test_an_unknown_name_is_no_kernel(question):
    with pytest.raises(ValueError, match="kernel must be one of"):
        getattr(Kernel("cubic"), question)


@pytest.mark.parametrize("smoothness", [1, 3.5, "1.5", None, np.nan])
def test_other_smoothnesses_are_refused(smoothness):
    with pytest.raises(ValueError, match="smoothness must be"):
        dk.SVR(kernel="matern", smoothness=smoothness).fit(X, y)


@each_smoothness
@pytest.mark.parametrize("gamma", [1e-3, 0.3, 30.0])
def test_every_layout_keeps_its_bound_on_equal_and_nearly_equal_rows(smoothness, gamma):
    rng = np.random.default_rng(1)
    rows = rng.standard_normal((40, 70)) * (rng.random((40, 70)) < 0.4)
    rows = np.vstack([rows * (1 + gap) for gap in (0, 0, 1e-9, 1e-6, 1e-3, 0.1)])
    true, sparse = matern(rows, rows, gamma, smoothness), sp.csr_matrix(rows)
    tiles = tiles_for(sparse, gamma, smoothness)
    assert len({type(tile) for tile in tiles}) == 4
    for tile in tiles:
        points = tile.pack(sparse)
        assert np.abs(tile.block(points, points) - true).max() <= 4 * tile.worst_error
        sums = tile.product(points, points, np.ones((len(rows), 1)))[:, 0]
        assert np.abs(sums - true.sum(axis=1)).max() <= tile.product_error * len(rows)
        assert np.abs(tile.block(tile.pack(np.full((1, 70), 1e100)), points)).max() < 1e-20
    assert choose_tile(tiles, 1e-11).error <= 1e-11


@each_smoothness
def test_skipped_blocks_are_under_the_rounding_error(smoothness):
    rows = np.random.default_rng(2).random((6000, 2))
    tile = choose_tile(tiles_for(rows, 150.0, smoothness), 1e-11)
    sums = tile.product(tile.pack(rows), tile.pack(rows), np.ones((6000, 1)))[:200, 0]
    assert tile.sketch
    assert relative_error(sums, matern(rows[:200], rows, 150.0, smoothness).sum(axis=1)) < 1e-12


@each_smoothness
@pytest.mark.parametrize("size", [100, 500])
def test_an_svm_is_libsvms_on_the_same_matrix(smoothness, size, tmp_path):
    rows, targets = X[:size], y[:size]
    model = dk.SVR(kernel="matern", smoothness=smoothness, tol=1e-6).fit(rows, targets)
    assert model.gamma_ == pytest.approx((3 * rows.var()) ** -0.5)
    K = matern(X + 0.1, rows, model.gamma_, smoothness)
    oracle = sklearn.svm.SVR(kernel="precomputed", tol=1e-6)
    oracle.fit(matern(rows, rows, model.gamma_, smoothness), targets)
    model.save(tmp_path / "model")
    assert np.abs(dk.load(tmp_path / "model").predict(X + 0.1) - oracle.predict(K)).max() < 1e-4
    with pytest.raises(ValueError, match="smoothness"):
        model.set_params(smoothness=(smoothness + 1) % 3).partial_fit(rows, targets)


def test_the_discriminant_is_that_of_the_same_matrix():
    settings = {"alpha": 0.1, "tol": 1e-6}
    model = dk.KernelDiscriminantAnalysis(kernel="matern", gamma=0.5, smoothness=2.5, **settings)
    K = matern(X, X, 0.5, 2.5)
    oracle = dk.KernelDiscriminantAnalysis(kernel="precomputed", **settings).fit(K, y > 0)
    assert relative_error(model.fit(X, y > 0).transform(X), oracle.transform(K)) < 1e-3


@each_smoothness
def test_hss_and_fourier_features_approximate_it(smoothness):
    K = dk.KernelMatrix(X[:, :2], "matern", 2.0, smoothness=smoothness)
    true = matern(X[:, :2], X[:, :2], 2.0, smoothness)
    assert relative_error(dk.HSSMatrix.from_kernel(K, 1e-5, 32) @ X, true @ X) < 2e-5
    features = FourierMap.draw(K._prepare()[1], 40_000, np.random.default_rng(0)).features
    some = features(X[:50, :2])
    assert np.abs(some @ some.T - true[:50, :50]).max() < 0.025


@pytest.mark.parametrize("compression", ["nystrom", "fourier", "hss"])
def test_approximate_models_are_near_the_exact_one(compression):
    exact = dk.SVC(kernel="matern", smoothness=2.5)
    rough = dk.SVC(kernel="matern", smoothness=2.5, compression=compression, polish=False)
    assert np.mean(rough.fit(X, y > 0).predict(X) == exact.fit(X, y > 0).predict(X)) > 0.97


def test_a_store_keeps_its_smoothness(tmp_path):
    dk.KernelMatrix(X[:300], "matern", 0.7, smoothness=2.5).to_zarr(tmp_path)
    K = dk.KernelMatrix.from_zarr(tmp_path).append(X[300:])
    assert relative_error(K @ y, matern(X, X, 0.7, 2.5) @ y) < 1e-5
    with pytest.raises(StoreError):
        dk.KernelMatrix(X[:300], "matern", 0.7, smoothness=0.5).to_zarr(tmp_path)
