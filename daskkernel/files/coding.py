"""Turning the batches of tables into coded rows, and naming every cell that cannot be."""

import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from daskkernel.files import cells
from daskkernel.files.columns import Reading, find_column, match_columns
from daskkernel.files.schema import MOST_CATEGORIES, Schema, require_classes
from daskkernel.files.tables import Batch, Table
from daskkernel.native.types import Floats

_MOST_LISTED = 8
_MOST_LABELS = 100_000  # distinct ones, at which reading stops


class Coded(NamedTuple):
    rows: np.ndarray
    targets: Floats  # numbers, or places among ``Coder.labels``; empty if they were not asked for
    carried: dict[str, np.ndarray]  # columns that go through to the output


def _has(table: Table, name: str) -> bool:
    with suppress(ValueError):
        return bool(find_column(table, name))
    return False


class Coder:
    """While ``learning``, it adds the categories and the means that it finds to the schema."""

    def __init__(
        self,
        schema: Schema,
        reading: Reading,
        target: str | None,
        learning: bool,
        carried: Sequence[str] = (),
    ) -> None:
        """``target`` is "numbers", "labels", or None for rows alone."""
        self.schema, self.dropped = schema, 0
        self.labels: dict[str, int] = {}
        self._reading, self._target, self._learning = reading, target, learning
        self._known = {
            name: {value: k for k, value in enumerate(values)}
            for name, values in schema.categories.items()
        }
        self._sums, self.counts = np.zeros(len(schema.names)), np.zeros(len(schema.names))
        self._strangers: set[str] = set()
        self._carried = carried
        self._broken: set[int] = set()  # columns that are read no further
        self._problems: dict[int, str] = {}  # the first of each column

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
        declared = *self._reading.categorical, *table.categorical
        if number and name not in (find_column(table, own) for own in declared if _has(table, own)):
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
        for column in np.flatnonzero(np.isinf(values).any(axis=0)).tolist():
            place = batch.place(names[column], int(np.isinf(values[:, column]).argmax()))
            self._problems.setdefault(column, f"{place}: the value is infinite. Correct it.")
        wrong = gaps & kept[:, None] & (missing == "error")
        for column in np.flatnonzero(wrong.any(axis=0)).tolist():
            row = int(wrong[:, column].argmax())
            ways = "--missing fill or --missing drop" if self._target else "--missing fill"
            if column == len(self.schema.names):
                ways = "--missing drop"
                word = cells.as_text(batch, names[column])[row].as_py()
                if word and self._target == "labels" and self._learning:
                    ways += f"; or --not-missing {word}, if that is a class"
            problem = f"{batch.place(names[column], row)}: the value is missing"
            self._problems.setdefault(column, f"{problem}. Fill it in, or pass {ways}.")
        unfilled = gaps if missing == "drop" else gaps[:, len(self.schema.names) :]
        unusable = kept & unfilled.any(axis=1)
        self.dropped += int(unusable.sum())
        return kept & ~unusable

    def _column(self, table: Table, batch: Batch, name: str, k: int) -> np.ndarray:
        if k == len(self.schema.names):
            return self._targets(table, batch, name)
        if (feature := self.schema.names[k]) in self._known:
            return self._categories(table, batch, name, feature)
        if feature in self.schema.times:
            return cells.as_times(batch, name)
        return cells.as_numbers(batch, name, self._reading.decimal_comma)

    def _code(self, table: Table, batch: Batch, names: list[str], carried: list[str]) -> Coded:
        width, kept = len(self.schema.names), slice(None)
        values = np.empty((batch.size, len(names)), order="F")
        for k, name in enumerate(names):
            try:
                values[:, k] = 0 if k in self._broken else self._column(table, batch, name, k)
            except ValueError as error:
                values[:, k], self._problems[k] = 0, str(error)
                self._broken.add(k)
        with np.errstate(invalid="ignore", over="ignore"):
            sums = values.sum(axis=0)
            counts = np.full(len(names), len(values))
        if not np.isfinite(sums).all():
            values = values[kept := self._kept(table, batch, names, values)]  # type: ignore[assignment]
            sums = np.nansum(values, axis=0)
            counts = np.count_nonzero(~np.isnan(values), axis=0)
        if self._learning:
            self._sums, self.counts = self._sums + sums[:width], self.counts + counts[:width]
            self.schema.means = (self._sums / np.maximum(self.counts, 1)).tolist()
        through = {name: cells.as_given(batch, name)[kept] for name in carried}
        return Coded(values[:, :width], values[:, width:].flatten(), through)

    def require_no_problem(self) -> None:
        """All that were found, in one message. Columns with the same remedy share it."""
        remedies: dict[str, list[str]] = {}
        problems = [problem for _, problem in sorted(self._problems.items())]
        for problem in problems:
            if remedies:  # the file is named once
                problem = problem.removeprefix(problems[0].partition(", row ")[0] + ", ")
            what, _, remedy = problem.rpartition(". ")
            remedies.setdefault(remedy, []).append(what or remedy)
        parts = [
            f"{'; '.join(whats[:_MOST_LISTED])}"
            + f"; and so in {len(whats) - _MOST_LISTED} more columns" * (len(whats) > _MOST_LISTED)
            + f". {remedy}"
            for remedy, whats in remedies.items()
        ]
        if parts:
            raise ValueError(" Also, ".join(parts))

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
        texts = {*self._known, *self.schema.times}
        numeric = {name for name, feature in pairs if feature not in texts}
        if self._target == "numbers":
            numeric.add(names[-1])
        carried = [find_column(table, name) for name in self._carried]
        for batch in table.batches(numeric.difference(carried)):
            coded = self._code(table, batch, names, carried)
            if not self._learning:  # or else the rest of the file may have other problems
                self.require_no_problem()
            if len(coded.rows) and not self._problems:
                yield coded
        self.require_no_problem()
