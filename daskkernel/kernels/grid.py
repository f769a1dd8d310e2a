"""RBF products in linear time for up to three features, through a regular skeleton.

A Gaussian is the convolution of two narrower ones: ``exp(-(x - z)^2)`` is proportional to the
integral of ``g(x - u) g(u - z)`` with ``g(t) = exp(-2 t^2)``. The trapezoid rule with spacing ``h``
gives that integral to a relative ``2 exp(-pi^2 / 4 h^2)``, whatever ``x`` and ``z`` are. So weights
are spread onto a grid and read back from it, each point touching one window of cells. The window
and spacing put every entry within the rounding error of the points' dtype.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from daskkernel.kernels.ordering import bounding_boxes
from daskkernel.native import costs, simd
from daskkernel.native.jit import compiled, inlined
from daskkernel.native.threads import interruptible, slices
from daskkernel.native.types import Floats

MOST_FEATURES = 3
MOST_CELLS = 2_000_000
_UNINTERRUPTED_POINTS = 1 << 17


def _window(dtype: DTypeLike) -> int:
    """Cells along each axis; the error is about ``exp(-1.1 window)``."""
    return 4 * np.dtype(dtype).itemsize


def point_time(features: int, dtype: DTypeLike) -> float:
    """Nanoseconds to spread or to read one point."""
    return (
        costs.GRID_AXIS * _window(dtype) * features + costs.GRID_CELL * _window(dtype) ** features
    )


class Grid(NamedTuple):
    origin: np.ndarray  # (features,)
    shape: np.ndarray  # (3,), led by ones where there are fewer features
    spacing: float
    window: int

    @classmethod
    def around(cls, values: np.ndarray) -> "Grid":
        """Covers every point whose window overlaps the window of one of ``values``."""
        window = _window(values.dtype)
        spacing = math.sqrt(math.pi / (math.sqrt(2) * window * math.log(2)))
        low, high = bounding_boxes(values, len(values))[0].astype(np.float64)
        shape = np.ones(MOST_FEATURES, np.int64)
        shape[-len(low) :] = np.minimum((high - low) / spacing, MOST_CELLS) + 3 * window + 2
        return cls(low - 1.5 * window * spacing, shape, spacing, window)

    @property
    def cells(self) -> int:
        return math.prod(self.shape.tolist())

    def spread(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        field = np.zeros(self.cells)
        gain = 2 * self.spacing * math.sqrt(math.log(2) / math.pi)
        weights = weights * gain ** len(self.origin)
        for part in interruptible(slices(len(values), _UNINTERRUPTED_POINTS)):
            _exchange(self, field, values[part], weights[part], True)
        return field

    def read(self, field: np.ndarray, values: np.ndarray) -> np.ndarray:
        out = np.zeros(len(values))
        for part in interruptible(slices(len(values), _UNINTERRUPTED_POINTS)):
            _exchange(self, field, values[part], out[part], False)
        return out


@inlined
def _locate(grid: Grid, values: Floats, i: int, profiles: Floats) -> int:
    """Write ``g`` along each axis of a point's window; return its first cell, or -1 if outside."""
    zero = simd.zeros(profiles, 1)
    features = values.shape[1]
    cell = 0
    for k in range(features):
        axis = MOST_FEATURES - features + k
        position = (values[i, k] - grid.origin[k]) / grid.spacing
        corner = np.floor(position) - (grid.window // 2 - 1)
        if not 0 <= corner <= grid.shape[axis] - grid.window:
            return -1
        cell = cell * grid.shape[axis] + int(corner)
        for lane in range(0, grid.window, simd.width(zero)):
            distance = (simd.lane_numbers(zero) + (corner - position + lane)) * grid.spacing
            simd.store(profiles, axis * grid.window + lane, simd.exp2(distance * distance * -2.0))
    return cell


@compiled
def _exchange(grid: Grid, field: Floats, values: Floats, amounts: Floats, spreading: bool) -> None:
    """Add ``amounts`` to the field at the points, or else read them from it."""
    window, features = grid.window, values.shape[1]
    profiles = np.ones((MOST_FEATURES, window))
    zero = simd.zeros(profiles, 2)
    planes, lines = window if features > 2 else 1, window if features > 1 else 1
    line_stride, plane_stride = grid.shape[2], grid.shape[2] * grid.shape[1]
    for i in range(len(values)):
        first = _locate(grid, values, i, profiles)
        if first < 0:
            continue
        total = zero
        for lane in range(0, window, simd.width(zero)):
            along = simd.load(profiles, 2 * window + lane, zero)
            for plane in range(planes):
                at, across = first + plane * plane_stride + lane, along * profiles[0, plane]
                if spreading:
                    across = across * amounts[i]
                    for line in range(lines):
                        cell = at + line * line_stride
                        held = simd.load(field, cell, zero)
                        simd.store(field, cell, held + across * profiles[1, line])
                else:
                    partial = zero
                    for line in range(lines):
                        held = simd.load(field, at + line * line_stride, zero)
                        partial = partial + held * profiles[1, line]
                    total = total + partial * across
        if not spreading:
            amounts[i] = simd.total(total)
