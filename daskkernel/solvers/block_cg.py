"""Shifted linear systems by preconditioned block Lanczos, in its short-recurrence form, block CG.

Each block of the Krylov basis is made conjugate to the last one alone, so memory stays at a few
blocks however many products are needed. The shift may be imaginary: the system is then complex
symmetric, and the same recurrence holds with transposes that do not conjugate.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from daskkernel.native.arrays import beside, namespace, to_host
from daskkernel.solvers.control import CONVERGED, STALLED, Iteration, Limits, Monitor
from daskkernel.solvers.subspace import Symmetric, orthonormal

_IDLE = 60  # iterations without a smaller residual, after which there will be none


class Solved(NamedTuple):
    solution: np.ndarray
    stop_reason: str
    residual: np.ndarray  # by the recurrence


def by_parts(linear: Callable[[np.ndarray], np.ndarray], vectors: np.ndarray) -> np.ndarray:
    """Apply a real linear map once, to the real and the imaginary parts side by side."""
    if not np.iscomplexobj(vectors):
        return linear(vectors)
    contiguous = namespace(vectors).ascontiguousarray
    return contiguous(linear(contiguous(vectors).view(np.float64))).view(np.complex128)


def relative_residual(residual: np.ndarray, right: np.ndarray) -> float:
    return float(np.linalg.norm(residual) / (np.linalg.norm(right) or 1))


def block_cg(
    operator: Symmetric,
    shift: complex,
    right: np.ndarray,
    start: np.ndarray | None,
    precondition: Callable[[np.ndarray], np.ndarray],
    tol: float,
    limits: Limits,
    monitor: Monitor,
) -> Solved:
    """Solve ``(operator + shift I) X = right`` to a relative residual of ``tol``. The basis lies beside ``right``."""

    def apply(vectors: np.ndarray) -> np.ndarray:
        return by_parts(operator.__matmul__, vectors) + shift * vectors

    dtype = np.result_type(np.float64, shift)
    solution = namespace(right).zeros(right.shape, dtype) if start is None else beside(right, start)
    residual = right - (solution if start is None else apply(solution))
    last, best, idle = None, np.inf, 0
    while (distance := relative_residual(residual, right)) > tol:
        best, idle = min(best, distance), 0 if distance < 0.99 * best else idle + 1
        if limits.reached or idle > _IDLE:
            return Solved(to_host(solution), limits.reached or STALLED, to_host(residual))
        block = by_parts(precondition, residual)
        if last is not None:
            block = block - last[0] @ (last[2] @ (last[1].T @ block))
        block = orthonormal(block)
        image = apply(block)
        inverse = beside(block, np.linalg.pinv(to_host(block.T @ image), rcond=1e-14))
        step = inverse @ (block.T @ residual)
        solution = solution + block @ step
        residual = residual - image @ step
        last = (block, image, inverse)
        limits.iterations -= 1
        energy = -float(np.sum(solution * (right + residual)).real) / 2
        reached = relative_residual(residual, right)
        iteration = Iteration("lanczos", reached, np.nan, energy)
        monitor.step(iteration, reached, tol, partial(to_host, solution))
    return Solved(to_host(solution), CONVERGED, to_host(residual))
