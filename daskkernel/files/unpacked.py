"""Reading parts of a file in any order, in linear time even if it is compressed."""

import shutil
import tempfile
import threading
import uuid
import weakref
from pathlib import Path
from typing import IO

import dask

from daskkernel.files.paths import is_compressed, source

_IDLE_SECONDS = 30  # for which a worker keeps its copy between one task and the next


class Unpacked:
    """A compressed file can only be read from its start, so each process unpacks it once.

    The copy is a temporary file without a name, which goes with this object or with the process.
    """

    def __init__(self, path: Path, token: str | None = None) -> None:
        self.path, self._received = path, token is not None
        self._token = token or uuid.uuid4().hex
        self._lock = threading.Lock()
        self._copy: IO[bytes] | None = None
        self._keeper: threading.Timer | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return _received, (self.path, self._token)

    def read(self, offset: int, length: int) -> bytes:
        if offset <= 2 * length or not is_compressed(self.path):
            with source(self.path) as file:
                file.seek(offset)
                return file.read(length)
        with self._lock:
            self._copy = self._copy or self._unpack()
            if self._received:
                self._stay()
            self._copy.seek(offset)
            return self._copy.read(length)

    def _unpack(self) -> IO[bytes]:
        copy = tempfile.TemporaryFile(dir=dask.config.get("temporary-directory", None))  # noqa: SIM115
        weakref.finalize(self, copy.close)
        with source(self.path) as file:
            shutil.copyfileobj(file, copy)
        return copy

    def _stay(self) -> None:
        """On a worker only tasks refer to this, so a timer does while none is there."""
        if self._keeper:
            self._keeper.cancel()
        self._keeper = threading.Timer(_IDLE_SECONDS, setattr, (self, "_keeper", None))
        self._keeper.daemon = True
        self._keeper.start()


_RECEIVED: weakref.WeakValueDictionary[str, Unpacked] = weakref.WeakValueDictionary()


def _received(path: Path, token: str) -> Unpacked:
    return _RECEIVED.setdefault(token, Unpacked(path, token))
