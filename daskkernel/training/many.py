"""Small problems that share one kernel, solved side by side as independent tasks."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from daskkernel.matrix.operator import KernelOperator
from daskkernel.native.threads import interruptible
from daskkernel.runtime.executor import Executor
from daskkernel.solvers.control import Limits, Monitor
from daskkernel.solvers.optimality import round_size
from daskkernel.training.compressing import Route
from daskkernel.training.problems import Problems
from daskkernel.training.report import Stopwatch
from daskkernel.training.settings import Settings
from daskkernel.training.svm import Fit, solve

_BATCHES_PER_THREAD = 8  # in a wave, so that uneven problems still end together
_WAVE_TIME = 3e9  # nanoseconds of kernel entries between two reports, for each thread


def _solve_batch(
    route: Route,
    rows: list[Any],
    points: list[Any],
    problems: Problems,
    batch: list[int],
    settings: Settings,
    limits: Limits,
) -> list[Fit]:
    operator = route.operator.moved(Executor(1), rows, points)

    def choose(rows: np.ndarray, *_: Any) -> Route:
        return route._replace(operator=operator.take(rows))

    return [
        solve(problems, k, choose, settings, limits.deadline, Monitor(), Stopwatch())
        for k in interruptible(batch)
    ]


def small_problems(operator: KernelOperator, problems: Problems, left: list[int]) -> list[int]:
    """Those that are better solved each on one thread than one after another on all of them."""
    executor, budget = operator.executor, operator.budget
    held = operator.rows.held * operator.rows.nbytes + operator.points.held * operator.points.nbytes
    if len(left) <= 1 or (executor.trip and held > budget.rows / budget.processes):
        return []
    capacity = replace(operator, budget=budget.inside_task()).capacity
    sizes = {k: problems.size(k) for k in left}
    plenty = len(left) >= 2 * executor.slots
    small = [
        k for k, size in sizes.items() if size <= capacity and (plenty or size == round_size(size))
    ]
    return sorted(small, key=lambda k: -sizes[k])


def solve_side_by_side(
    route: Route,
    problems: Problems,
    chosen: list[int],
    settings: Settings,
    deadline: float,
) -> Iterator[dict[int, Fit]]:
    """The fits of the ``chosen`` problems, a wave at a time."""
    operator = route.operator
    executor = operator.executor
    shared = operator.executor.share(problems)
    shell = replace(operator.moved(Executor(1), [], []), budget=operator.budget.inside_task())
    times = np.cumsum([operator.tile.cost * problems.size(k) ** 2 for k in chosen])
    waves = int(
        min(1 + times[-1] / executor.slots / _WAVE_TIME, 1 + len(chosen) / (4 * executor.slots))
    )
    for wave in (chosen[k::waves] for k in range(waves)):
        count = min(len(wave), executor.slots * (2 if executor.trip else _BATCHES_PER_THREAD))
        batches = [wave[k::count] for k in range(count)]
        limits = Limits(deadline=deadline)
        blocks = operator.rows.blocks, operator.points.blocks
        calls = [
            (route._replace(operator=shell), *blocks, shared, batch, settings, limits)
            for batch in batches
        ]
        solved = executor.collect(executor.spread("solve-problems", _solve_batch, calls))
        yield {
            k: fit
            for batch, fits in zip(batches, solved, strict=True)
            for k, fit in zip(batch, fits, strict=True)
        }
