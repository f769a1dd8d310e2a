"""A model's function as ONNX nodes: matrix products around the kernel's own formula."""

import math
from collections.abc import Callable
from itertools import pairwise
from types import FunctionType
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from daskkernel.export.graph import Value, in_runs
from daskkernel.kernels.families import FORMULAS, Metric, Named
from daskkernel.models.expansion import Expansion, Function, Zero
from daskkernel.models.features import FourierFunction, LinearFunction
from daskkernel.models.voting import PairExpansion
from daskkernel.native.arrays import densified
from daskkernel.native.sampling import spread_sample
from daskkernel.native.types import Floats

MOST_VALUES = 150_000_000  # in a graph, whose file holds 2 GB
_RUN_ENTRIES, _LEAST_RUN, _ROWS_PER_FEATURE = 1 << 19, 32, 0.5
_TRIAL_ROWS, _TRIAL_ERROR = 128, 2e-4  # of an output in float32, if that is to be used

Array = TypeVar("Array", Floats, Value)


def _formula(family: Named, x: Array) -> Array:
    """On a graph's value, or on an array."""

    def operation(kind: str, function: Callable[..., Floats]) -> Callable[..., Floats | Value]:
        return lambda x, *rest: x(kind, *rest) if isinstance(x, Value) else function(x, *rest)

    exp, link = operation("Exp", np.exp), family.link(math.inf)
    clip = operation("Clip", np.clip)
    operations = {
        "clip": clip,
        "decay": lambda x: exp(clip(x * math.log(2), -50.0, 0.0)),
        "exp2": lambda x: exp(x * math.log(2)),
        "power": lambda x, degree: math.prod([x] * (degree - 1), start=x) if degree else x * 0 + 1,
        "sqrt": operation("Sqrt", np.sqrt),
    }
    formula = FORMULAS[link.formula].py_func
    return FunctionType(formula.__code__, formula.__globals__ | operations)(x, link.degree)


class _Terms:
    """An expansion's rows, centred and scaled so that one product gives the formula's argument."""

    def __init__(self, function: Expansion) -> None:
        kernel, family = function.kernel, function.kernel.family
        assert isinstance(family, Named)
        if (values := math.prod(function.rows.shape) + function.weights.size) > MOST_VALUES:
            raise ValueError(
                f"In ONNX this model's rows are dense, and take {values:,} values; {MOST_VALUES:,} "
                "fit in a file. Use fewer columns, a linear model, or polish=False."
            )
        rows = densified(function.rows).astype(np.float64)
        self.origin = np.zeros(rows.shape[1]) if kernel.mean is None else kernel.mean
        self.origin = rows.mean(axis=0) if kernel.stationary else self.origin
        (factor, self.offset), self.family = family.form(), family
        self.factors = factor / (np.ones(rows.shape[1]) if kernel.scale is None else kernel.scale)
        self.points = (rows - self.origin) * self.factors
        own = self.offset.constant + self.offset.square * np.vecdot(self.points, self.points)
        self.right = np.vstack([self.points.T, np.ones(len(own)), own])
        self.sums, self.entry = self._precisions(function)

    def _precisions(self, function: Expansion) -> tuple[DTypeLike, DTypeLike]:
        """Of the products and of the formula: the fastest that pass a trial on its own rows."""
        single, double = np.float32, np.float64
        # Only a stationary kernel is bounded away from those rows.
        if not function.kernel.stationary or self.family.metric is Metric.MANHATTAN:
            return double, double
        rows = spread_sample(len(self.points), _TRIAL_ROWS)
        left = self.right[[*range(len(self.right) - 2), -1, -2]][:, rows].T

        def values(sums: DTypeLike, entry: DTypeLike) -> Floats:
            products = left.astype(sums) @ self.right.astype(sums)
            entries = _formula(self.family, products.astype(entry))
            return entries.astype(sums) @ function.weights.astype(sums)

        exact = values(double, double)
        allowed = _TRIAL_ERROR * min(1, np.abs(exact).max())
        tried = (single, single), (double, single)
        passed = (pair for pair in tried if np.abs(values(*pair) - exact).max() <= allowed)
        return next(passed, (double, double))

    def entries(self, rows: Value) -> Value:
        points = (rows - self.origin) * self.factors
        if self.family.metric is Metric.MANHATTAN:
            return _formula(self.family, 0 - (points.new_axis(1) - self.points)("Abs").sum())
        own = self.offset.constant + self.offset.square * (points * points).sum(keepdims=True)
        left = rows.graph.joined([points, own, own * 0 + 1]).astype(self.sums)
        return _formula(self.family, (left @ self.right).astype(self.entry)).astype(self.sums)


def _pair_sums(entries: Value, function: PairExpansion) -> Value:
    classes, spans = len(function.sizes), pairwise(np.cumsum([0, *function.sizes]).tolist())
    sums = [entries.columns(*span) @ function.weights[slice(*span)] for span in spans]
    (first, second), table = np.triu_indices(classes, 1), entries.graph.joined(sums)
    of_first = table.take(first * (classes - 1) + second - 1)
    return of_first + table.take(second * (classes - 1) + first)


def _expansion(function: Expansion, rows: Value, outputs: int) -> Value:
    terms, (size, features) = _Terms(function), function.rows.shape
    # A run of wide rows is longer, since each run reads all the model's rows.
    most = max(_RUN_ENTRIES // size, _LEAST_RUN, min(int(_ROWS_PER_FEATURE * features), 512))
    if terms.family.metric is Metric.MANHATTAN:
        most = max(1, _RUN_ENTRIES // (size * features))

    def values(run: Value) -> Value:
        entries = terms.entries(run)
        paired = isinstance(function, PairExpansion)
        return _pair_sums(entries, function) if paired else entries @ function.weights  # type: ignore[arg-type]

    return in_runs(rows, most, (features, outputs), values).astype(np.float64)


def _fourier(function: FourierFunction, rows: Value) -> Value:
    waves = function.feature_map
    weights = np.ones(waves.rank) if waves.weights is None else np.tile(waves.weights, 2)

    def values(run: Value) -> Value:
        turns = (run - waves.centre) @ (waves.frequencies / (2 * np.pi))
        angles = (turns - turns("Round")).astype(np.float32) * (2 * np.pi)
        features = run.graph.joined([angles("Cos"), angles("Sin")]).astype(np.float64)
        return features @ (np.sqrt(2 / waves.rank * weights)[:, None] * function.weights)

    widths = len(waves.centre), function.weights.shape[1]
    return in_runs(rows, 1 + _RUN_ENTRIES // waves.rank, widths, values)


def values_of(function: Function, rows: Value, outputs: int) -> Value:
    """Of shape (rows, outputs), in float64 like ``rows``."""
    match function:
        case LinearFunction():
            return (rows if function.origin is None else rows - function.origin) @ function.weights
        case FourierFunction():
            return _fourier(function, rows)
        case Expansion():
            return _expansion(function, rows, outputs)
        case Zero():
            return rows.columns(0, 1) * np.zeros(outputs)
    raise TypeError(function)
