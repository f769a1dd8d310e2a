"""The problems that SVM solvers are known to be slow on, each beside its peers."""

import importlib.util
import warnings

import numpy as np
import scipy.sparse as sp

from benchmarks.harness import header, isolated, options, peak_bytes, row, timed, typical
from benchmarks.workloads import corners


def squared_hinge(weights, intercepts, X, y, C):
    """``LinearSVC``'s objective, summed over the classes."""
    classes = np.unique(y)
    signs = np.where(y[:, None] == classes[-len(intercepts) :], 1, -1)
    loss = np.maximum(0, 1 - signs * (X @ weights.T + intercepts)) ** 2
    return float((np.sum(weights**2) + intercepts @ intercepts) / 2 + C * loss.sum())


def _estimator(model, X, y):
    return lambda: (model.fit(X, y).coef_, model.intercept_)


def _ours(X, y, C):
    import daskkernel as dk

    return _estimator(dk.LinearSVC(C=C, verbose=False), X, y)


def _scikit_learn(X, y, C):
    from sklearn.svm import LinearSVC

    return _estimator(LinearSVC(C=C), X, y)


def _liblinear(X, y, C):
    """Newton's method for tall rows, and else coordinate descent. Converting is not timed."""
    from liblinear.liblinearutil import problem, train

    solver = "-s 2 -e 1e-4" if X.shape[0] > X.shape[1] else "-s 1"
    rows = problem(y.astype(float), sp.csr_matrix(X))

    def fit():
        model = train(rows, f"{solver} -c {C} -B 1 -m 2 -q")
        order = np.argsort(model.get_labels())
        found = [model.get_decfun(int(k)) for k in (order if len(order) > 2 else order[1:])]
        return np.array([w for w, _ in found]), np.array([b for _, b in found])

    return fit


LINEAR = {"daskkernel": _ours, "sklearn": _scikit_learn, "liblinear": _liblinear}


def linear_fit(contender, name, folder):
    warnings.simplefilter("ignore")
    workload = corners(folder)[name]
    (X, y, _, _), C = workload.load(), workload.parameters.get("C", 1)
    fit = LINEAR[contender](X, y, C)
    if contender == "daskkernel":
        fit()
    yield {}
    seconds, found = timed(fit)
    yield {"fit": typical(fit, first=seconds), "objective": squared_hinge(*found, X, y, C)}


def kernel_fit(module, name, folder):
    workload = corners(folder)[name]
    X, y, X_test, y_test = workload.load()
    ours = module == "daskkernel"
    given = {k: v for k, v in workload.parameters.items() if ours or k != "memory_limit"}
    given |= {"verbose": False} if ours else {"cache_size": 2000}
    model = getattr(importlib.import_module(module), workload.estimator)(**given)
    if ours:  # loads or compiles the loops
        model.fit(X[: max(3000, len(y) // 8)], y[: max(3000, len(y) // 8)]).predict(X_test[:500])
    yield {}
    seconds = timed(model.fit, X, y)[0]
    predict, score = timed(model.score, X_test, y_test)
    yield {"fit": typical(model.fit, X, y, first=seconds), "predict": predict, "score": score}
    yield {"peak": peak_bytes(), "report": getattr(model, "report_", None)}


def main():
    arguments = options(__doc__, patience=(6.0, "stop a peer after this many times our time"))
    folder, names = arguments.data, arguments.names or list(corners(arguments.data))
    header(
        *("corner", "fit s", "predict s", "peak MB", "stopped", "duality gap", "score"),
        "scikit-learn, fit and predict s",
    )
    for name in names:
        ours = isolated(kernel_fit, "daskkernel", name, folder)
        patience, report = arguments.patience * (ours["fit"] + ours["predict"]), ours["report"]
        peer = ""
        if name.startswith("classes"):
            found = isolated(kernel_fit, "sklearn.svm", name, folder, patience=patience)
            peer = found["fit"] + found["predict"] if found else f"> {patience:.3g}"
        figures = round(ours["peak"] / 1e6), report.stop_reason, f"{report.duality_gap:.0e}"
        row(name, ours["fit"], ours["predict"], *figures, ours["score"], peer)
    print()
    contenders = [name for name in LINEAR if importlib.util.find_spec(name)]
    header("`LinearSVC`", *(f"{name} s (excess of its objective)" for name in contenders))
    for name in (name for name in names if name.startswith("linear")):
        found = [isolated(linear_fit, contender, name, folder) for contender in contenders]
        best = min(one["objective"] for one in found)
        row(name, *(f"{one['fit']:.3g} ({one['objective'] / best - 1:.0e})" for one in found))


if __name__ == "__main__":
    main()
