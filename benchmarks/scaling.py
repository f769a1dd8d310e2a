"""What more threads and workers gain on one long fit."""

import time

import dask

from benchmarks.critical_path import modelled
from benchmarks.growth import sampled_violation
from benchmarks.harness import header, isolated, local_cluster, options, peak_bytes, row, timed
from benchmarks.workloads import long_fits, workloads

_WARM_ROWS = 36_000  # enough to load or compile every loop, also a team's


def fits(name, folder):
    import daskkernel as dk

    workload = (workloads(folder) | long_fits(folder))[name]
    X, y, X_test, y_test = workload.load()
    model = getattr(dk, workload.estimator)(verbose=False, **workload.parameters)
    warm = 4000 if "Discriminant" in workload.estimator else _WARM_ROWS
    return (
        model,
        lambda: model.fit(X[:warm], y[:warm]),
        lambda: model.fit(X, y),
        (X, y, X_test, y_test),
    )


def on_threads(name, folder, threads, check=False):
    model, warm, fit, (X, y, X_test, y_test) = fits(name, folder)
    with dask.config.set(num_workers=threads):
        warm()
        yield {}
        cpu, (wall, _) = time.process_time(), timed(fit)
        cpu = time.process_time() - cpu
        wall = min([wall, *(timed(fit)[0] for _ in range(2 if wall < 4 else 0))])
    yield {"cpu": cpu, "wall": wall, "objective": model.report_.objective, "peak": peak_bytes()}
    if check:
        yield {"kkt": sampled_violation(model, X, y, 1000), "score": model.score(X_test, y_test)}


def on_workers(name, folder, workers):
    _, warm, fit, _ = fits(name, folder)
    with local_cluster(workers):
        warm()
        yield {}
        yield {"wall": min(timed(fit)[0] for _ in range(2))}


def critical_paths(names, folder, workers):
    yield {}
    with modelled(workers) as measure:
        for name in names:
            model, warm, fit, _ = fits(name, folder)
            measure(warm)
            yield {name: (measure(fit), model.report_)}


def model_table(names, arguments):
    alone = {name: isolated(on_threads, name, arguments.data, 1) for name in names}
    header(
        *("workload", "one thread, CPU s", "workers", "critical path s", "gain", "client s"),
        *(
            "waiting s",
            "work, to one thread's",
            "exchanges",
            "kB an exchange",
            "objectives differ by",
        ),
    )
    for workers in map(int, arguments.workers.split()):
        for name, (path, report) in isolated(
            critical_paths, names, arguments.data, workers
        ).items():
            cpu, objective = alone[name]["cpu"], alone[name]["objective"]
            row(
                *(name, cpu, workers, path.seconds, f"{cpu / path.seconds:.1f}x", path.client),
                *(path.waiting, path.work / cpu, path.exchanges),
                round(path.exchanged / max(1, path.exchanges) / 1e3),
                f"{abs(report.objective / objective - 1):.0e}" if objective else "",
            )


def gains_table(names, arguments):
    """The model in brief, and for the first fit, its projection from the two largest clusters."""
    counts = [int(count) for count in arguments.workers.split()]
    alone = {name: isolated(on_threads, name, arguments.data, 1)["cpu"] for name in names}
    paths = [isolated(critical_paths, names, arguments.data, count) for count in counts]
    header("long fit", "one thread s", *(f"{count} workers" for count in counts), "MB a round")
    for name in names:
        own = [found[name][0] for found in paths]
        sizes = ", ".join(f"{path.exchanged / max(1, path.exchanges) / 1e6:.1f}" for path in own)
        row(name, alone[name], *(f"{alone[name] / path.seconds:.1f}x" for path in own), sizes)
    (few, many), (slow, fast) = counts[-2:], (found[names[0]][0].seconds for found in paths[-2:])
    shared = (slow - fast) / (1 / few - 1 / many)
    serial = fast - shared / many
    print(
        f"\nA projection: {names[0]} fits a serial part of {serial:.0f} s and a shared one of "
        f"{shared:.0f} s, so 64 machines of one thread would take {serial + shared / 64:.0f} s."
    )


def wall_table(names, arguments):
    header("fit", "one thread s", "two threads s", "gain", "two worker processes s", "gain")
    for name in names:
        one, two = (isolated(on_threads, name, arguments.data, k)["wall"] for k in (1, 2))
        cluster = isolated(on_workers, name, arguments.data, 2)["wall"]
        row(name, one, two, f"{one / two:.2f}x", cluster, f"{one / cluster:.2f}x")


def check_table(names, arguments):
    header("fit", "two threads s", "peak GB", "sampled KKT violation", "accuracy")
    for name in names:
        found = isolated(on_threads, name, arguments.data, 2, True)
        row(name, found["wall"], found["peak"] / 1e9, found["kkt"], f"{found['score']:.2%}")


TABLES = {"model": model_table, "gains": gains_table, "wall": wall_table, "check": check_table}

if __name__ == "__main__":
    given = options(
        __doc__,
        table=("model", f"one of {', '.join(TABLES)}"),
        workers=("8", "their numbers in the model, such as '2 4 8'"),
    )
    TABLES[given.table](given.names or list(long_fits(given.data)), given)
