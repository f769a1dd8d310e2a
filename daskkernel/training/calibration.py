"""Calibrating a classifier on the decisions of models that did not see the rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from daskkernel.matrix.statistics import spread_sample
from daskkernel.models.decisions import Decisions
from daskkernel.models.probability import Probabilities
from daskkernel.solvers.calibration import platt, sharpness
from daskkernel.training.held_out import HeldOut
from daskkernel.training.problems import Problems
from daskkernel.training.session import Session
from daskkernel.training.svm import WALKOVER

# Three folds cost about one and a half fits. Pairs are small, so each of their fits costs nearly
# as much as on all the rows; and sharpening makes up for a weaker fold.
_FOLDS, _FOLDS_FOR_PAIRS = 3, 2
_MOST_DECISIONS = 50_000_000  # that are held out in all
_ROWS_PER_CLASS = 30_000  # far more than a sigmoid's two numbers need
_PAIRED_ROWS, _LEAST_PER_CLASS = 6000, 150  # in all, since each is tried against every pair
_HELD_OUT_ACCURACY = 2e-2  # of a decision; a sigmoid needs no more
_SHARPENING_ROWS, _SHARPENING_DECISIONS = 4000, 500_000


def _deal(
    problems: Problems, count: int, most: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's fold; up to ``most`` rows of each class; and how many each of them stands for."""
    order = np.random.default_rng(seed).permutation(np.flatnonzero(problems.costs))
    order = order[
        np.argsort(
            problems.targets[order].astype(np.int16 if problems.classes < 2**15 else np.intp),
            kind="stable",
        )
    ]
    folds = np.zeros(len(problems.costs), np.int8)
    sizes = np.bincount(problems.targets[order])
    folds[order] = np.arange(len(order)) % count
    rows = np.sort(order[np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes) < most])
    return folds, rows, np.maximum(sizes / most, 1)[problems.targets[rows]]


def _evaluate(block: Any, function: Any, intercepts: np.ndarray) -> np.ndarray:
    return (function(block) + intercepts).astype(np.float32)


def _fold_decisions(session: Session, rest: Problems, rows: np.ndarray) -> np.ndarray:
    """On those rows, of the model that is fitted to the ``rest``."""
    model = session.model(rest, session.fit(rest), _HELD_OUT_ACCURACY, for_user=False)
    values = session.held_out(HeldOut(rows), rest, model.vectors, _HELD_OUT_ACCURACY)
    if values is not None:
        return values + model.intercepts
    executor = session.job.executor
    shared = executor.share(model.function)
    calls = [(block, shared, model.intercepts) for block in session.queries.take(rows).blocks]
    return np.concatenate(executor.map("decide", _evaluate, calls))


def calibrate(
    session: Session, problems: Problems, weights: np.ndarray, decisions: Decisions
) -> Probabilities:
    count, most = (
        (_FOLDS_FOR_PAIRS, max(_LEAST_PER_CLASS, _PAIRED_ROWS // problems.classes))
        if problems.paired
        else (_FOLDS, _ROWS_PER_CLASS)
    )
    room = (
        min(_MOST_DECISIONS, session.job.budget.client_room / 40) / len(problems) / problems.classes
    )
    folds, rows, copies = _deal(
        problems, count, int(max(4, min(most, room))), session.settings.seed
    )
    session = replace(session, least_tol=_HELD_OUT_ACCURACY / 2)
    held_out = np.empty((len(rows), len(problems)), np.float32)
    for fold in np.unique(folds[rows]):
        tested = folds[rows] == fold
        held_out[tested] = _fold_decisions(session, problems.scaled(folds != fold), rows[tested])
    codes, weights = problems.targets[rows], weights[rows] * copies
    sample = replace(problems, targets=codes, costs=weights, starts={})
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
    tried = spread_sample(
        len(rows), min(_SHARPENING_ROWS, max(200, _SHARPENING_DECISIONS // len(problems)))
    )
    fair = np.bincount(codes)[codes[tried]] > 1
    return replace(
        calibrated,
        sharpness=sharpness(
            calibrated.logits(held_out[tried]), codes[tried], weights[tried] * fair
        ),
    )
