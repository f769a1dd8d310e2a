"""Calibrating a classifier on the decisions of models that did not see the rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from daskkernel.matrix.statistics import spread_sample
from daskkernel.models.decisions import Decisions
from daskkernel.models.probability import Probabilities
from daskkernel.solvers.calibration import platt, sharpness
from daskkernel.training.problems import Problems
from daskkernel.training.session import Session
from daskkernel.training.svm import WALKOVER

_FOLDS = 3  # together they cost about one and a half fits
_MOST_DECISIONS = 20_000_000  # that are held out in all; far more than two numbers a problem need
_SHARPENING_DECISIONS = 2_000_000


def _folds(problems: Problems, seed: int) -> np.ndarray:
    """Each class is dealt out in turn."""
    order = np.random.default_rng(seed).permutation(len(problems.costs))
    order = order[np.lexsort((problems.targets[order], problems.costs[order] == 0))]
    folds = np.empty(len(order), np.int8)
    folds[order] = np.arange(len(order)) % _FOLDS
    return folds


def _evaluate(block: Any, function: Any, intercepts: np.ndarray) -> np.ndarray:
    return (function(block) + intercepts).astype(np.float32)


def _held_out(
    session: Session, problems: Problems, rows: np.ndarray, accuracy: float
) -> np.ndarray:
    folds, executor = _folds(problems, session.settings.seed), session.job.executor
    decisions = np.empty((len(rows), len(problems)), np.float32)
    for fold in range(_FOLDS):
        if not (tested := folds[rows] == fold).any():
            continue
        rest = problems.scaled(folds != fold)
        model = session.model(rest, session.fit(rest), accuracy, for_user=False)
        shared, blocks = executor.share(model.function), session.queries.take(rows[tested]).blocks
        decisions[tested] = np.concatenate(
            executor.map("decide", _evaluate, [(b, shared, model.intercepts) for b in blocks])
        )
    return decisions


def calibrate(
    session: Session, problems: Problems, weights: np.ndarray, decisions: Decisions, accuracy: float
) -> Probabilities:
    paying = np.flatnonzero(problems.costs)
    most = min(_MOST_DECISIONS * 3, session.job.budget.client_room / 40) / len(problems)
    rows = paying[spread_sample(len(paying), max(100, int(most)))]
    held_out, codes, weights = (
        _held_out(session, problems, rows, accuracy),
        problems.targets[rows],
        weights[rows],
    )
    sample = replace(problems, targets=codes, costs=weights, starts=None)
    sigmoids = []
    for k, (positive, _) in enumerate(problems.contests or []):
        own = sample.rows(k)
        values = held_out[own, k].astype(np.float64)
        sigmoids.append(
            platt(values, codes[own] == positive, weights[own] * (np.abs(values) < WALKOVER))
        )
    calibrated = Probabilities(decisions, *np.transpose(sigmoids))
    if len(problems) == 1:
        return calibrated
    tried = spread_sample(len(rows), max(100, _SHARPENING_DECISIONS // len(problems)))
    fair = np.bincount(codes)[codes[tried]] > 1
    return replace(
        calibrated,
        sharpness=sharpness(
            calibrated.logits(held_out[tried]), codes[tried], weights[tried] * fair
        ),
    )
