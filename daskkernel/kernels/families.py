"""The families of kernels: for each, its metric, its formula, its error and what it supports.

Rows are scaled so that a formula needs only their inner product, or minus their distance, and
counts in powers of two. A formula uses arithmetic and ``OPERATIONS``, and does not branch: it is
compiled for SIMD vectors as it stands, and ``cuda.source`` traces it into C.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import gammaincinv, ndtri

from daskkernel.kernels.packing import Offset
from daskkernel.native.jit import inlined
from daskkernel.native.simd import Vector, exp2, if_greater, sqrt
from daskkernel.native.types import Floats

OPERATIONS = {"clip": 3, "decay": 1, "exp2": 1, "power": 2, "sqrt": 1}  # and their arities
_LOG2E = math.log2(math.e)
_FLOOR = -80.0  # exponents are clipped here, so that no product is denormal


@inlined
def clip(x: Vector, low: float, high: float) -> Vector:
    """NaN becomes ``low``."""
    return if_greater(x, low, if_greater(x, high, high, x), low)


@inlined
def decay(x: Vector) -> Vector:
    """2^x, for an x that only rounding can make positive."""
    return exp2(clip(x, _FLOOR, 0.0))


@inlined
def power(x: Vector, degree: int) -> Vector:
    product = if_greater(x, x, 1.0, 1.0)
    for _ in range(degree):
        product = product * x
    return product


@inlined
def _exponential(x: Vector, degree: int) -> Vector:
    return decay(x)


@inlined
def _polynomial(x: Vector, degree: int) -> Vector:
    return power(x, degree)


@inlined
def _sigmoid(x: Vector, degree: int) -> Vector:
    return 1.0 - 2.0 / (exp2(clip(x, _FLOOR, -_FLOOR)) + 1.0)


@inlined
def _matern(x: Vector, degree: int) -> Vector:
    """``exp(-t)`` times 1, ``1 + t`` or ``1 + t + t^2 / 3``, by degree."""
    root = sqrt(0.0 - clip(x, -_FLOOR * _FLOOR, 0.0))
    t = root * (1 / _LOG2E)
    return exp2(0.0 - root) * (1.0 + t * (degree * (3 - degree) / 2 + t * (degree // 2 / 3)))


FORMULAS = _exponential, _polynomial, _sigmoid, _matern


class Link(NamedTuple):
    """What a compiled loop knows of a kernel."""

    formula: int  # among FORMULAS
    degree: int = 1
    manhattan: bool = False
    cutoff: float = math.inf  # blocks whose distances are all above this are skipped


@inlined
def apply(link: Link, x: Vector) -> Vector:
    """Chosen at run time, so that one compiled loop serves every family."""
    if link.formula == 0:
        return _exponential(x, link.degree)
    if link.formula == 1:
        return _polynomial(x, link.degree)
    if link.formula == 2:
        return _sigmoid(x, link.degree)
    return _matern(x, link.degree)


class Metric(Enum):
    """What a formula is a function of."""

    INNER = "inner product"
    SQUARED = "squared Euclidean distance"
    MANHATTAN = "Manhattan distance"

    def lengths(self, gaps: Floats) -> Floats:
        """The distance that each row of non-negative gaps spans."""
        return gaps.sum(axis=1) if self is Metric.MANHATTAN else np.einsum("ij,ij->i", gaps, gaps)


@dataclass(frozen=True)
class Family:
    """As it stands, a kernel that the user supplies, of which nothing is known."""

    gamma: float
    degree: int
    coef0: float
    smoothness: float

    parameters: ClassVar[tuple[str, ...]] = ()  # that it reads
    finite = False  # it has finitely many features, so an exact factor
    gridded = False  # it is a Gaussian: products can go through a grid, and ranks are low

    def usual_gamma(self, inverse_square: float) -> float:
        """From one over the rows' mean squared distance from their centre."""
        return inverse_square


class Named(Family, ABC):
    """A family with a formula."""

    metric: ClassVar[Metric] = Metric.INNER

    @abstractmethod
    def form(self) -> tuple[float, Offset]:
        """The factor on rows, and their own terms, that make the argument an inner product."""

    @abstractmethod
    def link(self, bits: float) -> Link:
        """It may skip the entries under ``2^-bits``."""

    def error(self, unit: float, size: float, by_differences: bool) -> float:
        """Of an entry whose argument has terms of that size, given the unit roundoff."""
        rooted = by_differences and self.metric is Metric.SQUARED
        return unit * (2 + (math.sqrt(size) if rooted else size))


class Linear(Named):
    finite = True

    def form(self) -> tuple[float, Offset]:
        return 1.0, Offset()

    def link(self, bits: float) -> Link:
        return Link(FORMULAS.index(_polynomial), 1)


