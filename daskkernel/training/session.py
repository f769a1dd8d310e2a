"""Fitting SVMs to rows that are already on the workers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from daskkernel.matrix.job import Job
from daskkernel.matrix.operator import KernelOperator
from daskkernel.runtime.progress import Progress
from daskkernel.solvers.control import CONVERGED, Monitor
from daskkernel.training.compressing import Compressor
from daskkernel.training.many import small_problems, solve_side_by_side
from daskkernel.training.problems import Problems
from daskkernel.training.report import FitReport, Stopwatch
from daskkernel.training.settings import Settings
from daskkernel.training.svm import Fit, solve


def coefficient_matrix(fits: list[Fit], size: int) -> Any:
    """CSR, of shape (problems, rows)."""
    starts = np.cumsum([0, *(len(fit.support) for fit in fits)])
    parts = (
        np.concatenate([f.coef for f in fits]),
        np.concatenate([f.support for f in fits]),
        starts,
    )
    return sp.csr_matrix(parts, shape=(len(fits), size))


@dataclass(frozen=True, eq=False)
class Session:
    job: Job
    operator: KernelOperator
    settings: Settings
    deadline: float
    watch: Stopwatch
    progress: Progress

    @cached_property
    def compressor(self) -> Compressor:
        return Compressor(self.job, self.operator, self.settings)

    def fit(self, problems: Problems) -> list[Fit]:
        fits: dict[int, Fit] = {}
        with self.watch("compress"):
            plain = self.compressor.plain_route()
        if plain and (small := small_problems(plain.operator, problems)):
            with self.watch("finish"):
                for wave in solve_side_by_side(
                    plain, problems, small, self.settings, self.deadline
                ):
                    fits |= wave
                    self.progress.count("problems", len(fits), len(problems))
        for k in sorted(set(range(len(problems))) - set(fits)):
            monitor = Monitor(self.progress)
            fits[k] = solve(
                problems,
                k,
                self.compressor.route,
                self.settings,
                self.deadline,
                monitor,
                self.watch,
            )
        return [fits[k] for k in range(len(problems))]

    def report(self, fits: list[Fit]) -> FitReport:
        reason = next((fit.stop_reason for fit in fits if fit.stop_reason != CONVERGED), CONVERGED)
        longest, widest = (
            max(fits, key=lambda fit: fit.iterations),
            max(fits, key=lambda fit: fit.rank),
        )
        return FitReport(
            converged=reason == CONVERGED,
            stop_reason=reason,
            approximate=not self.settings.polish,
            compression=widest.compression,
            rank=widest.rank,
            precision=self.operator.tile.dtype.name,
            duality_gap=max(fit.duality_gap for fit in fits),
            kkt_violation=max(fit.violation for fit in fits),
            objective=sum(fit.objective for fit in fits),
            history=tuple(longest.history),
            timings=self.watch.timings(),
        )
