import dask
import dask.array as da
import numpy as np
import pytest
import scipy.linalg
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

from daskkernel import KernelDiscriminantAnalysis as KDA
from tests.support import blobs, dense_kernel

X, y = blobs(700, 4)
QUERIES, ANSWERS = blobs(1500, 4, seed=1)


def dense_pencil(X, y, queries, gamma, alpha, penalty):
    """Eigenvalues, and the projections of the queries."""
    K, size = dense_kernel(X, X, gamma=gamma), len(y)
    centring = np.eye(size) - 1 / size
    centred, W = centring @ K @ centring, (y[:, None] == y) / np.bincount(y)[y]
    R = centred + 1e-8 * np.eye(size) if penalty == "rkhs" else np.eye(size)
    values, vectors = scipy.linalg.eigh(centred @ W @ centred, centred @ centred + alpha * R)
    top = slice(-1, -1 - y.max(), -1)
    return values[top], (
        dense_kernel(queries, X, gamma=gamma) - K.mean(axis=0)
    ) @ centring @ vectors[:, top]


@pytest.mark.parametrize("penalty", ["rkhs", "coef"])
@pytest.mark.parametrize(
    ("options", "route"),
    [
        ({}, "lanczos exact nystrom"),
        ({"leaf_size": 100, "rank": 20}, "lanczos exact nystrom"),
        ({"leaf_size": 100, "compression": "fourier"}, "lanczos exact fourier"),
        ({"leaf_size": 100, "compression": "hss"}, "lanczos exact hss"),
        ({"solver": "randomized", "rank": 700}, "randomized eigenvectors none"),
        ({"polish": False}, "direct nystrom nystrom"),
    ],
    ids=str,
)
def test_directions_are_those_of_the_dense_pencil(anywhere, penalty, options, route):
    values, projections = dense_pencil(X, y, QUERIES, 0.2, 0.1, penalty)
    model = KDA(alpha=0.1, gamma=0.2, penalty=penalty, tol=1e-6, **options).fit(
        da.from_array(X, chunks=200), y
    )
    found = model.transform(QUERIES)
    np.testing.assert_allclose(model.eigenvalues_, values, rtol=1e-4)
    for leading in 1, 2, 3:
        assert (
            scipy.linalg.subspace_angles(found[:, :leading], projections[:, :leading]).max() < 1e-3
        )
    taken = model.report_.route
    assert [taken.solver, taken.matrix, taken.compression] == route.split()
    assert model.report_.approximate == ("solver" in options or "polish" in options)


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-9])
def test_the_reported_residual_is_the_true_one(tol):
    model = KDA(alpha=0.01, gamma=0.2, tol=tol, leaf_size=100).fit(X, y)
    centring, indicators = np.eye(700) - 1 / 700, np.eye(4)[y]
    system = centring @ dense_kernel(X, X, gamma=0.2) @ centring + 0.01 * np.eye(700)
    residual = (centring @ indicators - system @ model._last[1]) / np.sqrt(np.bincount(y))
    assert model.report_.residual == pytest.approx(np.linalg.norm(residual) / np.sqrt(3), rel=0.2)
    assert model.report_.residual <= tol


def test_a_linear_kernel_reproduces_lda():
    rows, labels = load_wine(return_X_y=True)
    ours = KDA(kernel="linear", alpha=1e-10).fit(rows, labels)
    assert ours.report_.route.solver == "direct"
    theirs = LinearDiscriminantAnalysis().fit(rows, labels)
    ratios = ours.transform(rows) / theirs.transform(rows)
    np.testing.assert_allclose(np.abs(ratios), 1, rtol=1e-2)
    np.testing.assert_allclose(ratios / ratios[0], 1, rtol=1e-5)
    np.testing.assert_allclose(
        ours.explained_variance_ratio_, theirs.explained_variance_ratio_, rtol=1e-6
    )
    np.testing.assert_allclose(ours.predict_proba(rows), theirs.predict_proba(rows), atol=1e-2)
    np.testing.assert_array_equal(ours.predict(rows), theirs.predict(rows))


@pytest.mark.parametrize("options", [{}, {"penalty": "coef"}, {"polish": False}], ids=str)
def test_a_weight_counts_as_copies_of_its_row(options):
    weights = np.random.default_rng(0).integers(0, 4, 200)
    weighted = KDA(tol=1e-8, **options).fit(X[:200], y[:200], sample_weight=weights)
    repeated = KDA(tol=1e-8, **options).fit(
        X[:200].repeat(weights, axis=0), y[:200].repeat(weights)
    )
    np.testing.assert_allclose(
        weighted.transform(QUERIES), repeated.transform(QUERIES), atol=2e-2 if options else 1e-5
    )
    np.testing.assert_allclose(
        weighted.predict_proba(QUERIES),
        repeated.predict_proba(QUERIES),
        atol=2e-2 if options else 1e-5,
    )


