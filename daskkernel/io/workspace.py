"""The disk space of one job: under ``store=`` if given, or else a temporary folder."""

import os
import platform
import shutil
import tempfile
import uuid
import weakref
from contextlib import suppress
from dataclasses import dataclass

import dask
from psutil import pid_exists

from daskkernel.io.store import Location, Store, StoreError, absolute_url
from daskkernel.native.arrays import to_host
from daskkernel.native.types import Matrix
from daskkernel.runtime.executor import Deferred, Executor, defer

KIND = "workspace"


@dataclass(frozen=True)
class Spill:
    """Where tasks put blocks that do not fit in memory."""

    root: Store
    folder: Store

    def put(self, name: str, block: Matrix) -> Deferred:
        if self.folder.record("open") is None:
            raise StoreError(
                f"The data exceeds the memory budget, and a worker cannot see {self.root.url} to "
                "put it there. Pass store= a folder or URL that every worker can reach."
            )
        (self.folder / name).save(to_host(block))
        return defer((self.folder / name).load)


def _problem_with(store: Store) -> str | None:
    try:
        store.open()
    except (OSError, ImportError) as error:
        return str(error)
    return None


def require_visible(store: Store, executor: Executor) -> None:
    for worker, problem in executor.everywhere(_problem_with, store).items():
        if problem:
            raise StoreError(
                f"The worker at {worker} cannot see {store.url}. Use a shared folder or a URL "
                f"that every worker can reach. It reports: {problem}"
            )


def _remove(folder: Store) -> None:
    """First close the folder, so that tasks which are still running put nothing more there."""
    with suppress(OSError):
        (folder / "open.record").delete()
        folder.delete()
    if "://" not in folder.url:
        shutil.rmtree(folder.url, ignore_errors=True)


def _remove_abandoned(store: Store) -> None:
    """What a killed process of this machine had spilled."""
    for name in store.names():
        with suppress(StoreError):  # a damaged record names no owner
            owner = (store / name).record("open") if name.startswith("spill-") else None
            if owner and owner["machine"] == platform.node() and not pid_exists(owner["process"]):
                _remove(store / name)


class Workspace:
    """Spilled blocks last until ``close``. Whatever else is under ``store`` stays, for resuming."""

    def __init__(self, location: Location | None, executor: Executor) -> None:
        self.store = None if location is None else Store(absolute_url(location))
        self._spill: Spill | None = None
        self._cleanup: weakref.finalize | None = None
        if self.store is not None:
            self.store.claim(KIND)
            require_visible(self.store, executor)
            _remove_abandoned(self.store)

    def spill(self) -> Spill:
        if self._spill is None:
            if self.store is None:
                parent = dask.config.get("temporary-directory", None)
                temporary = tempfile.mkdtemp(prefix="daskkernel-", dir=parent)
                root = folder = Store(os.path.abspath(temporary))
            else:
                root = self.store
                folder = self.store / f"spill-{uuid.uuid4().hex}"
            self._cleanup = weakref.finalize(self, _remove, folder)
            folder.add_record("open", {"machine": platform.node(), "process": os.getpid()})
            self._spill = Spill(root, folder)
        return self._spill

    def close(self) -> None:
        if self._cleanup is not None:
            self._cleanup()
