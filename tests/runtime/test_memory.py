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


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("model", ["SVC(C=10, ", "KernelDiscriminantAnalysis(alpha=3.0, "])
def test_the_peak_stays_under_the_limit(model):
    script = (
        "import numpy as np, daskkernel as dk; rng = np.random.default_rng(0);"
        "X = rng.standard_normal((14_000, 150));"
        f"dk.{model}memory_limit='550MB').fit(X, X[:, 0] > rng.standard_normal(len(X))).predict(X);"
        "print(next(line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line))"
    )
    peak = int(
        subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[2])
    )
    assert 1024 * peak < 550e6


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
