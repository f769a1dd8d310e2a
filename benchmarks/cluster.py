"""The same fit on two threads and on two one-thread worker processes."""

import numpy as np

from benchmarks.harness import header, isolated, local_cluster, options, row, timed
from benchmarks.workloads import wave, workloads


def _load(name, folder):
    if name == "wave8-400k":
        return wave(400_000, 8), {}
    workload = workloads(folder)[name]
    return workload.load(), workload.parameters


def _fit(name, folder):
    import daskkernel as dk

    (X, y, X_test, _), parameters = _load(name, folder)
    dk.SVC(**parameters).fit(X[::4], y[::4])
    return dk.SVC(**parameters).fit, X, y, X_test


def on_threads(name, folder):
    fit, X, y, X_test = _fit(name, folder)
    yield {}
    seconds, model = timed(fit, X, y)
    yield {"fit": seconds, "decisions": model.decision_function(X_test)}


def on_workers(name, folder):
    from distributed import get_task_stream

    with local_cluster() as client:
        fit, X, y, X_test = _fit(name, folder)
        yield {}
        with get_task_stream(client) as stream:
            seconds, model = timed(fit, X, y)
        busy = dict.fromkeys(client.nthreads(), 0.0)
        for task in stream.data:
            busy[task["worker"]] += sum(
                s["stop"] - s["start"] for s in task["startstops"] if s["action"] == "compute"
            )
        yield {
            "fit": seconds,
            "decisions": model.decision_function(X_test),
            "busy": list(busy.values()),
        }


def main():
    arguments = options(__doc__)
    header(
        "workload",
        "threads s",
        "cluster s",
        "ratio",
        "each worker computes",
        "largest change in a decision",
    )
    for name in arguments.names or ["wave8-400k"]:
        threads, cluster = (isolated(f, name, arguments.data) for f in (on_threads, on_workers))
        shares = ", ".join(f"{seconds / cluster['fit']:.0%}" for seconds in cluster["busy"])
        change = float(np.abs(threads["decisions"] - cluster["decisions"]).max())
        row(name, threads["fit"], cluster["fit"], cluster["fit"] / threads["fit"], shares, change)


if __name__ == "__main__":
    main()
