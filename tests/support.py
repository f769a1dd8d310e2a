"""Data and independent oracles. No oracle uses the package."""

import gc
import time
import uuid
from contextlib import contextmanager

import numpy as np
import scipy.sparse as sp
import sklearn.svm
from distributed import LocalCluster
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import Matern

import daskkernel as dk
from daskkernel.training.route import Route
from daskkernel.training.settings import Settings
from daskkernel.training.svm.matrices import Matrices


def local_cluster(n_workers=2, threads_per_worker=1, **settings):
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=threads_per_worker,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        **settings,
    )


def wave(rows, features=2, seed=0, noise=0.5):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, features))
    return X, (X[:, -1] + noise * rng.standard_normal(rows) > np.sin(2 * X[:, 0])).astype(int)


def blobs(rows, classes, features=4, seed=0, spread=1.0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows) % classes
    centres = 1.5 * np.random.default_rng(99).standard_normal((classes, features))
    return centres[y] + spread * rng.standard_normal((rows, features)), y


def dense_kernel(A, B, kernel="rbf", gamma=1.0, degree=3, coef0=0.0, smoothness=1.5):
    A, B = (np.asarray(M.toarray() if sp.issparse(M) else M, np.float64) for M in (A, B))
    if kernel == "matern":
        return Matern(1 / gamma, nu=smoothness)(A, B)
    if kernel in ("rbf", "laplacian"):
        return np.exp(-gamma * cdist(A, B, "sqeuclidean" if kernel == "rbf" else "cityblock"))
    if kernel == "linear":
        return A @ B.T
    inner = gamma * (A @ B.T) + coef0
    return np.tanh(inner) if kernel == "sigmoid" else inner**degree


def relative_error(found, true):
    return np.linalg.norm(found - true) / np.linalg.norm(true)


def coefficients(model, size):
    coef = np.zeros(size)
    coef[model.support_] = model.dual_coef_[0]
    return coef


def dual_objective(K, coef):
    return np.abs(coef).sum() - coef @ K @ coef / 2


def best_objective(K, y, C):
    """LIBSVM's optimum on a given matrix."""
    oracle = sklearn.svm.SVC(C=C, kernel="precomputed", tol=1e-5).fit(K, y)
    return dual_objective(K, coefficients(oracle, len(y)))


def kkt_violation(model, X, y, C, gamma, rows=slice(None)):
    """LIBSVM's stopping measure on some rows, from the true RBF kernel in float64."""
    coef = coefficients(model, len(y))[rows]
    signs = 2.0 * y[rows] - 1
    parts = np.array_split(X[rows], 1 + len(coef) // 200)
    fitted = [
        dense_kernel(part, X[model.support_], gamma=gamma) @ model.dual_coef_[0] for part in parts
    ]
    residual = signs - np.concatenate(fitted)
    return (
        residual[coef < np.maximum(C * signs, 0)].max()
        - residual[coef > np.minimum(C * signs, 0)].min()
    )


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@contextmanager
def leaving_nothing_on(client):
    """Fails if the workers end with a block that they did not have before."""

    def keys():
        gc.collect()  # an error and its traceback refer to each other
        return {key for own in client.has_what().values() for key in own} if client else set()

    before = keys()
    yield
    assert eventually(lambda: keys() <= before), keys() - before


@contextmanager
def counting(folder):
    """A block function that leaves a file for each call, in any process, and the count of them."""

    def note(block):
        if len(block):
            (folder / uuid.uuid4().hex).touch()
        return block

    folder.mkdir(exist_ok=True)
    yield note, lambda: len(list(folder.iterdir()))


def operator_over(X, **kernel):
    """The solvers' view of a kernel matrix."""
    return dk.KernelMatrix(X, **kernel)._prepare()[1]


def compressed(name, X, **kernel):
    """The matrix that ADMM would run on."""
    job, operator = dk.KernelMatrix(X, **kernel)._prepare()
    matrices = Matrices(job, operator, Settings(compression=name))
    return matrices.for_admm(Route("smo", compression=name), np.arange(len(X)))
