"""``daskkernel demo``: two fits on a cluster of local processes."""

import sys
import time
from typing import TYPE_CHECKING, TypeAlias

import click

import daskkernel as dk

if TYPE_CHECKING:
    from distributed import Client

    from daskkernel.io.rows import Rows

Sample: TypeAlias = tuple["Rows", "Rows"]  # rows and labels

_ROWS, _TEST_ROWS = 200_000, 20_000


def _peak_bytes() -> int:
    import psutil

    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _show(client: "Client", title: str, model: "dk.SVC", train: Sample, test: Sample) -> None:
    started = time.perf_counter()
    model.fit(*train)
    seconds = time.perf_counter() - started
    peaks = [_peak_bytes(), *client.run(_peak_bytes).values()]
    click.echo(
        f"\n{title}\n"
        f"  time         {seconds:.2f} s\n"
        f"  accuracy     {model.score(*test):.4f} on held-out rows\n"
        f"  duality gap  {model.report_.duality_gap:.1e}\n"
        f"  peak memory  {max(peaks) / 1e6:.0f} MB in the largest process"
    )


def _noisy_wave(rows: int, seed: int) -> Sample:
    import dask.array as da

    rng = da.random.default_rng(seed)
    X = rng.standard_normal((rows, 2), chunks=(50_000, 2))
    return X, X[:, 1] + rng.normal(0, 0.5, rows, chunks=50_000) > da.sin(2 * X[:, 0])


@click.command()
def demo() -> None:
    """Fit a real and a large data set on a local cluster."""
    from distributed import Client, LocalCluster
    from sklearn.datasets import load_breast_cancer
    from sklearn.model_selection import train_test_split

    # Without the scheduler's own setting, its HTTP server would listen on every interface.
    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None, **loopback)
    with cluster, Client(cluster) as client:
        click.echo(
            f"Two workers at {cluster.scheduler_address}. A first run's times include compiling."
        )
        X, y = load_breast_cancer(return_X_y=True)
        X, X_test, y, y_test = train_test_split(X, y, random_state=0)
        title = f"Wisconsin breast cancer, {len(X)} rows of {X.shape[1]} features"
        _show(client, title, dk.SVC(standardize=True), (X, y), (X_test, y_test))
        dense = _ROWS**2 * 8 / 1e9
        title = f"A noisy wave, {_ROWS:,} rows; its dense kernel would need {dense:.0f} GB"
        _show(client, title, dk.SVC(gamma=0.5), _noisy_wave(_ROWS, 0), _noisy_wave(_TEST_ROWS, 1))
