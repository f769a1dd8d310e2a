"""Choosing the fastest tile that is accurate enough, from a sample of the rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from daskkernel.kernels.builtin import GemmTile, SparseTile, inner_product_form
from daskkernel.kernels.definition import Kernel
from daskkernel.kernels.given import CallableTile
from daskkernel.kernels.merging import MergingTile
from daskkernel.kernels.packing import Centre, Scaling, pack_sparse
from daskkernel.kernels.spatial import DifferenceTile
from daskkernel.kernels.tile import Tile

# Nanoseconds for a float32 entry on one AVX-512 core; only their ratios matter.
_LINK_COST = 0.09
_FUSED_COST, _FUSED_COST_PAST_L1 = 0.0095, 0.024  # for a feature
_GEMM_COST, _GEMM_PASSES = 0.0085, 0.25
_MERGE_COST = 0.5  # for a non-zero entry, if a good share of the pairs are near
_FLOAT64_COST = 2.4
_L1_FEATURES = 64  # a wider panel leaves the L1 cache
_WIDEST_DENSE = 50_000  # sparse rows with more columns are never made dense
_NARROW_SHARE = 0.5  # of pairs beyond the cutoff, from which blocks are worth skipping


@dataclass(frozen=True, eq=False)
class Outline:
    """What planning needs to know about all the rows."""

    size: int
    sample: Any
    low: Any  # each column's least value, or one number for all columns of sparse rows
    high: Any


def _centre(kernel: Kernel, sample: Any) -> Centre:
    """For a stationary kernel, each column's median: near the rows, and often equal to most."""
    if not kernel.stationary:
        return Centre.at(np.zeros(0) if kernel.mean is None else kernel.mean)
    middle = (sample.shape[0] - 1) // 2
    if not sp.issparse(sample):
        return Centre.at(np.partition(sample, middle, axis=0)[middle])
    columns, filled = np.unique(sample.indices, return_counts=True)
    columns = columns[filled > 0.9 * sample.shape[0]]
    entries = sample.tocoo()
    kept = np.isin(entries.col, columns)
    full = np.zeros((sample.shape[0], len(columns)))
    full[entries.row[kept], np.searchsorted(columns, entries.col[kept])] = entries.data[kept]
    return Centre(columns, np.partition(full, middle, axis=0)[middle])


def _sizes(kernel: Kernel, outline: Outline, centre: Centre) -> tuple[float, float, float]:
    """Non-zeros in a point, and the typical and the largest size of the link's argument."""
    factor, offset = inner_product_form(kernel)
    scaling = Scaling(factor, kernel.scale)
    power = 1 if kernel.function == "laplacian" else 2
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
    return (
        len(points.values) / len(points.offsets),
        min(typical, largest) + constant,
        largest + constant,
    )


def _roundoffs(kernel: Kernel, argument: float, by_differences: bool) -> float:
    """The error of an entry, in units of the dtype's rounding error."""
    if by_differences:
        return 2 + (math.sqrt(argument) if kernel.function == "rbf" else argument)
    if kernel.function != "poly":
        return 2 + argument
    with np.errstate(over="ignore"):
        return float((1 + kernel.degree) * np.float64(argument) ** kernel.degree)


def _is_narrow(kernel: Kernel, outline: Outline) -> bool:
    if outline.size < 4096 or sp.issparse(outline.sample):
        return False
    scale = 1.0 if kernel.scale is None else kernel.scale
    gaps = (
        np.abs(outline.sample - np.roll(outline.sample, len(outline.sample) // 2, axis=0)) / scale
    )
    exponents = kernel.gamma * (gaps**2 if kernel.function == "rbf" else gaps).sum(axis=1)
    return bool(np.mean(exponents > 21) > _NARROW_SHARE)


def candidate_tiles(kernel: Kernel, outline: Outline) -> list[Tile]:
    """Every tile that could evaluate ``kernel`` on such rows, fastest first."""
    features = outline.sample.shape[1]
    if callable(kernel.function):
        return [
            CallableTile.of(kernel, features, 12 * outline.sample.size / outline.sample.shape[0])
        ]
    centre = _centre(kernel, outline.sample)
    filled, typical, largest = _sizes(kernel, outline, centre)
    if not kernel.stationary and _roundoffs(kernel, largest, False) > 1e150:
        raise ValueError(
            f"The {kernel.function} kernel overflows on these rows. "
            "Scale the columns (standardize=True), or lower gamma or degree."
        )
    fused_cost = _FUSED_COST if features <= _L1_FEATURES else _FUSED_COST_PAST_L1
    layouts: list[tuple[Any, float, dict[str, Any]]] = []
    if features <= _WIDEST_DENSE or not sp.issparse(outline.sample):
        if kernel.stationary:
            narrow = {"narrow": _is_narrow(kernel, outline)}
            layouts.append((DifferenceTile, fused_cost * features, narrow))
        if kernel.function != "laplacian":
            passes = (
                0 if kernel.function == "linear" else _GEMM_PASSES
            )  # its products need no tiles
            layouts.append((GemmTile, passes + _GEMM_COST * features, {}))
    layouts.append((SparseTile, fused_cost * (1.2 * filled + 6), {}))
    if kernel.function == "rbf" and sp.issparse(outline.sample):
        layouts.append((MergingTile, _MERGE_COST * (filled + 2), {}))

    tiles: list[Tile] = []
    for layout, cost, extra in layouts:
        by_differences = layout in (DifferenceTile, MergingTile)
        roundoffs = [_roundoffs(kernel, x, by_differences) for x in (typical, largest)]
        precisions = (np.dtype(np.float32), 1), (np.dtype(np.float64), _FLOAT64_COST)
        for dtype, slowdown in precisions[layout is MergingTile :]:
            error, worst = (float(np.finfo(dtype).eps) / 2 * r for r in roundoffs)
            size = dtype.itemsize
            row_bytes = (
                (size + 4) * filled + 16
                if issubclass(layout, SparseTile)
                else size * (features + 1)
            )
            time = (_LINK_COST + cost) * slowdown
            tiles.append(
                layout(kernel, dtype, features, time, error, worst, row_bytes, centre, **extra)
            )
    return sorted(tiles, key=lambda tile: tile.cost)


def choose_tile(tiles: list[Tile], accuracy: float, dtype: Any = None) -> Tile:
    """The fastest tile whose typical entry is within ``accuracy``, or is as near as any comes."""
    allowed = [tile for tile in tiles if dtype is None or tile.dtype == dtype] or tiles
    accuracy = max(accuracy, min(tile.error for tile in allowed))
    return next(tile for tile in allowed if not tile.error > accuracy)
