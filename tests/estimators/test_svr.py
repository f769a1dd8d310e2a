import numpy as np
import pytest
from sklearn import svm
from sklearn.model_selection import GridSearchCV

import daskkernel as dk

rng = np.random.default_rng(0)
X = rng.normal(size=(900, 3))
y = 5 + np.sin(2 * X[:, 0]) + rng.normal(0, 0.2, 900)
SCALED = {"C": "scale", "epsilon": "scale", "gamma": 0.5}


@pytest.mark.parametrize("unit", [1e-12, 1e-6, 1, 1e6, 1e12])
def test_scale_is_the_weighted_deviation_in_any_unit(unit, tmp_path):
    weights = np.arange(900) % 3
    spread = np.repeat(y, weights).std()
    oracle = svm.SVR(C=spread, epsilon=spread / 10, gamma=0.5, tol=1e-8)
    expected = oracle.fit(X.repeat(weights, 0), y.repeat(weights)).predict(X)
    whole, parts = dk.SVR(**SCALED).fit(X, unit * y, weights), dk.SVR(**SCALED)
    for part in slice(300), slice(300, None):
        parts.partial_fit(X[part], unit * y[part], weights[part])
    whole.save(tmp_path / "model")
    for model in dk.load(tmp_path / "model"), parts:
        assert (model.C, model.report_.converged) == ("scale", True)
        np.testing.assert_allclose([model.C_, 10 * model.epsilon_], unit * spread)
        np.testing.assert_allclose(model.predict(X) / unit, expected, atol=3e-3)


def test_a_constant_target_is_predicted():
    model = dk.SVR(**SCALED).fit(X, np.full(900, 1e-7))
    np.testing.assert_allclose(model.predict(X), 1e-7)


def test_a_search_measures_each_fold():
    search = dk.SVR(**SCALED), {"C": ["scale", 1e-7, 1e-6], "epsilon": ["scale", 2e-7]}
    search[0].set_params(tol=1e-9)
    found, expected = (
        kind(*search, cv=3).fit(X[:300], 1e-6 * y[:300]).cv_results_["mean_test_score"]
        for kind in (dk.KernelSearchCV, GridSearchCV)
    )
    np.testing.assert_allclose(found, expected, atol=2e-3)
