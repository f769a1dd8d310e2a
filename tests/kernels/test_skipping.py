import numpy as np
import pytest
import scipy.sparse as sp

from daskkernel.kernels import builtin, skipping
from daskkernel.kernels.definition import Kernel
from daskkernel.kernels.planning import candidate_tiles
from daskkernel.kernels.points import concatenate
from daskkernel.matrix.outline import block_outline
from tests.support import dense_kernel

SIZE = 6000


def one_hot(rng):
    """Some categories are too rare for any sample."""
    categories = np.minimum(rng.geometric(0.15, SIZE), 40) - 1
    return np.hstack([rng.random((SIZE, 4)), np.eye(40)[categories]])


def clusters(rng):
    centres = 0.3 * rng.standard_normal((12, 100))
    return 1e3 + centres[rng.integers(0, 12, SIZE)] + 0.01 * rng.standard_normal((SIZE, 100))


def topics(rng):
    words = rng.integers(0, 150, (10, 12))[rng.integers(0, 10, SIZE)]
    rows = np.zeros((SIZE, 150))
    np.put_along_axis(rows, words, 0.4 + 0.05 * rng.random(words.shape), axis=1)
    return rows


def outliers(rng):
    rows = 8 * rng.random((SIZE, 4))
    rows[::200] *= 100
    return rows


def spread_out(rows):
    """The same distances, among a billion columns."""
    rows = sp.csr_matrix(rows)
    return sp.csr_matrix((rows.data, rows.indices * 100_003, rows.indptr), (rows.shape[0], 10**9))


@pytest.fixture
def computed(monkeypatch):
    """The entries of each batch that a product goes on to compute."""
    counts = []

    def counting(sketch, link, left, right, run, cost):
        for batch in skipping.near_batches(sketch, link, left, right, run, cost):
            counts.append(run * np.diff(batch.spans).sum())
            yield batch

    monkeypatch.setattr(builtin, "near_batches", counting)
    return counts


@pytest.mark.parametrize(
    ("make", "form", "name", "gamma", "layouts"),
    [
        (one_hot, np.asarray, "rbf", 32.0, 3),
        (one_hot, sp.csr_matrix, "rbf", 32.0, 4),
        (one_hot, np.asarray, "laplacian", 32.0, 2),
        (clusters, np.asarray, "rbf", 6.0, 3),
        (topics, spread_out, "rbf", 25.0, 2),
        (outliers, np.asarray, "rbf", 20.0, 3),
    ],
)
def test_every_layout_skips_and_keeps_its_bound(make, form, name, gamma, layouts, computed):
    rng = np.random.default_rng(0)
    X = make(rng)
    rows, columns = rng.permutation(SIZE)[:5001], rng.permutation(SIZE)[:403]
    weights = rng.standard_normal((2, 403)).T
    true = dense_kernel(X[rows], X[columns], name, gamma) @ weights
    tiles = candidate_tiles(Kernel(name, gamma), block_outline(form(X)))
    assert len({type(tile) for tile in tiles}) == layouts
    for tile in tiles:
        computed.clear()
        points = concatenate([tile.pack(form(X[:2500])), tile.pack(form(X[2500:]))])
        found = tile.product(points.take(rows), points.take(columns), weights)
        assert 0 < sum(computed) < 0.7 * len(rows) * len(columns)
        assert np.abs(found - true).max() <= tile.product_error * np.abs(weights).sum(axis=0).min()
        assert tile.product_time(SIZE, SIZE) < 0.7 * SIZE * SIZE * tile.cost


@pytest.mark.parametrize("make", [one_hot, clusters, topics, outliers])
@pytest.mark.parametrize(("name", "gamma"), [("rbf", 30.0), ("laplacian", 20.0), ("matern", 40.0)])
def test_no_entry_above_the_cutoff_is_left_out(make, name, gamma, monkeypatch):
    monkeypatch.setattr(skipping, "_LISTED", 500)
    monkeypatch.setattr(skipping, "_SORTED_ROWS", 100)
    rng = np.random.default_rng(1)
    X = make(rng)
    tile = candidate_tiles(Kernel(name, gamma), block_outline(X))[0]
    sketch = tile.sketch
    # Unlike the sample: between its clusters, outside its window, and beyond float32.
    strays = (X[:300] + X[300:600]) / 2, 1.5 * X[:100] - 1, np.full_like(X[:2], 1e100)
    left, right = np.vstack([X[:2000], *strays]), np.vstack([X[1900:2050], *strays[:2]])[::3]
    right = right[skipping.key_order(sketch, sketch.places(right))]
    listed = np.zeros((len(left), len(right)), int)
    sides = sketch.places(left), sketch.places(right)
    for batch in skipping.near_batches(sketch, tile.family.link(30.0), *sides, 16, 5.0):
        for k, span in enumerate(batch.spans):
            listed[np.ix_(batch.rows[16 * k : 16 * k + 16], batch.columns[slice(*span)])] += 1
    assert listed.max() == 1
    assert listed.mean() < 0.7
    assert dense_kernel(left, right, name, gamma)[listed == 0].max() < 2.0**-30


def test_columns_in_several_parts_give_the_same_product(computed, monkeypatch):
    monkeypatch.setattr(builtin, "_SORTED_BYTES", 1)
    X = one_hot(np.random.default_rng(2))
    weights = np.cos(np.arange(2000))[:, None]
    tile = candidate_tiles(Kernel("rbf", 32.0), block_outline(X))[0]
    found = tile.product(tile.pack(X[:2000]), tile.pack(X[1000:3000]), weights)
    assert len(computed) == 3
    assert np.abs(found - dense_kernel(X[:2000], X[1000:3000], gamma=32.0) @ weights).max() < 1e-3


@pytest.mark.parametrize("offset", [1e9, 1e18])
def test_a_huge_constant_column_parts_no_rows(offset):
    X = clusters(np.random.default_rng(3))[:, :50] - 1e3
    true = dense_kernel(X, X[:300], gamma=12.0).sum(axis=1)
    X = np.column_stack([X, np.full(SIZE, offset)])
    tile = candidate_tiles(Kernel("rbf", 12.0), block_outline(X))[0]
    found = tile.product(tile.pack(X), tile.pack(X[:300]), np.ones((300, 1)))[:, 0]
    assert np.abs(found - true).max() <= 300 * tile.product_error


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_a_wide_kernel_has_no_sketch(form):
    X = form(one_hot(np.random.default_rng(0)))
    for tile in candidate_tiles(Kernel("rbf", 1.0), block_outline(X)):
        assert tile.pack(X).places.size == 0
