"""A few coordinates of each row, in which no distance is longer than the true one.

They are some of the columns, or an orthonormal projection, clipped to a window and rounded to small
integers, called levels. A point's place is its levels and a key. The key is the arithmetic code of
the levels' bits, those that part rows furthest first. So sorting by it makes runs of points compact,
and a category takes only the bits of its entropy, however many one-hot columns spell it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from daskkernel.kernels.packing import Scaling
from daskkernel.native.arrays import densified
from daskkernel.native.jit import compiled
from daskkernel.native.simd import SHORT_BYTES
from daskkernel.native.threads import slices
from daskkernel.native.types import Floats, Indices, Matrix

_KEY_BYTES = 4
_MOST_AXES, _FINE_AXES = 60, 14  # with 8 bits each in a cache line, and with 16 in half of one
_PROJECTED_COLUMNS = 1024  # a projection travels with its tile
_MOST_CUTS = 128
_LARGEST = 1e12  # of a scaled value, so that its rounding error is far under the cutoff
_NARROW_SHARE = 0.5  # of pairs within the cutoff, under which blocks are worth skipping
_SAMPLE_RUNS = 32


class Cuts(NamedTuple):
    """The bits of the levels that make up a key, in order."""

    axes: Indices
    bits: Indices
    chances: Floats  # that the bit is 0


@compiled
def _place(coordinates: Floats, low: Floats, steps: Floats, cuts: Cuts, out: Indices) -> Indices:
    """Write the rows' levels, and return their keys."""
    size, top = len(coordinates), np.iinfo(out.dtype).max
    levels = np.empty((len(low), size), np.int32)
    for k in range(len(low)):
        origin, factor = low[k], 1 / steps[k]
        for i in range(size):
            level = (coordinates[i, k] - origin) * factor + 0.5
            levels[k, i] = out[i, k] = int(min(level, top)) if level > 0 else 0
    starts, widths = np.zeros(size), np.full(size, 256.0**_KEY_BYTES - 1)
    for cut in range(len(cuts.axes)):
        along, mask, chance = levels[cuts.axes[cut]], 1 << cuts.bits[cut], cuts.chances[cut]
        for i in range(size):
            lower, upper = widths[i] * chance, along[i] & mask != 0
            starts[i] += lower if upper else 0.0
            widths[i] = widths[i] - lower if upper else lower
    return starts.astype(np.uint32)


def _only(rows: Matrix, columns: Indices) -> Matrix:
    """Some columns, in increasing order, at a cost that does not grow with the number of others."""
    if len(columns) == rows.shape[1]:
        return rows
    if isinstance(rows, np.ndarray):
        return rows.take(columns, axis=1)
    found = np.searchsorted(columns[:-1], rows.indices)
    kept = np.flatnonzero(columns[found] == rows.indices)
    parts = rows.data[kept], found[kept], np.searchsorted(kept, rows.indptr)
    return sp.csr_matrix(parts, shape=(rows.shape[0], len(columns)))


def _coordinates(rows: Matrix, columns: Indices, axes: Floats) -> Floats:
    some = _only(rows, columns)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.ascontiguousarray(some @ axes if axes.ndim == 2 else densified(some) * axes)


