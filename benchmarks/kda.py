"""Discriminant analysis and eigenpairs beside dense solvers, on 15,000 rows of each set."""

import importlib.util
from pathlib import Path

import numpy as np
import scipy.linalg
import scipy.sparse.linalg
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks.harness import header, isolated, options, row, timed
from benchmarks.workloads import fashion, from_file

ROWS, TEST_ROWS, KFDA_ROWS = 15_000, 4000, 4000
SETS = {"fashion": None, "letter": "letter", "covertype": "covertype_50k"}


def load(name, folder, rows=ROWS):
    X, y, X_test, y_test = (
        fashion() if name == "fashion" else from_file(Path(folder) / f"{SETS[name]}.npz")
    )
    classes, y = np.unique(y[:rows], return_inverse=True)
    return X[:rows].copy(), y, X_test[:TEST_ROWS].copy(), classes.searchsorted(y_test[:TEST_ROWS])


def discriminant(X, y, **parameters):
    """An estimator whose compiled code is loaded."""
    import daskkernel as dk

    dk.KernelDiscriminantAnalysis().fit(X[:3000], y[:3000]).predict(X[:10])
    return dk.KernelDiscriminantAnalysis(verbose=False, **parameters)


def ours(name, folder, rows, parameters):
    X, y, X_test, y_test = load(name, folder, rows)
    model = discriminant(X, y, **parameters)
    yield {}
    seconds = timed(model.fit, X, y)[0]
    loss = log_loss(y_test, model.predict_proba(X_test), labels=model.classes_)
    yield {"fit": seconds, "score": model.score(X_test, y_test), "loss": loss}
    yield {"alpha": model.alpha_, "gamma": model.gamma_, "products": model.n_iter_}


def dense(name, folder, dtype, alpha, gamma):
    X, y, X_test, y_test = load(name, folder)
    X = X.astype(dtype)
    indicators = np.eye(y.max() + 1, dtype=dtype)[y]

    def solve():
        K = rbf_kernel(X, gamma=gamma)
        K[np.diag_indices(len(K))] += alpha
        factor = scipy.linalg.cho_factor(K.T, overwrite_a=True, check_finite=False)
        return scipy.linalg.cho_solve(factor, indicators, check_finite=False)

    yield {}
    seconds, coef = timed(solve)
    yield {
        "fit": seconds,
        "score": np.mean((rbf_kernel(X_test, X, gamma=gamma) @ coef).argmax(axis=1) == y_test),
    }


def package_kfda(name, folder, gamma):
    import kfda.kfda
    from sklearn.neighbors import NearestCentroid

    class ArrayCentroid(NearestCentroid):
        """The package passes np.matrix, which scikit-learn no longer accepts."""

        def fit(self, X, y):
            return super().fit(np.asarray(X).real, y)

        def predict(self, X):
            return super().predict(np.asarray(X).real)

    kfda.kfda.NearestCentroid = ArrayCentroid

    X, y, X_test, y_test = load(name, folder, KFDA_ROWS)
    model = kfda.Kfda(n_components=y.max(), kernel="rbf", gamma=gamma)
    yield {}
    yield {"fit": timed(model.fit, X, y)[0], "score": model.score(X_test, y_test)}


def against_dense(folder):
    header(
        "set",
        "ours s",
        "float64 s",
        "ratio",
        "float32 s",
        "ratio",
        "accuracy",
        "dense accuracy",
        "alpha",
        "iterations",
        "log loss",
    )
    for name in SETS:
        mine = isolated(ours, name, folder, ROWS, {})
        double, single = (
            isolated(dense, name, folder, t, mine["alpha"], mine["gamma"]) for t in ("f8", "f4")
        )
        ratios = (
            double["fit"],
            double["fit"] / mine["fit"],
            single["fit"],
            single["fit"] / mine["fit"],
        )
        row(
            name,
            mine["fit"],
            *ratios,
            f"{mine['score']:.2%}",
            f"{double['score']:.2%}",
            mine["alpha"],
            mine["products"],
            mine["loss"],
        )


