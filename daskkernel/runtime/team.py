"""Workers that serve one task directly, without the scheduler or the client.

A round of Dask tasks costs over 10 ms, most of it in those two. Here the leader's task hands calls
to its helpers' tasks over the workers' own connections. Every member holds the same state, so the
leader makes any call itself that a helper is absent or late for, and the result is the same.
"""

import asyncio
import pickle
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from distributed import Worker, get_worker

_JOINING = 1.0  # seconds that a leader waits for its helpers to start
_POLL = 5.0  # that a helper waits for a call; it then asks again, if its leader has started
_LINK_TIMEOUT = 60.0
_LEAST_PATIENCE, _PATIENCE = 2.0, 4  # for a reply: seconds, and times the leader's own call
_AGAIN, _DONE = b"again", b"done"
_REMEMBERED = 1000  # teams that have ended, for helpers that start after that

State = TypeVar("State")
Result = TypeVar("Result")


@dataclass(eq=False)
class _Board:
    """Where a leader's thread and its worker's event loop meet."""

    led: bool = False
    asking: dict[int, Future[bytes]] = field(default_factory=dict)
    replies: dict[int, Future[bytes]] = field(default_factory=dict)


_boards: WeakValueDictionary[str, _Board] = WeakValueDictionary()
_ended: deque[str] = deque(maxlen=_REMEMBERED)


async def _poll(team: str, rank: int, result: bytes) -> bytes:
    """A helper gives its last result, and gets its next call."""
    board = _boards.setdefault(team, _Board())
    call: Future[bytes] = Future()
    board.asking[rank] = call
    if result and (reply := board.replies.pop(rank, None)):
        reply.set_result(result)
    with suppress(TimeoutError):
        if team not in _ended:
            return await asyncio.wait_for(asyncio.wrap_future(call), _POLL)
    return _AGAIN if board.led and team not in _ended else _DONE


def listen(dask_worker: Worker) -> None:
    dask_worker.handlers["daskkernel_poll"] = _poll


@dataclass(frozen=True, eq=False)
class Team(Generic[State]):
    state: State
    threads: Sequence[int]  # of each member, the leader first
    _board: _Board

    def _offer(self, rank: int, message: Callable[[], bytes]) -> Future[bytes] | None:
        asking = self._board.asking.pop(rank, None)
        if asking is None or not asking.set_running_or_notify_cancel():
            return None
        reply = self._board.replies[rank] = Future()
        asking.set_result(message())
        return reply

    def map(
        self, function: Callable[..., Result], calls: Sequence[Sequence[object]]
    ) -> list[Result]:
        """``function(state, *call)``, with a call for each of the first members."""
        messages = [partial(pickle.dumps, (function, call), protocol=5) for call in calls]
        replies = [self._offer(rank, messages[rank]) for rank in range(1, len(calls))]
        started = time.monotonic()
        results = [function(self.state, *calls[0])]
        replies = [r or self._offer(rank, messages[rank]) for rank, r in enumerate(replies, 1)]
        patience = max(_LEAST_PATIENCE, _PATIENCE * (time.monotonic() - started))
        done, _ = wait(filter(None, replies), patience)
        for call, reply in zip(calls[1:], replies, strict=True):
            results.append(
                pickle.loads(reply.result())
                if reply and reply in done
                else function(self.state, *call)
            )
        return results


def lead(
    state: State,
    name: str,
    address: str,
    threads: Sequence[int],
    function: Callable[..., Result],
    *arguments: object,
) -> list[Result]:
    """The leader's task: ``[function(team, *arguments)]``; nothing, if it is not at ``address``."""
    if get_worker().address != address:  # Dask has moved it, so no helper would find it
        return []
    board = _boards.setdefault(name, _Board())
    board.led, deadline = True, time.monotonic() + _JOINING
    while (
        len(board.asking) < len(threads) - 1 and time.monotonic() < deadline and name not in _ended
    ):
        time.sleep(0.002)
    team = Team(state, threads, board)
    try:
        return [function(team, *arguments)]
    finally:
        _ended.append(name)
        for rank in range(1, len(threads)):
            team._offer(rank, lambda: _DONE)


def serve(state: object, name: str, leader: str, rank: int) -> None:
    """A helper's task. It ends when its leader does, or cannot be reached."""
    worker, result = get_worker(), b""

    async def poll() -> bytes | None:
        asked = worker.rpc(leader).daskkernel_poll(team=name, rank=rank, result=result)
        return await asyncio.wait_for(asked, _LINK_TIMEOUT)

    while worker.address != leader:
        try:
            message = asyncio.run_coroutine_threadsafe(poll(), worker.loop.asyncio_loop).result()
        except (OSError, RuntimeError, CancelledError):
            return
        if message in (None, _DONE):
            return
        result = b""
        if message != _AGAIN:
            function, call = pickle.loads(message)
            result = pickle.dumps(function(state, *call), protocol=5)
