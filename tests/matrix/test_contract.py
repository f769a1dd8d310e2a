"""The solvers get the same matrix whether its entries are recomputed, cached or tabulated."""

import numpy as np
import pytest

from daskkernel.matrix.cache import CachedKernel, RowCache
from daskkernel.matrix.local import LocalKernel
from daskkernel.matrix.tabulated import tabulated
from daskkernel.solvers.control import Limits
from daskkernel.solvers.descent import descend
from daskkernel.solvers.smo import padded
from tests.solvers.oracles import GAMMA, case
from tests.support import operator_over

SIZE = 900  # more than one tile of the table
KNOWN = case("classification", SIZE)
ROWS, COLUMNS = np.arange(0, SIZE, 7), np.arange(3, SIZE, 5)
WEIGHTS = np.random.default_rng(0).standard_normal(len(COLUMNS)) / len(COLUMNS)


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


@pytest.fixture
def close(dtype):
    atol = 2e-5 if dtype is np.float32 else 1e-10
    return lambda found, true: np.testing.assert_allclose(found, true, rtol=0, atol=atol)


def whole(source, dtype):
    operator = operator_over(KNOWN.X, gamma=GAMMA, dtype=dtype)
    return tabulated(operator, np.arange(SIZE) % 3) if source == "tabulated" else operator


@pytest.fixture(params=["recomputed", "cached", "tabulated"])
def local(request, dtype):
    operator = whole(request.param, dtype)
    kernel = LocalKernel(operator.tile, operator.points.fetch(), 1e8)
    if request.param != "cached":
        return kernel
    cache = RowCache(kernel, 60)
    cache.fetch(ROWS[::3])  # so that a block has both held and new rows
    return CachedKernel(cache, np.arange(SIZE))


def test_a_block_is_padded_with_zeros(local, close):
    block = local.block(ROWS, padded(len(ROWS)))
    assert block.shape == (len(ROWS), padded(len(ROWS)))
    assert block.flags.c_contiguous
    close(block[:, : len(ROWS)], KNOWN.K[np.ix_(ROWS, ROWS)])
    assert not block[:, len(ROWS) :].any()


def test_products(local, close):
    close(local.times(COLUMNS, WEIGHTS), KNOWN.K[:, COLUMNS] @ WEIGHTS)
    close(local.times(COLUMNS, WEIGHTS, ROWS), KNOWN.K[np.ix_(ROWS, COLUMNS)] @ WEIGHTS)


def test_a_part_of_a_part(local, close):
    inner = np.arange(1, len(ROWS), 2)
    part, rows = local.take(ROWS).take(inner), ROWS[inner]
    K, every = KNOWN.K[np.ix_(rows, rows)], np.arange(len(rows))
    assert len(part) == len(rows)
    close(part.block(every, padded(len(rows)))[:, : len(rows)], K)
    close(part.times(every, WEIGHTS[every]), K @ WEIGHTS[every])


def test_a_seed_is_nearest_to_itself(local):
    nearness = local.nearness(ROWS[3:4])
    assert nearness.min() >= 0
    assert nearness.argmax() == ROWS[3]


def test_descent_finds_libsvms_optimum(local):
    problem = KNOWN.problem
    found = descend(local, problem, np.zeros(SIZE), problem.target, 1e-4, Limits(10**7))
    KNOWN.assert_optimal(found.coef, 3e-4)


@pytest.mark.parametrize("source", ["recomputed", "tabulated"])
def test_products_over_all_the_blocks(source, dtype, close):
    operator, vectors = whole(source, dtype), np.random.default_rng(0).random((SIZE, 2)) / SIZE
    true = KNOWN.K[np.ix_(ROWS, COLUMNS)] @ WEIGHTS
    close(operator @ vectors, KNOWN.K @ vectors)
    close(operator.times(COLUMNS, WEIGHTS, ROWS), true)
    close(operator.take(ROWS) @ vectors[ROWS], KNOWN.K[np.ix_(ROWS, ROWS)] @ vectors[ROWS])
    np.testing.assert_allclose(operator.exact.times(COLUMNS, WEIGHTS, ROWS), true, atol=1e-10)
