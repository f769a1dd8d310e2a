"""Which workers a cluster has, and who stands in for those that it has lost."""

import logging
import time
from typing import Any, TypeAlias

import dask
from distributed import Client, Future

from daskkernel import __version__
from daskkernel.runtime.executor import Executor
from daskkernel.runtime.graphs import unique_name

logger = logging.getLogger("daskkernel")

_STALE = 2.0  # seconds after which the list of workers is asked for again


WorkerInfo: TypeAlias = dict[str, Any]  # as the scheduler reports it


class Roster:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.workers: dict[str, WorkerInfo] = {}  # those that take work
        self._successors: dict[str, str] = {}
        self._resting: dict[str, WorkerInfo] = {}  # paused or retiring: they start no task
        self._given_up: set[str] = set()
        self._demand: Future | None = None
        self.refresh()

    def _running(self) -> dict[str, WorkerInfo]:
        if self._client.asynchronous:
            raise RuntimeError(
                "daskkernel waits for its tasks, which would block the event loop of this "
                "asynchronous client. Call it through `await asyncio.to_thread(...)`, or use a "
                "Client without asynchronous=True."
            )
        listed = sorted(self._client.scheduler_info(n_workers=-1)["workers"].items())
        self._resting = {address: w for address, w in listed if w["status"] != "running"}
        self._given_up &= self._resting.keys()
        return {address: w for address, w in listed if address not in self._resting}

    def _wait_for_workers(self) -> dict[str, WorkerInfo]:
        if workers := self._running():
            return workers
        patience = dask.utils.parse_timedelta(dask.config.get("daskkernel.worker-timeout", "300s"))
        address, started = self._client.scheduler.address, time.monotonic()
        logger.warning("Waiting up to %g s for a worker to join %s.", patience, address)
        # An adaptive cluster starts a worker for a waiting task, and keeps it for the task's result.
        self._demand = self._client.submit(int, key=unique_name("wait-for-worker"))
        while not (workers := self._running()):
            if time.monotonic() - started > patience:
                self.release()
                resting = f" ({len(self._resting)} paused or retiring)" if self._resting else ""
                raise TimeoutError(
                    f"No worker joined the scheduler at {address} within {patience:g} s{resting}. Start "
                    "one with `dask worker`, or raise the Dask setting daskkernel.worker-timeout."
                )
            time.sleep(0.1)
        return workers

    def release(self) -> None:
        """Let an adaptive cluster shrink again."""
        if self._demand is not None:
            self._demand.release()

    def has_stranded_tasks(self) -> bool:
        """Whether a resting worker has tasks and runs none. It is true once for each such rest."""
        idle = [
            address
            for address, worker in self._resting.items()
            if address not in self._given_up
            and not worker["metrics"].get("task_counts", {}).get("executing")
        ]
        if not idle:
            return False
        stranded = {address for address, keys in self._client.processing().items() if keys}
        self._given_up |= (stranded := stranded.intersection(idle))
        return bool(stranded)

    def refresh(self) -> None:
        """A newcomer inherits the place of a worker that has gone, so that work stays spread."""
        before, self.workers = self.workers, self._wait_for_workers()
        for address in self.workers:  # one that is back needs no successor
            self._successors.pop(address, None)
        self._successors |= {address: "" for address in before if address not in self.workers}
        vacant = [lost for lost, successor in self._successors.items() if not successor]
        newcomers = [address for address in self.workers if address not in before]
        self._successors |= zip(vacant, newcomers, strict=False)
        self._refreshed = time.monotonic()

    def refresh_if_stale(self) -> None:
        if time.monotonic() > self._refreshed + _STALE:
            self.refresh()

    def threads(self, address: str) -> int:
        return self.workers[address]["nthreads"]

    def on_host_of(self, address: str) -> list[str]:
        host = self.workers[address]["host"]
        return [other for other, worker in self.workers.items() if worker["host"] == host]

    def slots(self) -> list[str]:
        """Each worker's address once for each of its threads, the workers taking turns."""
        turns = range(max(map(self.threads, self.workers)))
        return [address for k in turns for address in self.workers if k < self.threads(address)]

    def living(self, home: str) -> str:
        """That worker, or its successor, or else any other."""
        while home not in self.workers and self._successors.get(home):
            home = self._successors[home]
        return home if home in self.workers else (slots := self.slots())[hash(home) % len(slots)]


def require_same_version(executor: Executor) -> None:
    def installed() -> str:  # nested, so that it reaches a worker that lacks this package
        try:
            return f"daskkernel {__import__('daskkernel').__version__}"
        except ImportError:
            return "no daskkernel"

    for address, found in executor.everywhere(installed).items():
        if found != f"daskkernel {__version__}":
            raise RuntimeError(
                f"The worker at {address} has {found}, but this process has daskkernel "
                f"{__version__}. Install that version on every worker and on the scheduler."
            )
