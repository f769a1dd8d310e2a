"""Workers whose processors differ from each other's, and from the client's."""

import dask.array
import numpy as np
import pytest
from distributed import Client, Nanny, Scheduler, SpecCluster

import daskkernel as dk
from tests.support import wave

X, y = wave(4000, features=3)


def register_bytes():
    from daskkernel.native.simd import REGISTER_BYTES

    return REGISTER_BYTES


@pytest.fixture(scope="module")
def mixed():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    workers = {
        name: {"cls": Nanny, "options": {"nthreads": 1, "host": "127.0.0.1", "env": env}}
        for name, env in [("native", {}), ("generic", {"NUMBA_CPU_NAME": "generic"})]
    }
    with (
        SpecCluster(workers, {"cls": Scheduler, "options": local}) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        if register_bytes() == 16:
            pytest.skip("this processor has no wider registers than the generic ones")
        assert set(client.run(register_bytes).values()) == {16, register_bytes()}
        yield client


@pytest.mark.parametrize(
    "model",
    [
        dk.SVC(compression="none"),
        dk.SVC(compression="nystrom", polish=False, rank=200),
        dk.SVC(compression="fourier", polish=False, rank=200),
        dk.SVC(compression="hss", polish=False),
        dk.KernelDiscriminantAnalysis(alpha=1.0, tol=1e-4),
    ],
    ids=["none", "nystrom", "fourier", "hss", "discriminant"],
)
def test_they_fit_the_model_of_equal_workers(mixed, model):
    expected = model.fit(X, y).decision_function(X)
    objective = model.report_.objective
    with mixed.as_current(), dask.config.set(scheduler=mixed):
        model.fit(X, y)
        lazy = model.decision_function(dask.array.from_array(X, chunks=(500, -1))).compute()
    assert model.report_.converged
    assert objective is None or model.report_.objective == pytest.approx(objective, rel=1e-5)
    np.testing.assert_allclose(lazy, expected, atol=1e-2)
