"""Choosing the fastest tile that is accurate enough, from a sample of the rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from daskkernel.kernels.builtin import BuiltinTile, GemmTile, SparseTile
from daskkernel.kernels.definition import Kernel
from daskkernel.kernels.families import Metric, Named, Stationary
from daskkernel.kernels.given import CallableTile
from daskkernel.kernels.merging import MergingTile
from daskkernel.kernels.packing import Centre, Scaling, pack_sparse
from daskkernel.kernels.sketch import Sketch, sketch_of
from daskkernel.kernels.spatial import DifferenceTile
from daskkernel.kernels.tile import Tile
from daskkernel.native import costs
from daskkernel.native.types import Matrix

_WIDEST_DENSE = 50_000  # sparse rows with more columns are never made dense


@dataclass(frozen=True, eq=False)
class Outline:
    """What planning needs to know about all the rows."""

    size: int
    sample: Matrix
    low: Any  # each column's least value, or one number for all columns of sparse rows
    high: Any


def _centre(kernel: Kernel, sample: Matrix) -> Centre:
    """For a stationary kernel, each column's median: near the rows, and often equal to most."""
    if not kernel.stationary:
        return Centre.at(np.zeros(0) if kernel.mean is None else kernel.mean)
    middle = (sample.shape[0] - 1) // 2
    if isinstance(sample, np.ndarray):
        return Centre.at(np.partition(sample, middle, axis=0)[middle])
    columns, filled = np.unique(sample.indices, return_counts=True)
    columns = columns[filled > 0.9 * sample.shape[0]]
    entries = sample.tocoo()
    kept = np.isin(entries.col, columns)
    full = np.zeros((sample.shape[0], len(columns)))
    full[entries.row[kept], np.searchsorted(columns, entries.col[kept])] = entries.data[kept]
    return Centre(columns, np.partition(full, middle, axis=0)[middle])


def _sizes(kernel: Kernel, family: Named, outline: Outline, centre: Centre) -> tuple[float, ...]:
    """Non-zeros in a point, and the typical and the largest size of the link's argument."""
    factor, offset = family.form()
    scaling = Scaling(factor, kernel.scale)
    power = 1 if family.metric is Metric.MANHATTAN else 2
    measure = offset._replace(constant=0.0, square=power - 1.0, absolute=2.0 - power)
    points = pack_sparse(outline.sample, centre, scaling, measure, np.float64)
    by_column = np.ndim(outline.low) > 0
    origin = centre.dense(len(outline.low)) if by_column else 0.0
    least_scale = 1.0 if kernel.scale is None else kernel.scale.min()
    factors = scaling.at(slice(None)) if by_column else factor / least_scale
    with np.errstate(over="ignore"):
        reach = np.max(np.maximum(outline.high - origin, origin - outline.low) * factors) ** power
        typical = math.sqrt(np.mean(points.offsets**2) + 4 * reach**2 / outline.size)
        largest = points.offsets.max() + reach
    constant = 2 * abs(offset.constant)
    filled = len(points.values) / len(points.offsets)
    return filled, min(typical, largest) + constant, largest + constant


def _sketch(kernel: Kernel, family: Named, outline: Outline) -> Sketch | None:
    if not isinstance(family, Stationary) or outline.size < costs.WORTH_SKETCHING:
        return None
    power = 2 if family.metric is Metric.SQUARED else 1
    scaling = Scaling(family.form()[0] / math.sqrt(power), kernel.scale)
    ends = np.array([outline.low, outline.high], np.float64)
    return sketch_of(outline.sample, ends, scaling, power, family.link(30.0).cutoff)


def _layouts(
    kernel: Kernel, family: Named, outline: Outline, filled: float
) -> Iterator[tuple[type[BuiltinTile], float]]:
    """Each that suits the metric and the rows, with its cost before the link."""
    features, sparse = outline.sample.shape[1], sp.issparse(outline.sample)
    fused_cost = costs.FUSED if features <= costs.L1_FEATURES else costs.FUSED_PAST_L1
    if features <= _WIDEST_DENSE or not sparse:
        if isinstance(family, Stationary):
            yield DifferenceTile, fused_cost * features
        if family.metric is not Metric.MANHATTAN:
            passes = 0 if kernel.linear else costs.GEMM_PASSES  # its products need no tiles
            yield GemmTile, passes + costs.GEMM * features
    yield SparseTile, fused_cost * (1.2 * filled + 6)
    if family.metric is Metric.SQUARED and sparse:
        yield MergingTile, costs.MERGE * (filled + 2)


def candidate_tiles(kernel: Kernel, outline: Outline) -> list[Tile]:
    """Every tile that could evaluate ``kernel`` on such rows, fastest first."""
    (sampled, features), family = outline.sample.shape, kernel.family
    if not isinstance(family, Named):
        return [CallableTile.of(kernel, features, 12 * outline.sample.size / sampled)]
    centre = _centre(kernel, outline.sample)
    filled, typical, largest = _sizes(kernel, family, outline, centre)
    if not kernel.stationary and family.error(1.0, largest, False) > 1e150:
        raise ValueError(
            f"The {kernel.function} kernel overflows on these rows. "
            "Scale the columns (standardize=True), or lower gamma or degree."
        )
    tiles: list[Tile] = []
    sketch = _sketch(kernel, family, outline)
    precisions = (np.dtype(np.float32), 1), (np.dtype(np.float64), costs.FLOAT64)
    for layout, cost in _layouts(kernel, family, outline, filled):
        by_differences = layout in (DifferenceTile, MergingTile)
        sparse = issubclass(layout, SparseTile)
        for dtype, slowdown in precisions[layout is MergingTile :]:
            unit, size = float(np.finfo(dtype).eps) / 2, dtype.itemsize
            error, worst = (family.error(unit, x, by_differences) for x in (typical, largest))
            row_bytes = (size + 4) * filled + 16 if sparse else size * (features + 1)
            row_bytes += sketch.row_bytes if sketch else 0
            own = (costs.LINK + cost) * slowdown, error, worst, row_bytes
            tiles.append(layout(kernel, dtype, features, *own, centre, family, sketch))
    return sorted(tiles, key=lambda tile: tile.cost)


def choose_tile(
    tiles: list[Tile], accuracy: float, dtype: DTypeLike | None = None, bounded: bool = False
) -> Tile:
    """The fastest tile whose error is within ``accuracy``, or is as near as any comes.

    That is the error of a typical entry, or if ``bounded``, the bound on a product's.
    """
    allowed = [tile for tile in tiles if dtype is None or tile.dtype == dtype] or tiles
    error = attrgetter("product_error" if bounded else "error")
    accuracy = max(accuracy, min(map(error, allowed)))
    return next(tile for tile in allowed if not error(tile) > accuracy)
