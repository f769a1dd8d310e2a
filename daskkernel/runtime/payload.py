"""What a task carries to a worker: a call whose remote blocks Dask fills in."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import dask.system
import numpy as np
import scipy.sparse as sp

from daskkernel.native import threads
from daskkernel.runtime.allocator import reusing_memory
from daskkernel.runtime.executor import Deferred, Result, value
from daskkernel.runtime.remote import Remote


@dataclass(frozen=True)
class _Slot:
    position: int


def _substitute(node: Any, kind: type, replace: Callable[..., object]) -> Any:
    if isinstance(node, kind):
        return replace(node)
    if isinstance(node, Deferred):
        return Deferred(node.function, [_substitute(a, kind, replace) for a in node.arguments])
    if type(node) is list:
        return [_substitute(item, kind, replace) for item in node]
    return node


def run(call: Deferred[Result], cores: int, *blocks: object) -> Result:
    with threads.using(min(cores, dask.system.CPU_COUNT)), reusing_memory():
        return value(_substitute(call, _Slot, lambda slot: blocks[slot.position]))


def side_by_side(calls: list[Deferred[Result]]) -> list[Result]:
    return threads.parallel_map(value, calls)


def first_of(pairs: list[tuple[Result, object]], place: int) -> Result:
    return pairs[place][0]


def seconds_of(pairs: list[tuple[object, Result]]) -> list[Result]:
    return [pair[1] for pair in pairs]


def plain_bytes(node: object) -> float:
    """The size of the arrays in a value; minus infinity if it refers to blocks."""
    if isinstance(node, Remote | Deferred):
        return -math.inf
    if isinstance(node, dict):
        return plain_bytes(list(node.values()))
    if isinstance(node, list | tuple):
        return sum(map(plain_bytes, node))
    if is_dataclass(node) and not isinstance(node, type):
        return sum(plain_bytes(getattr(node, field.name)) for field in fields(node))
    if isinstance(node, sp.spmatrix | sp.sparray):
        return 2 * node.data.nbytes
    return node.nbytes if isinstance(node, np.ndarray) else 0


def detach(call: Deferred) -> tuple[Deferred, list[Remote]]:
    """The call with numbered slots for its remote blocks, and those blocks."""
    needs: dict[Remote, _Slot] = {}
    call = _substitute(call, Remote, lambda block: needs.setdefault(block, _Slot(len(needs))))
    return call, list(needs)
