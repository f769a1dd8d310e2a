"""HSS matrices: true errors on fresh rows, storage, and growth with the number of rows."""

from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.harness import header, isolated, options, row, timed
from benchmarks.workloads import from_file

TOLERANCES = 1e-2, 1e-4, 1e-6
# (rows, count, features, gamma, tolerances)
ACCURACY = [
    ("uniform", 30_000, 1, 1e5, TOLERANCES),
    ("uniform", 30_000, 2, 2.0, TOLERANCES),
    ("uniform", 30_000, 2, 3000.0, TOLERANCES),
    ("uniform", 30_000, 8, 0.1, TOLERANCES),
    ("clumps", 30_000, 3, 3000.0, TOLERANCES),
    ("clumps", 30_000, 5, 10.0, TOLERANCES),
    ("skin", 30_000, 3, 10.0, TOLERANCES),
    ("cod_rna", 30_000, 8, 0.125, TOLERANCES[:2]),
    ("electricity", 36_000, 6, 1.0, TOLERANCES),
]
STORAGE = [
    ("uniform", 100_000, 2, 3000.0, [1e-4]),
    ("clumps", 100_000, 3, 3000.0, [1e-4]),
    ("map", 100_000, 2, 3000.0, [1e-6]),
]
GROWTH = [("uniform", count, 2, 2000.0, [1e-4]) for count in (100_000, 1_000_000)]
SUITES = {"accuracy": ACCURACY, "storage": STORAGE, "growth": GROWTH}


def make_rows(kind, count, features, folder):
    """Clumps and maps have towns of very unequal size and spread; a map adds countryside."""
    rng = np.random.default_rng(0)
    if kind == "uniform":
        return rng.random((count, features))
    if kind not in ("clumps", "map"):
        return from_file(Path(folder) / f"{kind}.npz")[0][:count]
    towns = 50 if kind == "clumps" else 300
    town = rng.choice(towns, count, p=rng.dirichlet(np.full(towns, 0.5)))
    spread = 10 ** rng.uniform(-3, -1.7, towns)[town, None]
    X = rng.random((towns, features))[town] + spread * rng.standard_normal((count, features))
    if kind == "map":
        X[: count // 10] = rng.random((count // 10, features))
    return X


def measure(kind, count, features, gamma, tolerances, folder):
    import daskkernel as dk

    X = make_rows(kind, count, features, folder)
    rng = np.random.default_rng(7)
    dk.HSSMatrix.from_kernel(dk.KernelMatrix(X[:4000], gamma=gamma))
    V = rng.standard_normal((count, 3))
    rows = rng.choice(count, 600, replace=False)
    exact = np.vstack(
        [np.exp(-gamma * cdist(X[part], X, "sqeuclidean")) @ V for part in np.split(rows, 20)]
    )
    yield {}
    for tol in tolerances:
        build, H = timed(dk.HSSMatrix.from_kernel, dk.KernelMatrix(X, gamma=gamma), tol)
        error = np.max(
            np.linalg.norm((H @ V)[rows] - exact, axis=0) / np.linalg.norm(exact, axis=0)
        )
        factor, F = timed(H.factor, 1.0)
        product, solve = (
            min(timed(f, V[:, 0])[0] for _ in range(3)) for f in (H.__matmul__, F.solve)
        )
        x = F.solve(V[:, 0])
        residual = np.linalg.norm(H @ x + x - V[:, 0]) / np.linalg.norm(V[:, 0])
        sizes = H.ranks.max(), H.nbytes / count / 1e3
        row(
            f"{kind}, {count:,} x {features}",
            f"{gamma:g}",
            tol,
            H.error,
            float(error),
            float(residual),
            *sizes,
            build,
            factor,
            1e3 * product,
            1e3 * solve,
        )
        del H, F


def main():
    arguments = options(__doc__)
    header(
        "rows",
        "gamma",
        "tol",
        "H.error",
        "fresh error",
        "solve residual",
        "top rank",
        "kB a row",
        "build s",
        "factor s",
        "product ms",
        "solve ms",
    )
    for name in arguments.names or SUITES:
        for case in SUITES[name]:
            if arguments.data or case[0] in ("uniform", "clumps", "map"):
                isolated(measure, *case, arguments.data)


if __name__ == "__main__":
    main()
