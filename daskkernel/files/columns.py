"""Which of a table's columns are a model's features and target, and which hold text."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from daskkernel.files import cells
from daskkernel.files.identifiers import counts_rows, is_identifier
from daskkernel.files.schema import MOST_CLASSES, Schema
from daskkernel.files.tables import Batch, Table

_MOST_LISTED = 12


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


def find_column(table: Table, name: str) -> str:
    count = len(table.names)
    if table.by_position and name.removeprefix("-").isdecimal() and -count <= int(name) < count:
        return table.names[int(name)]
    if name in table.names:
        return name
    if len(alike := [own for own in table.names if own.casefold() == name.casefold()]) == 1:
        return alike[0]
    raise ValueError(f"{table.path} has no column {name!r}. {listing(table)}")


def match_columns(table: Table, schema: Schema, with_target: bool) -> list[str]:
    """The table's names for the schema's features, and then for its target."""
    target = [find_column(table, str(schema.target))] if with_target else []
    if table.by_position:
        others = [name for name in table.names if name not in target]
        if len(others) == len(schema.names) and not schema.categories:
            return others + target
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
    if not (names := [name for name in table.names if name not in left_out]):
        raise ValueError(f"{table.path} has no column left to use as a feature. {listing(table)}")
    if table.may_have_identifiers:
        names = _without_identifiers(table, first, names, kept, reading)
    texts = [name for name in names if name in forced or _holds_text(first, name)]
    width = len(table.names) if table.by_position else None
    fills = reading.missing == "fill"
    return Schema(target, names, {name: [] for name in texts}, fills=fills, width=width)
