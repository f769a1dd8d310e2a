"""LIBSVM text files as lazy Dask arrays, with one base and one width for all their blocks."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from dask.utils import parse_bytes

from daskkernel.files.libsvm_text import BadLine, Parsed, parse
from daskkernel.files.paths import expand, source
from daskkernel.files.unpacked import Unpacked
from daskkernel.io.rows import MOST_FEATURES
from daskkernel.runtime.current import local_executor
from daskkernel.runtime.graphs import unique_name

BLOCK_BYTES = 4_000_000
MOST_SPELLINGS = 2000  # with more, the labels are a regression's, and their spellings are not kept


class Piece(NamedTuple):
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


def pieces(paths: list[Path], size: int = BLOCK_BYTES) -> Iterator[tuple[Piece, bytes]]:
    for path in paths:
        offset, line, unpacked = 0, 1, Unpacked(path.absolute())
        with source(path) as file:
            while text := file.read(size) + file.readline():
                yield Piece(unpacked, offset, len(text), line), text
                offset, line = offset + len(text), line + text.count(b"\n")


class Layout(NamedTuple):
    base: int  # the index of the first column
    features: int

    def matrix(self, parsed: Parsed) -> Any:
        """Columns beyond ``features`` are left out."""
        if self.base and parsed.indices.min(initial=1) == 0:
            raise ValueError(
                "The file has a feature index of 0, but the training rows count from 1. Renumber it."
            )
        width = max(self.features, int(parsed.indices.max(initial=0)) + 1 - self.base)
        matrix = sp.csr_matrix(
            (parsed.values, parsed.indices - self.base, parsed.starts),
            shape=(len(parsed.labels), width),
        )
        return matrix if width == self.features else matrix[:, : self.features]


class Scan(NamedTuple):
    """What one pass over the files finds."""

    pieces: list[Piece]
    labels: list[np.ndarray]
    spellings: list[str]  # distinct, and in the order first seen
    lowest: int
    highest: int
    precomputed: bool  # each line begins with 0:ROW, as for a precomputed kernel

    @property
    def layout(self) -> Layout:
        base = int(self.lowest > 0)
        return Layout(base, max(1, self.highest + 1 - base))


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


def _summary(piece: Piece, text: bytes) -> tuple[Any, ...]:
    parsed = piece.parsed(text)
    spellings = [word.decode() for word in parsed.spellings.unique()[:MOST_SPELLINGS].to_pylist()]
    return (
        piece,
        parsed.labels,
        spellings,
        parsed.indices.min(initial=MOST_FEATURES),
        parsed.indices.max(initial=0),
        _row_numbers(parsed),
    )


def scan(paths: list[Path], size: int = BLOCK_BYTES) -> Scan:
    executor = local_executor()
    stream = pieces(paths, size)
    found = []
    while wave := list(islice(stream, 2 * executor.slots)):
        found += [
            summary for summary in executor.map("scan-libsvm", _summary, wave) if len(summary[1])
        ]
    if not found:
        raise ValueError(f"{paths[0]} has no rows.")
    parts, labels, spellings, lows, highs, numbers = map(list, zip(*found, strict=True))
    return Scan(
        parts,
        labels,
        list(dict.fromkeys(word for words in spellings for word in words)),
        int(min(lows)),
        int(max(highs)),
        _is_precomputed(numbers, max(highs)),
    )


def _read(piece: Piece, layout: Layout) -> Any:
    return layout.matrix(piece.parsed())


def lazy_matrix(found: Scan, layout: Layout) -> Any:
    import dask.array as da

    name = unique_name(f"libsvm-from-{layout.base}")
    tasks = {(name, k, 0): (partial(_read, piece, layout),) for k, piece in enumerate(found.pieces)}
    return da.Array(
        tasks, name, (tuple(map(len, found.labels)), (layout.features,)), meta=sp.csr_matrix((0, 0))
    )


def read_libsvm(
    paths: Any,
    n_features: int | None = None,
    zero_based: bool | str = "auto",
    like: Any = None,
    blocksize: int | str = BLOCK_BYTES,
) -> tuple[Any, Any]:
    """Lazy ``X`` (in CSR blocks) and ``y`` from LIBSVM text.

    The files are scanned now, to check each line and to fix the shape. Their rows are read again,
    in parallel, when ``X`` is used; on a cluster, the workers must see the same paths.

    Parameters
    ----------
    paths : a file, folder or glob pattern, or a list of them
    n_features : int or None
        The width; None is that of the largest index.
    zero_based : bool or "auto"
        "auto" counts from 0 if any file has an index of 0, and else from 1. It refuses a
        precomputed kernel, whose index 0 is the row's number; True reads that as column 0.
    like : an ``X`` from this function, or None
        Take its width and base, as a test file must.
    """
    import dask.array as da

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
    base = found.layout.base if zero_based == "auto" else int(not zero_based)
    needed = max(1, found.highest + 1 - base)
    if found.lowest < base or needed > (n_features or needed):
        raise ValueError(
            f"The feature indices run from {found.lowest} to {found.highest}, outside the "
            f"{n_features or needed} columns that count from {base}. Raise n_features, or pass zero_based=True."
        )
    X = lazy_matrix(found, Layout(base, n_features or needed))
    return X, da.from_array(
        np.concatenate(found.labels), (X.chunks[0],), name=unique_name("libsvm-labels")
    )
