"""Each kind of job through each interface, on a small and a large input of 8 features."""

import subprocess
import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

from benchmarks.harness import COMMAND, header, isolated, local_cluster, options, row, typical
from benchmarks.workloads import wave

# The rows of each job's input, and of the two models that are applied and loaded.
SIZES = {
    "small": {"fit": 200, "search": 200, "queries": 200, "svc": 200, "kda": 200},
    "large": {
        "fit": 330_000,
        "search": 30_000,
        "queries": 1_000_000,
        "svc": 200_000,
        "kda": 60_000,
    },
}
JOBS = "fit", "predict", "probabilities", "transform", "search", "load"
FORMS = "NumPy", "sparse", "pandas", "Dask on threads", "two worker processes"
GRID = {"C": [0.3, 1.0, 3.0, 10.0, 30.0, 100.0], "gamma": [1 / 32, 1 / 8, 1 / 2]}  # as --search has
COLUMNS = [f"x{k}" for k in range(8)]


def _prepare(sizes, folder):
    """Parquet files, and models that were fitted without and with column names."""
    import daskkernel as dk

    yield {}
    for name, rows in sizes.items():
        X, y, _, _ = wave(rows, 8)
        pd.DataFrame(X, columns=COLUMNS).assign(y=y).to_parquet(folder / f"{name}.parquet")
        if name in ("svc", "kda"):
            model = dk.SVC(probability=True) if name == "svc" else dk.KernelDiscriminantAnalysis()
            model.set_params(verbose=False).fit(X, y).save(folder / name)
            model.fit(pd.DataFrame(X, columns=COLUMNS), y).save(folder / f"{name}-named")


def _converted(form, X):
    import dask.array as da

    if form == "pandas":
        return pd.DataFrame(X, columns=COLUMNS)
    if form in ("NumPy", "sparse"):
        return X if form == "NumPy" else sp.csr_matrix(X)
    return da.from_array(X, (20_000, -1))


def _in_python(form, sizes, folder):
    from sklearn.model_selection import StratifiedKFold

    import daskkernel as dk

    suffix = "-named" * (form == "pandas")
    svc, kda = (dk.load(folder / f"{name}{suffix}") for name in ("svc", "kda"))
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    search = dk.KernelSearchCV(dk.SVC(verbose=False), GRID, cv=folds)

    def jobs(share):
        def given(name):
            X, y, _, _ = wave(max(200, int(share * sizes[name])), 8)
            return _converted(form, X), y

        queries = given("queries")[0]
        return {
            "fit": partial(dk.SVC(verbose=False).fit, *given("fit")),
            "predict": lambda: np.asarray(svc.predict(queries)),
            "probabilities": lambda: np.asarray(svc.predict_proba(queries)),
            "transform": lambda: np.asarray(kda.transform(queries)),
            "search": partial(search.fit, *given("search")),
            "load": partial(dk.load, folder / f"svc{suffix}"),
        }

    with local_cluster() if form == FORMS[-1] else nullcontext():
        for warm_up in jobs(0.2).values():
            warm_up()
        yield {}
        yield {name: typical(job) for name, job in jobs(1).items()}


def _on_the_command_line(folder):
    fitting = "new", "--target", "y", "--no-scale"
    applying = "queries.parquet", "-o", "out.parquet"
    words = {
        "fit": ("fit", "fit.parquet", *fitting),
        "predict": ("predict", "svc-named", *applying),
        "probabilities": ("predict", "svc-named", *applying, "--probabilities"),
        "transform": ("transform", "kda-named", *applying),
        "search": ("fit", "search.parquet", *fitting[:-1], "--search"),
        "load": ("info", "svc-named"),
    }
    run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    return {job: typical(partial(run, [*COMMAND, *words[job]])) for job in JOBS}


def main():
    for size in options(__doc__).names or SIZES:
        with tempfile.TemporaryDirectory() as name:
            isolated(_prepare, SIZES[size], folder := Path(name))
            found = {form: isolated(_in_python, form, SIZES[size], folder) for form in FORMS}
            found["command line"] = _on_the_command_line(folder)
        header(f"{size}, seconds", *JOBS)
        for form, times in found.items():
            row(form, *(times[job] for job in JOBS))
        print()


if __name__ == "__main__":
    main()
