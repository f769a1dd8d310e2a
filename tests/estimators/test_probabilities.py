"""Probabilities on imbalanced classes."""

import numpy as np
import pytest
import sklearn.svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import average_precision_score, log_loss

import daskkernel as dk

TRAIN = 2000


def imbalanced(rate, classes, seed=0):
    """The last class has that share. Each but the first is shifted in a column of its own."""
    rng = np.random.default_rng(seed)
    y = rng.choice(classes, 6000, p=[*[(1 - rate) / (classes - 1)] * (classes - 1), rate])
    X = rng.standard_normal((len(y), 4)) + 1.5 * np.eye(5, 4, -1)[y]
    return X[:TRAIN], y[:TRAIN], X[TRAIN:], y[TRAIN:]


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("rate", [0.01, 0.05, 0.3])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_log_loss_is_that_of_a_calibrated_classifier(class_weight, rate, classes):
    X, y, queries, answers = imbalanced(rate, classes)
    peer = CalibratedClassifierCV(sklearn.svm.SVC(class_weight=class_weight), ensemble=False)
    theirs = log_loss(answers, peer.fit(X, y).predict_proba(queries))
    for scheme in ["ovo", "ovr"][: 1 + (classes > 2)]:
        model = dk.SVC(class_weight=class_weight, probability=True, multi_class=scheme).fit(X, y)
        probabilities = model.predict_proba(queries)
        assert log_loss(answers, probabilities) <= 1.02 * theirs
        assert probabilities[:, -1].mean() == pytest.approx(np.mean(y == classes - 1), rel=0.25)
    if classes == 2:
        assert average_precision_score(answers, probabilities[:, 1]) == pytest.approx(
            average_precision_score(answers, model.decision_function(queries)), abs=1e-9
        )


def test_probabilities_rise_with_the_decision_even_far_from_the_rows():
    X, y, _, _ = imbalanced(0.3, 2)
    model = dk.SVC(kernel="linear", probability=True).fit(X, y)
    queries = np.linspace(-300, 300, 601)[:, None] * model.coef_
    assert (np.diff(model.predict_proba(queries)[:, 1]) > 0).all()


@pytest.mark.parametrize("classes", [2, 5])
def test_weights_set_the_frequencies(classes):
    model = dk.SVC(probability=True)
    X, y, queries, answers = imbalanced(0.3, classes)
    weights, later = (np.where(labels == classes - 1, 1, 8) for labels in (y, answers))
    found = np.average(model.fit(X, y, weights).predict_proba(queries)[:, -1], weights=later)
    assert found == pytest.approx(np.average(y == classes - 1, weights=weights), rel=0.15)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("rate", [0.01, 0.05])
def test_a_discriminant_keeps_a_rare_class_rare(rate, classes):
    X, y, queries, answers = imbalanced(rate, classes)
    probabilities = dk.KernelDiscriminantAnalysis().fit(X, y).predict_proba(queries)
    peer = CalibratedClassifierCV(sklearn.svm.SVC(class_weight="balanced"), ensemble=False)
    theirs = log_loss(answers, peer.fit(X, y).predict_proba(queries))
    assert log_loss(answers, probabilities) <= 1.05 * theirs
    assert probabilities[:, -1].mean() == pytest.approx(np.mean(y == classes - 1), rel=0.25)


@pytest.mark.parametrize("limit", [{"max_iter": 5}, {"max_time": 1e-9}], ids=str)
def test_a_limit_that_ends_the_calibration_is_reported(limit):
    X, y, _, _ = imbalanced(0.3, 2)
    model = dk.SVC(tol=1e-6, warm_start=True).fit(X, y)
    assert model.set_params(tol=1e-2, **limit).fit(X, y).report_.converged
    (name,) = limit
    with pytest.warns(ConvergenceWarning, match=f"calibration.*{name}"):
        model.set_params(probability=True).fit(X, y)
    assert (model.report_.converged, model.report_.stop_reason) == (False, name)
