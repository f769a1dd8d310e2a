"""Every estimator through every interface, on a small and a large input of 8 features.

A cell is the milliseconds of a fit, and of predicting or transforming as many rows.
"""

import subprocess
import tempfile
from contextlib import nullcontext
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp

from benchmarks.harness import COMMAND, header, isolated, local_cluster, options, row, timed
from benchmarks.workloads import wave

RBF = {"kernel": "rbf", "gamma": "scale"}
# name: (the command's --model, the rows of a large job, parameters)
ESTIMATORS = {
    "SVC": ("svc", 80_000, {}),
    "NuSVC": ("nu-svc", 50_000, {}),
    "SVR": ("svr", 40_000, {"C": "scale", "epsilon": "scale"}),
    "NuSVR": ("nu-svr", 30_000, {}),
    "OneClassSVM": ("one-class", 80_000, {}),
    "LinearSVC": ("linear-svc", 1_000_000, {}),
    "LinearSVR": ("linear-svr", 500_000, {}),
    "KernelDiscriminantAnalysis": ("kda", 20_000, {}),
    "KernelRidge": ("ridge", 15_000, RBF | {"alpha": "auto", "fit_intercept": True}),
    "KernelPCA": ("pca", 25_000, RBF | {"n_components": 2}),
}
FORMS = "NumPy", "sparse", "pandas", "Dask on threads", "two worker processes"
COLUMNS = [f"x{k}" for k in range(8)]


def _rows(name, size):
    X, y, _, _ = wave(200 if size == "small" else ESTIMATORS[name][1], 8)
    return X, X[:, 1] - np.sin(2 * X[:, 0]) + y if name.endswith(("SVR", "Ridge")) else y


def _converted(form, X):
    import dask.array as da

    if form == "pandas":
        return pd.DataFrame(X, columns=COLUMNS)
    if form in ("NumPy", "sparse"):
        return X if form == "NumPy" else sp.csr_matrix(X)
    return da.from_array(X, (max(20_000, len(X) // 8), -1))


def _fit_and_apply(model, X, y):
    fit = timed(model.fit, X, y)[0]
    apply = model.predict if hasattr(model, "predict") else model.transform
    return fit, timed(lambda: np.asarray(apply(X)))[0]


def _in_python(form, size):
    """The least times of several runs, of which the first loads the compiled loops."""
    import daskkernel as dk

    with local_cluster() if form == FORMS[-1] else nullcontext():
        yield {}
        for name, (_, _, parameters) in ESTIMATORS.items():
            model, (X, y) = getattr(dk, name)(verbose=False, **parameters), _rows(name, size)
            run = partial(_fit_and_apply, model, _converted(form, X), y)
            yield {name: np.min([run() for _ in range(5 if size == "small" else 2)], axis=0)}


def _on_the_command_line(name, size):
    X, y = _rows(name, size)
    frame, target = pd.DataFrame(X, columns=COLUMNS), []
    if name not in ("OneClassSVM", "KernelPCA"):
        frame, target = frame.assign(y=y), ["--target", "y"]
    commands = (
        ["fit", "rows.parquet", "model", "--model", ESTIMATORS[name][0], "--no-scale", *target],
        [
            "transform" if name == "KernelPCA" else "predict",
            "model",
            "rows.parquet",
            "-o",
            "out.parquet",
        ],
    )
    with tempfile.TemporaryDirectory() as folder:
        frame.to_parquet(f"{folder}/rows.parquet")
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        return [timed(run, [*COMMAND, *words])[0] for words in commands]


def _cell(times):
    return " / ".join(f"{1e3 * t:,.0f}" if t >= 0.01 else f"{1e3 * t:.2g}" for t in times)


def main():
    for size in options(__doc__).names or ("small", "large"):
        found = [isolated(_in_python, form, size) for form in FORMS]
        header(f"{size} jobs, ms", "rows", *FORMS, "command line")
        for name in ESTIMATORS:
            times = *(one[name] for one in found), _on_the_command_line(name, size)
            row(f"`{name}`", f"{len(_rows(name, size)[1]):,}", *map(_cell, times))
        print()


if __name__ == "__main__":
    main()
