"""Files of named columns, each as a stream of batches. DuckDB reads text, and Arrow Parquet."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from daskkernel.files.paths import opened
from daskkernel.native.threads import slices

BATCH_VALUES = 1_000_000
_COLUMN_BUFFER = 1 << 16  # bytes
_MOST_TITLE_ROWS = 20
_DUCKDB: dict[str, Any] = {
    "memory_limit": "200MB",
    "autoinstall_known_extensions": False,
    "temp_directory": "",
}


class Batch(NamedTuple):
    columns: dict[str, Any]  # Arrow or NumPy arrays
    path: Path
    first_row: int  # among the file's rows of data, from 1

    @property
    def size(self) -> int:
        return len(next(iter(self.columns.values())))

    def place(self, column: str, row: int) -> str:
        return f"{self.path}, row {self.first_row + row}, column {column!r}"


@cache
def _database() -> Any:
    return duckdb.connect(config=_DUCKDB)


def _connection() -> Any:
    """One for each query, since a connection serves one unfinished result at a time."""
    return _database().cursor()


def _literal(path: Path) -> str:
    """DuckDB takes every name for a glob pattern."""
    return re.sub(r"([*?\[])", r"[\1]", str(path.absolute()))


def _sql(setting: Any) -> str:
    return "'" + setting.replace("'", "''") + "'" if isinstance(setting, str) else str(setting)


def _batch_rows(names: list[str]) -> int:
    return max(2048, BATCH_VALUES // len(names))


def _numbered(
    batches: Iterable[Any], names: list[str], path: Path, skipped: int = 0
) -> Iterator[Batch]:
    for batch in batches:
        columns = (
            c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in batch.columns
        )
        yield Batch(dict(zip(names, columns, strict=True)), path, skipped + 1)
        skipped += batch.num_rows


def _stream(relation: Any, names: list[str], path: Path, skipped: int = 0) -> Iterator[Batch]:
    return _numbered(relation.to_arrow_reader(_batch_rows(names)), names, path, skipped)


def _unreadable(path: Path, error: Exception | str) -> ValueError:
    text = str(error)
    line = f", line {found[1]}" if (found := re.search(r"Line: (\d+)", text)) else ""
    if found := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", text):
        count = "more" if int(found[2]) > int(found[1]) else found[2]
        return ValueError(
            f"{path}{line}: the row has {count} fields, and the header {found[1]}. Correct or remove that line."
        )
    if "state machine" in text or "not possible to automatically detect" in text:
        return ValueError(
            f"{path}{line}: the line endings or the quotes are inconsistent. Save the file again as CSV."
        )
    if "compression type" in text:
        return ValueError(f"{path}: only gzip is read in place. Unpack the file first.")
    if isinstance(error, UnicodeError) or "unicode" in text.lower():
        return ValueError(
            f"{path}{line}: the text is in another encoding. Save it as UTF-8, or pass the right --encoding."
        )
    problem = (
        "a quote is not closed"
        if "quote" in text.split("Possible")[0]
        else text.splitlines()[0].rstrip(".")
    )
    return ValueError(f"{path}{line}: {problem}. Check that the file is whole, and is a table.")


class Table:
    """``names`` are the columns; ``indexes`` are those among them that only number the rows."""

    path: Path
    names: list[str]
    indexes: Collection[str] = ()
    by_position = False
    has_blank_rows = False  # elsewhere a row without values is still a row
    advice = ""  # for a user who cannot find a column

    def batches(self, numeric: Collection[str] = ()) -> Iterator[Batch]:
        """Columns of text that should hold numbers, ``numeric``, may come parsed already."""
        raise NotImplementedError


class CsvTable(Table):
    has_blank_rows = True

    def __init__(self, path: Path, decimal_comma: bool, encoding: str, header: bool | None) -> None:
        self.path = path
        self._options: dict[str, Any] = {
            "encoding": encoding,
            "decimal_separator": "," if decimal_comma else ".",
        }
        if header is not None:
            self._options["header"] = header
        if path.stat().st_size == 0:
            raise ValueError(f"{path} is empty.")
        try:
            with opened(path, "rt", encoding=encoding) as file:
                file.read(1)  # decodes the first lines, which the sniffer would pass over if bad
            self._dialect = self._sniff()
            while header is not False and self._is_title():
                self._dialect = self._sniff(
                    skip=self._dialect["skip"] + 1, delim=self._dialect["delim"]
                )
            self.names = [column["name"].strip() for column in self._dialect["columns"]]
            if self._dialect["header"]:
                self._read_header()
            else:
                self.advice = " If its first row is a header, pass --header."
        except (duckdb.Error, UnicodeError) as error:
            raise _unreadable(path, error) from None

    def _read_header(self) -> None:
        """DuckDB's own names hide repeats, and tell y from Y only by a suffix."""
        relation = self._relation(_connection(), (), 0, header=False, ignore_errors=True)
        [cells] = relation.limit(1).fetchall() or [self.names]
        written = [(cell or "").strip() for cell in cells]
        self.names = [own or name for own, name in zip(written, self.names, strict=True)]
        self.indexes = [
            self.names[k] for k, own in enumerate(written) if own in ("", f"Unnamed: {k}")
        ]

    def _is_title(self) -> bool:
        """A spreadsheet pads a title with separators, which makes it look like a header."""
        columns, skip, blank = self._dialect["columns"], self._dialect["skip"], self._blank()
        if len(columns) < 3 or len(blank) < len(columns) - 1 or skip >= _MOST_TITLE_ROWS:
            return False
        # A first line may really read column0, column1 and so on, up to a last name.
        return skip > 0 or columns[0]["name"] not in blank

    def _blank(self) -> list[str]:
        names = (column["name"] for column in self._dialect["columns"])
        return [
            name for k, name in enumerate(names) if re.fullmatch(f"column0*{k}|Unnamed: {k}", name)
        ]

    def _sniff(self, **known: Any) -> dict[str, Any]:
        """A ragged row defeats the strict sniffer; the lenient one leaves it for the reader to name."""

        def sniff(lenient: bool) -> Any:
            options = self._options | known | {"ignore_errors": lenient}
            query = f"SELECT Delimiter, SkipRows, HasHeader, Columns FROM sniff_csv(?, {'=?, '.join(options)}=?)"
            return (
                _connection().execute(query, [_literal(self.path), *options.values()]).fetchall()[0]
            )

        found = None
        with suppress(duckdb.InvalidInputException):
            found = sniff(False)
        if found is None or len(found[3]) == 1 or (found[1] and not found[2]):
            found = sniff(True)
        return dict(zip(("delim", "skip", "header", "columns"), found, strict=True))

    def _relation(self, database: Any, numeric: Collection[str], skipped: int, **more: Any) -> Any:
        columns = {
            f"c{k}": "DOUBLE" if name in numeric else "VARCHAR" for k, name in enumerate(self.names)
        }
        options = {
            "auto_detect": False,
            "hive_partitioning": False,
            "quote": '"',
            "escape": '"',
            "buffer_size": 4_000_000,
            **self._options,
            **self._dialect,
            "columns": columns,
            **more,
        }
        # In SQL, because the read_csv method takes only UTF-8.
        listed = ", ".join(f"{name}={_sql(setting)}" for name, setting in options.items())
        offset = f"OFFSET {skipped}" if skipped else ""
        return database.sql(f"FROM read_csv({_sql(_literal(self.path))}, {listed}) {offset}")

    def batches(self, numeric: Collection[str] = ()) -> Iterator[Batch]:
        """After anything irregular, the rest comes as text for the caller to judge.

        DuckDB then sets unreadable lines aside, since those of spaces alone are harmless.
        """
        done = 0
        with suppress(duckdb.Error, OSError):
            for batch in _stream(self._relation(_connection(), numeric, 0), self.names, self.path):
                done += batch.size
                yield batch
            return
        try:
            database = duckdb.connect(config=_DUCKDB)
            yield from _stream(
                self._relation(database, (), done, store_rejects=True), self.names, self.path, done
            )
            rejected = database.sql(
                "SELECT line, error_message FROM reject_errors WHERE regexp_matches(csv_line, '\\S') ORDER BY line"
            )
            for line, problem in rejected.limit(1).fetchall():
                raise _unreadable(self.path, f"{problem}\nLine: {line}")
        except (duckdb.Error, OSError) as error:
            raise _unreadable(self.path, error) from None


