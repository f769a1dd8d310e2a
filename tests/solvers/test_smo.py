import numpy as np
import pytest

from daskkernel.solvers.smo import padded, smo
from tests.solvers.oracles import KINDS, case


def run(known, coef, tol=1e-5, limit=10**6, dtype=np.float64):
    size, problem = len(coef), known.problem
    block = np.zeros((size, padded(size)), dtype)
    block[:, :size] = known.K
    residual = known.residual(coef)
    return smo(block, coef, residual, problem.low, problem.high, problem.epsilon, tol, limit)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [7, 64, 65, 200])
@pytest.mark.parametrize(("dtype", "tol"), [(np.float64, 1e-6), (np.float32, 1e-4)])
def test_it_reaches_libsvms_optimum_whatever_the_padding(kind, rows, dtype, tol):
    known, coef = case(kind, rows), np.zeros(rows)
    assert run(known, coef, tol, dtype=dtype) > 0
    known.assert_optimal(coef, 1.2 * tol)


@pytest.mark.parametrize("kind", KINDS)
def test_each_step_moves_one_pair_and_descends(kind):
    known, coef = case(kind, 50), np.zeros(50)
    for _ in range(15):
        before = coef.copy()
        assert run(known, coef, limit=1) == 1
        assert np.count_nonzero(coef - before) == 2
        assert known.objective(coef) < known.objective(before)
        known.assert_feasible(coef)


@pytest.mark.parametrize("kind", KINDS)
def test_the_optimum_is_left_alone(kind):
    known = case(kind, 100)
    coef = known.best.copy()
    assert run(known, coef, tol=1e-3) == 0
    np.testing.assert_array_equal(coef, known.best)


def test_equal_rows_of_opposite_classes_go_to_their_bounds():
    coef, low, high = np.zeros(2), np.array([0.0, -2]), np.array([2.0, 0])
    smo(np.ones((2, padded(2))), coef, np.array([1.0, -1]), low, high, 0.0, 1e-6, 100)
    assert coef.tolist() == [2, -2]
