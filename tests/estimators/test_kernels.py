import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

import daskkernel as dk
from tests.support import blobs, dense_kernel, relative_error, wave

X, y = blobs(3100, 3)
QUERIES = blobs(200, 3, seed=1)[0]
MODELS = [dk.SVC(tol=1e-5), dk.SVR(tol=1e-5), dk.KernelDiscriminantAnalysis(alpha=1.0, tol=1e-5)]


def outputs(model, rows):
    if isinstance(model, dk.KernelDiscriminantAnalysis):  # its calibration is an estimate
        return np.hstack([model.transform(rows), np.asarray(model.predict_proba(rows)) / 5])
    return np.asarray(
        model.set_params(
            **({"decision_function_shape": "ovo"} if isinstance(model, dk.SVC) else {})
        ).decision_function(rows)
        if hasattr(model, "decision_function")
        else model.predict(rows)
    )


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("given", ["callable", "numpy", "dask", "stored"])
def test_a_supplied_kernel_gives_the_model_of_the_named_one(anywhere, model, given, tmp_path):
    rows, labels = (X, y) if given == "numpy" else (X[:600], y[:600])
    expected = outputs(
        clone(model).set_params(kernel="laplacian", gamma=0.3).fit(rows, labels), QUERIES
    )
    train, test = (dense_kernel(A, rows, "laplacian", 0.3) for A in (rows, QUERIES))
    model = clone(model).set_params(kernel="precomputed")
    if given == "callable":
        model.kernel = lambda A, B: np.exp(-0.3 * np.abs(A[:, None] - B).sum(axis=2))
        train = rows
        test = QUERIES
    elif given == "dask":
        train, test = da.from_array(train, chunks=250), da.from_array(test, chunks=150)
    elif given == "stored":
        train = dk.KernelMatrix(rows, "laplacian", 0.3).to_zarr(tmp_path / "K")
    np.testing.assert_allclose(outputs(model.fit(train, labels), test), expected, atol=2e-3)


@pytest.mark.parametrize(
    "kernel", ["linear", "poly", "sigmoid", "laplacian", "callable", "precomputed"]
)
def test_kernel_matrices_take_the_same_kernels(kernel, tmp_path):
    rows = X[:300]
    true = dense_kernel(
        rows, rows, "rbf" if kernel in ("callable", "precomputed") else kernel, 0.25
    )
    named = (lambda A, B: dense_kernel(A, B, gamma=0.25)) if kernel == "callable" else kernel
    K = dk.KernelMatrix(true if kernel == "precomputed" else rows, named, gamma="auto")
    K.to_zarr(tmp_path / "K")
    for matrix in K, dk.KernelMatrix.from_zarr(tmp_path / "K"):
        assert relative_error(matrix @ rows, true @ rows) < 1e-5
        assert relative_error(matrix.to_dask().compute(), true) < 1e-5


@pytest.mark.parametrize(
    ("kernel", "rows", "message"),
    [
        ("precomputed", X[:9], "square"),
        ("precomputed", np.triu(np.ones((9, 9))), "symmetric"),
        (lambda A, B: 1.0, X[:9], "shape"),
    ],
)
def test_a_bad_supplied_kernel_is_named(kernel, rows, message):
    with pytest.raises(ValueError, match=message):
        dk.SVC(kernel=kernel).fit(rows, np.arange(9) % 2)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@pytest.mark.parametrize("sparse", [False, True])
def test_standardize_is_a_scaler_in_front(model, kernel, sparse):
    rows = np.c_[np.where(np.abs(X[:300]) < 1, 0, X[:300]) * [1, 1e3, 1e-3, 5], np.full(300, 7.0)]
    rows = sp.csr_matrix(rows) if sparse else rows
    model = clone(model).set_params(kernel=kernel)
    scaler = StandardScaler(with_mean=not sparse).fit(rows)
    expected = outputs(clone(model).fit(scaler.transform(rows), y[:300]), scaler.transform(rows))
    chunks = da.from_array(rows, chunks=(70, -1), asarray=False)
    np.testing.assert_allclose(
        outputs(model.set_params(standardize=True).fit(chunks, y[:300]), chunks),
        expected,
        atol=2e-3,
    )


@pytest.mark.parametrize(
    "model", [dk.SVC(gamma=0.5), dk.KernelDiscriminantAnalysis(gamma=0.5)], ids=["SVC", "KDA"]
)
def test_a_smooth_model_is_compact_and_right_everywhere(model, monkeypatch):
    rows, labels = wave(40_000)
    queries = (
        np.random.default_rng(1).standard_normal((3000, 2)) * np.geomspace(0.3, 30, 3000)[:, None]
    )
    compact = clone(model).fit(rows, labels)
    monkeypatch.setattr("daskkernel.models.skeleton._LEAST_TERMS", np.inf)
    full = clone(model).fit(rows, labels)
    assert len(compact._function.rows) < len(full._function.rows) / 20
    np.testing.assert_allclose(
        compact.decision_function(queries), full.decision_function(queries), atol=model.tol
    )
