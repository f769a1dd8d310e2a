"""SVM fits and predictions beside scikit-learn-intelex and scikit-learn."""

import importlib
import importlib.util
import statistics
from itertools import combinations

import numpy as np
import scipy.sparse as sp

from benchmarks.harness import (
    chosen_workloads,
    header,
    isolated,
    options,
    peak_bytes,
    row,
    timed,
    typical,
)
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
    yield {"fit": (seconds := timed(model.fit, given, y)[0]), "peak": peak_bytes()}
    yield {"fit": typical(model.fit, given, y, first=seconds)}
    yield {"predict": typical(model.predict, queries), "score": model.score(queries, y_test)}
    if len(getattr(model, "classes_", ())) == 2 and model.kernel == "rbf":
        yield {"objective": dual_objective(model, workload.parameters, X, y)}
    if contender == OURS:
        yield least_times(model, X, y, X_test)


def least_times(model, X, y, X_test):
    """Of the entries that no fit or prediction can avoid, at the tile's rate on these rows.

    Checking an optimum takes each problem's rows times its support vectors.
    """
    from daskkernel.io.job import Job
    from daskkernel.matrix.plan import Plan
    from daskkernel.native.threads import parallel_map, shares

    with Job.start().running() as job:
        operator = Plan.of(job.ingest(X)[0], model._kernel).operator(job.budget, 1e-4)
        tile, points = operator.tile, operator.points.fetch()
        rows, columns = min(len(y), 8192), points.take(slice(0, 2048))
        product = tile._tiled_product  # every entry, with no grid or linear shortcut
        parts = shares(rows, 1e9)

        def multiply():
            parallel_map(
                lambda part: product(points.take(part), columns, np.ones((2048, 1))), parts
            )

        rate = rows * 2048 / min(timed(multiply)[0] for _ in range(10))
    sizes, supports = len(y), np.diff(model._coef.indptr).astype(float)
    if len(supports) > 1:
        counts = np.unique_counts(y).counts
        sizes = np.array([first + second for first, second in combinations(counts, 2)])
    return {
        "rate": rate,
        "least fit": np.sum(sizes * supports) / rate,
        "least predict": X_test.shape[0] * len(model.support_) / rate,
    }


def _against_peers(name, ours, arguments):
    """Each peer's results, or None where it was stopped; and the time that the faster one took."""
    fastest, results = max(5.0, arguments.patience * ours["fit"]), {}
    for peer, module in PEERS.items():
        if importlib.util.find_spec(module.partition(".")[0]):
            results[peer] = isolated(measure, peer, name, arguments.data, patience=fastest)
            fastest = min(fastest, (results[peer] or {}).get("fit", fastest))
    return {peer: result for peer, result in results.items() if result}, fastest


def _cells(ours, peers, fastest):
    limit = (
        ours["rate"] / 1e9,
        *(f"{ours[f'least {job}'] / ours[job]:.0%}" for job in ("fit", "predict")),
    )
    peak, score = round(ours["peak"] / 1e6), f"{ours['score']:.4f}"
    if not peers:
        ratio = f"> {fastest / ours['fit']:.0f}x"
        return ours["fit"], f"> {fastest:.3g}", ratio, "", peak, score, "", *limit
    name, peer = min(peers.items(), key=lambda item: item[1]["fit"])
    predict = min(result["predict"] for result in peers.values())
    return (
        ours["fit"],
        f"{peer['fit']:.3g}" + " (s)" * (name == "scikit-learn"),
        f"{peer['fit'] / ours['fit']:.1f}x",
        f"{predict / ours['predict']:.1f}x",
        f"{peak} / {round(peer['peak'] / 1e6)}",
        f"{score} / {peer['score']:.4f}",
        f"{abs(ours['objective'] / peer['objective'] - 1):.0e}" if "objective" in ours else "",
        *limit,
    )


def main():
    arguments = options(
        __doc__, patience=(40.0, "stop a peer that has taken this many times our time")
    )
    header(
        *("workload", "ours s", "peer s", "fit", "predict", "peak MB, ours / peer"),
        *("score, ours / peer", "objectives differ by", "tile rate", "fit share", "predict share"),
    )
    ratios = []
    for name in chosen_workloads(arguments):
        ours = isolated(measure, OURS, name, arguments.data)
        peers, fastest = _against_peers(name, ours, arguments)
        row(name, *_cells(ours, peers, fastest))
        ratios.append(fastest / ours["fit"])
    least, mean = min(ratios), statistics.geometric_mean(ratios)
    print(
        f"\nAgainst the faster peer: at least {least:.1f}x on each, {mean:.1f}x in geometric mean."
    )


if __name__ == "__main__":
    main()
