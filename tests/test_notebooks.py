from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_runs(path, shared_client, monkeypatch, tmp_path):
    monkeypatch.setenv("MAP_POINTS", "20000")
    if path != NOTEBOOKS[0]:  # the first starts its own cluster
        monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", shared_client.scheduler.address)
    notebook = NotebookClient(nbformat.read(path, 4), timeout=300).execute(cwd=tmp_path)
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert any("image/png" in data or "text/html" in data for data in shown)
    assert path != NOTEBOOKS[0] or any("<progress" in data.get("text/html", "") for data in shown)
