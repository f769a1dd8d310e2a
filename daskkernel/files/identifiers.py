"""Columns that only tell rows apart. As features they leak the target, where rows are sorted by it."""

import re

import numpy as np

from daskkernel.files import cells
from daskkernel.files.libsvm_text import as_floats
from daskkernel.files.tables import Batch

_LEAST_ROWS = 5
_LEAST_DISTINCT = 0.9  # of the rows; a store's number, which repeats, says something about a row
_ID_NAMES = {"uid", "uuid", "guid", "rowid", "idx", "index", "rowindex", "rownames"}
# Names that a quantity may have too, and those of a first column without one.
_COUNTER = re.compile(
    r"(row|record|case|sample|serial|s|sl|sr)?(no|nr|num|number)?|.*id|n|obs|(column)?0+"
)


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def counts_rows(batch: Batch, name: str) -> bool:
    """Whether it runs 0, 1, 2 or 1, 2, 3 and so on."""
    if batch.size < _LEAST_ROWS:
        return False
    numbers, bad = as_floats(cells.as_text(batch, name).drop_null())
    if bad is not None or len(numbers) < _LEAST_ROWS:
        return False
    return numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def is_identifier(batch: Batch, name: str, leading: bool) -> bool:
    """By its name and its values together."""
    words = _words(name)
    if words[-1:] == ["id"] or words[:1] == ["id"] or "".join(words) in _ID_NAMES:
        values = cells.as_text(batch, name).drop_null()
        if len(values) < _LEAST_ROWS or len(values.unique()) < _LEAST_DISTINCT * len(values):
            return False
        numbers, bad = as_floats(values)
        return bad is not None or bool((numbers == np.floor(numbers)).all())
    named = bool(_COUNTER.fullmatch("".join(words))) and (bool(words) or not name.isalpha())
    return leading and named and counts_rows(batch, name)
