"""An HSS matrix in Zarr: each subtree by itself, so that a task reads only its own."""

import numpy as np

from daskkernel.compression.hss.flat import PARTS, flatten, unflatten
from daskkernel.compression.hss.nodes import Node, Subtree
from daskkernel.compression.hss.operator import HssOperator
from daskkernel.io.job import Job
from daskkernel.io.store import Store
from daskkernel.io.workspace import require_visible
from daskkernel.matrix.hashing import fingerprint
from daskkernel.runtime.executor import defer

KIND = "HSS matrix"


def _write(subtree: Subtree, store: Store) -> None:
    for part, array in zip(PARTS, flatten(subtree.levels), strict=True):
        (store / part).save(array)


def _read(store: Store) -> Subtree:
    return unflatten(Node, *((store / part).load() for part in PARTS))


def _identity(subtree: Subtree) -> str:
    return fingerprint(*(array for level in subtree.levels for node in level for array in node))


def write(matrix: HssOperator, store: Store) -> None:
    executor = matrix.executor
    order = np.concatenate(matrix.members)
    identities = executor.map("hash-hss", _identity, [(subtree,) for subtree in matrix.subtrees])
    store.claim(KIND, fingerprint(order, *identities, _identity(Subtree(matrix.top))))
    require_visible(store, executor)
    calls = [(subtree, store / f"subtree-{k}") for k, subtree in enumerate(matrix.subtrees)]
    executor.map("write-hss", _write, calls)
    if matrix.top:
        _write(Subtree(matrix.top), store / "top")
    for name, array in ("order", order), ("leaf-sizes", matrix.leaf_sizes), ("ranks", matrix.ranks):
        (store / name).save(array)
    sizes = [len(rows) for rows in matrix.members]
    store.add_record("matrix", {"subtrees": sizes, "nbytes": matrix.nbytes, "error": matrix.error})


def read(job: Job, store: Store) -> HssOperator:
    store.open(KIND)
    record = store.final_record(KIND, "matrix")
    require_visible(store, job.executor)
    members = np.split((store / "order").load(), np.cumsum(record["subtrees"])[:-1])
    subtrees = [defer(_read, store / f"subtree-{k}") for k in range(len(members))]
    top = _read(store / "top").levels if len(members) > 1 else []
    described = (store / "leaf-sizes").load(), (store / "ranks").load()
    return HssOperator(job, subtrees, members, top, *described, record["nbytes"], record["error"])
