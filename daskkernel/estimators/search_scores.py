"""Scoring one candidate of a search, as ``GridSearchCV`` would."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from daskkernel.estimators.base import Estimator
from daskkernel.io.rows import Rows

Scores = float | Mapping[str, float]
Scorer = Callable[..., Scores]  # of a model, rows, labels and perhaps weights


class Sample(NamedTuple):
    X: Rows
    y: np.ndarray | None
    weights: np.ndarray | None


@dataclass
class Trial:
    """One candidate on one split."""

    scores: dict[str, float] = field(default_factory=dict)
    fit_time: float = 0.0
    score_time: float = 0.0
    converged: bool = True
    fit_error: Exception | None = None
    score_error: Exception | None = None
    unweighted: bool = False  # a scorer took no weights

    def score(
        self, model: Estimator, scorers: dict[str, Scorer], side: str, sample: Sample
    ) -> None:
        """A scorer may give several named scores. One that fails gives none."""
        for name, scorer in scorers.items():
            try:
                found = self._call(scorer, model, sample)
                named = found if isinstance(found, Mapping) else {name: found}
                self.scores |= {f"{side}_{key}": float(value) for key, value in named.items()}
            except Exception as error:
                self.score_error = error

    def _call(self, scorer: Scorer, model: Estimator, sample: Sample) -> Scores:
        given = (sample.X,) if sample.y is None else (sample.X, sample.y)
        if sample.weights is not None:
            try:
                return scorer(model, *given, sample_weight=sample.weights)
            except TypeError as error:
                if "sample_weight" not in str(error):
                    raise
                self.unweighted = True
        return scorer(model, *given)
