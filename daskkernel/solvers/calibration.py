"""Fit the few numbers that turn held-out scores into probabilities."""

import numpy as np
import scipy.special

from daskkernel.native.jit import compiled
from daskkernel.native.types import Floats, Mask

_USUAL_SLOPE, _LEAST_SLOPE = 2.0, 1e-3
_PULL = 1e-2  # towards the usual slope and no shift; it decides only where rows are very few
_BIAS_PULL = 16.0  # on each class's own bias, which its few mistakes would otherwise set


@compiled
def _log_loss(
    decisions: Floats, wanted: Floats, weights: Floats, slope: float, shift: float
) -> tuple[float, ...]:
    """The loss, its gradient and its Hessian."""
    loss = _PULL * ((slope - _USUAL_SLOPE) ** 2 + shift**2) / 2
    by_slope, by_shift = _PULL * (slope - _USUAL_SLOPE), _PULL * shift
    slope_slope, slope_shift, shift_shift = _PULL, 0.0, _PULL
    for i, decision in enumerate(decisions):
        logit = slope * decision + shift
        odds = np.exp(-abs(logit))
        chance = (1 if logit > 0 else odds) / (1 + odds)
        loss += weights[i] * (max(logit, 0) + np.log1p(odds) - wanted[i] * logit)
        error, bend = weights[i] * (chance - wanted[i]), weights[i] * chance * (1 - chance)
        by_slope, by_shift = by_slope + error * decision, by_shift + error
        slope_slope += bend * decision * decision
        slope_shift, shift_shift = slope_shift + bend * decision, shift_shift + bend
    return loss, by_slope, by_shift, slope_slope, slope_shift, shift_shift


@compiled
def platt(decisions: Floats, positive: Mask, weights: Floats) -> tuple[float, float]:
    """The slope and shift of Platt's sigmoid, by damped Newton steps.

    The targets are smoothed by Jeffreys' prior: his uniform one doubts a rare class too much.
    A rare class or a small ``C`` crowds the decisions together, so they are spread out first.
    """
    wins, losses = np.sum(weights * positive), np.sum(weights * ~positive)
    if wins == 0 or losses == 0:
        return _USUAL_SLOPE, 0.0
    wanted = np.where(positive, (wins + 0.5) / (wins + 1), 0.5 / (losses + 1))
    centre = np.sum(weights * decisions) / (wins + losses)
    spread = np.sqrt(np.sum(weights * (decisions - centre) ** 2) / (wins + losses))
    spread = min(spread, 1.0) if spread > 1e-9 else 1.0
    decisions = (decisions - centre) / spread
    slope, shift, length = _LEAST_SLOPE, np.log((wins + 1) / (losses + 1)), 1.0
    now = _log_loss(decisions, wanted, weights, slope, shift)
    for _ in range(200):
        loss, a, b, aa, ab, bb = now
        along_slope = max((ab * b - bb * a) / (aa * bb - ab * ab), _LEAST_SLOPE - slope)
        along_shift = -(b + ab * along_slope) / bb
        if -(a * along_slope + b * along_shift) * length < 1e-9 * (1 + loss):
            break
        trial = slope + length * along_slope, shift + length * along_shift
        then = _log_loss(decisions, wanted, weights, trial[0], trial[1])
        if then[0] < loss:
            (slope, shift), now, length = trial, then, 1.0
        else:
            length /= 4
    return slope / spread, shift - slope * centre / spread


def stratified(codes: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """About ``count`` rows, rare classes whole, and weights that keep each class's total."""
    sizes = np.bincount(codes)
    shares = np.maximum(count * sizes / len(codes), count / len(sizes)) / np.maximum(sizes, 1)
    order = np.argsort(codes, kind="stable")
    steps = np.arange(len(codes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    rows = np.sort(order[steps * 0.6180339887498949 % 1 < shares[codes[order]]])
    totals, drawn = np.bincount(codes, weights), np.bincount(codes[rows], weights[rows])
    return rows, weights[rows] * (totals / np.where(drawn > 0, drawn, 1))[codes[rows]]


def softmax_fit(
    scores: np.ndarray, least: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The factors and biases at which ``softmax(scores @ factors + biases)`` has least log loss.

    ``scores`` are held out, of shape (rows, classes, kinds), and no factor falls under ``least``.
    As in Platt's method, a share of one row in all is taken to be wrong, which keeps them finite.
    """
    size, classes, kinds = scores.shape
    doubt = 1 / (weights.sum() + 2)
    wanted = np.full((size, classes), doubt / classes)
    wanted[np.arange(size), codes] += 1 - doubt
    wanted *= weights[:, None]
    start = np.concatenate([least, np.zeros(classes)])
    low = np.concatenate([least, np.full(classes, -np.inf)])
    pull = np.repeat([_PULL / 10, _BIAS_PULL], [kinds, classes])
    flat = scores.reshape(-1, kinds)

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (flat @ point[:kinds]).reshape(size, classes) + point[kinds:]
        logs = scipy.special.log_softmax(logits, axis=1)
        return pull @ (point - start) ** 2 / 2 - np.vdot(wanted, logs), np.exp(logs)

    point, (loss, chances) = start, evaluate(start)
    for _ in range(100):
        mass = weights[:, None] * chances
        errors = mass - wanted
        gradient = np.concatenate([errors.ravel() @ flat, errors.sum(axis=0)])
        gradient += pull * (point - start)
        centred = scores - chances[:, None] @ scores
        weighted = mass[:, :, None] * centred
        mixed = weighted.sum(axis=0)
        hessian = np.diag(pull) + np.block([
            [weighted.reshape(-1, kinds).T @ centred.reshape(-1, kinds), mixed.T],
            [mixed, np.diag(mass.sum(axis=0)) - mass.T @ chances],
        ])  # fmt: skip
        hessian += 1e-10 * np.diag(hessian.diagonal())  # huge weights would drown the pull
        free, step = np.ones(len(point), bool), np.zeros(len(point))
        for _ in range(kinds + 1):  # a factor at its bound stays there, if the step leads past it
            step[:] = 0
            step[free] = np.linalg.solve(hessian[np.ix_(free, free)], -gradient[free])
            if not (blocked := (point <= low) & (step < 0)).any():
                break
            free &= ~blocked
        if -gradient @ step < 1e-11 * (1 + loss):
            break
        for length in 0.25 ** np.arange(20):
            trial = np.maximum(point + length * step, low)
            if (then := evaluate(trial))[0] < loss:
                break
        else:
            break
        point, (loss, chances) = trial, then
    return point[:kinds], point[kinds:]
