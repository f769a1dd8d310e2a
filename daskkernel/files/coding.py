"""Turning the batches of tables into coded rows, and naming every cell that cannot be."""

import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from daskkernel.files import cells
from daskkernel.files.columns import Reading, match_columns
from daskkernel.files.schema import MOST_CATEGORIES, Schema, require_classes
from daskkernel.files.tables import Batch, Table
from daskkernel.native.types import Floats

_MOST_LABELS = 100_000  # distinct ones, at which reading stops


class Coded(NamedTuple):
    rows: np.ndarray
    targets: Floats  # numbers, or places among ``Coder.labels``; empty if they were not asked for


class Coder:
    """While ``learning``, it adds the categories and the means that it finds to the schema."""

    def __init__(
        self, schema: Schema, reading: Reading, target: str | None, learning: bool
    ) -> None:
        """``target`` is "numbers", "labels", or None for rows alone."""
        self.schema, self.dropped = schema, 0
        self.labels: dict[str, int] = {}
        self._reading, self._target, self._learning = reading, target, learning
        self._known = {
            name: {value: k for k, value in enumerate(values)}
            for name, values in schema.categories.items()
        }
        self._sums, self._counts = np.zeros(len(schema.names)), np.zeros(len(schema.names))
        self._strangers: set[str] = set()

    def _gaps(self, table: Table) -> set[str]:
        """The words that stand for a missing value among other words."""
        return set(cells.GAP_WORDS if table.is_text else ()) - set(self._reading.not_missing)

    def _categories(self, table: Table, batch: Batch, name: str, feature: str) -> np.ndarray:
        """``name`` is the file's, and ``feature`` the schema's; their case may differ."""
        known = self._known[feature]
        trained = len(self.schema.categories[feature])
        gaps = self._gaps(table) - known.keys()
        codes = cells.as_codes(batch, name, known, () if self._reading.missing == "error" else gaps)
        new = list(known)[trained:]
        if not self._learning:
            if new and name not in self._strangers:
                self._strangers.add(name)
                self._reading.say(
                    f"{batch.place(name, int(np.argmax(codes >= trained)))}: {new[0][:40]!r} "
                    "was not in the training rows, so it matches no category."
                )
            self._known[feature] = dict(list(known.items())[:trained])
            return codes
        if len(known) > MOST_CATEGORIES:
            raise ValueError(
                f"{batch.path}, column {name!r} is text with over {MOST_CATEGORIES} distinct values, such as "
                f"{new[0][:40]!r}. That is too many to encode: pass --ignore for it, or make it numbers."
            )
        number = next(filter(cells.looks_numeric, new), None)
        if number and feature.casefold() not in map(str.casefold, self._reading.categorical):
            raise ValueError(
                f"{batch.place(name, int(np.argmax(codes == known[number])))}: the number {number!r} is in a column of "
                "text. Correct the column, or pass --ignore or --categorical for it."
            )
        for word in sorted(gaps.intersection(new)):
            self._reading.say(
                f"Column {name!r} has {word!r}, which counts as a category. "
                "With --missing drop or --missing fill, it is a missing value."
            )
        self.schema.categories[feature] += new
        return codes

    def _targets(self, table: Table, batch: Batch, name: str) -> np.ndarray:
        if self._target == "numbers":
            return cells.as_numbers(batch, name, self._reading.decimal_comma)
        codes = cells.as_codes(batch, name, self.labels, self._gaps(table))
        if len(self.labels) > _MOST_LABELS:
            require_classes(repr(name), len(self.labels), batch.first_row - 1 + len(codes), False)
        for gap in cells.gaps_among_numbers(self.labels, self._reading.not_missing):
            codes[codes == self.labels[gap]] = np.nan
        return codes

    def _kept(self, table: Table, batch: Batch, names: list[str], values: np.ndarray) -> np.ndarray:
        """Which rows to keep, when some cell is not finite."""
        gaps, missing = np.isnan(values), self._reading.missing
        kept = ~cells.blank_rows(batch) if table.is_text else np.ones(batch.size, bool)
        wrong = np.isinf(values) | (gaps & kept[:, None] & (missing == "error"))
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            ways = "--missing fill or --missing drop" if self._target else "--missing fill"
            if column == len(self.schema.names):
                ways = "--missing drop"
                word = cells.as_text(batch, names[column])[row].as_py()
                if word and self._target == "labels" and self._learning:
                    ways += f"; or --not-missing {word}, if that is a class"
            problem = f"the value is missing. Fill it in, or pass {ways}"
            if not gaps[row, column]:
                problem = "the value is infinite. Correct it"
            raise ValueError(f"{batch.place(names[column], row)}: {problem}.")
        unfilled = gaps if missing == "drop" else gaps[:, len(self.schema.names) :]
        unusable = kept & unfilled.any(axis=1)
        self.dropped += int(unusable.sum())
        return kept & ~unusable

    def _code(self, table: Table, batch: Batch, names: list[str]) -> Coded:
        width = len(self.schema.names)
        values = np.empty((batch.size, len(names)), order="F")
        for k, feature in enumerate(self.schema.names):
            if feature in self._known:
                values[:, k] = self._categories(table, batch, names[k], feature)
            else:
                values[:, k] = cells.as_numbers(batch, names[k], self._reading.decimal_comma)
        if self._target:
            values[:, width] = self._targets(table, batch, names[width])
        with np.errstate(invalid="ignore", over="ignore"):
            sums = values.sum(axis=0)
            counts = np.full(len(names), len(values))
        if not np.isfinite(sums).all():
            values = values[self._kept(table, batch, names, values)]
            sums = np.nansum(values, axis=0)
            counts = np.count_nonzero(~np.isnan(values), axis=0)
        if self._learning:
            self._sums, self._counts = self._sums + sums[:width], self._counts + counts[:width]
            self.schema.means = (self._sums / np.maximum(self._counts, 1)).tolist()
        return Coded(values[:, :width], values[:, width:].flatten())

    def mention_dropped(self) -> None:
        if self.dropped:
            self._reading.say(f"Dropped {self.dropped:,} rows with a missing value.")

    def mention_look_alikes(self) -> None:
        """They may be typing slips, or distinct like the letters a and A; only the user knows."""
        columns = self.schema.categories | {str(self.schema.target): list(self.labels)}
        for name, values in columns.items():
            first: dict[str, str] = {}
            for value in values:
                plain = unicodedata.normalize("NFKC", value).casefold().rstrip(".")
                other = first.setdefault(plain, value)
                if other != value and not cells.looks_numeric(value):
                    self._reading.say(
                        f"Warning: column {name!r} has both {other!r} and {value!r}; they count as different."
                    )
                    break

    def __call__(self, table: Table) -> Iterator[Coded]:
        names = match_columns(table, self.schema, self._target is not None)
        pairs = zip(names, self.schema.names, strict=False)
        numeric = {name for name, feature in pairs if feature not in self._known}
        if self._target == "numbers":
            numeric.add(names[-1])
        for batch in table.batches(numeric):
            if len((coded := self._code(table, batch, names)).rows):
                yield coded
