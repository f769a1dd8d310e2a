"""Problems that are each solved whole in a task: small ones side by side, or a short one alone."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from daskkernel.kernels.points import Points
from daskkernel.matrix.operator import KernelOperator
from daskkernel.native import costs
from daskkernel.native.threads import interruptible
from daskkernel.native.types import Indices, Matrix
from daskkernel.runtime.executor import Executor
from daskkernel.solvers.control import MAX_ITER, STALLED, Limits, Monitor
from daskkernel.training.report import Stopwatch
from daskkernel.training.route import Route
from daskkernel.training.settings import Settings
from daskkernel.training.svm.batched import solve_batched
from daskkernel.training.svm.class_tiles import cells
from daskkernel.training.svm.formulation import Formulation, Start
from daskkernel.training.svm.machine import Machine, solve
from daskkernel.training.svm.machines import Batch
from daskkernel.training.svm.routing import expected_entries, side_by_side

_BATCHES_PER_THREAD = 24  # in a wave, so that uneven problems still end together
_CELLS_PER_THREAD = 4  # fewer, since each computes the entries within its classes
_EVEN_GROUP = 8  # classes, from which the cells of such groups take about equally long
_BRIEF_STEPS = 2  # for each row; a problem that takes more is worth its trips
_WAVE_TIME = 4e9  # nanoseconds that pass between two reports
_RESULT_BYTES = 64  # for each row of a wave's problems, so that their results leave room


def _as_starts(batch: Batch) -> Iterator[tuple[int, Start]]:
    ends = np.cumsum(batch.lengths)[:-1]
    terms = np.split(batch.joined.support, ends), np.split(batch.joined.coef, ends)
    for k, steps, support, coef in zip(batch.numbers, batch.iterations, *terms, strict=True):
        yield int(k), Start(support, coef, iterations=int(steps))


def _solve_task(
    route: Route,
    shell: KernelOperator,
    rows: list[Matrix],
    points: list[Points],
    problems: Formulation,
    numbers: Indices,
    settings: Settings,
    limits: Limits,
) -> list[Batch]:
    """Past the deadline, it leaves out the problems that have no start."""
    operator = shell.moved(Executor(shell.budget.threads), rows, points)
    batched = route.schedule == "batched"
    found = solve_batched(route, operator, problems, numbers, settings, limits) if batched else []
    batches = [batch for batch in found if batch.joined.stop_reason != STALLED]
    unfinished = dict(
        start for b in found if b.joined.stop_reason == STALLED for start in _as_starts(b)
    )
    if batches:
        numbers = numbers[~np.isin(numbers, np.concatenate([b.numbers for b in batches]))]
    if route.entries == "tiled":
        route = replace(route, entries="cached" if operator.cached else "recomputed")
    resumed = problems.starting_from(None, unfinished)
    for k in interruptible(numbers.tolist()):
        if k in unfinished or problems.started[k] or len(problems) == 1 or not limits.reached:
            own = resumed if k in unfinished else problems
            fit = solve(own, k, route, operator, settings, limits.deadline, Monitor(), Stopwatch())
            batches.append(Batch.of(k, fit))
    return batches


def _waves(
    route: Route, operator: KernelOperator, problems: Formulation, chosen: Indices
) -> list[list[Indices]]:
    """The problems of each task of each wave. The longest tasks are first."""
    executor, budget, sizes = operator.executor, operator.budget, problems.sizes[chosen]
    time = operator.tile.cost * expected_entries(sizes) + costs.LEAST_PROBLEM * len(sizes)
    waves = 1 + int(min(time / _WAVE_TIME, len(chosen) / 4) / executor.slots)
    room = min(budget.client_room, budget.room * budget.processes)
    waves = max(waves, 1 + int(_RESULT_BYTES * sizes.sum() / room))
    worth = 1 + int(time / waves / costs.WORTH_A_TASK)
    groups = math.isqrt(2 * waves * min(worth, _CELLS_PER_THREAD * executor.slots))
    many = route.schedule == "batched" and problems.classes >= _EVEN_GROUP * groups
    if problems.paired and (many or route.entries == "tiled"):
        tasks = cells(problems, chosen, problems.counts, groups)
        tasks.sort(key=lambda task: -problems.sizes[task].sum())
        return [tasks[k::waves] for k in range(min(waves, len(tasks)))]
    most = min(worth, executor.slots * (2 if executor.remote else _BATCHES_PER_THREAD))
    chosen = chosen[np.argsort(-sizes, kind="stable")]
    dealt = (chosen[k::waves] for k in range(min(waves, len(chosen))))
    return [[wave[k::most] for k in range(min(most, len(wave)))] for wave in dealt]


def solve_alone(
    route: Route,
    operator: KernelOperator,
    problems: Formulation,
    settings: Settings,
    deadline: float,
) -> tuple[Machine, bool]:
    """The only problem, in one trip to one worker; and whether it needs more than a short solve."""
    executor, steps = operator.executor, _BRIEF_STEPS * int(problems.sizes[0])
    budget = replace(operator.budget.inside_task(), threads=executor.host_threads)
    shell = replace(operator.moved(Executor(1), [], []), budget=budget)
    brief = replace(settings, max_iter=min(settings.max_iter, steps))
    given = route, shell, operator.rows.blocks, operator.points.blocks, executor.share(problems)
    how = np.zeros(1, np.intp), brief, Limits(deadline=deadline)
    [batch] = executor.alone("solve-problem", _solve_task, *given, *how)
    return batch.joined, batch.joined.stop_reason == MAX_ITER and steps < settings.max_iter


def solve_side_by_side(
    route: Route,
    operator: KernelOperator,
    problems: Formulation,
    settings: Settings,
    deadline: float,
) -> Iterator[list[Batch]]:
    """The solutions of the small problems, a wave at a time."""
    executor, budget, chosen = operator.executor, operator.budget, side_by_side(operator, problems)
    if problems.dichotomies is not None:
        chosen = chosen[problems.two_sided[chosen]]
    if len(chosen) == 0:
        return
    waves = _waves(route, operator, problems, chosen)
    if not executor.remote and operator.points.held and operator.points.nbytes < budget.task:
        # Or else every problem would cut its rows out of every block.
        operator = replace(operator, points=operator.points.merged())
    shell = replace(operator.moved(Executor(1), [], []), budget=budget.inside_task())
    common = route, shell, operator.rows.blocks, operator.points.blocks, executor.share(problems)
    for wave in waves:
        limits = Limits(deadline=deadline)
        tasks = [task[problems.started[task]] for task in wave] if limits.reached else wave
        calls = [(*common, task, settings, limits) for task in tasks if len(task)]
        if calls:
            solved = executor.collect(executor.spread("solve-problems", _solve_task, calls))
            yield [batch for batches in solved for batch in batches]