@dataclass(frozen=True, eq=False)
class Sketch:
    columns: Indices
    axes: Floats  # a factor for each of the columns, or a matrix that projects them
    low: Floats  # each coordinate at level 0
    steps: Floats  # and from one level to the next
    cuts: Cuts
    pair_share: float = 1.0  # of the sample's pairs, those that it leaves within the cutoff
    run_share: float = 1.0  # the same between a row and the box of one of _SAMPLE_RUNS runs

    @property
    def row_bytes(self) -> int:
        used = len(self.low) * _level_type(len(self.low)).itemsize + _KEY_BYTES
        return used + -used % SHORT_BYTES

    def levels(self, places: Indices) -> Indices:
        """The columns past the last axis mean nothing."""
        return places.view(_level_type(len(self.low)))

    def keys(self, places: Indices) -> Indices:
        return places.view(np.uint32)[:, -1]

    def places(self, rows: Matrix) -> Indices:
        places = np.zeros((rows.shape[0], self.row_bytes), np.uint8)
        for part in slices(len(places), 256 + 32_768 // len(self.low)):
            coordinates = _coordinates(rows[part], self.columns, self.axes)
            levels = self.levels(places[part])
            self.keys(places)[part] = _place(coordinates, self.low, self.steps, self.cuts, levels)
        return places

    def share(self, runs: float) -> float:
        """Of a product's entries, those expected to be computed if its rows make that many runs."""
        excess = (self.run_share - self.pair_share) * (_SAMPLE_RUNS / max(runs, 1)) ** 0.3
        return min(1.0, self.pair_share + excess)


def _level_type(axes: int) -> np.dtype:
    return np.dtype(np.uint16 if axes <= _FINE_AXES else np.uint8)


def _cuts(levels: Indices, steps: Floats) -> Cuts:
    """A top bit parts rows by the gap between its sides' means, a lower one by at most its value."""
    depth = 8 * levels.itemsize
    bits = np.arange(depth)[::-1]
    ones = (levels[:, None, :] >> bits[:, None] & 1).astype(bool)
    upper = ones[:, 0]
    below = (levels * ~upper).sum(axis=0) / ((~upper).sum(axis=0) + 1e-9)
    above = ((levels * upper).sum(axis=0) + 1e-9 * (2**depth - 1)) / (upper.sum(axis=0) + 1e-9)
    spread = 4 * np.abs(levels - np.where(upper, above, below)).mean(axis=0)
    chances = (len(levels) + 1 - ones.sum(axis=0)) / (len(levels) + 2)
    gaps = np.minimum(2.0 ** bits[:, None], np.minimum(spread, (above - below) / 2))
    gaps[0] = (above - below) * (1 + chances[0] * (1 - chances[0]) / 100)  # even cuts win a tie
    order = np.argsort(-(gaps * steps).ravel(), kind="stable")[:_MOST_CUTS]
    order = order[gaps.ravel()[order] >= 0.5]
    chosen = chances.ravel()[order]
    kept = np.cumsum(-np.log2(np.maximum(chosen, 1 - chosen))) < 8 * _KEY_BYTES
    planes, axes = np.divmod(order[kept], len(steps))
    return Cuts(axes, bits[planes], chosen[kept])


def _fitted(
    sample: Matrix, columns: Indices, axes: Floats, ends: Floats, power: int, cutoff: float
) -> Sketch:
    """Its window leaves outliers out, but reaches far enough to part them from the other rows."""
    coordinates = _coordinates(sample, columns, axes)
    size, width = coordinates.shape
    margin = (2.5 * cutoff) ** (1 / power)
    low, high = np.sort(coordinates, axis=0)[[size // 100, -1 - size // 100]]
    low, high = np.maximum(low - margin, ends[0]), np.minimum(high + margin, ends[1])
    steps = np.clip((high - low) / np.iinfo(_level_type(width)).max, 1e-6, 1e6)
    sketch = Sketch(columns, axes, low, steps, Cuts(np.arange(0), np.arange(0), np.zeros(0)))
    levels = sketch.levels(sketch.places(sample))[:, :width]
    sketch = replace(sketch, cuts=_cuts(levels, steps))
    points = levels[np.argsort(sketch.keys(sketch.places(sample)), kind="stable")] * steps

    def share(starts: Indices, stride: int) -> float:
        lows, highs = (f.reduceat(points, starts)[::stride, None] for f in (np.minimum, np.maximum))
        gaps = np.maximum(np.maximum(lows - points, points - highs) - steps, 0)
        return float(np.mean((gaps**power).sum(axis=2) <= cutoff))

    step = -(-size // _SAMPLE_RUNS)
    pairs, runs = share(np.arange(size), step), share(np.arange(0, size, step), 1)
    return replace(sketch, pair_share=min(pairs, runs), run_share=runs)


def sketch_of(
    sample: Matrix, ends: Floats, scaling: Scaling, power: int, cutoff: float
) -> Sketch | None:
    """The better of two, if it puts most pairs' sums of ``|gap|^power`` beyond the cutoff.

    ``ends`` holds the least and the greatest value of each column, or of them all.
    """
    size, features = sample.shape
    whole = isinstance(sample, np.ndarray) or features <= _MOST_AXES
    used = np.arange(features) if whole else np.union1d(sample.indices, [0])  # type: ignore[union-attr]
    factors = scaling.at(used) * np.ones(len(used))
    rows = _only(sample, used)
    with np.errstate(over="ignore", invalid="ignore"):
        rows = rows * factors if isinstance(rows, np.ndarray) else rows @ sp.diags_array(factors)
        gaps = abs(rows - rows[np.arange(size) - size // 2])
        gaps = gaps**power if isinstance(gaps, np.ndarray) else gaps.power(power)
        if np.mean(gaps.sum(axis=1) <= cutoff) >= _NARROW_SHARE or not abs(rows).max() < _LARGEST:
            return None
        ends = (ends[:, used] if ends.ndim == 2 else ends[:, None]) * factors
    widest = np.argsort(-np.ravel(gaps.sum(axis=0)), kind="stable")
    some = np.sort(widest[:_MOST_AXES])
    best = _fitted(sample, used[some], factors[some], ends[:, some], power, cutoff)
    if power == 2 and len(used) > _FINE_AXES and np.abs(ends).max() < _LARGEST:
        some = np.sort(widest[:_PROJECTED_COLUMNS])
        centred = densified(_only(rows, some))
        directions = np.linalg.svd(centred - centred.mean(axis=0), full_matrices=False).Vh
        axes = np.ascontiguousarray((directions[:_MOST_AXES] * factors[some]).T)
        projected = _fitted(sample, used[some], axes, np.array([-np.inf, np.inf]), power, cutoff)
        usual = 8 * _SAMPLE_RUNS
        best = projected if projected.share(usual) < 0.8 * best.share(usual) else best
    return best if best.pair_share < _NARROW_SHARE else None
