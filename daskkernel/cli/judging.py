"""Scores of predictions, each beside that of a constant model."""

from typing import NamedTuple

import numpy as np
from sklearn import metrics

from daskkernel.cli.options import Model, say
from daskkernel.native.types import Floats, Labels, Matrix

FOR_CLASSES, FOR_NUMBERS = ("accuracy", "balanced-accuracy", "auc"), ("r2", "rmse", "mae")
ERRORS = "rmse", "mae"  # for which less is better
_SCORERS = {"balanced-accuracy": "balanced_accuracy", "rmse": "neg_root_mean_squared_error"}
_SCORERS["mae"] = "neg_mean_absolute_error"


def chosen_metric(metric: str | None, classifier: bool) -> str:
    allowed = FOR_CLASSES if classifier else FOR_NUMBERS
    if metric not in (None, *allowed):
        raise ValueError(
            f"--metric {metric} does not apply to this model. Use {', '.join(allowed)}."
        )
    return metric or allowed[0]


def _mean_auc(truth: Labels, decisions: Floats, classes: Labels) -> float:
    """For several classes, the mean over each against the rest."""
    columns = decisions.reshape(len(truth), -1).T
    sides = zip((truth == label for label in classes[-len(columns) :]), columns, strict=True)
    areas = [metrics.roc_auc_score(side, column) for side, column in sides if 0 < side.mean() < 1]
    if not areas:
        raise ValueError("The AUC needs rows of at least two classes. Use another --metric.")
    return float(np.mean(areas))


def _auc_of(model: Model, X: Matrix, y: Labels) -> float:
    return _mean_auc(y, np.asarray(model.decision_function(X)), model.classes_)  # type: ignore[union-attr]


def scorer(metric: str) -> object:
    """For a search, where more is better."""
    return _auc_of if metric == "auc" else _SCORERS.get(metric)


class Outcome(NamedTuple):
    truth: Labels
    predicted: Labels
    constant: Labels  # what the best constant model predicts
    classes: Labels | None = None
    decisions: Floats | None = None

    @classmethod
    def of(cls, model: Model, X: Matrix, truth: Labels, known: Labels, ranks: bool) -> "Outcome":
        """The constant is fitted to the ``known`` targets."""
        classes = getattr(model, "classes_", None)
        decisions = np.asarray(model.decision_function(X)) if ranks else None  # type: ignore[union-attr]
        return cls(truth, np.asarray(model.predict(X)), known, classes, decisions).against(known)

    def against(self, known: Labels) -> "Outcome":
        if self.classes is None:
            return self._replace(constant=np.full(len(self.truth), known.mean()))
        labels, counts = np.unique_counts(known)
        return self._replace(constant=labels[[counts.argmax()]].repeat(len(self.truth)))

    def score(self, metric: str) -> float:
        truth, predicted = self.truth, self.predicted
        match metric:
            case "accuracy":
                return float(np.mean(truth == predicted))
            case "balanced-accuracy":
                _, codes = np.unique(truth, return_inverse=True)
                return float(np.mean(np.bincount(codes, truth == predicted) / np.bincount(codes)))
            case "auc":
                assert self.decisions is not None
                assert self.classes is not None
                return _mean_auc(truth, self.decisions, self.classes)
            case "r2":
                return float(metrics.r2_score(truth, predicted))
            case "rmse":
                return float(metrics.root_mean_squared_error(truth, predicted))
        return float(metrics.mean_absolute_error(truth, predicted))

    def baseline(self, metric: str) -> float:
        return 0.5 if metric == "auc" else self._replace(predicted=self.constant).score(metric)

    def warn_if_poor(self, rows: str) -> None:
        metric = chosen_metric(None, self.classes is not None)
        score, baseline = self.score(metric), self.baseline(metric)
        lone = self.classes is not None and (self.predicted == self.predicted[0]).all()
        if (self.truth == self.truth[0]).all() or not (lone or score <= baseline):
            return
        what = "does no better than a constant"
        what = f"predicts only {self.predicted.tolist()[0]!r}, so it {what}" if lone else what
        more = "" if self.classes is None else "--class-weight balanced, or "
        say(
            f"Warning: on {rows} the model {what} ({metric} {score:.4f}, against the baseline's "
            f"{baseline:.4f}). Try {more}--search."
        )


def joined(outcomes: list[Outcome]) -> Outcome:
    vectors = (np.concatenate([one[k] for one in outcomes]) for k in range(3))  # type: ignore[misc,arg-type]
    decisions = [one.decisions for one in outcomes if one.decisions is not None]
    return Outcome(*vectors, outcomes[0].classes, np.concatenate(decisions) if decisions else None)  # type: ignore[call-arg,arg-type]
