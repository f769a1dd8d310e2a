"""``daskkernel fit --search``: a grid of C and gamma that grows while the best is at its edge."""

from itertools import product
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold

import daskkernel as dk
from daskkernel.cli.judging import ERRORS, scorer
from daskkernel.cli.options import Model, say, target_kind
from daskkernel.estimators.svr import spread_of
from daskkernel.io.rows import Rows
from daskkernel.kernels.definition import Kernel

_FOLDS = 3
_LEAST_GAIN = 1e-4  # of the score, for a new value to displace the best so far


class Axis(NamedTuple):
    values: list[float]  # all that may be tried
    tried: range  # places among them
    both_ways: bool = False  # where all score like a constant, the best edge may be the wrong one

    def grown(self, best: int) -> "Axis":
        first, last = min(self.tried[0], best - 1), max(self.tried[-1], best + 1)
        if self.both_ways and last - first >= len(self.tried):
            first, last = self.tried[0] - 1, self.tried[-1] + 1
        return self._replace(tried=range(max(first, 0), min(last + 1, len(self.values))))


def _axes(model: Model, fixed: set[str], X: Rows, unit: float) -> dict[str, Axis]:
    axes = {}
    if hasattr(model, "C") and "C" not in fixed:
        costs = [unit * step * 10.0**power for power in range(-3, 5) for step in (1, 3)]
        axes["C"] = Axis(costs[:-1], range(5, 11))  # 0.3 to 100, of 0.001 to 10,000
    family = Kernel(getattr(model, "kernel", "linear")).family
    if "gamma" in family.parameters and "gamma" not in fixed:
        usual = (
            family.usual_gamma(1 / X.shape[1])
            if model.standardize
            else dk.KernelMatrix(X, model.kernel, memory_limit=model.memory_limit).kernel.gamma
        )
        axes["gamma"] = Axis([usual * 4.0**power for power in range(-6, 7)], range(5, 8), True)
    if not axes:
        raise ValueError("--search has neither C nor gamma left to choose. Leave it out.")
    return axes


def choose(model: Model, fixed: set[str], X: Rows, y: np.ndarray, metric: str) -> None:
    """Set what the user has not fixed. Files are often sorted, so the folds are shuffled."""
    regression = target_kind(model) == "numbers"
    unit = spread_of(y, np.ones(len(y))) if regression else 1.0
    axes = _axes(model, fixed, X, unit)
    relative_tol = isinstance(model, dk.SVR) and model.C == "scale" and model.epsilon != "scale"
    if relative_tol and "C" in axes:
        model.set_params(tol=model.tol * unit)  # with a number for C too, it is absolute
    if not regression and np.unique_counts(y).counts.min() < _FOLDS:
        raise ValueError(f"--search needs {_FOLDS} rows of every class. Add rows, or leave it out.")
    splitter = KFold if regression else StratifiedKFold
    folds = splitter(_FOLDS, shuffle=True, random_state=model.random_state or 0)

    def values(places: tuple[int, ...]) -> dict[str, float]:
        return {name: axes[name].values[k] for name, k in zip(axes, places, strict=True)}

    done: set[tuple[int, ...]] = set()
    best: tuple[int, ...] = ()
    score, least_gain = -np.inf, _LEAST_GAIN * (unit if metric in ERRORS else 1)
    while new := sorted(set(product(*(axis.tried for axis in axes.values()))) - done):
        grid = [{name: [value] for name, value in values(places).items()} for places in new]
        search = dk.KernelSearchCV(
            model, grid, scoring=scorer(metric), cv=folds, error_score="raise", refit=False
        )
        if search.fit(X, y).best_score_ > score + least_gain or not best:
            best, score = new[search.best_index_], search.best_score_
        done.update(new)
        axes = {name: axes[name].grown(k) for name, k in zip(axes, best, strict=True)}
    model.set_params(**values(best))
    chosen = ", ".join(f"{name}={value:.3g}" for name, value in values(best).items())
    shown = -score if metric in ERRORS else score
    say(f"The search chose {chosen}, with a cross-validated score of {shown:.4f}.")
    for name, k in zip(axes, best, strict=True):
        if k in (0, len(axes[name].values) - 1):
            say(
                f"Warning: that {name} is the last that the search tries; one beyond may do better."
            )