@pytest.mark.parametrize(
    "options", [{}, {"leaf_size": 200}, {"penalty": "coef", "alpha": 1e-8}], ids=str
)
def test_probabilities_stay_calibrated_when_the_classes_collapse(options):
    rows, labels = blobs(3000, 3, features=30, spread=5.0)
    model = KDA(**{"alpha": 1e-4, **options}).fit(rows[:1000], labels[:1000])
    probabilities = model.predict_proba(rows[1000:])
    assert model.eigenvalues_.min() > 0.99
    assert probabilities.max(axis=1).mean() == pytest.approx(
        model.score(rows[1000:], labels[1000:]), abs=0.05
    )
    np.testing.assert_array_equal(probabilities.argmax(axis=1), model.predict(rows[1000:]))


def test_defaults_suit_clean_and_noisy_data_and_pipelines():
    rows, labels = load_digits(return_X_y=True)
    for steps in [KDA()], [PCA(30), KDA()], [KDA(), LogisticRegression()]:
        assert (
            make_pipeline(*steps).fit(rows[::2], labels[::2]).score(rows[1::2], labels[1::2])
            > 0.975
        )
    noisy = blobs(2300, 2, features=10, spread=5.0)
    chosen, weak = (KDA(alpha=a).fit(noisy[0][:300], noisy[1][:300]) for a in ("auto", 0.01))
    assert log_loss(noisy[1][300:], chosen.predict_proba(noisy[0][300:])) < 0.9 * log_loss(
        noisy[1][300:], weak.predict_proba(noisy[0][300:])
    )


def test_priors_shift_the_odds_and_outputs_are_named_and_lazy():
    even = KDA(2).fit(X, y)
    tilted = KDA(2, priors=[0.7, 0.1, 0.1, 0.1]).fit(X, y)
    shift = tilted.decision_function(QUERIES) - even.decision_function(QUERIES)
    np.testing.assert_allclose(shift[:, 0] - shift[:, 1], np.log(7))
    assert list(even.get_feature_names_out()) == [
        "kerneldiscriminantanalysis0",
        "kerneldiscriminantanalysis1",
    ]
    lazy = even.transform(da.from_array(X, chunks=300))
    assert (type(lazy), lazy.shape) == (da.Array, (700, 2))
    np.testing.assert_allclose(lazy.compute(), KDA(2).fit_transform(X, y), atol=1e-6)
    np.testing.assert_allclose(lazy.compute().mean(axis=0), 0, atol=1e-3)
    with pytest.raises(ValueError, match="priors"):
        KDA(priors=[0.5, 0.5]).fit(X, y)


@pytest.mark.parametrize("penalty", ["rkhs", "coef"])
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_partial_fit_takes_new_classes_and_ends_where_a_full_fit_would(
    anywhere, penalty, first, tmp_path
):
    order = np.argsort(y == 1, kind="stable")
    rows, labels = X[order], y[order]
    options = {"gamma": 0.2, "penalty": penalty, "tol": 1e-7, "leaf_size": 200}
    model = getattr(KDA(**options, store=anywhere and tmp_path), first)(rows[:400], labels[:400])
    model.partial_fit(rows[400:690], labels[400:690]).partial_fit(rows[690:], labels[690:])
    full = KDA(**options).fit(rows, labels)
    np.testing.assert_allclose(model.transform(QUERIES), full.transform(QUERIES), atol=1e-3)
    assert list(model.classes_) == [0, 1, 2, 3]
    assert (model.report_.route.start, full.report_.route.start) == ("previous", "zero")


def test_a_limit_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert KDA(alpha=1e-3, leaf_size=50, rank=5, max_iter=2).fit(X, y).n_iter_ == 2
    with pytest.warns(ConvergenceWarning, match="max_time"):
        assert np.isfinite(KDA(max_time=1e-9).fit(X, y).predict_proba(X)).all()


@pytest.mark.parametrize(
    ("limit", "stored", "blocks"),
    [(None, True, "held"), ("470MB", False, "recomputed"), ("470MB", True, "stored")],
)
def test_the_budget_decides_where_tiles_are(limit, stored, blocks, tmp_path):
    rows, labels = blobs(4200, 3, features=100, spread=8.0)
    model = KDA(memory_limit=limit, store=tmp_path if stored else None).fit(
        rows[:4000], labels[:4000]
    )
    assert (model.report_.blocks, model.report_.precision) == (blocks, "float32")
    assert model.report_.route.entries == blocks
    assert any(tmp_path.glob("kernel-*")) == (blocks == "stored")
    exact = KDA(tol=1e-5).fit(rows[:4000], labels[:4000])
    np.testing.assert_allclose(
        model.predict_proba(rows[4000:]), exact.predict_proba(rows[4000:]), atol=0.03
    )


def test_duplicates_and_a_class_of_one_row():
    rows = np.array([[0.0], [1.0], [1.0]])
    model = KDA().fit(rows, [0, 1, 1])
    assert np.isfinite(np.c_[model.transform(rows), model.predict_proba(rows)]).all()
    assert list(model.predict(rows)) == [0, 1, 1]
    rows, labels = np.r_[X[:60], [[9, 9, 9, 9]]], np.r_[y[:60], 7]
    assert KDA().fit(rows, labels).predict(rows[-1:]) == 7


