"""The contract of every tile, and the product that any of them can make from its blocks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic

import numpy as np

from daskkernel.kernels.definition import Kernel
from daskkernel.kernels.points import P, count
from daskkernel.native import costs
from daskkernel.native.buffers import buffer
from daskkernel.native.threads import interruptible, slices
from daskkernel.native.types import Floats, Matrix

_ENTRY_MARGIN = 4  # times ``worst_error``, which no entry exceeds
_SUM_ROUNDOFFS = 64  # of a weight, and of the partial sums that are taken before float64


@dataclass(frozen=True, eq=False)
class Tile(ABC, Generic[P]):
    """One way to evaluate a kernel. Its methods are pure, and run on the calling thread."""

    kernel: Kernel
    dtype: np.dtype
    features: int
    cost: float  # nanoseconds for an entry, on one core
    error: float  # rounding error of a typical entry
    worst_error: float  # and of an entry between the outermost rows
    row_bytes: float  # size of a packed row

    device = "cpu"
    edge = costs.HELD_EDGE

    def __str__(self) -> str:
        layout = type(self).__name__.removesuffix("Tile").lower()
        return f"{layout}, {self.dtype.name}, {self.device}"

    @property
    def worth_tiling(self) -> bool:
        """Whether symmetry saves more in a whole product than a second pass over each tile costs."""
        return self.cost > costs.WORTH_TILING

    @property
    def product_error(self) -> float:
        """Times the weights' 1-norm, a bound on a product's error even if all its terms err alike."""
        return (
            _ENTRY_MARGIN * self.worst_error + _SUM_ROUNDOFFS * np.finfo(self.dtype).epsneg.item()
        )

    def scratch_bytes(self, rows: int) -> float:
        """What a thread needs that grows with the features, to work on that many rows."""
        return 0.0

    @abstractmethod
    def pack(self, rows: Matrix) -> P:
        """Points from a float array or a CSR matrix."""

    @abstractmethod
    def fill(self, left: P, right: P, out: np.ndarray) -> None:
        """Write ``k(left, right)`` into the first columns of the contiguous ``out``."""

    def block(self, left: P, right: P) -> np.ndarray:
        out = np.empty((count(left), count(right)), self.dtype)
        self.fill(left, right, out)
        return out

    def staging(self, shape: tuple[int, int]) -> np.ndarray:
        """The host's memory that ``fill`` writes fastest. It is valid until the next call."""
        return buffer("staging", shape, self.dtype)

    def resident(self, array: Floats) -> Floats:
        """An array in the memory where the points are."""
        return array

    def resident_block(self, left: P, right: P) -> Floats:
        """``block``, left in the memory where the points are."""
        return self.block(left, right)

    def diagonal(self, points: P) -> np.ndarray:
        if self.kernel.stationary:
            return np.ones(count(points))
        runs = (points.take(rows) for rows in slices(count(points), 64))
        return np.concatenate([self.block(run, run).diagonal() for run in runs]).astype(np.float64)

    def as_columns(self, points: P) -> P:
        """What is needed of points that stand only on the right."""
        return points

    def product(self, left: P, right: P, weights: np.ndarray) -> np.ndarray:
        """``k(left, right) @ weights`` for a matrix of weights, summed in float64."""
        out = np.zeros((count(left), weights.shape[1]))
        weights = weights.astype(self.dtype)
        for columns in slices(count(right), costs.BLOCK_EDGE):
            sources = right.take(columns)
            for rows in interruptible(slices(count(left), costs.BLOCK_EDGE**2 // count(sources))):
                block = buffer("product", (rows.stop - rows.start, count(sources)), self.dtype)
                self.fill(left.take(rows), sources, block)
                out[rows] += block @ weights[columns]
        return out

    def product_time(self, rows: int, columns: int) -> float:
        """About how many nanoseconds a product of that size takes."""
        return rows * columns * self.cost
