import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import daskkernel as dk
from daskkernel.io.store import StoreError
from tests.support import blobs, eventually, wave

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_killed_client_resumes(tmp_path):
    script = (
        "import sys, dask.array as da, daskkernel as dk; from tests.support import wave;"
        "X, y = wave(30_000, 4);"
        "dk.SVC(C=3000, store=sys.argv[1]).fit(da.from_array(X), y)"
    )
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], cwd=ROOT) as victim:
        assert eventually(lambda: any(tmp_path.glob("checkpoint-*/*/state.record")), 100)
        victim.kill()
    assert victim.returncode == -signal.SIGKILL
    assert any(tmp_path.glob("spill-*")), list(tmp_path.iterdir())
    with pytest.warns(ConvergenceWarning):
        resumed, fresh = (
            dk.SVC(C=3000, max_iter=1, store=s).fit(*wave(30_000, 4)) for s in (tmp_path, None)
        )
    assert resumed.report_.objective < 100 * fresh.report_.objective < 0
    assert not any(tmp_path.glob("spill-*"))


def test_admm_resumes_from_its_own_iterate(tmp_path, monkeypatch):
    monkeypatch.setattr("daskkernel.io.checkpoints._LEAST_INTERVAL", 0)
    monkeypatch.setattr("daskkernel.io.checkpoints._WORK_PER_WRITE", 0)
    X, y = wave(3000)
    whole = dk.SVC(compression="nystrom", rho=3.0).fit(X, y).report_.history

    def interrupt_at_the_ninth(progress, *step, seen=iter(range(8))):  # noqa: B008
        if next(seen, None) is None:
            raise KeyboardInterrupt

    model = dk.SVC(compression="nystrom", rho=3.0, store=tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("daskkernel.runtime.progress.Progress.__call__", interrupt_at_the_ninth)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    np.testing.assert_allclose(model.fit(X, y).report_.history[0][1:], whole[8][1:], rtol=1e-2)


@pytest.mark.parametrize(
    "model",
    [dk.SVC(), dk.KernelDiscriminantAnalysis(penalty="coef", leaf_size=50, tol=1e-5)],
    ids=["SVC", "KDA"],
)
def test_only_the_same_problem_reuses_a_checkpoint_and_a_damaged_one_is_passed_over(
    model, tmp_path
):
    X, y = blobs(400, 3)
    steps = np.sum(model.fit(X, y).n_iter_)
    expected = model.decision_function(X)
    model.set_params(store=tmp_path).fit(X, y)
    assert np.sum(model.fit(X, y).n_iter_) < steps / 2
    for file in tmp_path.glob("checkpoint-*/*/**/c/**/0"):
        if file.is_file():
            file.write_bytes(b"rubbish")
    assert np.sum(model.fit(X, y).n_iter_) == steps
    np.testing.assert_array_equal(model.decision_function(X), expected)
    for rows, labels in (X[::-1], y), (X, y[::-1]):
        model.fit(rows, labels)
    model.set_params(gamma=2.0).fit(X, y)
    assert len(list(tmp_path.glob("checkpoint-*"))) == 4


@pytest.mark.parametrize(
    "model", [dk.SVC(), dk.KernelDiscriminantAnalysis(leaf_size=50, tol=1e-5)], ids=["SVC", "KDA"]
)
def test_damage_to_any_file_of_a_checkpoint_changes_no_model(model, tmp_path):
    X, y = blobs(120, 3)
    expected = model.set_params(store=tmp_path).fit(X, y).decision_function(X)

    def files():
        found = sorted(tmp_path.glob("checkpoint-*/**/*"))
        return [tmp_path / "zarr.json", *filter(Path.is_file, found)]

    for k in range(len(files())):
        for damage in (lambda data: data[:-9], lambda data: re.sub(rb"[2-9]", b"1", data, count=1)):
            file = files()[k]
            file.write_bytes(damage(file.read_bytes()))
            np.testing.assert_allclose(model.fit(X, y).decision_function(X), expected, atol=1e-3)
            assert len(list(tmp_path.glob("checkpoint-*/*"))) == 1


def test_a_folder_that_is_not_ours_is_not_used(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(StoreError, match="not empty"):
        dk.SVC(store=tmp_path).fit(*wave(50))
    assert os.listdir(tmp_path) == ["notes.txt"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_is_a_clear_error_and_the_write_can_be_finished_later(tmp_path):
    script = (
        "import resource, sys, numpy as np, daskkernel as dk; K = dk.KernelMatrix(np.eye(600)[:, :3]);"
        "K @ np.ones(600);"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, -1)); K.to_zarr(sys.argv[1])"
    )
    failed = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True, cwd=ROOT
    )
    assert "StoreError: Could not write" in failed.stderr
    with pytest.raises(StoreError, match="incomplete"):
        dk.KernelMatrix.from_zarr(tmp_path)
    K = dk.KernelMatrix(np.eye(600)[:, :3])
    np.testing.assert_allclose(K.to_zarr(tmp_path) @ np.ones(600), K @ np.ones(600), rtol=1e-6)


@pytest.mark.parametrize("gammas", [(1.0, 1.0), (1.0, 2.0)])
def test_two_writers_at_once(client, tmp_path, gammas):
    X = wave(2500)[0]

    def write(gamma):
        return dk.KernelMatrix(X, gamma=gamma).to_zarr(tmp_path).kernel.gamma

    futures = [
        client.submit(write, g, workers=[w], pure=False)
        for g, w in zip(gammas, client.nthreads(), strict=True)
    ]
    errors = [future.exception() for future in futures]
    assert [type(error) for error in errors if error] == [StoreError] * (gammas[0] != gammas[1])
    winner = dk.KernelMatrix(X, gamma=gammas[errors.index(None)])
    np.testing.assert_allclose(dk.KernelMatrix.from_zarr(tmp_path) @ X, winner @ X, atol=1e-3)
