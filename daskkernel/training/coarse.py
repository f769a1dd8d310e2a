"""A start for very many rows from the solution on a sample of them, which needs no factor."""

from dataclasses import replace
from typing import Any

import numpy as np

from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.statistics import spread_sample
from daskkernel.solvers.control import Limits, Monitor
from daskkernel.solvers.finish import finish
from daskkernel.solvers.problem import Problem

LEAST_ROWS = 400_000  # with fewer, a start from zero is as fast
_THINNING = 8
_TOL = 1e-2


def _at_bounds(problem: Problem, errors: np.ndarray) -> np.ndarray:
    return problem.high * (errors > problem.epsilon) + problem.low * (errors < -problem.epsilon)


def coarse_start(operator: KernelOperator, problem: Problem, limits: Limits) -> tuple[Any, Any]:
    """Coefficients at the bounds that the sample's model implies, and each row's error by it.

    A sampled row stands for several, so its bounds grow by as much.
    """
    rows = spread_sample(len(problem), len(problem) // _THINNING)
    small, thinned = problem.take(rows), operator.take(rows)
    small = replace(small, low=small.low * _THINNING, high=small.high * _THINNING)
    if not (small.low.any() and small.high.any()):
        return None, None
    start, hint = (
        coarse_start(thinned, small, limits)
        if len(rows) >= LEAST_ROWS // _THINNING
        else (None, None)
    )
    found = finish(thinned, small, start, _TOL, limits, Monitor(), hint)
    support = np.flatnonzero(found.coef)
    errors = problem.target - operator.times(rows[support], found.coef[support]) - found.intercept
    # Move the intercept until the coefficients nearly sum to zero.
    low = -float(np.abs(errors).max()) - problem.epsilon
    high = float(np.abs(errors).max()) + problem.epsilon
    tried = spread_sample(len(errors), 2_000_000)
    sample, sampled = problem.take(tried), errors[tried]
    for _ in range(24):
        middle = (low + high) / 2
        low, high = (
            (middle, high) if _at_bounds(sample, sampled - middle).sum() > 0 else (low, middle)
        )
    errors -= middle
    return problem.feasible(_at_bounds(problem, errors)), np.abs(errors) - problem.epsilon
