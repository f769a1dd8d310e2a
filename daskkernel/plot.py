"""Figures of models and matrices. Each function draws on ``ax``, or a new one, and returns it."""

from itertools import chain, pairwise

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

import daskkernel as dk
from daskkernel.io.ingest import compute_vectors
from daskkernel.io.rows import Rows, RowsLike, as_matrix
from daskkernel.matrix.symmetric import SymmetricMatrix
from daskkernel.native.arrays import densified
from daskkernel.native.sampling import spread_sample
from daskkernel.native.types import Floats, Labels
from daskkernel.runtime.current import current_executor

try:
    import matplotlib.pyplot as plt
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.collections import PatchCollection
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Rectangle
except ImportError as error:
    raise ImportError(
        "daskkernel.plot needs matplotlib. Run `pip install matplotlib`, or install the extra 'plot'."
    ) from error

_MOST_POINTS = 4000
_GRID = 400  # points along each side of a boundary's picture
_MOST_LEVELS = 7  # of an HSS tree; deeper blocks would be too small to see


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _plain(text: object) -> str:
    return str(text).replace("$", r"\$")


def _colours(count: int) -> Floats:
    if count <= 10:
        return plt.get_cmap("tab10")(np.arange(count))
    return plt.get_cmap("turbo")(np.linspace(0, 1, count))


def _sample(X: RowsLike, y: RowsLike) -> tuple[Rows, Labels]:
    X, y = compute_vectors([as_matrix(X), y], current_executor())
    rows = spread_sample(X.shape[0], _MOST_POINTS)
    return getattr(X, "iloc", X)[rows], np.asarray(y)[rows]


