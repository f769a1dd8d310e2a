import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from daskkernel.files.tables import ParquetTable


def test_one_large_row_group_streams(tmp_path):
    column = np.random.default_rng(0).random(1_000_000)
    table = pa.table({f"x{k}": column for k in range(30)})
    pq.write_table(table, tmp_path / "rows.parquet", compression="none", use_dictionary=False)
    before, held, parts = pa.total_allocated_bytes(), 0, []
    for batch in ParquetTable(tmp_path / "rows.parquet").batches():
        parts.append(np.array(batch.columns["x29"]))
        held = max(held, pa.total_allocated_bytes() - before)
    np.testing.assert_array_equal(np.concatenate(parts), column)
    assert held < table.nbytes / 2


def test_categories_that_no_row_has_are_left_out(tmp_path):
    coded = pa.DictionaryArray.from_arrays([0, 2, 0], ["a", "unused", "b"])
    pq.write_table(pa.table({"c": coded}), tmp_path / "rows.parquet")
    [batch] = ParquetTable(tmp_path / "rows.parquet").batches()
    assert batch.columns["c"].dictionary_encode().dictionary.to_pylist() == ["a", "b"]


def test_a_page_that_fails_its_checksum_is_named(tmp_path):
    table, path = pa.table({"x": np.arange(999.0)}), tmp_path / "rows.parquet"
    pq.write_table(table, path, compression="none", use_dictionary=False, write_page_checksum=True)
    damaged = bytearray(path.read_bytes())
    damaged[4000] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(ValueError, match=r"rows\.parquet.*checksum"):
        list(ParquetTable(path).batches())
