"""A model of the time that a job would take if each worker had a core of its own.

Workers are real one-thread processes that share this machine's cores, so CPU time is recorded in
place of wall time. Tasks that overlap form a round, as long as its busiest worker. A team's leader
also waits, at each exchange, for its slowest helper. The client and the scheduler are serial. Each
round and exchange costs a network trip; bytes are counted, but not charged.
"""

import functools
import time
from collections import Counter
from contextlib import contextmanager
from typing import NamedTuple

from distributed import WorkerPlugin

from benchmarks.harness import local_cluster

ROUND_TRIP = 0.002


class Path(NamedTuple):
    seconds: float
    work: float  # CPU seconds of all tasks
    client: float  # and of the client and the scheduler
    waiting: float  # of a leader, for its helpers
    rounds: int  # of tasks
    exchanges: int  # within a team
    exchanged: int  # bytes to and from its leader


class Recorder(WorkerPlugin):
    name = "critical-path"

    def setup(self, worker):
        from daskkernel.matrix import replicated
        from daskkernel.runtime import team

        self.begun, self.records = {}, []
        team.Team.map = self._timed("exchange", team.Team.map)
        for name in "_each", "_some_rows", "_some_columns":
            setattr(replicated, name, self._timed("call", getattr(replicated, name)))
        poll = team._poll

        async def counted(team, rank, result):
            message = await poll(team, rank, result)
            self.records.append(("bytes", 0, 0, len(result) + len(message)))
            return message

        team._poll = counted

    def _timed(self, kind, function):
        @functools.wraps(function)
        def timed(*arguments):
            wall, cpu = time.time(), time.thread_time()
            result = function(*arguments)
            self.records.append((kind, wall, time.time(), time.thread_time() - cpu))
            return result

        return timed

    def transition(self, key, start, finish, **_):
        if finish == "executing":
            self.begun[key] = time.time(), time.process_time()
        elif begun := self.begun.pop(key, None):
            self.records.append(("task", begun[0], time.time(), time.process_time() - begun[1]))


def _records(dask_worker):
    recorder = dask_worker.plugins[Recorder.name]
    records, recorder.records = recorder.records, []
    return records


def _path(found, client):
    def of(kind):
        return sorted((*r[1:], name) for name, own in found.items() for r in own if r[0] == kind)

    rounds, end = [], 0.0
    for start, stop, cpu, worker in of("task"):
        if start > end:
            rounds.append(Counter())
        rounds[-1][worker] += cpu
        end = max(end, stop)
    waiting, calls, exchanges = 0.0, of("call"), of("exchange")
    for start, stop, _, leader in exchanges:
        busy = Counter()
        for _, _, cpu, worker in (call for call in calls if start <= call[0] <= stop):
            busy[worker] += cpu
        waiting += max(busy.values()) - busy[leader]
    trips = ROUND_TRIP * (len(rounds) + len(exchanges))
    seconds = sum(max(busy.values()) for busy in rounds) + waiting + trips + client
    work, exchanged = (sum(record[2] for record in of(kind)) for kind in ("task", "bytes"))
    return Path(seconds, work, client, waiting, len(rounds), len(exchanges), exchanged)


@contextmanager
def modelled(workers, memory="2GB"):
    """Gives a function that runs a job on that many workers, and returns its ``Path``."""

    def measure(job):
        client.run(_records)
        cpu, wall = time.process_time(), time.time()
        job()
        spent = time.process_time() - cpu - heartbeats * (time.time() - wall)
        time.sleep(0.2)  # until the helpers' tasks have ended too
        return _path(client.run(_records), max(spent, 0.0))

    with local_cluster(workers, memory_limit=memory, silence_logs=50) as client:
        client.register_plugin(Recorder())
        before = time.process_time()
        time.sleep(2)
        heartbeats = (time.process_time() - before) / 2
        yield measure
