"""The fits of a search, as paths: one fold, and candidates that differ only in C or alpha."""

import copy
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from daskkernel.estimators.context import FitContext
from daskkernel.estimators.kernel import KernelEstimator
from daskkernel.estimators.parameters import check_parameters
from daskkernel.estimators.search_scores import Sample, Scorer, Trial
from daskkernel.estimators.targets import check_weights
from daskkernel.estimators.walk import Walk
from daskkernel.io.job import Job
from daskkernel.io.workspace import Workspace
from daskkernel.kernels.definition import Kernel
from daskkernel.native.threads import interruptible
from daskkernel.native.types import Floats, Indices, Labels, Matrix
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.runtime.executor import Executor
from daskkernel.runtime.graphs import lazy_rows
from daskkernel.runtime.memory import Budget
from daskkernel.runtime.progress import Progress
from daskkernel.training.report import Stopwatch

_PATH_ROW_BYTES = 400  # of the vectors that a path holds
Candidate = dict[str, object]
Trials = dict[tuple[int, int], Trial]  # by candidate and split


class Path(NamedTuple):
    model: KernelEstimator
    group: int  # paths of one group differ only in their split
    steps: list[tuple[int, float | str]]  # each candidate's number and C or alpha, easiest first
    split: int
    train: np.ndarray
    test: np.ndarray


def plan_paths(
    models: list[KernelEstimator],
    candidates: list[Candidate],
    splits: list[tuple[Indices, Indices]],
) -> list[Path]:
    name, direction = models[0]._path_parameter
    groups: list[list[int]] = []

    def alike(a: int, b: int) -> bool:
        numeric = all(isinstance(getattr(models[k], name), Real) for k in (a, b))
        others = (candidates[a].keys() | candidates[b].keys()) - {name}
        pairs = ([np.asarray(getattr(models[k], key), object) for k in (a, b)] for key in others)
        return numeric and all(np.array_equal(one, other) for one, other in pairs)

    for k in range(len(models)):
        if (group := next((group for group in groups if alike(group[0], k)), None)) is None:
            groups.append(group := [])
        group.append(k)
    paths = []
    for number, group in enumerate(groups):
        steps = [(k, getattr(models[k], name)) for k in group]
        steps.sort(key=lambda step: direction * step[1] if len(group) > 1 else 0)
        paths += [
            Path(models[group[0]], number, steps, split, *map(np.asarray, rows))
            for split, rows in enumerate(splits)
        ]
    return paths


def _at(vector: Labels | None, rows: Indices) -> Labels | None:
    return None if vector is None else vector[rows]


class Judging(NamedTuple):
    """What every path is scored by."""

    labels: Labels | None
    scorers: dict[str, Scorer]
    weights: Floats | None
    on_train: bool
    names: Labels | None  # of the columns, if X is a frame

    def sample(self, context: FitContext, chosen: np.ndarray) -> Sample:
        """In memory where the rows are in this process anyway, and else lazy."""
        rows, job = context.rows.take(chosen), context.job
        near = not job.executor.remote and rows.nbytes <= job.budget.task * job.budget.threads
        X = rows.fetch() if near else lazy_rows(rows, context.features)
        if self.names is not None:
            X = pd.DataFrame(X, columns=self.names) if near else X.to_dask_dataframe(self.names)
        return Sample(X, _at(self.labels, chosen), _at(self.weights, chosen))


def _columns(block: Matrix, kept: Indices) -> Matrix:
    return block.take(kept, axis=1) if isinstance(block, np.ndarray) else block[:, kept]


def _walk(context: FitContext, path: Path, judging: Judging, walk: Walk) -> Trials:
    """An exact fit leaves a fold out by giving its rows no weight, so nothing is copied for it.

    An approximate model depends on the rows that it is compressed from, so it never sees them.
    """
    size, model = len(context.rows), clone(path.model)
    copies = np.bincount(np.arange(size)[path.train], minlength=size)
    trained, tested = np.flatnonzero(copies), np.sort(np.arange(size)[path.test])
    if not model.polish and Kernel(model.kernel).precomputed:
        rows = context.rows.each(partial(_columns, kept=trained))
        context = replace(context, rows=rows, features=len(trained))
        judging = judging._replace(names=None)
    model.n_features_in_ = context.features
    if judging.names is not None:
        model.feature_names_in_ = judging.names
    samples = {"test": judging.sample(context, tested)}
    if judging.on_train:
        samples["train"] = judging.sample(context, trained)
    walk.begin(tested if model.polish else None)
    rows, y, weights = context.rows, judging.labels, check_weights(judging.weights, size) * copies
    if not model.polish:
        rows, y, weights = rows.take(trained), _at(y, trained), weights[trained]
    fold = replace(context, rows=rows, y=y, sample_weight=weights, incremental=True)

    trials: Trials = {}
    for candidate, strength in interruptible(path.steps):
        trial = trials[candidate, path.split] = Trial()
        before, started = copy.copy(model), time.monotonic()
        try:
            check_parameters(model.set_params(**{model._path_parameter[0]: strength}))
            step = replace(fold, watch=Stopwatch(), continues=model.__sklearn_is_fitted__())
            values = walk.fit(model, step)
        except Exception as error:
            model, trial.fit_error = before, error
            continue
        trial.fit_time, trial.converged = time.monotonic() - started, model.report_.converged
        scored = model._with_values(samples["test"].X, values)
        for side, sample in samples.items():
            trial.score(scored, judging.scorers, side, sample)
        trial.score_time = time.monotonic() - started - trial.fit_time
    return trials


def _walk_alone(
    rows: RowBlocks,
    blocks: list[Matrix],
    budget: Budget,
    features: int,
    judging: Judging,
    path: Path,
) -> Trials:
    with Job(executor := Executor(1), budget, Workspace(None, executor)).running() as job:
        rows = replace(rows, executor=executor, blocks=blocks)
        context = FitContext(job, features, rows, None, None, Stopwatch(), Progress(False))
        return _walk(context, path, judging, path.model._walk(len(path.steps)))


def _in_turn(context: FitContext, paths: list[Path], judging: Judging) -> Iterator[Trials]:
    """Each on all the threads. The folds of a group share their operator, factor and table."""
    for _, group in groupby(paths, lambda path: path.group):
        folds = list(group)
        model, steps = folds[0].model, len(folds[0].steps)
        together = model._walk(len(folds) * steps) if model._walk.spans_folds(model) else None
        for path in folds:
            yield _walk(context, path, judging, together or model._walk(steps))


def run_paths(context: FitContext, paths: list[Path], judging: Judging) -> Trials:
    """Side by side if each thread can hold all the rows, unless sharing a table saves more."""
    executor, budget, rows = context.job.executor, context.job.budget.inside_task(), context.rows
    roomy = rows.held and rows.nbytes + _PATH_ROW_BYTES * len(rows) <= budget.rows
    results: Iterable[Trials] = _in_turn(context, paths, judging)
    first = paths[0].model
    if roomy and len(paths) >= executor.slots > 1 and not first._walk.takes_turns(first, context):
        shell = replace(rows, executor=Executor(1), blocks=[])
        common = executor.share(judging)
        calls = [(shell, rows.blocks, budget, context.features, common, p) for p in paths[::-1]]
        results = executor.collect(executor.spread("search-path", _walk_alone, calls))
    return {key: trial for result in results for key, trial in result.items()}
