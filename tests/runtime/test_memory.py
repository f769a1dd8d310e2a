import os
import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest

import daskkernel as dk
from daskkernel.io.workspace import Spill
from daskkernel.runtime.memory import MemoryLimitError
from tests.support import blobs, dense_kernel, eventually, relative_error, wave

TIGHT = "480MB"  # leaves a few megabytes for rows


PRELUDE = """
import re, numpy as np, scipy.sparse as sp, daskkernel as dk
rng = np.random.default_rng(0)
def sparse(rows, columns):
    parts = rng.random(20 * rows), rng.integers(0, columns, 20 * rows), 20 * np.arange(rows + 1)
    return sp.csr_matrix(parts, shape=(rows, columns))
def clusters(classes):
    y = np.arange(6 * classes) % classes
    return rng.standard_normal((classes, 16))[y] + 0.3 * rng.standard_normal((len(y), 16)), y
X = Q = y = None
{setup}
y = rng.integers(0, 2, X.shape[0]) if y is None else y
limit = 550e6
try:
    model.set_params(memory_limit=limit).fit(X, y)
except MemoryError as error:
    assert {refused}, error
    number, unit = re.search(r"about ([0-9.]+) (.)B", str(error)).groups()
    limit = float(number) * {{"M": 1e6, "G": 1e9}}[unit]
    model.set_params(memory_limit=limit).fit(X, y)
getattr(model, "predict_proba", model.predict)(X if Q is None else Q)
peak = next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line)
print((1024 * int(peak) - getattr(X, "nbytes", 0)) / limit)
"""
JOBS = {
    "svm": "X = rng.standard_normal((14_000, 150)); model = dk.SVC(C=10)",
    "discriminant": "X = rng.standard_normal((14_000, 150));"
    "model = dk.KernelDiscriminantAnalysis(alpha=3.0)",
    "many classes": "X, y = clusters(300); Q = X[:600]; model = dk.SVC()",
    "more classes, refused": "X, y = clusters(700); Q = X[:600]; model = dk.SVC()",
    "many probabilities": "X, y = clusters(170); model = dk.SVC(probability=True)",
    "a price among sparse columns": "X = sp.hstack([sparse(3000, 40_000),"
    "1e6 * rng.random((3000, 1))]); model = dk.SVC(gamma=0.1)",
    "sparse queries": "X = rng.random((200, 10_000)); Q = sparse(10_000, 10_000); model = dk.SVC()",
    "wide rows, refused": "X = rng.random((100, 150_000), np.float32); model = dk.SVC()",
    "wide discriminant, refused": "X = rng.random((100, 150_000), np.float32);"
    "model = dk.KernelDiscriminantAnalysis()",
    "scaled hashed columns, refused": "X = sparse(1000, 2**24); model = dk.SVC(standardize=True)",
}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("job", JOBS)
def test_the_peak_stays_under_the_limit_or_under_the_one_that_a_refusal_quotes(job):
    script = PRELUDE.format(setup=JOBS[job], refused=job.endswith("refused"))
    root = Path(__file__).parents[2]
    environment = os.environ | {"DASK_NUM_WORKERS": "2"}
    assert (
        float(subprocess.check_output([sys.executable, "-c", script], cwd=root, env=environment))
        < 1
    )


def test_a_model_whose_points_exceed_the_budget_predicts_the_same():
    X, y = blobs(900, 3, features=5000, spread=30.0)
    model = dk.SVC(decision_function_shape="ovo").fit(X, y)
    expected = model.decision_function(X[:50])
    found = model.set_params(memory_limit="500MB").decision_function(X[:50])
    np.testing.assert_allclose(found, expected, atol=1e-9)
    with pytest.raises(MemoryLimitError, match="Predicting with this model needs"):
        model.set_params(memory_limit="455MB").predict(X)


@pytest.mark.parametrize(
    "model",
    [
        dk.SVC(C=0.1),
        dk.SVC(C=0.1, polish=False, rank=600),
        dk.KernelDiscriminantAnalysis(alpha=10.0, polish=False, rank=300),
    ],
    ids=["exact", "approximate", "discriminant"],
)
def test_rows_beyond_the_budget_stream_from_disk_and_are_cleared_away(model, tmp_path, monkeypatch):
    X, y = blobs(24_000, 2, features=100, spread=4.0)
    expected = model.fit(X, y).predict(X[:2000])
    spilled, put = [], Spill.put
    monkeypatch.setattr(Spill, "put", lambda *a: spilled.append(a[1]) or put(*a))
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        model.set_params(memory_limit=TIGHT).fit(da.from_array(X, chunks=(5000, -1)), y)
    assert any(name.startswith("rows") for name in spilled)
    assert any(name.startswith("factor") for name in spilled) == (model.rank == 600)
    assert np.mean(model.predict(X[:2000]) == expected) > 0.998
    assert not list(tmp_path.iterdir())


def test_an_hss_matrix_beyond_the_budget_streams(tmp_path):
    X, V = wave(20_000)[0], wave(20_000, seed=1)[0]
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        H = dk.HSSMatrix.from_kernel(dk.KernelMatrix(X, gamma=3.0, memory_limit=TIGHT))
    solution = H.factor(1.0).solve(V)
    assert any(tmp_path.glob("*/subtree-*"))
    assert relative_error((H @ V)[:300], dense_kernel(X[:300], X, gamma=3.0) @ V) < 3e-4
    assert relative_error(H @ solution + solution, V) < 1e-8
    del H
    assert eventually(lambda: not list(tmp_path.iterdir()), 2)


def test_a_job_that_cannot_fit_is_refused_before_it_starts_and_the_quoted_need_is_enough():
    never = da.zeros((50_000_000, 2), chunks=(1_000_000, 2)).map_blocks(
        lambda block: 1 / 0, meta=np.zeros((0, 2))
    )
    with pytest.raises(
        MemoryLimitError, match=r"50,000,000 rows needs about \d+\.\d GB.*1.0 GB is allowed"
    ):
        dk.SVC(memory_limit="1GB").fit(never, never[:, 0])
    with pytest.raises(MemoryLimitError) as caught:
        dk.SVC(memory_limit="100MB").fit(*wave(100))
    needed = str(caught.value).split("about ")[1].split(" in")[0]
    assert dk.SVC(memory_limit=needed).fit(*wave(100)).report_.converged
