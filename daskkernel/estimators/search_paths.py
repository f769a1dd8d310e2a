"""The fits of a search, as paths: one fold, and candidates that differ only in C or alpha."""

import copy
import time
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from daskkernel.estimators.base import Fitting
from daskkernel.estimators.parameters import check_parameters
from daskkernel.estimators.targets import check_weights
from daskkernel.io.workspace import Workspace
from daskkernel.matrix.job import Job
from daskkernel.native.threads import interruptible
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.runtime.executor import Executor
from daskkernel.runtime.graphs import lazy_rows
from daskkernel.runtime.progress import Progress
from daskkernel.training.report import Stopwatch


@dataclass(frozen=True)
class Trial:
    scores: dict[str, float] = field(default_factory=dict)
    fit_time: float = 0.0
    score_time: float = 0.0
    converged: bool = True
    error: Exception | None = None


class Path(NamedTuple):
    model: Any
    steps: list[tuple[int, Any]]  # the candidate's number and its C or alpha, the easiest first
    split: int
    train: np.ndarray
    test: np.ndarray


def plan_paths(
    models: list[Any], candidates: list[dict[str, Any]], splits: list[Any]
) -> list[Path]:
    name, direction = models[0]._path_parameter
    groups: list[list[int]] = []

    def alike(a: int, b: int) -> bool:
        numeric = all(isinstance(getattr(models[k], name), Real) for k in (a, b))
        others = (candidates[a].keys() | candidates[b].keys()) - {name}
        return numeric and all(
            np.array_equal(getattr(models[a], key), getattr(models[b], key)) for key in others
        )

    for k in range(len(models)):
        if (group := next((group for group in groups if alike(group[0], k)), None)) is None:
            groups.append(group := [])
        group.append(k)
    paths = []
    for group in groups:
        steps = [(k, getattr(models[k], name)) for k in group]
        steps.sort(key=lambda step: direction * step[1] if len(group) > 1 else 0)
        paths += [
            Path(models[group[0]], steps, split, *map(np.asarray, rows))
            for split, rows in enumerate(splits)
        ]
    return paths


def _walk(
    fitting: Fitting, labels: np.ndarray, path: Path, scorers: dict[str, Any], on_train: bool
) -> dict[tuple[int, int], Trial]:
    """A fold is left out by giving its rows no weight, so nothing is copied for it."""
    rows, trials, model = fitting.rows, {}, clone(path.model)
    weights = check_weights(fitting.sample_weight, len(rows))
    copies = np.bincount(np.arange(len(rows))[path.train], minlength=len(rows))
    model.n_features_in_ = features = fitting.features
    sides = {"test": np.sort(np.arange(len(rows))[path.test])} | (
        {"train": np.flatnonzero(copies)} if on_train else {}
    )
    queries = {
        side: _queries(rows.take(chosen), features, fitting.job) for side, chosen in sides.items()
    }
    shared: dict[str, Any] = {"uses": len(path.steps)}
    for candidate, strength in interruptible(path.steps):
        before, watch = copy.copy(model), Stopwatch()
        step = replace(
            fitting,
            y=labels,
            sample_weight=weights * copies,
            watch=watch,
            incremental=True,
            continues=model.__sklearn_is_fitted__(),
            shared=shared,
        )
        try:
            check_parameters(vars(model.set_params(**{model._path_parameter[0]: strength})))
            model._fit(step)
        except ValueError as error:
            model = before
            trials[candidate, path.split] = Trial(error=error)
            shared = {"uses": len(path.steps)}
            continue
        fitted = time.monotonic()
        scores: dict[str, float] = {}
        for side, chosen in sides.items():
            weighted = {} if fitting.sample_weight is None else {"sample_weight": weights[chosen]}
            scores |= {
                f"{side}_{name}": float(scorer(model, queries[side], labels[chosen], **weighted))
                for name, scorer in scorers.items()
            }
        trials[candidate, path.split] = Trial(
            scores, fitted - watch.started, time.monotonic() - fitted, model.report_.converged
        )
    return trials


def _queries(rows: RowBlocks, features: int, job: Job) -> Any:
    """In memory where the rows are in this process anyway, and else lazy."""
    near = not job.executor.trip and rows.nbytes <= job.budget.task * job.budget.threads
    return rows.fetch() if near else lazy_rows(rows, features)


def _walk_alone(
    rows: RowBlocks, blocks: list[Any], budget: Any, features: int, vectors: Any, *arguments: Any
) -> Any:
    labels, weights = vectors
    with Job(executor := Executor(1), budget, Workspace(None, executor)).running() as job:
        rows = replace(rows, executor=executor, blocks=blocks)
        fitting = Fitting(job, None, features, rows, labels, weights, Stopwatch(), Progress(False))
        return _walk(fitting, labels, *arguments)


def run_paths(
    fitting: Fitting, labels: np.ndarray, paths: list[Path], scorers: dict[str, Any], on_train: bool
) -> dict[tuple[int, int], Trial]:
    """Side by side if each thread can hold all the rows; else in turn, each on all the threads."""
    executor = fitting.job.executor
    budget = fitting.job.budget.inside_task()
    rows = fitting.rows
    trials: dict[tuple[int, int], Trial] = {}
    if (
        len(paths) >= executor.slots > 1
        and rows.held
        and rows.nbytes + 400 * len(rows) <= budget.rows
    ):
        shell = replace(rows, executor=Executor(1), blocks=[])
        vectors = executor.share((labels, fitting.sample_weight))
        calls = [
            (shell, rows.blocks, budget, fitting.features, vectors, path, scorers, on_train)
            for path in paths[::-1]
        ]
        results = executor.collect(executor.spread("search-path", _walk_alone, calls))
    else:
        results = [_walk(fitting, labels, path, scorers, on_train) for path in paths]
    for result in results:
        trials |= result
    return trials
