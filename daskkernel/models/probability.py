"""Class probabilities from an SVM's decisions, in agreement with its predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.special

from daskkernel.models.decisions import Decisions
from daskkernel.native.jit import compiled

_SUREST = 1e-9  # how near to 0 or 1 one contest's probability may come


@compiled
def _coupling_matrices(wins: Any, classes: int) -> Any:
    """Wu, Lin and Weng's quadratic form (JMLR 2004), plus all ones for the constraint on the sum."""
    matrices = np.ones((len(wins), classes, classes))
    for row in range(len(wins)):
        pair = 0
        for i in range(classes):
            for j in range(i + 1, classes):
                first, second = wins[row, pair], 1 - wins[row, pair]
                matrices[row, i, i] += second * second
                matrices[row, j, j] += first * first
                matrices[row, i, j] = matrices[row, j, i] = 1 - first * second
                pair += 1
    return matrices


def _agreeing(probabilities: np.ndarray, winners: np.ndarray) -> np.ndarray:
    """Where another class leads, it is levelled with the winner, which then leads by a hair."""
    rows = np.arange(len(winners))
    ahead = probabilities >= probabilities[rows, winners][:, None]
    contested = ahead.sum(axis=1)
    levelled = np.where(
        ahead, ((probabilities * ahead).sum(axis=1) / contested)[:, None], probabilities
    )
    levelled[rows, winners] *= 1 + 1e-6 * (contested > 1)
    return levelled / levelled.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Probabilities:
    decisions: Decisions
    slopes: np.ndarray  # of each problem's sigmoid
    shifts: np.ndarray
    sharpness: float = 1.0  # coupling many pairs leaves the result too unsure

    def logits(self, decisions: np.ndarray) -> np.ndarray:
        """For decisions of shape (rows, problems), before sharpening."""
        wins = scipy.special.expit(self.slopes * decisions + self.shifts).clip(_SUREST, 1 - _SUREST)
        classes = len(self.decisions.classes)
        if classes == 2:
            wins = np.hstack([1 - wins, wins])
        elif self.decisions.paired:
            wins = np.linalg.solve(_coupling_matrices(wins, classes), np.ones(classes))
        return np.log(np.maximum(wins, 1e-15))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        logits = self.logits(values + self.decisions.intercepts)
        return _agreeing(
            scipy.special.softmax(self.sharpness * logits, axis=1), self.decisions.winners(values)
        )

    def logarithms(self, values: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(self(values), np.finfo(np.float64).tiny))
