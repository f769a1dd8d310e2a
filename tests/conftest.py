import os

import dask
import pytest
from distributed import Client

from tests.support import local_cluster

# The tests' data is small, and is still meant for the workers.
os.environ["DASK_DASKKERNEL__LOCAL_ROWS"] = "0"
dask.config.refresh()


@pytest.fixture(scope="session")
def shared_client():
    with local_cluster() as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(shared_client):
    """Two worker processes of one thread each, as the current client."""
    with shared_client.as_current(), dask.config.set(scheduler=shared_client):
        yield shared_client


@pytest.fixture(params=["threads", "cluster"])
def anywhere(request):
    """Runs the test on threads, and again on the cluster."""
    return request.getfixturevalue("client") if request.param == "cluster" else None
