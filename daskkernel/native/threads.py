"""Parallel loops inside one process.

Each thread knows how many cores it may use, so nested loops never oversubscribe the machine.
"""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks)
from threadpoolctl import ThreadpoolController

from daskkernel.native import costs
from daskkernel.native.types import Floats

_MOST_THREADS = 512

Item = TypeVar("Item")


class _Context(threading.local):
    cores = 1
    stops: tuple[threading.Event, ...] = ()


_context = _Context()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="daskkernel")


if hasattr(os, "fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


_blas = ThreadpoolController().select(user_api="blas")
# MKL, and OpenBLAS built on OpenMP, keep a limit for each calling thread.
_per_thread = [
    library
    for library in _blas.lib_controllers
    if library.internal_api == "mkl"
    or (library.internal_api, getattr(library, "threading_layer", None)) == ("openblas", "openmp")
]


@contextmanager
def _serial_in_this_thread() -> Iterator[None]:
    before = [library.get_num_threads() for library in _per_thread]
    for library in _per_thread:
        library.set_num_threads(1)
    try:
        yield
    finally:
        for library, count in zip(_per_thread, before, strict=True):
            library.set_num_threads(count)


class _SerialBlas:
    """Keeps any other BLAS at one thread while anyone needs it: the whole process shares a limit."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        shared = [lib.filepath for lib in _blas.lib_controllers if lib not in _per_thread]
        self._libraries = _blas.select(filepath=shared)

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._limit = self._libraries.limit(limits=1)
                self._let_others_set_limits()
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.restore_original_limits()
                self._let_others_set_limits()

    def _let_others_set_limits(self) -> None:
        """threadpoolctl obeys only the thread that last set a limit, until that leaves a block."""
        with self._libraries.limit():
            pass


_serial_blas = _SerialBlas()


def nested() -> bool:
    """Whether the calling thread is one of several in a parallel loop."""
    return bool(_context.stops)


def cores() -> int:
    """How many cores the calling thread may use."""
    return _context.cores


@contextmanager
def using(count: int) -> Iterator[None]:
    """Let the calling thread use ``count`` cores, each with a single-threaded BLAS."""
    before, _context.cores = _context.cores, count
    try:
        with _serial_blas, _serial_in_this_thread():
            yield
    finally:
        _context.cores = before


def interruptible(items: Iterable[Item]) -> Iterator[Item]:
    """The items, until a parallel loop around this one fails or is interrupted on another thread."""
    for item in items:
        if any(stop.is_set() for stop in _context.stops):
            raise CancelledError
        yield item


def parallel_map(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """``[function(item) for item in items]``, on the calling thread and as many more as it may use."""
    count = min(cores(), len(items))
    if count <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    errors: list[BaseException] = []
    queue, stop = iter(range(len(items))), threading.Event()
    inner = cores() // count, (*_context.stops, stop)

    def drain() -> None:
        outer = _context.cores, _context.stops
        _context.cores, _context.stops = inner
        try:
            with _serial_in_this_thread():
                for index in interruptible(queue):
                    results[index] = function(items[index])
        except BaseException as error:
            errors.append(error)
            stop.set()
        finally:
            _context.cores, _context.stops = outer

    helpers = [_pool().submit(drain) for _ in range(count - 1)]
    try:
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    finally:
        stop.set()
    if errors:
        raise errors[0]
    return results


def slices(size: int, step: int) -> list[slice]:
    """Consecutive runs of ``step`` rows."""
    return sections(0, size, step)


def sections(start: int, stop: int, step: int) -> list[slice]:
    """The same, from ``start`` on."""
    return [slice(first, min(stop, first + step)) for first in range(start, stop, step)]


def even_slices(size: int, count: int) -> list[slice]:
    """``count`` runs of nearly equal length."""
    return [slice(*ends) for ends in pairwise(size * k // count for k in range(count + 1))]


def shares(size: int, nanoseconds: float) -> list[slice]:
    """Split ``size`` rows among the cores that a job of that length can keep busy."""
    best = int(math.sqrt(nanoseconds / costs.THREAD))  # least time / count + count * costs.THREAD
    return even_slices(size, max(1, min(cores(), size, best)))


def matmul(left: Floats, right: Floats) -> Floats:
    """``left @ right`` for two matrices, on the caller's cores."""
    (rows, inner), columns = left.shape, right.shape[1]
    parts = shares(max(rows, columns), rows * inner * columns * costs.MULTIPLY)
    if len(parts) == 1 or not isinstance(left, np.ndarray):
        return left @ right
    out = np.empty((rows, columns), np.result_type(left, right))
    if rows >= columns:
        parallel_map(lambda part: np.matmul(left[part], right, out=out[part]), parts)
    else:
        parallel_map(lambda part: np.matmul(left, right[:, part], out=out[:, part]), parts)
    return out


def concatenate(arrays: Sequence[Any]) -> Any:
    """``np.concatenate`` on the caller's cores: most of its time goes into touching new memory."""
    large = sum(array.nbytes for array in arrays) * costs.COPY > 8 * costs.THREAD
    if cores() == 1 or not large or not isinstance(arrays[0], np.ndarray):
        return np.concatenate(arrays)
    ends = np.cumsum([len(array) for array in arrays])
    out = np.empty((ends[-1], *arrays[0].shape[1:]), np.result_type(*arrays))
    parallel_map(
        lambda pair: np.copyto(*pair), [*zip(np.split(out, ends[:-1]), arrays, strict=True)]
    )
    return out
