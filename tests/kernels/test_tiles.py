import numpy as np
import pytest
import scipy.sparse as sp

from daskkernel.kernels.definition import Kernel
from daskkernel.kernels.ordering import tree_order
from daskkernel.kernels.planning import candidate_tiles, choose_tile
from daskkernel.kernels.spatial import DifferenceTile
from daskkernel.matrix.outline import block_outline
from tests.support import dense_kernel, relative_error


def tiles_for(X, *kernel):
    return candidate_tiles(Kernel(*kernel), block_outline(X))


@pytest.mark.parametrize("name", ["rbf", "laplacian", "matern", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("seed", range(4))
def test_every_tile_matches_numpy_within_its_stated_error(name, seed):
    rng = np.random.default_rng(seed)
    rows, columns, features = rng.integers(1, 300, 3)
    A, B = (
        rng.standard_normal((n, features)) * (rng.random((n, features)) < 0.3)
        for n in (rows, columns)
    )
    parameters = name, 1 / features, 3, 0.5
    true = dense_kernel(A, B, *parameters)
    weights = rng.standard_normal((columns, 1 + seed))
    form = sp.csr_matrix if seed % 2 else np.asarray
    for tile in tiles_for(form(np.vstack([A, B])), *parameters):
        left, right = tile.pack(form(A)), tile.pack(form(B))
        assert np.abs(tile.block(left, right) - true).max() <= 4 * tile.worst_error
        assert (
            relative_error(tile.product(left, right, weights), true @ weights)
            <= 50 * np.finfo(tile.dtype).eps
        )


@pytest.mark.parametrize("features", [2, 100])
@pytest.mark.parametrize("offsets", [(1.7e9, 1.7e9), (0, 1e4), (-1e9, 1e9)])
def test_rows_far_from_the_origin_or_from_each_other(features, offsets):
    X = np.random.default_rng(0).standard_normal((200, features)) + np.repeat(offsets, 100)[:, None]
    tile = choose_tile(tiles_for(X, "rbf", 1 / features), 3e-6)
    points = tile.pack(X)
    assert np.abs(tile.block(points, points) - dense_kernel(X, X, gamma=1 / features)).max() < 1e-5


def test_a_query_beyond_float32_is_near_nothing():
    X = np.random.default_rng(0).standard_normal((50, 3))
    for tile in tiles_for(X, "rbf", 1.0):
        assert np.abs(tile.block(tile.pack(np.full((2, 3), 1e100)), tile.pack(X))).max() < 1e-20


@pytest.mark.parametrize(
    ("features", "gamma"), [(1, 0.5), (2, 3.0), (2, 500.0), (3, 1.0), (2, 1e6), (5, 40.0)]
)
@pytest.mark.parametrize(("dtype", "tol"), [(np.float32, 1e-5), (np.float64, 1e-12)])
def test_large_products_keep_their_accuracy_through_grids_and_skipped_blocks(
    features, gamma, dtype, tol
):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((30_000, features)).astype(np.float32)
    weights = rng.standard_normal((30_000, 1))
    tiles = tiles_for(X, "rbf", gamma)
    tile = next(t for t in tiles if t.dtype == dtype and isinstance(t, DifferenceTile))
    queries = np.vstack([X[:200], X[:50] + 4, X[:5] + 1e4, X])
    found = tile.product(tile.pack(queries), tile.pack(X), weights)[:255]
    true = dense_kernel(queries[:255], X, gamma=gamma) @ weights
    assert relative_error(found, true) < max(tol, 2 * tile.error)


def test_tree_order_is_a_permutation_with_compact_runs():
    X = np.random.default_rng(0).random((5000, 2))
    X[:500] = 0.5
    order = tree_order(X, np.minimum(np.arange(257) * 32, 5000))
    assert sorted(order) == list(range(5000))
    assert np.mean([np.ptp(X[order[k : k + 32]], axis=0).prod() for k in range(0, 5000, 32)]) < 0.01
