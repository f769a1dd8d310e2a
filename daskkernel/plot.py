"""Figures of models and matrices. Each function draws on ``ax``, or a new one, and returns it."""

from itertools import chain, pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

try:
    import matplotlib.pyplot as plt
    from matplotlib.collections import PatchCollection
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Rectangle
except ImportError as error:
    raise ImportError(
        "daskkernel.plot needs matplotlib. Run `pip install matplotlib`, or install the extra 'plot'."
    ) from error

from daskkernel.io.ingest import as_matrix, compute_vectors
from daskkernel.native.sampling import spread_sample
from daskkernel.runtime.current import current_executor

_MOST_POINTS = 4000
_GRID = 400  # points along each side of a boundary's picture
_MOST_LEVELS = 7  # of an HSS tree; deeper blocks would be too small to see


def _axes(ax: Any) -> Any:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _plain(text: Any) -> str:
    return str(text).replace("$", r"\$")


def _colours(count: int) -> Any:
    if count <= 10:
        return plt.get_cmap("tab10")(np.arange(count))
    return plt.get_cmap("turbo")(np.linspace(0, 1, count))


def _dense(rows: Any) -> np.ndarray:
    return np.asarray(rows.toarray() if sp.issparse(rows) else rows, np.float64)


def _sample(X: Any, y: Any) -> tuple[Any, np.ndarray]:
    X, y = compute_vectors([as_matrix(X), y], current_executor())
    rows = spread_sample(X.shape[0], _MOST_POINTS)
    return getattr(X, "iloc", X)[rows], np.asarray(y)[rows]


