"""A Zarr group that belongs to this package: checksummed arrays, and records that never change.

A store is claimed by a record of its format, kind and contents' fingerprint, and is whole once a
later record says so. Two writers with one fingerprint write the same bytes; any other is refused.
"""

import errno
import glob
import json
import os
import platform
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Literal, TypeAlias
from urllib.parse import urlsplit

import fsspec
import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from daskkernel.io.atomic import create_whole
from daskkernel.native.types import Indices, Mask, Matrix

if TYPE_CHECKING:
    import zarr

Location: TypeAlias = str | os.PathLike[str]  # a folder or a URL
Record: TypeAlias = dict[str, Any]  # as JSON holds it
Region: TypeAlias = slice | tuple[slice, ...]

FORMAT_VERSION = 1
_CLAIM = "daskkernel"
_CHUNK_BYTES = 8_000_000
_CSR_PARTS = "data", "indices", "indptr", "shape"
_FULL = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
# Other processes write to a store, so a local copy of one of its files could be stale.
_CACHES = re.compile(r"^((simple|file|block)cache::)+")


class StoreError(OSError, ValueError):
    """A store is missing, damaged, unfinished, full, or holds something else.

    It is an ``OSError`` and a ``ValueError``.

    Examples
    --------
    >>> import daskkernel as dk
    >>> try:
    ...     dk.KernelMatrix.from_zarr("missing.zarr")
    ... except dk.StoreError as error:
    ...     print(error)
    There is no daskkernel store at ...
    """


def absolute_url(location: Location) -> str:
    """A place that means the same in every process, whatever its working folder."""
    if not isinstance(location, str | os.PathLike):
        raise ValueError(f"A store must be a folder or a URL; got a {type(location).__name__}.")
    text = _CACHES.sub("", os.fspath(location))
    if not text:
        raise ValueError("A store must be a folder or a URL; got an empty string.")
    if "://" not in text or text.startswith("file://"):
        path = os.path.abspath(os.path.expanduser(text.removeprefix("file://")))
        if "::" in path:  # fsspec would cut the path there
            raise ValueError(f"A store's path cannot hold '::'; got {path}. Choose another folder.")
        return path
    if any(urlsplit(part).password or urlsplit(part).query for part in text.split("::")):
        raise ValueError(
            "A store's URL must hold no credentials or query, since it is logged and pickled. "
            "Give them to each process through its environment or fsspec's configuration."
        )
    return text.rstrip("/")


