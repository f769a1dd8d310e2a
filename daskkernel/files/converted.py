"""A data set in Zarr, as ``daskkernel convert`` writes it."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from daskkernel.files.schema import Schema
from daskkernel.files.tables import BATCH_VALUES, Batch, Table
from daskkernel.io.store import Store, StoreError
from daskkernel.native.threads import slices
from daskkernel.runtime.graphs import DaskArray

KIND = "data set"


def is_converted(path: Path) -> bool:
    return (path / "daskkernel.record").exists()


def write(
    store: Store, X: DaskArray, y: np.ndarray | None, schema: Schema, labels: list[str] | None
) -> None:
    """``X`` is a Dask array of coded or sparse rows; ``y`` holds places among ``labels``, if given."""
    store.claim(KIND)
    if schema.libsvm:
        for k, block in enumerate(X.blocks):
            (store / f"rows-{k}").save(block.compute(scheduler="sync"))
    else:
        step = min(X.shape[0], 1 + BATCH_VALUES // X.shape[1])
        (store / "X").create(X.shape, (step, X.shape[1]), X.dtype)
        for rows in slices(X.shape[0], step):
            (store / "X").write(X[rows].compute(scheduler="sync"), rows)
    if y is not None:
        (store / "y").save(y)
    described = vars(schema) | {"spellings": list(schema.spellings.items())}
    record = {"schema": described, "labels": labels, "sizes": X.chunks[0], "screened": True}
    store.add_record("table", record)


class ConvertedTable(Table):
    def __init__(self, path: Path) -> None:
        self.path, self.store = path, Store(str(path.absolute()))
        self.store.open(KIND)
        if (record := self.store.record("table")) is None:
            raise StoreError(f"{path} is incomplete. Convert the data again.")
        described = record["schema"]
        self.schema = Schema(**described | {"spellings": dict(described["spellings"])})
        self.sizes, self._labels = record["sizes"], record["labels"]
        self.may_have_identifiers = not record.get("screened")
        self.names = list(self.schema.names)
        if self.schema.target is not None:
            self.names.append(self.schema.target)

    def batches(self, numeric: Collection[str] = ()) -> Iterator[Batch]:
        schema = self.schema
        texts = schema.categories | ({self.names[-1]: self._labels} if self._labels else {})
        for rows in slices(sum(self.sizes), 1 + BATCH_VALUES // len(schema.names)):
            values = list(np.asfortranarray((self.store / "X").read(rows)).T)
            if schema.target is not None:
                values.append((self.store / "y").read(rows))
            columns = dict(zip(self.names, values, strict=True))
            for name, known in texts.items():
                codes = columns[name].astype(np.int64)
                columns[name] = pa.array(known).take(pa.array(codes, mask=codes < 0))
            yield Batch(columns, self.path, rows.start + 1)
