import numpy as np
import pytest
from sklearn import svm

import daskkernel as dk
from tests.support import (
    best_objective,
    coefficients,
    dense_kernel,
    dual_objective,
    kkt_violation,
    wave,
)

X, y = wave(3100)
QUERIES = wave(3000, seed=1)[0]


def compressed_kernel(model, A, B):
    """The kernel that an approximate model was trained on, from its landmarks or frequencies."""
    if model.report_.compression == "fourier":
        frequencies = model._function.feature_map.frequencies
        left, right = (np.exp(1j * rows @ frequencies) for rows in (A, B))
        weights = model._function.feature_map.weights
        return (weights * left @ right.conj().T).real / frequencies.shape[1]
    landmarks = model._function.rows
    own, left, right = (dense_kernel(rows, landmarks, gamma=0.5) for rows in (landmarks, A, B))
    return left @ np.linalg.solve(own, right.T)


@pytest.mark.parametrize("compression", ["nystrom", "fourier"])
def test_a_low_rank_model_is_the_optimum_of_its_own_kernel_and_predicts_with_it(
    anywhere, compression
):
    model = dk.SVC(gamma=0.5, compression=compression, rank=12, polish=False).fit(X, y)
    K = compressed_kernel(model, X, X)
    coef = coefficients(model, len(y))
    report = model.report_
    assert (report.approximate, report.compression, report.rank) == (True, compression, 12)
    assert abs(coef.sum()) < 1e-8
    assert dual_objective(K, coef) == pytest.approx(best_objective(K, y, 1.0), rel=1e-5)
    expected = compressed_kernel(model, QUERIES, X) @ coef + model.intercept_
    np.testing.assert_allclose(model.decision_function(QUERIES), expected, atol=2e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("waves", "C", "least"), [(4, 1, 0.99), (6, 10, 0.98)])
def test_fourier_features_agree_with_the_exact_model_on_rings(seed, waves, C, least):
    rng = np.random.default_rng(seed)
    rows, queries = rng.standard_normal((2, 3000, 2))
    labels = np.sin(waves * np.hypot(*rows.T)) + 0.3 * rng.standard_normal(len(rows)) > 0
    rough = dk.SVC(C=C, compression="fourier", polish=False, random_state=seed).fit(rows, labels)
    exact = svm.SVC(C=C).fit(rows, labels)
    assert np.mean(rough.predict(queries) == exact.predict(queries)) >= least


def test_an_hss_model_is_the_optimum_of_its_own_matrix(anywhere):
    model = dk.SVC(gamma=30.0, compression="hss", polish=False).fit(X, y)
    H = dk.HSSMatrix.from_kernel(dk.KernelMatrix(X, gamma=30.0), 1e-5, 128) @ np.eye(len(y))
    coef = coefficients(model, len(y))
    assert model.report_.rank > 0
    assert dual_objective(H, coef) == pytest.approx(best_objective(H, y, 1.0), rel=1e-5)
    np.testing.assert_allclose(model.decision_function(X), H @ coef + model.intercept_, atol=2e-3)


@pytest.mark.parametrize("compression", ["nystrom", "fourier", "hss"])
def test_default_ranks_agree_with_the_exact_model_and_polishing_makes_any_rank_exact(compression):
    exact = dk.SVC(gamma=0.5).fit(X, y).predict(QUERIES)
    rough = dk.SVC(gamma=0.5, compression=compression, polish=False).fit(X, y)
    assert np.mean(rough.predict(QUERIES) == exact) >= 0.99
    polished = dk.SVC(C=100, gamma=0.5, compression=compression, rank=4).fit(X, y)
    assert (polished.report_.approximate, polished.report_.compression) == (False, compression)
    assert kkt_violation(polished, X, y, 100, 0.5) <= 1.05e-3


@pytest.mark.parametrize(("gamma", "expected"), [(0.5, "nystrom"), (300.0, "hss")])
def test_auto_takes_hss_where_landmarks_fail(gamma, expected):
    assert dk.SVC(gamma=gamma, polish=False).fit(X, y).report_.compression == expected


def test_duplicate_rows_and_a_rank_above_the_distinct_rows():
    rows = np.repeat([[0.0], [1.0]], 3, axis=0)
    labels = [0, 0, 1, 0, 1, 1]
    for options in (
        {},
        {"compression": "nystrom", "polish": False},
        {"compression": "hss", "leaf_size": 2},
    ):
        low, high = (
            dk.SVC(gamma=1.0, rank=50, **options).fit(rows, labels).decision_function([[0], [1]])
        )
        assert high - low == pytest.approx(1.264241, abs=2e-3)
