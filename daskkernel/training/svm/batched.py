"""Classifications so small that the interpreter would take longer than the solver."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from daskkernel.kernels.on_demand import Source, source_of
from daskkernel.matrix.operator import KernelOperator
from daskkernel.native import costs
from daskkernel.native.threads import interruptible, slices
from daskkernel.native.types import Indices, Mask
from daskkernel.solvers.control import CONVERGED, MAX_ITER, MAX_TIME, STALLED, Limits
from daskkernel.solvers.optimality import certain
from daskkernel.solvers.small import solve_small
from daskkernel.training.route import Route
from daskkernel.training.settings import Settings
from daskkernel.training.svm.class_tiles import Supply, class_tiles, entries_between
from daskkernel.training.svm.formulation import Formulation
from daskkernel.training.svm.machine import Machine
from daskkernel.training.svm.machines import Batch, coefficient_matrix
from daskkernel.training.svm.routing import batch_rows, expected_entries, in_float64, uses_factor

_RUN_ROWS = 32_000  # that are solved between two looks at the clock
_ROUNDING = 1e-2  # a larger violation is not from rounding
_FEW_STALLED = 100  # of all the problems, which do not repay compiling a solver in float64


@dataclass(eq=False)
class _Pass:
    """Over some problems, in one precision."""

    route: Route
    operator: KernelOperator
    problems: Formulation
    settings: Settings
    limits: Limits
    spent: Indices  # each problem's steps before this pass
    batches: list[Batch] = field(default_factory=list)

    def _supplies(self, chosen: Indices) -> Iterator[Supply]:
        operator = self.operator
        if self.route.entries == "tiled":
            yield from class_tiles(operator, self.problems, chosen)
        else:
            most = self.problems.sizes[chosen].max()
            yield *source_of(operator.tile, operator.points.fetch(), most), chosen

    def solve(self, chosen: Indices) -> list[Batch]:
        """Past the deadline, a problem with a start is only assessed, and any other is left out."""
        problems = self.problems
        if self.limits.reached:
            chosen = chosen[problems.started[chosen]]
        if len(chosen) == 0:
            return []
        started = problems.started[chosen].any()
        for source, numbers, served in self._supplies(chosen):
            for run in interruptible(
                slices(len(served), _RUN_ROWS // problems.sizes[served].max())
            ):
                if self.limits.reached and not started:
                    return self.batches
                self._solve_run(source, numbers, served[run])
        return self.batches

    def _solve_run(self, source: Source, numbers: Indices, run: Indices) -> None:
        operator, tol, late = self.operator, self.settings.tol, self.limits.reached
        rows, edges, problems, coef = self.problems.in_turn(run)
        allowed = np.zeros(len(run)) if late else self.settings.max_iter - self.spent[run]
        laid_out = numbers[rows], edges, problems, coef, self.problems.masses[run]
        brief = uses_factor(self.route, operator) and not self.problems.nu
        found = solve_small(operator.tile, source, *laid_out, tol, allowed, brief)
        steps = self.spent[run] + found.steps.astype(np.int64)

        def add(own: Mask, reason: str) -> None:
            kept = (coef != 0) & np.repeat(own, np.diff(edges))
            lengths = np.add.reduceat(kept, edges[:-1], dtype=np.int32)[own]
            terms = rows[kept].astype(np.int32), coef[kept]
            worst = found.duality_gap[own].max().item(), max(found.violation[own].max().item(), 0)
            figures = int(steps[own].max()), found.objective[own].sum().item(), *worst
            joined = Machine(*terms, 0.0, reason, *figures, self.route)
            self.batches.append(Batch(run[own], lengths, found.intercept[own], steps[own], joined))

        sound = np.asarray(certain(found.violation, found.rounding, tol))
        stopped = ~sound & (found.steps >= allowed) & np.isfinite(found.violation)
        ends = {CONVERGED: sound, MAX_TIME if late else MAX_ITER: stopped}
        for reason, own in (ends | {STALLED: ~sound & ~stopped}).items():
            if own.any():
                add(own, reason)


def solve_batched(
    route: Route,
    operator: KernelOperator,
    problems: Formulation,
    numbers: Indices,
    settings: Settings,
    limits: Limits,
) -> list[Batch]:
    """Those problems that suit. A batch that has stalled is for the finish to go on from."""
    chosen = numbers[problems.sizes[numbers] <= batch_rows(operator)]
    spent = np.zeros(len(problems), np.int64)
    batches = _Pass(route, operator, problems, settings, limits, spent).solve(chosen)
    stalled = [batch for batch in batches if batch.joined.stop_reason == STALLED]
    few = sum(len(batch.numbers) for batch in stalled) / len(numbers) <= _FEW_STALLED / len(
        problems
    )
    if few or not problems.paired or operator.exact is operator or limits.reached:
        return batches
    if uses_factor(route, operator) and max(b.joined.violation for b in stalled) > _ROUNDING:
        return batches

    chosen, exact = np.concatenate([batch.numbers for batch in stalled]), operator.exact
    one_by_one = costs.LEAST_FINISH * len(chosen)
    one_by_one += expected_entries(problems.sizes[chosen]) * operator.tile.cost
    if entries_between(problems, chosen) * exact.tile.cost > one_by_one:
        return batches
    spent[chosen] = np.concatenate([batch.iterations for batch in stalled])
    shape = len(problems), len(operator)
    problems = problems.starting_from(coefficient_matrix([b.terms for b in stalled], shape))
    route = in_float64(route, "tiled", exact)
    done = [batch for batch in batches if batch.joined.stop_reason != STALLED]
    return done + _Pass(route, exact, problems, settings, limits, spent).solve(chosen)