def test_too_many_components_states_the_limit():
    with pytest.raises(ValueError, match="larger than 1"):
        KDA(n_components=2).fit(X, y % 2)


@pytest.mark.parametrize(("kernel", "classes"), [("linear", 3), ("rbf", 4)])
def test_more_classes_than_features_and_a_far_query(kernel, classes):
    labels = np.arange(classes).repeat(5)
    rows = (labels + np.linspace(-0.1, 0.1, len(labels)))[:, None]
    model = KDA(kernel=kernel).fit(rows, labels)
    assert model.transform(rows).shape == (len(rows), classes - 1)
    np.testing.assert_array_equal(model.predict(rows), labels)
    assert np.isfinite(np.c_[model.transform([[1e4]]), model.predict_log_proba([[1e4]])]).all()
    assert model.predict_proba([[1e4]]).sum() == pytest.approx(1)


@pytest.mark.parametrize("options", [{}, {"polish": False}, {"solver": "randomized"}], ids=str)
def test_rows_without_weight_keep_their_columns_of_a_precomputed_kernel(options):
    weights = np.arange(700) % 3
    K = dense_kernel(X, X, gamma=0.2)
    ours = KDA(kernel="precomputed", alpha=0.1, tol=1e-6, **options).fit(K, y, weights)
    expected = KDA(gamma=0.2, alpha=0.1, tol=1e-6).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict_proba(K), expected.predict_proba(X), atol=2e-2)


def test_probabilities_do_not_depend_on_the_number_of_threads():
    model = KDA(alpha=1e-3, gamma=2.0, leaf_size=50, tol=1e-6)
    with dask.config.set(scheduler="sync"):
        serial = model.fit(X, y).predict_proba(QUERIES)
    np.testing.assert_allclose(model.fit(X, y).predict_proba(QUERIES), serial, atol=1e-3)


def test_the_preconditioner_stays_good_as_rows_are_added():
    rows, labels = blobs(4200, 6)
    options = {"alpha": 0.01, "gamma": 0.3}
    model = KDA(**options).partial_fit(rows[:4000], labels[:4000])
    model.partial_fit(rows[4000:], labels[4000:])
    assert model.n_iter_ < 1.5 * KDA(**options).fit(rows, labels).n_iter_


def with_a_clock(unit=1.0):
    rng = np.random.default_rng(0)
    rows = np.c_[rng.standard_normal((1000, 2)), unit * (1.7e9 + 3e8 * rng.random(1000))]
    return rows, rows[:, 0] > 0


@pytest.mark.parametrize("unit", [1e-30, 1.0, 1e9])
@pytest.mark.parametrize(
    "options",
    [{}, {"alpha": 1e-3}, {"penalty": "coef"}, {"polish": False}, {"solver": "randomized"}],
    ids=str,
)
def test_a_linear_kernel_is_lda_whatever_the_columns_scales(options, unit):
    rows, labels = with_a_clock(unit)
    scaled = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    explained = LinearRegression().fit(scaled, labels).score(scaled, labels)
    theirs = LinearDiscriminantAnalysis().fit(scaled, labels).predict(scaled)
    for own in rows, np.c_[rows, rows, np.ones(1000)]:
        model = KDA(kernel="linear", **options).fit(own, labels)
        assert model.eigenvalues_[0] == pytest.approx(explained, rel=0.01)
        assert np.mean(model.predict(own) == theirs) > 0.985


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_the_default_penalty_spares_the_small_columns_of_raw_wine(kernel):
    rows, labels = load_wine(return_X_y=True)
    assert KDA(kernel=kernel).fit(rows, labels).score(rows, labels) == 1


@pytest.mark.parametrize("options", [{}, {"gamma": 1.0, "degree": 1, "alpha": 1e-3}], ids=str)
def test_columns_that_rounding_hides_from_a_polynomial_are_reported(options):
    with pytest.warns(ConvergenceWarning, match="standardize=True"):
        assert not KDA(kernel="poly", **options).fit(*with_a_clock()).report_.converged


def test_the_report_names_the_precision_that_a_fit_ended_in():
    assert KDA(kernel="poly", alpha=1e-3).fit(*with_a_clock()).report_.precision == "float64"


def test_randomized_passes_go_on_until_tol_or_max_iter():
    model = KDA(solver="randomized", rank=30, gamma=1.0, tol=1e-7).fit(X, y)
    assert model.n_iter_ > 2
    assert model.report_.residual <= 1e-7
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert model.set_params(max_iter=3).fit(X, y).n_iter_ == 3


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "randomized", "polish": False},
        {"solver": "randomized", "compression": "hss"},
        {"kernel": "precomputed", "standardize": True},
    ],
    ids=str,
)
def test_a_parameter_that_cannot_act_is_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        KDA(**options).fit(X, y)
