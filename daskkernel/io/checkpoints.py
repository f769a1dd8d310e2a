"""A solver's latest state in a store, written now and then."""

import time
import uuid
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from daskkernel.io.store import Store

_LEAST_INTERVAL = 1.0  # seconds
_WORK_PER_WRITE = 20  # so that writing takes about 5% of a fit at most


class Checkpoints:
    """``folder`` is named by the fingerprint of the problem, so no other problem ever reads it."""

    def __init__(self, folder: Store) -> None:
        self._folder = folder
        self._due = time.monotonic() + _LEAST_INTERVAL

    def latest(self) -> dict[str, np.ndarray]:
        """The newest whole state. A damaged one costs only the time to reach it again."""
        for name in sorted(self._folder.names(), reverse=True):
            with suppress(OSError):
                if (record := (self._folder / name).record("state")) is not None:
                    return {key: (self._folder / name / key).load() for key in record["arrays"]}
        return {}

    def offer(self, state: Callable[[], dict[str, np.ndarray]]) -> None:
        """Write if a checkpoint is due; only then is ``state`` called."""
        if time.monotonic() >= self._due:
            self.write(state)

    def write(self, state: Callable[[], dict[str, np.ndarray]]) -> None:
        started, older = time.monotonic(), self._folder.names()
        place = self._folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}"
        arrays = state()
        for key, array in arrays.items():
            (place / key).save(array)
        place.add_record("state", {"arrays": list(arrays)})
        for name in older:
            with suppress(OSError):  # another writer may be at it too
                if "state.record" in (self._folder / name).names():
                    (self._folder / name).delete()
        ended = time.monotonic()
        self._due = ended + max(_LEAST_INTERVAL, _WORK_PER_WRITE * (ended - started))
