import gzip
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import daskkernel as dk

AWKWARD = b"\xef\xbb\xbf# made by hand\r\n+1 qid:9876543210 1:0.5 3:-2e1 # first\r\n\r\n1.0\r\n-1\t2:7 \r\n-1 0:1 4:.25"
ROWS = [[0, 0.5, 0, -20, 0], [0] * 5, [0, 0, 7, 0, 0], [1, 0, 0, 0, 0.25]]


@pytest.mark.parametrize("blocksize", [1, 7, 30, "1MB"])
@pytest.mark.parametrize("name", ["train", "train.gz"])
def test_one_base_and_width_at_any_block_size_and_for_the_test_file(tmp_path, blocksize, name):
    (tmp_path / name).write_bytes(gzip.compress(AWKWARD) if "gz" in name else AWKWARD)
    (tmp_path / "test").write_text("1 2:3\n")
    X, y = dk.read_libsvm(tmp_path / name, blocksize=blocksize)
    assert (X.compute().toarray().tolist(), y.compute().tolist()) == (ROWS, [1, 1, -1, -1])
    assert dk.read_libsvm(tmp_path / "test", like=X)[0].compute().toarray().tolist() == [
        [0, 0, 3, 0, 0]
    ]
    assert dk.read_libsvm(str(tmp_path / "t*"))[0].shape == (5, 5)


@pytest.mark.parametrize("seed", range(3))
def test_random_files_read_as_scikit_learn_reads_them(anywhere, tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = sp.random(300, 40, 0.2, "csr", random_state=rng) * 10.0 ** rng.integers(-30, 30)
    dump_svmlight_file(
        rows, rng.integers(0, 2, 300), path := str(tmp_path / "rows"), zero_based=seed == 0
    )
    X, y = dk.read_libsvm(path, blocksize=5000)
    true_X, true_y = load_svmlight_file(path)
    assert (X.compute() != true_X).nnz == 0
    assert dk.SVC().fit(X, y).score(X, y) == dk.SVC().fit(true_X, true_y).score(true_X, true_y)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:x", "'x' is not"),
        ("cat 1:1", "'cat' is not"),
        ("1 2", "index:value"),
        ("1 -2:1", "index:value"),
        ("1 2:", "'' is not"),
        ("1 q 1:2", "index:value"),
        ("1 2:0.5\0\0\0", "control character"),
        ("1 0:? 1:2", "precomputed"),
        ("1 2:nan", "finite"),
        ("1 1:1,5", "decimal comma"),
        ("1 3:1 2:1", "increase"),
        ("1 99999999999999999999:1", "limit"),
    ],
)
def test_a_bad_line_is_reported_with_its_file_and_number(tmp_path, line, message):
    (tmp_path / "rows").write_text("1 1:1\n" * 40 + f"\n{line}\n1 1:1\n")
    with pytest.raises(ValueError, match=f"rows, line 42: .*{message}"):
        dk.read_libsvm(tmp_path / "rows", blocksize=50)


@pytest.mark.parametrize("blocksize", [1, "1MB"])
def test_a_precomputed_kernel_is_refused_unless_asked_for(tmp_path, blocksize):
    (path := tmp_path / "rows").write_text("1 0:1 1:4 2:6 3:1\n2 0:2 1:6 2:18\n1 0:3 1:1 3:1\n")
    with pytest.raises(ValueError, match="precomputed kernel"):
        dk.read_libsvm(path, blocksize=blocksize)
    assert dk.read_libsvm(path, zero_based=True, blocksize=blocksize)[0].shape == (3, 4)


def test_a_compressed_file_is_unpacked_a_bounded_number_of_times(anywhere, tmp_path):
    text = "".join(f"1 1:{k}\n" for k in range(3000))
    (path := tmp_path / "rows.gz").write_bytes(gzip.compress(text.encode()))
    X, _ = dk.read_libsvm(path, blocksize=1000)
    assert X.compute().toarray().ravel().tolist() == list(range(3000))
    tasks = [pickle.dumps(task[0]) for task in dict(X.dask).values()]
    pickle.loads(tasks[-1])()
    path.unlink()  # so each later task, arriving alone as on a worker, must use the same copy
    assert [pickle.loads(task)().shape[0] for task in tasks[3:]] == list(X.chunks[0][3:])
