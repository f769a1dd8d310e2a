"""Many small classifications on one kernel, solved without returning to Python."""

from typing import NamedTuple

import numpy as np

from daskkernel.kernels.on_demand import Demand, Source, begin, lanes_of, supply
from daskkernel.kernels.tile import Tile
from daskkernel.native.jit import compiled, inlined
from daskkernel.native.types import Floats, Indices
from daskkernel.solvers.optimality import between
from daskkernel.solvers.problem import Problem, objective_and_gap, top_up, unscale
from daskkernel.solvers.smo import WORK_ROWS, iterate, padded, slope_offsets

# With more rows, working sets beat plain SMO; later, if the rows are read from a table.
MOST_ROWS, MOST_TABLE_ROWS = 2048, 6144
_MOST_WORK = 100_000_000  # steps times rows: some 30 ms, after which a problem is left unfinished
_BRIEF_WORK = 4_000_000  # where the interior-point method can take over
_GOAL = 0.8  # of the tolerance that rounding leaves
_LEAST_LEFT, _ROUNDS = 0.1, 3  # of the tolerance, for which another round is tried; and the most


class Verdicts(NamedTuple):
    """For each problem."""

    intercept: np.ndarray
    steps: np.ndarray
    objective: np.ndarray
    duality_gap: np.ndarray
    violation: np.ndarray
    rounding: np.ndarray  # a bound on the error of a residual


@inlined
def _write_residual(
    demand: Demand, places: Indices, block: Floats, target: Floats, coef: Floats, residual: Floats
) -> float:
    """Returns the coefficients' 1-norm."""
    mass = 0.0
    for i in range(len(coef)):
        residual[i], mass = target[i], mass + abs(coef[i])
    for j in range(len(coef)):
        if coef[j]:
            if places[j] < 0:
                supply(demand, places, j, block)
            place, weight = np.uint64(places[j]), coef[j]
            for i in range(len(coef)):
                residual[i] -= weight * block[place, i]
    return mass


@inlined
def _gap(
    coef: Floats, residual: Floats, low: Floats, high: Floats, sign: int
) -> tuple[float, float]:
    """With the intercept, as in a ``Survey``, which costs more than a tiny solve."""
    top, bottom, total, free, poison = -np.inf, np.inf, 0.0, 0, 0.0
    for i in range(len(coef)):
        up, down = slope_offsets(coef[i], low[i], high[i], 0.0, sign)
        top, bottom = max(top, residual[i] + up), min(bottom, residual[i] + down)
        total += residual[i] if up == down else 0.0
        free += up == down
        poison += 0 * residual[i]
    return top - bottom + poison, total / free if free else between(top, bottom)


@inlined
def _assess(
    coef: Floats, residual: Floats, low: Floats, high: Floats, sums: int
) -> tuple[float, float, float, float]:
    """The gap, the intercept, the multiplier of the 1-norm, and the gap's unit."""
    gap, upper = _gap(coef, residual, low, high, sums - 1)
    if sums == 1:
        return gap, upper, 0.0, 1.0
    other, lower = _gap(coef, residual, low, high, 1 - sums)
    gap, epsilon = max(max(gap, other), 0.0), (upper - lower) / 2
    return gap, (upper + lower) / 2, epsilon, max(gap - epsilon, 1e-300)


@compiled
def _fill_masses(edges: Indices, low: Floats, high: Floats, coefs: Floats, masses: Floats) -> None:
    """Apart from the solver, so that only a fit with a ``nu`` waits for it to compile."""
    for k, mass in enumerate(masses):
        own = slice(edges[k], edges[k + 1])
        unscale(coefs[own], low[own], high[own], mass)
        order = np.argsort(-np.abs(coefs[own]), kind="mergesort")
        top_up(coefs[own], high[own], mass / 2, order)
        top_up(coefs[own], low[own], -mass / 2, order)


@compiled
def _solve(
    source: Source,
    rows: Indices,
    edges: Indices,
    widths: Indices,
    problems: tuple[Floats, Floats, Floats],
    coefs: Floats,
    masses: Floats,
    tol: float,
    entry_error: float,
    limits: Indices,
    memory: Floats,
) -> Floats:
    verdicts, residuals = np.empty((6, len(widths))), np.empty(memory.shape[1])
    memory = memory.reshape(memory.size)
    for k, width in enumerate(widths):
        own, size = slice(edges[k], edges[k + 1]), edges[k + 1] - edges[k]
        target, low, high, coef = problems[0][own], problems[1][own], problems[2][own], coefs[own]
        memory[: (WORK_ROWS + 1) * width] = 0  # SMO reads the block's first row before it asks
        own_memory = memory[: (WORK_ROWS + size) * width].reshape(WORK_ROWS + size, width)
        work, block, residual = own_memory[:WORK_ROWS], own_memory[WORK_ROWS:], residuals[:size]
        demand, places = begin(source, rows[own], work[0])
        steps, sums = 0, 2 if masses[k] else 1
        for turn in range(sums * _ROUNDS + 1):
            mass = _write_residual(demand, places, block, target, coef, residual)
            violation, intercept, epsilon, unit = _assess(coef, residual, low, high, sums)
            # The residual is summed in float64, so only the entries err; all alike, at worst.
            wanted, rounding = tol * unit, entry_error * mass
            left = wanted - 2 * rounding
            hopeless = left < _LEAST_LEFT * wanted
            if violation <= left or turn == sums * _ROUNDS or (turn and hopeless):
                break
            for i in range(size):
                residual[i] -= intercept
                work[0, i] *= 2 if turn else 1  # SMO halves the diagonal
            goal, limit = _GOAL * (wanted if hopeless else left), limits[k] - steps
            steps += iterate(
                block, demand, places, coef, residual, low, high, epsilon, sums, work, goal, limit
            )
        objective, gap = objective_and_gap(target, low, high, epsilon, coef, residual, intercept)
        if masses[k]:
            margin = max(-epsilon, max(violation, 1e-150))
            objective, intercept = (objective - epsilon * masses[k]) / margin**2, intercept / margin
            for i in range(size):
                coef[i] /= margin
        verdicts[0, k], verdicts[1, k], verdicts[2, k] = intercept, steps, objective
        verdicts[3, k], verdicts[4, k], verdicts[5, k] = gap, violation / unit, rounding / unit
    return verdicts


def solve_small(
    tile: Tile,
    source: Source,
    rows: Indices,
    edges: Indices,
    problems: Problem,
    coefs: Floats,
    masses: Floats,
    tol: float,
    most_steps: Floats,
    brief: bool = False,
) -> Verdicts:
    """Improve feasible ``coefs`` in place. Problem ``k`` is on ``rows[edges[k]:edges[k + 1]]``.

    One that is too hard is left unfinished, which its violation shows. One with a mass may have
    any start, and ends scaled to a margin of one.
    """
    if masses.any():
        _fill_masses(edges, problems.low, problems.high, coefs, masses)
    sizes = np.diff(edges)
    widths = padded(sizes + -sizes % lanes_of(source))
    memory = tile.staging((sizes.max() + WORK_ROWS, widths.max()))
    arrays = problems.target, problems.low, problems.high
    limits = np.minimum(most_steps, (_BRIEF_WORK if brief else _MOST_WORK) // widths).astype(
        np.int64
    )
    bounds = float(tol), float(tile.worst_error), limits
    return Verdicts(*_solve(source, rows, edges, widths, arrays, coefs, masses, *bounds, memory))