def _scatter(ax: Axes, points: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> list[Artist]:
    colours, (x, y) = _colours(len(classes)), points.T
    return [
        ax.scatter(x[labels == label], y[labels == label], s=7, color=colour, linewidths=0)
        for label, colour in zip(classes, colours, strict=True)
    ]


def _legend(ax: Axes, handles: list[Artist], names: list[object]) -> None:
    style: dict = {"frameon": False, "markerscale": 2, "ncols": 1 + len(names) // 16}
    ax.legend(handles, list(map(_plain, names)), loc="upper left", bbox_to_anchor=(1, 1), **style)


def convergence(model: BaseEstimator, ax: Axes | None = None) -> Axes:
    """The residuals in the history of a fit, phase by phase.

    Parameters
    ----------
    model : fitted estimator or FitReport
        An estimator also has its ``tol`` drawn.
    ax : matplotlib.axes.Axes or None, default=None
        Where to draw; None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import daskkernel as dk
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(200, noise=0.2, random_state=0)
    >>> dk.plot.convergence(dk.SVC().fit(X, y)).get_yscale()
    'log'
    """
    ax = _axes(ax)
    history = getattr(model, "report_", model).history
    lines = [
        ("admm", "primal_residual", "ADMM, primal residual"),
        ("admm", "dual_residual", "ADMM, dual residual"),
        ("finish", "dual_residual", "finish, KKT violation"),
        ("lanczos", "primal_residual", "Lanczos, residual"),
        ("randomized", "primal_residual", "randomized SVD, residual"),
    ]
    for phase, field, label in lines:
        steps = [(k, getattr(s, field)) for k, s in enumerate(history, 1) if s.phase == phase]
        if steps:
            ax.plot(*np.transpose(steps), marker=".", label=label)
    if hasattr(model, "tol"):
        ax.axhline(model.tol, color="grey", linestyle=":", label="tol")
    ax.set(yscale="log", xlabel="iteration or round", ylabel="distance from the optimum")
    ax.locator_params("x", integer=True)
    ax.legend(frameon=False)
    return ax


def decision_boundary(
    model: BaseEstimator, X: RowsLike, y: RowsLike, ax: Axes | None = None
) -> Axes:
    """A classifier's predicted regions, some rows, and the support vectors.

    Parameters
    ----------
    model : fitted classifier
        Of two features.
    X : array, sparse matrix or dataframe of shape (n, 2)
        In memory or in Dask. At most 4,000 rows are drawn.
    y : array of shape (n,)
        The classes, which give the colours.
    ax : matplotlib.axes.Axes or None, default=None
        Where to draw; None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import daskkernel as dk
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(200, noise=0.2, random_state=0)
    >>> dk.plot.decision_boundary(dk.SVC().fit(X, y), X, y).get_xlabel()
    'feature 0'
    """
    if model.n_features_in_ != 2:
        raise ValueError(
            f"A boundary needs a model of two features; this has {model.n_features_in_}. Try embedding()."
        )
    X, y = _sample(X, y)
    ax = _axes(ax)
    classes = model.classes_
    points = np.asarray(densified(X), np.float64)
    margin = 0.04 * np.ptp(points, axis=0) + 1e-12
    xs, ys = np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, _GRID).T
    grid = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    if hasattr(X, "columns"):
        grid = pd.DataFrame(grid, columns=X.columns)
    regions = classes.searchsorted(model.predict(grid)).reshape(_GRID, _GRID)
    colours, ends = ListedColormap(_colours(len(classes))), (-0.5, len(classes) - 0.5)
    ax.pcolormesh(xs, ys, regions, cmap=colours, clim=ends, alpha=0.18, rasterized=True)
    handles = _scatter(ax, points, y, classes)
    names = list(classes)
    if len(vectors := densified(getattr(model, "support_vectors_", np.zeros(0)))):
        across, up = vectors[spread_sample(len(vectors), _MOST_POINTS // 8)].T
        rings = ax.scatter(across, up, s=20, facecolors="none", edgecolors="black", linewidths=0.4)
        share = "" if len(up) == len(vectors) else f"\n({len(up)} of {len(vectors):,})"
        handles.append(rings)
        names.append(f"support vectors{share}")
    labels = list(map(_plain, getattr(X, "columns", ["feature 0", "feature 1"])))
    ax.set(xlim=xs[[0, -1]], ylim=ys[[0, -1]], xlabel=labels[0], ylabel=labels[1])
    _legend(ax, handles, names)
    return ax


def hss_structure(H: "dk.HSSMatrix", ax: Axes | None = None) -> Axes:
    """The blocks of an HSS matrix in the tree's order, coloured by rank; leaves in black.

    Parameters
    ----------
    H : HSSMatrix
        The top seven levels of its tree are drawn.
    ax : matplotlib.axes.Axes or None, default=None
        Where to draw; None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import daskkernel as dk
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(200, noise=0.2, random_state=0)
    >>> H = dk.HSSMatrix.from_kernel(dk.KernelMatrix(X), leaf_size=50)
    >>> dk.plot.hss_structure(H).get_title()
    '... kB a row, error ...'
    """
    ax = _axes(ax)
    edges = np.cumsum([0, *map(len, H.leaf_rows)])
    boxes, ranks = [], []
    depth = min((len(edges) - 1).bit_length() - 1, _MOST_LEVELS)
    for level in range(1, depth + 1):
        ends = edges[:: (len(edges) - 1) >> level]
        widths = np.diff(ends)
        for node in range(2**level):
            other, rank = node ^ 1, H.ranks[2**level - 1 + node]
            boxes.append(box := Rectangle((ends[other], ends[node]), widths[other], widths[node]))
            ranks.append(rank)
            if level <= 3:
                x, y = box.get_center()
                ax.text(x, y, rank, ha="center", va="center", fontsize=15 - 2.5 * level)
    blocks = PatchCollection(boxes, cmap="YlOrBr", edgecolor="white", linewidth=0.5, array=ranks)
    blocks.set_clim(0, 1.3 * max(ranks, default=1))
    ends = edges[:: (len(edges) - 1) >> depth]
    leaves = [Rectangle((a, a), b - a, b - a) for a, b in pairwise(ends)]
    ax.add_collection(blocks)
    ax.add_collection(PatchCollection(leaves, color="black"))
    title = f"{H.nbytes / edges[-1] / 1e3:.1f} kB a row, error {H.error:.0e}"
    ax.set(xlim=(0, edges[-1]), ylim=(edges[-1], 0), aspect="equal", title=title)
    ax.figure.colorbar(blocks, ax=ax, label="rank")
    return ax


def embedding(model: BaseEstimator, X: RowsLike, y: RowsLike, ax: Axes | None = None) -> Axes:
    """Rows on a transformer's first two directions.

    Parameters
    ----------
    model : fitted transformer
        If it has one direction, each class gets a histogram.
    X : array, sparse matrix or dataframe of shape (n, n_features)
        In memory or in Dask. At most 4,000 rows are drawn.
    y : array of shape (n,)
        The classes, which give the colours.
    ax : matplotlib.axes.Axes or None, default=None
        Where to draw; None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import daskkernel as dk
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(200, noise=0.2, random_state=0)
    >>> model = dk.KernelDiscriminantAnalysis().fit(X, y)
    >>> dk.plot.embedding(model, X, y).get_xlabel()
    'direction 1'
    """
    X, y = _sample(X, y)
    ax = _axes(ax)
    points = np.asarray(model.transform(X))
    classes = np.unique(y)
    if points.shape[1] > 1:
        handles = _scatter(ax, points[:, :2], y, classes)
    else:
        bins = np.histogram_bin_edges(points, 50).tolist()
        for label, colour in zip(classes, _colours(len(classes)), strict=True):
            ax.hist(points[y == label, 0], bins, color=colour, alpha=0.6)
        handles = [bars[0] for bars in ax.containers[-len(classes) :]]
    ax.set(xlabel="direction 1", ylabel="direction 2" if points.shape[1] > 1 else "rows")
    _legend(ax, handles, list(classes))
    return ax


def spectrum(K: SymmetricMatrix, k: int = 50, ax: Axes | None = None) -> Axes:
    """The largest eigenvalues of a matrix. A steep fall means a low rank.

    Parameters
    ----------
    K : KernelMatrix or HSSMatrix of shape (n, n)
        It may be stored or centred.
    k : int, default=50
        How many eigenvalues; n at most are drawn.
    ax : matplotlib.axes.Axes or None, default=None
        Where to draw; None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import daskkernel as dk
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(200, noise=0.2, random_state=0)
    >>> len(dk.plot.spectrum(dk.KernelMatrix(X), k=10).lines[0].get_ydata())
    10
    """
    ax = _axes(ax)
    values = K.eigh(min(k, K.shape[0]), tol=1e-5)[0]
    ax.plot(1 + np.arange(len(values)), values, marker=".")
    ax.set(yscale="log", xlabel="number", ylabel="eigenvalue")
    return ax


def _settings(candidates: list[dict[str, object]], name: str) -> tuple[list[str], list[int]]:
    """A parameter's distinct values as tick labels, and each candidate's place among them."""
    values = [candidate.get(name, "") for candidate in candidates]
    labels = {str(v): f"{v:.3g}" if isinstance(v, float) else _plain(v) for v in values}
    return list(labels.values()), [list(labels).index(str(value)) for value in values]


def search_heatmap(search: BaseEstimator, ax: Axes | None = None) -> Axes:
    """A search's mean test score over its first two parameters; the best over any others.

    Parameters
    ----------
    search : KernelSearchCV or GridSearchCV
        Fitted.
    ax : matplotlib.axes.Axes or None, default=None
        Where to draw; None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import daskkernel as dk
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(200, noise=0.2, random_state=0)
    >>> search = dk.KernelSearchCV(dk.SVC(), {"C": [1, 10], "gamma": [0.1, 1]}).fit(X, y)
    >>> dk.plot.search_heatmap(search).get_xlabel()
    'C'
    """
    ax, results = _axes(ax), search.cv_results_
    scores = results.get("mean_test_score", results.get(f"mean_test_{search.refit}"))
    candidates = results["params"]
    across, up, *_ = *dict.fromkeys(chain(*candidates)), "", ""
    columns, column_places = _settings(candidates, across)
    rows, row_places = _settings(candidates, up)
    table = np.full((len(rows), len(columns)), np.nan)
    np.fmax.at(table, (row_places, column_places), scores)
    image = ax.imshow(table, cmap="Blues", origin="lower", aspect="auto")
    for (row, column), score in np.ndenumerate(table):
        colour = "white" if np.greater(image.norm(score), 0.6) else "black"
        weight = "bold" if score == np.nanmax(table) else None
        ax.text(column, row, f"{score:.3f}", ha="center", va="center", color=colour, weight=weight)
    ax.set_xticks(range(len(columns)), columns)
    ax.set_yticks(range(len(rows)), rows)
    ax.set(xlabel=_plain(across), ylabel=_plain(up))
    ax.figure.colorbar(image, ax=ax, label="mean test score")
    return ax
