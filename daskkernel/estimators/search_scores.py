"""Scoring one candidate of a search, as ``GridSearchCV`` would."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np


class Sample(NamedTuple):
    X: Any
    y: np.ndarray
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

    def score(self, model: Any, scorers: dict[str, Any], side: str, sample: Sample) -> None:
        """A scorer may give several named scores. One that fails gives none."""
        for name, scorer in scorers.items():
            try:
                found = self._call(scorer, model, sample)
                named = found if isinstance(found, Mapping) else {name: found}
                self.scores |= {f"{side}_{key}": float(value) for key, value in named.items()}
            except Exception as error:
                self.score_error = error

    def _call(self, scorer: Any, model: Any, sample: Sample) -> Any:
        if sample.weights is not None:
            try:
                return scorer(model, sample.X, sample.y, sample_weight=sample.weights)
            except TypeError as error:
                if "sample_weight" not in str(error):
                    raise
                self.unweighted = True
        return scorer(model, sample.X, sample.y)
