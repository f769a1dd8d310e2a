import inspect
import re
from dataclasses import dataclass

import dask.array as da
import numpy as np
import pytest
from sklearn.base import clone

import daskkernel as dk
from daskkernel.estimators.base import Estimator
from daskkernel.estimators.kernel import KernelEstimator
from daskkernel.models.features import LinearFunction
from daskkernel.training.assembly import expansion_over
from daskkernel.training.report import FitReport
from tests.support import blobs, dense_kernel

X, y = blobs(80, 2)
REPORT = FitReport(True, "converged", False, "none", 0, "float64")


@dataclass(eq=False, repr=False)
class MeanProduct(Estimator):
    """Has no y, kernel or compression."""

    def _fit(self, context):
        self.settings_, self.report_ = self._settings(), REPORT
        self._function = LinearFunction(None, context.rows.fetch().mean(axis=0)[:, None])

    def predict(self, X):
        return self._apply(X, "predict", np.ravel, 1)


@dataclass(eq=False, repr=False)
class Density(MeanProduct, KernelEstimator):
    """Has a kernel, but no y and no compression."""

    def _fit(self, context):
        operator, size = self._plan(context, None)(1e-9), len(context.rows)
        weights, self.report_ = np.full((size, 1), 1 / size), REPORT
        self._function = expansion_over(operator, np.arange(size), weights, 1e-9)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (MeanProduct(), X @ X.mean(axis=0)),
        (Density(gamma=0.3), dense_kernel(X, X, gamma=0.3).mean(axis=1)),
    ],
    ids=["linear", "kernel"],
)
def test_an_estimator_has_only_what_it_needs(model, expected):
    assert "rank" not in model.get_params()
    assert ("kernel" in model.get_params()) == isinstance(model, Density)
    assert not hasattr(model, "partial_fit")
    lazy = da.from_array(X, chunks=30)
    np.testing.assert_allclose(clone(model).fit(X).predict(lazy).compute(), expected)
    np.testing.assert_allclose(clone(model).fit(lazy, "ignored").predict(X), expected)


@pytest.mark.parametrize("public", [dk.SVC, dk.SVR, dk.KernelDiscriminantAnalysis])
def test_the_documented_parameters_and_defaults_are_the_real_ones(public):
    section = public.__doc__.split("Parameters\n")[1].split("\n\n")[0]
    entries = dict(re.findall(r"^(\w+) : .*default=(.*)$", section, re.M))
    real = inspect.signature(public).parameters
    assert {name: eval(text) for name, text in entries.items()} == {
        name: parameter.default for name, parameter in real.items()
    }
