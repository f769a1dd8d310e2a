"""ONNX graphs beside skl2onnx's, the start of a program that predicts, and cross-validation's cost."""

import pickle
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import COMMAND, header, isolated, options, row, timed, typical
from benchmarks.workloads import wave, workloads

ROWS, QUERIES = 15_000, 5_000


def _in_onnx(ours, name, folder):
    import onnxruntime
    import skl2onnx
    import sklearn.svm

    import daskkernel as dk

    workload = workloads(folder)[name]
    X, y, queries, _ = workload.load()
    model = (dk.SVC if ours else sklearn.svm.SVC)(**workload.parameters).fit(X[:ROWS], y[:ROWS])
    queries = queries[:QUERIES].astype(np.float64 if ours else np.float32)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "model.onnx"
        if ours:
            model.save(path, format="onnx")
        else:
            model.set_params(decision_function_shape="ovo")  # its smallest graph
            graph = skl2onnx.to_onnx(model, queries[:1], options={"zipmap": False})
            path.write_bytes(graph.SerializeToString())
        session = onnxruntime.InferenceSession(path)
    run = partial(session.run, ["label"])
    run({"X": queries[:100]})
    yield {}
    first, (labels,) = timed(run, {"X": queries})
    yield {"seconds": typical(run, {"X": queries}, first=first)}
    yield {"agreement": f"{(labels == model.predict(queries)).mean():.2%}"}


def batches(folder):
    header("ONNX Runtime", "ours s", "skl2onnx's `SVC` s", "ratio", "labels equal `predict`'s")
    for name in "ijcnn1", "letter", "fashion":
        ours, peer = (isolated(_in_onnx, own, name, folder) for own in (True, False))
        ratio = peer["seconds"] / ours["seconds"]
        row(name, ours["seconds"], peer["seconds"], ratio, ours["agreement"])


def _seconds(command, folder, repeats):
    run = partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)
    run()
    return statistics.median(timed(run)[0] for _ in range(repeats))


def start(_):
    import sklearn.svm

    import daskkernel as dk

    X, y, _, _ = wave(2000, 8)
    programs = {
        "scikit-learn": "import pickle; pickle.load(open('model.pkl', 'rb')).predict(X)",
        "`dk.load`": "import daskkernel; daskkernel.load('model.dkm').predict(X)",
        "our ONNX file": "import onnxruntime as o; o.InferenceSession('model.onnx').run(None, {'X': X})",
    }
    header("import, load and one prediction", "seconds")
    with tempfile.TemporaryDirectory() as folder:
        model = dk.SVC().fit(X, y)
        model.save(f"{folder}/model.dkm")
        model.save(f"{folder}/model.onnx", format="onnx")
        Path(folder, "model.pkl").write_bytes(pickle.dumps(sklearn.svm.SVC().fit(X, y)))
        for title, program in programs.items():
            program = f"import numpy; X = numpy.zeros((1, 8)); {program}"
            row(title, _seconds([sys.executable, "-c", program], folder, 5))


def evaluate(folder):
    header("on the command line", "`fit` s", "`evaluate` s", "ratio")
    for name in "letter", "electricity", "covertype":
        X, y, _, _ = workloads(folder)[name].load()
        with tempfile.TemporaryDirectory() as scratch:
            np.savetxt(f"{scratch}/rows.csv", np.c_[X, y], "%g", ",")
            fit, folds = (
                _seconds([*COMMAND, *words, "--target", "-1", "-C", "10"], scratch, 1)
                for words in (["fit", "rows.csv", "model.dkm"], ["evaluate", "rows.csv"])
            )
        row(name, fit, folds, folds / fit)


if __name__ == "__main__":
    given, suites = options(__doc__), {f.__name__: f for f in (batches, start, evaluate)}
    for suite in given.names or suites:
        suites[suite](given.data)
        print()
