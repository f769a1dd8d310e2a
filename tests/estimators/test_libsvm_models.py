"""Models cross to and from LIBSVM itself."""

import ctypes

import numpy as np
import pytest
import scipy.sparse as sp
from libsvm import svm, svmutil

import daskkernel as dk
from tests.support import blobs

NAMES = "SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR"
KERNELS = "linear", "poly", "rbf", "sigmoid"


def their_values(model, X):
    """Its ``svm_predict`` overruns a buffer for a nu-classifier of several classes."""
    pairs = model.get_nr_class() * (model.get_nr_class() - 1) // 2
    buffers = [(ctypes.c_double * pairs)() for _ in X]
    rows = [svm.gen_svm_nodearray(row)[0] for row in X]
    labels = [svm.libsvm.svm_predict_values(model, *one) for one in zip(rows, buffers, strict=True)]
    return labels, np.array(buffers)


def data(name, classes):
    X, y = blobs(240, classes, features=5)
    X[np.abs(X) < 0.5] = 0
    return X + (X != 0), np.sin(X[:, 0]) if name.endswith("SVR") else np.array([7, -2, 3, 0])[y]


def assert_same(ours, theirs, X):
    labels, decisions = their_values(theirs, X)
    if not hasattr(ours, "classes_"):
        own = getattr(ours, "decision_function", ours.predict)(X)
        return np.testing.assert_allclose(own, decisions[:, 0], atol=1e-6)
    places, count = ours.classes_.searchsorted(theirs.get_labels()), len(ours.classes_)
    table, pairs = np.zeros((len(X), count, count)), np.triu_indices(count, 1)
    own = ours.set_params(decision_function_shape="ovo").decision_function(X).reshape(len(X), -1)
    table[:, *pairs] = own if count > 2 else -own
    table = (table - table.transpose(0, 2, 1))[:, places][:, :, places]
    np.testing.assert_allclose(table[:, *pairs], decisions, atol=1e-6)
    assert np.mean(ours.predict(X) == labels) > 0.97  # ties are broken in another way


def trained(path, X, y, options):
    svmutil.svm_save_model(str(path), svmutil.svm_train(y, sp.csr_matrix(X), f"{options} -q"))
    return svmutil.svm_load_model(str(path))


CASES = [(name, count) for name in NAMES for count in ((2, 4) if name.endswith("SVC") else (2,))]


@pytest.mark.parametrize(("name", "classes"), CASES)
@pytest.mark.parametrize("kernel", KERNELS)
def test_both_ways(name, classes, kernel, tmp_path):
    (X, y), path = data(name, classes), tmp_path / "model"
    options = f"-s {NAMES.index(name)} -t {KERNELS.index(kernel)} -g 0.03 -r 0.2"
    theirs = trained(path, X, y, options)
    loaded = dk.load(path)
    assert type(loaded) is getattr(dk, name)
    assert_same(loaded, theirs, X)
    loaded.save(path)
    assert_same(dk.load(path), theirs, X)
    ours = getattr(dk, name)(kernel=kernel, gamma=0.03, coef0=0.2).fit(X, y)
    ours.save(path, format="libsvm")
    assert_same(ours, svmutil.svm_load_model(str(path)), X)


@pytest.mark.parametrize("classes", [2, 4])
def test_their_probabilities(classes, tmp_path):
    X, y = data("SVC", classes)
    theirs = trained(tmp_path / "model", X, y, "-b 1")
    expected = np.array(svmutil.svm_predict([], sp.csr_matrix(X), theirs, "-b 1 -q")[2])
    found = dk.load(tmp_path / "model").predict_proba(X)
    np.testing.assert_allclose(found, expected[:, np.argsort(theirs.get_labels())], atol=5e-3)


@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (2, {"probability": True}),
        (2, {"polish": False, "rank": 20}),
        (4, {"kernel": "linear", "standardize": True}),
        (2, {"kernel": "linear", "standardize": True}),
    ],
)
def test_other_models_that_it_can_hold(classes, options, tmp_path):
    X, y = data("SVC", classes)
    model = dk.SVC(**options).fit(X, y)
    model.save(tmp_path / "model", format="libsvm")
    assert_same(model, theirs := svmutil.svm_load_model(str(tmp_path / "model")), X)
    if model.probability:
        expected = np.array(svmutil.svm_predict([], sp.csr_matrix(X), theirs, "-b 1 -q")[2])
        np.testing.assert_allclose(model.predict_proba(X), expected[:, ::-1], atol=5e-3)


def test_columns_that_no_support_vector_has_still_count(tmp_path):
    X, y = data("SVC", 2)
    theirs = trained(tmp_path / "model", X[:, :3], y, "-g 0.1")
    assert_same(dk.load(tmp_path / "model"), theirs, X)
    X[:, -1] = 0
    dk.SVC().fit(X, y).save(tmp_path / "model", format="libsvm")
    assert dk.load(tmp_path / "model").n_features_in_ == 5


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (dk.SVC(kernel="matern"), "matern"),
        (dk.SVC(standardize=True), "standardize"),
        (dk.SVC(multi_class="ovr"), "ovr"),
        (dk.SVC(probability=True), "probability"),
        (dk.SVC(polish=False), "polish"),
        (dk.LinearSVC(), "LinearSVC"),
        (dk.SVC(), "labels"),
    ],
)
def test_what_it_cannot_hold_is_refused_by_name(model, named, tmp_path):
    X, y = data("SVC", 4)
    model.fit(X, y.astype(str) if named == "labels" else y)
    with pytest.raises(ValueError, match=f"LIBSVM's model format cannot hold.*{named}"):
        model.save(tmp_path / "model", format="libsvm")
    assert not list(tmp_path.iterdir())


def test_a_file_from_windows_is_read_and_any_cut_one_is_refused(tmp_path):
    (X, y), path = data("SVC", 4), tmp_path / "model"
    theirs, text = trained(path, X, y, "-g 0.1"), path.read_bytes()
    path.write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
    assert_same(dk.load(path), theirs, X)
    for end in [*range(9, 300, 7), len(text) - 3]:
        path.write_bytes(text[:end])
        with pytest.raises(ValueError, match="damaged"):
            dk.load(path)
