"""Random problems, each checked against the KKT conditions and the decisions in float64.

``python -m tests.differential MINUTES ROWS`` runs them for that long, with up to that many rows.
"""

import sys
import time
import warnings
from itertools import combinations, count

import dask.array as da
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

import daskkernel as dk
from tests.support import dense_kernel

FORMS = {
    "array": np.asarray,
    "fortran": np.asfortranarray,
    "csr": sp.csr_matrix,
    "frame": pd.DataFrame,
    "dask": lambda X: da.from_array(X, chunks=(1 + len(X) // 3, -1)),
}


def draw_rows(rng, size):
    features = rng.choice([1, 2, 3, 4, 8, 30, 100])
    X = rng.choice([rng.standard_normal, rng.random, rng.standard_exponential])((size, features))
    if rng.random() < 0.3:
        X *= rng.random(X.shape) < max(0.15, 2 / features)
    if rng.random() < 0.35:
        X = X[rng.integers(0, rng.choice([4, 30, 1 + size // 3]), size)]
    signal = (X - X.mean(axis=0)) @ rng.standard_normal(features)
    signal = signal / (signal.std() or 1) + rng.choice([0.05, 0.5, 2.0]) * rng.standard_normal(size)
    if rng.random() < 0.3:
        X = X * 10.0 ** rng.uniform(-2, 2, features)
    return X, signal


def draw(seed, most_rows):
    """The estimator, its rows, targets and weights, and the form that the rows are given in."""
    rng = np.random.default_rng(seed)
    size = int(np.exp(rng.uniform(np.log(max(40, most_rows / 100)), np.log(most_rows))))
    X, signal = draw_rows(rng, size)
    kernel = str(rng.choice(["rbf", "rbf", "rbf", "laplacian", "linear", "poly", "sigmoid"]))
    stationary, standardize = kernel in ("rbf", "laplacian"), rng.random() < 0.25
    spread = X.shape[1] if standardize else X.var(axis=0).sum() or 1
    if stationary and rng.random() < 0.3:
        X = X + rng.choice([1e2, 1e5, 1.7e9]) * (rng.random(X.shape[1]) < 0.5)
    elif rng.random() < 0.3:
        X = X.astype(np.float32)
    options = {
        "kernel": kernel,
        "C": 10 ** rng.uniform(-1.5, 2.5 if stationary else 1),
        "gamma": 10 ** rng.uniform(-1.5, 1.5 if stationary else 0)
        / spread ** (0.5 if kernel == "laplacian" else 1),
        "coef0": rng.choice([0.0, 1.0]),
        "degree": int(rng.integers(2, 4)),
        "tol": rng.choice([1e-3, 1e-3, 1e-4]),
        "standardize": standardize,
    }
    weights = [None, None, rng.integers(0, 4, size) * 1.1, rng.lognormal(0, 1.5, size)]
    if rng.random() < 0.25:
        model, y = dk.SVR(epsilon=rng.choice([0, 0.1, 0.5]), **options), signal
    else:
        cuts = np.quantile(signal, np.sort(rng.uniform(0.1, 0.97, rng.choice([1, 1, 1, 2, 5]))))
        y = np.unique(np.digitize(signal, cuts), return_inverse=True)[1]
        model = dk.SVC(
            class_weight=[None, "balanced", {0: 2.1}][rng.integers(3)],
            decision_function_shape="ovo",
            **options,
        )
    return model, X, y, weights[rng.integers(4)], rng.choice(list(FORMS))


def pairs_of(model, y):
    """Each problem's rows, targets, and coefficients on the support vectors."""
    dual = model.dual_coef_.toarray() if sp.issparse(model.dual_coef_) else model.dual_coef_
    if isinstance(model, dk.SVR):
        return [(np.arange(len(y)), y, dual[0])]
    if len(model.classes_) == 2:
        return [(np.arange(len(y)), 2.0 * y - 1, dual[0])]
    found, own = [], y[model.support_]
    for i, j in combinations(model.classes_, 2):
        rows = np.flatnonzero((y == i) | (y == j))
        found.append(
            (rows, 2.0 * (y[rows] == i) - 1, (own == i) * dual[j - 1] + (own == j) * dual[i])
        )
    return found


def check(seed, most_rows, seconds):
    """Whether the fit converged. If it says so, it is held to that."""
    model, X, y, weights, form = draw(seed, most_rows)
    given = FORMS[form](X)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.set_params(max_time=seconds).fit(given, y, weights)
    if not model.report_.converged:
        return False
    weights = np.ones(len(y)) if weights is None else weights
    Z = X.astype(np.float64)
    if model.standardize and model.kernel != "linear":
        Z = Z - model.mean_
    Z = Z / model.scale_ if model.standardize else Z
    problems = pairs_of(model, y)
    dual = np.column_stack([coef for _, _, coef in problems])
    kernel = model.kernel, model.gamma, model.degree, model.coef0
    parts = np.array_split(Z, 1 + len(Z) // 500)
    fitted = np.vstack([dense_kernel(part, Z[model.support_], *kernel) @ dual for part in parts])

    regression = isinstance(model, dk.SVR)
    costs = model.C * weights * (1 if regression else model.class_weight_[y])
    epsilon = model.epsilon if regression else 0
    for k, (rows, targets, own) in enumerate(problems):
        coef = np.zeros(len(y))
        coef[model.support_] = own
        coef, residual = coef[rows], targets - fitted[rows, k]
        high = costs[rows] * (regression | (targets > 0))
        low = -costs[rows] * (regression | (targets < 0))
        assert np.all((low * (1 + 1e-12) <= coef) & (coef <= high * (1 + 1e-12))), "bounds"
        assert abs(coef.sum()) <= 1e-9 * max(1, np.abs(coef).sum()), "sum"
        rising = (residual - np.where(coef >= 0, epsilon, -epsilon))[coef < high * (1 - 1e-12)]
        falling = (residual + np.where(coef <= 0, epsilon, -epsilon))[coef > low * (1 - 1e-12)]
        gap = rising.max(initial=-np.inf) - falling.min(initial=np.inf)
        assert gap <= model.tol, f"a gap of {gap:.2e}"

    found = np.asarray((model.predict if regression else model.decision_function)(given))
    error = np.abs(found.reshape(fitted.shape) - fitted - model.intercept_).max()
    # A long expansion of few features may be replaced by a short one within tol.
    assert error <= model.tol * (1 if len(model.support_) >= 8000 else 0.5), f"{error:.2e} off"
    if not regression and len(problems) == 1:
        clear = np.abs(found) > model.tol
        assert np.array_equal(np.asarray(model.predict(given))[clear], found[clear] > 0), "labels"
    return True


if __name__ == "__main__":
    deadline, outcomes = time.monotonic() + 60 * float(sys.argv[1]), []
    for seed in count(1000):
        try:
            outcomes.append("converged" if check(seed, int(sys.argv[2]), 3) else "stopped")
        except Exception as error:
            outcomes.append("FAILED")
            print(f"seed {seed}: {error!r}", flush=True)
        if time.monotonic() > deadline:
            break
    print({outcome: outcomes.count(outcome) for outcome in set(outcomes)})
