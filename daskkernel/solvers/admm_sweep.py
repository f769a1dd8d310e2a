"""The part of an ADMM iteration that runs beside the rows.

A row's whole state is ``v = z + u``: the constrained iterate is ``z = prox(v)``, and the scaled
multiplier is the rest. A block of the factor is a list of pieces, each small enough to be still in
the cache when the next iteration's upward pass reads it.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from daskkernel.native.jit import compiled, inlined
from daskkernel.solvers.problem import Problem

_RELAXATION = 1.6


class Piece(Protocol):
    """Some consecutive rows' share of a solve with ``K + rho I``."""

    @property
    def size(self) -> int: ...

    def up(self, right: np.ndarray) -> tuple[Any, Any]:
        """What ``down`` will need, and a message. A block's message is the sum of its pieces'."""

    def down(self, carry: Any, reply: Any) -> np.ndarray:
        """These rows of the solution."""


class Sums(NamedTuple):
    """Over rows; ``x`` is the unconstrained iterate."""

    apart: float  # |x - z|^2
    moved: float  # |z - z_before|^2
    size: float  # |z|^2
    multiplier: float  # |u|^2
    quadratic: float  # x'Kx
    loss: float  # of the decision function K x + intercept
    slackness: float  # the part of the loss that z does not account for
    along_ones: float  # 1'(K + rho I)^-1 times the next right-hand side


class State(NamedTuple):
    v: np.ndarray
    carry: Any


@inlined
def _prox(v: float, low: float, high: float, threshold: float) -> float:
    return min(max(v - min(max(v, -threshold), threshold), low), high)


@compiled
def constrained(v: Any, low: Any, high: Any, threshold: float) -> Any:
    z = np.empty(len(v))
    for i in range(len(v)):
        z[i] = _prox(v[i], low[i], high[i], threshold)
    return z


@compiled(reordering=True)
def _update(
    solved: Any,
    ones: Any,
    v: Any,
    target: Any,
    low: Any,
    high: Any,
    epsilon: float,
    rho: float,
    intercept: float,
) -> Any:
    new_v, right = np.empty(len(v)), np.empty(len(v))
    apart = moved = size = multiplier = quadratic = loss = slackness = along_ones = 0.0
    threshold = epsilon / rho
    for i in range(len(v)):
        x, old = solved[i] - intercept * ones[i], _prox(v[i], low[i], high[i], threshold)
        error = rho * (x - 2 * old + v[i])  # target - K x - intercept
        moving = v[i] + _RELAXATION * (x - old)
        z = _prox(moving, low[i], high[i], threshold)
        new_v[i], right[i] = moving, target[i] + rho * (2 * z - moving)
        own_loss = high[i] * max(error - epsilon, 0.0) + low[i] * min(error + epsilon, 0.0)
        apart += (x - z) * (x - z)
        moved += (z - old) * (z - old)
        size += z * z
        multiplier += (moving - z) * (moving - z)
        quadratic += x * (target[i] - error)
        loss += own_loss
        slackness += own_loss - z * error + epsilon * abs(z)
        along_ones += ones[i] * (target[i] + rho * (2 * z - moving))
    return (
        new_v,
        right,
        np.array((apart, moved, size, multiplier, quadratic, loss, slackness, along_ones)),
    )


def spans(pieces: Iterable[Piece]) -> Iterator[tuple[Piece, slice]]:
    start = 0
    for piece in pieces:
        yield piece, slice(start, start := start + piece.size)


def begin(
    pieces: list[Piece],
    problem: Problem,
    ones: np.ndarray,
    z: np.ndarray,
    force: np.ndarray,
    rho: float,
) -> tuple[list[State], tuple[Any, float]]:
    """The state for an iterate and an unscaled multiplier, and the first upward pass."""
    v, right = z + force / rho, problem.target + rho * z - force
    states, message = [], 0
    for piece, rows in spans(pieces):
        carry, part = piece.up(right[rows])
        states.append(State(v[rows], carry))
        message = message + part
    return states, (message, float(ones @ right))


def sweep(
    pieces: list[Piece],
    problem: Problem,
    ones: np.ndarray,
    states: list[State],
    reply: Any,
    rho: float,
    intercept: float,
) -> tuple[list[State], tuple[Any, np.ndarray]]:
    """Finish this iteration's solve, update the rows, and start the next solve."""
    new_states, message, sums = [], 0, np.zeros(len(Sums._fields))
    for (piece, rows), state in zip(spans(pieces), states, strict=True):
        own = problem.target[rows], problem.low[rows], problem.high[rows], problem.epsilon
        v, right, terms = _update(
            piece.down(state.carry, reply), ones[rows], state.v, *own, rho, intercept
        )
        carry, part = piece.up(right)
        new_states.append(State(v, carry))
        message, sums = message + part, sums + terms
    return new_states, (message, sums)


def iterates(problem: Problem, states: list[State], rho: float) -> tuple[np.ndarray, np.ndarray]:
    """The constrained iterate and the unscaled multiplier."""
    v = np.concatenate([state.v for state in states])
    z = constrained(v, problem.low, problem.high, problem.epsilon / rho)
    return z, rho * (v - z)
