"""ADMM on a compressed kernel.

The split is ``x = z``: ``x`` carries the quadratic and the equality, so its step is one solve with
``K + rho I``; ``z`` carries the bounds and the 1-norm, so its step is exact, row by row. An
iteration is one task for each block, and only rank-sized messages leave the workers.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from daskkernel.solvers import admm_sweep
from daskkernel.solvers.control import CONVERGED, Iteration, Limits, Monitor
from daskkernel.solvers.problem import Problem

_IMBALANCE = 3.0  # of the relative residuals, from which rho is changed
_LARGEST_CHANGE = 5.0
_FIRST_REVIEW = 10  # iteration at which rho is first reconsidered; later reviews grow rarer
_DIVERGED = 30.0  # relative primal residual that only an indefinite matrix produces
_BALANCE = 3.0  # ratio of the dual residual to the primal one at which both fall fastest


class Workers(Protocol):
    def place(self, values: Sequence[Any]) -> list[Any]: ...

    def map(
        self, name: str, function: Callable[..., Any], calls: Iterable[Sequence[Any]]
    ) -> list[Any]: ...

    def keep_and_return(
        self, name: str, function: Callable[..., Any], calls: Iterable[Sequence[Any]]
    ) -> tuple[list[Any], list[Any]]: ...


class Factor(Protocol):
    @property
    def blocks(self) -> list[Any]:
        """For each block of rows, its ``admm_sweep.Piece``s."""

    @property
    def definite(self) -> bool: ...

    def replies(self, messages: list[Any]) -> list[Any]: ...

    def solve_blocks(self, rights: list[Any]) -> tuple[list[Any], float]:
        """The solution in blocks that stay on the workers, and the sum of its entries."""


class Compressed(Protocol):
    @property
    def executor(self) -> Workers: ...

    @property
    def members(self) -> list[Any]:
        """The rows of each block."""

    def factor(self, shift: float) -> Factor: ...

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray: ...


class Iterate(NamedTuple):
    """All that is needed to go on from here."""

    z: np.ndarray
    force: np.ndarray  # the multiplier of x = z; at the optimum, target - K z - intercept
    rho: float


class Status(NamedTuple):
    iteration: Iteration
    intercept: float
    primal: float  # the primal objective of the decision function K x + intercept
    gap: float  # relative; it leaves out a term of second order in x - z


class Admm:
    """The iteration at one ``rho``, with one factorization."""

    def __init__(self, matrix: Compressed, problem: Problem, start: Iterate) -> None:
        self.matrix, self.problem, self.rho = matrix, problem, start.rho
        while not (factor := matrix.factor(self.rho)).definite:
            self.rho *= _LARGEST_CHANGE
        self.factor, workers, members = factor, matrix.executor, matrix.members
        problems = workers.place([problem.take(rows) for rows in members])
        self.ones, self.ones_sum = factor.solve_blocks([None] * len(members))
        zs, forces = (workers.place([vector[rows] for rows in members]) for vector in start[:2])
        blocks = zip(factor.blocks, problems, self.ones, zs, forces, strict=True)
        calls = [(*block, self.rho) for block in blocks]
        self.states, returned = workers.keep_and_return("admm-begin", admm_sweep.begin, calls)
        self.messages = [t[0] for t in returned]
        self.along_ones = sum(t[1] for t in returned)

    def step(self) -> Status:
        intercept = (self.along_ones - self.problem.total) / self.ones_sum
        workers, replies = self.matrix.executor, self.factor.replies(self.messages)
        blocks = zip(self.factor.blocks, self.ones, self.states, replies, strict=True)
        calls = [(*block, self.problem.epsilon, self.rho, intercept) for block in blocks]
        self.states, returned = workers.keep_and_return("admm-step", admm_sweep.sweep, calls)
        sums = admm_sweep.Sums(*np.sum([t[1] for t in returned], axis=0).tolist())
        self.messages = [t[0] for t in returned]
        self.along_ones = sums.along_ones
        primal = sums.quadratic / 2 + sums.loss + intercept * self.problem.total
        apart = math.sqrt(sums.apart / (sums.size or 1))
        moved = math.sqrt(sums.moved / (sums.multiplier or 1))
        iteration = Iteration("admm", apart, moved, sums.slackness - primal, self.rho)
        return Status(iteration, intercept, primal, sums.slackness / (abs(primal) or 1))

    def iterate(self) -> Iterate:
        calls = [(states, self.problem.epsilon, self.rho) for states in self.states]
        z, force = np.empty(len(self.problem)), np.empty(len(self.problem))
        parts = self.matrix.executor.map("admm-iterate", admm_sweep.iterates, calls)
        for rows, part in zip(self.matrix.members, parts, strict=True):
            z[rows], force[rows] = part
        return Iterate(z, force, self.rho)


class AdmmResult(NamedTuple):
    iterate: Iterate
    status: Status | None  # None if no iteration was allowed
    stop_reason: str


def cold_start(problem: Problem, rho: float | None, errors: np.ndarray | None = None) -> Iterate:
    """Without a ``rho``, about three times a target's size over a bound's, or an error's if known."""
    reach, zeros = float(np.mean(np.maximum(problem.high, -problem.low))), np.zeros(len(problem))
    spread = float(np.ptp(problem.target) / 2 if errors is None else errors.std()) or 1.0
    return Iterate(zeros, zeros, rho or 3 * spread / reach)


def _better_rho(iteration: Iteration) -> float | None:
    if not (iteration.primal_residual and iteration.dual_residual):
        return None
    ratio = _BALANCE * iteration.primal_residual / iteration.dual_residual
    if 1 / _IMBALANCE < ratio < _IMBALANCE:
        return None
    return iteration.rho * min(max(math.sqrt(ratio), 1 / _LARGEST_CHANGE), _LARGEST_CHANGE)


def admm(
    matrix: Compressed,
    problem: Problem,
    start: Iterate,
    tol: float,
    limits: Limits,
    monitor: Monitor,
    adapt: bool = True,
) -> AdmmResult:
    """Iterate until the relative duality gap and primal residual are under ``tol``."""
    solver, status = Admm(matrix, problem, start), None
    review, done, least_rho = _FIRST_REVIEW, 0, 0.0
    while not limits.reached:
        latest = solver.step()
        limits.iterations, done = limits.iterations - 1, done + 1
        if not latest.iteration.primal_residual < _DIVERGED and done > _FIRST_REVIEW:
            least_rho = _LARGEST_CHANGE * solver.rho
            solver = Admm(matrix, problem, start._replace(rho=least_rho))
            status = None
            review, done = _FIRST_REVIEW, 0
            continue
        status = latest
        distance = max(latest.gap, latest.iteration.primal_residual / _BALANCE)
        monitor.step(latest.iteration, distance, tol, solver.iterate)
        if distance <= tol:
            return AdmmResult(solver.iterate(), status, CONVERGED)
        if adapt and done == review:
            review, rho = 2 * review, _better_rho(latest.iteration)
            if rho is not None and rho >= least_rho:
                solver = Admm(matrix, problem, solver.iterate()._replace(rho=rho))
    return AdmmResult(solver.iterate() if status else start, status, limits.reached)
