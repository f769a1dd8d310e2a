import numpy as np
import pytest

from daskkernel.compression.low_rank import LowRankMatrix, feature_rows
from daskkernel.compression.nystrom import NystromMap
from daskkernel.solvers.admm import admm, cold_start
from daskkernel.solvers.control import CONVERGED, Limits, Monitor
from daskkernel.solvers.problem import Problem
from tests.support import best_objective, dense_kernel, dual_objective, operator_over, wave


@pytest.mark.parametrize("rho", [None, 300.0])
def test_admm_alone_reaches_the_optimum_of_the_nystrom_problem(anywhere, rho):
    X, y = wave(3200, 3)
    operator = operator_over(X, gamma=0.5)
    nystrom = NystromMap.choose(operator, 40, 1e-6, np.random.default_rng(0))
    matrix = LowRankMatrix(feature_rows(operator.points, nystrom, np.float32))
    problem = Problem.classification(y == 1, np.ones(len(y)))
    monitor = Monitor()

    outcome = admm(matrix, problem, cold_start(problem, rho), 2e-5, Limits(3000), monitor)

    landmarks = X[nystrom.rows]
    cross = dense_kernel(X, landmarks, gamma=0.5)
    K = cross @ np.linalg.solve(dense_kernel(landmarks, landmarks, gamma=0.5), cross.T)
    z, best = outcome.iterate.z, best_objective(K, y, 1.0)
    assert outcome.stop_reason == CONVERGED
    assert len(matrix.members) == 2
    assert abs(z.sum()) < 0.05
    assert dual_objective(K, problem.feasible(z)) == pytest.approx(best, rel=1e-4)
    assert -monitor.history[-1].objective == pytest.approx(best, rel=1e-4)
    assert monitor.history[-1].rho < 30


@pytest.mark.parametrize("seed", range(30))
def test_any_vector_is_made_feasible_without_new_support(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 40)
    costs = rng.random(size) * rng.integers(0, 3, size)
    problem = (
        Problem.classification(rng.random(size) < 0.5, costs)
        if seed % 2
        else Problem.regression(costs, costs, 0.1)
    )
    given = rng.standard_normal(size) * rng.integers(0, 4, size)
    coef = problem.feasible(given)
    assert abs(coef.sum()) < 1e-12
    assert np.all((problem.low <= coef) & (coef <= problem.high))
    assert not coef[given == 0].any()
