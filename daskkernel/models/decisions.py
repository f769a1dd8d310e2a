"""From the values of a classifier's functions to scores and labels."""

from dataclasses import dataclass

import numpy as np

from daskkernel.models.voting import least_margins, tally


@dataclass(frozen=True, eq=False)
class Decisions:
    classes: np.ndarray
    intercepts: np.ndarray
    paired: bool  # one function for each pair of more than two classes

    def raw(self, values: np.ndarray) -> np.ndarray:
        decisions = values + self.intercepts
        return decisions[:, 0] if len(self.classes) == 2 else decisions

    def scores(self, values: np.ndarray) -> np.ndarray:
        return tally(self.raw(values), len(self.classes)) if self.paired else self.raw(values)

    def margins(self, values: np.ndarray) -> np.ndarray:
        """For each row, how much every value could change without changing its label."""
        decisions = self.raw(values)
        if decisions.ndim == 1:
            return np.abs(decisions)
        if self.paired:
            return least_margins(decisions, len(self.classes))
        second, first = np.partition(decisions, -2, axis=1)[:, -2:].T
        return (first - second) / 2

    def labels(self, values: np.ndarray) -> np.ndarray:
        scores = self.scores(values)
        return self.classes[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(1)]


@dataclass(frozen=True)
class Estimates:
    intercept: float

    @property
    def intercepts(self) -> np.ndarray:
        return np.array([self.intercept])

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0] + self.intercept


@dataclass(frozen=True, eq=False)
class Outputs:
    """Several values for each row, or one."""

    intercepts: np.ndarray
    flat: bool = False

    def __call__(self, values: np.ndarray) -> np.ndarray:
        outputs = values + self.intercepts
        return outputs[:, 0] if self.flat else outputs