class Polynomial(Named):
    parameters = "gamma", "degree", "coef0"
    finite = True

    def form(self) -> tuple[float, Offset]:
        return math.sqrt(self.gamma), Offset(self.coef0 / 2)

    def link(self, bits: float) -> Link:
        return Link(FORMULAS.index(_polynomial), int(self.degree))

    def error(self, unit: float, size: float, by_differences: bool) -> float:
        with np.errstate(over="ignore"):
            return float(unit * (1 + self.degree) * np.float64(size) ** self.degree)


class Sigmoid(Named):
    parameters = "gamma", "coef0"

    def form(self) -> tuple[float, Offset]:
        return math.sqrt(2 * self.gamma * _LOG2E), Offset(self.coef0 * _LOG2E)

    def link(self, bits: float) -> Link:
        return Link(FORMULAS.index(_sigmoid))


class Stationary(Named):
    """It is 1 at distance zero, and falls from there. So it has Fourier features, and a geometry."""

    parameters: ClassVar[tuple[str, ...]] = ("gamma",)

    def link(self, bits: float) -> Link:
        return Link(FORMULAS.index(_exponential), 1, self.metric is Metric.MANHATTAN, bits)

    def halvings(self, distances: Floats) -> Floats:
        """Between packed points that far apart, an entry is at most ``2^-halvings``."""
        return distances

    @abstractmethod
    def frequencies(self, quantiles: Floats) -> tuple[Floats, Floats]:
        """Columns from its spectral density, and their weights, whose mean is one.

        ``quantiles`` are uniform in (0, 1), with a row for each feature and one to spare.
        """


class Gaussian(Stationary):
    metric = Metric.SQUARED
    gridded = True

    def form(self) -> tuple[float, Offset]:
        return math.sqrt(2 * self.gamma * _LOG2E), Offset(square=-0.5)

    def frequencies(self, quantiles: Floats) -> tuple[Floats, Floats]:
        """With many for each axis they are drawn wider, since a large C uses the far tail."""
        normal, along_axis = ndtri(quantiles[:-1]), quantiles.shape[1] ** (1 / (len(quantiles) - 1))
        width = min(max(along_axis / 3, 1) ** (1 / 3), 2)
        weights = np.exp((1 - width**2) / 2 * np.vecdot(normal.T, normal.T))
        return math.sqrt(2 * self.gamma) * width * normal, weights / weights.mean()


class Laplacian(Stationary):
    metric = Metric.MANHATTAN

    def form(self) -> tuple[float, Offset]:
        return self.gamma * _LOG2E, Offset(absolute=-1.0)

    def frequencies(self, quantiles: Floats) -> tuple[Floats, Floats]:
        return self.gamma * np.tan(np.pi * (quantiles[:-1] - 0.5)), np.ones(quantiles.shape[1])


class Matern(Stationary):
    """A function of ``t = sqrt(2 smoothness) gamma |x - z|``, of degree ``smoothness - 1/2``."""

    parameters = "gamma", "smoothness"
    metric = Metric.SQUARED

    def usual_gamma(self, inverse_square: float) -> float:
        return math.sqrt(inverse_square)

    def form(self) -> tuple[float, Offset]:
        return 2 * math.sqrt(self.smoothness) * self.gamma * _LOG2E, Offset(square=-0.5)

    def link(self, bits: float) -> Link:
        degree = int(self.smoothness)  # out there, each degree multiplies an entry by under 2^6
        return Link(FORMULAS.index(_matern), degree, False, (bits + 6 * degree) ** 2)

    def halvings(self, distances: Floats) -> Floats:
        roots = np.sqrt(np.minimum(distances, 1e30))
        return roots - int(self.smoothness) * np.log2(1 + roots / _LOG2E)

    def error(self, unit: float, size: float, by_differences: bool) -> float:
        error = 2 * unit + super().error(unit, size, by_differences)
        # At its cusp, an error in the squared distance reaches the entry as its root.
        return error if by_differences or self.smoothness > 1 else error + math.sqrt(error)

    def frequencies(self, quantiles: Floats) -> tuple[Floats, Floats]:
        """Student's t, in many dimensions."""
        spread = gammaincinv(self.smoothness, quantiles[-1]) / self.smoothness
        return self.gamma * ndtri(quantiles[:-1]) / np.sqrt(spread), np.ones(len(spread))


FAMILIES: dict[str, type[Family]] = {
    "rbf": Gaussian,
    "linear": Linear,
    "poly": Polynomial,
    "sigmoid": Sigmoid,
    "laplacian": Laplacian,
    "matern": Matern,
    "precomputed": Family,
}
