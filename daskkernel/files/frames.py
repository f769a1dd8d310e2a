"""Frames of pandas, Polars, Arrow and Dask as tables, so that they are encoded as files are."""

import re
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import dask
import numpy as np
import pandas as pd
import pyarrow as pa

from daskkernel.files.coding import Coder
from daskkernel.files.columns import Reading, infer_schema, require_one_role
from daskkernel.files.schema import MOST_CATEGORIES, Schema
from daskkernel.files.tables import Batch, Table, plain
from daskkernel.io.rows import Rows, is_lazy
from daskkernel.native.types import Floats, Indices

Frame: TypeAlias = Any  # of any of the four libraries
_SCHEMA_ROWS = 50_000
_IN_PYTHON = {r"--missing fill": "missing='fill'", r"--([a-z]+)\b(?!-)": r"\1="}


@dataclass(frozen=True, eq=False)
class SizedFrame:
    """A Dask frame whose partitions' lengths are known, so that cross-validation can index it."""

    frame: Frame
    sizes: list[int]

    @classmethod
    def of(cls, frame: Frame) -> "SizedFrame":
        return cls(frame, frame.map_partitions(len).compute().tolist())

    @property
    def shape(self) -> tuple[int, int]:
        return sum(self.sizes), len(self.frame.columns)

    def __getitem__(self, key: Indices | tuple[Indices, object]) -> "SizedFrame":
        """The rows at increasing positions."""
        rows, starts = key[0] if isinstance(key, tuple) else key, np.cumsum([0, *self.sizes])
        parts = np.split(rows, rows.searchsorted(starts[1:-1]))
        places = [part - start for part, start in zip(parts, starts, strict=False)]
        taken = self.frame.map_partitions(_taken, _Places(places), meta=self.frame._meta)
        return SizedFrame(taken, list(map(len, places)))


@dataclass(frozen=True, eq=False)
class _Places:
    of_each: list[Indices]


def _taken(part: pd.DataFrame, places: _Places, partition_info: dict[str, int]) -> pd.DataFrame:
    return part.iloc[places.of_each[partition_info["number"]]]


def _arrow(column: pd.Series) -> pa.Array:
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # numbers and text are mixed
        array = pa.array(column.astype("string"), from_pandas=True)
    return plain(array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array)


class FrameTable(Table):
    path = "X"

    def __init__(self, frame: Frame, wanted: Collection[str] | None = None) -> None:
        frame = frame.to_pandas() if hasattr(frame, "to_pandas") else frame
        self._frame = frame if isinstance(frame, pd.DataFrame) else pd.DataFrame(frame)
        self.names = list(map(str, self._frame.columns))
        self._wanted = None if wanted is None else {name.casefold() for name in wanted}
        declared = (isinstance(kind, pd.CategoricalDtype) for kind in self._frame.dtypes)
        self.categorical = [name for name, own in zip(self.names, declared, strict=True) if own]

    def batches(self, numeric: Collection[str] = ()) -> Iterator[Batch]:
        columns = {
            name: _arrow(self._frame.iloc[:, k])
            for k, name in enumerate(self.names)
            if self._wanted is None or name.casefold() in self._wanted
        }
        if len(self._frame):
            yield Batch(columns, self.path, 0)


def in_python(message: str) -> str:
    """With the parameters of ``TableEncoder`` in place of the command line's options."""
    for option, parameter in _IN_PYTHON.items():
        message = re.sub(option, parameter, message)
    return message


@contextmanager
def _worded_for_python() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(in_python(str(error))) from None


def _learnt(part: Frame, schema: Schema, reading: Reading) -> tuple[Schema, Floats]:
    """With the categories and means of these rows, and how many values each mean is of."""
    coder = Coder(schema := deepcopy(schema), reading, None, learning=True)
    with _worded_for_python():
        list(coder(FrameTable(part, schema.names)))
    return schema, coder.counts


def learn(frame: Frame, reading: Reading) -> Schema:
    """A Dask frame is read on its workers. Its first rows decide what each column holds."""
    frame = frame.frame if isinstance(frame, SizedFrame) else frame
    parts = frame.to_delayed() if is_lazy(frame) else [frame]
    heads = (part.head(_SCHEMA_ROWS).compute() if is_lazy(frame) else part for part in parts)
    if (head := next((head for head in heads if len(head)), None)) is None:
        raise ValueError("X has no rows (0 samples); at least one is needed.")
    with _worded_for_python():
        require_one_role(table := FrameTable(head), None, reading)
        schema = infer_schema(table, next(table.batches()), None, reading)
    quiet = replace(reading, say=len)  # type: ignore[arg-type]
    learnt = partial(_learnt, schema=schema, reading=quiet)
    found = dask.compute(*map(dask.delayed(learnt), parts)) if is_lazy(frame) else [learnt(frame)]
    counts = np.array([count for _, count in found])
    sums = sum(count * own.means for own, count in found if count.any())
    schema.means = (sums / np.maximum(counts.sum(axis=0), 1)).tolist()
    for name in schema.categories:
        schema.categories[name] = sorted({v for own, _ in found for v in own.categories[name]})
        if len(schema.categories[name]) > MOST_CATEGORIES:
            raise ValueError(
                f"Column {name!r} is text with over {MOST_CATEGORIES} distinct values. "
                "That is too many to encode: pass ignore= for it, or make it numbers."
            )
    return schema


def _encoded(part: Frame, schema: Schema, say: Callable[[str], None]) -> Floats:
    reading = Reading(missing="fill" if schema.fills else "error", say=say)
    with _worded_for_python():
        blocks = list(Coder(schema, reading, None, False)(FrameTable(part, schema.names)))
    return schema.expand(blocks[0].rows) if blocks else np.zeros((0, schema.features))


def encoded(frame: Frame, schema: Schema, say: Callable[[str], None]) -> Rows:
    """A Dask array for a Dask frame."""
    sizes = frame.sizes if isinstance(frame, SizedFrame) else None
    if not is_lazy(frame := frame if sizes is None else frame.frame):
        return _encoded(frame, schema, say)
    import dask.array as da

    encode, parts = dask.delayed(partial(_encoded, schema=schema, say=say)), frame.to_delayed()
    shapes = [(size, schema.features) for size in sizes or (np.nan,) * len(parts)]
    pairs = zip(map(encode, parts), shapes, strict=True)
    return da.concatenate([da.from_delayed(*pair, np.float64) for pair in pairs])


def warn(message: str) -> None:
    warnings.warn(in_python(message), UserWarning, stacklevel=2)


def encoded_if_raw(frame: Frame, described: dict[str, Any], features: int) -> Rows:
    """For a model that has a schema, and takes both the raw frame and the encoded one."""
    schema = Schema(**described)
    names = [str(name) for name in getattr(frame, "column_names", None) or frame.columns]
    known = {name.casefold() for name in schema.names}
    shared = known.intersection(map(str.casefold, names))
    done = names == schema.feature_names != schema.names or (not shared and len(names) == features)
    if schema.libsvm or done or (schema.width is not None and shared != known):
        return frame.values if hasattr(frame, "values") else np.asarray(frame)
    return encoded(frame, schema, warn)
