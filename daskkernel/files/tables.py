"""Files of named columns, each as a stream of batches."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from daskkernel.native.threads import slices

if TYPE_CHECKING:
    import zarr

BATCH_VALUES = 1_000_000
_COLUMN_BUFFER = 1 << 16  # bytes


Column: TypeAlias = pa.Array | np.ndarray


class Batch(NamedTuple):
    columns: dict[str, Column]
    path: Path | str
    first_row: int  # among the file's rows of data, from 1

    @property
    def size(self) -> int:
        return len(next(iter(self.columns.values())))

    def place(self, column: str, row: int) -> str:
        return f"{self.path}, row {self.first_row + row}, column {column!r}"


def _unreadable(path: Path, error: Exception) -> ValueError:
    problem = str(error).strip().partition("\n")[0].rstrip(".")
    return ValueError(f"{path}: {problem}. Check that the file is whole, and is a table.")


def plain(column: pa.Array) -> pa.Array:
    """Without a dictionary, and with a UUID or JSON as its text."""
    if isinstance(column.type, pa.BaseExtensionType):
        if column.type.extension_name == "arrow.uuid":
            return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
        column = column.storage
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


class Table:
    """``names`` are the columns; ``indexes`` are those among them that only number the rows."""

    path: Path | str
    names: list[str]
    indexes: Collection[str] = ()
    categorical: Collection[str] = ()  # that the file declares so
    default_target: str | None = None
    by_position = False  # its columns have no names of their own
    is_text = False  # so a row without values is a blank line, and NA is how a gap is written
    may_have_identifiers = True
    advice = ""  # for a user who cannot find a column

    def batches(self, numeric: Collection[str] = ()) -> Iterator[Batch]:
        """Columns of text that should hold numbers, ``numeric``, may come parsed already."""
        raise NotImplementedError


class ParquetTable(Table):
    path: Path

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            schema = pq.read_schema(path)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise _unreadable(path, error) from None
        self.names = schema.names
        saved = (schema.pandas_metadata or {}).get("index_columns", [])
        self.indexes = [
            name for name in self.names if name in saved or re.fullmatch(r"__\w*index\w*__", name)
        ]

    def batches(self, numeric: Collection[str] = ()) -> Iterator[Batch]:
        try:
            # Unbuffered, a whole row group would be read at once.
            reading = {"buffer_size": _COLUMN_BUFFER, "pre_buffer": False}
            with pq.ParquetFile(self.path, page_checksum_verification=True, **reading) as file:
                row = 1
                for batch in file.iter_batches(1 + BATCH_VALUES // len(self.names)):
                    columns = map(plain, batch.columns)
                    yield Batch(dict(zip(self.names, columns, strict=True)), self.path, row)
                    row += batch.num_rows
        except (pa.ArrowException, OSError) as error:
            raise _unreadable(self.path, error) from None


class ArrayTable(Table):
    """A matrix in a .npy file or in Zarr. Its columns are named 0, 1, 2 and so on."""

    path: Path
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
    def _open(path: Path) -> "np.ndarray | zarr.Array":
        import zarr

        return zarr.open(path, mode="r") if path.is_dir() else np.load(path, mmap_mode="r")

    def batches(self, numeric: Collection[str] = ()) -> Iterator[Batch]:
        for rows in slices(self.size, 1 + BATCH_VALUES // len(self.names)):
            block = np.array(self._open(self.path)[rows], order="F")  # a new map lets its pages go
            columns = block.reshape(len(block), -1).T
            yield Batch(dict(zip(self.names, columns, strict=True)), self.path, rows.start + 1)
