"""Workers that die, retire, arrive or are unfit. Each test has a cluster of its own."""

import os

import dask
import dask.array as da
import numpy as np
import psutil
import pytest
from distributed import Client, get_task_stream

import daskkernel as dk
from daskkernel.io.store import StoreError
from daskkernel.runtime.cluster import ClusterExecutor
from tests.support import blobs, eventually, local_cluster, wave


@pytest.fixture(scope="module")
def _own_cluster():
    """Otherwise, 15 s after a kill, Dask closes that worker for good if it is restarting just then."""
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        local_cluster() as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def fragile(_own_cluster):
    _own_cluster.cluster.scale(2)
    assert eventually(lambda: len(_own_cluster.nthreads()) == 2)
    with _own_cluster.as_current():
        yield _own_cluster


def kill(client):
    psutil.Process(min(client.run(os.getpid).values())).kill()


def retire(client):
    client.cluster.scale(1)


def add(client):
    client.cluster.scale(3)


def svm(**options):
    X, y = wave(70_000)
    return dk.SVC(gamma=0.5, **options).fit(X, y).decision_function(X[:300])


def hss():
    X = da.from_array(wave(6000)[0], chunks=1000)
    return dk.HSSMatrix.from_kernel(dk.KernelMatrix(X, gamma=20.0)).factor(1.0).solve(np.ones(6000))


def discriminant():
    X, y = blobs(4000, 3)
    return dk.KernelDiscriminantAnalysis(tol=1e-6).fit(da.from_array(X, chunks=900), y).transform(X)


@pytest.mark.parametrize(
    ("job", "event", "moment"),
    [
        (svm, kill, 1),
        (svm, kill, 15),
        (svm, retire, 9),
        (svm, add, 9),
        (hss, kill, 7),
        (discriminant, kill, 12),
    ],
)
def test_a_change_of_workers_costs_only_time(fragile, monkeypatch, job, event, moment):
    with dask.config.set(scheduler="threads"):
        expected = job()
    rounds, wait = [], ClusterExecutor._wait

    def eventful(executor, futures):
        rounds.append(None)
        if len(rounds) == moment:
            event(fragile)
        return wait(executor, futures)

    monkeypatch.setattr(ClusterExecutor, "_wait", eventful)
    np.testing.assert_allclose(job(), expected, atol=5e-3)
    assert len(rounds) > moment


def test_a_lazy_prediction_survives_a_kill(fragile):
    X, y = wave(3000)
    model = dk.SVC().fit(X, y)
    result = fragile.compute(model.predict(da.from_array(X, chunks=10)))
    kill(fragile)
    np.testing.assert_array_equal(result.result(), model.predict(X))


def test_a_worker_with_another_version_or_none_is_named(fragile):
    [address, _] = fragile.nthreads()
    for found, change in (
        ("daskkernel 0.0.1", "import daskkernel; daskkernel.__version__ = '0.0.1'"),
        ("no daskkernel", "import sys; sys.modules['daskkernel'] = None"),
    ):
        fragile.run(exec, change, {}, workers=[address])
        with pytest.raises(RuntimeError, match=f"{address} has {found}"):
            dk.SVC().fit(*wave(50))
    fragile.restart_workers([address], timeout=30)


def test_a_store_that_a_worker_cannot_see_is_refused_at_once(fragile):
    with pytest.raises(StoreError, match=r"worker at .* cannot see memory://only-here"):
        dk.SVC(store="memory://only-here").fit(*wave(50))


def test_without_workers_it_says_what_it_waits_for_and_times_out(caplog):
    with (
        local_cluster(0) as cluster,
        Client(cluster),
        dask.config.set({"daskkernel.worker-timeout": "1s"}),
        pytest.raises(TimeoutError, match="No worker joined"),
    ):
        dk.SVC().fit(*wave(50))
    assert "Waiting up to 1 s for a worker" in caplog.text


def test_workers_of_several_threads_get_one_task_each_and_the_same_results():
    with dask.config.set(scheduler="threads"):
        expected = [job() for job in (svm, hss, discriminant)]
    with local_cluster(2, 3) as cluster, Client(cluster) as client:
        for job, wanted in zip((svm, hss, discriminant), expected, strict=True):
            np.testing.assert_allclose(job(), wanted, atol=5e-3)
        K = dk.KernelMatrix(wave(12_000)[0])
        with get_task_stream(client) as stream:
            K @ np.ones(12_000)
    assert sum(task["key"].startswith("kernel-product") for task in stream.data) == 2
