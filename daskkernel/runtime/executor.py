"""Running functions over blocks. This process alone is a cluster of one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar, Union, cast

from daskkernel.native import threads

if TYPE_CHECKING:
    from dask.delayed import Delayed
    from distributed import Client

    from daskkernel.runtime.remote import Remote

Result = TypeVar("Result")
Kept = TypeVar("Kept")
Calls: TypeAlias = Iterable[Sequence[object]]  # the arguments of each task


@dataclass(frozen=True, eq=False)
class Deferred(Generic[Result]):
    """A block that is not held: each task that needs it computes or reads it again."""

    function: Callable[..., Result]
    arguments: Sequence[object]


# What a task receives as a ``Result``: that itself, a way to compute it, or its place on a worker.
Block: TypeAlias = Union[Result, Deferred[Result], "Remote"]


def defer(function: Callable[..., Result], *arguments: object) -> Deferred:
    return Deferred(function, arguments)


def value(block: Block[Result]) -> Result:
    """The contents of a block, inside a task. Items of a list stay deferred until asked for."""
    while isinstance(block, Deferred):
        block = block.function(*map(value, block.arguments))
    return cast(Result, block)


def itself(block: Result) -> Result:
    return block


class Executor:
    """Runs tasks on this process's threads.

    A task's arguments may be blocks: what ``keep``, ``place`` or ``defer`` returned, alone or in a
    list. Blocks are read-only. ``name`` labels the tasks on Dask's dashboard.
    """

    client: "Client | None" = None
    remote = False  # whether tasks run in other processes
    processes = 1

    def __init__(self, slots: int) -> None:
        self.slots = slots  # tasks that run at once
        self.threads = slots  # the most that one process has
        self.host_threads = slots  # that ``alone`` has, at least
        self.local_cores = slots  # for what the client itself computes

    def keep(self, name: str, function: Callable[..., Result], calls: Calls) -> list[Block[Result]]:
        """Run ``function`` on each tuple of arguments, beside its first block. The results are blocks."""
        with threads.using(self.slots):
            return threads.parallel_map(value, [Deferred(function, call) for call in calls])

    def spread(
        self, name: str, function: Callable[..., Result], calls: Calls
    ) -> list[Block[Result]]:
        """Like ``keep``, but the threads take turns, wherever the arguments are."""
        return self.keep(name, function, calls)

    def collect(self, blocks: Sequence[Block[Result]]) -> list[Result]:
        """Bring here what ``keep`` or ``spread`` made."""
        return cast(list[Result], list(blocks))

    def map(self, name: str, function: Callable[..., Result], calls: Calls) -> list[Result]:
        return self.collect(self.keep(name, function, calls))

    def keep_and_return(
        self,
        name: str,
        function: Callable[..., tuple[Kept, Result]],
        calls: Calls,
        spread: bool = False,
    ) -> tuple[list[Block[Kept]], list[Result]]:
        """For a function that returns a pair: keep the first items, and bring the second here."""
        pairs = self.map(name, function, calls)
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]

    def place(self, values: Sequence[Result]) -> list[Block[Result]]:
        """Spread values over the workers, as blocks."""
        return list(values)

    def share(self, shared: Result) -> Block[Result]:
        """A block for a value that many tasks need."""
        return shared

    def alone(self, name: str, function: Callable[..., Result], *arguments: object) -> Result:
        """Run one task that has all the threads of its machine."""
        return self.map(name, function, [arguments])[0]

    def together(
        self, name: str, state: Block[object], function: Callable[..., Result], *arguments: object
    ) -> Result:
        """``function(team, *arguments)``, for a team of the processes that each compute ``state``."""
        raise NotImplementedError("A team needs several processes.")

    def as_task(self, block: Block[Result]) -> tuple[object, ...]:
        """A task for a Dask graph that gives the contents of a block."""
        return value, defer(itself, block)

    def compute(
        self, kept: Sequence["Delayed"], returned: Sequence["Delayed"]
    ) -> tuple[list[Any], list[Any]]:
        """Compute Dask collections in one graph: the first as blocks, the second brought here."""
        import dask

        with threads.using(self.slots):
            return dask.compute([*kept], [*returned], scheduler="threads", num_workers=self.slots)

    def everywhere(self, function: Callable[..., Result], *arguments: object) -> dict[str, Result]:
        """Call a function in every process that runs tasks; the results by its name."""
        return {"this process": function(*arguments)}

    def release(self) -> None:
        """Free every block now, although a traceback may still refer to it."""

    def memory_limits(self) -> list[float]:
        """The bytes that each worker process may have."""
        return []
