"""The fits of a search, as paths: one fold, and candidates that differ only in C or alpha."""

import copy
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import clone

from daskkernel.estimators.context import FitContext, Shared
from daskkernel.estimators.parameters import check_parameters
from daskkernel.estimators.search_scores import Sample, Trial
from daskkernel.estimators.svm import SupportVectorMachine
from daskkernel.estimators.targets import check_weights
from daskkernel.io.job import Job
from daskkernel.io.workspace import Workspace
from daskkernel.kernels.definition import Kernel
from daskkernel.native.threads import interruptible
from daskkernel.runtime.blocks import RowBlocks
from daskkernel.runtime.executor import Executor
from daskkernel.runtime.graphs import lazy_rows
from daskkernel.runtime.progress import Progress
from daskkernel.training.report import Stopwatch
from daskkernel.training.svm.held_out import HeldOut
from daskkernel.training.svm.routing import worth_taking_turns

_PATH_ROW_BYTES = 400  # of the vectors that a path holds
Trials = dict[tuple[int, int], Trial]  # by candidate and split


class Path(NamedTuple):
    model: Any
    group: int  # paths of one group differ only in their split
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
    for number, group in enumerate(groups):
        steps = [(k, getattr(models[k], name)) for k in group]
        steps.sort(key=lambda step: direction * step[1] if len(group) > 1 else 0)
        paths += [
            Path(models[group[0]], number, steps, split, *map(np.asarray, rows))
            for split, rows in enumerate(splits)
        ]
    return paths


class Judging(NamedTuple):
    """What every path is scored by."""

    labels: np.ndarray
    scorers: dict[str, Any]
    on_train: bool
    names: Any  # of the columns, if X is a frame

    def sample(self, context: FitContext, chosen: np.ndarray) -> Sample:
        """In memory where the rows are in this process anyway, and else lazy."""
        rows, job = context.rows.take(chosen), context.job
        near = not job.executor.remote and rows.nbytes <= job.budget.task * job.budget.threads
        X = rows.fetch() if near else lazy_rows(rows, context.features)
        if self.names is not None:
            X = pd.DataFrame(X, columns=self.names) if near else X.to_dask_dataframe(self.names)
        weights = context.sample_weight
        return Sample(X, self.labels[chosen], None if weights is None else weights[chosen])


def _columns(block: Any, kept: np.ndarray) -> Any:
    return block[:, kept] if sp.issparse(block) else block.take(kept, axis=1)


def _walk(context: FitContext, path: Path, judging: Judging, shared: Shared) -> Trials:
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
    shared.fits, shared.held_out = None, HeldOut(tested) if model.polish else None
    weights = check_weights(context.sample_weight, size) * copies
    fold = replace(
        context, y=judging.labels, sample_weight=weights, incremental=True, shared=shared
    )
    if not model.polish:
        rows = fold.rows.take(trained)
        fold = replace(fold, rows=rows, y=fold.y[trained], sample_weight=weights[trained])

    trials: Trials = {}
    for candidate, strength in interruptible(path.steps):
        trial = trials[candidate, path.split] = Trial()
        before, started = copy.copy(model), time.monotonic()
        try:
            check_parameters(vars(model.set_params(**{model._path_parameter[0]: strength})))
            model._fit(replace(fold, watch=Stopwatch(), continues=model.__sklearn_is_fitted__()))
        except Exception as error:
            model, trial.fit_error, shared.fits = before, error, None
            continue
        trial.fit_time, trial.converged = time.monotonic() - started, model.report_.converged
        model._known = None if shared.values is None else (samples["test"].X, shared.values)
        for side, sample in samples.items():
            trial.score(model, judging.scorers, side, sample)
        trial.score_time = time.monotonic() - started - trial.fit_time
    return trials


def _walk_alone(
    rows: RowBlocks, blocks: list[Any], budget: Any, features: int, common: Any, path: Path
) -> Trials:
    weights, judging = common
    with Job(executor := Executor(1), budget, Workspace(None, executor)).running() as job:
        rows = replace(rows, executor=executor, blocks=blocks)
        context = FitContext(job, None, features, rows, None, weights, Stopwatch(), Progress(False))
        return _walk(context, path, judging, Shared(len(path.steps)))


def _folds_share_a_kernel(model: Any) -> bool:
    """Unless the kernel is measured on the training rows, or compressed from them."""
    measured = model.standardize or (isinstance(model.gamma, str) and model.gamma == "scale")
    # So is a tolerance that follows the target's spread, which a shared factor would carry along.
    measured = measured or any(isinstance(getattr(model, n, 0), str) for n in ("C", "epsilon"))
    return isinstance(model, SupportVectorMachine) and bool(model.polish) and not measured


def _worth_a_table(context: FitContext, model: Any) -> bool:
    if not _folds_share_a_kernel(model):
        return False
    try:
        return worth_taking_turns(clone(model)._plan(context, None)(1e-4))
    except Exception:  # a bad candidate, as its own fits will report
        return False


def _in_turn(context: FitContext, paths: list[Path], judging: Judging) -> Iterator[Trials]:
    """Each on all the threads. The folds of a group share their operator, factor and table."""
    for _, group in groupby(paths, lambda path: path.group):
        folds = list(group)
        model, steps = folds[0].model, len(folds[0].steps)
        together = Shared(len(folds) * steps) if _folds_share_a_kernel(model) else None
        for path in folds:
            yield _walk(context, path, judging, together or Shared(steps))


def run_paths(context: FitContext, paths: list[Path], judging: Judging) -> Trials:
    """Side by side if each thread can hold all the rows, unless sharing a table saves more."""
    executor, budget, rows = context.job.executor, context.job.budget.inside_task(), context.rows
    if context.sample_weight is not None:
        context = replace(context, sample_weight=check_weights(context.sample_weight, len(rows)))
    roomy = rows.held and rows.nbytes + _PATH_ROW_BYTES * len(rows) <= budget.rows
    results: Iterable[Trials] = _in_turn(context, paths, judging)
    if roomy and len(paths) >= executor.slots > 1 and not _worth_a_table(context, paths[0].model):
        shell = replace(rows, executor=Executor(1), blocks=[])
        common = executor.share((context.sample_weight, judging))
        calls = [(shell, rows.blocks, budget, context.features, common, p) for p in paths[::-1]]
        results = executor.collect(executor.spread("search-path", _walk_alone, calls))
    return {key: trial for result in results for key, trial in result.items()}
