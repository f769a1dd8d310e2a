"""Small problems that share one kernel, solved side by side as independent tasks."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from daskkernel.kernels.points import Points
from daskkernel.matrix.operator import KernelOperator
from daskkernel.native.threads import interruptible
from daskkernel.native.types import Indices, Matrix
from daskkernel.runtime.executor import Executor
from daskkernel.solvers.control import CONVERGED, Limits, Monitor
from daskkernel.training.report import Stopwatch
from daskkernel.training.route import Route
from daskkernel.training.settings import Settings
from daskkernel.training.svm.batched import solve_batched
from daskkernel.training.svm.formulation import Formulation
from daskkernel.training.svm.machine import Machine, solve
from daskkernel.training.svm.routing import expected_entries, side_by_side

_BATCHES_PER_THREAD = 24  # in a wave, so that uneven problems still end together
_BATCH_TIME = 2e6  # nanoseconds of work that repay a task, at least
_WAVE_TIME = 4e9  # and that pass between two reports
_RESULT_BYTES = 64  # for each row of a wave's problems, so that their results leave room
_PROBLEM_TIME = 1e4  # of even the smallest problem


def _solve_batch(
    route: Route,
    shell: KernelOperator,
    rows: list[Matrix],
    points: list[Points],
    problems: Formulation,
    batch: Indices,
    settings: Settings,
    limits: Limits,
) -> dict[int, Machine]:
    operator = shell.moved(Executor(1), rows, points)
    batched = route.schedule == "batched"
    fits = solve_batched(route, operator, problems, batch, settings, limits) if batched else {}
    unfinished = {
        k: f.as_start(f.iterations) for k, f in fits.items() if f.stop_reason != CONVERGED
    }
    for k in interruptible(batch.tolist()):
        if k in unfinished or k not in fits:
            own = problems.starting_from(unfinished) if k in unfinished else problems
            fits[k] = solve(
                own, k, route, operator, settings, limits.deadline, Monitor(), Stopwatch()
            )
            if k in unfinished and k not in problems.starts:
                fits[k] = replace(fits[k], route=replace(fits[k].route, start=route.start))
    return fits


def solve_side_by_side(
    route: Route,
    operator: KernelOperator,
    problems: Formulation,
    settings: Settings,
    deadline: float,
) -> Iterator[dict[int, Machine]]:
    """The machines of the small problems, a wave at a time."""
    executor, budget, chosen = operator.executor, operator.budget, side_by_side(operator, problems)
    chosen = chosen[np.argsort(-problems.sizes[chosen], kind="stable")]
    sizes = problems.sizes[chosen]
    time = operator.tile.cost * expected_entries(sizes) + _PROBLEM_TIME * len(sizes)
    waves = 1 + int(min(time / _WAVE_TIME, len(chosen) / 4) / executor.slots)
    waves = max(waves, 1 + int(_RESULT_BYTES * sizes.sum() / budget.client_room))
    most = executor.slots * (2 if executor.remote else _BATCHES_PER_THREAD)
    most = min(most, 1 + int(time / waves / _BATCH_TIME))

    if not executor.remote and operator.points.held and operator.points.nbytes < budget.task:
        # Or else every problem would cut its rows out of every block.
        operator = replace(operator, points=operator.points.merged())
    shell = replace(operator.moved(Executor(1), [], []), budget=budget.inside_task())
    common = route, shell, operator.rows.blocks, operator.points.blocks, executor.share(problems)
    for wave in (chosen[k::waves] for k in range(min(waves, len(chosen)))):
        limits = Limits(deadline=deadline)
        calls = [(*common, wave[k::most], settings, limits) for k in range(min(most, len(wave)))]
        solved = executor.collect(executor.spread("solve-problems", _solve_batch, calls))
        yield {k: fit for fits in solved for k, fit in fits.items()}
