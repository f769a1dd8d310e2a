import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp

from daskkernel.compression.tree import cluster_rows
from tests.support import operator_over

rng = np.random.default_rng(0)
AWKWARD = {
    "all equal": np.ones((1001, 2)),
    "a clump and outliers": np.vstack([1e-9 * rng.random((995, 3)), 1e9 * rng.random((6, 3))]),
    "few distinct": rng.integers(0, 2, (1001, 20)).astype(float),
    "sparse": sp.random(1001, 300, 0.02, "csr", random_state=0),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_leaves_are_balanced(case):
    leaves = cluster_rows(operator_over(AWKWARD[case], gamma=1.0).rows, 4)
    assert sorted(np.concatenate(leaves)) == list(range(1001))
    assert {len(leaf) for leaf in leaves} == {62, 63}


@pytest.mark.parametrize("features", [2, 40])
def test_leaves_are_clusters_despite_an_outlier(anywhere, features):
    groups = np.random.default_rng(1).permutation(4000) % 4
    X = np.random.default_rng(2).standard_normal((4000, features)) + 30.0 * groups[:, None]
    X[0, 0] = 1e6
    leaves = cluster_rows(operator_over(da.from_array(X, chunks=700), gamma=1.0).rows, 2)
    assert all(np.bincount(groups[leaf]).max() >= 998 for leaf in leaves)
