"""SVM fits and predictions beside scikit-learn-intelex and scikit-learn."""

import importlib
import importlib.util
import statistics

import numpy as np
import scipy.sparse as sp

from benchmarks.harness import (
    header,
    isolated,
    options,
    peak_bytes,
    row,
    timed,
    typical,
)
from benchmarks.workloads import shapes, workloads

OURS = "daskkernel"
PEERS = {"intelex": "sklearnex.svm", "scikit-learn": "sklearn.svm"}
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
}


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
    if contender == OURS and not sp.issparse(X):
        yield {"operations": 2 * X_test.size * len(model.support_)}
    yield {"shape": "{:,} x {:,}".format(*X.shape)}


def gemm_peak():
    """Of float32 operations in a second."""
    A = np.random.default_rng(0).standard_normal((4000, 4000), np.float32)
    yield {}
    yield {"peak": 2 * 4000**3 / min(timed(np.matmul, A, A + 1)[0] for _ in range(5))}


def _against_peers(name, ours, arguments):
    """Each peer's results, or None where it was stopped; and the time that the faster one took."""
    fastest, results = max(5.0, arguments.patience * ours["fit"]), {}
    for peer, module in PEERS.items():
        if importlib.util.find_spec(module.partition(".")[0]):
            results[peer] = isolated(measure, peer, name, arguments.data, patience=fastest)
            fastest = min(fastest, (results[peer] or {}).get("fit", fastest))
    return {peer: result for peer, result in results.items() if result}, fastest


def _cells(ours, peers, fastest, gemm):
    memory, score = round(ours["peak"] / 1e6), f"{ours['score']:.4f}"
    if not peers:
        return f"> {fastest:.3g}", f"> {fastest / ours['fit']:.0f}x", "", memory, score, ""
    name, peer = min(peers.items(), key=lambda item: item[1]["fit"])
    predict = min(result["predict"] for result in peers.values()) / ours["predict"]
    share = ours.get("operations", 0) / ours["predict"] / gemm
    return (
        f"{peer['fit']:.3g}" + " (s)" * (name == "scikit-learn"),
        f"{peer['fit'] / ours['fit']:.1f}x",
        f"{predict:.1f}x" + f" ({share:.0%})" * bool(predict < 3 and share),
        f"{memory} / {round(peer['peak'] / 1e6)}",
        f"{score} / {peer['score']:.4f}",
        f"{abs(ours['objective'] / peer['objective'] - 1):.0e}" if "objective" in ours else "",
    )


def main():
    arguments = options(
        __doc__,
        patience=(100.0, "stop a peer that has taken this many times our time"),
        group=("usual", "or 'shapes', which are also fitted with our AVX2 code"),
    )
    folder, narrow = arguments.data, arguments.group == "shapes"
    names = [name for name in workloads(folder) if (name in shapes(folder)) == narrow]
    gemm, ratios = isolated(gemm_peak)["peak"], []
    titles = "ours s", "peer s", "fit", "predict", "peak MB", "score", "objectives differ by"
    header("shape" if narrow else "workload", "size", *titles, *["fit, AVX2"] * narrow)
    for name in arguments.names or names:
        ours = isolated(measure, OURS, name, folder)
        others = [isolated(measure, OURS, name, folder, settings=AVX2)] if narrow else []
        peers, fastest = _against_peers(name, ours, arguments)
        ratios.append([fastest / one["fit"] for one in (ours, *others)])
        cells = *_cells(ours, peers, fastest, gemm), *(f"{r:.1f}x" for r in ratios[-1][1:])
        row(name, ours["shape"], ours["fit"], *cells)
    print()
    for code, column in zip(
        ("Fits", "With our AVX2 code"), zip(*ratios, strict=True), strict=False
    ):
        mean = statistics.geometric_mean(column)
        print(f"{code}: at least {min(column):.1f}x on each, and {mean:.1f}x in geometric mean.")
    print(f"Float32 matrix multiplication reached {gemm / 1e9:.0f} GFLOP/s.")


if __name__ == "__main__":
    main()
