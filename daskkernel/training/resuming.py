"""What a fit with ``store=`` writes as it goes, and how the next one picks it up."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from daskkernel.io.checkpoints import Checkpoints
from daskkernel.matrix.job import Job
from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.statistics import fingerprint
from daskkernel.matrix.stored import matrix_fingerprint
from daskkernel.solvers.admm import Iterate
from daskkernel.training.problems import Problems, Start, starts_from
from daskkernel.training.settings import Settings
from daskkernel.training.svm import Fit

_NO_START = Start(np.zeros(0, np.intp), np.zeros(0))


def checkpoints_for(
    job: Job, operator: KernelOperator, settings: Settings, *problem: Any
) -> Checkpoints | None:
    """``tol`` and the limits are left out of the name: a fit may go on from where they ended it."""
    if job.workspace.store is None:
        return None
    route = replace(settings, tol=0, max_iter=0)
    identity = fingerprint(matrix_fingerprint(operator), route, *problem)
    return Checkpoints(job.workspace.store / f"checkpoint-{identity}")


def coefficient_matrix(rows: list[tuple[np.ndarray, np.ndarray]], size: int) -> Any:
    """CSR, of shape (problems, size), from each problem's support and its coefficients."""
    supports, values = zip(*rows, strict=True)
    parts = np.concatenate(values), np.concatenate(supports), np.cumsum([0, *map(len, supports)])
    return sp.csr_matrix(parts, shape=(len(rows), size))


class SvmJournal:
    """The coefficients of every problem so far, and ADMM's iterate if one is in that phase."""

    def __init__(
        self, job: Job, operator: KernelOperator, settings: Settings, problems: Problems
    ) -> None:
        described = problems.targets, problems.costs, problems.contests, problems.epsilon
        self._checkpoints = checkpoints_for(job, operator, settings, *described)
        self.problems = problems
        self.fits: dict[int, Fit] = {}
        if self._checkpoints and (state := self._checkpoints.latest()):
            starts = dict(enumerate(starts_from(state["coef"])))
            if "admm" in state:
                current, rho = state["admm"]
                iterate = Iterate(state["z"], state["force"], rho)
                starts[int(current)] = _NO_START._replace(iterate=iterate)
            self.problems = problems.starting_from(starts)

    def _state(self, current: int = -1, state: Callable[[], Any] | None = None) -> dict[str, Any]:
        """``state`` gives the ``current`` problem's coefficients, or ADMM's iterate."""
        problems, now = self.problems, state and state()
        known = (
            self.fits.get(k) or problems.starts.get(k, _NO_START) for k in range(len(problems))
        )
        rows = [(one.support, one.coef) for one in known]
        if isinstance(now, np.ndarray):
            rows[current] = problems.rows(current)[now != 0], now[now != 0]
        arrays = {"coef": coefficient_matrix(rows, len(problems.costs))}
        if isinstance(now, Iterate):
            arrays |= {"admm": np.array([current, now.rho]), "z": now.z, "force": now.force}
        return arrays

    def offer(self, current: int, state: Callable[[], Any]) -> None:
        if self._checkpoints:
            self._checkpoints.offer(partial(self._state, current, state))

    def add(self, fits: dict[int, Fit]) -> None:
        self.fits |= fits
        if self._checkpoints and fits:
            done = len(self.fits) == len(self.problems)
            (self._checkpoints.write if done else self._checkpoints.offer)(self._state)


class LanczosJournal:
    """The solution so far. A complex one is kept as its two parts side by side."""

    def __init__(
        self,
        job: Job,
        operator: KernelOperator,
        settings: Settings,
        right: np.ndarray,
        shift: complex,
    ) -> None:
        described = right.astype(np.float32), np.complex64(shift)
        self._checkpoints = checkpoints_for(job, operator, settings, *described)
        self.start: np.ndarray | None = None
        if self._checkpoints and (state := self._checkpoints.latest()):
            solution = state["solution"].view(np.result_type(shift, np.float64))
            self.start = solution[:, : right.shape[1]]

    def offer(self, state: Callable[[], Any], final: bool = False) -> None:
        if self._checkpoints:
            write = self._checkpoints.write if final else self._checkpoints.offer
            write(lambda: {"solution": np.ascontiguousarray(state()).view(np.float64)})
