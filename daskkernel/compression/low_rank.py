"""``K ~ F F'`` with ``F`` in row blocks on the workers: what Nystrom and Fourier features share."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from daskkernel.compression.two_pass import TwoPassMap
from daskkernel.io.workspace import Spill
from daskkernel.native import costs
from daskkernel.native.arrays import beside, namespace, on_device, to_host
from daskkernel.native.threads import even_slices, interruptible, slices
from daskkernel.native.types import Floats
from daskkernel.runtime.blocks import RowBlocks, row_count, take_rows
from daskkernel.runtime.executor import Deferred, Executor, defer

Transform = Callable[[np.ndarray], np.ndarray]  # of the sum of the blocks' messages


class FeatureMap(Protocol):
    """Rows of ``F``: from packed points for Nystrom's, and from rows as given for the others."""

    @property
    def name(self) -> str: ...

    @property
    def rank(self) -> int: ...

    def features(self, points: Any) -> np.ndarray:
        """The points' rows of ``F``."""


class Slab(NamedTuple):
    """Some rows of ``F``. Given ``(w, a)``, the downward pass returns ``F w + a * right``."""

    features: np.ndarray

    @property
    def size(self) -> int:
        return len(self.features)

    def up(self, right: np.ndarray) -> tuple[Floats, Floats]:
        right = beside(self.features, right)
        sums = right.T.astype(self.features.dtype) @ self.features
        return right, to_host(sums).T.astype(np.float64)

    def down(self, carry: Floats, reply: tuple[Floats, float]) -> np.ndarray:
        weights = beside(self.features, reply[0].astype(self.features.dtype))
        return reply[1] * carry + self.features @ weights


def _runs(features: Floats) -> list[slice]:
    size, rank = features.shape
    slab_bytes = costs.GPU_SLAB_BYTES if on_device(features) else costs.SLAB_BYTES
    return slices(size, max(512, slab_bytes // (4 * rank)))


def _slabs(features: np.ndarray) -> list[Slab]:
    return [Slab(features[rows]) for rows in _runs(features)]


def _features(points: Any, feature_map: FeatureMap, dtype: DTypeLike) -> np.ndarray:
    memory = namespace(points.values if isinstance(points, tuple) else points)  # type: ignore[attr-defined]
    out = memory.empty((row_count(points), feature_map.rank), dtype)
    for rows in interruptible(_runs(out)):
        out[rows] = feature_map.features(take_rows(points, rows))
    return out


def _spilled_features(
    points: Any,
    feature_map: FeatureMap,
    dtype: DTypeLike,
    parts: list[slice],
    spill: Spill,
    name: str,
) -> list[Deferred]:
    return [
        spill.put(f"{name}-{p.start}", _features(take_rows(points, p), feature_map, dtype))
        for p in parts
    ]


def feature_rows(
    points: RowBlocks,
    feature_map: FeatureMap,
    dtype: DTypeLike,
    spill: Spill | None = None,
    block_bytes: float = 0,
) -> RowBlocks:
    """``F``, held beside the points; or with a ``spill``, written there in blocks of that size."""
    executor = points.executor
    shared = executor.share(feature_map)
    row_bytes = feature_map.rank * np.dtype(dtype).itemsize
    if spill is None:
        sources = [(block, shared, dtype) for block in points.blocks]
        blocks = executor.keep("build-factor", _features, sources)
        return replace(points, blocks=blocks, row_bytes=row_bytes, held=True)
    cuts = [even_slices(n, min(n, 1 + int(n * row_bytes / block_bytes))) for n in points.sizes]
    name = f"factor-{uuid.uuid4().hex}"
    calls = [(b, shared, dtype, cuts[k], spill, f"{name}-{k}") for k, b in enumerate(points.blocks)]
    blocks = list(chain(*executor.map("build-factor", _spilled_features, calls)))
    sizes = [part.stop - part.start for parts in cuts for part in parts]
    return RowBlocks(executor, blocks, sizes, row_bytes, held=False)


def _project(features: np.ndarray, coef: sp.csr_matrix) -> np.ndarray:
    terms = (coef[:, run] @ to_host(features[run]).astype(np.float64) for run in _runs(features))
    return np.transpose(sum(terms))


def project(features: RowBlocks, coef: sp.csr_matrix) -> np.ndarray:
    """``F' coef'`` in float64, for sparse coefficients of shape (outputs, rows)."""
    coef = coef.tocsc()
    calls = zip(features.blocks, [coef[:, rows] for rows in features.slices], strict=True)
    return sum(features.executor.map("factor-project", _project, calls))  # type: ignore[return-value]


def _gram(slabs: list[Slab]) -> np.ndarray:
    """A float32 Gram matrix errs by more than rho, and ADMM would solve another problem."""
    return to_host(sum((wide := slab.features.astype(np.float64)).T @ wide for slab in slabs))  # type: ignore[return-value]


def _broadcast(
    transform: Transform, own: float, messages: list[Floats]
) -> list[tuple[Floats, float]]:
    return [(transform(reduce(np.add, messages)), own)] * len(messages)


@dataclass(frozen=True, eq=False)
class LowRankMatrix:
    features: RowBlocks

    def __len__(self) -> int:
        return len(self.features)

    @property
    def executor(self) -> Executor:
        return self.features.executor

    @property
    def members(self) -> list[slice]:
        return self.features.slices

    @property
    def _blocks(self) -> list[Deferred]:
        return [defer(_slabs, block) for block in self.features.blocks]

    @cached_property
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """Of ``F'F``: the one factorization that serves every shift."""
        grams = self.executor.map("factor-gram", _gram, [(block,) for block in self._blocks])
        values, vectors = np.linalg.eigh(sum(grams))
        return np.maximum(values, 0), vectors

    def _map(self, name: str, transform: Transform, own: float) -> TwoPassMap:
        replies = partial(_broadcast, transform, own)
        return TwoPassMap(name, self.executor, self._blocks, self.members, len(self), replies)

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        return self._map("factor-product", np.asarray, 0.0)(vectors)

    def factor(self, shift: float) -> TwoPassMap:
        """Solves with ``F F' + shift I``, by the Woodbury identity."""
        values, vectors = self.spectrum
        gains = -1 / (shift * (values + shift))
        return self._map(
            "factor-solve", lambda sums: vectors @ (gains * (vectors.T @ sums).T).T, 1 / shift
        )
