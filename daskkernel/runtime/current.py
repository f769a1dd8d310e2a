"""Finding where work should run: the current Dask client, or else this process's threads."""

import sys
from typing import Any

import dask
import dask.system

from daskkernel.native import threads
from daskkernel.runtime.executor import Executor

_SERIAL = ("sync", "synchronous", "single-threaded")
_LOCAL = (*_SERIAL, "threads", "threading")


def _inside_task() -> bool:
    worker = sys.modules.get("distributed.worker")
    return threads.nested() or (worker is not None and hasattr(worker.thread_state, "key"))


def local_executor() -> Executor:
    """This process's threads, as many as Dask's threaded scheduler would use."""
    if _inside_task() or dask.config.get("scheduler", None) in _SERIAL:
        return Executor(1)
    return Executor(dask.config.get("num_workers", None) or dask.system.CPU_COUNT)


def current_client() -> Any:
    """None inside a worker's task, as under joblib's Dask backend.

    Waiting there for other tasks would deadlock once every thread waits.
    """
    scheduler = dask.config.get("scheduler", None)
    if "distributed" not in sys.modules or _inside_task() or scheduler in _LOCAL:
        return None
    import distributed

    if isinstance(scheduler, distributed.Client):
        return scheduler
    try:
        return distributed.Client.current()
    except ValueError:
        return None


def current_executor() -> Executor:
    if (client := current_client()) is None:
        return local_executor()
    from daskkernel.runtime.cluster import ClusterExecutor

    return ClusterExecutor(client)
