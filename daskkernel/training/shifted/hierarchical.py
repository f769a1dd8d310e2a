"""An HSS matrix as the preconditioner of a shifted system, and the probe that says if one suits."""

import math
import time

import numpy as np

from daskkernel.compression.hss.build import build
from daskkernel.compression.hss.operator import HssOperator
from daskkernel.compression.nystrom import NystromMap
from daskkernel.kernels.spatial import DifferenceTile
from daskkernel.native.types import Floats
from daskkernel.training.shifted.regression import Preconditioner, System

_MOST_FEATURES, _LEAST_ROWS = 3, 8000
_PILOT_RANK = 200
_ROW_SECONDS = 3e-4  # that a row can take on one thread; a build is not interrupted by max_time
_FINAL_TOL = 1e-6
_LEAF, _LEAN_ROWS = 256, 300_000  # from so many rows, half that leaf: slower, in half the memory
_ERROR = 30.0  # times the shift, that an entry of H v may be off by for a Gaussian v
_RAISE = 5  # of the shift, until compression's errors leave the matrix definite


def suits_hss(system: System) -> bool:
    """Whether the rows have few dimensions, and some hundred landmarks leave out too much."""
    operator, tile = system.operator, system.operator.tile
    spatial = isinstance(tile, DifferenceTile) and tile.features <= _MOST_FEATURES
    if not spatial or len(operator) < _LEAST_ROWS or system.settings.rank:
        return False
    if time.monotonic() + _ROW_SECONDS * len(operator) / operator.slots > system.limits.deadline:
        return False
    rng, mass = np.random.default_rng(system.settings.seed), float(system.roots @ system.roots)
    enough = _PILOT_RANK * abs(system.ridge.shift) / mass
    return NystromMap.choose(operator, _PILOT_RANK, enough / 2, rng).error > enough


def hss_preconditioner(system: System) -> tuple[Preconditioner, HssOperator | None]:
    """With the matrix itself, if the model is to end on it."""
    settings, roots, shift = system.settings, system.roots, abs(system.ridge.shift)
    error = _ERROR * shift / np.mean(roots**2) / math.sqrt(len(roots)) if settings.polish else None
    tol = 1e-2 if settings.polish else _FINAL_TOL
    leaf = settings.leaf_size or (_LEAF if len(roots) < _LEAN_ROWS else _LEAF // 2)
    options = tol, leaf, settings.rank, settings.seed, not settings.polish, error
    hss, raised = build(system.job, system.operator, *options), 1
    while not (factor := hss.factor(raised * shift / roots**2)).definite:
        raised *= _RAISE
        del factor

    def inverse(vectors: Floats) -> Floats:
        return (factor((vectors.T / roots).T).T / roots).T

    def diagonal() -> Floats:
        return factor.diagonal() / roots**2

    found = Preconditioner(inverse, diagonal, raised == 1, int(hss.ranks.max()))
    return found, None if settings.polish else hss
