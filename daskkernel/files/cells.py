"""What the cells of one column hold: numbers, text, or nothing."""

import re
import unicodedata
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from daskkernel.files.libsvm_text import as_floats
from daskkernel.files.tables import Batch, Column

MISSING = "", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?"
# Among words too. "None" and "Na" are left out, as they name real things.
GAP_WORDS = "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?"
_DECIMAL_COMMA = re.compile(r"[-+]?[\d. ]*,\d+([eE][-+]?\d+)?")
# Digits with at most the signs, units and separators that spreadsheets put around a number.
_NUMBER_LIKE = re.compile(
    r"[-+\u2212(\s'$€£¥]*[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[-\s%$€£)]*|[-+]?inf(inity)?",
    re.IGNORECASE,
)


def looks_numeric(text: str) -> bool:
    return _NUMBER_LIKE.fullmatch(text) is not None


def gaps_among_numbers(labels: Collection[str], kept: Collection[str]) -> list[str]:
    """Among labels that are numbers, every spelling of a missing value is a gap."""
    gaps = [label for label in labels if label.lower() in MISSING and label not in kept]
    numbers = (label in gaps or looks_numeric(label) for label in labels)
    return gaps if 0 < len(gaps) < len(labels) and all(numbers) else []


def is_numeric(column: Column) -> bool:
    """By its type."""
    if isinstance(column, np.ndarray):
        return column.dtype.kind in "biuf"
    kind = column.type
    number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    return number or pa.types.is_boolean(kind)


def as_text(batch: Batch, name: str) -> pa.Array:
    """Trimmed, and null where empty."""
    column = batch.columns[name]
    try:
        if isinstance(column, np.ndarray):
            column = pa.array(column.tolist(), from_pandas=True)
        if pa.types.is_boolean(column.type):
            column = pc.if_else(column, "True", "False")  # as Python and pandas write them
        text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise ValueError(
            f"{batch.path}, column {name!r} holds neither numbers nor text. Pass --ignore for it."
        ) from None
    return pc.if_else(pc.equal(text, ""), None, text)


def as_times(batch: Batch, name: str) -> np.ndarray:
    """Seconds since 1970, in UTC; NaN where a value is missing. Numbers are taken to be such."""
    if is_numeric(batch.columns[name]):
        return as_numbers(batch, name, False)
    text = as_text(batch, name)
    text = pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(MISSING)), None, text).to_pandas()
    times = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if (bad := (times.isna() & text.notna()).to_numpy()).any():
        raise ValueError(
            f"{batch.place(name, int(bad.argmax()))}: {text[bad.argmax()][:40]!r} is not a time like "
            "2024-12-31 23:59. Correct it, or pass --ignore for the column."
        )
    seconds = (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return seconds.to_numpy(np.float64, na_value=np.nan)


def as_given(batch: Batch, name: str) -> np.ndarray:
    """Whole numbers as they are, and anything else as its text."""
    column = batch.columns[name]
    if isinstance(column, pa.Array) and pa.types.is_integer(column.type) and not column.null_count:
        return column.to_numpy()
    return as_text(batch, name).fill_null("").to_numpy(zero_copy_only=False)


def blank_rows(batch: Batch) -> np.ndarray:
    blank = np.ones(batch.size, bool)
    for name in batch.columns:
        blank &= as_text(batch, name).is_null().to_numpy(zero_copy_only=False)
        if not blank.any():
            break
    return blank


def _not_a_number(batch: Batch, name: str, row: int, value: str) -> ValueError:
    if _DECIMAL_COMMA.fullmatch(value):
        remedy = "has a decimal comma or a thousands separator. Pass --decimal-comma, or remove the separators"
    else:
        remedy = (
            "is not a plain number, in a column of numbers. "
            "Correct it, or pass --ignore or --categorical for the column"
        )
    return ValueError(f"{batch.place(name, row)}: {value[:40]!r} {remedy}.")


def as_numbers(batch: Batch, name: str, decimal_comma: bool) -> np.ndarray:
    """NaN where a value is missing."""
    column = batch.columns[name]
    if is_numeric(column):
        if isinstance(column, np.ndarray):
            return column
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    text = as_text(batch, name)
    lower = pc.utf8_lower(text)
    plain = pc.if_else(pc.is_in(lower, pa.array(MISSING)), None, lower)
    truths = pc.index_in(plain, pa.array(["false", "true"]))
    if truths.null_count == plain.null_count:
        return truths.cast(pa.float64()).to_numpy(zero_copy_only=False)
    if decimal_comma:  # a point could then be a thousands separator, so it must not parse
        plain = pc.replace_substring(pc.replace_substring(plain, ".", "'"), ",", ".")
    numbers, bad = as_floats(plain)
    if bad is not None:
        raise _not_a_number(batch, name, bad, text[bad].as_py())
    return numbers


def as_codes(batch: Batch, name: str, known: dict[str, int], gaps: Collection[str]) -> np.ndarray:
    """Each value's number in ``known``, to which new ones are added; NaN for an empty cell or ``gaps``."""
    column = batch.columns[name]
    if isinstance(column, np.ndarray) or pa.types.is_nested(column.type):
        column = as_text(batch, name)
    encoded = column.dictionary_encode()
    texts = as_text(batch._replace(columns={name: encoded.dictionary}), name).to_pylist()
    numbers = [
        known.setdefault(unicodedata.normalize("NFC", text), len(known))
        if text and text not in gaps
        else np.nan
        for text in texts
    ]
    places = encoded.indices.cast(pa.int64()).fill_null(len(numbers))
    return np.array([*numbers, np.nan])[places.to_numpy()]
