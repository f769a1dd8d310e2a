"""The largest eigenpairs of a symmetric operator, from block products alone."""

from typing import NamedTuple

import numpy as np

from daskkernel.native.arrays import beside, namespace, to_host
from daskkernel.native.threads import matmul
from daskkernel.native.types import Floats
from daskkernel.solvers.control import CONVERGED, Iteration, Limits, Monitor
from daskkernel.solvers.subspace import Symmetric, completed, repeatable_signs

# In the Lanczos basis before a restart; more would cost more than the products save.
LEAST_BLOCKS, MOST_BLOCKS = 2, 8
_LEAST_BLOCK, _MOST_BLOCK = 16, 128


class Eigenpairs(NamedTuple):
    values: np.ndarray  # largest first
    vectors: np.ndarray
    residual: float  # the largest |A v - value v|, relative to the largest value
    stop_reason: str


def block_width(count: int) -> int:
    return min(max(count + 4, _LEAST_BLOCK), _MOST_BLOCK)


def basis_width(count: int, method: str, blocks: int = MOST_BLOCKS) -> int:
    """The most columns that a method holds, once as a basis and once as its image."""
    if method == "randomized":
        return count + max(20, count // 10)
    return count + blocks * block_width(count)


def _ritz(
    basis: np.ndarray, image: np.ndarray, projected: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ``count`` largest Ritz values, their vectors, and those vectors' images."""
    values, rotation = np.linalg.eigh((projected + projected.T) / 2)
    rotation = beside(basis, np.ascontiguousarray(rotation[:, ::-1][:, :count]))
    return values[::-1][:count], matmul(basis, rotation), matmul(image, rotation)


def _judge(
    phase: str, ritz: tuple[np.ndarray, ...], tol: float, limits: Limits, monitor: Monitor
) -> Eigenpairs | None:
    values, vectors, images = ritz
    errors = np.linalg.norm(images - vectors * beside(vectors, values), axis=0)
    residual = float(errors.max()) / float(np.abs(values).max() or 1)
    limits.iterations -= 1
    iteration = Iteration(phase, residual, np.nan, float(values.sum()))
    monitor.step(iteration, residual, tol, lambda: None)
    reason = CONVERGED if residual <= tol else limits.reached
    if reason is None:
        return None
    vectors = to_host(vectors)
    return Eigenpairs(values, vectors * repeatable_signs(vectors), residual, reason)


def lanczos(
    operator: Symmetric,
    count: int,
    tol: float,
    limits: Limits,
    monitor: Monitor,
    rng: np.random.Generator,
    memory: Floats,
    blocks: int = MOST_BLOCKS,
    start: Floats | None = None,
) -> Eigenpairs:
    """Block Lanczos with full reorthogonalisation and thick restarts. The basis lies beside ``memory``."""
    size = len(operator)
    most = min(size, basis_width(count, "lanczos", blocks))
    width = size if most == size else block_width(count)
    basis, image = (namespace(memory).empty((size, most), order="F") for _ in range(2))
    if width == size:  # one product sees the whole matrix, and a second could add nothing
        limits.iterations = 1
    projected = np.zeros((most, most))
    used, goal = 0, (tol, limits, monitor)
    block = basis[:, :0] if start is None else beside(memory, start[:, :width])
    block, start = completed(block, width, None, rng), None
    while True:
        new, used = slice(used, used + width), used + width
        basis[:, new] = block
        image[:, new] = operator @ block
        projected[:used, new] = to_host(matmul(basis[:, :used].T, image[:, new]))
        projected[new, :used] = projected[:used, new].T
        known = basis[:, :used], image[:, :used], projected[:used, :used]
        if used >= count and (found := _judge("lanczos", _ritz(*known, count), *goal)):
            return found
        block = completed(image[:, new], width, basis[:, :used], rng)
        if used + width > most:
            used = count + min(2, blocks - 2) * width
            values, basis[:, :used], image[:, :used] = _ritz(*known, used)
            projected[:used, :used] = np.diag(values)


def randomized(
    operator: Symmetric,
    count: int,
    tol: float,
    limits: Limits,
    monitor: Monitor,
    rng: np.random.Generator,
    memory: Floats,
) -> Eigenpairs:
    """Subspace iteration from a Gaussian sketch (Halko, Martinsson and Tropp, SIAM Review 2011)."""
    width = min(len(operator), basis_width(count, "randomized"))
    image = operator @ beside(memory, rng.standard_normal((len(operator), width)))
    while True:
        basis = completed(image, width, None, rng)
        image = operator @ basis
        ritz = _ritz(basis, image, to_host(matmul(basis.T, image)), count)
        if found := _judge("randomized", ritz, tol, limits, monitor):
            return found
