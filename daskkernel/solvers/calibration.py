"""Fitting the few numbers that turn held-out scores into probabilities."""

from typing import Any

import numpy as np
import scipy.optimize
import scipy.special

from daskkernel.native.jit import compiled

_LEAST_SHARPNESS, _MOST_SHARPNESS = 1.0, 200.0
_USUAL_SLOPE, _LEAST_SLOPE = 2.0, 1e-3
_PULL = 1e-2  # towards the usual slope and no shift; it decides only where rows are very few


@compiled
def _log_loss(decisions: Any, wanted: Any, weights: Any, slope: float, shift: float) -> Any:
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
def platt(decisions: Any, positive: Any, weights: Any) -> tuple[float, float]:
    """The slope and shift of Platt's sigmoid, with his smoothed targets, by damped Newton steps."""
    wins, losses = np.sum(weights * positive), np.sum(weights * ~positive)
    if wins == 0 or losses == 0:
        return _USUAL_SLOPE, 0.0
    wanted = np.where(positive, (wins + 1) / (wins + 2), 1 / (losses + 2))
    slope, shift, length = _USUAL_SLOPE, 0.0, 1.0
    now = _log_loss(decisions, wanted, weights, slope, shift)
    for _ in range(200):
        loss, a, b, aa, ab, bb = now
        along_slope = (ab * b - bb * a) / (aa * bb - ab * ab)
        along_shift = (ab * a - aa * b) / (aa * bb - ab * ab)
        if -(a * along_slope + b * along_shift) * length < 1e-9 * (1 + loss):
            break
        trial = max(slope + length * along_slope, _LEAST_SLOPE), shift + length * along_shift
        then = _log_loss(decisions, wanted, weights, trial[0], trial[1])
        if then[0] < loss:
            (slope, shift), now, length = trial, then, 1.0
        else:
            length /= 4
    return slope, shift


def sharpness(scores: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> float:
    """The factor on held-out scores whose softmax has the least log loss.

    As in Platt's method, a share of one row in all is taken to be wrong, which keeps it finite.
    """
    if not weights.any():
        return _LEAST_SHARPNESS
    doubt = 1 / (weights.sum() + 2)
    expected = (1 - doubt) * scores[np.arange(len(codes)), codes] + doubt * scores.mean(axis=1)

    def slope(factor: float) -> float:
        return float(
            weights @ (np.vecdot(scipy.special.softmax(factor * scores, axis=1), scores) - expected)
        )

    if slope(_LEAST_SHARPNESS) >= 0:
        return _LEAST_SHARPNESS
    if slope(_MOST_SHARPNESS) <= 0:
        return _MOST_SHARPNESS
    return float(scipy.optimize.brentq(slope, _LEAST_SHARPNESS, _MOST_SHARPNESS, rtol=1e-6))
