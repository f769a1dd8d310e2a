"""Exported models, under ONNX Runtime."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import scipy.sparse as sp
from skl2onnx import to_onnx
from sklearn.base import clone, is_regressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import daskkernel as dk
from tests.support import blobs

KDA = dk.KernelDiscriminantAnalysis
METHODS = {
    "label": "predict",
    "prediction": "predict",
    "scores": "decision_function",
    "probabilities": "predict_proba",
    "projection": "transform",
}


def served(source, **inputs):
    session = onnxruntime.InferenceSession(source)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def assert_served(model, X, path):
    model.save(path, format="onnx")
    onnx.checker.check_model(path, full_check=True)
    found = served(path, X=X)
    assert {METHODS[name] for name in found} == {m for m in METHODS.values() if hasattr(model, m)}
    for name, values in found.items():
        expected = getattr(model, METHODS[name])(X)
        if name == "label":
            assert np.mean(values == expected) >= 0.999
        else:  # a vote may turn on a decision within rounding of zero
            assert values.shape == expected.shape
            assert np.mean(np.abs(values - expected) > 1e-3) < 1e-3 * (name == "scores") + 1e-9
    for size in 0, 1:
        assert all(len(values) == size for values in served(path, X=X[:size]).values())


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "model",
    [
        *(dk.SVC(kernel=k, coef0=0.5) for k in ("rbf", "linear", "poly", "laplacian", "sigmoid")),
        *(dk.SVR(kernel="matern", smoothness=nu) for nu in (0.5, 1.5, 2.5)),
        dk.SVC(probability=True, C=100),
        dk.SVC(probability=True, multi_class="ovr"),
        dk.SVC(polish=False),
        dk.SVC(polish=False, compression="fourier"),
        dk.SVR(epsilon=100),
        dk.NuSVC(nu=0.7),
        dk.NuSVR(),
        dk.OneClassSVM(),
        dk.LinearSVC(),
        dk.LinearSVR(),
        KDA(),
        dk.KernelRidge(kernel="rbf"),
        dk.KernelPCA(3, kernel="rbf"),
    ],
    ids=lambda model: "".join(repr(model).split()),
)
def test_every_estimator_far_from_the_origin(model, classes, tmp_path):
    X, y = blobs(2600, classes)
    X, model = 1e6 + X * [1, 10, 0.1, 1], clone(model).set_params(standardize=True)
    y = y if is_regressor(model) else np.array(["ä", "b", "c", "d"])[y]
    assert_served(model.fit(X[:400], y[:400]), X[400:], tmp_path / "model.onnx")


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_unscaled_and_sparse_rows_and_several_targets(form, tmp_path):
    X, y = blobs(1500, 3)
    X += 1e6 * (form is np.asarray)
    assert_served(dk.SVC().fit(form(X), y), X, tmp_path / "model.onnx")
    ridge = dk.KernelRidge(kernel="rbf").fit(form(X), np.c_[y, y**2])
    assert_served(ridge, X, tmp_path / "model.onnx")


@pytest.mark.parametrize("C", [1e-2, 1e2, 1e4])
def test_large_coefficients_that_cancel_keep_their_precision(C, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 5))
    model = dk.SVC(C=C, gamma=0.05).fit(X[:400], X[:400, 0] + rng.standard_normal(400) > 0)
    assert_served(model, X, tmp_path / "model.onnx")


def test_a_kernel_without_a_formula_is_refused(tmp_path):
    with pytest.raises(ValueError, match="precomputed"):
        dk.SVC(kernel="precomputed").fit(np.eye(2), [0, 1]).save(tmp_path / "m", format="onnx")


@pytest.mark.parametrize("last", [dk.SVC(probability=True), dk.SVR(), dk.LinearSVC(), KDA(), None])
def test_skl2onnx_converts_a_pipeline(last):
    X, y = blobs(600, 3)
    steps = [dk.KernelPCA(3, kernel="rbf"), LogisticRegression()] if last is None else [last]
    X, pipeline = X.astype(np.float32), make_pipeline(StandardScaler(), *steps)
    proto = to_onnx(pipeline.fit(X, y), X[:1])
    first = next(iter(served(proto.SerializeToString(), X=X).values()))
    assert np.mean(np.abs(first - pipeline.predict(X)) < 1e-3) > 0.995


def test_loading_and_predicting_import_no_cluster(tmp_path):
    dk.SVC().fit(*blobs(3000, 2, spread=3)).save(tmp_path / "model")
    code = (
        "import sys, numpy, daskkernel;"
        "daskkernel.load(sys.argv[1]).predict(numpy.ones((20000, 4)));"
        "sys.exit('distributed' in sys.modules or 'duckdb' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "model"], check=True)
