"""Nu-regression, whose 1-norm is at most the problem's mass, and not always equal to it.

The finish keeps the 1-norm of its start. That is the optimum if the tube comes out with a width of
zero or more. Otherwise either the bound does not bind, or the start had the wrong signs.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from daskkernel.solvers.control import CONVERGED
from daskkernel.solvers.finish import Solution
from daskkernel.solvers.problem import Known, Problem

_SHORT = 1 - 1e-9  # of the mass; a start has less if too few rows were left for one sign


def narrowest_tube(
    solve: Callable[[Problem, Known], Solution], problem: Problem, start: Known
) -> Solution:
    """Each turn lowers the objective, and there is seldom more than one."""
    found, unbounded = solve(problem, start), None
    while found.stop_reason == CONVERGED and (
        found.epsilon < 0 or np.abs(found.coef).sum() < _SHORT * problem.mass
    ):
        unbounded = unbounded or solve(problem.relaxed(0.0), (found.coef, found.residual.copy()))
        if _SHORT * np.abs(unbounded.coef).sum() <= problem.mass:
            return unbounded
        before, found = found, solve(problem, _towards(found, unbounded, problem.mass))
        if found.objective >= before.objective:  # the width is zero, within the tolerance
            break
    return replace(found, epsilon=max(found.epsilon, 0.0))


def _towards(inside: Solution, outside: Solution, mass: float) -> Known:
    """The last point between the two whose 1-norm is ``mass``."""

    def excess(share: float) -> float:
        return np.abs(inside.coef + share * (outside.coef - inside.coef)).sum() - mass

    first = min(np.append(0, 0.5 ** np.arange(1, 40)), key=excess)
    share = brentq(excess, first, 1, xtol=1e-15) if excess(first) < 0 else 0.0
    pairs = (inside.coef, outside.coef), (inside.residual, outside.residual)
    coef, residual = (near + share * (far - near) for near, far in pairs)
    return coef, residual
