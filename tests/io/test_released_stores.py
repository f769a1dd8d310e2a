"""Stores of format 1, as version 0.1.0 wrote them with ``write_stores``."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import daskkernel as dk
from daskkernel.files.converted import ConvertedTable
from tests.support import dense_kernel, relative_error, wave

X, y = wave(80)
TOWNS = np.array(["Rome", "Oslo", "Bern"])[np.arange(80) % 3]
LABELS = np.array(["no", "yes"])[y]
KERNEL = dense_kernel(X, X, gamma=0.5)


def write_stores(folder):
    dk.KernelMatrix(X[:60], gamma=0.5).to_zarr(folder / "kernel").append(X[60:])
    dk.HSSMatrix.from_kernel(dk.KernelMatrix(X, gamma=0.5), leaf_size=20).to_zarr(folder / "hss")
    dk.SVC(gamma=0.5, store=folder / "workspace").fit(X, y)
    lines = (
        f"{a},{b},{town},{label}" for (a, b), town, label in zip(X, TOWNS, LABELS, strict=True)
    )
    (table := folder / "table.csv").write_text("\n".join(["a,b,town,label", *lines]))
    command = "convert", table, folder / "table", "--target", "label"
    subprocess.run([sys.executable, "-m", "daskkernel", *command], check=True)
    table.unlink()


@pytest.fixture
def stores(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("stores-1.zip")) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def test_a_kernel_matrix_opens_and_grows(stores):
    stored = dk.KernelMatrix.from_zarr(stores / "kernel")
    assert relative_error(stored @ np.eye(80), KERNEL) < 1e-5
    stored.append(X[:5] + 1)
    rows = np.vstack([X, X[:5] + 1])
    grown = dk.KernelMatrix.from_zarr(stores / "kernel") @ np.eye(85)
    assert relative_error(grown, dense_kernel(rows, rows, gamma=0.5)) < 1e-5


def test_an_hss_matrix_opens(stores):
    assert relative_error(dk.HSSMatrix.from_zarr(stores / "hss") @ np.eye(80), KERNEL) < 1e-3


def test_a_data_set_opens(stores):
    (batch,) = ConvertedTable(stores / "table").batches()
    columns = {name: np.asarray(values).tolist() for name, values in batch.columns.items()}
    assert columns == dict(a=[*X[:, 0]], b=[*X[:, 1]], town=[*TOWNS], label=[*LABELS])  # noqa: C408


def test_a_fit_resumes_from_a_workspace(stores):
    fresh, resumed = (dk.SVC(gamma=0.5, store=s).fit(X, y) for s in (None, stores / "workspace"))
    assert resumed.n_iter_[0] < fresh.n_iter_[0] / 5
    np.testing.assert_allclose(resumed.decision_function(X), fresh.decision_function(X), atol=5e-3)
