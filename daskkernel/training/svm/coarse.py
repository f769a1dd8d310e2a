"""A start for very many rows from the solution on a sample of them, which needs no factor."""

import numpy as np

from daskkernel.matrix.operator import KernelOperator
from daskkernel.native.sampling import spread_sample
from daskkernel.native.types import Floats
from daskkernel.solvers.control import Limits, Monitor
from daskkernel.solvers.finish import finish
from daskkernel.solvers.optimality import survey
from daskkernel.solvers.problem import Problem

LEAST_ROWS = 400_000  # with fewer, a start from zero is as fast
LEAST_ROWS_TO_FILL = 1500  # the same for a start at random, where zero is not feasible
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


def sample_errors(operator: KernelOperator, problem: Problem, limits: Limits) -> Floats | None:
    """Of all rows, by a sample's model. A sampled row stands for several, so its bounds grow."""
    rows = spread_sample(len(problem), max(len(problem) // _THINNING, min(len(problem), 100)))
    small, thinned = problem.take(rows).scaled(len(problem) / len(rows)), operator.take(rows)
    if not (small.high.any() and (small.total or small.low.any())):
        return None
    least = LEAST_ROWS // _THINNING if problem.holds_zero else LEAST_ROWS_TO_FILL
    start, hint = coarse_start(thinned, small, limits) if len(rows) >= least else (None, None)
    tol = _TOL if problem.holds_zero or problem.homogeneous else _TOL * (small.target.std() or 1)
    found = finish(thinned, small, start, tol, limits, Monitor(), hint)
    support = np.flatnonzero(found.coef)
    return problem.target - operator.times(rows[support], found.coef[support]) - found.intercept


def coarse_start(
    operator: KernelOperator, problem: Problem, limits: Limits
) -> tuple[Floats | None, Floats | None]:
    """Coefficients at the bounds that the sample's model implies, and each row's margin by it."""
    if (errors := sample_errors(operator, problem, limits)) is None:
        return None, None
    if not problem.holds_zero:
        coef = problem.filled(errors)
        return coef, survey(problem, coef, errors).violation
    tried = spread_sample(len(errors), _BALANCED_ROWS)
    errors -= _balancing_shift(problem.take(tried), errors[tried])
    return problem.feasible(_at_bounds(problem, errors)), np.abs(errors) - problem.epsilon
