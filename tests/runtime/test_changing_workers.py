"""Clusters that are adaptive, asynchronous, paused in part, or on other machines than the client."""

import asyncio
import time

import dask
import dask.array as da
import numpy as np
import psutil
import pytest
from distributed import Client
from distributed.core import Status
from distributed.system import MEMORY_LIMIT

import daskkernel as dk
from daskkernel.runtime.cluster import ClusterExecutor
from daskkernel.runtime.devices import least_share
from daskkernel.runtime.memory import Budget, machine_memory
from tests.support import dense_kernel, eventually, local_cluster, relative_error, wave

X, y = wave(3000)


@pytest.fixture(scope="module")
def expected():
    return dk.SVC().fit(X, y).decision_function(X[:50])


@pytest.fixture(scope="module")
def _unlimited():
    """Dask itself neither pauses nor wakes a worker without a memory limit."""
    with dask.config.set({"distributed.scheduler.work-stealing": False}):
        cluster = local_cluster(memory_limit=0)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def own(_unlimited):
    with _unlimited.as_current():
        yield _unlimited
    for address in _unlimited.nthreads():
        set_status(_unlimited, address, "running")


def set_status(client, address, status):
    client.run(
        lambda dask_worker: setattr(dask_worker, "status", Status[status]), workers=[address]
    )
    assert eventually(lambda: client.scheduler_info()["workers"][address]["status"] == status)


def test_an_adaptive_cluster_starts_a_worker_for_a_fit_and_stops_it_afterwards(expected):
    with local_cluster(0) as cluster, Client(cluster) as client:
        cluster.adapt(minimum=0, maximum=2, interval="100ms")
        found = dk.SVC().fit(X, y).decision_function(X[:50])
        assert eventually(lambda: not client.nthreads())
    np.testing.assert_allclose(found, expected, atol=5e-3)


@pytest.mark.parametrize(("status", "which"), [("paused", min), ("closing_gracefully", max)])
def test_a_fit_goes_on_beside_a_worker_that_takes_no_work(own, expected, status, which):
    set_status(own, which(own.nthreads()), status)
    np.testing.assert_allclose(dk.SVC().fit(X, y).decision_function(X[:50]), expected, atol=5e-3)
    product = dk.KernelMatrix(X, gamma=0.5) @ X
    assert relative_error(product, dense_kernel(X, X, gamma=0.5) @ X) < 1e-5


def test_tasks_that_wait_on_a_worker_when_it_pauses_run_elsewhere(own):
    executor, address = ClusterExecutor(own), min(own.nthreads())
    blocks = executor.place([np.full(3, k) for k in range(4)])
    busy = own.submit(time.sleep, 2, workers=[address], pure=False)
    assert eventually(lambda: busy.key in own.processing()[address])
    sums = executor.keep("sum", np.sum, [(block,) for block in blocks])
    assert eventually(lambda: len(own.processing()[address]) > 1)
    set_status(own, address, "paused")
    assert executor.collect(sums) == [0, 3, 6, 9]


def test_workers_without_a_limit_are_budgeted_by_their_own_machine(own, monkeypatch):
    smaller = psutil.virtual_memory()._replace(total=MEMORY_LIMIT // 2)  # only on the client
    monkeypatch.setattr(psutil, "virtual_memory", lambda: smaller)
    machine_memory.cache_clear()
    try:
        budget = Budget.of(ClusterExecutor(own), None)
    finally:
        machine_memory.cache_clear()
    assert budget.limit == MEMORY_LIMIT / 2 > budget.client_room


def test_an_asynchronous_client_is_refused_on_its_loop_and_works_from_a_thread(own, expected):
    async def fit():
        async with Client(own.scheduler.address, asynchronous=True) as client:
            with client.as_current():
                with pytest.raises(RuntimeError, match=r"asynchronous client.*to_thread"):
                    dk.SVC().fit(X, y)
                model = await asyncio.to_thread(dk.SVC().fit, X, y)
                return await client.compute(model.decision_function(da.from_array(X[:50])))

    np.testing.assert_allclose(asyncio.run(fit()), expected, atol=5e-3)


def test_workers_on_one_gpu_divide_its_memory():
    assert least_share([("a", 80), ("b", 60)]) == 60
    assert least_share([("a", 80), ("a", 78), ("b", 60)]) == 39
