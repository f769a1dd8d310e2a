"""Running tasks on a Dask cluster, so that a lost worker costs only time."""

import asyncio
import concurrent.futures
import itertools
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any, cast

import dask
import dask.system
from dask.delayed import Delayed
from distributed import Client, Future, KilledWorker, wait

from daskkernel.runtime import payload, team
from daskkernel.runtime.executor import (
    Block,
    Calls,
    Deferred,
    Executor,
    Kept,
    Result,
    defer,
    itself,
)
from daskkernel.runtime.graphs import unique_name
from daskkernel.runtime.memory import machine_memory
from daskkernel.runtime.remote import Remote, restore
from daskkernel.runtime.roster import Roster, require_same_version

_ATTEMPTS = 8  # at a round of tasks, before its loss is blamed on the tasks themselves
_LOSS_REMEDY = "If workers are being killed for their memory use, pass a lower memory_limit."
_POLL = 2.0  # seconds between checks that some worker is left
_INLINE_BYTES = 1_000_000  # larger values go to a worker, not into the scheduler's graph


class ClusterExecutor(Executor):
    client: Client
    remote = True

    def __init__(self, client: Client) -> None:
        self.client = client
        self._blocks: weakref.WeakSet[Remote] = weakref.WeakSet()
        self._turns = itertools.count()
        self._roster = Roster(client)
        super().__init__(len(self._roster.slots()))
        self.processes = len(self._roster.workers)
        self.threads = max(map(self._roster.threads, self._roster.workers))
        self._members = {address: self._roster.threads(address) for address in self._roster.workers}
        self.host_threads = min(
            sum(map(self._roster.threads, self._roster.on_host_of(a))) for a in self._members
        )
        self._listening: set[str] = set()
        self.local_cores = dask.system.CPU_COUNT
        require_same_version(self)

    def _submit_loosely(self, name: str, home: str, *arguments: object) -> Future:
        where = {"workers": [self._roster.living(home)], "allow_other_workers": True}
        return self.client.submit(payload.run, *arguments, key=unique_name(name), **where)

    def _submit(self, name: str, call: Deferred, slot: str, cores: int = 0) -> Remote:
        """Without ``cores``, a task runs beside its first block, or at ``slot`` if it has none."""
        needs = payload.detach(call)[1]
        home = slot if cores or not needs else needs[0].home or slot
        call, needs = payload.detach(self._unloaded(call, home))
        make = partial(self._submit_loosely, name, home, call, cores or 1)
        return self._remote(make, needs, home)

    def _unloaded(self, call: Deferred, home: str) -> Deferred:
        """The call, with its large arguments sent to a worker."""
        arguments = (
            self._placed(item, home) if payload.plain_bytes(item) > _INLINE_BYTES else item
            for item in call.arguments
        )
        return defer(call.function, *arguments)

    def _gather(self, blocks: Sequence[Remote]) -> list[Any]:
        try:
            return self._gather_through_losses(blocks)
        except BaseException:
            # The client keeps a failed task's error, whose traceback keeps every caller's blocks.
            for block in blocks:
                block.future.release()
            raise

    def _gather_through_losses(self, blocks: Sequence[Remote]) -> list[Any]:
        self._roster.refresh_if_stale()
        for attempt in range(_ATTEMPTS):
            try:
                return self._wait([block.future for block in blocks])
            except (CancelledError, KilledWorker) as error:
                if self.client.status != "running":
                    raise
                loss = error
            time.sleep(0.1 * (1 + attempt))  # lets the news of every lost block arrive
            self._roster.refresh()
            restore(blocks)
        raise RuntimeError(f"The same tasks were lost {_ATTEMPTS} times. {_LOSS_REMEDY}") from loss

    def _wait(self, futures: list[Future]) -> list[Any]:
        while not all(future.done() for future in futures):
            with suppress(TimeoutError), self.client.as_current():
                wait(futures, timeout=_POLL)
                break
            if failed := [future for future in futures if future.status == "error"]:
                return self._fetch(failed)
            self._roster.refresh()
            if self._roster.has_stranded_tasks():  # Dask leaves them there; they count as lost
                self.client.cancel([b.future for b in list(self._blocks) if not b.future.done()])
        return self._fetch(futures)

    def _fetch(self, futures: list[Future]) -> list[Any]:
        """If a worker dies just then, Dask's gather can wait forever for a task that it has dropped."""

        async def gather() -> list[Any]:
            return await self.client.gather(futures, asynchronous=True)

        fetching = asyncio.run_coroutine_threadsafe(gather(), self.client.loop.asyncio_loop)
        try:
            while not concurrent.futures.wait([fetching], _POLL).done:
                if dropped := [one for one in futures if not one.done() or one.status == "lost"]:
                    self.client.cancel(dropped)
                    raise CancelledError
            return fetching.result()
        finally:
            fetching.cancel()

    def _dealt(self, items: Iterable[Result]) -> Iterator[tuple[Result, str]]:
        """Each item with a worker's address; the workers' threads take turns."""
        return zip(items, itertools.cycle(self._roster.slots()))

    def keep(self, name: str, function: Callable[..., Result], calls: Calls) -> list[Block[Result]]:
        return [self._submit(name, defer(function, *call), at) for call, at in self._dealt(calls)]

    def _batched(
        self, name: str, function: Callable[..., Result], calls: Calls
    ) -> tuple[list[Remote], list[tuple[int, int]]]:
        """The tasks, and for each call, its task's number and its place there.

        A worker with many threads gets one task that uses them all, so that the scheduler's work
        grows with the machines and not with their cores.
        """
        groups: dict[tuple[str, int], list[Deferred]] = {}
        places = []
        for k, (arguments, slot) in enumerate(self._dealt(calls)):
            needs = payload.detach(call := Deferred(function, arguments))[1]
            home = self._roster.living((needs and needs[0].home) or slot)
            key = home, k * (self._roster.threads(home) == 1)
            groups.setdefault(key, []).append(self._unloaded(call, home))
            places.append((key, len(groups[key]) - 1))
        numbers = {key: number for number, key in enumerate(groups)}
        tasks = [
            self._submit(name, defer(payload.side_by_side, group), home, self._roster.threads(home))
            for (home, _), group in groups.items()
        ]
        return tasks, [(numbers[key], place) for key, place in places]

    def map(self, name: str, function: Callable[..., Result], calls: Calls) -> list[Result]:
        tasks, places = self._batched(name, function, calls)
        results = self._gather(tasks)
        return [results[number][place] for number, place in places]

    def keep_and_return(
        self,
        name: str,
        function: Callable[..., tuple[Kept, Result]],
        calls: Calls,
        spread: bool = False,
    ) -> tuple[list[Block[Kept]], list[Result]]:
        tasks: Sequence[Block[list[tuple[Kept, Result]]]]
        if spread:
            alone = [([Deferred(function, call)],) for call in calls]
            tasks = self.spread(name, payload.side_by_side, alone)
            places = [(k, 0) for k in range(len(tasks))]
        else:
            tasks, places = self._batched(name, function, calls)
        replies = self.keep(f"{name}-reply", payload.seconds_of, [(task,) for task in tasks])
        returned: list[list[Result]] = self.collect(replies)
        kept: list[Block[Kept]] = [defer(payload.first_of, tasks[k], place) for k, place in places]
        return kept, [returned[k][place] for k, place in places]

    def _scatter(self, item: object, home: str) -> Future:
        for _ in range(_ATTEMPTS):
            where = [self._roster.living(home)]
            try:
                return self.client.scatter([item], workers=where, hash=False, timeout=_POLL)[0]
            except (OSError, KeyError):
                self._roster.refresh()
        raise RuntimeError(f"No worker accepted a block of data in {_ATTEMPTS} attempts.")

    def _placed(self, item: object, home: str) -> Remote:
        return self._remote(partial(self._scatter, item, home), home=home)

    def place(self, values: Sequence[Result]) -> list[Block[Result]]:
        return [self._placed(item, slot) for item, slot in self._dealt(values)]

    def share(self, shared: Result) -> Block[Result]:
        return shared if payload.plain_bytes(shared) < _INLINE_BYTES else self.place([shared])[0]

    def alone(self, name: str, function: Callable[..., Result], *arguments: object) -> Result:
        """The workers take turns, and each borrows the threads of its idle neighbours."""
        address = list(self._roster.workers)[next(self._turns) % len(self._roster.workers)]
        cores = sum(map(self._roster.threads, self._roster.on_host_of(address)))
        return self._gather([self._submit(name, Deferred(function, arguments), address, cores)])[0]

    def together(
        self, name: str, state: Block[object], function: Callable[..., Result], *arguments: object
    ) -> Result:
        """The members' threads are those of the first workers, so that results repeat after a loss."""
        roster, (homes, threads) = self._roster, zip(*self._members.items(), strict=True)
        for _ in range(_ATTEMPTS):
            roster.refresh_if_stale()
            if unready := roster.workers.keys() - self._listening:
                self._listening |= unready
                self.client.run(team.listen, workers=list(unready), on_error="ignore")
            label, address = unique_name(name), roster.living(homes[0])
            call = defer(team.lead, state, label, address, threads, function, *arguments)
            calls = [
                call,
                *(defer(team.serve, state, label, address, k) for k in range(1, len(homes))),
            ]
            tasks = [self._submit(name, *each) for each in zip(calls, homes, threads, strict=True)]
            try:
                if results := self._gather(tasks[:1])[0]:
                    return results[0]
            finally:
                for task in tasks:
                    task.future.release()
            roster.refresh()
        raise RuntimeError(f"A team lost its leader {_ATTEMPTS} times. {_LOSS_REMEDY}")

    def as_task(self, block: Block[Result]) -> tuple[object, ...]:
        call, needs = payload.detach(defer(itself, block))
        restore(needs)
        return payload.run, call, 1, *(need.future for need in needs)

    def spread(
        self, name: str, function: Callable[..., Result], calls: Calls
    ) -> list[Block[Result]]:
        return [self._submit(name, defer(function, *one), at, 1) for one, at in self._dealt(calls)]

    def collect(self, blocks: Sequence[Block[Result]]) -> list[Result]:
        return self._gather(cast(Sequence[Remote], blocks))

    def compute(
        self, kept: Sequence[Delayed], returned: Sequence[Delayed]
    ) -> tuple[list[Any], list[Any]]:
        collections = [*kept, *returned]
        again = (partial(self.client.compute, one) for one in collections)
        pairs = zip(again, self.client.compute(collections), strict=True)
        blocks = [self._remote(make, future=future) for make, future in pairs]
        return blocks[: len(kept)], self._gather(blocks[len(kept) :])

    def everywhere(self, function: Callable[..., Result], *arguments: object) -> dict[str, Result]:
        results = self.client.run(function, *arguments, on_error="return")
        return {name: found for name, found in results.items() if not isinstance(found, OSError)}

    def _remote(self, *arguments: Any, **options: Any) -> Remote:
        self._blocks.add(block := Remote(*arguments, **options))
        return block

    def release(self) -> None:
        self._roster.release()
        for block in list(self._blocks):
            block.future.release()

    def memory_limits(self) -> list[float]:
        """A worker without a limit shares its own machine's memory with its neighbours."""
        roster = self._roster
        limits = {address: w["memory_limit"] for address, w in roster.workers.items()}
        if not all(limits.values()):
            for address, memory in self.everywhere(machine_memory).items():
                if address in limits and not limits[address]:
                    limits[address] = memory / len(roster.on_host_of(address))
        if known := [limit for limit in limits.values() if limit]:
            return known
        roster.refresh()  # they have all gone meanwhile
        return self.memory_limits()
