"""What a fit with ``store=`` writes as it goes, and how the next one picks it up."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp

from daskkernel.io.job import Job
from daskkernel.matrix.operator import KernelOperator
from daskkernel.native.types import Floats, Matrix
from daskkernel.solvers.admm import Iterate
from daskkernel.training.checkpoints import checkpoints_for
from daskkernel.training.settings import Settings
from daskkernel.training.svm.formulation import Formulation, Start, starts_from
from daskkernel.training.svm.machine import Machine

_NO_START = Start(np.zeros(0, np.intp), np.zeros(0))


def coefficient_matrix(rows: list[tuple[np.ndarray, np.ndarray]], size: int) -> sp.csr_matrix:
    """CSR, of shape (problems, size), from each problem's support and its coefficients."""
    supports, values = zip(*rows, strict=True)
    parts = np.concatenate(values), np.concatenate(supports), np.cumsum([0, *map(len, supports)])
    return sp.csr_matrix(parts, shape=(len(rows), size))


class SvmJournal:
    """The coefficients of every problem so far, and ADMM's iterate if one is in that phase."""

    def __init__(
        self, job: Job, operator: KernelOperator, settings: Settings, problems: Formulation
    ) -> None:
        described = problems.targets, problems.costs, problems.dichotomies, problems.epsilon
        self._checkpoints = checkpoints_for(job, operator, settings, *described)
        self.problems = problems
        self.fits: dict[int, Machine] = {}
        if self._checkpoints and (state := self._checkpoints.latest()):
            starts = dict(enumerate(starts_from(state["coef"])))
            if "admm" in state:
                current, rho = state["admm"]
                iterate = Iterate(state["z"], state["force"], rho)
                starts[int(current)] = _NO_START._replace(iterate=iterate)
            self.problems = problems.starting_from(starts)

    def _state(
        self, current: int = -1, state: Callable[[], Floats | Iterate] | None = None
    ) -> dict[str, Matrix]:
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

    def offer(self, current: int, state: Callable[[], Floats | Iterate]) -> None:
        if self._checkpoints:
            self._checkpoints.offer(partial(self._state, current, state))

    def add(self, fits: dict[int, Machine]) -> None:
        self.fits |= fits
        if self._checkpoints and fits:
            done = len(self.fits) == len(self.problems)
            (self._checkpoints.write if done else self._checkpoints.offer)(self._state)
