"""Small problems that share one kernel, solved side by side as independent tasks."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from daskkernel.matrix.operator import KernelOperator
from daskkernel.native.threads import interruptible
from daskkernel.runtime.executor import Executor
from daskkernel.solvers.control import CONVERGED, Limits, Monitor
from daskkernel.solvers.optimality import round_size
from daskkernel.training.report import Stopwatch
from daskkernel.training.settings import Settings
from daskkernel.training.svm.batched import solve_tiny
from daskkernel.training.svm.formulation import Formulation
from daskkernel.training.svm.machine import Machine, solve
from daskkernel.training.svm.routing import Route
from daskkernel.training.svm.tabulating import expected_entries

_BATCHES_PER_THREAD = 24  # in a wave, so that uneven problems still end together
_BATCH_TIME = 2e6  # nanoseconds of work that repay a task, at least
_WAVE_TIME = 4e9  # and that pass between two reports
_RESULT_BYTES = 64  # for each row of a wave's problems, so that their results leave room
_PROBLEM_TIME = 1e4  # of even the smallest problem


def _solve_batch(
    route: Route,
    rows: list[Any],
    points: list[Any],
    problems: Formulation,
    batch: list[int],
    settings: Settings,
    limits: Limits,
) -> dict[int, Machine]:
    operator = route.operator.moved(Executor(1), rows, points)

    def choose(rows: np.ndarray, *_: Any) -> Route:
        return route._replace(operator=operator.take(rows))

    fits = solve_tiny(operator, problems, batch, settings, limits)
    unfinished = {
        k: f.as_start(f.iterations) for k, f in fits.items() if f.stop_reason != CONVERGED
    }
    for k in interruptible(batch):
        if k in unfinished or k not in fits:
            own = problems.starting_from(unfinished) if k in unfinished else problems
            fits[k] = solve(own, k, choose, settings, limits.deadline, Monitor(), Stopwatch())
    return fits


def _small_sizes(operator: KernelOperator, problems: Formulation) -> dict[int, int]:
    """Of the problems that are better solved each on one thread than in turn on all of them."""
    executor, budget = operator.executor, operator.budget
    held = operator.rows.held * operator.rows.nbytes + operator.points.held * operator.points.nbytes
    if len(problems) == 1 or (executor.remote and held > budget.rows / budget.processes):
        return {}
    capacity = replace(operator, budget=budget.inside_task()).capacity
    sizes = {k: problems.size(k) for k in range(len(problems))}
    plenty = len(problems) >= 2 * executor.slots
    return {k: n for k, n in sizes.items() if n <= capacity and (plenty or n == round_size(n))}


def solve_side_by_side(
    route: Route, problems: Formulation, settings: Settings, deadline: float
) -> Iterator[dict[int, Machine]]:
    """The fits of the small problems, a wave at a time."""
    operator, executor = route.operator, route.operator.executor
    if not (sizes := _small_sizes(operator, problems)):
        return
    chosen = sorted(sizes, key=lambda k: -sizes[k])
    time = sum(operator.tile.cost * expected_entries(n) + _PROBLEM_TIME for n in sizes.values())
    waves = 1 + int(min(time / _WAVE_TIME, len(chosen) / 4) / executor.slots)
    waves = max(waves, 1 + int(_RESULT_BYTES * sum(sizes.values()) / operator.budget.client_room))
    most = executor.slots * (2 if executor.remote else _BATCHES_PER_THREAD)
    most = min(most, 1 + int(time / waves / _BATCH_TIME))

    if (
        not executor.remote
        and operator.points.held
        and operator.points.nbytes < operator.budget.task
    ):
        # Or else every problem would cut its rows out of every block.
        operator = replace(operator, points=operator.points.merged())
    shell = replace(operator.moved(Executor(1), [], []), budget=operator.budget.inside_task())
    blocks = operator.rows.blocks, operator.points.blocks
    common = route._replace(operator=shell), *blocks, executor.share(problems)
    for wave in (chosen[k::waves] for k in range(min(waves, len(chosen)))):
        limits = Limits(deadline=deadline)
        calls = [(*common, wave[k::most], settings, limits) for k in range(min(most, len(wave)))]
        solved = executor.collect(executor.spread("solve-problems", _solve_batch, calls))
        yield {k: fit for fits in solved for k, fit in fits.items()}
