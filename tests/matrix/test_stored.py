import dask.array as da
import numpy as np
import pytest

import daskkernel as dk
from daskkernel.io import store as store_module
from daskkernel.io.store import StoreError
from daskkernel.matrix import stored
from tests.support import dense_kernel, relative_error, wave

X = wave(100, 3)[0]
TRUE = dense_kernel(X, X, gamma=0.5)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "_MOST_EDGE", 16)
    dk.KernelMatrix(da.from_array(X, chunks=((7, 0, 33, 60), 3)), gamma=0.5).to_zarr(tmp_path / "K")
    return tmp_path / "K"


def chunks_of(path):
    return sorted(file for file in path.glob("*/own/c/*/*"))


def test_uneven_partitions_round_trip_exactly(path):
    entries = dk.KernelMatrix.from_zarr(path).to_dask().compute()
    assert len(chunks_of(path)) == 28
    np.testing.assert_array_equal(entries, dk.KernelMatrix(X, gamma=0.5).to_dask().compute())


def flip_a_bit(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize(
    "damage", [flip_a_bit, lambda f: f.unlink(), lambda f: f.write_bytes(f.read_bytes()[:9])]
)
def test_a_damaged_chunk_is_an_error_and_writing_again_mends_only_it(path, damage):
    damaged, *others = chunks_of(path)[3:]
    written = [file.stat().st_mtime_ns for file in others]
    damage(damaged)
    with pytest.raises(StoreError, match="damaged"):
        dk.KernelMatrix.from_zarr(path) @ X
    assert relative_error(dk.KernelMatrix(X, gamma=0.5).to_zarr(path) @ X, TRUE @ X) < 1e-5
    assert written == [file.stat().st_mtime_ns for file in others]


def test_a_damaged_record_is_an_error(path):
    flip_a_bit(path / "segments-1.record")
    with pytest.raises(StoreError, match="damaged"):
        dk.KernelMatrix.from_zarr(path)


def test_a_half_written_store_is_never_read_as_whole(path):
    (path / "segments-1.record").unlink()
    with pytest.raises(StoreError, match="incomplete"):
        dk.KernelMatrix.from_zarr(path)


def test_a_later_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store_module, "FORMAT_VERSION", 2)
        dk.KernelMatrix(X).to_zarr(tmp_path / "K")
    with pytest.raises(StoreError, match="format version 2"):
        dk.KernelMatrix.from_zarr(tmp_path / "K")


@pytest.mark.parametrize(("rows", "gamma"), [(X, 0.6), (X[::-1], 0.5), (X + 1e-9, 0.5)])
def test_another_matrix_is_not_written_over_it(path, rows, gamma):
    with pytest.raises(StoreError, match="other rows or parameters"):
        dk.KernelMatrix(rows, gamma=gamma).to_zarr(path)
    assert relative_error(dk.KernelMatrix.from_zarr(path) @ X, TRUE @ X) < 1e-5


@pytest.mark.parametrize("name", ["thesis.txt", "daskkernel-notes.txt"])
def test_a_folder_that_is_not_ours_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(StoreError, match="not empty"):
        dk.KernelMatrix(X).to_zarr(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == [name]


def test_blocks_of_zeros_are_kept(tmp_path):
    K = dk.KernelMatrix(np.zeros((20, 2)), kernel="linear").to_zarr(tmp_path / "K")
    assert not (K @ np.ones(20)).any()


MORE = wave(37, 3, seed=1)[0]
ALL = np.vstack([X, MORE])


def test_append_writes_only_new_tiles_and_updates_the_centring(path):
    written = {file: file.stat().st_mtime_ns for file in path.rglob("*") if file.is_file()}
    dk.KernelMatrix.from_zarr(path).append(MORE[:1]).append(da.from_array(MORE[1:], chunks=10))
    K = dk.KernelMatrix.from_zarr(path)
    true = dense_kernel(ALL, ALL, gamma=0.5)
    centring = np.eye(137) - 1 / 137
    assert all(file.stat().st_mtime_ns == time for file, time in written.items())
    assert relative_error(K @ ALL, true @ ALL) < 1e-5
    assert np.abs(K.centered().to_dask().compute() - centring @ true @ centring).max() < 1e-5


def test_an_interrupted_append_leaves_the_old_matrix_whole(path, monkeypatch):
    write, budget = store_module.Store.write, iter(range(9))

    def failing(self, *arguments):
        if next(budget, None) is None:
            raise KeyboardInterrupt
        write(self, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(store_module.Store, "write", failing)
        with pytest.raises(KeyboardInterrupt):
            dk.KernelMatrix.from_zarr(path).append(MORE + 1)
    K = dk.KernelMatrix.from_zarr(path)
    assert relative_error(K @ X, TRUE @ X) < 1e-5
    assert relative_error(K.append(MORE) @ ALL, dense_kernel(ALL, ALL, gamma=0.5) @ ALL) < 1e-5


def test_the_second_of_two_appenders_is_refused(path):
    first, second = dk.KernelMatrix.from_zarr(path), dk.KernelMatrix.from_zarr(path)
    first.append(MORE)
    with pytest.raises(StoreError, match="Another writer"):
        second.append(MORE[:5])
    with pytest.raises(ValueError, match="2 features"):
        first.append(MORE[:, :2])
    assert (
        relative_error(
            dk.KernelMatrix.from_zarr(path) @ ALL, dense_kernel(ALL, ALL, gamma=0.5) @ ALL
        )
        < 1e-5
    )


def test_writing_again_with_gamma_off_in_its_last_bit_keeps_the_matrix(path):
    again = dk.KernelMatrix(X, gamma=np.nextafter(0.5, 1)).to_zarr(path)
    assert again.kernel.gamma == 0.5
    np.testing.assert_allclose(dk.KernelMatrix.from_zarr(path).to_dask(), TRUE, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "message"), [("", "empty"), ("a::b", "::"), ("file/inside", "not a folder")]
)
def test_an_unusable_path_is_refused_untouched(tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises((ValueError, StoreError), match=message):
        dk.KernelMatrix(X).to_zarr(name)
    assert [file.name for file in tmp_path.iterdir()] == ["file"]


def test_rows_that_are_appended_far_away_keep_their_accuracy(tmp_path):
    rows = np.random.default_rng(0).standard_normal((300, 3))
    rows[200:] += 1e4
    stored = dk.KernelMatrix(rows[:200], gamma=0.2).to_zarr(tmp_path / "K").append(rows[200:])
    entries = stored.to_dask().compute()
    assert stored.dtype == entries.dtype == np.float32
    np.testing.assert_allclose(entries, dense_kernel(rows, rows, gamma=0.2), atol=2e-6)
