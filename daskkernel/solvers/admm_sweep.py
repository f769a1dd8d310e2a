"""The part of an ADMM iteration that runs beside the rows.

A row's whole state is ``v = z + u``: the constrained iterate is ``z = prox(v)``, and the scaled
multiplier is the rest. A block of the factor is a list of pieces, each small enough to be still in
the cache when the next iteration's upward pass reads it.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from daskkernel.native.arrays import beside, on_device, to_host
from daskkernel.native.jit import compiled, elementwise
from daskkernel.native.types import Floats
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
    v: Floats
    carry: Any
    problem: tuple[Floats, Floats, Floats]  # these rows' targets and bounds, in the factor's memory


@elementwise
def _prox(v: Floats, low: Floats, high: Floats, threshold: float) -> Floats:
    return np.minimum(np.maximum(v - np.minimum(np.maximum(v, -threshold), threshold), low), high)


@elementwise
def _advance(
    x: Floats,
    one: Floats,
    v: Floats,
    target: Floats,
    low: Floats,
    high: Floats,
    epsilon: float,
    rho: float,
) -> tuple[Floats, Floats, tuple[Floats, ...]]:
    """The next state, the next right-hand side, and the terms of ``Sums``."""
    old = _prox(v, low, high, epsilon / rho)
    error = rho * (x - 2 * old + v)  # target - K x - intercept
    v = v + _RELAXATION * (x - old)
    z = _prox(v, low, high, epsilon / rho)
    right = target + rho * (2 * z - v)
    loss = high * np.maximum(error - epsilon, 0.0) + low * np.minimum(error + epsilon, 0.0)
    slackness = loss - z * error + epsilon * np.abs(z)
    squares = (x - z) ** 2, (z - old) ** 2, z * z, (v - z) ** 2
    return v, right, (*squares, x * (target - error), loss, slackness, one * right)


@compiled(reordering=True)
def _advance_rows(
    x: Floats,
    ones: Floats,
    v: Floats,
    target: Floats,
    low: Floats,
    high: Floats,
    epsilon: float,
    rho: float,
) -> tuple[Floats, Floats, Floats]:
    new_v, right = np.empty(len(v)), np.empty(len(v))
    a = b = c = d = e = f = g = h = 0.0
    for i in range(len(v)):
        new_v[i], right[i], t = _advance(
            x[i], ones[i], v[i], target[i], low[i], high[i], epsilon, rho
        )
        a = a + t[0]
        b = b + t[1]
        c = c + t[2]
        d = d + t[3]
        e = e + t[4]
        f = f + t[5]
        g = g + t[6]
        h = h + t[7]
    return new_v, right, np.array((a, b, c, d, e, f, g, h))


def _advance_all(x: Floats, *rest: Any) -> tuple[Floats, Floats, Floats]:
    if not on_device(x):
        return _advance_rows(x, *rest)
    v, right, terms = _advance(x, *rest)
    return v, right, to_host(np.stack(terms).sum(axis=1))


def spans(pieces: Iterable[Piece]) -> Iterator[tuple[Piece, slice]]:
    start = 0
    for piece in pieces:
        yield piece, slice(start, start := start + piece.size)


def begin(
    pieces: list[Piece], problem: Problem, ones: Floats, z: Floats, force: Floats, rho: float
) -> tuple[list[State], tuple[Floats | int, float]]:
    """The state for an iterate and an unscaled multiplier, and the first upward pass."""
    v, right = z + force / rho, problem.target + rho * z - force
    states, message, vectors = [], 0, (v, problem.target, problem.low, problem.high)
    for piece, rows in spans(pieces):
        carry, part = piece.up(right[rows])
        state, target, low, high = (beside(ones, vector[rows]) for vector in vectors)
        states.append(State(state, carry, (target, low, high)))
        message = message + part
    return states, (message, float(to_host(ones) @ right))


def sweep(
    pieces: list[Piece],
    ones: Floats,
    states: list[State],
    reply: Any,
    epsilon: float,
    rho: float,
    intercept: float,
) -> tuple[list[State], tuple[Floats | int, Floats]]:
    """Finish this iteration's solve, update the rows, and start the next solve."""
    new_states = []
    message = 0
    sums = np.zeros(len(Sums._fields))
    for (piece, rows), state in zip(spans(pieces), states, strict=True):
        x = piece.down(state.carry, reply) - intercept * ones[rows]
        v, right, terms = _advance_all(x, ones[rows], state.v, *state.problem, epsilon, rho)
        carry, part = piece.up(right)
        new_states.append(State(v, carry, state.problem))
        message, sums = message + part, sums + terms
    return new_states, (message, sums)


def iterates(states: list[State], epsilon: float, rho: float) -> tuple[np.ndarray, np.ndarray]:
    """The constrained iterate and the unscaled multiplier."""
    v = np.concatenate([state.v for state in states])
    z = np.concatenate([_prox(state.v, *state.problem[1:], epsilon / rho) for state in states])
    return to_host(z), to_host(rho * (v - z))
