"""Running functions over blocks. This process alone is a cluster of one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from daskkernel.native import threads

Calls = Iterable[Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Deferred:
    """A block that is not held: each task that needs it computes or reads it again."""

    function: Callable[..., Any]
    arguments: Sequence[Any]


def defer(function: Callable[..., Any], *arguments: Any) -> Deferred:
    return Deferred(function, arguments)


def value(block: Any) -> Any:
    """The contents of a block, inside a task. Items of a list stay deferred until asked for."""
    while isinstance(block, Deferred):
        block = block.function(*map(value, block.arguments))
    return block


def itself(block: Any) -> Any:
    return block


class Executor:
    """Runs tasks on this process's threads.

    A task's arguments may be blocks: what ``keep``, ``place`` or ``defer`` returned, alone or in a
    list. Blocks are read-only. ``name`` labels the tasks on Dask's dashboard.
    """

    client: Any = None
    remote = False  # whether tasks run in other processes
    processes = 1

    def __init__(self, slots: int) -> None:
        self.slots = slots  # tasks that run at once
        self.threads = slots  # the most that one process has
        self.local_cores = slots  # for what the client itself computes

    def keep(self, name: str, function: Callable[..., Any], calls: Calls) -> list[Any]:
        """Run ``function`` on each tuple of arguments, beside its first block. The results are blocks."""
        with threads.using(self.slots):
            return threads.parallel_map(value, [Deferred(function, call) for call in calls])

    def spread(self, name: str, function: Callable[..., Any], calls: Calls) -> list[Any]:
        """Like ``keep``, but the threads take turns, wherever the arguments are."""
        return self.keep(name, function, calls)

    def collect(self, blocks: Sequence[Any]) -> list[Any]:
        """Bring here what ``keep`` or ``spread`` made."""
        return list(blocks)

    def map(self, name: str, function: Callable[..., Any], calls: Calls) -> list[Any]:
        return self.collect(self.keep(name, function, calls))

    def keep_and_return(
        self, name: str, function: Callable[..., Any], calls: Calls, spread: bool = False
    ) -> tuple[list[Any], list[Any]]:
        """For a function that returns a pair: keep the first items, and bring the second here."""
        pairs = self.map(name, function, calls)
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]

    def place(self, values: Sequence[Any]) -> list[Any]:
        """Spread values over the workers, as blocks."""
        return list(values)

    def share(self, shared: Any) -> Any:
        """A block for a value that many tasks need."""
        return shared

    def alone(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run one task that has all the threads of its machine."""
        return self.map(name, function, [arguments])[0]

    def as_task(self, block: Any) -> tuple[Any, ...]:
        """A task for a Dask graph that gives the contents of a block."""
        return value, defer(itself, block)

    def compute(self, kept: Sequence[Any], returned: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """Compute Dask collections in one graph: the first as blocks, the second brought here."""
        import dask

        with threads.using(self.slots):
            options = {"scheduler": "threads", "num_workers": self.slots}
            blocks, values = dask.compute(list(kept), list(returned), **options)
        return blocks, values

    def everywhere(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Call a function in every process that runs tasks; the results by its name."""
        return {"this process": function(*arguments)}

    def release(self) -> None:
        """Free every block now, although a traceback may still refer to it."""

    def memory_limits(self) -> list[float]:
        """The bytes that each worker process may have."""
        return []
