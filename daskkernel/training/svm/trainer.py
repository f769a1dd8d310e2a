"""Fitting SVMs to rows that are already on the workers."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from daskkernel.compression.low_rank import project
from daskkernel.io.job import Job
from daskkernel.matrix.operator import KernelOperator
from daskkernel.models.distinct import distinct_terms
from daskkernel.models.expansion import Expansion, Function
from daskkernel.models.voting import PairExpansion
from daskkernel.native.types import Matrix
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.runtime.progress import Progress
from daskkernel.solvers.control import CONVERGED, NO_MARGIN, Limits, Monitor
from daskkernel.training.assembly import fetch_rows, model_bytes
from daskkernel.training.report import FitReport, Stopwatch
from daskkernel.training.route import Route
from daskkernel.training.settings import Settings
from daskkernel.training.svm.formulation import Formulation
from daskkernel.training.svm.held_out import HeldOut
from daskkernel.training.svm.journal import SvmJournal
from daskkernel.training.svm.machine import solve
from daskkernel.training.svm.machines import Batch, Machines
from daskkernel.training.svm.matrices import Matrices
from daskkernel.training.svm.room import ModelSize
from daskkernel.training.svm.routing import shared_route
from daskkernel.training.svm.side_by_side import solve_alone, solve_side_by_side
from daskkernel.training.svm.support import SupportVectors

_LINEAR_TOL = 0.02  # of tol, so that SMO ends as near the optimum as the solvers on a factor do


class Model(NamedTuple):
    vectors: SupportVectors
    rows: Matrix  # the support vectors themselves
    function: Function
    intercepts: np.ndarray
    epsilon: float  # of a regression's tube


@dataclass(frozen=True, eq=False)
class Trainer:
    matrices: Matrices
    queries: RowBlocks  # the rows, as a model takes them
    uses: int  # how many such fits will share this kernel
    deadline: float
    watch: Stopwatch
    progress: Progress
    least_tol: float = 0.0  # for fits that serve only to calibrate another

    @property
    def job(self) -> Job:
        return self.matrices.job

    @property
    def operator(self) -> KernelOperator:
        return self.matrices.true

    @property
    def settings(self) -> Settings:
        settings = self.matrices.settings
        return settings if settings.tol >= self.least_tol else replace(settings, tol=self.least_tol)

    def fit(self, problems: Formulation) -> Machines:
        """First the problems that are solved side by side, and then each of the others."""
        with self.watch("compress"):
            route = shared_route(self.matrices, problems, self.uses)
        journal = SvmJournal(self.job, self.operator, self.settings, problems)
        problems, machines = journal.problems, journal.machines
        self._require_room(route, problems, machines)
        settings = self.settings
        linear = self.operator.tile.kernel.linear and not problems.nu
        if linear and route.solver == "smo" and not self.least_tol:
            settings = replace(settings, tol=_LINEAR_TOL * settings.tol)
        how, several = (settings, self.deadline), len(problems) > 1
        if several:
            journal.add(Batch.one_sided(problems, route))
        if route.schedule == "alone":
            with self.watch("finish"):
                machine, unfinished = solve_alone(route, self.matrices.whole(route), problems, *how)
            if unfinished:
                start = machine.as_start(machine.iterations)
                problems = problems.starting_from(problems.previous, {0: start})
                route = machine.route
            else:
                journal.add(Batch.of(0, machine))
        elif route.schedule != "together":
            own = route if problems.previous is None else replace(route, start="previous")
            with self.watch("finish"):
                for wave in solve_side_by_side(own, self.matrices.whole(route), problems, *how):
                    journal.add(*wave)
                    self._require_room(route, problems, machines)
                    self.progress.count("problems", machines.count, len(problems))
        entries = "recomputed" if route.entries == "tiled" else route.entries
        shared = replace(route, schedule="together", entries=entries)
        waiting = np.flatnonzero(~machines.solved)
        for k in waiting[np.argsort(~problems.started[waiting], kind="stable")].tolist():
            if several and not problems.started[k] and Limits(deadline=self.deadline).reached:
                journal.add(Batch.untouched(np.flatnonzero(~machines.solved), route))
                break
            monitor = Monitor(self.progress, partial(journal.offer, k))
            machine = solve(problems, k, shared, self.matrices, *how, monitor, self.watch)
            journal.add(Batch.of(k, machine))
        return machines

    def _require_room(self, route: Route, problems: Formulation, machines: Machines) -> None:
        """Refuse a model of many problems as soon as those that are solved show its size."""
        if len(problems) == 1:
            return
        factor, sizes = self.matrices.final_factor(route), problems.sizes
        rank, solved = factor.rank if factor else 0, sizes[machines.solved].sum()
        size = ModelSize(problems.classes, len(problems), len(self.operator), rank, self.uses == 1)
        likely = machines.terms / max(solved, 1) * sizes.sum()
        size.require(self.job.budget, likely, size.nbytes(sizes.sum()))

    def model(
        self, problems: Formulation, machines: Machines, accuracy: float, for_user: bool = True
    ) -> Model:
        operator, factor = self.operator, self.matrices.final_factor(machines.joined[0].route)
        coef, intercepts = problems.widened(machines.coefficients(), machines.intercepts)
        figures = intercepts, machines.joined[0].epsilon
        vectors = SupportVectors.of(problems, coef)
        if factor is None:
            rows = fetch_rows(operator, vectors.support)
            kernel = operator.tile.kernel
            if own := machines.weights():
                function: Function = vectors.linear_function(kernel, rows, own)
            else:
                function = vectors.function(kernel, rows, problems.paired, accuracy)
            if isinstance(function, PairExpansion):
                function = distinct_terms(function)
            return Model(vectors, rows, function, *figures)
        # Such a model does not need its support vectors, so it shows them only if they are few.
        needed = model_bytes(operator, len(vectors.support))
        shown = for_user and needed <= min(self.job.budget.client_room, self.job.budget.room) / 4
        rows = (
            fetch_rows(operator, vectors.support)
            if shown
            else np.zeros((0, operator.tile.features))
        )
        return Model(
            vectors, rows, factor.function(project(factor.features, coef), accuracy), *figures
        )

    def held_out(
        self, own: HeldOut, problems: Formulation, model: Model, accuracy: float
    ) -> np.ndarray | None:
        """The model's values on those rows, where this trainer has a shorter way to them."""
        vectors, function = model.vectors, model.function
        short = isinstance(function, Expansion) and 4 * len(function.weights) < len(vectors.support)
        if short or not self.settings.polish:
            return None
        operator = self.matrices.fastest
        return own.values(operator, vectors, problems.paired, accuracy, problems.growth)

    def report(self, machines: Machines) -> FitReport:
        fits = machines.joined
        linear, tol = self.operator.tile.kernel.linear, self.settings.tol
        met = [linear and fit.stop_reason != NO_MARGIN and 0 < fit.violation <= tol for fit in fits]
        short = (fit.stop_reason for fit, enough in zip(fits, met, strict=True) if not enough)
        reason = next((reason for reason in short if reason != CONVERGED), CONVERGED)
        longest = max(fits, key=lambda fit: fit.iterations)
        route = max(
            fits, key=lambda fit: (fit.rank, "float64" in fit.route.tile, fit.iterations)
        ).route
        abreast = sum(
            len(b.numbers) for b in machines.batches if b.joined.route.schedule != "together"
        )
        return FitReport(
            converged=reason == CONVERGED,
            stop_reason=reason,
            approximate=route.matrix != "exact",
            compression=route.compression,
            rank=max(self.matrices.rank(route), *(fit.rank for fit in fits)),
            precision="float64" if "float64" in route.tile else "float32",
            blocks="recomputed" if route.entries in ("cached", "tiled") else route.entries,
            route=route.logged(),
            workers=min(self.job.executor.slots, max(abreast, *(fit.blocks for fit in fits))),
            device=self.operator.tile.device,
            duality_gap=max(fit.duality_gap for fit in fits),
            kkt_violation=max(fit.violation for fit in fits),
            objective=sum(fit.objective for fit in fits),
            history=tuple(longest.history),
            timings=self.watch.timings(),
        )
