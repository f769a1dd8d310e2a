"""Centring a kernel in its feature space, through its products."""

from dataclasses import dataclass

import numpy as np

from daskkernel.native.arrays import beside
from daskkernel.solvers.subspace import Symmetric


@dataclass(frozen=True, eq=False)
class Centred:
    """``P S K S P``, where ``S`` holds the roots of the rows' weights and ``P`` projects them out."""

    operator: Symmetric | None  # None serves to project alone
    roots: np.ndarray
    centring: bool = True  # or else ``P`` is the identity

    def __len__(self) -> int:
        return len(self.roots)

    def _scaled(self, vectors: np.ndarray) -> np.ndarray:
        return (beside(vectors, self.roots) * vectors.T).T

    def project(self, vectors: np.ndarray) -> np.ndarray:
        if not self.centring:
            return vectors
        roots = beside(vectors, self.roots)
        along = roots @ vectors / (self.roots @ self.roots)
        return vectors - (roots if vectors.ndim == 1 else roots[:, None]) * along

    def coefficients(self, vectors: np.ndarray) -> np.ndarray:
        """What ``K`` itself is applied to. With centring, each column sums to zero."""
        return self._scaled(self.project(vectors))

    def of_values(self, values: np.ndarray) -> np.ndarray:
        """The product, given ``K @ coefficients``."""
        return self.project(self._scaled(values))

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        assert self.operator is not None
        return self.of_values(self.operator @ self.coefficients(vectors))
