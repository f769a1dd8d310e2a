"""One SVM problem on its kernel's exact factor."""

from dataclasses import replace

from daskkernel.matrix.factor import ExactFactor
from daskkernel.matrix.operator import KernelOperator
from daskkernel.native.types import Floats
from daskkernel.solvers.control import CONVERGED, STALLED, Limits, Monitor
from daskkernel.solvers.finish import Solution, finish
from daskkernel.solvers.linear.problem import Primal
from daskkernel.solvers.optimality import survey
from daskkernel.solvers.problem import Problem
from daskkernel.training.linear import INTERIOR_POINT, solve_linear

_SMO_STEPS_PER_ROW, _LEAST_SMO_STEPS = 10, 3000


def brief_finish(
    operator: KernelOperator,
    problem: Problem,
    start: Floats | None,
    tol: float,
    limits: Limits,
    monitor: Monitor,
) -> Solution:
    """For about as many steps as an interior-point solve is worth."""
    allowed = min(limits.iterations, _LEAST_SMO_STEPS + _SMO_STEPS_PER_ROW * len(problem))
    found = finish(operator, problem, start, tol, own := Limits(allowed, limits.deadline), monitor)
    limits.iterations -= allowed - own.iterations
    return found


def on_factor(
    operator: KernelOperator,
    solver: str,
    problem: Problem,
    tol: float,
    limits: Limits,
    monitor: Monitor,
) -> tuple[Solution, Floats | None]:
    """With the weights on the columns, where the coefficients might not give them as well."""
    kernel, spread = operator.tile.kernel, float(problem.target.std()) or 1.0
    factor = ExactFactor.of(kernel, operator.rows, operator.exact_tile.features, operator.budget)
    relative = tol / max(spread, 1.0)
    fit = solve_linear(
        factor, solver, Primal(problem), relative, replace(limits), Monitor(monitor.show)
    )
    limits.iterations -= fit.iterations
    limits.blocks = fit.blocks
    monitor.history += fit.history
    weights, coef, errors, reason, _ = fit.optimum
    coef, intercept = problem.feasible(coef), float(weights[-1])
    residual = errors + intercept
    violation = max(survey(problem, coef, residual).gap, 0)
    if reason == CONVERGED and (violation > tol or not kernel.linear):
        # The model will be the coefficients', so they are checked on the kernel itself.
        checked = brief_finish(operator.exact, problem, coef, tol, limits, monitor)
        if checked.stop_reason == CONVERGED or not kernel.linear:
            reason = (
                checked.stop_reason
                if limits.reached or checked.stop_reason == CONVERGED
                else STALLED
            )
            return replace(checked, stop_reason=reason, operator=operator), None
        reason = limits.reached or STALLED
    figures = *problem.assess(coef, residual, intercept), violation
    own = weights[:-1] if kernel.linear and solver == INTERIOR_POINT else None
    return Solution(coef, residual, intercept, reason, *figures, operator), own
