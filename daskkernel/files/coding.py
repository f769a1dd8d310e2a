"""Turning the batches of tables into coded rows, and naming every cell that cannot be."""

import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from daskkernel.files import cells
from daskkernel.files.schema import MOST_CATEGORIES, MOST_CLASSES, Schema, require_classes
from daskkernel.files.tables import Batch, Table

_MOST_LABELS = 100_000  # distinct ones, at which reading stops


@dataclass(frozen=True)
class Reading:
    """The user's choices about a file."""

    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    missing: str = "error"  # or "drop", or "fill"
    decimal_comma: bool = False
    encoding: str = "utf-8"
    say: Callable[[str], None] = print


class Coded(NamedTuple):
    rows: np.ndarray
    targets: Any  # numbers, or places among ``Coder.labels``; None if they were not asked for


def find_column(table: Table, name: str) -> str:
    if (
        table.by_position
        and name.removeprefix("-").isdigit()
        and -len(table.names) <= int(name) < len(table.names)
    ):
        return table.names[int(name)]
    if name not in table.names:
        if len(alike := [own for own in table.names if own.casefold() == name.casefold()]) == 1:
            return alike[0]
        shown = ", ".join(map(repr, table.names[:12])) + (", ..." if len(table.names) > 12 else "")
        raise ValueError(f"{table.path} has no column {name!r}. Its columns are {shown}.")
    return name


def _holds_text(batch: Batch, name: str) -> bool:
    if cells.is_numeric(batch.columns[name]):
        return False
    values = cells.as_text(batch, name).drop_null()
    if len(values) == 0 or cells.looks_numeric(values[0].as_py()):
        return False
    present = [value for value in values.unique().to_pylist() if value.lower() not in cells.MISSING]
    return bool(present) and not any(map(cells.looks_numeric, present))


def is_quantity(table: Table, name: str) -> bool:
    """Whether a column begins with more distinct numbers than a set of classes would have."""
    first = next(table.batches(), None)
    name = find_column(table, name)
    values = [] if first is None else cells.as_text(first, name).drop_null().unique().to_pylist()
    return len(values) > MOST_CLASSES and cells.looks_numeric(values[0])


