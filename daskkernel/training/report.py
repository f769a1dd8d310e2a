"""The evidence that comes back with a fit."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from daskkernel.runtime.display import Described
from daskkernel.solvers.control import Iteration
from daskkernel.training.route import Route


@dataclass(frozen=True)
class FitReport(Described):
    """How a fit ended. With several binary problems, each figure is the worst among them.

    Attributes
    ----------
    converged : bool
        Whether the fit reached ``tol``.
    stop_reason : "converged", "max_iter", "max_time", "stalled", "no_margin" or "unknown"
        What ended it. "no_margin" is a ``NuSVC`` whose ``nu`` is too small for its rows, and
        "unknown" a model from a LIBSVM file.
    approximate : bool
        True if the model is the optimum on a compressed kernel, not on the true one.
    compression : "nystrom", "fourier", "hss" or "none"
        What ADMM or the preconditioner ran on; "none" where the finish alone is faster.
    rank : int
        Of that compression; for HSS, the largest.
    precision : "float32" or "float64"
        Of the kernel's entries.
    duality_gap : float or None
        For an SVM: the gap between the primal and the dual objective, relative.
    kkt_violation : float or None
        For an SVM: the largest violation of optimality by a pair of rows.
    objective : float or None
        For an SVM: the dual objective as it is minimised, summed over the problems.
    residual : float or None
        For the others: the relative residual of the linear system, or of the eigenvectors.
    blocks : "recomputed", "held" or "stored"
        Where the kernel's tiles came from.
    device : "cpu" or "cuda"
        Where they were computed, which is the CPU for whatever the GPU cannot do.
    route : Route or None
        What ran, and why. None in a model from a file of format 1.
    workers : int
        The most threads, on all machines, that each solved a block or a problem at once. It is
        as many as paid; large products are shared among all.
    history : tuple of Iteration
        Of the problem that took the most iterations.
    timings : dict
        Seconds in each phase, and in "total".

    Examples
    --------
    >>> import daskkernel as dk
    >>> report = dk.SVC().fit([[0], [1], [4], [5]], [0, 0, 1, 1]).report_
    >>> report.stop_reason, report.approximate
    ('converged', False)
    """

    converged: bool
    stop_reason: str
    approximate: bool
    compression: str
    rank: int
    precision: str
    duality_gap: float | None = None
    kkt_violation: float | None = None
    objective: float | None = None
    residual: float | None = None
    blocks: str = "recomputed"
    device: str = "cpu"
    route: Route | None = None
    workers: int = 1
    history: tuple[Iteration, ...] = field(default=(), repr=False)
    timings: dict[str, float] = field(default_factory=dict)

    def facts(self) -> dict[str, object]:
        figures = {
            "duality gap": self.duality_gap,
            "KKT violation": self.kkt_violation,
            "residual": self.residual,
        }
        return {
            "stopped": self.stop_reason,
            "optimum": "approximate" if self.approximate else "exact",
            **{name: f"{figure:.1e}" for name, figure in figures.items() if figure is not None},
            "compression": self.compression + (f", rank {self.rank}" if self.rank else ""),
            "kernel tiles": f"{self.precision}, {self.blocks}, on {self.device}",
            "seconds": ", ".join(f"{phase} {spent:.2f}" for phase, spent in self.timings.items()),
        }


class Stopwatch:
    """Adds up the seconds of each phase: ``with watch("solve"): ...``."""

    def __init__(self) -> None:
        self.started = time.monotonic()
        self._phases: dict[str, float] = {}

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._phases[phase] = self._phases.get(phase, 0) + time.monotonic() - started

    def timings(self) -> dict[str, float]:
        return self._phases | {"total": time.monotonic() - self.started}
