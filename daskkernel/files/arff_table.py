"""Weka's ARFF, dense or sparse, a batch of rows at a time."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import arff
import pyarrow as pa

from daskkernel.files.columns import Reading
from daskkernel.files.paths import text_of
from daskkernel.files.tables import BATCH_VALUES, Batch, Table

# The library knows no dates, so they are declared as text, where timestamps are recognised anyway.
_DATE = re.compile(r"""(?i)^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|\S+))\s+date\b.*""")
_INTEGER = re.compile(_DATE.pattern.replace("date", "integer"))

_COMMENT = re.compile(r"""^((?:[^%'"]|'[^']*'|"[^"]*")*)%.*""")  # it knows only whole lines of them


def _plain(line: str) -> str:
    if "%" in line and "\\" not in line:
        line = _COMMENT.sub(r"\1", line)
    line = _INTEGER.sub(r"\1 real", line)  # or it would drop fractions
    return _DATE.sub(r"\1 string", line).replace("\t", " ").strip()


class ArffTable(Table):
    path: Path

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self._encoding = path, reading.encoding
        with self._loaded() as contents:
            self._kinds = dict(contents["attributes"])
        self.names, self.default_target = list(self._kinds), list(self._kinds)[-1]
        self.categorical = [name for name, kind in self._kinds.items() if isinstance(kind, list)]

    @contextmanager
    def _loaded(self) -> Iterator[dict[str, Any]]:
        with text_of(self.path, self._encoding) as file:
            try:
                yield arff.load(map(_plain, file), return_type=arff.DENSE_GEN)
            except arff.ArffException as error:
                raise ValueError(f"{self.path}: {error} Correct the file.") from None

    def batches(self, numeric: Collection[str] = ()) -> Iterator[Batch]:
        numbers = [kind in ("NUMERIC", "REAL", "INTEGER") for kind in self._kinds.values()]
        with self._loaded() as contents:
            row = 1
            while rows := list(islice(contents["data"], 1 + BATCH_VALUES // 10 // len(numbers))):
                kinds = (pa.float64() if number else pa.string() for number in numbers)
                columns = map(pa.array, zip(*rows, strict=True), kinds)
                yield Batch(dict(zip(self.names, columns, strict=True)), self.path, row)
                row += len(rows)
