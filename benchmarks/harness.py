"""Running one measurement in a new process, and printing tables."""

import argparse
import multiprocessing
import os
import resource
import statistics
import sys
import time
from contextlib import contextmanager
from unittest.mock import patch

COMMAND = [sys.executable, "-m", "daskkernel"]


def options(description, **extra):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help="what to run; everything by default")
    parser.add_argument("--data", help="a folder of .npz data sets")
    for name, (default, text) in extra.items():
        parser.add_argument(f"--{name}", type=type(default), default=default, help=text)
    return parser.parse_args()


def timed(function, *arguments):
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result


def typical(function, *arguments, first=None):
    """The seconds of one run; if that is under one, the median of five. ``first`` was such a run."""
    times = [timed(function, *arguments)[0] if first is None else first]
    times += [timed(function, *arguments)[0] for _ in range(4 if times[0] < 1 else 0)]
    return statistics.median(times)


def peak_bytes():
    """Of this process. The kernel's own count starts from the parent's size."""
    try:
        with open("/proc/self/status") as status:
            return 1024 * next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    except FileNotFoundError:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _relay(pipe, measurement, arguments):
    for result in measurement(*arguments):
        pipe.send(result)


def isolated(measurement, *arguments, patience=None, settings=None):
    """Run a generator of dicts in a new process, and merge them.

    Its first yield says that set-up is over. If the second takes over ``patience`` seconds, the
    process is stopped and the result is None. ``settings`` are added to its environment.
    """
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(name, None)
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_relay, args=(theirs, measurement, arguments))
    with patch.dict(os.environ, settings or {}):
        process.start()
    theirs.close()
    merged = {}
    try:
        merged |= ours.recv()
        if not ours.poll(patience):
            process.kill()
            return None
        while True:
            merged |= ours.recv()
    except EOFError:
        process.join()
        if process.exitcode:
            raise SystemExit(f"{measurement.__name__}{arguments} failed.") from None
        return merged
    finally:
        process.join()


@contextmanager
def local_cluster(workers=2, **settings):
    from distributed import Client, LocalCluster

    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **loopback, **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client


def header(*titles):
    row(*titles)
    print("|" + "---|" * len(titles))


def row(*cells):
    print(
        "| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells) + " |",
        flush=True,
    )
