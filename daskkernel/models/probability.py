"""Class probabilities from an SVM's decisions, calibrated to the classes' true frequencies."""

from dataclasses import dataclass

import numpy as np
import scipy.special

from daskkernel.models.decisions import Decisions
from daskkernel.native.jit import compiled
from daskkernel.native.types import Floats

SURE = 20.0  # a contest's log odds, beyond which they grow only by their logarithm


@compiled
def _coupling_matrices(wins: Floats, classes: int) -> Floats:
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


def _tempered(odds: np.ndarray) -> np.ndarray:
    """Log odds that keep their order, and whose probabilities do not round to 0 or 1."""
    bounded = odds.clip(-SURE, SURE)
    return bounded + np.sign(odds) * np.log1p(np.abs(odds - bounded))


@dataclass(frozen=True, eq=False)
class Probabilities:
    decisions: Decisions
    slopes: np.ndarray  # of each problem's sigmoid
    shifts: np.ndarray
    sharpness: float = 1.0  # coupling many pairs leaves the result too unsure
    biases: np.ndarray | float = 0.0  # of each class, after sharpening

    def logits(self, decisions: np.ndarray) -> np.ndarray:
        """For decisions of shape (rows, problems), before sharpening."""
        odds = _tempered(self.slopes * decisions + self.shifts)
        classes = len(self.decisions.classes)
        if classes == 2:
            return np.hstack([np.zeros_like(odds), odds])
        if not self.decisions.paired:
            return scipy.special.log_expit(odds)
        wins = scipy.special.expit(odds.clip(-SURE, SURE))
        coupled = np.linalg.solve(_coupling_matrices(wins, classes), np.ones(classes))
        return np.log(np.maximum(coupled, 1e-15))

    def _sharpened(self, values: np.ndarray) -> np.ndarray:
        return self.sharpness * self.logits(values + self.decisions.intercepts) + self.biases

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return scipy.special.softmax(self._sharpened(values), axis=1)

    def logarithms(self, values: np.ndarray) -> np.ndarray:
        return scipy.special.log_softmax(self._sharpened(values), axis=1)
