"""Every ``--model`` gives what its class does in Python."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import daskkernel as dk
from tests.cli.test_commands import run
from tests.support import blobs

X, y = blobs(120, 3, features=3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X, columns=list("abc")).assign(y=y).to_csv("data.csv", index=False)


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("nu-svc --nu 0.4", dk.NuSVC(nu=0.4)),
        ("nu-svr -C 3", dk.NuSVR(C=3)),
        ("linear-svc --loss hinge", dk.LinearSVC(loss="hinge")),
        ("linear-svr", dk.LinearSVR()),
    ],
)
def test_fit_predict_and_score(options, model):
    run(f"fit data.csv model --target y --model {options}")
    model.set_params(standardize=True).fit(X, y)
    found = np.loadtxt(io.StringIO(run("predict model data.csv").stdout))
    np.testing.assert_allclose(found, model.predict(X), atol=2e-3)
    assert float(run("score model data.csv").stdout) == pytest.approx(model.score(X, y), abs=1e-3)
    assert type(model).__name__ in run("info model").stdout
    assert (
        "The search chose"
        in run(f"fit data.csv model --target y --model {options.split()[0]} --search").stderr
    )


@pytest.mark.parametrize("label", ["--ignore y", "--target y"])
def test_one_class_needs_no_target_and_prints_scores(label):
    run(f"fit data.csv model --model one-class --nu 0.1 {label}")
    expected = dk.OneClassSVM(nu=0.1, standardize=True).fit(X).decision_function(X)
    found = pd.read_csv(io.StringIO(run("predict model data.csv --scores").stdout))
    np.testing.assert_allclose(found.score, expected, atol=5e-3)
    assert ((found.prediction == 1) == (found.score > 0)).mean() > 0.95
    run("score model data.csv", fails="no target")


def test_a_model_file_of_libsvm_predicts_wider_rows():
    model = dk.SVC().fit(X, y)
    model.save("model", format="libsvm")
    dump_svmlight_file(np.c_[X, 9 * (y == 0)], y, "data.txt", zero_based=False)
    found = np.loadtxt(io.StringIO(run("predict model data.txt").stdout))
    np.testing.assert_array_equal(found[y > 0], model.predict(X)[y > 0])
    assert len(set(found[y == 0])) == 1  # far from every support vector
    assert Path("model").read_text().startswith("svm_type c_svc")


def test_ridge_and_pca():
    run("fit data.csv model --target y --model ridge")
    given = {"kernel": "rbf", "gamma": "scale", "standardize": True}
    expected = dk.KernelRidge("auto", fit_intercept=True, **given).fit(X, y).score(X, y)
    assert float(run("score model data.csv").stdout) == pytest.approx(expected, abs=1e-4)
    run("fit data.csv model --ignore y --model pca")
    found = pd.read_csv(io.StringIO(run("transform model data.csv").stdout))
    np.testing.assert_allclose(found, dk.KernelPCA(2, **given).fit_transform(X), atol=1e-4)
    run("predict model data.csv", fails="Use transform")
