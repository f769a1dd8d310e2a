"""Small dense steps that the Krylov and randomized solvers share."""

from typing import Protocol

import numpy as np

from daskkernel.native.arrays import beside, to_host
from daskkernel.native.threads import matmul

_RESOLVED = 1e-13  # of a Gram matrix's largest eigenvalue; smaller ones are rounding


class Symmetric(Protocol):
    def __len__(self) -> int: ...

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        """The product, in the memory where ``vectors`` are."""


def whitener(gram: np.ndarray, balanced: bool = True) -> np.ndarray:
    """``W`` with ``W' gram W = I``, without the directions in which ``gram`` vanishes.

    If ``balanced``, a column is not dropped just for being much shorter than the others.
    """
    sizes = np.sqrt(np.maximum(gram.diagonal().real, 0)) if balanced else np.ones(len(gram))
    scale = np.divide(1, sizes, out=np.zeros(len(gram)), where=sizes > 0)
    values, vectors = np.linalg.eigh(gram * np.outer(scale, scale))
    kept = values > _RESOLVED * values.max(initial=0)
    return scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])


def orthonormal(vectors: np.ndarray) -> np.ndarray:
    """A basis of their span, orthonormal to rounding times the square of their condition."""
    return matmul(vectors, beside(vectors, whitener(to_host(matmul(vectors.conj().T, vectors)))))


def completed(
    vectors: np.ndarray, width: int, basis: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """``width`` orthonormal columns, orthogonal to ``basis``; random where ``vectors`` span too little."""
    settled = 0
    while settled < 2:
        if missing := width - vectors.shape[1]:
            shape = len(vectors), missing
            vectors = np.hstack([vectors, beside(vectors, rng.standard_normal(shape))])
            settled = 0
        before = np.linalg.norm(vectors, axis=0)
        if basis is not None:
            vectors = vectors - matmul(basis, matmul(basis.T, vectors))
        vectors = orthonormal(vectors[:, np.linalg.norm(vectors, axis=0) > 1e-12 * before])
        settled = settled + 1 if vectors.shape[1] == width else 0
    return vectors


def repeatable_signs(vectors: np.ndarray) -> np.ndarray:
    """For each column, the sign that makes its largest entry positive; the first, among near ties."""
    sizes = np.abs(vectors)
    largest = np.argmax(sizes >= 0.999 * sizes.max(axis=0), axis=0)
    return np.where(vectors[largest, np.arange(vectors.shape[1])] < 0, -1.0, 1.0)
