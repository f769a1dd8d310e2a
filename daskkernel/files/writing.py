"""Writing columns of results: as lines, as CSV or as Parquet."""

import csv
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from daskkernel.files.cells import looks_numeric
from daskkernel.files.paths import named_kind, opened, plain_suffix
from daskkernel.io.atomic import replacing

Columns = dict[str, np.ndarray]


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that begins like a formula; after an apostrophe it is text."""
    formula = text.startswith(("=", "+", "-", "@", "\t", "\r")) and not looks_numeric(text)
    return f"'{text}" if formula else text


def _cells(column: np.ndarray, shown: Callable[[str], str]) -> list[str | float]:
    if column.dtype != object:
        return column.tolist()
    distinct = {text: shown(text) for text in set(column)}
    return [distinct[text] for text in column]


def _one_line(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]


def _write_text(blocks: Iterable[Columns], file: IO[str], table: bool, separator: str) -> None:
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    for number, block in enumerate(blocks):
        if not table:
            [column] = block.values()
            file.write("".join(f"{cell}\n" for cell in _cells(column, _one_line)))
            continue
        if number == 0:
            writer.writerow(map(_inert, block))
        writer.writerows(zip(*(_cells(column, _inert) for column in block.values()), strict=True))


def _write_parquet(blocks: Iterable[Columns], path: Path) -> None:
    with ExitStack() as stack:
        writer = None
        for table in map(pa.table, blocks):
            writer = writer or stack.enter_context(pq.ParquetWriter(path, table.schema))
            writer.write_table(table)


def write(blocks: Iterable[Columns], output: Path | None, several: bool) -> None:
    """One column is a value to a line, unless ``output`` is named as CSV or Parquet."""
    if output is None:
        return _write_text(blocks, sys.stdout, several, ",")
    kind = named_kind(output)
    if kind in ("npy", "arff"):
        raise ValueError(f"Cannot write {output} as NumPy or ARFF. Name it .csv, .tsv or .parquet.")
    separator = "\t" if plain_suffix(output) in (".tsv", ".tab") else ","
    with replacing(output) as draft:
        if kind == "parquet":
            return _write_parquet(blocks, draft)
        with opened(draft, "wt", encoding="utf-8", newline="") as file:
            _write_text(blocks, file, several or kind == "csv", separator)
