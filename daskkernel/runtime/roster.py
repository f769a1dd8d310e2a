"""Which workers a cluster has, and who stands in for those that it has lost."""

import logging
import time
from typing import Any

import dask

from daskkernel import __version__

logger = logging.getLogger("daskkernel")

_STALE = 2.0  # seconds after which the list of workers is asked for again


class Roster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self.workers: dict[str, Any] = {}
        self._heirs: dict[str, str] = {}
        self.refresh()

    def _wait_for_workers(self) -> dict[str, Any]:
        patience = dask.utils.parse_timedelta(dask.config.get("daskkernel.worker-timeout", "300s"))
        address = self._client.scheduler.address
        started = time.monotonic()
        warned = False
        while not (workers := self._client.scheduler_info(n_workers=-1)["workers"]):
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

    def refresh(self) -> None:
        """A newcomer inherits the place of a worker that has gone, so that work stays spread."""
        before, self.workers = self.workers, self._wait_for_workers()
        self._heirs |= {address: "" for address in before if address not in self.workers}
        vacant = [lost for lost, heir in self._heirs.items() if not heir]
        newcomers = [address for address in self.workers if address not in before]
        self._heirs |= zip(vacant, newcomers, strict=False)
        self._refreshed = time.monotonic()

    def refresh_if_stale(self) -> None:
        if time.monotonic() > self._refreshed + _STALE:
            self.refresh()

    def threads(self, address: str) -> int:
        return self.workers[address]["nthreads"]

    def threads_on_host_of(self, address: str) -> int:
        host = self.workers[address]["host"]
        return sum(worker["nthreads"] for worker in self.workers.values() if worker["host"] == host)

    def seats(self) -> list[str]:
        """Each worker's address once for each of its threads, the workers taking turns."""
        turns = range(max(map(self.threads, self.workers)))
        return [address for k in turns for address in self.workers if k < self.threads(address)]

    def living(self, home: str) -> str:
        """That worker, or its heir, or else any other."""
        while home not in self.workers and self._heirs.get(home):
            home = self._heirs[home]
        return home if home in self.workers else (seats := self.seats())[hash(home) % len(seats)]


def require_same_version(executor: Any) -> None:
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
