"""A fitted model owns its arrays, and its attributes reproduce it."""

import gc
import types
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.datasets import load_wine

import daskkernel as dk
from tests.support import blobs, dense_kernel

KDA = dk.KernelDiscriminantAnalysis
WINE, GRAPES = load_wine(return_X_y=True)


def arrays_in(model):
    seen, waiting = {}, [model]
    while waiting:
        one = waiting.pop()
        if id(one) not in seen and not isinstance(
            one, type | types.ModuleType | types.FunctionType
        ):
            seen[id(one)] = one
            waiting += gc.get_referents(one)
    return [one for one in seen.values() if isinstance(one, np.ndarray)]


FORMS = {
    "array": lambda X: (X, X),
    "sparse": lambda X: (rows := sp.csr_matrix(X), rows.data),
    "frame": lambda X: (pd.DataFrame(X, copy=False), X),
    "dask": lambda X: (da.from_array(X[:1] * 0).map_blocks(lambda _: X, chunks=X.shape), X),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "model",
    [
        dk.SVC(C=1e-3, probability=True),
        dk.SVR(epsilon=0),
        dk.SVR(polish=False, gamma=9.0),
        KDA(),
        KDA(kernel="linear"),
        KDA(kernel=lambda A, B: dense_kernel(A, B)),
        KDA(solver="randomized"),
        KDA(polish=False, gamma=9.0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_shares_nothing_with_its_input(model, method, form):
    X, y = blobs(60, 3)
    queries, weights, (rows, values) = X.copy(), np.ones(60), FORMS[form](X)
    model = getattr(clone(model), method)(rows, y, sample_weight=weights)
    before = model.predict(queries)
    for given in values, y, weights:
        assert not any(np.shares_memory(given, own) for own in arrays_in(model))
        given[:] = 0
    np.testing.assert_array_equal(model.predict(queries), before)


def test_partial_fit_goes_on_from_the_rows_as_they_were():
    X, y = blobs(200, 3)
    model = dk.SVC(gamma=0.2, tol=1e-6).fit(first := X[:150].copy(), y[:150])
    first[:] = 0
    np.testing.assert_allclose(
        model.partial_fit(X[150:], y[150:]).decision_function(X),
        dk.SVC(gamma=0.2, tol=1e-6).fit(X, y).decision_function(X),
        atol=1e-4,
    )


@pytest.mark.parametrize("form", [np.array, sp.csr_matrix])
@pytest.mark.parametrize(
    "model",
    [
        dk.SVC(decision_function_shape="ovo"),
        dk.SVC(multi_class="ovr"),
        dk.SVC(multi_class="ovr", polish=False, rank=5),
        dk.SVR(),
    ],
    ids=str,
)
def test_linear_attributes_are_in_the_callers_units(model, form, tmp_path):
    model = clone(model).set_params(kernel="linear", standardize=True).fit(form(WINE), GRAPES)
    model.save(tmp_path / "model")
    expected = getattr(model, "decision_function", model.predict)(WINE).reshape(len(WINE), -1)
    for one in model, dk.load(tmp_path / "model"):
        np.testing.assert_allclose(WINE @ one.coef_.T + one.intercept_, expected, atol=1e-9)


def test_a_file_of_format_1_gives_attributes_in_the_callers_units():
    model = dk.load(Path(__file__).with_name("model-files-1") / "standardized.dkm")
    found = WINE @ model.coef_[0] + model.intercept_
    np.testing.assert_allclose(found, model.decision_function(WINE), atol=1e-9)
    np.testing.assert_allclose(model.scale_, WINE.std(axis=0))
    order = np.argsort(found)
    assert (np.diff(model.predict_proba(WINE)[order, 1]) > 0).all()


@pytest.mark.parametrize("form", [np.array, sp.csr_matrix])
@pytest.mark.parametrize("standardize", [True, False])
def test_an_rbf_decision_can_be_rebuilt(form, standardize):
    model = dk.SVC(standardize=standardize).fit(form(WINE), GRAPES == 1)
    rows = (WINE - model.mean_) / model.scale_
    kernel = dense_kernel(rows, rows[model.support_], gamma=model.gamma_)
    found = kernel @ model.dual_coef_.T + model.intercept_
    np.testing.assert_allclose(found[:, 0], model.decision_function(WINE), atol=1e-3)
