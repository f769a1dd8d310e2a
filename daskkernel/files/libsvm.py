"""LIBSVM text files as lazy Dask arrays, with one base and one width for all their blocks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.utils import parse_bytes

from daskkernel.files.libsvm_text import BadLine, Parsed, parse
from daskkernel.files.paths import expand, source
from daskkernel.files.unpacked import Unpacked
from daskkernel.io.rows import MOST_FEATURES
from daskkernel.io.store import Location
from daskkernel.runtime.current import local_executor
from daskkernel.runtime.graphs import unique_name

BLOCK_BYTES = 4_000_000
MOST_SPELLINGS = 2000  # with more, the labels are a regression's, and their spellings are not kept


class Lines(NamedTuple):
    """Whole lines of one file."""

    file: Unpacked
    offset: int
    length: int
    first_line: int

    def parsed(self, text: bytes | None = None) -> Parsed:
        if text is None:
            text = self.file.read(self.offset, self.length)
        try:
            return parse(text)
        except BadLine as error:
            line, problem = error.args
            raise ValueError(
                f"{self.file.path}, line {self.first_line + line}: {problem}. Correct that line."
            ) from None


def pieces(paths: list[Path], size: int = BLOCK_BYTES) -> Iterator[tuple[Lines, bytes]]:
    for path in paths:
        offset, line, unpacked = 0, 1, Unpacked(path.absolute())
        with source(path) as file:
            while text := file.read(size) + file.readline():
                yield Lines(unpacked, offset, len(text), line), text
                offset, line = offset + len(text), line + text.count(b"\n")


class Numbering(NamedTuple):
    base: int  # the index of the first column
    features: int

    def matrix(self, parsed: Parsed) -> sp.csr_matrix:
        """Columns beyond ``features`` are left out."""
        if self.base and parsed.indices.min(initial=1) == 0:
            raise ValueError(
                "The file has a feature index of 0, but the training rows count from 1. Renumber it."
            )
        width = max(self.features, int(parsed.indices.max(initial=0)) + 1 - self.base)
        parts = parsed.values, parsed.indices - self.base, parsed.starts
        matrix = sp.csr_matrix(parts, shape=(len(parsed.labels), width))
        return matrix if width == self.features else matrix[:, : self.features]


class Scan(NamedTuple):
    """What one pass over the files finds."""

    pieces: list[Lines]
    labels: list[np.ndarray]
    spellings: list[str]  # distinct, and in the order first seen
    lowest: int
    highest: int
    precomputed: bool  # each line begins with 0:ROW, as for a precomputed kernel

    @property
    def numbering(self) -> Numbering:
        base = int(self.lowest > 0)
        return Numbering(base, max(1, self.highest + 1 - base))


def _row_numbers(parsed: Parsed) -> np.ndarray | None:
    """The values at index 0, if every row has one and more besides."""
    firsts = parsed.starts[:-1]
    if (np.diff(parsed.starts) < 2).any() or parsed.indices[firsts].any():
        return None
    return parsed.values[firsts]


def _is_precomputed(numbers: list[np.ndarray | None], highest: int) -> bool:
    """Each row has its own number, which is that of a column."""
    if any(part is None for part in numbers):
        return False
    rows = np.sort(np.concatenate([part for part in numbers if part is not None]))
    whole = len(rows) > 2 and not (rows % 1).any() and np.diff(rows).all()
    return bool(whole and rows[0] >= 1 and rows[-1] <= highest)


def refuse_precomputed(found: Scan, remedy: str) -> None:
    if found.precomputed:
        raise ValueError(
            f"{found.pieces[0].file.path} holds a precomputed kernel: each line begins with "
            f"0:ROW, its row number, which is no feature. {remedy}"
        )


def _summary(piece: Lines, text: bytes) -> tuple[Any, ...]:
    parsed = piece.parsed(text)
    spellings = [word.decode() for word in parsed.spellings.unique()[:MOST_SPELLINGS].to_pylist()]
    ends = parsed.indices.min(initial=MOST_FEATURES), parsed.indices.max(initial=0)
    return piece, parsed.labels, spellings, *ends, _row_numbers(parsed)


def scan(paths: list[Path], size: int = BLOCK_BYTES) -> Scan:
    executor = local_executor()
    stream = pieces(paths, size)
    found = []
    while wave := list(islice(stream, 2 * executor.slots)):
        found += [one for one in executor.map("scan-libsvm", _summary, wave) if len(one[1])]
    if not found:
        raise ValueError(f"{paths[0]} has no rows.")
    parts, labels, spellings, lows, highs, numbers = map(list, zip(*found, strict=True))
    words = list(dict.fromkeys(word for words in spellings for word in words))
    lowest, highest = int(min(lows)), int(max(highs))
    return Scan(parts, labels, words, lowest, highest, _is_precomputed(numbers, highest))


def _read(piece: Lines, numbering: Numbering) -> sp.csr_matrix:
    return numbering.matrix(piece.parsed())


def lazy_csr(label: str, readers: Sequence[Callable], sizes: Iterable[int], width: int) -> da.Array:
    """A Dask array with a block of rows from each reader."""
    name = unique_name(label)
    tasks = {(name, k, 0): (read,) for k, read in enumerate(readers)}
    return da.Array(tasks, name, (tuple(sizes), (width,)), meta=sp.csr_matrix((0, 0)))


def lazy_matrix(found: Scan, numbering: Numbering) -> da.Array:
    readers = [partial(_read, piece, numbering) for piece in found.pieces]
    label = f"libsvm-from-{numbering.base}"
    return lazy_csr(label, readers, map(len, found.labels), numbering.features)


def read_libsvm(
    paths: Location | Iterable[Location],
    n_features: int | None = None,
    zero_based: bool | str = "auto",
    like: da.Array | None = None,
    blocksize: int | str = BLOCK_BYTES,
) -> tuple[da.Array, da.Array]:
    """Lazy ``X`` and ``y`` from LIBSVM text.

    The files are scanned now, to check each line and to fix the shape. Their rows are read again,
    in parallel, when ``X`` is used; on a cluster, the workers must see the same paths.

    Parameters
    ----------
    paths : str, path-like or a list of them
        Files, folders or glob patterns. Files may be compressed.
    n_features : int or None, default=None
        The width; None is that of the largest index.
    zero_based : bool or "auto", default="auto"
        "auto" counts from 0 if any file has an index of 0, and else from 1. It refuses a
        precomputed kernel, whose index 0 is the row's number; True reads that as column 0.
    like : dask.array.Array or None, default=None
        An ``X`` from this function, whose width and base are taken, as a test file's must be.
    blocksize : int or str, default=4_000_000
        The bytes of text in each block, as a number or as in "4MB".

    Returns
    -------
    X : dask.array.Array of shape (n, n_features)
        In CSR blocks.
    y : dask.array.Array of shape (n,)
        The labels as floats, in the same chunks of rows.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import daskkernel as dk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "train.svm")
    ...     _ = path.write_text("+1 1:0.5 3:2\\n-1 2:1\\n")
    ...     X, y = dk.read_libsvm(path)
    ...     X.compute().toarray().tolist(), y.compute().tolist()
    ([[0.5, 0.0, 2.0], [0.0, 1.0, 0.0]], [1.0, -1.0])
    """
    found = scan(expand(paths), max(1, parse_bytes(blocksize)))
    if like is not None:
        if not getattr(like, "name", "").startswith("libsvm-from-"):
            raise ValueError(
                "like must be an X as read_libsvm returned it. Or pass n_features and zero_based."
            )
        n_features = like.shape[1]
        zero_based = like.name.startswith("libsvm-from-0")
    if zero_based == "auto":
        refuse_precomputed(
            found, "Pass zero_based=True, and fit X[:, 1:] with kernel='precomputed'."
        )
    base = found.numbering.base if zero_based == "auto" else int(not zero_based)
    needed = max(1, found.highest + 1 - base)
    if found.lowest < base or needed > (n_features or needed):
        raise ValueError(
            f"The feature indices run from {found.lowest} to {found.highest}, outside the "
            f"{n_features or needed} columns that count from {base}. Raise n_features, or pass zero_based=True."
        )
    X = lazy_matrix(found, Numbering(base, n_features or needed))
    labels = np.concatenate(found.labels)
    return X, da.from_array(labels, (X.chunks[0],), name=unique_name("libsvm-labels"))
