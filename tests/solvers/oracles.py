"""Small problems with their dense kernels, and LIBSVM's optimum of each."""

from typing import NamedTuple

import numpy as np
import sklearn.svm

from daskkernel.solvers.problem import Problem
from tests.support import coefficients, dense_kernel, wave

GAMMA = 0.5
KINDS = "classification", "regression"


class Case(NamedTuple):
    X: np.ndarray
    K: np.ndarray
    problem: Problem
    best: np.ndarray
    intercept: float

    def residual(self, coef):
        return self.problem.target - self.K @ coef

    def objective(self, coef):
        linear = self.problem.epsilon * np.abs(coef).sum() - self.problem.target @ coef
        return coef @ self.K @ coef / 2 + linear

    def violation(self, coef):
        """The largest by any pair of rows."""
        problem, residual = self.problem, self.residual(coef)
        up = residual - problem.epsilon * np.where(coef >= 0, 1, -1)
        down = residual - problem.epsilon * np.where(coef > 0, 1, -1)
        return up[coef < problem.high].max() - down[coef > problem.low].min()

    def assert_feasible(self, coef):
        assert (self.problem.low <= coef).all()
        assert (coef <= self.problem.high).all()
        assert abs(coef.sum()) < 1e-8

    def assert_optimal(self, coef, tol):
        self.assert_feasible(coef)
        assert self.violation(coef) <= tol
        np.testing.assert_allclose(self.objective(coef), self.objective(self.best), rtol=1e-5)


def case(kind, rows):
    """Each row has a cost of its own."""
    X, y = wave(rows)
    rng = np.random.default_rng(1)
    K, costs = dense_kernel(X, X, gamma=GAMMA), rng.uniform(0.5, 3, rows)
    if kind == "classification":
        problem = Problem.classification(y == 1, costs)
        oracle = sklearn.svm.SVC(kernel="precomputed", tol=1e-6)
    else:
        y = np.sin(2 * X[:, 0]) + 0.2 * rng.standard_normal(rows)
        problem = Problem.regression(y, costs, 0.2)
        oracle = sklearn.svm.SVR(kernel="precomputed", tol=1e-6, epsilon=0.2)
    oracle.fit(K, y, sample_weight=costs)
    return Case(X, K, problem, coefficients(oracle, rows), oracle.intercept_[0])
