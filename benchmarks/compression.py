"""Each compression with and without the finish, and the finish alone."""

from benchmarks.harness import header, isolated, options, peak_bytes, row, timed
from benchmarks.workloads import workloads

NAMES = "patches-200k", "wave-200k", "skin", "electricity", "covertype"
EXACT = [(name, True) for name in ("auto", "none", "nystrom", "fourier", "hss")]
APPROXIMATE = [(name, False) for name in ("nystrom", "fourier", "hss")]


def measure(name, compression, polish, folder):
    import daskkernel as dk

    workload = workloads(folder)[name]
    X, y, X_test, y_test = workload.load()
    model = dk.SVC(**workload.parameters, compression=compression, polish=polish, verbose=False)
    model.fit(X[:: len(y) // 1500], y[:: len(y) // 1500])
    yield {}
    seconds = timed(model.fit, X, y)[0]
    yield {"fit": seconds, "peak": peak_bytes(), "score": model.score(X_test, y_test)}
    if seconds < 1.5:  # the first fit of this size may have loaded more compiled code
        yield {"fit": min(timed(model.fit, X, y)[0] for _ in range(2))}


def main():
    arguments = options(__doc__, patience=(20.0, "seconds after which a fit is stopped"))
    names = arguments.names or [name for name in NAMES if name in workloads(arguments.data)]
    header("compression", "polish", *names)
    for compression, polish in EXACT + APPROXIMATE:
        results = [
            isolated(
                measure, name, compression, polish, arguments.data, patience=arguments.patience
            )
            for name in names
        ]
        cells = [
            f"{r['fit']:.2f} s, {r['peak'] / 1e9:.1f} GB, {r['score']:.2%}"
            if r
            else f"> {arguments.patience:g} s"
            for r in results
        ]
        row(compression, polish, *cells)


if __name__ == "__main__":
    main()
