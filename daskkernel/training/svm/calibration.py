"""Calibrating a classifier on the decisions of models that did not see the rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from daskkernel.models.decisions import Decisions
from daskkernel.models.probability import Probabilities
from daskkernel.models.rowwise import RowFunction, apply_to_block
from daskkernel.native.threads import slices
from daskkernel.solvers.calibration import platt, softmax_fit, stratified
from daskkernel.solvers.control import CONVERGED
from daskkernel.training.svm.formulation import Formulation
from daskkernel.training.svm.held_out import HeldOut
from daskkernel.training.svm.machine import ONE_SIDED
from daskkernel.training.svm.machines import Machines
from daskkernel.training.svm.trainer import Trainer

# Three folds cost about one and a half fits. Pairs are small, so each of their fits costs nearly
# as much as on all the rows; and sharpening makes up for a weaker fold.
_FOLDS, _FOLDS_FOR_PAIRS = 3, 2
# A sigmoid that rests on few rows of a class depends on how they were dealt, so they are dealt again.
_SCARCE, _FOLDS_IF_SCARCE = 200, 5
_MOST_DEALS, _REDEALT_ROWS = 3, 30_000
_MOST_DECISIONS = 50_000_000  # that are held out in all
_ROWS_PER_CLASS = 30_000  # far more than a sigmoid's two numbers need
_PAIRED_ROWS, _LEAST_PER_CLASS = 6000, 150  # in all, since each is tried against every pair
_HELD_OUT_ACCURACY = 2e-2  # of a decision; a sigmoid needs no more
_SHARPENING_ROWS, _SHARPENING_DECISIONS = 4000, 500_000


def _deal(
    problems: Formulation, count: int, most: int, seed: int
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


def _decide(intercepts: np.ndarray, values: np.ndarray) -> np.ndarray:
    return (values + intercepts).astype(np.float32)


def _fold_decisions(
    trainer: Trainer, rest: Formulation, fits: Machines, rows: np.ndarray
) -> np.ndarray:
    """On those rows, of the model that was fitted to the ``rest``."""
    model = trainer.model(rest, fits, _HELD_OUT_ACCURACY, for_user=False)
    values = trainer.held_out(HeldOut(rows), rest, model, _HELD_OUT_ACCURACY)
    if values is not None:
        return values + model.intercepts
    job, queries = trainer.job, trainer.queries.take(rows)
    decide = RowFunction(
        model.function,
        partial(_decide, model.intercepts),
        trainer.operator.tile.features,
        len(rest),
    )
    shared = job.executor.share(decide.within(job.budget, 0))
    calls = [(block, shared) for block in queries.blocks]
    return np.concatenate(job.executor.map("decide", apply_to_block, calls))


def _schedule(problems: Formulation) -> tuple[int, int, int]:
    """The number of folds, of deals, and of the rows of a class that are held out at most."""
    if problems.paired:
        return _FOLDS_FOR_PAIRS, 1, max(_LEAST_PER_CLASS, _PAIRED_ROWS // problems.classes)
    sizes = np.bincount(problems.targets[problems.costs > 0])
    if len(problems) > 1 or sizes.min() >= _SCARCE:
        return _FOLDS, 1, _ROWS_PER_CLASS
    deals = int(np.clip(_REDEALT_ROWS // sizes.sum(), 1, _MOST_DEALS))
    return _FOLDS_IF_SCARCE, deals, _ROWS_PER_CLASS


def _hold_out(
    trainer: Trainer, problems: Formulation, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, str]:
    """Held-out decisions, their classes and weights, and why the folds' fits stopped."""
    count, deals, most = _schedule(problems)
    room = min(_MOST_DECISIONS, trainer.job.budget.client_room / 40)
    most = int(max(4, min(most, room / len(problems) / problems.classes / deals)))
    trainer = replace(trainer, least_tol=_HELD_OUT_ACCURACY / 2)
    # With fewer rows a small C gives smaller decisions, and a large one does not: meet halfway.
    growth = (count / (count - 1)) ** 0.5 if len(problems) == 1 else 1.0
    parts, reasons = [], []
    for deal in range(deals):
        folds, rows, copies = _deal(problems, count, most, trainer.settings.seed + deal)
        for fold in np.unique(folds[rows]):
            rest, tested = problems.scaled(growth * (folds != fold)), folds[rows] == fold
            fits, own = trainer.fit(rest), rows[tested]
            values = _fold_decisions(trainer, rest, fits, own).astype(np.float32, copy=False)
            parts.append((values, problems.targets[own], weights[own] * copies[tested] / deals))
            reasons += [fit.stop_reason for fit in fits.joined if fit.stop_reason != CONVERGED]
    held_out, codes, weights = map(np.concatenate, zip(*parts, strict=True))
    return held_out, codes, weights, reasons[0] if reasons else CONVERGED


def calibrate(
    trainer: Trainer, problems: Formulation, weights: np.ndarray, decisions: Decisions
) -> tuple[Probabilities, str]:
    """With the reason why the folds' fits stopped. ``weights`` leave the classes' weights out."""
    held_out, codes, weights, reason = _hold_out(trainer, problems, weights)
    sample = replace(problems, targets=codes, costs=weights)
    sigmoids = []
    for k, positive in enumerate(problems.dichotomies_at(np.arange(len(problems)))[:, 0]):
        own = sample.rows(k)
        values = held_out[own, k].astype(np.float64)
        sigmoids.append(
            platt(values, codes[own] == positive, weights[own] * (np.abs(values) < ONE_SIDED))
        )
    calibrated = Probabilities(decisions, *np.transpose(sigmoids))
    if len(problems) == 1:
        return calibrated, reason
    size = min(_SHARPENING_ROWS, max(200, _SHARPENING_DECISIONS // len(problems)))
    tried, weights = stratified(codes, weights * (np.bincount(codes)[codes] > 1), size)
    runs = slices(len(tried), max(1, _SHARPENING_DECISIONS // len(problems)))
    logits = np.concatenate([calibrated.logits(held_out[tried[run]]) for run in runs])[:, :, None]
    factors, biases = softmax_fit(logits, np.ones(1), codes[tried], weights)
    return replace(calibrated, sharpness=float(factors[0]), biases=biases), reason
