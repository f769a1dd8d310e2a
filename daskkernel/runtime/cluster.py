"""Running tasks on a Dask cluster, so that a lost worker costs only time."""

import asyncio
import concurrent.futures
import itertools
import logging
import math
import time
import uuid
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from typing import Any

import dask
import dask.system
import distributed
import numpy as np
import scipy.sparse as sp

from daskkernel import __version__
from daskkernel.native import threads
from daskkernel.runtime.executor import Calls, Deferred, Executor, defer, itself, value
from daskkernel.runtime.remote import Remote, restore

logger = logging.getLogger("daskkernel")

_ATTEMPTS = 8  # at a round of tasks, before its loss is blamed on the tasks themselves
_POLL = 2.0  # seconds between checks that some worker is left
_INLINE_BYTES = (
    1_000_000  # larger values go straight to a worker, and not into the scheduler's graph
)


@dataclass(frozen=True)
class _Slot:
    position: int


def _substitute(node: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    if isinstance(node, kind):
        return replace(node)
    if isinstance(node, Deferred):
        return Deferred(node.function, [_substitute(a, kind, replace) for a in node.arguments])
    if type(node) is list:
        return [_substitute(item, kind, replace) for item in node]
    return node


def _run(call: Deferred, cores: int, *blocks: Any) -> Any:
    with threads.using(min(cores, dask.system.CPU_COUNT)):
        return value(_substitute(call, _Slot, lambda slot: blocks[slot.position]))


def _side_by_side(calls: list[Deferred]) -> list[Any]:
    return threads.parallel_map(value, calls)


def _first(pairs: list[Any], place: int) -> Any:
    return pairs[place][0]


def _seconds(pairs: list[Any]) -> list[Any]:
    return [pair[1] for pair in pairs]


def _plain_bytes(node: Any) -> float:
    """The size of the arrays in a value; minus infinity if it refers to blocks."""
    if isinstance(node, Remote | Deferred):
        return -math.inf
    if isinstance(node, list | tuple):
        return sum(map(_plain_bytes, node))
    if is_dataclass(node) and not isinstance(node, type):
        return sum(_plain_bytes(getattr(node, field.name)) for field in fields(node))
    return (
        2 * node.data.nbytes
        if sp.issparse(node)
        else node.nbytes
        if isinstance(node, np.ndarray)
        else 0
    )


def _detach(call: Deferred) -> tuple[Deferred, list[Remote]]:
    """The call with numbered slots for its remote blocks, and those blocks."""
    needs: dict[Remote, _Slot] = {}
    call = _substitute(call, Remote, lambda block: needs.setdefault(block, _Slot(len(needs))))
    return call, list(needs)


class ClusterExecutor(Executor):
    trip = 1.5e7

    def __init__(self, client: Any) -> None:
        self.client = client
        self._blocks: weakref.WeakSet[Remote] = weakref.WeakSet()
        self._turns = itertools.count()
        self._workers: dict[str, Any] = {}
        self._heirs: dict[str, str] = {}  # the worker that stands in for a lost one
        self._take_roll()
        self.processes = len(self._workers)
        super().__init__(sum(worker["nthreads"] for worker in self._workers.values()))
        self.local_cores = dask.system.CPU_COUNT
        self._check_versions()

    def _wait_for_workers(self) -> dict[str, Any]:
        patience = dask.utils.parse_timedelta(dask.config.get("daskkernel.worker-timeout", "300s"))
        address, started, warned = self.client.scheduler.address, time.monotonic(), False
        while not (workers := self.client.scheduler_info(n_workers=-1)["workers"]):
            if time.monotonic() - started > patience:
                raise TimeoutError(
                    f"No worker joined the scheduler at {address} within {patience:g} s. Start one "
                    "with `dask worker`, or raise the Dask setting daskkernel.worker-timeout."
                )
            if not warned:
                logger.warning("Waiting up to %g s for a worker to join %s.", patience, address)
                warned = True
            time.sleep(0.1)
        return dict(sorted(workers.items()))

    def _take_roll(self) -> None:
        """A newcomer inherits the place of a worker that has gone, so that work stays spread."""
        before, self._workers = self._workers, self._wait_for_workers()
        self._heirs |= {address: "" for address in before if address not in self._workers}
        vacant = [lost for lost, heir in self._heirs.items() if not heir]
        self._heirs |= zip(
            vacant, [address for address in self._workers if address not in before], strict=False
        )
        self._rolled = time.monotonic()

    def _living(self, home: str) -> str:
        while self._heirs.get(home):
            home = self._heirs[home]
        return home if home in self._workers else self._seats()[hash(home) % len(self._seats())]

    def _submit_loosely(self, name: str, home: str, *arguments: Any) -> Any:
        options = {
            "key": f"{name}-{uuid.uuid4().hex}",
            "workers": [self._living(home)],
            "allow_other_workers": True,
        }
        return self.client.submit(_run, *arguments, **options)

    def _check_versions(self) -> None:
        def installed() -> str:  # nested, so that it reaches a worker that lacks this package
            try:
                return f"daskkernel {__import__('daskkernel').__version__}"
            except ImportError:
                return "no daskkernel"

        for address, found in self.everywhere(installed).items():
            if found != f"daskkernel {__version__}":
                raise RuntimeError(
                    f"The worker at {address} has {found}, but this process has daskkernel "
                    f"{__version__}. Install that version on every worker and on the scheduler."
                )

    def _submit(self, name: str, call: Deferred, seat: str, cores: int = 0) -> Remote:
        """Without ``cores``, a task runs beside its first block, or at ``seat`` if it has none."""
        needs = _detach(call)[1]
        home = seat if cores or not needs else needs[0].home or seat
        call, needs = _detach(self._unloaded(call, home))
        make = partial(self._submit_loosely, name, home, call, cores or 1)
        return self._remote(make, needs, home)

    def _unloaded(self, call: Deferred, home: str) -> Deferred:
        large = (_plain_bytes(argument) > _INLINE_BYTES for argument in call.arguments)
        return Deferred(
            call.function,
            [
                self._placed(a, home) if big else a
                for a, big in zip(call.arguments, large, strict=True)
            ],
        )

    def _gather(self, blocks: Sequence[Remote]) -> list[Any]:
        if time.monotonic() > self._rolled + _POLL:
            self._take_roll()
        for attempt in range(_ATTEMPTS):
            try:
                return self._wait([block.future for block in blocks])
            except (CancelledError, distributed.KilledWorker) as error:
                if self.client.status != "running":
                    raise
                loss = error
            time.sleep(0.1 * (1 + attempt))  # lets the news of every lost block arrive
            self._take_roll()
            restore(blocks)
        raise RuntimeError(
            f"The same tasks were lost {_ATTEMPTS} times. If workers are being killed for their "
            "memory use, pass a lower memory_limit."
        ) from loss

    def _wait(self, futures: list[Any]) -> list[Any]:
        while not all(future.done() for future in futures):
            with suppress(TimeoutError), self.client.as_current():
                distributed.wait(futures, timeout=_POLL)
                break
            if failed := [future for future in futures if future.status == "error"]:
                return self._fetch(failed)
            self._take_roll()
        return self._fetch(futures)

    def _fetch(self, futures: list[Any]) -> list[Any]:
        """If a worker dies just then, Dask's gather can wait forever for a task that it has dropped."""

        async def gather() -> list[Any]:
            return await self.client.gather(futures, asynchronous=True)

        fetching = asyncio.run_coroutine_threadsafe(gather(), self.client.loop.asyncio_loop)
        try:
            while not concurrent.futures.wait([fetching], _POLL).done:
                if dropped := [
                    future for future in futures if not future.done() or future.status == "lost"
                ]:
                    self.client.cancel(dropped)
                    raise CancelledError
            return fetching.result()
        finally:
            fetching.cancel()

    def _seats(self) -> list[str]:
        """Each worker's address once for each of its threads, the workers taking turns."""
        most = max(worker["nthreads"] for worker in self._workers.values())
        return [a for k in range(most) for a, w in self._workers.items() if k < w["nthreads"]]

    def keep(self, name: str, function: Callable[..., Any], calls: Calls) -> list[Any]:
        seated = zip(calls, itertools.cycle(self._seats()))
        return [self._submit(name, Deferred(function, call), seat) for call, seat in seated]

    def _batched(
        self, name: str, function: Callable[..., Any], calls: Calls
    ) -> tuple[list[Remote], list[tuple[int, int]]]:
        """The tasks, and for each call, its task's number and its place there.

        A worker with many threads gets one task that uses them all, so that the scheduler's work
        grows with the machines and not with their cores.
        """
        groups: dict[Any, list[Deferred]] = {}
        places = []
        for k, (arguments, seat) in enumerate(zip(calls, itertools.cycle(self._seats()))):
            needs = _detach(call := Deferred(function, arguments))[1]
            home = self._living((needs and needs[0].home) or seat)
            key = home, k * (self._workers[home]["nthreads"] == 1)
            groups.setdefault(key, []).append(self._unloaded(call, home))
            places.append((key, len(groups[key]) - 1))
        numbers = {key: number for number, key in enumerate(groups)}
        tasks = [
            self._submit(name, defer(_side_by_side, group), home, self._workers[home]["nthreads"])
            for (home, _), group in groups.items()
        ]
        return tasks, [(numbers[key], place) for key, place in places]

    def map(self, name: str, function: Callable[..., Any], calls: Calls) -> list[Any]:
        tasks, places = self._batched(name, function, calls)
        results = self._gather(tasks)
        return [results[number][place] for number, place in places]

    def keep_and_tell(
        self, name: str, function: Callable[..., Any], calls: Calls, spread: bool = False
    ) -> tuple[list[Any], list[Any]]:
        if spread:
            tasks = self.spread(
                name, _side_by_side, [([Deferred(function, call)],) for call in calls]
            )
            places = [(number, 0) for number in range(len(tasks))]
        else:
            tasks, places = self._batched(name, function, calls)
        told = self._gather(self.keep(f"{name}-reply", _seconds, [(task,) for task in tasks]))
        return [defer(_first, tasks[number], place) for number, place in places], [
            told[number][place] for number, place in places
        ]

    def _scatter(self, item: Any, home: str) -> Any:
        for _ in range(_ATTEMPTS):
            where = [self._living(home)]
            try:
                return self.client.scatter([item], workers=where, hash=False, timeout=_POLL)[0]
            except (OSError, KeyError):
                self._take_roll()
        raise RuntimeError(f"No worker accepted a block of data in {_ATTEMPTS} attempts.")

    def _placed(self, item: Any, home: str) -> Remote:
        return self._remote(partial(self._scatter, item, home), home=home)

    def place(self, values: Sequence[Any]) -> list[Any]:
        seated = zip(values, itertools.cycle(self._seats()))
        return [self._placed(item, seat) for item, seat in seated]

    def share(self, shared: Any) -> Any:
        return shared if _plain_bytes(shared) < _INLINE_BYTES else self.place([shared])[0]

    def alone(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """The workers take turns, and each borrows the threads of its idle neighbours."""
        address = list(self._workers)[next(self._turns) % len(self._workers)]
        host = self._workers[address]["host"]
        cores = sum(w["nthreads"] for w in self._workers.values() if w["host"] == host)
        return self._gather([self._submit(name, Deferred(function, arguments), address, cores)])[0]

    def as_task(self, block: Any) -> tuple[Any, ...]:
        call, needs = _detach(defer(itself, block))
        restore(needs)
        return _run, call, 1, *(need.future for need in needs)

    def spread(self, name: str, function: Callable[..., Any], calls: Calls) -> list[Any]:
        seated = zip(calls, itertools.cycle(self._seats()))
        return [self._submit(name, Deferred(function, call), seat, 1) for call, seat in seated]

    def collect(self, blocks: Sequence[Any]) -> list[Any]:
        return self._gather(blocks)

    def compute(self, kept: Sequence[Any], told: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        collections = [*kept, *told]
        futures = self.client.compute(collections)
        pairs = zip(collections, futures, strict=True)
        blocks = [
            self._remote(partial(self.client.compute, one), future=future) for one, future in pairs
        ]
        return blocks[: len(kept)], self._gather(blocks[len(kept) :])

    def everywhere(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        results = self.client.run(function, *arguments, on_error="return")
        return {name: found for name, found in results.items() if not isinstance(found, OSError)}

    def _remote(self, *arguments: Any, **options: Any) -> Remote:
        self._blocks.add(block := Remote(*arguments, **options))
        return block

    def release(self) -> None:
        for block in list(self._blocks):
            block.future.release()

    def memory_limits(self) -> list[int]:
        return [w["memory_limit"] for w in self._workers.values() if w["memory_limit"]]
