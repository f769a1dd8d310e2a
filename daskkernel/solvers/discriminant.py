"""The small algebra of kernel discriminant analysis.

With ``A`` the centred kernel, the pencil ``A W A a = lambda (A A + alpha R) a`` has ``W = Y Y'`` for
an orthonormal basis ``Y`` of the centred class indicators. So its solutions lie in the span of the
ridge regression of ``Y`` on ``A``. Row weights enter as their square roots, on both sides of ``A``.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg

from daskkernel.native.types import Floats
from daskkernel.solvers.subspace import repeatable_signs, whitener

RESOLUTION = 1e-14  # of the largest eigenvalue; smaller ones are rounding
_NO_SEPARATION = 1e-12  # eigenvalues under this are rounding


class Indicators(NamedTuple):
    roots: np.ndarray  # of the rows' weights
    sizes: np.ndarray  # each class's weight
    basis: np.ndarray  # Y, (rows, classes - 1)
    mixing: np.ndarray  # Y @ mixing is roots times the centred indicators

    @classmethod
    def of(cls, codes: np.ndarray, weights: np.ndarray) -> "Indicators":
        """Every class up to the largest code has weight."""
        sizes, roots = np.sqrt(np.bincount(codes, weights)), np.sqrt(weights)
        contrasts = scipy.linalg.null_space(sizes[None])
        basis = roots[:, None] * (contrasts / sizes[:, None])[codes]
        return cls(roots, sizes**2, basis, contrasts.T * sizes)


@dataclass(frozen=True)
class Ridge:
    """``R`` is ``A`` for the "rkhs" penalty, and the identity for "coef"."""

    penalty: str
    alpha: float

    @classmethod
    def of_strength(cls, penalty: str, strength: float) -> "Ridge":
        """With a shift of that size."""
        return cls(penalty, float(strength if penalty == "rkhs" else strength**2))

    @property
    def shift(self) -> complex:
        """The regression's coefficients are the real part of ``(A + shift I)^-1 Y``."""
        return self.alpha if self.penalty == "rkhs" else 1j * self.alpha**0.5

    def gains(self, eigenvalues: np.ndarray) -> np.ndarray:
        return (1 / (eigenvalues + self.shift)).real

    def cost(self, coef: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """``alpha coef' R coef``, where ``fitted`` is ``A coef``."""
        cost = self.alpha * coef.T @ (fitted if self.penalty == "rkhs" else coef)
        return (cost + cost.T) / 2


def held_out_errors(errors: np.ndarray, leverage: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A linear fit's errors if one copy of each row were left out of it."""
    return errors / np.maximum(1 - leverage / np.maximum(weights, 1), 1e-9)[:, None]


def ridge_errors(
    matrix: Floats, roots: Floats, right: Floats, ridges: list[Ridge], centring: bool = True
) -> np.ndarray:
    """The leave-one-out error of each, on a small matrix."""
    values, vectors = np.linalg.eigh(matrix)
    values, weights = np.maximum(values, 0), roots**2
    along, squares = vectors.T @ right, vectors**2

    def error(ridge: Ridge) -> float:
        shares = values * ridge.gains(values)
        leverage = squares @ shares + centring * weights / weights.sum()
        errors = right - vectors @ (shares[:, None] * along)
        return float(np.linalg.norm(held_out_errors(errors, leverage, weights)))

    return np.array([error(ridge) for ridge in ridges])


def graded_spectrum(scatter: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The non-zero eigenpairs, each accurate relative to itself whatever the columns' scales.

    Pivoted Cholesky and then one-sided Jacobi keep that accuracy (Demmel and Veselic, 1992). A
    column leaves once the pivots explain it, since its rounding can outweigh a whole smaller one.
    """
    left = scatter.diagonal().copy()
    noise, root, rank = 10 * RESOLUTION * np.abs(left), np.zeros(scatter.shape), 0
    while (active := left > noise).any():
        pivot = np.argmax(left * active)
        row = active * (scatter[pivot] - root[:rank, pivot] @ root[:rank])
        root[rank] = row / np.sqrt(left[pivot])
        left -= root[rank] ** 2
        left[pivot], rank = 0, rank + 1
    # Rows and columns both have scales (joba), and only the left vectors are wanted.
    values, vectors, _, work, *_ = scipy.linalg.lapack.dgejsv(root[:rank].T, joba=2, jobu=0, jobv=3)
    return (values[values > 0] * work[0] / work[1]) ** 2, vectors[:, values > 0]


class Directions(NamedTuple):
    eigenvalues: np.ndarray  # between-class over total scatter plus penalty, largest first
    rotation: np.ndarray  # of the regression's outputs, to unit within-class scatter plus penalty


def directions(indicators: Indicators, fitted: np.ndarray, cost: np.ndarray) -> Directions:
    """Solve the pencil on the span of a regression. Directions that separate nothing are zero."""
    count, between = fitted.shape[1], indicators.basis.T @ fitted
    basis = whitener(fitted.T @ fitted + cost, balanced=False)
    _, roots, turn = np.linalg.svd(between @ basis, full_matrices=False)
    rotation, values = basis @ turn.T, roots**2
    # By difference, the within-class scatter of collapsed classes would be rounding alone.
    within = np.sum(((fitted - indicators.basis @ between) @ rotation) ** 2, axis=0)
    within += np.sum(rotation * (cost @ rotation), axis=0)
    freedom = max(indicators.sizes.sum() - count - 1, 1)
    rotation = rotation * np.sqrt(freedom / np.maximum(within, 1e-15)) * (values > _NO_SEPARATION)
    class_means = indicators.mixing.T @ between @ rotation / indicators.sizes[:, None]
    rotation *= repeatable_signs(class_means)
    padding = 0, count - len(values)
    return Directions(np.pad(np.minimum(values, 1), padding), np.pad(rotation, ((0, 0), padding)))
