"""The kernel among rows whose points every worker of a team holds, as the solver uses it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from daskkernel.matrix.cache import CachedKernel
from daskkernel.matrix.local import LocalKernel
from daskkernel.native import costs
from daskkernel.native.threads import even_slices
from daskkernel.native.types import Floats, Indices
from daskkernel.solvers.working_sets import Result

if TYPE_CHECKING:
    from daskkernel.runtime.team import Team

_STRIPES = 4  # of a product's rows for each thread, since some rows cost more than others


def _packed(rows: Indices) -> bytes:
    """Increasing positions, as a bit for each row up to the last."""
    chosen = np.zeros(rows[-1] + 1, bool)
    chosen[rows] = True
    return np.packbits(chosen).tobytes()


def _unpacked(bits: bytes) -> Indices:
    return np.flatnonzero(np.unpackbits(np.frombuffer(bits, np.uint8)).view(bool))


class Replica:
    """What each member holds: the kernel among all the rows, and among those last asked for."""

    def __init__(self, whole: LocalKernel | CachedKernel) -> None:
        self.whole = whole
        self._last = b"", whole

    def hold(self, members: bytes, kernel: LocalKernel | CachedKernel) -> None:
        self._last = members, kernel

    def among(self, members: bytes) -> LocalKernel | CachedKernel:
        if members != self._last[0]:
            self.hold(b"", self.whole)  # or both would be in memory at once
            self.hold(members, self.whole.take(_unpacked(members)) if members else self.whole)
        return self._last[1]


def _each(
    replica: Replica, members: bytes, function: Callable[..., Result], calls: list
) -> list[Result]:
    kernel = replica.among(members)
    assert isinstance(kernel, LocalKernel)
    return kernel.each(function, calls)


def _stripes(size: int, slots: range, total: int) -> list[slice]:
    parts = even_slices(size, _STRIPES * total)
    return [part for k, part in enumerate(parts) if k % total in slots]


def _some_rows(
    replica: Replica, columns: Indices, weights: Floats, rows: bytes, slots: range, total: int
) -> Floats:
    every = _unpacked(rows)
    own = np.concatenate([every[part] for part in _stripes(len(every), slots, total)])
    return replica.whole.times(columns, weights, own)


def _some_columns(replica: Replica, columns: Indices, weights: Floats, rows: bytes) -> Floats:
    return replica.whole.times(columns, weights, _unpacked(rows))


@dataclass(frozen=True, eq=False)
class ReplicatedKernel:
    """The leader's view. Blocks and large products go to the team, and the rest stays here."""

    team: "Team[Replica]"
    local: LocalKernel | CachedKernel
    members: Indices  # these rows, among the replica's

    @classmethod
    def of(cls, team: "Team[Replica]") -> "ReplicatedKernel":
        return cls(team, team.state.whole, np.arange(len(team.state.whole)))

    @property
    def entry_cost(self) -> float:
        return self.local.entry_cost

    @property
    def largest_set(self) -> int:
        return self.local.largest_set

    @property
    def slots(self) -> int:
        return sum(self.team.threads)

    @property
    def computed_share(self) -> float:
        return self.local.computed_share if isinstance(self.local, LocalKernel) else 1.0

    def __len__(self) -> int:
        return len(self.members)

    def take(self, rows: Indices) -> "ReplicatedKernel":
        return ReplicatedKernel(self.team, self.local.take(rows), self.members[rows])

    def block(self, rows: Indices, width: int) -> Floats:
        return self.local.block(rows, width)

    def nearness(self, seeds: Indices) -> Floats:
        return self.local.nearness(seeds)

    def split(self, rows: Indices, count: int, rng: np.random.Generator) -> list[Indices]:
        return self.local.split(rows, count, rng) if isinstance(self.local, LocalKernel) else []

    def _slots_of(self, members: int) -> list[range]:
        return [range(*ends) for ends in pairwise(np.cumsum([0, *self.team.threads[:members]]))]

    def each(
        self, function: Callable[..., Result], calls: Sequence[Sequence[object]]
    ) -> list[Result]:
        """As few members as have a thread for each call."""
        members = b"" if len(self) == len(self.team.state.whole) else _packed(self.members)
        self.team.state.hold(members, self.local)
        total = min(self.slots, len(calls))
        shares = [
            [k for k in range(len(calls)) if k % total in slots]
            for slots in self._slots_of(len(self.team.threads))
            if slots.start < total
        ]
        found = self.team.map(_each, [(members, function, [calls[k] for k in s]) for s in shares])
        results = {
            k: r for s, own in zip(shares, found, strict=True) for k, r in zip(s, own, strict=True)
        }
        return [results[k] for k in range(len(calls))]

    def times(self, columns: Indices, weights: Floats, rows: Indices | None = None) -> Floats:
        """Among as many members as repay their messages."""
        chosen = self.members if rows is None else self.members[rows]
        threads, columns_there = self.team.threads, self.members[columns]
        if isinstance(self.local, CachedKernel):  # a column's row is always in one member's cache
            owners, bits = columns_there % len(threads), _packed(chosen)
            calls = [
                (columns_there[owners == k], weights[owners == k], bits)
                for k in range(len(threads))
            ]
            return np.sum(self.team.map(_some_columns, calls), axis=0)
        time = self.local.tile.product_time(len(chosen), len(columns)) / threads[0]
        if time < costs.WORTH_A_TEAM:
            return self.local.times(columns, weights, rows)
        shares, bits = self._slots_of(int(math.sqrt(time / costs.MESSAGE))), _packed(chosen)
        total, out = shares[-1].stop, np.empty(len(chosen))
        found = self.team.map(
            _some_rows, [(columns_there, weights, bits, s, total) for s in shares]
        )
        for slots, sums in zip(shares, found, strict=True):
            at = 0
            for part in _stripes(len(chosen), slots, total):
                out[part] = sums[at : (at := at + part.stop - part.start)]
        return out
