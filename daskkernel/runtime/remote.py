"""Blocks on workers that can always be made again.

Dask replays a lost result, but not lost scattered data, and it cancels whatever depended on that.
So each block keeps its recipe. A recipe holds no future, so it keeps nothing in workers' memory.
"""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from distributed import Future, KilledWorker


@dataclass(frozen=True, eq=False)
class _Recipe:
    make: Callable[..., Future]  # from the futures of its needs to a new future
    needs: list["_Recipe"]
    block: "weakref.ref[Remote]"


class Remote:
    """A block on a worker, preferably the one at ``home``."""

    def __init__(
        self,
        make: Callable[..., Future],
        needs: Sequence["Remote"] = (),
        home: str | None = None,
        future: Future | None = None,
    ) -> None:
        restore(needs)
        self.recipe: _Recipe = _Recipe(make, [need.recipe for need in needs], weakref.ref(self))
        self.future: Future = make(*(need.future for need in needs)) if future is None else future
        self.home = home

    @property
    def lost(self) -> bool:
        if self.future.status == "error":
            return isinstance(self.future.exception(), KilledWorker)
        return self.future.status in ("cancelled", "lost")


def restore(blocks: Sequence[Remote]) -> None:
    """Make the lost blocks again, each after whatever it needs that is lost or released."""
    futures: dict[_Recipe, Future] = {}
    pending = [block.recipe for block in blocks if block.lost]
    while pending:
        recipe = pending[-1]
        block = recipe.block()
        if recipe in futures:
            pending.pop()
        elif block is not None and not block.lost:
            futures[recipe] = block.future
        elif missing := [need for need in recipe.needs if need not in futures]:
            pending += missing
        else:
            futures[recipe] = recipe.make(*(futures[need] for need in recipe.needs))
            if block is not None:
                block.future = futures[recipe]
