"""One fit on a team of worker processes, and with members that die, lag or never come."""

import os
import time

import dask
import numpy as np
import pytest
from distributed import Client, Event, get_task_stream

import daskkernel as dk
from daskkernel.native import costs
from daskkernel.runtime.cluster import ClusterExecutor
from daskkernel.runtime.executor import defer
from tests.support import eventually, kkt_violation, leaving_nothing_on, local_cluster, wave

X, y = wave(9000, features=6)


@pytest.fixture(scope="module")
def _three():
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        local_cluster(3) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def share_small_products():
    costs.WORTH_A_TEAM = 4 * costs.MESSAGE


@pytest.fixture
def three(_three, monkeypatch):
    monkeypatch.setattr(costs, "WORTH_REPLICAS", 0)
    assert eventually(lambda: len(_three.nthreads()) == 3, 60)
    _three.run(share_small_products)
    with _three.as_current():
        yield _three


def decisions():
    return dk.SVC(C=10, gamma=0.2).fit(X, y).decision_function(X[:500])


def test_every_worker_solves_a_block_and_the_client_waits_for_few_rounds(three):
    with leaving_nothing_on(three), get_task_stream(three) as stream:
        model = dk.SVC(C=10, gamma=0.2).fit(X, y)
    assert model.report_.workers == 3
    assert kkt_violation(model, X, y, 10, 0.2) <= model.tol
    assert len(stream.data) < 100


def test_members_cache_their_own_rows_of_a_costly_kernel(three):
    rows, labels = wave(2500, features=400)
    model = dk.SVC(gamma=0.003).fit(rows, labels)
    assert model.report_.route.entries == "cached"
    assert kkt_violation(model, rows, labels, 1, 0.003) <= model.tol


def who(state, pause=0.0, leader=None):
    time.sleep(0 if os.getpid() == leader else pause)
    return state, os.getpid()


def ask_all(team, pause):
    return team.map(who, [(pause, os.getpid())] * len(team.threads))


def together(client, pause=0.0):
    found = ClusterExecutor(client).together("ask", defer(abs, -7), ask_all, pause)
    assert [state for state, _ in found] == [7, 7, 7]
    return len({process for _, process in found})


def test_each_member_makes_its_own_call(three):
    assert eventually(lambda: together(three) == 3)  # at first they may be slow to start


def test_the_leader_makes_the_calls_of_helpers_that_lag(three):
    assert together(three, pause=3.0) == 1


def test_and_of_one_that_is_busy_with_other_work(three):
    free = Event("free", three)
    busy = three.submit(free.wait, workers=[max(three.nthreads())], pure=False)
    try:
        assert eventually(lambda: busy.key in str(three.call_stack()))
        assert together(three) < 3
    finally:
        free.set()
    busy.result()
    assert eventually(lambda: not any(three.processing().values()))


def die_in_a_block(marker):
    from daskkernel.matrix.local import LocalKernel

    def fatal(*arguments):
        marker.touch()
        os._exit(1)

    LocalKernel.each = fatal


@pytest.mark.parametrize("victim", [min, max], ids=["leader", "helper"])
def test_the_model_is_the_same_after_a_member_dies(three, victim, tmp_path):
    expected = decisions()
    three.run(die_in_a_block, tmp_path / "died", workers=[victim(three.nthreads())])
    np.testing.assert_array_equal(decisions(), expected)
    assert (tmp_path / "died").exists()
