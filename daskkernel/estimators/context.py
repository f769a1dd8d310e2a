"""What one fit works with, and what the fits of a search share."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from daskkernel.io.job import Job
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.runtime.progress import Progress
from daskkernel.training.report import Stopwatch
from daskkernel.training.svm.held_out import HeldOut
from daskkernel.training.svm.machine import Machine
from daskkernel.training.svm.matrices import Matrices


@dataclass(eq=False)
class Shared:
    """What the fits of a search pass on to each other."""

    uses: int = 1  # how many will have this kernel
    router: Matrices | None = None
    fits: list[Machine] | None = None  # the last ones, on the same rows
    held_out: HeldOut | None = None
    values: np.ndarray | None = None  # of the last model on those rows, where they came cheaply


@dataclass(frozen=True, eq=False)
class FitContext:
    """One call of ``fit``, with its rows on the workers."""

    job: Job
    X: Any
    features: int
    rows: RowBlocks
    y: Any
    sample_weight: Any
    watch: Stopwatch
    progress: Progress
    classes: np.ndarray | None = None  # that are known, although y may lack them
    incremental: bool = False  # more rows may follow
    continues: bool = False  # the last fit's rows come first, and its kernel stays
    shared: Shared = field(default_factory=Shared)
