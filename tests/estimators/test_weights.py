"""Labels, weights and probabilities."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss

import daskkernel as dk
from tests.support import blobs


@pytest.mark.parametrize(
    "model",
    [
        dk.SVC(gamma=0.5, probability=True),
        dk.SVC(gamma=0.5, multi_class="ovr"),
        dk.KernelDiscriminantAnalysis(gamma=0.5),
    ],
    ids=str,
)
def test_a_class_without_weight_is_kept_and_never_predicted(model):
    rows = np.array([[0.0], [1], [4], [5], [8], [9]])
    labels = [0, 0, 1, 1, 2, 2]
    model.fit(rows, labels, sample_weight=[0, 0, 1, 1, 1, 1])
    assert list(model.classes_) == [0, 1, 2]
    assert list(model.predict(rows[2:])) == [1, 1, 2, 2]
    assert 0 not in model.predict(np.linspace(-50, 50, 500)[:, None])
    with pytest.raises(ValueError, match="zero"):
        model.fit(rows, labels, sample_weight=np.zeros(6))


@pytest.mark.parametrize(
    ("options", "decision"),
    [
        ({"gamma": 0.5}, -0.404926),
        ({}, -0.420488),
        ({"gamma": 0.5, "class_weight": "balanced"}, -0.361404),
    ],
)
def test_weights_count_in_gamma_and_in_balancing(options, decision):
    model = dk.SVC(tol=1e-8, **options).fit(
        np.arange(5.0)[:, None], [0, 0, 1, 0, 1], [3, 1, 2, 0, 1]
    )
    assert model.decision_function([[1.0]])[0] == pytest.approx(decision, abs=1e-5)


@pytest.mark.parametrize("kind", [dk.SVC, dk.SVR])
@pytest.mark.parametrize("seed", range(3))
def test_an_integer_weight_is_that_many_rows(kind, seed):
    rows, labels = blobs(150, 3, seed=seed)
    weights = np.random.default_rng(seed).integers(0, 4, 150)
    weighted = kind(tol=1e-10, standardize=True).fit(rows, labels, weights)
    repeated = kind(tol=1e-10, standardize=True).fit(
        rows.repeat(weights, axis=0), labels.repeat(weights)
    )
    method = "decision_function" if kind is dk.SVC else "predict"
    np.testing.assert_allclose(
        getattr(weighted, method)(rows), getattr(repeated, method)(rows), atol=1e-7
    )


@pytest.mark.parametrize("kind", [dk.SVC, dk.KernelDiscriminantAnalysis])
@pytest.mark.parametrize(
    ("names", "dtype"),
    [
        (["b", "a long one"], "str"),
        (["b", "a"], object),
        ([True, False], bool),
        ([True, False], "boolean"),
        ([2**60 + 1, 2**60], "Int64"),
        (["z", "y"], "category"),
    ],
)
def test_labels_come_back_as_they_were(kind, names, dtype):
    frame = pd.DataFrame({"x": np.arange(8.0) + np.repeat([0, 9], 4)})
    parts = [pd.Series([name] * 4, range(4 * k, 4 * k + 4), dtype) for k, name in enumerate(names)]
    model = kind().fit(
        dd.from_pandas(frame, npartitions=3),
        dd.from_map(lambda k: parts[k], range(2), meta=parts[0], enforce_metadata=False),
    )
    assert model.classes_.tolist() == sorted(names)
    assert [(type(label), label) for label in model.predict(frame).tolist()] == [
        (type(n), n) for n in names for _ in range(4)
    ]
    assert (model.decision_function(frame)[:4] > 0).all()


@pytest.mark.parametrize(
    "labels",
    [
        ["a", None, "b"],
        ["a", float("nan"), "b"],
        pd.array([1, None, 2], "Int64"),
        pd.Categorical(["a", None, "b"]),
    ],
)
def test_a_missing_label_is_refused(labels):
    with pytest.raises(ValueError, match="missing label at row 1"):
        dk.SVC().fit(np.eye(3), labels)


def agree(model, queries):
    scores = model.decision_function(queries)
    probabilities = model.predict_proba(queries)
    winners = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
    np.testing.assert_array_equal(model.predict(queries), model.classes_[winners])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_predictions_follow_decisions_and_probabilities_sum_to_one_on_very_few_rows_and_on_ties():
    agree(dk.SVC(probability=True).fit([[1.0], [-1.0]], [1, 0]), np.linspace(-2, 2, 41)[:, None])
    grid = np.stack(np.meshgrid(*[np.linspace(-6, 6, 80)] * 2), axis=-1).reshape(-1, 2)
    labels = np.repeat([0, 1, 2], [20, 20, 2])
    agree(
        dk.SVC(probability=True).fit(
            np.random.default_rng(0).normal(3 * labels[:, None] - 3, 0.5, (42, 2)), labels
        ),
        grid,
    )
    model = dk.SVC(kernel="linear", probability=True).fit(*blobs(90, 3, features=2, spread=3.0))
    assert (np.round(model.decision_function(grid)) == 1).all(axis=1).any()
    agree(model, grid)


@pytest.mark.parametrize(
    ("classes", "options"), [(2, {}), (6, {}), (6, {"multi_class": "ovr"}), (3, {"polish": False})]
)
def test_probabilities_are_calibrated_on_held_out_rows(anywhere, classes, options):
    rows, labels = blobs(5000, classes, features=10, spread=2.5)
    model = dk.SVC(C=30, probability=True, **options).fit(rows[:1500], labels[:1500])
    peer = CalibratedClassifierCV(sklearn.svm.SVC(C=30), ensemble=False).fit(
        rows[:1500], labels[:1500]
    )
    ours, theirs = (log_loss(labels[1500:], m.predict_proba(rows[1500:])) for m in (model, peer))
    assert ours <= (1.02 if not options else 1.15) * theirs
    assert not hasattr(dk.SVC(), "predict_proba")
