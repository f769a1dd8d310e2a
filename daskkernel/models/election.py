"""The winner of a one-vs-one vote among many classes, from the pairs of the leading ones alone."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from daskkernel.io.rows import as_block
from daskkernel.models.decisions import Decisions
from daskkernel.models.rowwise import RowFunction
from daskkernel.models.voting import PairExpansion, pair_sums, score
from daskkernel.native.jit import compiled, inlined
from daskkernel.native.types import Floats, Indices, Matrix
from daskkernel.runtime.memory import Budget

_LEAST_CLASSES = 40  # with fewer, a product for all the pairs is as fast
_MOST_ERROR = 0.3  # of a decision; beyond it, most elections would be in doubt
_SUM_ERROR = 1e-12  # of a class's confidence, relative to its terms


class _Pairs(NamedTuple):
    table: Floats
    edges: Indices  # of the classes' terms
    intercepts: Floats


@inlined
def _duel(
    pairs: _Pairs, entries: Floats, error: float, own: int, other: int
) -> tuple[float, float, bool, bool]:
    """The decision for ``own``, its error, and whether that class surely wins, or surely loses."""
    first, second = min(own, other), max(own, other)
    value, mass = pair_sums(entries, pairs.table, pairs.edges, first, second)
    value += pairs.intercepts[first * (2 * len(pairs.edges) - first - 5) // 2 + second - 1]
    above, below = value >= error * mass, value < -error * mass
    if own == first:
        return value, error * mass, above, below
    return -value, error * mass, below, above


@compiled(borrowing=True)
def _standing(
    pairs: _Pairs, entries: Floats, error: float, own: int, others: Indices, bar: int, out: Floats
) -> tuple[int, float, float]:
    """The pairs that a class may lose, and bounds on its score. Its decisions go to ``out``.

    It is given up once it has surely lost more than ``bar``.
    """
    wins, losses, confidence, slack, rivals = 0, 0, 0.0, 0.0, len(others) - 1
    for other in others:
        if other != own:
            out[other], own_error, won, lost = _duel(pairs, entries, error, own, other)
            wins, losses, confidence = wins + won, losses + lost, confidence + out[other]
            slack += own_error + _SUM_ERROR * abs(out[other])
            if losses > bar:
                return rivals, -np.inf, -np.inf
    least, most = score(wins, confidence - slack), score(rivals - losses, confidence + slack)
    return rivals - wins, least, most


@compiled
def _winners(pairs: _Pairs, block: Floats, errors: Floats) -> Indices:
    """Each row's class, or -1 where entries that err by that much leave it in doubt."""
    classes = np.arange(len(pairs.edges) - 1)
    winners, margins = np.empty(len(block), np.intp), np.empty(len(classes))
    for row, entries in enumerate(block):
        leader, error = 0, errors[row]
        for other in classes[1:]:  # a class that wins all its pairs survives a knock-out
            if _duel(pairs, entries, error, leader, other)[0] < 0:
                leader = other
        bar, least, most = _standing(pairs, entries, error, leader, classes, len(classes), margins)
        winner, runner_up = leader, -np.inf
        if bar:
            margins[leader] = -np.inf
            strongest = np.argsort(margins)  # a weak class soon loses enough to these
            for own in strongest[1:]:
                lost, low, high = _standing(pairs, entries, error, own, strongest, bar, margins)
                if low > least:
                    winner, bar, least, most, high = own, lost, low, high, most
                runner_up = max(runner_up, high)
        winners[row] = winner if least > runner_up else -1
    return winners


@dataclass(frozen=True, eq=False, kw_only=True)
class Election(RowFunction):
    """The labels of ``tally``. Only a row that rounding leaves in doubt gets every pair's decision."""

    function: PairExpansion
    decisions: Decisions

    @classmethod
    def of(cls, decisions: Decisions, tally: RowFunction) -> RowFunction:
        if isinstance(tally.function, PairExpansion) and len(decisions.classes) >= _LEAST_CLASSES:
            return replace(cls(**vars(tally), decisions=decisions), outputs=1)
        return tally

    @property
    def _tally(self) -> RowFunction:
        outputs = len(self.decisions.intercepts)
        return RowFunction(self.function, self.finish, self.features, outputs, room=self.room)

    def row_bytes(self, rows: Matrix) -> float:
        return super().row_bytes(rows) + 8 * len(self.function.weights)

    def within(self, budget: Budget, row_bytes: float) -> RowFunction:
        return super().within(budget, row_bytes + self._tally.row_bytes(np.zeros(0)))

    def _elect(self, block: Matrix) -> Indices:
        function = self.function
        fast = function.rough if function.rough and function.rough.error < _MOST_ERROR else function
        queries = fast.tile.pack(block)
        parts = [fast.tile.block(queries, own) for _, own in fast.terms()]
        entries = parts[0] if len(parts) == 1 else np.hstack(parts)
        errors = np.full(len(entries), fast.tile.product_error + function.tile.product_error)
        if not function.kernel.stationary:
            errors *= np.maximum(1, np.maximum(entries.max(axis=1), -entries.min(axis=1)))
        edges = np.append(0, np.cumsum(function.sizes))
        return _winners(_Pairs(function.table, edges, self.decisions.intercepts), entries, errors)

    def evaluate(self, rows: Matrix, first_row: int = 0, place: str = "") -> np.ndarray:
        block = as_block(rows, self.features, first_row, place)
        if block.shape[0] == 0:
            return self.decisions.classes[:0]
        with np.errstate(over="ignore", invalid="ignore"):
            winners = self._elect(block)
        labels, doubtful = self.decisions.classes[winners], np.flatnonzero(winners < 0)
        for run in self._tally.runs(block[doubtful]):
            labels[doubtful[run]] = self._tally.evaluate(block[doubtful[run]])
        return labels
