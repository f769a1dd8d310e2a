"""Which files a name stands for, and what kind they are."""

import glob
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import fsspec

from daskkernel.io.store import Location

_KINDS = {"csv": (".csv", ".tsv", ".tab"), "parquet": (".parquet", ".pq"), "npy": (".npy",)}
_KINDS["arff"] = (".arff",)
_COMPRESSED = ".gz", ".bz2", ".xz"
_ARFF = re.compile(rb"(\xef\xbb\xbf)?(\s|%.*\n)*+@relation\s", re.IGNORECASE)
_LIBSVM_LINE = re.compile(  # a label, and then a feature that is not a time of day among fields
    rb"^(\xef\xbb\xbf)?[ \t]*[-+]?[.\d]+([eE][-+]?\d+)?(,\d+)*[ \t]+(qid|\d+):[^\s:;]*(\s|$)",
    re.MULTILINE,
)


def is_zarr(path: Path) -> bool:
    return (path / "zarr.json").exists() or (path / ".zarray").exists()


def plain_suffix(path: Path) -> str:
    """In lower case, and without that of any compression."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path).suffix.lower()


def named_kind(path: Path) -> str | None:
    return next((kind for kind, ends in _KINDS.items() if plain_suffix(path) in ends), None)


def _inside(path: Path) -> list[Path]:
    if path.is_file() or is_zarr(path):
        return [path]
    if not path.is_dir():
        raise ValueError(f"{path} is a pipe, a device or a broken link. Give a plain file.")
    files = sorted(filter(Path.is_file, path.rglob("*")))
    found = [p for p in files if not any(part[0] in "._" for part in p.relative_to(path).parts)]
    return [p for p in found if named_kind(p)] or found


def expand(names: Location | Iterable[Location]) -> list[Path]:
    """The files behind paths, folders and glob patterns, each pattern's in sorted order."""
    paths = []
    for name in [names] if isinstance(names, str | os.PathLike) else names:
        name = os.path.expanduser(name)
        matches = [name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True))
        if not (found := [path for match in matches for path in _inside(Path(match))]):
            raise FileNotFoundError(f"No file matches {name}. Check the path.")
        paths += found
    return paths


def opened(path: Path, mode: str = "rb", **options: str) -> IO:
    """Compressed if the name says so."""
    return fsspec.filesystem("file").open(os.fspath(path), mode, compression="infer", **options)


def is_compressed(path: Path) -> bool:
    return fsspec.utils.infer_compression(os.fspath(path)) is not None


@contextmanager
def source(path: Path, mode: str = "rb", **options: str) -> Iterator[IO]:
    """A file to read. Its checksum, if it is compressed, is checked once its end is read."""
    try:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                if len(archive.namelist()) != 1:
                    raise ValueError(f"{path} is a zip archive of several files. Unpack it first.")
        with opened(path, mode, **options) as file:
            yield file
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        if getattr(error, "errno", None):  # of the system, not of the contents
            raise
        raise ValueError(f"{path} is damaged or cut short ({error}). Copy it again.") from None


@contextmanager
def text_of(path: Path, encoding: str) -> Iterator[IO[str]]:
    """Without a byte-order mark, and with its own line ends."""
    try:
        with source(path, "rt", encoding=encoding, newline="") as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
    except UnicodeError:
        raise ValueError(
            f"{path}: the text is in another encoding. Save it as UTF-8, or pass the right --encoding."
        ) from None


def kind_of(path: Path) -> str:
    if path.is_dir():
        return "zarr"
    if kind := named_kind(path):
        return kind
    with source(path) as file:
        head = file.read(1 << 16)
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith(b"PK\x03\x04"):
        raise ValueError(
            f"{path} is a zip archive, such as a workbook, a model or .npz. Save the data as CSV, Parquet or .npy."
        )
    if _ARFF.match(head):
        return "arff"
    return "libsvm" if _LIBSVM_LINE.search(head) else "csv"
