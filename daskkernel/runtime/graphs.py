"""Handing blocks to the user as a lazy Dask array."""

import uuid
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from numpy.typing import DTypeLike

from daskkernel.runtime.blocks import RowBlocks

if TYPE_CHECKING:
    import dask.array

DaskArray: TypeAlias = "dask.array.Array"


def unique_name(label: str) -> str:
    """Dask's own tokens can give two different arrays one key."""
    return f"{label}-{uuid.uuid4().hex}"


def lazy_array(
    name: str, tasks: Mapping[Any, tuple], chunks: tuple, dtype: DTypeLike, owner: object = None
) -> DaskArray:
    """``owner``, which may hold temporary files, lives as long as any graph with these tasks."""
    import dask.array
    from dask.highlevelgraph import HighLevelGraph, MaterializedLayer

    layer = MaterializedLayer(tasks)
    weakref.finalize(layer, id, owner)
    return dask.array.Array(HighLevelGraph({name: layer}, {name: set()}), name, chunks, dtype)


def lazy_rows(rows: RowBlocks, features: int) -> DaskArray:
    """``RowBlocks`` as a Dask array."""
    name = unique_name("rows")
    tasks = {(name, k, 0): rows.executor.as_task(block) for k, block in enumerate(rows.blocks)}
    return lazy_array(name, tasks, (tuple(rows.sizes), (features,)), float)
