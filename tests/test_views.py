"""Figures and HTML."""

import dask.array as da
import matplotlib
import numpy as np
import pytest
import scipy.sparse as sp

import daskkernel as dk
from tests.support import blobs, dense_kernel

matplotlib.use("Agg")
X, y = blobs(300, 3, features=2)
NAMES = np.array(["$\\oops$", "_b", "<i>"])[y]


def drawn(ax):
    ax.figure.canvas.draw()
    return ax


def test_convergence_shows_the_history():
    model = dk.SVC(compression="nystrom").fit(X, y == 0)
    primal, _, finish, _ = drawn(dk.plot.convergence(model)).lines
    assert list(primal.get_ydata()) == [
        s.primal_residual for s in model.report_.history if s.phase == "admm"
    ]
    assert finish.get_ydata()[-1] == model.report_.kkt_violation


def test_a_boundary_shows_the_support_vectors_and_labels_stay_text():
    model = dk.SVC().fit(X, NAMES)
    ax = drawn(dk.plot.decision_boundary(model, da.from_array(X, chunks=100), NAMES))
    np.testing.assert_array_equal(ax.collections[-1].get_offsets(), model.support_vectors_)
    assert len(ax.get_legend().texts) == 4
    with pytest.raises(ValueError, match="two features"):
        dk.plot.decision_boundary(dk.SVC().fit(X[:, :1], y), X[:, :1], y)


def test_a_boundary_of_sparse_rows():
    model = dk.SVC().fit(rows := sp.csr_matrix(X), y)
    ax = drawn(dk.plot.decision_boundary(model, rows, y))
    np.testing.assert_array_equal(ax.collections[-1].get_offsets(), X[model.support_])


def test_embeddings_of_two_directions_and_of_one():
    model = dk.KernelDiscriminantAnalysis().fit(X, y)
    np.testing.assert_allclose(
        drawn(dk.plot.embedding(model, X, y)).collections[0].get_offsets(),
        model.transform(X)[y == 0],
    )
    bars = drawn(dk.plot.embedding(model.fit(X, y == 0), X, y == 0)).patches
    assert sum(bar.get_height() for bar in bars) == 300


def test_spectrum_structure_and_heat_map():
    K = dk.KernelMatrix(X, gamma=1.0)
    H = dk.HSSMatrix.from_kernel(K, leaf_size=40)
    [line] = drawn(dk.plot.spectrum(K, 5)).lines
    np.testing.assert_allclose(
        line.get_ydata(), np.linalg.eigvalsh(dense_kernel(X, X))[:-6:-1], rtol=1e-4
    )
    assert [int(text.get_text()) for text in drawn(dk.plot.hss_structure(H)).texts] == list(
        H.ranks[1:]
    )
    search = dk.KernelSearchCV(dk.SVC(), {"C": [0.1, 1, 9], "gamma": ["scale", 9.0]}, cv=2).fit(
        X, y
    )
    [image] = drawn(dk.plot.search_heatmap(search)).images
    np.testing.assert_array_equal(
        image.get_array().T.ravel(), search.cv_results_["mean_test_score"]
    )


def test_close_settings_keep_their_own_cells_in_a_heat_map():
    search = dk.KernelSearchCV(dk.SVC(), {"C": [1.0, 1.001, 1.002]}, cv=2).fit(X, y)
    [image] = drawn(dk.plot.search_heatmap(search)).images
    assert image.get_array().tolist() == [list(search.cv_results_["mean_test_score"])]


def test_html_views_escape_text_and_compute_nothing(tmp_path):
    stored = dk.KernelMatrix(X).to_zarr(tmp_path / "<script>&")
    assert "&lt;script&gt;&amp;" in stored._repr_html_()
    assert "&lt;lambda&gt;" in dk.KernelMatrix(X, lambda A, B: 1 / 0)._repr_html_()
    assert "300 x 300" in dk.HSSMatrix.from_kernel(stored)._repr_html_()
    assert "duality gap" in dk.SVC().fit(X, y).report_._repr_html_()
