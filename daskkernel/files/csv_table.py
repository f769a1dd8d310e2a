"""CSV, a block of lines at a time, so that memory depends on neither the width nor the cores."""

import csv
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from io import StringIO
from itertools import chain, islice
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from daskkernel.files.cells import GAP_WORDS
from daskkernel.files.columns import Reading
from daskkernel.files.csv_layout import find_layout
from daskkernel.files.paths import text_of
from daskkernel.files.tables import Batch, Table

BLOCK_CHARACTERS = 4_000_000
_LONGEST_CELL = 16_000_000
# In a cell, these show a quote that Arrow let pass unclosed, or did not see after a space.
_DOUBTFUL = re.compile(rb'[\r\n]| "')


class CsvTable(Table):
    path: Path
    is_text = True

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self._reading = path, reading
        csv.field_size_limit(_LONGEST_CELL)
        with self._opened() as file:
            layout = find_layout(file, reading.header)
        if layout is None:
            raise ValueError(f"{path} is empty.")
        self._layout, digits = layout, len(str(layout.width - 1))
        self.names = [f"column{k:0{digits}}" for k in range(layout.width)]
        if layout.header is None:
            self.by_position = not layout.numbered
            self.advice = " If its first row is a header, pass --header."
        else:
            self.names = [own or name for own, name in zip(layout.header, self.names, strict=True)]
            unnamed = (k for k, own in enumerate(layout.header) if own in ("", f"Unnamed: {k}"))
            self.indexes = [self.names[k] for k in unnamed]
        if layout.title:
            line, words = layout.title[-1].end, layout.title[0].filled[0][:40]
            reading.say(f"Skipped the title of {path}, up to line {line}: {words!r}.")

    @contextmanager
    def _opened(self) -> Iterator[IO[str]]:
        try:
            with text_of(self.path, self._reading.encoding) as file:
                yield file
        except csv.Error as error:
            raise ValueError(f"{self.path}: {error}. Check that the file is a table.") from None

    def _regular(self, block: bytes, numeric: Collection[str]) -> list[pa.Array] | None:
        """The columns of a block whose every line is a whole row."""
        types = (pa.float64() if name in numeric else pa.string() for name in self.names)
        kinds = {str(k): kind for k, kind in enumerate(types)}
        point = "," if self._reading.decimal_comma else "."
        # Each further thread would keep about 20 MB of its own.
        reading = ReadOptions(
            column_names=list(kinds), use_threads=False, block_size=len(block) + 1
        )
        parsing = ParseOptions(delimiter=self._layout.separator)
        cells = ConvertOptions(
            column_types=kinds, null_values=["", *GAP_WORDS], decimal_point=point
        )
        with suppress(pa.ArrowInvalid):
            table = read_csv(pa.BufferReader(block), reading, parsing, cells)
            columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table]
            texts = (c.buffers()[2] for c in columns if c.type == pa.string())
            if b'"' not in block or not any(_DOUBTFUL.search(text or b"") for text in texts):
                return columns
        return self._regular(block, ()) if numeric else None

    def _line_by_line(self, block: str, file: IO[str], before: int) -> tuple[list[pa.Array], int]:
        """The columns of any other block, and its lines: more, if a quoted cell runs past its end."""
        lines, width = StringIO(block, newline="").readlines(), len(self.names)
        text, separator = chain(lines, file), self._layout.separator
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
        flat: list[str] = []
        while reader.line_num < len(lines):
            place = f"{self.path}, line {before + reader.line_num + 1}"
            try:
                cells = next(reader)
            except csv.Error:
                raise ValueError(
                    f"{place}: a quote is not closed, or text follows it. Correct that line."
                ) from None
            if not any(map(str.strip, cells)):
                continue
            if len(cells) < width or any(map(str.strip, cells[width:])):
                count = "more" if len(cells) > width else len(cells)
                first = "header" if self._layout.header else "first row"
                raise ValueError(
                    f"{place}: the row has {count} fields, and the {first} {width}. Correct or remove that line."
                )
            flat += cells[:width]
        return [pa.array(flat[k::width], pa.string()) for k in range(width)], reader.line_num

    def _aligned(self) -> Iterator[Batch]:
        """Of a table whose columns are parted by runs of spaces and tabs."""
        width, row = len(self.names), 1
        options = {"sep": r"\s+", "header": None, "dtype": str, "na_filter": False}
        with self._opened() as file, suppress(pd.errors.EmptyDataError):
            skipped = len(list(islice(file, self._layout.skipped)))
            while block := file.read(BLOCK_CHARACTERS) + file.readline():
                try:  # after a first row of the right width, a longer one is an error
                    frame = pd.read_csv(StringIO("x " * width + "\n" + block), **options)[1:]
                except pd.errors.ParserError as error:
                    found = re.search(r"line (\d+)", str(error))
                    place = f"line {skipped + int(found[1]) - 1}" if found else "a line"
                    raise ValueError(
                        f"{self.path}, {place}: the row has over {width} fields, or an unclosed quote. Correct it."
                    ) from None
                if (short := frame[width - 1].fillna("").eq("").to_numpy()).any():
                    raise ValueError(
                        f"{self.path}, row {row + short.argmax()}: it has fewer than {width} fields. "
                        "Correct it, or write a missing value as NA."
                    )
                columns = (pa.array(frame[k].to_numpy(object), pa.string()) for k in range(width))
                if len(frame):
                    yield Batch(dict(zip(self.names, columns, strict=True)), self.path, row)
                skipped, row = skipped + block.count("\n"), row + len(frame)

    def batches(self, numeric: Collection[str] = ()) -> Iterator[Batch]:
        if self._layout.separator == " ":
            yield from self._aligned()
            return
        with self._opened() as file:
            line, row = len(list(islice(file, self._layout.skipped))), 1
            while block := file.read(BLOCK_CHARACTERS) + file.readline():
                lines = block.count("\n") or block.count("\r")
                # The newline shows in a last cell whose quote is not closed.
                if (columns := self._regular(f"{block}\n".encode(), numeric)) is None:
                    columns, lines = self._line_by_line(block, file, line)
                if size := len(columns[0]):
                    yield Batch(dict(zip(self.names, columns, strict=True)), self.path, row)
                line, row = line + lines, row + size
