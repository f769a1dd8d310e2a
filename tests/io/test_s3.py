"""Stores on a real S3 server on this machine."""

import pickle

import fsspec
import pytest
from distributed import Client
from moto.backends import get_backend
from moto.server import ThreadedMotoServer

import daskkernel as dk
from daskkernel.io.store import Store, StoreError, absolute_url
from tests.support import dense_kernel, local_cluster, relative_error, wave

SECRET = "do-not-leak-7f3a"


@pytest.fixture
def bucket(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    for name, value in {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, value)
    fsspec.get_filesystem_class("s3").clear_instance_cache()  # each keeps its first endpoint
    files = fsspec.filesystem("s3")
    files.mkdir("kernels")
    yield files
    get_backend("s3").reset()  # the buckets belong to the process, and outlive the server
    server.stop()


def test_matrices_and_checkpoints_on_s3_hold_no_credentials(bucket, tmp_path, caplog):
    X, y = wave(3100)
    with local_cluster() as cluster, Client(cluster) as client:
        dk.KernelMatrix(X[:3000], gamma=0.5).to_zarr("s3://kernels/K").append(X[3000:])
        product = dk.KernelMatrix.from_zarr("s3://kernels/K") @ X
        model = dk.SVC(store="s3://kernels/fit")
        steps = [model.fit(X, y).n_iter_[0] for _ in range(2)]
        logs = str(client.get_worker_logs()) + caplog.text
        with pytest.raises(StoreError, match="other rows"):
            dk.KernelMatrix(X).to_zarr("s3://kernels/K")
    assert relative_error(product, dense_kernel(X, X, gamma=0.5) @ X) < 1e-5
    assert steps[1] < steps[0] / 10
    model.save(tmp_path / "model")
    texts = [
        *bucket.cat(bucket.find("kernels")).values(),
        pickle.dumps(model),
        (tmp_path / "model").read_bytes(),
        logs.encode(),
    ]
    assert not any(SECRET.encode() in text for text in texts)


@pytest.mark.parametrize(
    "url", ["s3://kernels/marked", "simplecache::s3://kernels/K", "s3://kernels/K[1]#a;b"]
)
def test_prefixes_as_people_have_them(bucket, url):
    X, y = wave(200)
    for key in "marked/", "K1#a;b/spill/mine":
        bucket.call_s3("put_object", Bucket="kernels", Key=key, Body=b"")
    dk.KernelMatrix(X[:150], gamma=0.5).to_zarr(url).append(X[150:])
    assert (
        relative_error(dk.KernelMatrix.from_zarr(url) @ X, dense_kernel(X, X, gamma=0.5) @ X) < 1e-5
    )
    model = dk.SVC(store=f"{url}/fit")
    steps = [model.fit(X, y).n_iter_[0] for _ in range(2)]
    assert steps[1] < steps[0] / 10
    bucket.invalidate_cache()
    assert sum(key.endswith("state.record") for key in bucket.find("kernels")) == 1
    Store(absolute_url(url)).delete()
    bucket.invalidate_cache()
    assert set(bucket.find("kernels")) - {"kernels/marked/"} == {"kernels/K1#a;b/spill/mine"}


def test_a_missing_bucket_is_named_as_the_cause(bucket):
    with pytest.raises(StoreError, match=r"bucket does not exist.*Check that the place exists"):
        dk.SVC(store="s3://absent/fit").fit(*wave(20))


@pytest.mark.parametrize(
    "url", [f"memory://me:{SECRET}@kernels/K", f"memory://kernels/K?signature={SECRET}"]
)
def test_a_url_with_credentials_is_refused_without_repeating_them(url):
    with pytest.raises(ValueError, match="credentials") as caught:
        dk.SVC(store=url).fit(*wave(20))
    assert SECRET not in str(caught.value)
