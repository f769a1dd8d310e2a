"""FitContext SVMs to rows that are already on the workers."""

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
from daskkernel.solvers.control import CONVERGED, Monitor
from daskkernel.training.assembly import fetch_rows, model_bytes
from daskkernel.training.report import FitReport, Stopwatch
from daskkernel.training.route import Route
from daskkernel.training.settings import Settings
from daskkernel.training.svm.formulation import Formulation
from daskkernel.training.svm.held_out import HeldOut
from daskkernel.training.svm.journal import SvmJournal, coefficient_matrix
from daskkernel.training.svm.machine import Machine, solve
from daskkernel.training.svm.matrices import Matrices
from daskkernel.training.svm.routing import shared_route
from daskkernel.training.svm.side_by_side import solve_side_by_side
from daskkernel.training.svm.support import SupportVectors

# Bytes in the client, while a model is put together.
PAIR_BYTES = 700  # for each problem
_COEFFICIENT_BYTES = 36  # in its problem's fit, and in the matrix of all problems
_TABLE_BYTES = 16  # for an entry of ``dual_coef_``
_WEIGHT_BYTES = 40  # for a weight on a compression's feature


class Model(NamedTuple):
    vectors: SupportVectors
    rows: Matrix  # the support vectors themselves
    function: Function
    intercepts: np.ndarray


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

    def fit(self, problems: Formulation) -> list[Machine]:
        """First the problems that are solved side by side, and then each of the others."""
        with self.watch("compress"):
            route = shared_route(self.matrices, problems, self.uses)
        self._require_room(route, problems, {})
        journal = SvmJournal(self.job, self.operator, self.settings, problems)
        problems, fits = journal.problems, journal.fits
        how = self.settings, self.deadline
        if route.schedule != "together":
            own = replace(route, start="previous") if problems.starts else route
            with self.watch("finish"):
                for wave in solve_side_by_side(own, self.matrices.whole(route), problems, *how):
                    journal.add(wave)
                    self._require_room(route, problems, fits)
                    self.progress.count("problems", len(fits), len(problems))
        route = replace(route, schedule="together")
        for k in range(len(problems)):
            if k not in fits:
                monitor = Monitor(self.progress, partial(journal.offer, k))
                journal.add(
                    {k: solve(problems, k, route, self.matrices, *how, monitor, self.watch)}
                )
        return [fits[k] for k in range(len(problems))]

    def _require_room(self, route: Route, problems: Formulation, fits: dict[int, Machine]) -> None:
        """Refuse a model of many problems as soon as those that are solved show its size."""
        if len(problems) == 1:
            return
        terms = sum(len(fit.support) for fit in fits.values()) * len(problems) / (len(fits) or 1)
        table = problems.classes * min(terms, len(self.operator))
        factor = self.matrices.final_factor(route)
        weights = len(problems) * (factor.rank if factor else 0)
        self.job.budget.reserve(
            f"A model of {problems.classes:,} classes",
            PAIR_BYTES * len(problems)
            + _COEFFICIENT_BYTES * terms
            + _TABLE_BYTES * table
            + _WEIGHT_BYTES * weights,
            ", or pass multi_class='ovr'" * problems.paired,
        )

    def model(
        self, problems: Formulation, fits: list[Machine], accuracy: float, for_user: bool = True
    ) -> Model:
        operator, factor = self.operator, self.matrices.final_factor(fits[0].route)
        coef = coefficient_matrix([(fit.support, fit.coef) for fit in fits], len(operator))
        vectors = SupportVectors.of(problems, coef)
        intercepts = np.array([fit.intercept for fit in fits])
        if factor is None:
            rows = fetch_rows(operator, vectors.support)
            function = vectors.function(operator.tile.kernel, rows, problems.paired, accuracy)
            if isinstance(function, PairExpansion):
                function = distinct_terms(function)
            return Model(vectors, rows, function, intercepts)
        # Such a model does not need its support vectors, so it shows them only if they are few.
        needed = model_bytes(operator, len(vectors.support))
        shown = for_user and needed <= min(self.job.budget.client_room, self.job.budget.room) / 4
        rows = (
            fetch_rows(operator, vectors.support)
            if shown
            else np.zeros((0, operator.tile.features))
        )
        return Model(
            vectors, rows, factor.function(project(factor.features, coef), accuracy), intercepts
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

    def report(self, fits: list[Machine]) -> FitReport:
        reason = next((fit.stop_reason for fit in fits if fit.stop_reason != CONVERGED), CONVERGED)
        longest = max(fits, key=lambda fit: fit.iterations)
        route = max(
            fits, key=lambda fit: (fit.rank, "float64" in fit.route.tile, fit.iterations)
        ).route
        abreast = sum(fit.route.schedule != "together" for fit in fits)
        return FitReport(
            converged=reason == CONVERGED,
            stop_reason=reason,
            approximate=route.matrix != "exact",
            compression=route.compression,
            rank=max(self.matrices.rank(route), *(fit.rank for fit in fits)),
            precision="float64" if "float64" in route.tile else "float32",
            blocks="recomputed" if route.entries == "cached" else route.entries,
            route=route.logged(),
            workers=min(self.job.executor.slots, max(abreast, *(fit.blocks for fit in fits))),
            device=self.operator.tile.device,
            duality_gap=max(fit.duality_gap for fit in fits),
            kkt_violation=max(fit.violation for fit in fits),
            objective=sum(fit.objective for fit in fits),
            history=tuple(longest.history),
            timings=self.watch.timings(),
        )
