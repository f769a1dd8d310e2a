"""Column names of any frame, and the types of predicted columns."""

import datetime
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import daskkernel as dk
from tests.support import blobs

X, y = blobs(90, 3)
COLUMNS = dict(zip("abcd", X.T, strict=True))


@pytest.mark.parametrize("table", [pl.DataFrame, pa.table, pa.record_batch])
@pytest.mark.parametrize(
    "model",
    [dk.SVC(), dk.SVR(), dk.KernelDiscriminantAnalysis(), dk.KernelSearchCV(dk.SVC(), {"C": [1]})],
    ids=lambda model: type(model).__name__,
)
def test_the_names_of_any_table_are_checked(model, table):
    frame = table(COLUMNS)
    assert list(model.fit(frame, y).feature_names_in_) == list("abcd")
    np.testing.assert_array_equal(model.predict(frame), model.predict(pd.DataFrame(COLUMNS)))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.select(list("dcba")))


@pytest.mark.parametrize("kind", [dk.SVC, dk.KernelDiscriminantAnalysis])
@pytest.mark.parametrize(
    "names",
    [
        np.array(["a", "bb", "é"]),
        np.array(["a", "bb", "é"], object),
        pd.Categorical(["a", "bb", "é"]),
        np.array([b"a", b"bb", b"c"]),
        np.array([True, False, True]),
        np.array([3, 5, 7], np.uint8),
        np.array([3, 5, 7], np.float32),
        np.array([3, 5, 7], "datetime64[ms]"),
        np.array([datetime.date(2020, 1, day) for day in (1, 2, 3)]),
        np.array([Decimal("1.5"), Decimal("22.5"), Decimal("3.5")]),
    ],
    ids=lambda names: str(names.dtype),
)
def test_predicted_labels_are_written_with_their_type(kind, names, tmp_path):
    frame = pd.DataFrame(COLUMNS)
    model = kind().fit(frame, names[y])
    lazy = dd.from_pandas(frame, npartitions=3).loc[lambda rows: rows.index >= 30]
    lazy.assign(guess=model.predict(lazy)).to_parquet(tmp_path)
    written, expected = pq.read_table(tmp_path)["guess"], model.predict(frame[30:])
    assert written.to_pylist() == expected.tolist()
    assert expected.dtype.kind in "OSU" or written.type == pa.from_numpy_dtype(expected.dtype)
