"""Which of a table's columns are a model's features and target, and which hold text."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from daskkernel.files import cells
from daskkernel.files.identifiers import counts_rows, is_identifier
from daskkernel.files.schema import MOST_CATEGORIES, MOST_CLASSES, Schema
from daskkernel.files.tables import Batch, Table

_MOST_LISTED, _TRIED = 12, 1000
_LEAST_WORDS, _DISTINCT = 20, 0.9  # in a column of free text; and its share of distinct values
_OPAQUE = "holds neither numbers nor text"
_TIMESTAMP = re.compile(r"\d{4}[-/]\d\d[-/]\d\d($|[T ]\d\d)")
_LOCAL_DATE = re.compile(r"\d\d?[-/ ](\d\d?|[A-Za-z]{3,9})[-/ ]\d\d(\d\d)?($| \d)")


@dataclass(frozen=True)
class Reading:
    """The user's choices about a file."""

    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    missing: str = "error"  # or "drop", or "fill"
    decimal_comma: bool = False
    encoding: str = "utf-8"
    header: bool | None = None  # None detects it
    say: Callable[[str], None] = print


def listing(table: Table) -> str:
    """For a message about a column that was not found."""
    shown = ", ".join(map(repr, table.names[:_MOST_LISTED]))
    more = ", ..." if len(table.names) > _MOST_LISTED else ""
    return f"Its columns are {shown}{more}.{table.advice}"


def _position(name: str) -> int | None:
    """Of a column that is known only by that."""
    found = re.fullmatch(r"(?:column)?(-?\d+)", name)
    return int(found[1]) if found else None


def find_column(table: Table, name: str) -> str:
    count, position = len(table.names), _position(name)
    if table.by_position and position is not None and -count <= position < count:
        return table.names[position]
    if name in table.names:
        return name
    if len(alike := [own for own in table.names if own.casefold() == name.casefold()]) == 1:
        return alike[0]
    raise ValueError(f"{table.path} has no column {name!r}. {listing(table)}")


def match_columns(table: Table, schema: Schema, with_target: bool) -> list[str]:
    """The table's names for the schema's features, and then for its target."""
    target = [find_column(table, str(schema.target))] if with_target else []
    if table.by_position and (schema.width is not None or not table.is_text):
        others, label = [n for n in table.names if n not in target], _position(str(schema.target))
        if len(others) == len(schema.names) and (table.is_text or not schema.categories):
            return others + target
        if label is not None and not with_target and len(others) + 1 == schema.width:
            places = (_position(name) or 0 for name in schema.names)
            return [others[place - (place > label)] for place in places]
        if schema.width not in (None, len(table.names)):
            raise ValueError(
                f"{table.path} has {len(table.names):,} columns. Give it {schema.width:,} as in training, "
                f"or only the model's {len(schema.names):,} features."
            )
    features = [find_column(table, name) for name in schema.names]
    counts = Counter(table.names)
    for name in features + target:
        if counts[name] > 1:
            raise ValueError(
                f"{table.path} has {counts[name]} columns named {name!r}. Rename them."
            )
    if target and target[0] in features:
        raise ValueError(f"Column {target[0]!r} is one of the model's features. Check --target.")
    return features + target


def _holds_text(batch: Batch, name: str) -> bool:
    if cells.is_numeric(batch.columns[name]):
        return False
    values = cells.as_text(batch, name).drop_null()
    if len(values) == 0 or cells.looks_numeric(values[0].as_py()):
        return False
    present = [value for value in values.unique().to_pylist() if value.lower() not in cells.MISSING]
    return bool(present) and not any(map(cells.looks_numeric, present))


def _holds_times(batch: Batch, name: str, form: re.Pattern[str] = _TIMESTAMP) -> bool:
    if cells.is_numeric(batch.columns[name]):
        return False
    values = cells.as_text(batch, name).drop_null()[:_TRIED].to_pylist()
    present = [value for value in values if value.lower() not in cells.MISSING]
    return 2 * sum(map(bool, map(form.match, present))) > len(present)


