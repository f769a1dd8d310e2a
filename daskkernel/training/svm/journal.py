"""What a fit with ``store=`` writes as it goes, and how the next one picks it up."""

from collections.abc import Callable
from functools import partial

import numpy as np

from daskkernel.io.job import Job
from daskkernel.matrix.operator import KernelOperator
from daskkernel.native.types import Floats, Matrix
from daskkernel.solvers.admm import Iterate
from daskkernel.training.checkpoints import checkpoints_for
from daskkernel.training.settings import Settings
from daskkernel.training.svm.formulation import Formulation, Start
from daskkernel.training.svm.machines import Batch, Machines, Terms


class SvmJournal:
    """The coefficients of every problem so far, and ADMM's iterate if one is in that phase."""

    def __init__(
        self, job: Job, operator: KernelOperator, settings: Settings, problems: Formulation
    ) -> None:
        self.problems, self.machines, self._checkpoints = problems, Machines(problems), None
        if job.workspace.store is not None:
            sides = problems.dichotomies
            listed = None if sides is None else list(zip(*sides.T.tolist(), strict=True))
            described: tuple[object, ...] = (
                problems.targets,
                problems.costs,
                listed,
                problems.epsilon,
            )
            described += (problems.nu, problems.one_class) if problems.nu else ()
            self._checkpoints = checkpoints_for(job, operator, settings, *described)
        if self._checkpoints and (state := self._checkpoints.latest()):
            starts = {}
            if "admm" in state:
                current, rho = state["admm"]
                iterate = Iterate(state["z"], state["force"], rho)
                starts[int(current)] = Start(np.zeros(0, np.intp), np.zeros(0), iterate=iterate)
            self.problems = problems.starting_from(state["coef"], starts)

    def _state(
        self, current: int = -1, state: Callable[[], Floats | Iterate] | None = None
    ) -> dict[str, Matrix]:
        """``state`` gives the ``current`` problem's coefficients, or ADMM's iterate."""
        problems, now, others = self.problems, state and state(), []
        waiting = np.flatnonzero(problems.started & ~self.machines.solved)
        if isinstance(now, np.ndarray):
            waiting, support = waiting[waiting != current], problems.rows(current)[now != 0]
            others.append(
                Terms(np.array([current]), np.array([len(support)]), support, now[now != 0])
            )
        if problems.previous is not None:
            given = problems.previous[waiting]
            others.append(Terms(waiting, np.diff(given.indptr), given.indices, given.data))
        arrays = {"coef": self.machines.coefficients(*others)}
        if isinstance(now, Iterate):
            arrays |= {"admm": np.array([current, now.rho]), "z": now.z, "force": now.force}
        return arrays

    def offer(self, current: int, state: Callable[[], Floats | Iterate]) -> None:
        if self._checkpoints:
            self._checkpoints.offer(partial(self._state, current, state))

    def add(self, *batches: Batch) -> None:
        before = self.machines.count
        for batch in batches:
            self.machines.add(batch)
        if self._checkpoints and self.machines.count > before:
            done = self.machines.count == len(self.problems)
            (self._checkpoints.write if done else self._checkpoints.offer)(self._state)