def infer_schema(table: Table, target: str | None, reading: Reading) -> Schema:
    """From the first batch. A later cell that does not fit is an error, never another schema."""
    target = None if target is None else find_column(table, target)
    ignored, forced = (
        {find_column(table, name) for name in names}
        for names in (reading.ignore, reading.categorical)
    )
    for name in set(table.unnamed) - ignored - {target}:
        reading.say(f"Ignoring the column without a name ({name}).")
    names = [
        name
        for name in table.names
        if name != target and name not in ignored and name not in table.unnamed
    ]
    if (first := next(table.batches(), None)) is None or not names:
        raise ValueError(f"{table.path} has no rows, or no column besides the target.")
    return Schema(
        target,
        names,
        {name: [] for name in names if name in forced or _holds_text(first, name)},
        fills=reading.missing == "fill",
    )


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

    def _categories(self, batch: Batch, name: str) -> np.ndarray:
        known = self._known[name]
        trained = len(self.schema.categories[name])
        codes = cells.as_codes(batch, name, known)
        new = list(known)[trained:]
        if not self._learning:
            if new and name not in self._strangers:
                self._strangers.add(name)
                self._reading.say(
                    f"{batch.place(name, int(np.argmax(codes >= trained)))}: {new[0][:40]!r} "
                    "was not in the training rows, so it matches no category."
                )
            self._known[name] = dict(list(known.items())[:trained])
            return codes
        if len(known) > MOST_CATEGORIES:
            raise ValueError(
                f"{batch.path}, column {name!r} is text with over {MOST_CATEGORIES} distinct values, such as "
                f"{new[0][:40]!r}. That is too many to encode: pass --ignore for it, or make it numbers."
            )
        if name not in self._reading.categorical and (
            number := next(filter(cells.looks_numeric, new), None)
        ):
            raise ValueError(
                f"{batch.place(name, int(np.argmax(codes == known[number])))}: the number {number!r} is in a column of "
                "text. Correct the column, or pass --ignore or --categorical for it."
            )
        self.schema.categories[name] += new
        return codes

    def _targets(self, batch: Batch, name: str) -> np.ndarray:
        if self._target == "numbers":
            return cells.as_numbers(batch, name, self._reading.decimal_comma)
        codes = cells.as_codes(batch, name, self.labels)
        if len(self.labels) > _MOST_LABELS:
            require_classes(repr(name), len(self.labels), batch.first_row - 1 + len(codes), False)
        # Among labels that are numbers, "NA" is a gap. Among words it may be one of them.
        gaps = [k for label, k in self.labels.items() if label.lower() in cells.MISSING]
        if gaps and all(
            label.lower() in cells.MISSING or cells.looks_numeric(label) for label in self.labels
        ):
            codes[np.isin(codes, gaps)] = np.nan
        return codes

    def _kept(self, batch: Batch, names: list[str], values: np.ndarray) -> np.ndarray:
        """Which rows to keep, when some cell is not finite."""
        gaps, missing = np.isnan(values), self._reading.missing
        kept = np.ones(len(values), bool)
        for name in batch.columns:  # a blank row is no row
            kept &= cells.as_text(batch, name).is_null().to_numpy(zero_copy_only=False)
            if not kept.any():
                break
        kept = ~kept
        wrong = np.isinf(values) | (gaps & kept[:, None] & (missing == "error"))
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            ways = "--missing fill or --missing drop" if self._target else "--missing fill"
            problem = (
                f"the value is missing. Fill it in, or pass {ways}"
                if gaps[row, column]
                else "the value is infinite. Correct it"
            )
            raise ValueError(f"{batch.place(names[column], row)}: {problem}.")
        unusable = kept & (
            gaps.any(axis=1) if missing == "drop" else gaps[:, len(self.schema.names) :].any(axis=1)
        )
        self.dropped += int(unusable.sum())
        return kept & ~unusable

    def _code(self, batch: Batch, names: list[str]) -> Coded:
        width = len(self.schema.names)
        values = np.empty((len(batch.columns[names[0]]), len(names)), order="F")
        for k, (name, own) in enumerate(zip(names, self.schema.names, strict=False)):
            values[:, k] = (
                self._categories(batch, name)
                if own in self._known
                else cells.as_numbers(batch, name, self._reading.decimal_comma)
            )
        if self._target:
            values[:, width] = self._targets(batch, names[width])
        with np.errstate(invalid="ignore", over="ignore"):
            sums = values.sum(axis=0)
            counts = np.full(len(names), len(values))
        if not np.isfinite(sums).all():
            values = values[self._kept(batch, names, values)]
            sums = np.nansum(values, axis=0)
            counts = np.count_nonzero(~np.isnan(values), axis=0)
        if self._learning:
            self._sums, self._counts = self._sums + sums[:width], self._counts + counts[:width]
            self.schema.means = (self._sums / np.maximum(self._counts, 1)).tolist()
        return Coded(values[:, :width], values[:, width].copy() if self._target else None)

    def mention_look_alikes(self) -> None:
        """They may be typing slips, or distinct like the letters a and A; only the user knows."""
        for name, values in (
            self.schema.categories | {str(self.schema.target): list(self.labels)}
        ).items():
            first: dict[str, str] = {}
            for value in values:
                other = first.setdefault(
                    unicodedata.normalize("NFKC", value).casefold().rstrip("."), value
                )
                if other != value and not cells.looks_numeric(value):
                    self._reading.say(
                        f"Warning: column {name!r} has both {other!r} and {value!r}; they count as different."
                    )
                    break

    def __call__(self, table: Table) -> Iterator[Coded]:
        schema = self.schema
        wanted = [*self.schema.names, *[str(self.schema.target)] * bool(self._target)]
        bare = (
            table.by_position
            and not self._target
            and len(table.names) == len(schema.names)
            and not schema.categories
        )
        names = table.names if bare else [find_column(table, name) for name in wanted]
        numeric = {
            *names[: len(schema.names) + (self._target == "numbers")]
        } - schema.categories.keys()
        for batch in table.batches(numeric):
            if len((coded := self._code(batch, names)).rows):
                yield coded
