"""Parsing whole lines of LIBSVM text. One loop finds the tokens; Arrow turns them into floats."""

from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from daskkernel.io.rows import MOST_FEATURES
from daskkernel.native.jit import compiled, inlined
from daskkernel.native.types import Indices

Bytes: TypeAlias = NDArray[np.uint8]

_TAB, _NEWLINE, _RETURN, _SPACE, _HASH, _COLON, _ZERO, _NINE, _Q, _I, _D = b"\t\n\r #:09qid"
_MALFORMED, _TOO_LARGE, _UNORDERED, _CONTROL = 1, 2, 3, 4
_PROBLEMS = {
    _MALFORMED: "each feature must be written as index:value",
    _TOO_LARGE: f"a feature index exceeds the limit of {MOST_FEATURES:,}",
    _UNORDERED: "the feature indices must increase",
    _CONTROL: "there is a control character, as in a damaged or binary file",
}


class BadLine(ValueError):
    """``args`` are the number of lines before it, and what is wrong."""


class Parsed(NamedTuple):
    labels: np.ndarray
    values: np.ndarray
    indices: np.ndarray
    starts: np.ndarray
    spellings: pa.Array  # the labels as they were written


@inlined
def _copy_token(text: Bytes, at: int, out: Bytes, end: int) -> tuple[int, int]:
    while text[np.uint64(at)] > _SPACE and text[np.uint64(at)] != _HASH:
        out[np.uint64(end)] = text[np.uint64(at)]
        at, end = at + 1, end + 1
    return at, end


@inlined
def _is_query(text: Bytes, at: int) -> bool:
    """The final newline ends the comparison before the end of the text."""
    return text[at] == _Q and text[at + 1] == _I and text[at + 2] == _D and text[at + 3] == _COLON


@compiled
def _tokenize(
    text: Bytes, most_rows: int, most_entries: int
) -> tuple[int, int, Bytes, Indices, Indices, Indices, Indices]:
    """``text`` ends with a newline. Each row's label and values are copied out side by side."""
    digits = np.empty(len(text), np.uint8)
    ends = np.zeros(most_rows + most_entries + 1, np.int64)
    indices = np.empty(most_entries, np.int32)
    starts = np.zeros(most_rows + 1, np.int64)
    lines = np.empty(most_rows, np.int64)
    at = line = rows = entries = problem = 0
    labelled, last = False, -1
    while at < len(text) and not problem:
        byte, token = text[at], rows + entries
        if byte == _NEWLINE or (byte == _RETURN and text[at + 1] != _NEWLINE):
            at, line, labelled = at + 1, line + 1, False
        elif byte == _SPACE or _TAB <= byte <= _RETURN:
            at += 1
        elif byte < _SPACE:
            problem = _CONTROL
        elif byte == _HASH:
            while text[at] != _NEWLINE and text[at] != _RETURN:
                at += 1
        elif not labelled:
            at, ends[token + 1] = _copy_token(text, at, digits, ends[token])
            lines[rows], rows, labelled, last = line, rows + 1, True, -1
            starts[rows] = entries
        elif last < 0 and _is_query(text, at):
            at = _copy_token(text, at, digits, ends[token])[0]
        else:
            index, first = 0, at
            while _ZERO <= text[at] <= _NINE and index < MOST_FEATURES:
                index, at = 10 * index + text[at] - _ZERO, at + 1
            if index >= MOST_FEATURES:
                problem = _TOO_LARGE
            elif at == first or text[at] != _COLON:
                problem = _MALFORMED
            elif index <= last:
                problem = _UNORDERED
            else:
                at, ends[token + 1] = _copy_token(text, at + 1, digits, ends[token])
                indices[entries], entries, last = index, entries + 1, index
                starts[rows] = entries
    ends, indices = ends[: rows + entries + 1], indices[:entries]
    return problem, line, digits, ends, indices, starts[: rows + 1], lines[:rows]


def as_floats(strings: pa.Array) -> tuple[np.ndarray, int | None]:
    """Arrow strings as floats; or, if one is not a number, the position of the first such."""
    try:
        return strings.cast(pa.float64()).to_numpy(zero_copy_only=False), None
    except pa.ArrowInvalid:
        if len(strings) == 1:
            return np.zeros(0), 0
    half = len(strings) // 2
    if (bad := as_floats(strings[:half])[1]) is None:
        bad = half + (as_floats(strings[half:])[1] or 0)
    return np.zeros(0), bad


def parse(text: bytes) -> Parsed:
    text = text.removeprefix(b"\xef\xbb\xbf") + b"\n"
    array = np.frombuffer(text, np.uint8)
    most = np.count_nonzero(array <= _RETURN), np.count_nonzero(array == _COLON)
    problem, line, digits, ends, indices, starts, lines = _tokenize(array, *most)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(digits)]
    tokens = pa.Array.from_buffers(pa.large_binary(), len(ends) - 1, buffers)
    numbers, bad = as_floats(tokens)
    at_labels = starts[:-1] + np.arange(len(lines))
    if bad is None and not np.isfinite(numbers).all():
        bad = int(np.isfinite(numbers).argmin())
    if bad is not None:
        token = tokens[bad].as_py().decode(errors="replace")[:40]
        hint = ""
        if "," in token:
            hint = " (use a point, not a decimal comma; there is one label to a line)"
        elif token == "?":
            hint = " (0:? marks a precomputed kernel; give the rows' features instead)"
        row = at_labels.searchsorted(bad, "right") - 1
        raise BadLine(lines[row], f"{token!r} is not a finite number{hint}")
    if problem:
        raise BadLine(line, _PROBLEMS[problem])
    values = np.delete(numbers, at_labels)
    return Parsed(numbers[at_labels], values, indices, starts, tokens.take(at_labels))