@dataclass(frozen=True)
class Store:
    url: str

    def __truediv__(self, name: str) -> "Store":
        return Store(f"{self.url}/{name}")

    @property
    def _files(self) -> tuple[fsspec.AbstractFileSystem, str]:
        files, path = fsspec.url_to_fs(self.url)
        files.invalidate_cache()
        return files, path

    def names(self) -> list[str]:
        files, path = self._files
        try:
            listed = files.ls(path, detail=False)
        except FileNotFoundError:
            return []
        except NotADirectoryError as error:
            raise StoreError(
                f"{self.url} lies under something that is not a folder. Choose another place."
            ) from error
        marker = f"{path}/"  # an empty object, which stands for a folder on S3
        return [name.rstrip("/").rpartition("/")[2] for name in listed if name != marker]

    def delete(self) -> None:
        files, path = self._files
        if "://" in self.url and glob.has_magic(path):  # `rm` would read it as a pattern
            for name in files.find(path):
                files.rm_file(name)
        elif files.exists(path):
            files.rm(path, recursive=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (FileExistsError, StoreError):
            raise
        except OSError as error:
            remedy = "Check that the place exists and may be written"
            if error.errno in _FULL:
                remedy = "Free some space there"
            raise StoreError(
                f"Could not write to {self.url}: {error.strerror or error}. "
                f"{remedy}, or choose another store."
            ) from error

    def record(self, name: str) -> Record | None:
        files, path = self._files
        try:
            checksum, _, text = files.cat_file(f"{path}/{name}.record").partition(b"\n")
        except (FileNotFoundError, NotADirectoryError):
            return None
        if checksum != b"%08x" % zlib.crc32(text):
            raise StoreError(f"The record {name} in {self.url} is damaged. Write the store again.")
        return json.loads(text)

    def final_record(self, kind: str, name: str) -> Record:
        """The record that makes a matrix of that kind whole."""
        if (record := self.record(name)) is None:
            raise StoreError(
                f"The {kind} in {self.url} is incomplete. Call to_zarr again to finish it."
            )
        return record

    def add_record(self, name: str, contents: Record) -> Record:
        """Write a record whole, unless one has that name already; return the one that stands."""
        text = json.dumps(contents, indent=1).encode()
        data = b"%08x\n" % zlib.crc32(text) + text
        files, path = self._files
        try:
            with self._writing():
                if "://" in self.url:
                    files.pipe_file(f"{path}/{name}.record", data, mode="create")
                else:
                    create_whole(f"{path}/{name}.record", data)
        except FileExistsError:
            return self.record(name) or {}
        return json.loads(text)

    def claim(self, kind: str, fingerprint: str = "") -> None:
        """Take an empty place, or one that was claimed for the same contents."""
        import zarr

        occupied = any(not name.startswith(f"{_CLAIM}.record") for name in self.names())
        if occupied and self.record(_CLAIM) is None:
            raise StoreError(
                f"{self.url} is not empty and is not a daskkernel store, so nothing in it was "
                "touched. Choose a new or empty folder."
            )
        claim = {"format": FORMAT_VERSION, "kind": kind, "fingerprint": fingerprint}
        self.add_record(_CLAIM, claim)
        if self.open(kind)["fingerprint"] != fingerprint:
            raise StoreError(
                f"{self.url} holds a {kind} made from other rows or parameters. "
                "Choose another folder, or delete that one."
            )
        self._describe(zarr.create_group)

    def open(self, kind: str | None = None) -> Record:
        """The claim of an existing store, once its format and kind are checked."""
        claim = self.record(_CLAIM)
        if claim is None:
            raise StoreError(
                f"There is no daskkernel store at {self.url}, as seen from process {os.getpid()} "
                f"on {platform.node()}. Check the path, and that every worker can reach it."
            )
        if claim["format"] > FORMAT_VERSION:
            raise StoreError(
                f"{self.url} has format version {claim['format']}, and this release reads versions "
                f"up to {FORMAT_VERSION}. Upgrade daskkernel."
            )
        if kind not in (None, claim["kind"]):
            raise StoreError(
                f"{self.url} holds a {claim['kind']}, not a {kind}. Choose another folder."
            )
        return claim

    @property
    def _place(self) -> "zarr.storage.StoreLike":
        """For Zarr, which would cut a text at ``#``, ``?`` or ``;``."""
        import zarr

        return zarr.storage.FsspecStore.from_url(self.url) if "://" in self.url else Path(self.url)

    def _describe(self, make: Callable[..., object]) -> None:
        """Have ``make`` write ``zarr.json``, unless that says the same already."""
        import zarr

        files, path = self._files
        described = f"{path}/zarr.json"
        taken = zarr.errors.ContainsArrayError, zarr.errors.ContainsGroupError
        with self._writing():
            with suppress(FileNotFoundError):
                found = files.cat_file(described)
                make(wanted := dict[str, Any]())
                if found == wanted["zarr.json"].to_bytes():
                    return
                files.rm_file(described)
            with suppress(*taken):  # by another writer of the same contents
                make(self._place)

    def create(self, shape: tuple[int, ...], chunks: tuple[int, ...], dtype: DTypeLike) -> None:
        """Make this place an array, keeping its chunks. One that is missing reads as ``_blank``."""
        import zarr

        chunks = tuple(max(1, length) for length in chunks)
        coding = {"compressors": zarr.codecs.Crc32cCodec(), "fill_value": _blank(dtype)}
        make = partial(zarr.create_array, shape=shape, chunks=chunks, dtype=dtype, **coding)
        self._describe(make)

    def _array(self, mode: Literal["r", "r+"]) -> "zarr.Array":
        import zarr

        return zarr.open_array(self._place, mode=mode, zarr_format=3)

    def write(self, values: np.ndarray, where: Region | EllipsisType = ...) -> None:
        """Write whole chunks of this array."""
        with self._writing():
            self._array("r+")[where] = values

    def read(self, where: Region | None = None) -> np.ndarray:
        """Slices that lie within the array, or else all that ``save`` wrote."""
        try:
            return _checked_read(self._array("r"), where)
        except (MemoryError, ImportError):
            raise
        except Exception as error:  # Zarr raises many kinds for a description that is damaged
            raise StoreError(f"{self.url} is damaged ({error}). Write the store again.") from error

    def read_if_whole(self, where: Region) -> np.ndarray | None:
        try:
            return self.read(where)
        except StoreError:
            return None

    def save(self, values: Matrix | Indices) -> None:
        """Write an array or a CSR matrix here. It holds no NaN, nor the least integer."""
        if sp.issparse(values):
            for part in _CSR_PARTS:
                (self / part).save(np.asarray(getattr(values, part)))
            return
        rows = int(_CHUNK_BYTES / max(1, values[:1].nbytes))
        self.create(values.shape, (min(rows, len(values)), *values.shape[1:]), values.dtype)
        self.write(values)

    def load(self) -> Matrix:
        if "indptr" not in self.names():
            return self.read()
        *parts, shape = ((self / part).read() for part in _CSR_PARTS)
        return sp.csr_matrix(tuple(parts), shape=tuple(shape))


def _blank(dtype: DTypeLike) -> float:
    """A value that no chunk holds, so that Zarr writes every chunk and a missing one shows."""
    return np.nan if np.dtype(dtype).kind == "f" else np.iinfo(dtype).min


def _is_blank(values: np.ndarray, dtype: np.dtype) -> Mask:
    return np.isnan(values) if dtype.kind == "f" else values == _blank(dtype)


def _lacks_a_chunk(values: np.ndarray, chunks: tuple[int, ...]) -> bool:
    """Looks at one entry or more of every chunk that ``values`` was read from."""
    if values.size == 0:
        return False
    axes = [[*range(0, n, step), n - 1] for n, step in zip(values.shape, chunks, strict=True)]
    return bool(_is_blank(values[np.ix_(*axes)], values.dtype).any())


def _checked_read(array: "zarr.Array", where: Region | None) -> np.ndarray:
    """``zarr.json`` has no checksum, so what it says is checked against the chunks.

    A wrong size of chunk or entry fails to decode, and too large a shape takes in blanks.
    """
    if not _is_blank(array.fill_value, array.dtype):
        raise ValueError("its fill value is wrong")
    if where is None:  # read one row more, which is blank unless the shape is too small
        height, *others = array.shape
        if any(max(1, n) != chunk for n, chunk in zip(others, array.chunks[1:], strict=True)):
            raise ValueError("its shape is wrong")
        taller = array.metadata.to_dict() | {"shape": (height + 1, *others)}
        values = type(array).from_dict(array.store_path, taller)[...]
        values, fits = values[:-1], bool(_is_blank(values[-1], values.dtype).all())
    else:
        values, parts = array[where], where if isinstance(where, tuple) else (where,)
        fits = all(part.stop <= n for part, n in zip(parts, array.shape, strict=False))
    if not fits:
        raise ValueError("its shape is wrong")
    if _lacks_a_chunk(values, array.chunks):
        raise ValueError("a chunk is missing")
    return values


def save_block(block: Matrix, store: Store) -> None:
    """``Store.save`` with the block first, so that the task runs where the block is."""
    store.save(block)
