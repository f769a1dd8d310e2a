import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from daskkernel.files import cells
from daskkernel.files.columns import Reading
from daskkernel.files.csv_table import CsvTable


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "rows.csv").write_bytes(text.encode())
        table = CsvTable(tmp_path / "rows.csv", Reading())
        parts = [
            [cells.as_text(b, name).to_pylist() for name in table.names] for b in table.batches()
        ]
        return table.names, [list(row) for part in parts for row in zip(*part, strict=True)]

    return read


@pytest.mark.parametrize("rows", [1, 5, 500, 3000])
@pytest.mark.parametrize(
    "rest",
    ["total,1,2,3\n", "a,b,c,d\n" + "1,2,3,4\n" * 100, "a,b,c,d\n" + "1,2,3,4\n" * 5000],
    ids=["summary", "table", "long table"],
)
@pytest.mark.parametrize("row", ["1,2,u\n", "u,v,w\n"])
def test_rows_above_something_wider_are_no_title(read, rows, rest, row):
    with pytest.raises(ValueError, match=f"line {rows + 2}: the row has more fields"):
        read("x,y,kind\n" + row * rows + rest)


@pytest.mark.parametrize(
    "title", ["", "Survey\n\n", "# 1, 2\n", "Survey,,\n,,\n", "Survey\nSource: us, them\n"]
)
@pytest.mark.parametrize("separator", ",;\t|")
def test_a_title_is_skipped(read, title, separator):
    text = (title + "x,y,kind\n" + "1,2,u\n" * 4).replace(",", separator)
    assert read(text) == (["x", "y", "kind"], [["1", "2", "u"]] * 4)


@pytest.mark.parametrize("block", [1, 9, 999])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_quotes_at_any_block_size(read, monkeypatch, block, end):
    monkeypatch.setattr("daskkernel.files.csv_table.BLOCK_CHARACTERS", block)
    text = 'x,t\n1,"a\n2,b"\n3, "c"\n4,5" d\n5,"e,""f"""\n'.replace("\n", end)
    assert read(text)[1] == [["1", f"a{end}2,b"], ["3", "c"], ["4", '5" d'], ["5", 'e,"f"']]
    for rest in '6,"g', '6,"g\n7,h\n', '6,"g\n7,"h"\n':
        with pytest.raises(ValueError, match="line 7: a quote"):
            read(text + rest)


@pytest.mark.parametrize("width", [20, 784, 10_000])
def test_memory_depends_on_neither_the_width_nor_the_cores(tmp_path, width):
    rows = np.random.default_rng(0).integers(100, 999, (2_000_000 // width, width))
    pd.DataFrame(rows).add_prefix("x").to_csv(tmp_path / "rows.csv", index=False)
    table, cores = CsvTable(tmp_path / "rows.csv", Reading()), pa.cpu_count()
    before, parts = pa.total_allocated_bytes(), []
    pa.set_cpu_count(32)
    try:
        for batch in table.batches(set(table.names)):
            parts.append(np.column_stack(list(batch.columns.values())))
            assert pa.total_allocated_bytes() - before < 40e6
    finally:
        pa.set_cpu_count(cores)
    np.testing.assert_array_equal(np.concatenate(parts), rows)
