"""What ends a solve, and what it tells while it runs."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

CONVERGED, MAX_ITER, MAX_TIME, STALLED = "converged", "max_iter", "max_time", "stalled"
NO_MARGIN = "no_margin"  # the optimum of a nu-classifier is the zero function


class Iteration(NamedTuple):
    """One entry of a fit's history.

    For ``"admm"`` the residuals are ``|x - z|`` and ``rho |z - z_before|``, each relative. For a
    round of the ``"finish"`` they are ``|sum(b)|`` and the largest KKT violation.
    """

    phase: str
    primal_residual: float
    dual_residual: float
    objective: float
    rho: float = math.nan


@dataclass
class Limits:
    """Counts down as work is done. A copy in another process keeps the time that was left."""

    iterations: float = math.inf
    deadline: float = math.inf  # by time.monotonic
    work: float = math.inf  # estimated nanoseconds, which unlike real ones repeat exactly
    blocks: int = 1  # the most that have been solved at once
    stiff: int = 0  # working sets that are still taken to be too hard for SMO alone
    patience: float = math.inf  # iterations, after which a solve must show progress to go on

    @property
    def reached(self) -> str | None:
        if self.iterations <= 0:
            return MAX_ITER
        return MAX_TIME if time.monotonic() >= self.deadline else None

    def __reduce__(self) -> tuple[Callable[..., "Limits"], tuple[float, ...]]:
        return _limits_from_now, (self.iterations, self.deadline - time.monotonic(), self.work)


def _limits_from_now(iterations: float, seconds: float, work: float) -> Limits:
    return Limits(iterations, time.monotonic() + seconds, work)


def _ignore(*arguments: object) -> None:
    return None


@dataclass
class Monitor:
    """Collects the history, and passes each step on to a progress bar and a checkpoint."""

    show: Callable[[str, float, float], None] = _ignore  # phase, distance now, distance wanted
    save: Callable[[Callable[[], Any]], None] = _ignore  # given a way to get the state
    history: list[Iteration] = field(default_factory=list)

    def step(
        self, iteration: Iteration, distance: float, goal: float, state: Callable[[], Any]
    ) -> None:
        self.history.append(iteration)
        self.show(iteration.phase, distance, goal)
        self.save(state)
