"""From the outputs of a discriminant's regression to projections, scores and probabilities."""

from dataclasses import dataclass

import numpy as np
import scipy.special


@dataclass(frozen=True, eq=False)
class Discriminant:
    classes: np.ndarray
    offset: np.ndarray  # the training rows' mean output
    rotation: np.ndarray  # (outputs, components)
    slopes: np.ndarray  # (outputs, classes)
    intercepts: np.ndarray

    def project(self, outputs: np.ndarray) -> np.ndarray:
        return (outputs - self.offset) @ self.rotation

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        return (outputs - self.offset) @ self.slopes + self.intercepts

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        logits = self.logits(outputs)
        return logits[:, 1] - logits[:, 0] if len(self.classes) == 2 else logits

    def log_probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return scipy.special.log_softmax(self.logits(outputs), axis=1)

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return scipy.special.softmax(self.logits(outputs), axis=1)

    def labels(self, outputs: np.ndarray) -> np.ndarray:
        return self.classes[self.logits(outputs).argmax(axis=1)]
