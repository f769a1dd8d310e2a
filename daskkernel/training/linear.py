"""Solving one problem on a kernel's exact factor: which solver does, and where."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from daskkernel.kernels.definition import Kernel
from daskkernel.matrix.factor import ExactFactor, exact_columns
from daskkernel.matrix.moments import used_columns
from daskkernel.native import threads
from daskkernel.native.types import Indices, Matrix
from daskkernel.runtime.blocks import RowBlocks, join_rows
from daskkernel.runtime.executor import Executor
from daskkernel.runtime.memory import Budget
from daskkernel.solvers.control import Iteration, Limits, Monitor
from daskkernel.solvers.linear.coordinate_descent import coordinate_descent
from daskkernel.solvers.linear.newton import newton
from daskkernel.solvers.linear.problem import Optimum, Primal
from daskkernel.solvers.linear.screening import screened

INTERIOR_POINT, NEWTON, COORDINATE_DESCENT = "interior-point", "newton", "coordinate-descent"
TILE = "columns, float64, cpu"
MOST_COLUMNS = 1000  # with more, a Gram matrix costs more than the passes that it saves
_GRAM_COPIES = 6
_LEAST_GAP = 1e-12  # that float64 resolves
_DESCENT_GAP = 5e-6  # at tol = 1e-4


class LinearFit(NamedTuple):
    optimum: Optimum
    iterations: int
    history: list[Iteration]
    blocks: int


def has_few_columns(kernel: Kernel, features: int, budget: Budget) -> bool:
    columns = exact_columns(kernel, features)
    return (
        columns <= MOST_COLUMNS
        and 8 * _GRAM_COPIES * columns**2
        <= budget.task + budget.blocks / budget.processes / budget.threads / 2
    )


def _interleaved(rows: RowBlocks, budget: Budget) -> tuple[RowBlocks, Indices]:
    """Blocks that are alike even if the rows are sorted; and their rows, in order."""
    if rows.nbytes > budget.blocks / 2:
        return rows, np.arange(len(rows))
    if not rows.executor.remote:
        return rows.merged(), np.arange(len(rows))
    slots = rows.executor.slots
    count = slots * int(np.ceil(3 * rows.nbytes / budget.task / slots))
    groups = [np.arange(k, len(rows), count) for k in range(min(count, len(rows)))]
    blocks = rows.executor.spread("interleave", join_rows, [(rows.gathered(g),) for g in groups])
    return replace(rows, blocks=blocks, sizes=list(map(len, groups)), held=True), np.concatenate(
        groups
    )


def _by_coordinates(
    factor: ExactFactor, primal: Primal, tol: float, limits: Limits, monitor: Monitor
) -> Optimum:
    width, rows = factor.width, factor.rows.each(sp.csr_matrix)
    used: Indices | slice = slice(width - 1)
    if 8 * width > rows.nbytes / 4:  # each pass copies the weights
        used, rows = used_columns(rows)
        factor = replace(factor, width=len(used) + 1)
    rows, order = _interleaved(rows, factor.budget)
    dual = primal.dual
    shuffled = replace(dual, target=dual.target[order], low=dual.low[order], high=dual.high[order])
    gap = _DESCENT_GAP * tol / (1e-4 if primal.stiffness else 1e-3)
    found = coordinate_descent(
        replace(factor, rows=rows),
        primal.over(shuffled),
        max(gap, _LEAST_GAP),
        limits,
        monitor,
        tol,
    )
    weights, coef, errors = np.zeros(width), np.empty(len(order)), np.empty(len(order))
    weights[used], weights[-1] = found.weights[:-1], found.weights[-1]
    coef[order], errors[order] = found.coef, found.errors
    return found._replace(weights=weights, coef=coef, errors=errors)


def _solve_here(
    block: Matrix, shell: ExactFactor, solver: str, primal: Primal, tol: float, limits: Limits
) -> LinearFit:
    size = block.shape[0]
    rows = RowBlocks(Executor(threads.cores()), [block], [size], shell.rows.row_bytes)
    factor = replace(shell, rows=rows.cut(-(-size // threads.cores())))
    return solve_linear(factor, solver, primal, tol, limits, Monitor())


def solve_linear(
    factor: ExactFactor, solver: str, primal: Primal, tol: float, limits: Limits, monitor: Monitor
) -> LinearFit:
    """``tol`` is an estimator's. Every row has a cost."""
    rows, budget, before = factor.rows, factor.budget, limits.iterations
    if rows.executor.remote and rows.nbytes <= budget.task * budget.threads:
        # A hundred rounds of tasks would take longer than one machine does.
        shell = replace(factor, rows=replace(rows, executor=Executor(1), blocks=[]))
        return rows.executor.alone(
            "solve-linear", _solve_here, rows.joined(), shell, solver, primal, tol, limits
        )
    if solver == COORDINATE_DESCENT:
        found = _by_coordinates(factor, primal, tol, limits, monitor)
        blocks = limits.blocks
    else:
        factor, method = factor.held(), newton if solver == NEWTON else screened
        found = method(factor, primal, max(min(tol, 0.1) ** 3, _LEAST_GAP), limits, monitor)
        blocks = len(factor.rows.blocks)
    return LinearFit(found, int(before - limits.iterations), monitor.history, blocks)
