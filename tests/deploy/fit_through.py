"""Run as a script: fits an SVM and a discriminant through a TLS scheduler, and then on threads."""

import sys

import dask
import numpy as np
from distributed import Client, Security

import daskkernel as dk
from tests.support import blobs, wave

address, tls, rows = sys.argv[1:]
security = Security(
    require_encryption=True,
    tls_ca_file=f"{tls}/ca.pem",
    tls_client_cert=f"{tls}/client.pem",
    tls_client_key=f"{tls}/client.key",
)
jobs = [
    (dk.SVC(verbose=True), wave(int(rows), 6)),
    (dk.KernelDiscriminantAnalysis(tol=1e-5), blobs(3200, 3)),
]
with Client(address, security=security, timeout=60) as client:
    client.wait_for_workers(2, timeout=60)
    decisions = [model.fit(X, y).decision_function(X[:500]) for model, (X, y) in jobs]
    print("workers", len(client.nthreads()))
with dask.config.set(scheduler="threads"):
    for found, (model, (X, y)) in zip(decisions, jobs, strict=True):
        np.testing.assert_allclose(found, model.fit(X, y).decision_function(X[:500]), atol=5e-3)
