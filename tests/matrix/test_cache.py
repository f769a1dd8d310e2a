import numpy as np
import pytest
import scipy.sparse as sp

from daskkernel.matrix.cache import CachedKernel, RowCache
from daskkernel.matrix.local import LocalKernel
from tests.support import dense_kernel, operator_over

SIZE = 150


@pytest.fixture(params=["dense", "sparse"])
def known(request):
    """A kernel in this process, and its entries."""
    X = sp.random(SIZE, 3000, 0.003, "csr", random_state=0)
    if request.param == "dense":
        X = np.random.default_rng(0).standard_normal((SIZE, 20))
    operator = operator_over(X, gamma=0.05, dtype=np.float64)
    return LocalKernel(operator.tile, operator.points.fetch(), 1e8), dense_kernel(X, X, gamma=0.05)


def held(cache):
    return np.flatnonzero(cache.slots >= 0).tolist()


@pytest.mark.parametrize("capacity", [1, 17, SIZE])
def test_every_held_row_is_right_through_evictions(known, capacity):
    kernel, K = known
    cache, rng = RowCache(kernel, capacity), np.random.default_rng(0)
    for _ in range(40):
        rows = rng.choice(SIZE, rng.integers(1, capacity + 1), replace=False)
        np.testing.assert_allclose(cache.table[cache.fetch(rows)], K[rows], atol=1e-10)
        np.testing.assert_allclose(
            cache.table[cache.slots[held(cache)]], K[held(cache)], atol=1e-10
        )
        assert len(held(cache)) <= capacity


def test_the_stalest_row_goes_first(known):
    cache = RowCache(known[0], 3)
    for row in 10, 20, 30, 10, 40:
        cache.fetch(np.array([row]))
    assert held(cache) == [10, 30, 40]
    cache.fetch(np.array([30, 50]))
    assert held(cache) == [30, 40, 50]


def test_a_held_row_is_not_computed_again(known):
    cache = RowCache(known[0], 3)
    cache.table[cache.fetch(np.array([5]))] = -1
    assert (cache.table[cache.fetch(np.array([5, 6]))[0]] == -1).all()


def test_it_adds_a_combination_of_rows(known):
    kernel, K = known
    cache, out = RowCache(kernel, 4), np.ones(SIZE)
    weights = np.array([1.0, -2, 3])
    cache.add(np.array([1, 2, 3]), weights, out)
    cache.add(np.array([3, 8, 9]), weights, out)
    np.testing.assert_allclose(out, 1 + weights @ (K[[1, 2, 3]] + K[[3, 8, 9]]), atol=1e-10)


@pytest.fixture
def costly():
    """A callable kernel that counts its entries, and their true values."""
    X, entries = np.random.default_rng(0).standard_normal((900, 5)), []

    def rbf(A, B):
        entries.append(len(A) * len(B))
        return dense_kernel(A, B, gamma=0.1)

    operator = operator_over(X, kernel=rbf)
    entries.clear()
    kernel = LocalKernel(operator.tile, operator.points.fetch(), 1e8)
    return kernel, dense_kernel(X, X, gamma=0.1), entries


def test_a_costly_block_is_mirrored(costly):
    kernel, K, entries = costly
    block = kernel.block(np.arange(900), 928)
    np.testing.assert_allclose(block, np.pad(K, [(0, 0), (0, 28)]), atol=1e-12)
    assert sum(entries) < 0.65 * 900**2


@pytest.mark.parametrize("outsider", [False, True])
def test_a_working_sets_entries_are_not_computed_again_for_its_rows(costly, outsider):
    kernel, K, entries = costly
    cached, members = CachedKernel(RowCache(kernel, 900), np.arange(900)), np.arange(0, 900, 2)
    cached.block(members, 450)
    entries.clear()
    moved = members[::3] + outsider
    np.testing.assert_allclose(cached.times(moved, 1.0 * moved), K[:, moved] @ moved, rtol=1e-12)
    assert sum(entries) == len(moved) * (900 if outsider else 450)
