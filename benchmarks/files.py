"""Reading files beside the libraries that parse them, and a CSV larger than the memory limit."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import scipy.sparse as sp

from benchmarks.harness import COMMAND, header, isolated, options, row, timed

# Runs a command, and prints its peak memory in kilobytes.
PEAK = [
    sys.executable,
    "-c",
    "import resource as r, subprocess as s, sys; s.check_call(sys.argv[1:]);"
    "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)",
]


def _write_csv(path, rows, features):
    import duckdb

    columns = ", ".join(
        f"round(a * {np.cos(k):.3f} + b * {np.sin(k):.3f} + random() / 9, 7) AS x{k}"
        for k in range(features)
    )
    source = f"SELECT random() * 2 - 1 AS a, random() * 2 - 1 AS b FROM range({rows})"
    duckdb.execute(f"COPY (SELECT {columns}, (a * b > 0)::INT AS y FROM ({source})) TO '{path}'")


def _reading(folder):
    import duckdb
    from sklearn.datasets import dump_svmlight_file, load_svmlight_file

    import daskkernel as dk
    from daskkernel.files.columns import Reading
    from daskkernel.files.datasets import read_dataset
    from daskkernel.io.job import Job

    for name in "rows.csv", "rows.parquet":
        _write_csv(f"{folder}/{name}", 1_000_000, 20)
    dump_svmlight_file(
        sp.random(100_000, 5000, 0.006, "csr", random_state=0),
        np.ones(100_000),
        text := f"{folder}/rows.txt",
    )
    yield {}

    def read(name):
        return read_dataset([Path(folder, name)], "y", "labels", Reading(), Job.start())

    def as_matrix(table):
        return table.to_pandas().to_numpy()

    csv, parquet = f"{folder}/rows.csv", f"{folder}/rows.parquet"
    pairs = {
        "CSV, DuckDB": (partial(read, "rows.csv"), lambda: duckdb.read_csv(csv).fetchnumpy()),
        "Parquet, DuckDB": (
            partial(read, "rows.parquet"),
            lambda: duckdb.read_parquet(parquet).fetchnumpy(),
        ),
        "Parquet, Arrow": (
            partial(read, "rows.parquet"),
            lambda: as_matrix(pq.read_table(parquet)),
        ),
    }
    pairs["LIBSVM text, scikit-learn"] = (
        lambda: dk.read_libsvm(text)[0].compute(),
        partial(load_svmlight_file, text),
    )
    for name, readers in pairs.items():
        ours, theirs = (min(timed(reader)[0] for _ in range(4)) for reader in readers)
        row(name, ours, theirs, ours / theirs)


def reading():
    header("file, library", "ours s", "the library's s", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        isolated(_reading, folder)
    print(
        f"\n--help takes {min(timed(subprocess.check_output, [*COMMAND, '--help'])[0] for _ in range(3)):.2f} s."
    )


def large_csv():
    with tempfile.TemporaryDirectory() as folder:
        _write_csv(data := f"{folder}/rows.csv", 1_950_000, 100)
        header(f"a CSV of {Path(data).stat().st_size / 1e9:.1f} GB", "seconds", "peak MB")
        for words in (
            ["fit", data, f"{folder}/model", "--target", "y", "--no-polish", "--rank", "30"],
            ["predict", f"{folder}/model", data, "-o", f"{folder}/out"],
        ):
            seconds, peak = timed(
                subprocess.check_output, [*PEAK, *COMMAND, *words, "--memory-limit", "1GB"]
            )
            row(words[0], seconds, round(int(peak) * 1.024 / 1e3))


SUITES = {f.__name__: f for f in (reading, large_csv)}

if __name__ == "__main__":
    for suite in options(__doc__).names or SUITES:
        SUITES[suite]()
        print()
