"""Jobs larger than memory, and lost workers."""

import os
import signal
import tempfile
import threading

import numpy as np

from benchmarks.growth import sampled_violation
from benchmarks.harness import header, isolated, local_cluster, options, peak_bytes, row, timed
from benchmarks.workloads import wave


def classes_in(rows, features, classes=10):
    rng = np.random.default_rng(0)
    y = rng.integers(0, classes, rows)
    mixing = rng.standard_normal((12, features))
    return (rng.standard_normal((classes, 12))[y] + rng.standard_normal((rows, 12))) @ mixing, y


def _watched(client, title, function, *arguments):
    workers = set(client.nthreads())
    seconds, result = timed(function, *arguments)
    lost = len(workers - set(client.nthreads()))
    row(title, seconds, round(max(client.run(peak_bytes).values()) / 1e6), lost, result)


def stored_kernel():
    import daskkernel as dk

    X, y = classes_in(50_000, 100)
    v = np.random.default_rng(1).standard_normal(45_000)
    exact = np.exp(-5e-4 * ((X[:20, None] - X[:45_000]) ** 2).sum(axis=2)) @ v
    yield {}
    with local_cluster(memory_limit="700MB") as client, tempfile.TemporaryDirectory() as folder:
        model = dk.KernelDiscriminantAnalysis(gamma=5e-4, verbose=False)
        _watched(
            client,
            "45,000 x 45,000 to Zarr",
            lambda: dk.KernelMatrix(X[:45_000], gamma=5e-4).to_zarr(folder).shape,
        )
        product = lambda: (dk.KernelMatrix.from_zarr(folder) @ v)[:20]  # noqa: E731
        _watched(
            client,
            "its product",
            lambda: f"error {np.linalg.norm(product() - exact) / np.linalg.norm(exact):.0e}",
        )
        _watched(
            client,
            "KDA on those rows",
            lambda: f"{model.fit(X[:45_000], y[:45_000]).score(X[45_000:], y[45_000:]):.2%}",
        )


def streamed_rows():
    import dask.array as da

    import daskkernel as dk

    yield {}
    with local_cluster(memory_limit="700MB") as client, tempfile.TemporaryDirectory() as folder:
        rng = da.random.default_rng(0)
        mixing = np.random.default_rng(0).standard_normal((4, 500))
        latent = rng.standard_normal((1_000_000, 4), chunks=(5000, 4))
        da.to_zarr(
            latent.map_blocks(np.matmul, mixing, chunks=(5000, 500)), folder, compressors=None
        )
        X = da.from_zarr(folder)
        y = ((latent**2).sum(axis=1) > 3.4).compute()
        model = dk.SVC(polish=False, rank=100, verbose=False)
        _watched(client, "4 GB of rows, polish=False", lambda: model.fit(X, y).report_.stop_reason)
        _watched(client, "their predictions", lambda: f"{model.score(X, y):.2%}")
        model, y = dk.LinearSVC(verbose=False), (latent[:, 0] + latent[:, 1] ** 2 > 1).compute()
        _watched(client, "the same rows, LinearSVC", lambda: model.fit(X, y).report_.stop_reason)


def ten_million():
    import daskkernel as dk

    X, y, _, _ = wave(10_000_000)
    model = dk.SVC(gamma=0.5, verbose=False)
    yield {}
    with local_cluster(memory_limit="4GB") as client:
        _watched(
            client, "wave, 10,000,000 rows, exact", lambda: model.fit(X, y).report_.stop_reason
        )
    print(f"Its KKT violation on sampled rows: {sampled_violation(model, X, y, 60):.1e}")


def large(jobs=(stored_kernel, streamed_rows)):
    header("job", "seconds", "worker's peak MB", "workers lost", "result")
    for job in jobs:
        isolated(job)


def huge():
    large([ten_million])


def _peak(kind, limit):
    import daskkernel as dk

    X, y = classes_in(20_000, 200, 2 if kind != "KernelDiscriminantAnalysis" else 10)
    yield {}
    getattr(dk, kind)(memory_limit=limit, verbose=False).fit(X, y).predict(X[:5000])
    yield {"peak": peak_bytes() - X.nbytes}


def budgets():
    limits = "550MB", "800MB", "1500MB"
    header("peak MB under", *limits)
    for kind in "SVC", "SVR", "KernelDiscriminantAnalysis":
        row(kind, *(round(isolated(_peak, kind, limit)["peak"] / 1e6) for limit in limits))


def _fit_with_kill(client, X, y, moment, victim):
    import daskkernel as dk

    try:
        client.wait_for_workers(2, timeout=8)
    except TimeoutError:  # a nanny gives up if its worker is killed while starting
        client.cluster.scale(len(client.cluster.workers) + 1)
        client.wait_for_workers(2)
    pid = sorted(client.run(os.getpid).values())[victim]
    timer = threading.Timer(moment or 1e6, os.kill, (pid, signal.SIGKILL))
    timer.start()
    seconds, model = timed(dk.SVC(gamma=0.125, verbose=False).fit, X, y)
    landed = timer.finished.is_set()
    timer.cancel()
    return seconds, model.decision_function(X[:2000]), landed


def kills():
    rng, (X, y, _, _) = np.random.default_rng(0), wave(70_000)
    with local_cluster() as client:
        _fit_with_kill(client, X, y, None, 0)
        seconds, expected, _ = _fit_with_kill(client, X, y, None, 0)
        runs = [
            _fit_with_kill(client, X, y, seconds * rng.uniform(0.02, 0.9), k % 2) for k in range(20)
        ]
    change = max(np.abs(run[1] - expected).max() for run in runs)
    print(f"{sum(run[2] for run in runs)} kills landed; decisions changed by at most {change:.1e}.")


def long_kill():
    X, y, _, _ = wave(850_000, 8)
    with local_cluster() as client:
        _fit_with_kill(client, X[:70_000], y[:70_000], None, 0)
        whole = _fit_with_kill(client, X, y, None, 0)[0]
        print(
            f"{whole:.1f} s; with a kill halfway, {_fit_with_kill(client, X, y, whole / 2, 0)[0]:.1f} s."
        )


def speedup():
    import daskkernel as dk

    header("K @ v", "one worker s", "two workers s", "ratio")
    for rows, features in (100_000, 8), (20_000, 500):
        X = np.random.default_rng(0).standard_normal((rows, features))
        times = []
        for workers in 1, 2:
            with local_cluster(workers):
                K = dk.KernelMatrix(X)
                times.append(min(timed(K.__matmul__, X[:, 0])[0] for _ in range(2)))
        row(f"{rows:,} x {features}", *times, times[0] / times[1])


SUITES = {f.__name__: f for f in (large, huge, budgets, kills, long_kill, speedup)}

if __name__ == "__main__":
    for suite in options(__doc__).names or SUITES:
        SUITES[suite]()
        print()
