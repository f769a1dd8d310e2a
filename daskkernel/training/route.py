"""What a fit ran, and why."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

logger = logging.getLogger("daskkernel")
_forced: ContextVar[dict[str, str] | None] = ContextVar("forced", default=None)


@dataclass(frozen=True)
class Route:
    """The choices behind a fit. With several binary problems, those behind the largest.

    Attributes
    ----------
    solver : str
        "smo", "interior-point", "newton" or "coordinate-descent" for an SVM; "lanczos",
        "randomized", "direct" or "dense" for the others.
    matrix : str
        What the model is optimal on: "exact", "nystrom", "fourier", "hss" or "eigenvectors".
    start : str
        "zero", "previous" (an earlier solution or a checkpoint), "admm", "sample" or "random".
    compression : str
        What ADMM or the preconditioner runs on: "none", "nystrom", "fourier" or "hss".
    schedule : str
        "together" (all workers on one problem), "alone" (one worker on a short one),
        "side-by-side" (a task for each problem), "batched" (many tiny ones in one compiled call)
        or "client" (products on the workers, and a small preconditioner in the calling process).
    entries : str
        Where kernel entries come from: "recomputed", "cached", "held", "stored" or "tiled" (once,
        a few classes at a time).
    tile : str
        Their layout, precision and device.
    reasons : tuple of str
        One sentence for each choice that had an alternative.
    """

    solver: str
    matrix: str = "exact"
    start: str = "zero"
    compression: str = "none"
    schedule: str = "together"
    entries: str = "recomputed"
    tile: str = ""
    reasons: tuple[str, ...] = field(default=(), compare=False)

    def choosing(self, name: str, value: str, reason: str) -> "Route":
        """With one more choice made, unless a test forces another."""
        if name in (forced := _forced.get() or {}):
            value, reason = forced[name], "it was forced"
        return replace(
            self, **{name: value}, reasons=(*self.reasons, f"{name} is {value}: {reason}")
        )  # type: ignore[arg-type]

    def logged(self) -> "Route":
        logger.info("%s", self)
        return self


@contextmanager
def forcing(**choices: str) -> Iterator[None]:
    """For tests and benchmarks: fits on this thread make these choices, whatever they cost."""
    token = _forced.set(choices)
    try:
        yield
    finally:
        _forced.reset(token)
