"""One budget, from which every block, cache, rank and basis is sized."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from numbers import Real
from pathlib import Path
from typing import TypeAlias

import psutil
from dask.utils import parse_bytes

from daskkernel.runtime.current import current_client, current_executor, local_executor
from daskkernel.runtime.executor import Executor

MemoryLimit: TypeAlias = str | float | None  # bytes, or text such as "2GB"

# Resident bytes of a process that has imported and compiled everything, and holds no data.
_INTERPRETER = 400_000_000
_WORKER = 260_000_000  # imports less
_WORKER_SHARE = 0.7  # of a worker's own limit; above it Dask spills, and then pauses
_MACHINE_SHARE = 0.6  # of the machine, whose other programs also need memory
_LEAST_ROOM = 48_000_000
_HEADROOM = 1.06  # on a quoted limit, which is then rounded

# How the room of a process is divided.
_ROWS, _BLOCKS, _TASKS = 0.25, 0.45, 0.2


class MemoryLimitError(MemoryError, ValueError):
    """A job cannot fit in the memory that it is allowed.

    The message quotes what is needed and what is allowed. It is a ``MemoryError`` and a
    ``ValueError``.

    Examples
    --------
    >>> import daskkernel as dk
    >>> try:
    ...     dk.SVC(memory_limit="1MB").fit([[0.0], [1.0]], [0, 1])
    ... except dk.MemoryLimitError as error:
    ...     print(error)
    daskkernel needs about ... in each process, and 1 MB is allowed. Raise memory_limit, ...
    """


def spell(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


@cache
def machine_memory() -> int:
    """Or its container's. ``distributed`` knows that too, but is slow to import."""
    limits = [psutil.virtual_memory().total]
    for name in "memory.max", "memory.high", "memory/memory.limit_in_bytes":
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def parse_limit(limit: MemoryLimit) -> int | None:
    """Bytes from a number or from text such as "2GB"."""
    if limit is None:
        return None
    try:
        size = parse_bytes(limit) if isinstance(limit, str | Real) else 0
    except (ValueError, OverflowError):
        size = 0
    if size <= 1:
        raise ValueError(f"memory_limit must be a size such as '2GB', or None; got {limit!r}.")
    return size


@dataclass(frozen=True)
class Budget:
    """Bytes that a job may use, beyond the interpreters and the caller's own arrays."""

    limit: float  # on a process that runs tasks
    room: float  # in such a process
    client_room: float
    processes: int
    threads: int  # in each process
    shared: bool  # the client is that process
    device: float | None = None  # on each process's GPU, which then holds the points and the blocks

    @classmethod
    def of(cls, executor: Executor, memory_limit: MemoryLimit) -> "Budget":
        named = parse_limit(memory_limit)
        client = named or _MACHINE_SHARE * machine_memory()
        limit, room = client, client - _INTERPRETER
        if workers := executor.memory_limits():
            limit = min(named or math.inf, *workers)
            room = min(named or math.inf, _WORKER_SHARE * min(workers)) - _WORKER
        processes, threads = executor.processes, executor.threads
        return cls(limit, room, client - _INTERPRETER, processes, threads, shared=not workers)

    @classmethod
    def ahead(cls, memory_limit: MemoryLimit) -> "Budget":
        """For a lazy result, wherever it would be computed now. It waits for no worker."""
        client = current_client()
        asked = client is not None and not client.asynchronous
        workers = client.scheduler_info(-1)["workers"] if asked else {}
        present = any(worker["status"] == "running" for worker in workers.values())
        executor = current_executor() if present else local_executor()
        return cls.of(executor, memory_limit).reserve("daskkernel")

    @property
    def rows(self) -> float:
        """For the rows, as given and as packed, over all processes."""
        return _ROWS * self.room * self.processes

    @property
    def blocks(self) -> float:
        """For factors, held tiles and caches, over all processes."""
        return _BLOCKS * (self.room if self.device is None else self.device) * self.processes

    def points(self, held_rows: float) -> float:
        """For the packed rows, beside that many bytes of rows as given."""
        if self.device is not None:
            return _ROWS * self.device * self.processes
        return self.rows - min(held_rows, 0.6 * self.rows)

    @property
    def task(self) -> float:
        """For what one task makes while it runs beside others."""
        return _TASKS * self.room / self.threads

    def inside_task(self) -> "Budget":
        """For a whole job that runs as one task, beside others like it."""
        room = (_BLOCKS + _TASKS) * self.room / self.threads
        device = self.device and self.device / self.threads
        return Budget(self.limit, room, room, 1, 1, True, device)

    def inside_client(self, threads: int) -> "Budget":
        """For a part of a cluster's job that the client's own threads do."""
        return Budget(self.limit, self.client_room, self.client_room, 1, threads, True)

    def _less(self, in_client: float, in_tasks: float) -> "Budget":
        return replace(self, client_room=self.client_room - in_client, room=self.room - in_tasks)

    def reserve(self, what: str, needed: float = 0, remedy: str = "") -> "Budget":
        """Set bytes aside in the client, or refuse the job if too little would be left."""
        budget = self._less(needed, needed * self.shared)
        budget.require(what, _LEAST_ROOM - min(budget.room, budget.client_room), remedy)
        return budget

    def reserve_in_each_thread(self, what: str, needed: float, left: float = 0) -> "Budget":
        """The same in every thread that runs tasks, if at least that much room is ``left``."""
        budget = self._less(needed * self.threads * self.shared, needed * self.threads)
        if budget.room < max(left, min(_LEAST_ROOM, self.room / 2)):
            self.require(what, max(left, _LEAST_ROOM) - budget.room)
        return budget

    def require_share(self, what: str, needed: float, share: float, remedy: str = "") -> None:
        """Refuse a job that needs more than ``share``, a part of the room that grows with it."""
        self.require(what, (needed / share - 1) * self.room, remedy)

    def require(self, what: str, shortfall: float, remedy: str = "") -> None:
        """Refuse a job that is ``shortfall`` bytes short in some process."""
        if shortfall > 0:
            needed = self.limit + shortfall / (1 if self.shared else _WORKER_SHARE)
            raise MemoryLimitError(
                f"{what} needs about {spell(_HEADROOM * needed)} in each process, and {spell(self.limit)} "
                f"is allowed. Raise memory_limit, or the workers' own limit{remedy}."
            )
