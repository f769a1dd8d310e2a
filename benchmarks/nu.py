"""The one-class and nu machines, beside their peers and beside the SVM with the same solution."""

import importlib
import importlib.util
import statistics

import numpy as np
import scipy.sparse as sp

from benchmarks.harness import header, isolated, options, row, timed, typical
from benchmarks.workloads import workloads

ONE_CLASS = "cod-rna", "covertype", "shuttle"
NU = "cod-rna", "ijcnn1", "a9a", "diamonds"


def _gamma(X):
    variance = X.multiply(X).mean() - X.mean() ** 2 if sp.issparse(X) else X.var()
    return 1 / (X.shape[1] * variance)


def fit(module, estimator, name, folder, parameters):
    X, y, X_test, _ = workloads(folder)[name].load()
    parameters = {"gamma": _gamma(X)} | parameters
    parameters |= {"cache_size": 4000} if module.startswith("sklearn") else {}
    if module.startswith("sklearnex"):
        X, X_test = X.astype(np.float32), X_test.astype(np.float32)
    model = getattr(importlib.import_module(module), estimator)(**parameters)
    if module == "daskkernel":
        model.fit(X, y)
    yield {}
    seconds = timed(model.fit, X, y)[0]
    yield {"fit": typical(model.fit, X, y, first=seconds)}
    yield {"predicted": model.predict(X_test[:5000])}
    if module == "daskkernel":
        yield {"share": np.abs(model.dual_coef_).sum() / len(y)}


def one_class(folder):
    peers = [peer for peer in ("sklearn.svm", "thundersvm") if importlib.util.find_spec(peer)]
    header("`OneClassSVM(nu=0.1)`", "ours s", *(f"{peer} s (agreement)" for peer in peers))
    for name in ONE_CLASS:
        job = "OneClassSVM", name, folder, {"nu": 0.1}
        ours, *others = (isolated(fit, module, *job) for module in ("daskkernel", *peers))
        cells = (
            f"{o['fit']:.3g} ({np.mean(o['predicted'] == ours['predicted']):.2%})" for o in others
        )
        row(name, ours["fit"], *cells)


def nu_machines(folder):
    header("the same solution", "nu", "with C s", "with nu s", "intelex s", "ratio")
    ratios = []
    for name in NU:
        workload = workloads(folder)[name]
        plain = isolated(fit, "daskkernel", workload.estimator, name, folder, workload.parameters)
        parameters = dict(workload.parameters, nu=plain["share"] / workload.parameters["C"])
        del parameters["C" if workload.estimator == "SVC" else "epsilon"]
        job = f"Nu{workload.estimator}", name, folder, parameters
        ours, peer = (isolated(fit, m, *job)["fit"] for m in ("daskkernel", "sklearnex.svm"))
        row(name, parameters["nu"], plain["fit"], ours, peer, peer / ours)
        ratios.append(peer / ours)
    print(f"\n{statistics.geometric_mean(ratios):.1f}x in geometric mean.")


if __name__ == "__main__":
    given = options(__doc__)
    for suite in given.names or ("one_class", "nu_machines"):
        {"one_class": one_class, "nu_machines": nu_machines}[suite](given.data)
        print()
