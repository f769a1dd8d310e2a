import errno
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import daskkernel as dk
from daskkernel.io.store import Store, StoreError
from tests.support import dense_kernel, wave


def changed_digits(text):
    """Each digit, one lower and one higher. Of a long fill value, only the last three."""
    for match in re.finditer(r"\d(?!\d{3})", text):
        for step in -1, 1:
            yield f"{text[: match.start()]}{(int(match[0]) + step) % 10}{text[match.end() :]}"


@pytest.mark.parametrize("shape", [(25,), (20,), (8,), (0,), (13, 2), (1, 10)])
@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_a_damaged_description_never_gives_other_values(shape, dtype, tmp_path, monkeypatch):
    monkeypatch.setattr("daskkernel.io.store._CHUNK_BYTES", 80)
    values, store = np.arange(np.prod(shape), dtype=dtype).reshape(shape), Store(str(tmp_path))
    store.save(values)
    text = (file := tmp_path / "zarr.json").read_text()
    for damaged in *changed_digits(text), "", "[]", "{}", text[:-5], text.replace("shape", "shade"):
        file.write_text(damaged)
        for where in None, tuple(slice(0, n) for n in shape):
            found = store.read_if_whole(where)
            assert found is None or (found.dtype == dtype and np.array_equal(found, values))
    store.save(values)
    np.testing.assert_array_equal(store.load(), values)


def test_writing_a_kernel_matrix_again_mends_its_descriptions(tmp_path):
    X = wave(60)[0]
    dk.KernelMatrix(X, gamma=0.5).to_zarr(tmp_path)
    for file in tmp_path.rglob("zarr.json"):
        file.write_text(file.read_text().replace("60", "50", 1).replace("group", "grope"))
    with pytest.raises(StoreError, match="damaged"):
        dk.KernelMatrix.from_zarr(tmp_path) @ X
    mended = dk.KernelMatrix(X, gamma=0.5).to_zarr(tmp_path)
    np.testing.assert_allclose(mended @ X, dense_kernel(X, X, gamma=0.5) @ X, atol=1e-4)


@pytest.mark.parametrize("name", ["C#", "what?", "a;b", "run[1]", "50%20 *", "a|b", "old.zip"])
def test_any_folder_holds_a_store_and_nothing_is_written_beside_it(name, tmp_path):
    if sys.platform == "win32" and set(name) & set("?*|"):
        pytest.skip("Windows forbids that name")
    X, y = wave(60)
    folder = tmp_path / name
    dk.KernelMatrix(X, gamma=0.5).to_zarr(str(folder / "K"))
    product = dk.KernelMatrix.from_zarr(str(folder / "K")) @ X
    np.testing.assert_allclose(product, dense_kernel(X, X, gamma=0.5) @ X, atol=1e-4)
    steps = [dk.SVC(store=str(folder / "fit")).fit(X, y).n_iter_[0] for _ in range(2)]
    assert steps[1] < steps[0] / 2
    assert len(list(folder.glob("fit/checkpoint-*/*"))) == 1
    assert (os.listdir(tmp_path), sorted(os.listdir(folder))) == ([name], ["K", "fit"])


def test_without_hard_links_a_store_works_and_one_writer_of_a_record_wins(tmp_path, monkeypatch):
    def refuse(*paths, **options):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(os, "link", refuse)
    X = wave(60)[0]
    stored = dk.KernelMatrix(X, gamma=0.5).to_zarr(tmp_path / "K")
    np.testing.assert_allclose(stored @ X, dense_kernel(X, X, gamma=0.5) @ X, atol=1e-4)
    store = Store(str(tmp_path / "records"))
    with ThreadPoolExecutor(8) as pool:
        standing = list(pool.map(lambda k: store.add_record("first", {"writer": k}), range(32)))
    assert standing == [store.record("first")] * 32
    assert store.names() == ["first.record"]
