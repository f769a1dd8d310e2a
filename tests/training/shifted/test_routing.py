import logging

import dask
import dask.array as da
import numpy as np
import pytest
from dask.utils import key_split
from distributed import get_task_stream

from daskkernel import KernelDiscriminantAnalysis as KDA
from daskkernel.training.route import forcing
from tests.estimators.test_kda import dense_pencil
from tests.support import blobs

X, y = blobs(400, 3)
OPTIONS = {"alpha": 0.1, "gamma": 0.2, "tol": 1e-6, "leaf_size": 100}
VALUES = dense_pencil(X, y, X[:1], 0.2, 0.1, "rkhs")[0]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("compression", name) for name in ("none", "nystrom", "fourier", "hss")),
        *(("entries", name) for name in ("held", "stored", "recomputed")),
    ],
)
def test_every_exact_route_reaches_the_dense_pencil(name, value, tmp_path):
    with forcing(**{name: value}):
        model = KDA(**OPTIONS, store=tmp_path).fit(X, y)
    route = model.report_.route
    assert (getattr(route, name), route.solver, route.matrix) == (value, "lanczos", "exact")
    assert f"{name} is {value}: it was forced" in route.reasons
    assert any(tmp_path.glob("kernel-*")) == (value == "stored")
    np.testing.assert_allclose(model.eigenvalues_, VALUES, rtol=1e-4)


@pytest.mark.parametrize(
    ("matrix", "solver", "error"),
    [
        ("nystrom", "direct", 1e-3),
        ("fourier", "direct", 2e-2),
        ("hss", "lanczos", 1e-3),
        ("eigenvectors", "randomized", 1e-3),
    ],
)
def test_every_approximate_route_comes_close(matrix, solver, error):
    with forcing(matrix=matrix):
        model = KDA(**OPTIONS, polish=False).fit(X, y)
    assert (model.report_.route.matrix, model.report_.route.solver) == (matrix, solver)
    assert model.report_.approximate
    np.testing.assert_allclose(model.eigenvalues_, VALUES, rtol=error)


def test_both_solvers_of_a_linear_kernel_agree():
    direct = KDA(kernel="linear", **OPTIONS).fit(X, y)
    with forcing(solver="lanczos"):
        iterated = KDA(kernel="linear", **OPTIONS).fit(X, y)
    assert (direct.report_.route.solver, iterated.report_.route.solver) == ("direct", "lanczos")
    np.testing.assert_allclose(iterated.transform(X), direct.transform(X), atol=1e-4)


def test_a_checkpoint_is_the_start_unless_zero_is_forced(tmp_path):
    model = KDA(**OPTIONS, store=tmp_path)
    cold = model.fit(X, y).n_iter_
    assert model.report_.route.start == "zero"
    assert model.fit(X, y).n_iter_ < cold
    assert model.report_.route.start == "previous"
    with forcing(start="zero"):
        assert model.fit(X, y).n_iter_ == cold


def test_the_route_that_ran_is_logged(caplog):
    with caplog.at_level(logging.INFO, "daskkernel"):
        route = KDA().fit(X, y).report_.route
    assert caplog.messages[-1] == str(route)


@pytest.mark.parametrize("compression", ["nystrom", "fourier"])
@pytest.mark.parametrize(("local_rows", "schedule"), [(100, "client"), (0, "together")])
def test_a_small_preconditioner_stays_in_the_client(client, local_rows, schedule, compression):
    with dask.config.set({"daskkernel.local-rows": local_rows}), get_task_stream() as stream:
        model = KDA(**OPTIONS, compression=compression).fit(da.from_array(X, 150), y)
    names = {key_split(task["key"]) for task in stream.data}
    assert model.report_.route.schedule == schedule
    assert any("product" in name for name in names)
    assert any("precondition" in name for name in names) == (schedule == "together")
    np.testing.assert_allclose(model.eigenvalues_, VALUES, rtol=1e-4)


def test_a_costly_preconditioner_goes_to_the_workers(client):
    rows, labels = blobs(6000, 3)
    with dask.config.set({"daskkernel.local-rows": 100}):
        model = KDA(rank=3000).fit(rows, labels)
    assert model.report_.route.schedule == "together"
