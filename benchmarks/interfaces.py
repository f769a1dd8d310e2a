"""One job through every interface, the machine's limits, and reading files."""

import subprocess
import sys
import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

from benchmarks.harness import header, isolated, local_cluster, options, row, timed
from benchmarks.workloads import wave

ROWS = 330_000
COMMAND = [sys.executable, "-m", "daskkernel"]
# Runs a command, and prints its peak memory in kilobytes.
PEAK = [
    sys.executable,
    "-c",
    "import resource as r, subprocess as s, sys; s.check_call(sys.argv[1:]);"
    "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)",
]


def _through(form):
    import dask.array as da

    import daskkernel as dk

    X, y, _, _ = wave(ROWS, 8)
    convert = {"NumPy": np.asarray, "sparse": sp.csr_matrix, "pandas": pd.DataFrame}.get(
        form, lambda rows: da.from_array(rows, (20_000, -1))
    )
    with local_cluster() if form == "cluster" else nullcontext():
        model = dk.SVC(verbose=False).fit(convert(X[:70_000]), y[:70_000])
        np.asarray(model.predict(convert(X[:40_000])))
        given = convert(X)
        yield {}
        yield {
            "fit": timed(model.fit, given, y)[0],
            "predict": timed(lambda: np.asarray(model.predict(given)))[0],
        }


def interfaces():
    header(f"wave, {ROWS:,} x 8", "fit s", "against NumPy", "predict s", "against NumPy")
    results = {
        form: isolated(_through, form)
        for form in ("NumPy", "sparse", "pandas", "Dask on threads", "cluster")
    }
    with tempfile.TemporaryDirectory() as folder:
        X, y, _, _ = wave(ROWS, 8)
        pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(data := f"{folder}/rows.parquet")
        fit = [*COMMAND, "fit", data, f"{folder}/model", "--target", "y", "--no-scale"]
        predict = [*COMMAND, "predict", f"{folder}/model", data]
        results["command line"] = {
            name: timed(subprocess.check_output, c)[0]
            for name, c in (("fit", fit), ("predict", predict))
        }
    for form, found in results.items():
        row(
            form,
            *(
                figure
                for job in ("fit", "predict")
                for figure in (found[job], found[job] / results["NumPy"][job])
            ),
        )


def _limits():
    import daskkernel as dk

    yield {}
    A = np.random.default_rng(0).standard_normal((6000, 6000), np.float32)
    peak = 2 * 6000**3 / min(timed(np.matmul, A, A + 1)[0] for _ in range(2))
    print(f"float32 GEMM reaches {peak / 1e9:.0f} GFLOP/s.\n")
    header("features", "K @ v, billions of entries a second", "share of GEMM's peak")
    for features, rows in (4, 60_000), (8, 60_000), (54, 30_000), (784, 15_000):
        K = dk.KernelMatrix(np.random.default_rng(0).standard_normal((rows, features)))
        rate = rows**2 / min(timed(K.__matmul__, np.ones(rows))[0] for _ in range(2))
        # With few features, an entry is a subtraction and a multiply-add for each, and 13 more.
        row(
            features,
            rate / 1e9,
            f"{rate * (features if features > 64 else 2 * features + 13) / peak:.0%}",
        )


def limits():
    isolated(_limits)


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
    from daskkernel.files.coding import Reading
    from daskkernel.files.datasets import read_dataset
    from daskkernel.matrix.job import Job

    for name in "rows.csv", "rows.parquet":
        _write_csv(f"{folder}/{name}", 1_000_000, 20)
    dump_svmlight_file(
        sp.random(100_000, 5000, 0.006, "csr", rng=0),
        np.ones(100_000),
        text := f"{folder}/rows.txt",
    )
    yield {}
    pairs = {
        name: (
            partial(read_dataset, [Path(folder, name)], "y", "labels", Reading(), Job.start()),
            lambda name=name: duckdb.sql(f"FROM '{folder}/{name}'").fetchnumpy(),
        )
        for name in ("rows.csv", "rows.parquet")
    }
    pairs["LIBSVM text"] = (
        lambda: dk.read_libsvm(text)[0].compute(),
        partial(load_svmlight_file, text),
    )
    for name, readers in pairs.items():
        ours, theirs = (min(timed(reader)[0] for _ in range(2)) for reader in readers)
        row(name, ours, theirs, ours / theirs)


def reading():
    header("file", "ours s", "DuckDB's or scikit-learn's s", "ratio")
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


SUITES = {f.__name__: f for f in (interfaces, limits, reading, large_csv)}

if __name__ == "__main__":
    for suite in options(__doc__).names or SUITES:
        SUITES[suite]()
        print()