def _scatter(ax: Any, points: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> list[Any]:
    colours = _colours(len(classes))
    return [
        ax.scatter(*points[labels == label].T, s=7, color=colour, linewidths=0)
        for label, colour in zip(classes, colours, strict=True)
    ]


def _legend(ax: Any, handles: list[Any], names: list[Any]) -> None:
    ax.legend(
        handles,
        list(map(_plain, names)),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        markerscale=2,
        ncols=1 + len(names) // 16,
    )


def convergence(model: Any, ax: Any = None) -> Any:
    """The residuals in a fitted model's ``report_.history``, phase by phase."""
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
        if steps := [
            (k + 1, getattr(step, field)) for k, step in enumerate(history) if step.phase == phase
        ]:
            ax.plot(*np.transpose(steps), marker=".", label=label)
    if hasattr(model, "tol"):
        ax.axhline(model.tol, color="grey", linestyle=":", label="tol")
    ax.set(yscale="log", xlabel="iteration or round", ylabel="distance from the optimum")
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.legend(frameon=False)
    return ax


def decision_boundary(model: Any, X: Any, y: Any, ax: Any = None) -> Any:
    """The predicted regions of a classifier of two features, some rows, and the support vectors."""
    if model.n_features_in_ != 2:
        raise ValueError(
            f"A boundary needs a model of two features; this has {model.n_features_in_}. Try embedding()."
        )
    X, y = _sample(X, y)
    ax = _axes(ax)
    classes = model.classes_
    points = _dense(X)
    margin = 0.04 * np.ptp(points, axis=0) + 1e-12
    xs, ys = np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, _GRID).T
    grid = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    if hasattr(X, "columns"):
        grid = type(X)(grid, columns=X.columns)
    regions = classes.searchsorted(model.predict(grid))
    ax.pcolormesh(
        xs,
        ys,
        regions.reshape(_GRID, _GRID),
        cmap=ListedColormap(_colours(len(classes))),
        vmin=-0.5,
        vmax=len(classes) - 0.5,
        alpha=0.18,
        rasterized=True,
    )
    handles = _scatter(ax, points, y, classes)
    names = list(classes)
    if len(vectors := _dense(getattr(model, "support_vectors_", ()))):
        shown = vectors[spread_sample(len(vectors), _MOST_POINTS // 8)]
        handles.append(
            ax.scatter(*shown.T, s=20, facecolors="none", edgecolors="black", linewidths=0.4)
        )
        names.append(
            "support vectors"
            if len(shown) == len(vectors)
            else f"support vectors\n({len(shown)} of {len(vectors):,})"
        )
    labels = list(map(_plain, getattr(X, "columns", ["feature 0", "feature 1"])))
    ax.set(xlim=xs[[0, -1]], ylim=ys[[0, -1]], xlabel=labels[0], ylabel=labels[1])
    _legend(ax, handles, names)
    return ax


def hss_structure(H: Any, ax: Any = None) -> Any:
    """The blocks of an HSS matrix in the tree's order, each coloured by its rank; leaves in black."""
    ax = _axes(ax)
    edges = np.cumsum([0, *map(len, H.leaf_rows)])
    boxes = []
    ranks = []
    depth = min((len(edges) - 1).bit_length() - 1, _MOST_LEVELS)
    for level in range(1, depth + 1):
        ends = edges[:: (len(edges) - 1) >> level]
        for node in range(2**level):
            other, rank = node ^ 1, H.ranks[2**level - 1 + node]
            box = Rectangle(
                (ends[other], ends[node]),
                ends[other + 1] - ends[other],
                ends[node + 1] - ends[node],
            )
            boxes.append(box)
            ranks.append(rank)
            if level <= 3:
                ax.text(
                    *box.get_center(), rank, ha="center", va="center", fontsize=15 - 2.5 * level
                )
    blocks = PatchCollection(
        boxes,
        cmap="YlOrBr",
        edgecolor="white",
        linewidth=0.5,
        array=ranks,
        clim=(0, 1.3 * max(ranks, default=1)),
    )
    ends = edges[:: (len(edges) - 1) >> depth]
    ax.add_collection(blocks)
    ax.add_collection(
        PatchCollection([Rectangle((a, a), b - a, b - a) for a, b in pairwise(ends)], color="black")
    )
    ax.set(
        xlim=(0, edges[-1]),
        ylim=(edges[-1], 0),
        aspect="equal",
        title=f"{H.nbytes / edges[-1] / 1e3:.1f} kB a row, error {H.error:.0e}",
    )
    ax.figure.colorbar(blocks, ax=ax, label="rank")
    return ax


def embedding(model: Any, X: Any, y: Any, ax: Any = None) -> Any:
    """Rows on a transformer's first two directions; or, if it has one, a histogram for each class."""
    X, y = _sample(X, y)
    ax = _axes(ax)
    points = np.asarray(model.transform(X))
    classes = np.unique(y)
    if points.shape[1] > 1:
        handles = _scatter(ax, points[:, :2], y, classes)
    else:
        bins = np.histogram_bin_edges(points, 50)
        handles = [
            ax.hist(points[y == c, 0], bins, color=colour, alpha=0.6)[2][0]
            for c, colour in zip(classes, _colours(len(classes)), strict=True)
        ]
    ax.set(xlabel="direction 1", ylabel="direction 2" if points.shape[1] > 1 else "rows")
    _legend(ax, handles, list(classes))
    return ax


def spectrum(K: Any, k: int = 50, ax: Any = None) -> Any:
    """The ``k`` largest eigenvalues of a kernel or HSS matrix. A steep fall means a low rank."""
    ax = _axes(ax)
    values = K.eigh(min(k, K.shape[0]), tol=1e-5)[0]
    ax.plot(1 + np.arange(len(values)), values, marker=".")
    ax.set(yscale="log", xlabel="number", ylabel="eigenvalue")
    return ax


def _settings(candidates: list[dict[str, Any]], name: str) -> tuple[list[str], list[int]]:
    """A parameter's distinct values as tick labels, and each candidate's place among them."""
    values = [candidate.get(name, "") for candidate in candidates]
    keys = list(map(str, values))
    labels = {
        key: f"{value:.3g}" if isinstance(value, float) else _plain(value)
        for key, value in zip(keys, values, strict=True)
    }
    return list(labels.values()), list(map(list(labels).index, keys))


def search_heatmap(search: Any, ax: Any = None) -> Any:
    """A fitted search's mean test score over its first two parameters; the best over any others."""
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
        colour = "white" if image.norm(score) > 0.6 else "black"
        weight = "bold" if score == np.nanmax(table) else None
        ax.text(column, row, f"{score:.3f}", ha="center", va="center", color=colour, weight=weight)
    ax.set_xticks(range(len(columns)), columns)
    ax.set_yticks(range(len(rows)), rows)
    ax.set(xlabel=_plain(across), ylabel=_plain(up))
    ax.figure.colorbar(image, ax=ax, label="mean test score")
    return ax