class ParquetTable(Table):
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            schema = pq.read_schema(path)
        except ValueError as error:
            raise _unreadable(path, error) from None
        self.names = schema.names
        saved = (schema.pandas_metadata or {}).get("index_columns", [])
        self.indexes = [
            name for name in self.names if name in saved or re.fullmatch(r"__\w*index\w*__", name)
        ]

    def batches(self, numeric: Collection[str] = ()) -> Iterator[Batch]:
        try:
            # Unbuffered, a whole row group would be read at once.
            with pq.ParquetFile(self.path, buffer_size=_COLUMN_BUFFER, pre_buffer=False) as file:
                yield from _numbered(
                    file.iter_batches(_batch_rows(self.names)), self.names, self.path
                )
        except (pa.ArrowException, OSError) as error:
            raise _unreadable(self.path, error) from None


class ArrayTable(Table):
    """A matrix in a .npy file or in Zarr. Its columns are named 0, 1, 2 and so on."""

    by_position = True

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            array = self._open(path)
        except (ValueError, EOFError) as error:
            raise ValueError(f"{path} must hold one matrix of real numbers: {error}") from None
        if getattr(array, "ndim", 0) not in (1, 2) or array.dtype.kind not in "biufUT":
            raise ValueError(f"{path} must hold one matrix of real numbers.")
        self.size, width = array.shape if array.ndim == 2 else (array.size, 1)
        self.names = [str(k) for k in range(width)]

    @staticmethod
    def _open(path: Path) -> Any:
        import zarr

        return zarr.open(path, mode="r") if path.is_dir() else np.load(path, mmap_mode="r")

    def batches(self, numeric: Collection[str] = ()) -> Iterator[Batch]:
        for rows in slices(self.size, 1 + BATCH_VALUES // len(self.names)):
            block = np.array(self._open(self.path)[rows], order="F")  # a new map lets its pages go
            yield Batch(
                dict(zip(self.names, block.reshape(len(block), -1).T, strict=True)),
                self.path,
                rows.start + 1,
            )
