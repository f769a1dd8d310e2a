"""A start for very many rows from the solution on a sample of them, which needs no factor."""

import numpy as np

from daskkernel.matrix.operator import KernelOperator
from daskkernel.native.sampling import spread_sample
from daskkernel.native.types import Floats
from daskkernel.solvers.control import Limits, Monitor
from daskkernel.solvers.finish import finish
from daskkernel.solvers.problem import Problem

LEAST_ROWS = 400_000  # with fewer, a start from zero is as fast
_THINNING = 8
_TOL = 0.05
_BALANCED_ROWS = 1_000_000


def _at_bounds(problem: Problem, errors: np.ndarray) -> np.ndarray:
    return problem.high * (errors > problem.epsilon) + problem.low * (errors < -problem.epsilon)


def _balancing_shift(problem: Problem, errors: np.ndarray) -> float:
    """Of the intercept, at which the coefficients that the errors imply nearly sum to zero."""
    cuts = np.concatenate([errors - problem.epsilon, errors + problem.epsilon])
    drops = np.concatenate([problem.high, -problem.low])  # of the sum, as the shift passes a cut
    cuts, drops = cuts[drops > 0], drops[drops > 0]
    order = np.argsort(cuts)
    return cuts[order[np.searchsorted(np.cumsum(drops[order])[:-1], problem.high.sum())]]


def coarse_start(
    operator: KernelOperator, problem: Problem, limits: Limits
) -> tuple[Floats | None, Floats | None]:
    """Coefficients at the bounds that the sample's model implies, and each row's error by it.

    A sampled row stands for several, so its bounds grow by as much.
    """
    rows = spread_sample(len(problem), len(problem) // _THINNING)
    small, thinned = problem.take(rows).scaled(_THINNING), operator.take(rows)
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
    tried = spread_sample(len(errors), _BALANCED_ROWS)
    errors -= _balancing_shift(problem.take(tried), errors[tried])
    return problem.feasible(_at_bounds(problem, errors)), np.abs(errors) - problem.epsilon
