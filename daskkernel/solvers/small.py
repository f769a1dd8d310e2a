"""Many small classifications on one kernel, solved without returning to Python."""

from typing import NamedTuple

import numpy as np

from daskkernel.kernels.on_demand import Computed, Demand, LookedUp, begin, source_of, supply
from daskkernel.kernels.points import Points
from daskkernel.kernels.tile import Tile
from daskkernel.native.jit import compiled
from daskkernel.native.types import Floats, Indices
from daskkernel.solvers.optimality import survey_arrays
from daskkernel.solvers.problem import Problem, objective_and_gap
from daskkernel.solvers.smo import WORK_ROWS, iterate, padded

MOST_ROWS = 2048  # with more, working sets beat plain SMO
_MOST_WORK = 100_000_000  # steps times rows: some 30 ms, after which a problem is left unfinished


class Verdicts(NamedTuple):
    """For each problem."""

    intercept: np.ndarray
    steps: np.ndarray
    objective: np.ndarray
    duality_gap: np.ndarray
    violation: np.ndarray


@compiled
def _residual(
    demand: Demand, places: Indices, block: Floats, target: Floats, coef: Floats
) -> Floats:
    residual = target.copy()
    for j in range(len(coef)):
        if coef[j]:
            if places[j] < 0:
                supply(demand, places, j, block)
            place, weight = places[j], coef[j]
            for i in range(len(coef)):
                residual[i] -= weight * block[place, i]
    return residual


@compiled
def _solve(
    source: Computed | LookedUp,
    rows: Indices,
    edges: Indices,
    widths: Indices,
    problems: tuple[Floats, Floats, Floats],
    coefs: Floats,
    tol: float,
    most_steps: int,
    memory: Floats,
) -> Floats:
    verdicts = np.empty((5, len(widths)))
    for k, width in enumerate(widths):
        own, size = slice(edges[k], edges[k + 1]), edges[k + 1] - edges[k]
        target, low, high, coef = problems[0][own], problems[1][own], problems[2][own], coefs[own]
        memory[: (WORK_ROWS + 1) * width] = 0  # SMO reads the block's first row before it asks
        own_memory = memory[: (WORK_ROWS + size) * width].reshape(WORK_ROWS + size, width)
        work, block = own_memory[:WORK_ROWS], own_memory[WORK_ROWS:]
        demand, places = begin(source, rows[own], work[0])
        residual = _residual(demand, places, block, target, coef)
        residual -= survey_arrays(coef, residual, low, high, 0.0)[1]
        limit = min(most_steps, _MOST_WORK // width)
        steps = iterate(block, demand, places, coef, residual, low, high, 0.0, work, tol, limit)
        residual = _residual(demand, places, block, target, coef)
        violation, intercept = survey_arrays(coef, residual, low, high, 0.0)[:2]
        objective, gap = objective_and_gap(target, low, high, 0.0, coef, residual, intercept)
        verdicts[0, k], verdicts[1, k], verdicts[2, k] = intercept, steps, objective
        verdicts[3, k], verdicts[4, k] = gap, violation
    return verdicts


def solve_small(
    tile: Tile,
    points: Points,
    rows: np.ndarray,
    edges: np.ndarray,
    problems: Problem,
    coefs: np.ndarray,
    tol: float,
    most_steps: float,
) -> Verdicts:
    """Improve feasible ``coefs`` in place. Problem ``k`` is on ``rows[edges[k]:edges[k + 1]]``.

    One that is too hard is left unfinished, which its violation shows.
    """
    sizes = np.diff(edges)
    source, numbers, lanes = source_of(tile, points, sizes.max())
    widths = padded(sizes + -sizes % lanes)
    memory = tile.staging((sizes.max() + WORK_ROWS, widths.max())).ravel()
    arrays = problems.target, problems.low, problems.high
    most_steps = int(min(most_steps, _MOST_WORK))
    found = _solve(source, numbers[rows], edges, widths, arrays, coefs, tol, most_steps, memory)
    return Verdicts(*found)
