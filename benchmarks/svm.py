"""SVM fits and predictions beside scikit-learn-intelex and scikit-learn."""

import importlib
import importlib.util
import statistics

import numpy as np
import scipy.sparse as sp

from benchmarks.harness import chosen_workloads, header, isolated, options, peak_bytes, row, timed
from benchmarks.workloads import workloads

OURS = "daskkernel"
PEERS = {"intelex": "sklearnex.svm", "scikit-learn": "sklearn.svm"}


def dual_objective(model, parameters, X, y):
    """Of a binary RBF classifier, in float64, from its coefficients alone."""
    import daskkernel as dk

    coef = model.dual_coef_
    coef = (coef.toarray() if sp.issparse(coef) else coef)[0].astype(np.float64)
    variance = X.multiply(X).mean() - X.mean() ** 2 if sp.issparse(X) else X.var()
    gamma = parameters.get("gamma", 1 / (X.shape[1] * variance))
    kernel = dk.KernelMatrix(X[model.support_], gamma=gamma, dtype=np.float64)
    return np.abs(coef).sum() - coef @ (kernel @ coef) / 2


def measure(contender, name, folder):
    workload = workloads(folder)[name]
    X, y, X_test, y_test = workload.load()
    given, queries = X, X_test
    if contender == "intelex":
        given = X.astype(np.float32)
        queries = X_test.astype(np.float32)
    estimator = getattr(importlib.import_module(PEERS.get(contender, OURS)), workload.estimator)
    model = estimator(cache_size=8000, **workload.parameters)
    if contender == OURS:  # loads or compiles the loops, as the peers' imports load theirs
        model.fit(given, y).predict(queries)
    else:
        model.fit(given[:: len(y) // 500], y[:: len(y) // 500]).predict(queries[:100])
    yield {}
    yield {"fit": timed(model.fit, given, y)[0], "peak": peak_bytes()}
    seconds = timed(model.predict, queries)[0]
    yield {"predict": seconds, "score": model.score(queries, y_test)}
    if len(getattr(model, "classes_", ())) == 2 and model.kernel == "rbf":
        yield {"objective": dual_objective(model, workload.parameters, X, y)}


def main():
    arguments = options(
        __doc__,
        patience=(40.0, "stop a peer that has taken this many times our time"),
        second=(1e6, "also stop the second peer after this many seconds"),
    )
    peers = [p for p, module in PEERS.items() if importlib.util.find_spec(module.partition(".")[0])]
    header(
        "workload",
        "contender",
        "fit s",
        "peak MB",
        "predict s",
        "score",
        "dual objective",
        "fit ratio",
    )
    ratios = []
    for name in chosen_workloads(arguments):
        ours = isolated(measure, OURS, name, arguments.data)
        fastest = max(5.0, arguments.patience * ours["fit"])
        for contender in OURS, *peers:
            patience = min(fastest, arguments.second) if contender in peers[1:] else fastest
            result = (
                ours
                if contender == OURS
                else isolated(measure, contender, name, arguments.data, patience=patience)
            )
            if result is None:
                row(
                    name,
                    contender,
                    f"> {patience:.3g}",
                    "",
                    "",
                    "",
                    "",
                    f"> {patience / ours['fit']:.1f}",
                )
                continue
            objective = f"{result['objective']:.7g}" if "objective" in result else ""
            figures = (
                result["fit"],
                round(result["peak"] / 1e6),
                result["predict"],
                f"{result['score']:.4f}",
            )
            row(name, contender, *figures, objective, f"{result['fit'] / ours['fit']:.1f}")
            if contender != OURS:
                fastest = min(fastest, result["fit"])
        ratios.append(fastest / ours["fit"])
    least, mean = min(ratios), statistics.geometric_mean(ratios)
    print(
        f"\nAgainst the faster peer: at least {least:.1f}x on each, {mean:.1f}x in geometric mean."
    )


if __name__ == "__main__":
    main()
