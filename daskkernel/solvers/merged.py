"""A problem whose equal rows are merged (after Park and Klabjan, Machine Learning 2016).

The copies of a row are sorted by target and cut into bins. A bin is one row, with its copies' summed
bounds and mean target. That is exact if their targets are equal, or all end on one side of the tube's
edges. Any other bin is cut again, so a regression resolves only the targets near those edges.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from daskkernel.native.jit import compiled
from daskkernel.native.types import Floats, Indices, Mask
from daskkernel.solvers.admm import Iterate
from daskkernel.solvers.control import CONVERGED, Monitor
from daskkernel.solvers.finish import Solution
from daskkernel.solvers.optimality import survey
from daskkernel.solvers.problem import Known, Problem
from daskkernel.solvers.working_sets import WORKING_SET

_PARTS = 4  # that a bin is cut into
# Merging pays if it leaves at most that share of the rows, or if one bin would crowd a working set.
_LEFT, _CROWD = 0.9, WORKING_SET // 4
_ROUGH = 0.1  # of the bins' range of targets, that a problem is solved to before they are cut


@compiled
def _fill(
    low: Floats, high: Floats, order: Indices, starts: Indices, amounts: Floats, out: Floats
) -> None:
    for k, left in enumerate(amounts):
        rows = order[starts[k] : starts[k + 1] if k + 1 < len(starts) else len(order)]
        for row in rows[::-1] if left > 0 else rows[::1]:
            out[row] = min(max(left, low[row]), high[row])
            left -= out[row]


@dataclass(frozen=True, eq=False)
class Merged:
    whole: Problem
    order: Indices  # of its rows: equal ones together, by rising target
    starts: Indices  # of the bins, in that order

    @classmethod
    def of(cls, problem: Problem, first_copies: Indices, start: Floats | None) -> "Merged | None":
        """None if too few rows would be merged."""
        if problem.homogeneous:  # its targets do not tell the classes apart
            first_copies = 2 * first_copies + (problem.high > 0)
        order = np.lexsort((problem.target, first_copies))
        merged = cls(problem, order, np.flatnonzero(np.diff(first_copies[order], prepend=-1)))
        merged = merged.cut(merged.ranges > 0)
        if start is not None:
            merged = merged._keeping(start)
        pays = len(merged.starts) <= _LEFT * len(problem) or merged._sizes.max() > _CROWD
        return merged if pays else None

    @cached_property
    def _sizes(self) -> Indices:
        return np.diff(self.starts, append=len(self.order))

    @cached_property
    def _targets(self) -> Floats:
        return self.whole.target[self.order]

    @cached_property
    def _rises(self) -> Indices:
        """Where a bin may be cut."""
        return np.flatnonzero(np.diff(self._targets) > 0) + 1

    @cached_property
    def ranges(self) -> Floats:
        """Of each bin's targets."""
        return self._targets[self.starts + self._sizes - 1] - self._targets[self.starts]

    @cached_property
    def rows(self) -> Indices:
        """One of each bin, increasing: those of the merged problem."""
        return np.sort(self.order[self.starts])

    @cached_property
    def _bins(self) -> Indices:
        """For each row of the whole problem, that of the merged one."""
        bins = np.empty_like(self.order)
        bins[self.order] = np.repeat(self.rows.searchsorted(self.order[self.starts]), self._sizes)
        return bins

    @cached_property
    def problem(self) -> Problem:
        whole, bins = self.whole, self._bins
        low, high = np.bincount(bins, whole.low), np.bincount(bins, whole.high)
        least = whole.target[self.rows]
        above = np.bincount(bins, (whole.high - whole.low) * (whole.target - least[bins]))
        return replace(whole, target=least + above / (high - low), low=low, high=high)

    def cut(self, chosen: Mask) -> "Merged":
        """With those bins cut into parts that have as many distinct targets each."""
        rises = self._rises
        first = rises.searchsorted(self.starts[chosen], "right")
        counts = rises.searchsorted((self.starts + self._sizes)[chosen]) - first
        places = first[:, None] + (counts[:, None] * np.arange(1, _PARTS) - 1) // _PARTS
        places = np.where(counts[:, None] < _PARTS, first[:, None] + np.arange(_PARTS - 1), places)
        cuts = rises[places[places < (first + counts)[:, None]]]
        return replace(self, starts=np.union1d(self.starts, cuts))

    def _keeping(self, coef: Floats) -> "Merged":
        """Cut wherever the copies' state changes, so that an optimum stays one."""
        states = (coef / (self.whole.high - self.whole.low))[self.order]
        changes, edges = np.flatnonzero(np.diff(states)) + 1, np.union1d(self.starts, self._rises)
        around = edges.searchsorted(changes, "right") - 1, edges.searchsorted(changes)
        return replace(self, starts=np.union1d(self.starts, edges.take(around, mode="clip")))

    def gather(self, coef: Floats | None, residual: Floats | None) -> Known:
        """From the whole problem to the merged one."""
        if coef is not None:
            coef = np.asarray(np.bincount(self._bins, coef), np.float64)
        if residual is not None:
            residual = self.problem.target - (self.whole.target - residual)[self.rows]
        return coef, residual

    def spread(self, coef: Floats) -> Floats:
        """Fill a bin's copies to their bounds in turn, from the target that gains most."""
        out = np.empty(len(self.order))
        _fill(self.whole.low, self.whole.high, self.order, self.starts, self._amounts(coef), out)
        return out

    def _amounts(self, coef: Floats) -> Floats:
        """In the bins' order; infinite at a bound, so that rounding leaves no copy short of it."""
        bound = (coef != 0) & ((coef <= self.problem.low) | (coef >= self.problem.high))
        return np.where(bound, np.copysign(np.inf, coef), coef)[self._bins[self.order[self.starts]]]

    def watched_by(self, monitor: Monitor) -> Monitor:
        """One whose checkpoints are of the whole problem."""

        def spread(state: Floats | Iterate) -> Floats:
            coef = self.problem.feasible(state.z) if isinstance(state, Iterate) else state
            return self.spread(coef)

        return replace(monitor, save=lambda state: monitor.save(lambda: spread(state())))

    def solve(
        self, solver: Callable[..., Solution], start: Known, tol: float, monitor: Monitor
    ) -> Solution:
        """The whole problem, by ``solver(rows, problem, start, tol, monitor)`` on merged ones."""
        merged, whole = self, self.whole
        reached = max(tol, _ROUGH * float(np.median(self.ranges)))
        while True:
            how = merged.gather(*start), reached, merged.watched_by(monitor)
            found = solver(merged.rows, merged.problem, *how)
            coef, bins = merged.spread(found.coef), merged._bins
            residual = found.residual[bins] + (whole.target - merged.problem.target[bins])
            if not merged.ranges.any() and reached == tol:
                return replace(found, coef=coef, residual=residual)
            state = survey(whole, coef, residual)
            state.violation[[state.rising[0], state.falling[0]]] = np.inf
            worst = np.maximum.reduceat(state.violation[merged.order], merged.starts)
            coarse = (merged.ranges > 0) & (worst > 0) & (state.gap > tol)
            if found.stop_reason != CONVERGED or (reached == tol and not coarse.any()):
                break
            typical = float(np.median(merged.ranges[coarse])) if coarse.any() else 0
            wanted = _ROUGH * typical / _PARTS
            merged, reached = merged.cut(coarse), max(tol, min(reached, wanted))
            start = coef, residual
        figures = *whole.assess(coef, residual, state.intercept, state.epsilon), max(state.gap, 0)
        reason, operator = found.stop_reason, found.operator
        return Solution(coef, residual, state.intercept, reason, *figures, operator, state.epsilon)
