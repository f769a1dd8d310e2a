"""What callers pass to an estimator, and what one fit works with."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
from dask.typing import DaskCollection
from numpy.typing import ArrayLike

from daskkernel.io.job import Job
from daskkernel.io.rows import Rows
from daskkernel.native.types import Labels
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.runtime.progress import Progress
from daskkernel.training.report import Stopwatch

VectorLike: TypeAlias = ArrayLike | pd.Series | DaskCollection | None
Output: TypeAlias = np.ndarray | DaskCollection  # lazy if the rows are


@dataclass(frozen=True, eq=False)
class FitContext:
    """One call of ``fit``, with its rows on the workers."""

    job: Job
    features: int
    rows: RowBlocks
    y: VectorLike  # in this process, and not yet checked
    sample_weight: VectorLike
    watch: Stopwatch
    progress: Progress
    X: Rows | None = None  # as the caller has them
    classes: Labels | None = None  # that are known, although y may lack them
    incremental: bool = False  # more rows may follow
    continues: bool = False  # the last fit's rows come first, and its kernel stays
