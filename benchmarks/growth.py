"""Exact fits of 100,000 and 1,000,000 rows, checked on sampled rows against the true kernel."""

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.harness import header, isolated, options, peak_bytes, row, timed
from benchmarks.workloads import patches, wave

SETS = {"wave": (wave, 0.5), "patches": (patches, 2000.0)}


def sampled_violation(model, X, y, count=400):
    """LIBSVM's measure in float64, on the free rows and others drawn at random, for C = 1."""
    rng, coef = np.random.default_rng(0), np.zeros(len(y))
    coef[model.support_] = model.dual_coef_[0]
    free = np.flatnonzero((coef != 0) & (np.abs(coef) < 1))
    rows = np.r_[rng.permutation(free)[: count // 2], rng.choice(len(y), count // 2)]
    kernels = (
        np.exp(-model.gamma_ * cdist(X[[i]], model.support_vectors_, "sqeuclidean")) for i in rows
    )
    signs = 2.0 * y[rows] - 1
    residual = signs - np.concatenate([kernel @ model.dual_coef_[0] for kernel in kernels])
    return float(
        residual[coef[rows] < np.maximum(signs, 0)].max()
        - residual[coef[rows] > np.minimum(signs, 0)].min()
    )


def measure(name, rows):
    import daskkernel as dk

    make, gamma = SETS[name]
    X, y, _, _ = make(rows)
    model = dk.SVC(gamma=gamma).fit(X, y)
    yield {}
    seconds = min(timed(model.fit, X, y)[0] for _ in range(2))
    yield {"fit": seconds, "peak": peak_bytes(), "violation": sampled_violation(model, X, y)}


def main():
    header("set", "100,000 rows s", "1,000,000 rows s", "ratio", "peak MB", "sampled KKT violation")
    for name in options(__doc__).names or SETS:
        small, large = (isolated(measure, name, rows) for rows in (100_000, 1_000_000))
        row(
            name,
            small["fit"],
            large["fit"],
            large["fit"] / small["fit"],
            round(large["peak"] / 1e6),
            large["violation"],
        )


if __name__ == "__main__":
    main()
