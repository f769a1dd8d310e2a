"""Centring a kernel in its feature space, through its products."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Centred:
    """``P S K S P``, where ``S`` holds the roots of the rows' weights and ``P`` projects them out."""

    operator: Any
    roots: np.ndarray

    def __len__(self) -> int:
        return len(self.roots)

    def project(self, vectors: np.ndarray) -> np.ndarray:
        return vectors - np.multiply.outer(
            self.roots, self.roots @ vectors / (self.roots @ self.roots)
        )

    def coefficients(self, vectors: np.ndarray) -> np.ndarray:
        """What ``K`` itself is applied to. Each column sums to zero."""
        return (self.roots * self.project(vectors).T).T

    def of_values(self, values: np.ndarray) -> np.ndarray:
        """The product, given ``K @ coefficients``."""
        return self.project((self.roots * values.T).T)

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        return self.of_values(self.operator @ self.coefficients(vectors))
