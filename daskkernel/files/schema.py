"""How a file's columns become a model's features and labels. It is saved with the model."""

import re
from dataclasses import dataclass, field

import numpy as np

MOST_CATEGORIES = 100
MOST_CLASSES, _FEW_CLASSES, _LEAST_ROWS_PER_CLASS = 1000, 20, 4


@dataclass
class Schema:
    """For a table, a coded row has one number for each of ``names``: its value, or its category's."""

    target: str | None = None
    names: list[str] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)
    means: list[float] = field(default_factory=list)
    fills: bool = False  # missing values were filled in training
    spellings: dict[float, str] = field(default_factory=dict)  # of labels that are numbers
    width: int | None = None  # of the training matrix, if its columns had only positions
    libsvm: tuple[int, int] | None = None  # the base and the width of sparse rows
    times: list[str] = field(default_factory=list)  # columns that become seconds since 1970
    drops: bool = False  # rows with a missing value were left out in training

    @property
    def features(self) -> int:
        return len(self.names) + sum(len(values) - 1 for values in self.categories.values())

    @property
    def feature_names(self) -> list[str]:
        return [
            f"{name}_{value}" if name in self.categories else name
            for name in self.names
            for value in sorted(self.categories.get(name, [""]))
        ]

    @property
    def has_padded_labels(self) -> bool:
        """Such as 007, which is a code that no number can stand for."""
        return any(re.match(r"0\d", text) for text in self.spellings.values())

    def expand(self, coded: np.ndarray) -> np.ndarray:
        """Fill in missing numbers, and give each category a column, in sorted order."""
        if not self.categories and not np.isnan(coded.sum()):
            return coded
        columns = []
        for name, mean, column in zip(self.names, self.means, coded.T, strict=True):
            if name in self.categories:
                columns += list(np.argsort(self.categories[name])[:, None] == column)
            else:
                columns.append(np.where(np.isnan(column), mean, column))
        return np.array(columns, np.float64).T

    def described(self) -> dict[str, object]:
        """For ``file_schema_``: with the categories in the order of the model's columns."""
        ordered = {name: sorted(values) for name, values in self.categories.items()}
        return vars(self) | {"categories": ordered}

    def spell(self, labels: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(labels, return_inverse=True)
        texts = [self.spellings.get(label, str(label)) for label in distinct.tolist()]
        return np.array(texts, object)[places]


def numeric_labels(texts: list[str], decimal_comma: bool = False) -> np.ndarray | None:
    """So that 1, +1 and 1.0 are one class. None unless all are numbers that a float holds exactly."""
    try:
        numbers = np.array([float(t.replace(",", ".") if decimal_comma else t) for t in texts])
    except ValueError:
        return None
    if not (np.abs(numbers) < 2**53).all() or any("_" in text for text in texts):
        return None
    return numbers.astype(np.int64) if (numbers % 1 == 0).all() else numbers


def require_classes(target: str, distinct: int, rows: int, fractional: bool) -> None:
    scattered = distinct > _FEW_CLASSES and rows < _LEAST_ROWS_PER_CLASS * distinct
    if fractional or scattered or distinct > MOST_CLASSES:
        raise ValueError(
            f"The target {target} looks continuous: it has {distinct:,} distinct values in {rows:,} rows. "
            "Pass --model svr for regression, or choose another target."
        )
