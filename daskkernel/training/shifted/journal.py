"""What a linear solve with ``store=`` writes as it goes, and how the next one picks it up."""

from collections.abc import Callable

import numpy as np

from daskkernel.training.checkpoints import checkpoints_for
from daskkernel.training.shifted.regression import System


class LanczosJournal:
    """The solution so far. A complex one is kept as its two parts side by side."""

    def __init__(self, system: System) -> None:
        job, right, shift = system.job, system.right, system.ridge.shift
        described: tuple[object, ...] = right.astype(np.float32), np.complex64(shift)
        described += () if system.centring else (system.roots.astype(np.float32),)
        self._checkpoints = checkpoints_for(job, system.operator, system.settings, *described)
        self.start: np.ndarray | None = None
        if self._checkpoints and (state := self._checkpoints.latest()):
            solution = state["solution"].view(np.result_type(shift, np.float64))
            self.start = solution[:, : right.shape[1]]

    def offer(self, state: Callable[[], np.ndarray | None], final: bool = False) -> None:
        if self._checkpoints:
            write = self._checkpoints.write if final else self._checkpoints.offer
            write(lambda: {"solution": np.ascontiguousarray(state()).view(np.float64)})
