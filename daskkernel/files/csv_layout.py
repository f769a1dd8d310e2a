"""A CSV's separator, title and header, from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from daskkernel.files.cells import MISSING, looks_numeric

_SEPARATORS = "\t;|,"  # the first wins a tie
_MOST_TITLE_LINES = 20
_HEAD_LINES, _HEAD_CHARACTERS, _LEAST_HEAD_LINES = 1000, 500_000, 8
_GROUPED = re.compile(r"[-+]?\d{1,3}( \d{3})*([.,]\d+)?")
_SPACED_NUMBERS = re.compile(
    rf"(?!{_GROUPED.pattern}$)[-+]?[\d.]+(e[-+]?\d+)? +[-+]?[\d.]+(e[-+]?\d+)?( |$)"
)
_DATE_OR_TRUTH = re.compile(r"\d+[-/:]\d.*|true|false", re.IGNORECASE)


class Record(NamedTuple):
    cells: list[str]
    start: int  # the lines before it
    end: int

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def reach(self) -> int:
        """Its width without the empty cells at its end."""
        return max(k + 1 for k, cell in enumerate(self.cells) if cell)


class CsvLayout(NamedTuple):
    separator: str
    header: list[str] | None
    width: int
    title: list[Record]
    skipped: int  # lines before the rows
    numbered: bool = False  # the first row counts the columns, so it may be a header after all


def _head(lines: Iterable[str]) -> list[str]:
    head, size = [], 0
    for line in lines:
        head.append(line)
        size += len(line)
        if len(head) >= (_HEAD_LINES if size < _HEAD_CHARACTERS else _LEAST_HEAD_LINES):
            break
    return head


def _records(head: list[str], separator: str) -> list[Record]:
    """Those that are not blank."""
    if separator == " ":
        head = [line.replace("\t", " ").strip() + "\n" for line in head]
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    records, start = [], 0
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            records.append(Record(cells, start, reader.line_num))
        start = reader.line_num
    return records


def _is_value(cell: str) -> bool:
    return looks_numeric(cell) or _DATE_OR_TRUTH.fullmatch(cell) is not None


def _share_of_values(cells: list[str]) -> float:
    present = [cell for cell in cells if cell.lower() not in MISSING]
    return sum(map(_is_value, present)) / max(1, len(present))


def _regularity(records: list[Record]) -> tuple[int, float]:
    """How well a separator explains the lines."""
    if not records:
        return 0, 0
    [(width, count)] = Counter(len(record.cells) for record in records).most_common(1)
    return (count, _share_of_values(records[-1].cells)) if width > 1 else (0, 0)


def _has_header(records: list[Record]) -> bool:
    """A word above a column of numbers is a name. So are the first cells, if all is text."""
    first, *body = (record.cells for record in records[:_MOST_TITLE_LINES])
    columns = [[row[k] for row in body or [first] if k < len(row)] for k in range(len(first))]
    tops = [top for top, cells in zip(first, columns, strict=True) if _share_of_values(cells) > 0.5]
    return not tops or any(top.lower() not in MISSING and not _is_value(top) for top in tops)


def _title_length(records: list[Record]) -> int:
    """Records above the table. Anything like rows is left in, for the reader to refuse by line."""
    [(width, _)] = Counter(len(record.cells) for record in records[::-1]).most_common(1)
    [(reach, _)] = Counter(record.reach for record in records[::-1]).most_common(1)

    def is_caption(record: Record) -> bool:
        """A comment; or one cell, which a spreadsheet may have padded with separators."""
        if record.cells[0].startswith("# ") and len(record.cells) != width:
            return True
        if record.reach > 1 or reach == 1:
            return False
        return len(record.cells) == 1 or (reach > 2 and not _is_value(record.cells[0]))

    top = list(enumerate(records[: _MOST_TITLE_LINES + 1]))
    captions = next((k for k, record in top if not is_caption(record)), 0)
    for k, record in top[captions:]:
        if not is_caption(record) and (len(record.cells) == width or record.reach == reach):
            return k if k < len(records) - 1 and _has_header(records[k:]) else captions
        tabular = k > 0 and len(record.filled) > 2 and record.reach == records[k - 1].reach
        if tabular or (_share_of_values(record.filled) > 0.5 and not is_caption(record)):
            break
    return captions


def _is_aligned(spaced: list[Record], separator: str, records: list[Record]) -> bool:
    """Whether runs of spaces explain the lines, and the best separator does not."""
    (count, values), other = _regularity(spaced), _regularity(records)[0]
    if not count or not (values or len(spaced[-1].cells) > 2):
        return False
    if separator == "\t" and count >= other:  # tabs and spaces are mixed
        spaced_cells = any(map(_SPACED_NUMBERS.match, records[-1].cells))
        return spaced_cells or other < len(records) / 2
    grouped = all(_GROUPED.fullmatch(" ".join(record.cells)) for record in spaced[1:])
    return count >= len(spaced) / 2 > other and not (grouped and len(spaced[0].cells) == 1)


def find_layout(lines: Iterable[str], header: bool | None) -> CsvLayout | None:
    """None if there are only blank lines."""
    head = _head(lines)
    splits = ((separator, _records(head, separator)) for separator in _SEPARATORS)
    separator, records = max(splits, key=lambda split: _regularity(split[1]))
    if not records:
        return None
    if _is_aligned(spaced := _records(head, " "), separator, records):
        separator, records = " ", spaced
        names = records[0].cells[1:]  # numpy.savetxt writes its header as a comment
        if records[0].cells[0] == "#" and len(names) == len(records[-1].cells):
            records[0] = records[0]._replace(cells=names)
        elif records[0].cells[0] == "#":
            records = [
                r._replace(cells=[" ".join(r.cells)]) if r.cells[0] == "#" else r for r in records
            ]
    start = _title_length(records)
    if header is False:  # a padded title cannot be told from a row with gaps
        start = min(start, next((k for k, r in enumerate(records) if len(r.cells) > 1), 0))
    first, title = records[start], records[:start]
    if _has_header(records[start:]) if header is None else header:
        return CsvLayout(separator, first.cells, len(first.cells), title, first.end)
    counts = [list(map(str, range(k, k + len(first.cells)))) for k in (0, 1)]
    numbered = header is None and first.cells in counts
    return CsvLayout(separator, None, len(first.cells), title, first.start, numbered)
