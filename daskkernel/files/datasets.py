"""Any supported files as a model's input: whole for fitting, and block by block for predicting."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from daskkernel.files import cells, libsvm
from daskkernel.files.arff_table import ArffTable
from daskkernel.files.coding import Coder
from daskkernel.files.columns import Reading, infer_schema, is_quantity, listing, require_one_role
from daskkernel.files.converted import ConvertedTable, is_converted
from daskkernel.files.csv_table import CsvTable
from daskkernel.files.paths import kind_of
from daskkernel.files.schema import Schema, numeric_labels, require_classes
from daskkernel.files.tables import BATCH_VALUES, ArrayTable, ParquetTable, Table
from daskkernel.io.job import Job
from daskkernel.native.threads import slices
from daskkernel.native.types import Floats, Labels, Matrix
from daskkernel.runtime.executor import Block, Deferred, value
from daskkernel.runtime.graphs import lazy_array, unique_name

_HELD_SHARE = 0.12  # of the room in this process; the fit makes its own copy
_LEAST_USUAL = 10  # rows in the median class, beside which one of a single row is suspect
_GAP = -1e308  # stands for NaN on disk, where NaN means a missing chunk


def open_table(path: Path, reading: Reading) -> Table:
    if is_sparse(path):
        raise ValueError(
            f"{path} holds LIBSVM rows, but the model or the other files have named columns. Use one kind."
        )
    match kind_of(path):
        case "csv":
            return CsvTable(path, reading)
        case "arff":
            return ArffTable(path, reading)
        case "parquet":
            return ParquetTable(path)
    return ConvertedTable(path) if is_converted(path) else ArrayTable(path)


def _sparse_store(path: Path) -> Any:
    return table if is_converted(path) and (table := ConvertedTable(path)).schema.libsvm else None


def is_sparse(path: Path) -> bool:
    return kind_of(path) == "libsvm" or _sparse_store(path) is not None


def require_options_apply(paths: list[Path], target: str | None, reading: Reading) -> None:
    """Refuse an option that these kinds of file have no use for."""
    kinds = set(map(kind_of, paths))
    idle = ["header"] * ("csv" not in kinds) + ["encoding"] * kinds.isdisjoint({"csv", "arff"})
    where = "applies only to CSV"
    if is_sparse(paths[0]):
        idle += ["ignore", "categorical", "keep", "not_missing", "missing", "decimal_comma"]
        where = "does not apply to LIBSVM rows"
        if target is not None:
            raise ValueError(f"--target {where}, which begin with their label. Leave it out.")
    for name in idle:
        if getattr(reading, name) != getattr(Reading(), name):
            raise ValueError(f"--{name.replace('_', '-')} {where}. Leave it out.")


def _mention_lone(labels: list[str], counts: np.ndarray, reading: Reading) -> None:
    if counts.min() == 1 and np.median(counts) >= _LEAST_USUAL:
        lone = labels[counts.argmin()][:40]
        reading.say(f"Warning: the class {lone!r} has only one row. It may be a stray label.")


class Dataset(NamedTuple):
    coded: da.Array
    targets: Any  # numbers, or places among ``labels``
    labels: list[str] | None
    schema: Schema

    @property
    def X(self) -> da.Array:
        if self.schema.libsvm:
            return self.coded
        chunks = self.coded.chunks[0], (self.schema.features,)
        name, meta = unique_name("encode"), np.zeros((0, 0))
        return self.coded.map_blocks(self.schema.expand, chunks=chunks, name=name, meta=meta)

    def split(self, train: np.ndarray) -> tuple[da.Array, da.Array]:
        """The rows of a mask and the others, encoded with the means and categories of the first."""
        schema, parts = self.schema, (self.coded[train], self.coded[~train])
        if schema.libsvm:
            return parts
        if schema.fills:
            means = da.nansum(parts[0], axis=0) / da.maximum((~da.isnan(parts[0])).sum(axis=0), 1)
            schema = replace(schema, means=means.compute().tolist())
        known, others = (self._replace(coded=part, schema=schema).X for part in parts)
        if not schema.categories:
            return known, others
        widths = [len(schema.categories.get(name, "1")) for name in schema.names]
        numeric = np.repeat([name not in schema.categories for name in schema.names], widths)
        seen = np.flatnonzero(numeric | known.any(axis=0).compute())
        return known[:, seen], others[:, seen]

    def classes(self, reading: Reading) -> np.ndarray:
        """The labels of a classification, whose spellings then go into the schema."""
        if self.labels is None:
            values, name = self.targets, "label"
        else:
            used = np.flatnonzero(np.bincount(codes := self.targets.astype(np.intp)))
            places = used.searchsorted(codes)
            texts = [self.labels[k] for k in used]
            name = repr(self.schema.target)
            # Such gaps filled the first batch.
            if gaps := cells.gaps_among_numbers(texts, reading.not_missing):
                raise ValueError(
                    f"The target {name} begins with {gaps[0]!r}, and then has numbers. Remove those rows."
                )
            _mention_lone(texts, np.bincount(places), reading)
            if (numbers := numeric_labels(texts, reading.decimal_comma)) is None:
                require_classes(name, len(texts), len(places), False)
                return np.array(texts, object)[places]
            self.schema.spellings = dict(zip(numbers[::-1].tolist(), texts[::-1], strict=True))
            for number, text in zip(numbers.tolist(), texts, strict=True):
                if (first := self.schema.spellings[number]) != text:
                    reading.say(
                        f"Labels that are equal as numbers, such as {first!r} and {text!r}, are one class."
                    )
                    break
            values = numbers[places]
        require_classes(name, len(np.unique(values)), len(values), bool((values % 1).any()))
        return values.astype(np.int64)


def _sparse_dataset(paths: list[Path]) -> Dataset:
    if len(paths) == 1 and (table := _sparse_store(paths[0])):
        readers = [(table.store / f"rows-{k}").load for k in range(len(table.sizes))]
        X = libsvm.lazy_csr("read-rows", readers, table.sizes, table.schema.libsvm[1])
        return Dataset(X, (table.store / "y").load(), None, table.schema)
    if any(path.is_dir() for path in paths):
        raise ValueError("Converted LIBSVM rows cannot be joined. Convert all the text together.")
    found = libsvm.scan(paths)
    remedy = "Give the rows' features, or fit in Python with kernel='precomputed'."
    libsvm.refuse_precomputed(found, remedy)
    spellings = {float(text): text for text in reversed(found.spellings)}
    kept = spellings if len(spellings) < libsvm.MOST_SPELLINGS else {}
    schema = Schema(spellings=kept, libsvm=(*found.numbering,))
    X = libsvm.lazy_matrix(found, found.numbering)
    return Dataset(X, np.concatenate(found.labels), None, schema)


def _restored(block: Block[Floats]) -> np.ndarray:
    values = value(block)
    return np.where(values == _GAP, np.nan, values) if isinstance(block, Deferred) else values


def _learner(
    tables: Iterator[Table], target: str | None, kind: str | None, reading: Reading
) -> tuple[Table, Coder]:
    """The first table that has rows, and a coder for its columns."""
    for table in tables:
        if (first := next(table.batches(), None)) is not None:
            break
    else:
        raise ValueError(f"{table.path} has no rows.")
    require_one_role(table, target, reading)
    if isinstance(table, ConvertedTable):
        target = table.schema.target if target is None else target
        reading = replace(reading, categorical=(*reading.categorical, *table.schema.categories))
    if target is None and kind is not None and (target := table.default_target):
        reading.say(f"The target is the last attribute, {target!r}.")
    if target is None and kind is not None:
        raise ValueError(
            f"Say which column of {table.path} to predict, with --target. {listing(table)}"
        )
    schema = infer_schema(table, first, target, reading)
    if isinstance(table, ConvertedTable):
        schema.times = [name for name in table.schema.times if name in schema.names]
    if kind == "text":  # kept as it is written, unless it is plainly a quantity
        kind = "numbers" if is_quantity(first, str(schema.target)) else "labels"
    return table, Coder(schema, reading, kind, learning=True)


def _mention_partitions(paths: list[Path], reading: Reading) -> None:
    shared = set.intersection(*(set(path.parent.parts) for path in paths))
    for folder in paths[0].parent.parts:
        if "=" in folder and folder not in shared:
            reading.say(f"Warning: values in folder names, such as {folder}, are not read.")


def read_dataset(
    paths: list[Path], target: str | None, kind: str | None, reading: Reading, job: Job
) -> Dataset:
    """One pass. ``kind`` is that of the target, as for ``Coder``. Rows beyond the budget go to Zarr."""
    require_options_apply(paths, target, reading)
    if is_sparse(paths[0]):
        return _sparse_dataset(paths)
    _mention_partitions(paths, reading)
    tables = (open_table(path, reading) for path in paths)
    first, coder = _learner(tables, target, kind, reading)
    blocks: list[Block[Floats]] = []
    sizes, targets = [], []
    workers_read_the_store = job.executor.remote and job.workspace.store is not None
    room = 0 if workers_read_the_store else _HELD_SHARE * job.budget.client_room
    mentioned = set(first.names)
    for table in chain([first], tables):
        known = mentioned.union(table.indexes)
        if more := [name for name in table.names if name not in known]:
            reading.say(
                f"Ignoring {', '.join(map(repr, more))} of {table.path}, as {first.path} has no such column."
            )
            mentioned.update(more)
        for rows, values, _ in coder(table):
            room -= rows.nbytes
            sizes.append(len(rows))
            targets.append(values)
            if room > 0:
                blocks.append(rows)
            else:
                name = f"file-{len(blocks)}"
                blocks.append(job.workspace.spill().put(name, np.nan_to_num(rows, nan=_GAP)))
    pa.default_memory_pool().release_unused()
    if not blocks:
        raise ValueError(f"{paths[0]} has no usable rows.")
    coder.mention_look_alikes()
    coder.mention_dropped()
    name = unique_name("read-rows")
    tasks = {(name, k, 0): (partial(_restored, block),) for k, block in enumerate(blocks)}
    chunks = tuple(sizes), (len(coder.schema.names),)
    coded = lazy_array(name, tasks, chunks, np.float64, job.workspace)
    y = np.concatenate(targets) if kind else None
    return Dataset(coded, y, list(coder.labels) or None, coder.schema)


def _sparse_blocks(
    paths: list[Path], numbering: libsvm.Numbering, reading: Reading
) -> Iterator[tuple[sp.csr_matrix, Floats]]:
    beyond = False
    for path in paths:
        if not is_sparse(path):
            raise ValueError(
                f"The model was fitted on LIBSVM rows, and {path} is not LIBSVM text. Use one kind."
            )
        for parsed in _parsed_blocks(path):
            beyond |= parsed.indices.max(initial=0) >= numbering.base + numbering.features
            yield numbering.matrix(parsed), parsed.labels
    if beyond:
        reading.say(
            f"Ignored the features beyond the {numbering.features:,} that the model was fitted on."
        )


def _parsed_blocks(path: Path) -> Iterator[libsvm.Parsed]:
    if (table := _sparse_store(path)) is None:
        yield from (piece.parsed(text) for piece, text in libsvm.pieces([path]))
        return
    for k, labels in enumerate(np.split((table.store / "y").load(), np.cumsum(table.sizes)[:-1])):
        rows = (table.store / f"rows-{k}").load()
        indices = rows.indices + table.schema.libsvm[0]
        yield libsvm.Parsed(labels, rows.data, indices, rows.indptr, None)


class Rows(NamedTuple):
    X: Matrix
    y: Labels | None  # as numbers or as text
    carried: dict[str, np.ndarray]

    def take(self, part: slice) -> "Rows":
        carried = {name: column[part] for name, column in self.carried.items()}
        return Rows(self.X[part], None if self.y is None else self.y[part], carried)


def stream(
    paths: list[Path], schema: Schema, kind: str | None, reading: Reading, carried: Sequence[str]
) -> Iterator[Rows]:
    """Blocks of a fitted model's features, with the targets if there is a ``kind`` of them."""
    if schema.libsvm:
        if carried:
            raise ValueError("--keep does not apply to LIBSVM rows. Leave it out.")
        blocks = _sparse_blocks(paths, libsvm.Numbering(*schema.libsvm), reading)
        yield from (Rows(X, y, {}) for X, y in blocks)
        return
    coder = Coder(schema, reading, kind, False, carried)
    for path in paths:
        for rows, values, through in coder(open_table(path, reading)):
            if kind == "labels":
                values = np.array(list(coder.labels), object)[values.astype(np.intp)]
            coded = Rows(rows, values if kind else None, through)
            for part in map(coded.take, slices(len(rows), 1 + BATCH_VALUES // schema.features)):
                yield part._replace(X=schema.expand(part.X))
    coder.mention_dropped()
