"""What probabilities, searches, approximate models and small jobs cost."""

import subprocess
import sys
import tempfile
import timeit
from functools import partial
from itertools import product

import numpy as np
from sklearn.metrics import log_loss

from benchmarks.harness import header, isolated, options, row, timed
from benchmarks.workloads import workloads


def _load(name, folder, rows=None):
    workload = workloads(folder)[name]
    X, y, X_test, y_test = workload.load()
    return X[:rows], y[:rows], X_test, y_test, workload.parameters


def _imbalanced(rate, classes):
    """The last class has that share. Each but the first is shifted in a column of its own."""
    rng = np.random.default_rng(0)
    y = rng.choice(classes, 24_000, p=[*[(1 - rate) / (classes - 1)] * (classes - 1), rate])
    X = rng.standard_normal((len(y), 4)) + 1.5 * np.eye(5, 4, -1)[y]
    return X[:4000], y[:4000], X[4000:], y[4000:], {}


def _probabilities(name, load, changes):
    from sklearn.calibration import CalibratedClassifierCV

    import daskkernel as dk

    X, y, X_test, y_test, parameters = load()
    parameters = parameters | changes
    model = dk.SVC(probability=True, **parameters).fit(X, y)
    yield {}
    plain, calibrated = timed(dk.SVC(**parameters).fit, X, y)[0], timed(model.fit, X, y)[0]
    peer = CalibratedClassifierCV(dk.SVC(**parameters), ensemble=False).fit(X, y)
    ours, theirs = (
        log_loss(y_test, m.predict_proba(X_test), labels=m.classes_) for m in (model, peer)
    )
    row(name, calibrated / plain, ours, theirs, ours / theirs)


def probabilities(folder):
    header("probabilities", "cost in plain fits", "log loss", "CalibratedClassifierCV's", "ratio")
    for name in "a9a", "cod-rna", "ijcnn1", "letter", "shuttle":
        isolated(_probabilities, name, partial(_load, name, folder), {})
    isolated(_probabilities, "w8a, C=0.1", partial(_load, "w8a", folder), {"C": 0.1})
    balanced = {"C": 1, "gamma": "scale", "class_weight": "balanced"}
    isolated(_probabilities, "w8a, balanced", partial(_load, "w8a", folder), balanced)
    for classes, rate, weight in product((2, 5), (0.01,), (None, "balanced")):
        name = f"{classes} classes, {rate:.0%}, {weight or 'unweighted'}"
        load = partial(_imbalanced, rate, classes)
        isolated(_probabilities, name, load, {"class_weight": weight})


def _search(name, folder, ours):
    from sklearn.model_selection import GridSearchCV

    import daskkernel as dk

    X, y, _, _, _ = _load(name, folder, 8000 if name == "fashion" else 15_000)
    kind = dk.KernelSearchCV if ours else GridSearchCV
    gamma = 1.0 if name == "reuters" else 1 / (X.shape[1] * X.var())
    grid = {"C": [0.3, 1, 3, 10, 30], "gamma": [gamma / 2, gamma * 2]}
    model = dk.SVR() if name == "diamonds" else dk.SVC()
    kind(model, {"C": [1, 30]}, cv=2).fit(X[:5000], y[:5000])
    yield {}
    seconds, search = timed(kind(model, grid, cv=3).fit, X, y)
    yield {"time": seconds, "score": search.best_score_}


def search(folder):
    header("search", "KernelSearchCV s", "GridSearchCV s", "share", "best score", "GridSearchCV's")
    for name in "a9a", "electricity", "covertype", "reuters", "letter", "fashion", "diamonds":
        ours, theirs = (isolated(_search, name, folder, side) for side in (True, False))
        row(
            name,
            ours["time"],
            theirs["time"],
            ours["time"] / theirs["time"],
            f"{ours['score']:.4f}",
            f"{theirs['score']:.4f}",
        )


def _approximate(name, folder, rank, ours):
    from sklearn.kernel_approximation import Nystroem
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    import daskkernel as dk

    X, y, X_test, y_test, parameters = _load(name, folder)
    gamma = parameters.get("gamma", 1 / (X.shape[1] * X.var()))
    model = make_pipeline(
        Nystroem(gamma=gamma, n_components=rank, random_state=0), LinearSVC(C=parameters["C"])
    )
    if ours:
        model = dk.SVC(**parameters, polish=False, rank=rank).fit(X[::3], y[::3])
    yield {}
    yield {"time": timed(model.fit, X, y)[0], "score": model.score(X_test, y_test)}


def approximate(folder):
    header("rank 500", "polish=False s", "Nystroem + LinearSVC s", "ratio", "accuracy", "theirs")
    for name in "a9a", "cod-rna":
        ours, theirs = (isolated(_approximate, name, folder, 500, side) for side in (True, False))
        row(
            name,
            ours["time"],
            theirs["time"],
            theirs["time"] / ours["time"],
            f"{ours['score']:.2%}",
            f"{theirs['score']:.2%}",
        )


def _best_ms(function, *arguments):
    return 1e3 * min(timeit.repeat(lambda: function(*arguments), number=1, repeat=15))


def _small(folder):
    import sklearn.svm

    import daskkernel as dk

    yield {}
    for name in "a9a", "cod-rna", "letter":
        for rows in 200, 2000:
            X, y, X_test, _, parameters = _load(name, folder, rows)
            models = [module.SVC(**parameters) for module in (dk, sklearn.svm)]
            row(
                name,
                rows,
                *(_best_ms(m.fit, X, y) for m in models),
                *(_best_ms(m.predict, X_test[:1]) for m in models),
            )


def small(folder):
    header("small job", "rows", "fit ms", "scikit-learn's", "one row ms", "scikit-learn's")
    isolated(_small, folder)
    script = "import numpy, daskkernel as dk; X = numpy.random.rand(500, 5); dk.SVC().fit(X, X[:, 0] > .5)"
    with tempfile.TemporaryDirectory() as cache:
        command = ["env", f"NUMBA_CACHE_DIR={cache}", sys.executable, "-c", script]
        times = [timed(subprocess.check_call, command)[0] for _ in range(2)]
    print(
        "\nImport and a first small fit: {:.1f} s on a new install, {:.1f} s once compiled.".format(
            *times
        )
    )


SUITES = {f.__name__: f for f in (probabilities, search, approximate, small)}

if __name__ == "__main__":
    arguments = options(__doc__)
    for suite in arguments.names or SUITES:
        SUITES[suite](arguments.data)
        print()