def against_kfda(folder):
    if importlib.util.find_spec("kfda") is None:
        return print("The kfda package is not installed.")
    header(f"{KFDA_ROWS:,} rows", "ours s", "accuracy", "kfda s", "accuracy")
    mine = isolated(ours, "letter", folder, KFDA_ROWS, {})
    theirs = isolated(package_kfda, "letter", folder, mine["gamma"])
    row("letter", mine["fit"], f"{mine['score']:.2%}", theirs["fit"], f"{theirs['score']:.2%}")


def calibrated_svc(name, folder):
    """scikit-learn's calibration of this package's SVC, which has LIBSVM's optimum."""
    from sklearn.calibration import CalibratedClassifierCV

    import daskkernel as dk

    X, y, X_test, y_test = load(name, folder)
    yield {}
    yield {
        "loss": log_loss(
            y_test, CalibratedClassifierCV(dk.SVC(), ensemble=False).fit(X, y).predict_proba(X_test)
        )
    }


def calibration(folder):
    header("set", "log loss", "calibrated SVC's")
    for name in "letter", "fashion":
        row(
            name,
            isolated(ours, name, folder, ROWS, {})["loss"],
            isolated(calibrated_svc, name, folder)["loss"],
        )


def truncated(name, folder, rank):
    """The same ridge on the top eigenvectors of the dense matrix."""
    X, y, X_test, y_test = load(name, folder, 6000)
    model = discriminant(X, y, solver="randomized", rank=rank).fit(X, y)
    K = rbf_kernel(X, gamma=model.gamma_)
    means = K.mean(axis=0)
    values, vectors = scipy.linalg.eigh(
        K - means - means[:, None] + means.mean(), subset_by_index=(len(K) - rank, len(K) - 1)
    )
    indicators = np.eye(y.max() + 1)[y]
    coef = vectors @ (vectors.T @ indicators / (values + model.alpha_)[:, None])
    scores = (rbf_kernel(X_test, X, gamma=model.gamma_) - means) @ coef + indicators.mean(axis=0)
    yield {}
    yield {"ours": model.score(X_test, y_test), "exact": np.mean(scores.argmax(axis=1) == y_test)}


def randomized(folder):
    header("6,000 rows, rank 2,000", "randomized", "exact truncation")
    for name in "fashion", "letter":
        found = isolated(truncated, name, folder, 2000)
        row(name, f"{found['ours']:.2%}", f"{found['exact']:.2%}")


def continued(name, folder):
    X, y, _, _ = load(name, folder)
    old = round(ROWS / 1.05)
    model = discriminant(X, y).partial_fit(X[:old], y[:old])
    yield {}
    yield {"more": timed(model.partial_fit, X[old:], y[old:])[0]}
    yield {"new": timed(discriminant(X, y, gamma=model.gamma_).fit, X, y)[0]}


def appending(folder):
    header("set", "partial_fit of 5% more s", "new fit s", "share")
    for name in SETS:
        found = isolated(continued, name, folder)
        row(name, found["more"], found["new"], found["more"] / found["new"])


def eigenpairs(name, folder, mine):
    import daskkernel as dk

    X = load(name, folder)[0]
    gamma = 1 / (X.shape[1] * X.var())
    dk.KernelMatrix(X[:3000], gamma=gamma).eigh(20)
    yield {}
    if mine:
        seconds, (values, vectors) = timed(lambda: dk.KernelMatrix(X, gamma=gamma).eigh(20))
    else:
        seconds, (values, vectors) = timed(
            lambda: scipy.sparse.linalg.eigsh(rbf_kernel(X, gamma=gamma), 20, tol=1e-3)
        )
    images = dk.KernelMatrix(X, gamma=gamma, dtype=np.float64) @ vectors
    yield {
        "time": seconds,
        "residual": np.linalg.norm(images - vectors * values, axis=0).max() / values.max(),
    }


def spectrum(folder):
    header("set", "eigh(20) s", "residual", "eigsh s", "residual", "ratio")
    for name in SETS:
        mine, theirs = (isolated(eigenpairs, name, folder, side) for side in (True, False))
        row(
            name,
            mine["time"],
            float(mine["residual"]),
            theirs["time"],
            float(theirs["residual"]),
            theirs["time"] / mine["time"],
        )


SUITES = {
    f.__name__: f
    for f in (against_dense, against_kfda, calibration, randomized, appending, spectrum)
}

if __name__ == "__main__":
    arguments = options(__doc__)
    for suite in arguments.names or SUITES:
        SUITES[suite](arguments.data)
        print()
