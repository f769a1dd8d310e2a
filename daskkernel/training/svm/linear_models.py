"""Fitting the problems of a linear model with a penalised intercept. It keeps only weights."""

import sys
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from daskkernel.io.job import Job
from daskkernel.kernels.definition import Kernel
from daskkernel.matrix.factor import ExactFactor
from daskkernel.native.types import Floats, Matrix
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.runtime.executor import Executor, itself
from daskkernel.runtime.progress import Progress
from daskkernel.solvers.control import CONVERGED, Iteration, Limits, Monitor
from daskkernel.solvers.linear.problem import Primal
from daskkernel.training import linear
from daskkernel.training.report import FitReport, Stopwatch
from daskkernel.training.route import Route
from daskkernel.training.settings import Settings
from daskkernel.training.svm.formulation import Formulation

_WEIGHT_BYTES = 32  # for a weight, while the model is put together
_ROW_BYTES = 300  # of a solver's vectors


class Hyperplane(NamedTuple):
    weights: Floats
    stop_reason: str
    gap: float
    objective: float
    iterations: int
    history: list[Iteration]
    blocks: int


@dataclass(frozen=True, eq=False)
class LinearTrainer:
    kernel: Kernel  # linear, with the scaling
    stiffness: float
    squared: bool
    factors: Floats | None  # of each class's cost, in its own problem against the rest
    settings: Settings
    deadline: float

    def _route(self, factor: ExactFactor, problems: Formulation) -> Route:
        rows, budget = factor.rows, factor.budget
        route = Route(
            "",
            entries="held" if rows.nbytes <= budget.blocks / 2 else "recomputed",
            tile=linear.TILE,
        )
        if linear.has_few_columns(self.kernel, factor.width - 1, budget):
            solver = linear.NEWTON if self.squared else linear.INTERIOR_POINT
            route = route.choosing("solver", solver, "there are few columns")
        else:
            route = route.choosing("solver", linear.COORDINATE_DESCENT, "there are many columns")
        room = budget.blocks / budget.processes / 2
        small = rows.nbytes + budget.threads * _ROW_BYTES * len(rows) <= room / 2
        if small and len(problems) >= max(2, rows.executor.slots):
            return route.choosing("schedule", "side-by-side", "there is a problem for each thread")
        return route.choosing("schedule", "together", "the problems are few, or the rows many")

    def _solve(
        self,
        factor: ExactFactor,
        solver: str,
        problems: Formulation,
        k: int,
        limits: Limits,
        monitor: Monitor,
    ) -> Hyperplane:
        problem = problems.problem(k, problems.rows(k))
        if self.factors is not None:
            problem = replace(problem, high=self.factors[k] * problem.high)
        if len(paying := np.flatnonzero(problem.high - problem.low)) < len(problem):
            problem, factor = problem.take(paying), replace(factor, rows=factor.rows.take(paying))
        primal = Primal(problem, self.stiffness, self.squared)
        found, *effort = linear.solve_linear(
            factor, solver, primal, self.settings.tol, replace(limits), monitor
        )
        objective = -primal.objective(found.weights, found.errors)
        return Hyperplane(found.weights, found.stop_reason, found.gap, objective, *effort)  # type: ignore[arg-type]

    def _solve_each(
        self,
        block: Matrix,
        shell: ExactFactor,
        solver: str,
        problems: Formulation,
        k: int,
        limits: Limits,
    ) -> Hyperplane:
        factor = replace(
            shell, rows=replace(shell.rows, blocks=[block], sizes=[block.shape[0]], held=True)
        )
        return self._solve(factor, solver, problems, k, limits, Monitor())

    def fit(
        self,
        rows: RowBlocks,
        features: int,
        problems: Formulation,
        job: Job,
        watch: Stopwatch,
        progress: Progress,
    ) -> tuple[Floats, int, FitReport]:
        """The weights and then the intercept of each problem, as columns; the most iterations; the report."""
        executor, numbers = job.executor, range(len(problems))
        needed = _WEIGHT_BYTES * features * len(problems)
        budget = job.budget.reserve(f"A model of {features * len(problems):,} weights", needed)
        factor = ExactFactor.of(self.kernel, rows.take(problems.rows(0)), features, budget)
        route, limits = (
            self._route(factor, problems),
            Limits(min(self.settings.max_iter, sys.maxsize), self.deadline),
        )
        with watch("solve"):
            if route.schedule == "together":
                factor = factor.held()
                found = [
                    self._solve(factor, route.solver, problems, k, limits, Monitor(progress))
                    for k in numbers
                ]
            else:
                [block] = executor.keep("factor", itself, [(factor.rows.joined(),)])
                shell = replace(factor, rows=replace(factor.rows, executor=Executor(1), blocks=[]))
                common = block, shell, route.solver, executor.share(problems)
                found = executor.collect(
                    executor.spread(
                        "solve-linear", self._solve_each, [(*common, k, limits) for k in numbers]
                    )
                )
        reason = next((f.stop_reason for f in found if f.stop_reason != CONVERGED), CONVERGED)
        longest = max(found, key=lambda one: one.iterations)
        report = FitReport(
            converged=reason == CONVERGED,
            stop_reason=reason,
            approximate=False,
            compression="none",
            rank=0,
            precision="float64",
            duality_gap=max(one.gap for one in found),
            objective=sum(one.objective for one in found),
            blocks=route.entries,
            route=route.logged(),
            workers=min(
                executor.slots, longest.blocks if route.schedule == "together" else len(found)
            ),
            history=tuple(longest.history),
            timings=watch.timings(),
        )
        return np.column_stack([one.weights for one in found]), longest.iterations, report
