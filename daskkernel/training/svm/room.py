"""The memory that a model of many problems takes in the client, while it is put together."""

from contextlib import suppress
from typing import NamedTuple

from daskkernel.runtime.memory import Budget, MemoryLimitError

_PROBLEM_BYTES = 300
_COEFFICIENT_BYTES = 36  # in its batch, and in the matrix of all problems
_TABLE_BYTES = 16  # for an entry of ``dual_coef_``
_WEIGHT_BYTES = 40  # for a weight on a compression's feature
_WITH_ANOTHER = 2  # times the memory, where a fold's model or the last fit's is alive too


class ModelSize(NamedTuple):
    classes: int
    problems: int
    rows: int
    rank: int = 0  # of the compression that the model is a function of
    alone: bool = True

    def nbytes(self, terms: float) -> float:
        """With that many non-zero coefficients in all."""
        own: float = (_PROBLEM_BYTES + _WEIGHT_BYTES * self.rank) * self.problems
        own += _COEFFICIENT_BYTES * terms + _TABLE_BYTES * self.classes * min(terms, self.rows)
        return own * (1 if self.alone else _WITH_ANOTHER)

    def require(self, budget: Budget, terms: float, most_bytes: float) -> None:
        """Refuse if that many terms do not fit, and quote a limit for the most that it can take."""
        what = f"A model of {self.classes:,} classes"
        with suppress(MemoryLimitError):
            budget.reserve(what, self.nbytes(terms))
            return
        remedy = ", or pass multi_class='ovr'" * (self.problems > self.classes)
        budget.reserve(what, most_bytes, remedy)
