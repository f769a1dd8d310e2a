"""Letting a worker's tasks reuse the memory that they free.

Dask's nanny sets ``MALLOC_TRIM_THRESHOLD_``. The C library then maps every array of over 128 kB anew,
and touching those pages costs a task up to a third of its time.
"""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_TRIM, _MAP = -1, -3  # mallopt's thresholds
_KEPT_BYTES, _HEAP_ARRAY_BYTES, _USUAL_ARRAY_BYTES = 24 << 20, 8 << 20, 128 << 10
_SET = os.environ.get("MALLOC_TRIM_THRESHOLD_", "") if platform.libc_ver()[0] == "glibc" else ""
_lock, _tasks = threading.Lock(), 0


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def _count(change: int) -> None:
    global _tasks
    with _lock:
        _tasks += change
        mallopt = _libc().mallopt
        mallopt(_TRIM, max(int(_SET), _KEPT_BYTES * (_tasks > 0)))
        mallopt(_MAP, _HEAP_ARRAY_BYTES if _tasks else _USUAL_ARRAY_BYTES)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """The worker's own setting returns when its last task ends."""
    if not _SET.isdigit() or int(_SET) >= _KEPT_BYTES:
        yield
        return
    _count(+1)
    try:
        yield
    finally:
        _count(-1)