def _unusable(batch: Batch, name: str) -> str | None:
    """Why a column can be no feature."""
    if cells.is_numeric(batch.columns[name]):
        return None
    try:
        values = cells.as_text(batch, name).drop_null()
    except ValueError:
        return _OPAQUE
    distinct = values.unique()
    tried = [text for text in distinct[:_TRIED].to_pylist() if text.lower() not in cells.MISSING]
    words = sum(not cells.looks_numeric(text) for text in tried)
    scattered = len(distinct) > MOST_CATEGORIES or len(distinct) > _DISTINCT * batch.size
    if words >= max(_LEAST_WORDS, len(tried) / 10) and scattered and not _holds_times(batch, name):
        return f"is text with {len(distinct):,} values in {batch.size:,} rows"
    return None


def is_quantity(batch: Batch, name: str) -> bool:
    """Whether a column has more distinct numbers than a set of classes would have."""
    values = cells.as_text(batch, name).drop_null().unique()
    return len(values) > MOST_CLASSES and cells.looks_numeric(values[0].as_py())


def _without_identifiers(
    table: Table, first: Batch, names: list[str], kept: set[str], reading: Reading
) -> list[str]:
    leading = next((name for name in table.names if name not in table.indexes), "")
    found = [n for n in names if n not in kept and is_identifier(first, n, n == leading)]
    if len(found) == len(names):  # then they are all that there is to fit
        found = []
    for name in found:
        reading.say(
            f"Ignoring the column {name!r}, which only tells the rows apart. To use it, pass --keep for it."
        )
    if leading in set(names) - kept - set(found) and counts_rows(first, leading):
        reading.say(
            f"Warning: the feature {leading!r} counts the rows. Pass --ignore for it, unless their order matters."
        )
    return [name for name in names if name not in found]


def require_one_role(table: Table, target: str | None, reading: Reading) -> None:
    roles = {} if target is None else {find_column(table, target): "--target"}
    for option in "--ignore", "--keep", "--categorical":
        for name in getattr(reading, option.removeprefix("--")):
            other = roles.setdefault(find_column(table, name), option)
            if other not in (option, "--keep"):
                raise ValueError(
                    f"Column {name!r} cannot take both {other} and {option}. Leave one out."
                )


def infer_schema(table: Table, first: Batch, target: str | None, reading: Reading) -> Schema:
    """From the first batch. A later cell that does not fit is an error, never another schema."""
    target = None if target is None else find_column(table, target)
    left_out = {target, *(find_column(table, name) for name in reading.ignore)}
    forced = {find_column(table, name) for name in reading.categorical}
    kept = forced | {find_column(table, name) for name in reading.keep}
    for name in table.indexes:
        if name not in left_out | kept:
            reading.say(
                f"Ignoring the column {name!r}, which is a saved index or has no name. To use it, pass --keep for it."
            )
            left_out.add(name)
    forced |= set(table.categorical)
    names = [name for name in table.names if name not in left_out]
    if table.may_have_identifiers:
        names = _without_identifiers(table, first, names, kept, reading)
    for name in [name for name in names if name not in kept]:
        if reason := _unusable(first, name):
            reading.say(f"Ignoring the column {name!r}, which {reason}.")
            names.remove(name)
        if reason != _OPAQUE and _holds_times(first, name, _LOCAL_DATE):
            reading.say(
                f"Warning: the dates in column {name!r} count as text. To use them as times, "
                "write them year first, like 2024-12-31."
            )
    if not names:
        raise ValueError(f"{table.path} has no column left to use as a feature. {listing(table)}")
    times = [name for name in names if name not in forced and _holds_times(first, name)]
    for name in times:
        reading.say(f"The column {name!r} holds times, which count as seconds since 1970.")
    texts = [n for n in names if n in forced or (n not in times and _holds_text(first, n))]
    schema = Schema(target, names, {name: [] for name in texts}, times=times)
    schema.width = len(table.names) if table.by_position else None
    schema.fills, schema.drops = reading.missing == "fill", reading.missing == "drop"
    return schema
