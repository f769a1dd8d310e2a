"""The discriminant, kernel ridge regression and kernel PCA, beside dense solves and HSS by hand."""

import importlib

import numpy as np
import scipy.linalg

from benchmarks.harness import header, isolated, options, peak_bytes, row, timed
from benchmarks.workloads import long_fits, patches, workloads

ROWS = 15_000


def _first_rows(name, folder):
    X, y, X_test, _ = workloads(folder)[name].load()
    return X[:ROWS], y[:ROWS].astype(float), X_test[:2000]


def _fit(module, estimator, parameters, name, folder):
    X, y, X_test = _first_rows(name, folder)
    model = getattr(importlib.import_module(module), estimator)(kernel="rbf", **parameters)
    model.fit(X[:2000], y[:2000])
    yield {}
    yield {"fit": timed(model.fit, X, y)[0]}
    yield {"found": model.predict(X_test) if estimator == "KernelRidge" else model.eigenvectors_}


def ridge(folder):
    header("`KernelRidge`", "ours s", "scikit-learn s", "ratio", "predictions differ by")
    for name in "diamonds", "electricity", "fashion":
        modules = "daskkernel", "sklearn.kernel_ridge"
        ours, peer = (isolated(_fit, m, "KernelRidge", {}, name, folder) for m in modules)
        error = np.linalg.norm(ours["found"] - peer["found"]) / np.linalg.norm(peer["found"])
        row(name, ours["fit"], peer["fit"], peer["fit"] / ours["fit"], error)


def pca(folder):
    header("`KernelPCA(20)`", "ours s", "scikit-learn's fastest s", "ratio", "angle")
    for name in "diamonds", "electricity", "fashion":
        given = {"n_components": 20}
        ours = isolated(_fit, "daskkernel", "KernelPCA", given, name, folder)
        exact, rough = (
            isolated(_fit, "sklearn.decomposition", "KernelPCA", given | solver, name, folder)
            for solver in ({"eigen_solver": "arpack"}, {"eigen_solver": "randomized"})
        )
        peer = min(exact["fit"], rough["fit"])
        angle = scipy.linalg.subspace_angles(ours["found"], exact["found"]).max()
        row(name, ours["fit"], peer, peer / ours["fit"], angle)


def _on_patches(rows, by_hand):
    import daskkernel as dk

    X, y, _, _ = patches(rows)
    model = dk.KernelDiscriminantAnalysis(gamma=2000.0, verbose=False)

    def solve(X, y):
        dk.HSSMatrix.from_kernel(dk.KernelMatrix(X, gamma=2000.0)).factor(1.0).solve(1.0 * y)

    job = solve if by_hand else model.fit
    job(X[:20_000], y[:20_000])
    yield {}
    yield {"fit": timed(job, X, y)[0], "peak": peak_bytes() / 1e9}


def maps(folder):
    header("patches", "seconds", "peak GB")
    for title, *job in (
        ("HSS by hand, 100,000 rows", 100_000, True),
        ("discriminant, 100,000 rows", 100_000, False),
        ("discriminant, 1,000,000 rows", 1_000_000, False),
    ):
        row(title, *isolated(_on_patches, *job).values())


def _large(name, folder):
    import daskkernel as dk

    X, y, X_test, y_test = long_fits(folder)[name].load()
    model = dk.KernelPCA(20, kernel="rbf", memory_limit="2GB")
    if name.startswith("fashion"):
        model = dk.KernelDiscriminantAnalysis(memory_limit="4GB")
    yield {}
    seconds, given = timed(model.set_params(verbose=False).fit, X, y)[0], X.nbytes + X_test.nbytes
    yield {"fit": seconds, "products": model.n_iter_, "peak": (peak_bytes() - given) / 1e9}
    yield {"score": f"{model.score(X_test, y_test):.2%}" if hasattr(model, "score") else ""}


def large(folder):
    header("all the rows", "seconds", "products", "peak GB beyond the input", "accuracy")
    for name in "fashion-discriminant", "covertype-full":
        row(name, *isolated(_large, name, folder).values())


if __name__ == "__main__":
    given, suites = options(__doc__), {f.__name__: f for f in (maps, ridge, pca, large)}
    for suite in given.names or suites:
        suites[suite](given.data)
        print()
