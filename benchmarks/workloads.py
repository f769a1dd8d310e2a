"""Data sets with their parameters: generated ones, and those in a folder of .npz files.

A file holds ``y``, and ``X`` or the CSR parts ``data``, ``indices``, ``indptr`` and ``shape``.
Its first ``n_train`` rows are for training; without that entry, 80% after a seeded shuffle are.
"""

import gzip
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
HELD_OUT = 20_000


@dataclass(frozen=True)
class Workload:
    load: Callable  # gives X, y, X_test, y_test
    parameters: dict = field(default_factory=dict)
    estimator: str = "SVC"


def _split(X, y, train):
    return X[:train], y[:train], X[train:], y[train:]


def wave(rows, features=2):
    """Gaussian rows, a smooth boundary and much label noise."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows + HELD_OUT, features))
    ripples = np.sin(X[:, 2:] * np.roll(X[:, 2:], 1, axis=1)).sum(axis=1)
    height = X[:, 1] - np.sin(2 * X[:, 0]) + ripples / 2
    return _split(X, (height + rng.standard_normal(len(X)) / 2 > 0).astype(int), rows)


def patches(rows):
    """A unit square with a fine, warped checkerboard."""
    rng = np.random.default_rng(0)
    X = rng.random((rows + HELD_OUT, 2))
    east, north = 60 * X[:, 0], 60 * X[:, 1]
    height = np.sin(east + 2 * np.sin(north / 3)) * np.sin(north + 2 * np.cos(east / 4))
    return _split(X, (height + rng.standard_normal(len(X)) / 5 > 0).astype(int), rows)


def from_file(path, scale=True, target=np.asarray):
    """Dense columns are standardised if ``scale``; sparse rows get unit length."""
    from sklearn.preprocessing import StandardScaler, normalize

    with np.load(path) as file:
        y, train = target(file["y"]), int(file.get("n_train", 0))
        if "X" in file:
            X = file["X"].astype(np.float64)
        else:
            csr = file["data"].astype(np.float64), file["indices"], file["indptr"]
            X = normalize(sp.csr_matrix(csr, shape=file["shape"]))
    if not train:
        shuffle = np.random.default_rng(0).permutation(len(y))
        X, y, train = X[shuffle], y[shuffle], int(0.8 * len(y))
    if scale and not sp.issparse(X):
        X = StandardScaler().fit(X[:train]).transform(X)
    return _split(X, y, train)


def fashion():
    parts = []
    for split in "train", "t10k":
        images = gzip.decompress((FASHION / f"{split}-images-idx3-ubyte.gz").read_bytes())
        labels = gzip.decompress((FASHION / f"{split}-labels-idx1-ubyte.gz").read_bytes())
        parts += (
            np.frombuffer(images[16:], np.uint8).reshape(-1, 784) / 255,
            np.frombuffer(labels[8:], np.uint8),
        )
    return parts


# name: (file, parameters, how to read it)
_KNOWN = {
    "a9a": ("a9a", {"C": 1, "gamma": 0.05}, {"scale": False}),
    "a9a-hard": ("a9a", {"C": 100}, {"scale": False}),
    "w8a": ("w8a", {"C": 8, "gamma": 0.03}, {"scale": False}),
    "cod-rna": ("cod_rna", {"C": 10}, {}),
    "ijcnn1": ("ijcnn1", {"C": 32, "gamma": 0.1}, {}),
    "electricity": ("electricity", {"C": 100, "gamma": 1.0}, {}),
    "skin": ("skin", {"C": 10}, {}),
    "covertype": ("covertype_50k", {"C": 100, "gamma": 0.2}, {"target": lambda y: y == 2}),
    "flights-late": ("flights", {"C": 1}, {"target": lambda y: y > 15}),
    "reuters": ("reuters", {"C": 10, "gamma": 1.0}, {}),
    "letter": ("letter", {"C": 16, "gamma": 0.25}, {}),
    "shuttle": ("shuttle", {"C": 100}, {}),
    "sector": ("sector", {"C": 10, "gamma": 1.0}, {}),
    "diamonds": ("diamonds", {"C": 10, "epsilon": 0.1}, {"target": np.log}),
}


def workloads(folder=None):
    """A file that is not known by name is a classification with default parameters."""
    found = {}
    files = {path.stem: path for path in sorted(Path(folder).glob("*.npz"))} if folder else {}
    for name, (stem, parameters, reading) in _KNOWN.items():
        if stem in files:
            estimator = "SVR" if "epsilon" in parameters else "SVC"
            found[name] = Workload(
                partial(from_file, files[stem], **reading), parameters, estimator
            )
    for stem in sorted(
        files.keys() - {"covtype", "kdd_http", *(known[0] for known in _KNOWN.values())}
    ):
        found[stem] = Workload(partial(from_file, files[stem]))
    if folder and FASHION.exists():
        found["fashion"] = Workload(fashion, {"C": 10})
    if not folder:
        found["wave-50k"] = Workload(partial(wave, 50_000), {"C": 1, "gamma": 0.5})
        found["wave8-50k"] = Workload(partial(wave, 50_000, 8), {"C": 1})
    found["wave-200k"] = Workload(partial(wave, 200_000), {"C": 1, "gamma": 0.5})
    found["patches-200k"] = Workload(partial(patches, 200_000), {"C": 1, "gamma": 2000.0})
    return found | shapes(folder)


def faint(rows):
    """One row in five is positive, and the columns say little about which."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows + HELD_OUT, 6))
    signal = 0.3 * X[:, 0] + 0.2 * np.sin(2 * X[:, 1])
    return _split(X, (signal + rng.standard_normal(len(X)) > 0.9).astype(int), rows)


def forest(path, rows):
    """Lodgepole pine against the other cover types, with each column between 0 and 1."""
    X, y, X_test, y_test = from_file(path, scale=False, target=lambda y: y == 2)
    least, span = X.min(axis=0), np.ptp(X, axis=0)
    X, X_test = (X[:rows] - least) / span, (X_test[:HELD_OUT] - least) / span
    return X, y[:rows], X_test, y_test[:HELD_OUT]


def long_fits(folder=None):
    """For measuring what more workers gain. No peer finishes them in reasonable time."""
    found = {
        "faint-100k": Workload(partial(faint, 100_000)),
        "wave8-400k": Workload(partial(wave, 400_000, 8)),
        "wave8-600k": Workload(partial(wave, 600_000, 8)),
        "wave8-1m": Workload(partial(wave, 1_000_000, 8)),
    }
    if folder and (path := Path(folder) / "covtype.npz").exists():
        for name, rows in ("covertype-150k", 150_000), ("covertype-full", None):
            found[name] = Workload(partial(forest, path, rows), {"C": 32, "gamma": 32.0})
    if folder and FASHION.exists():
        options = {"memory_limit": "4GB"}
        found["fashion-discriminant"] = Workload(fashion, options, "KernelDiscriminantAnalysis")
    return found


def embeddings(rows, features, classes, noise=1.0):
    """Rows of unit length whose spectrum decays, with three clumps for each class."""
    from sklearn.preprocessing import normalize

    rng = np.random.default_rng(0)
    clumps = 0.7 * rng.standard_normal((classes, 3, features))
    y = rng.integers(0, classes, rows + 5000)
    X = clumps[y, rng.integers(0, 3, len(y))] + noise * rng.standard_normal((len(y), features))
    X *= np.arange(1, features + 1) ** -0.5
    turn = np.linalg.qr(rng.standard_normal((features, features)))[0]
    return _split(normalize(X @ turn).astype(np.float32), y, rows)


def rare(rows, features, share, seed=0):
    """Correlated, skewed columns, and a rare class that is shifted along a few of their factors."""
    rng, total = np.random.default_rng(seed), rows + HELD_OUT
    y = (rng.random(total) < share).astype(int)
    factors = rng.standard_normal((total, 20))
    factors[:, :5] += y[:, None] * rng.gamma(4, 0.5, (total, 1))
    X = (
        factors @ rng.standard_normal((20, features)) / 4
        + rng.standard_normal((total, features)) / 2
    )
    X[:, ::3] = np.exp(X[:, ::3] / 2)
    return _split((X - X.mean(axis=0)) / X.std(axis=0), y, rows)


def tails(rows, features, seed=0):
    """Half of the columns are log-normal, so that a few rows lie a hundred deviations out."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows + HELD_OUT, features))
    height = X[:, 0] + np.sin(2 * X[:, 1]) * X[:, 3] + X[:, 2] / 2 + np.cos(X[:, 5] + X[:, 7]) / 2
    y = (height + 0.5 * rng.standard_normal(len(X)) > 0.2).astype(int)
    X[:, ::2] = np.exp(X[:, ::2] * np.linspace(0.5, 2, len(X.T[::2])))
    return _split((X - X.mean(axis=0)) / X.std(axis=0), y, rows)


def _first(rows, load, target=np.asarray):
    X, y, X_test, y_test = load()
    return X[:rows], target(y[:rows]), X_test[:HELD_OUT], target(y_test[:HELD_OUT])


def shapes(folder=None):
    """Wide dense rows, a rare class and heavy tails. The last four played no part in tuning."""
    flights, diamonds = (Path(folder or "") / f"{stem}.npz" for stem in ("flights", "diamonds"))
    shirts = partial(_first, 16_000, fashion, lambda y: y == 6)
    delayed = partial(_first, 40_000, partial(from_file, flights), lambda y: y > 180)
    dear = partial(_first, 20_000, partial(from_file, diamonds), lambda y: y > 2400)
    found = {
        "shirts": (FASHION, Workload(shirts, {"C": 10})),
        "rare-74": (None, Workload(partial(rare, 32_000, 74, 0.01), {"C": 10})),
        "tails-8": (None, Workload(partial(tails, 16_500, 8), {"C": 30})),
        "topics-10": (None, Workload(partial(embeddings, 16_000, 784, 10, 1.5), {"C": 10})),
        "topics-2": (None, Workload(partial(embeddings, 24_000, 384, 2, 2.0), {"C": 3})),
        "garments-10": (FASHION, Workload(partial(_first, 16_000, fashion), {"C": 10})),
        "flights-rare": (flights, Workload(delayed, {"C": 10})),
        "diamonds-dear": (diamonds, Workload(dear, {"C": 30})),
    }
    return {name: one for name, (path, one) in found.items() if path is None or path.exists()}


def documents(rows, vocabulary=100_000, length=80):
    """Sparse rows of unit length, whose words follow Zipf's law."""
    from sklearn.preprocessing import normalize

    rng, total = np.random.default_rng(0), rows + 5000
    words = (vocabulary ** rng.random(total * length)).astype(int) - 1
    places = np.repeat(np.arange(total), length), words
    X = normalize(sp.csr_matrix((np.log(2 + words), places), shape=(total, vocabulary)))
    topic = rng.standard_normal(vocabulary) * (np.arange(vocabulary) < vocabulary // 5)
    return _split(X, (X @ topic + 0.3 * rng.standard_normal(total) > 0).astype(int), rows)


def ratings(rows):
    """Two marks out of twelve, so that only 144 rows are distinct."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 12, (rows + HELD_OUT, 2)).astype(float)
    return _split(X, (X[:, 1] - X[:, 0] + 4 * rng.standard_normal(len(X)) > 6).astype(int), rows)


def corners(folder=None):
    """Linear kernels, raw columns, repeated rows, many classes and large C."""
    linear = {"kernel": "linear"}
    many = {"C": 10, "memory_limit": "2GB"}
    found = {
        "linear-1m": Workload(partial(wave, 1_000_000, 20), linear),
        "linear-words": Workload(partial(documents, 100_000), linear),
        "ratings": Workload(partial(ratings, 400_000)),
        "classes-100": Workload(partial(embeddings, 30_000, 384, 100), {"C": 10}),
        "classes-600": Workload(partial(embeddings, 3000, 128, 600, 0.7), many),
        "classes-1000": Workload(partial(embeddings, 20_000, 128, 1000, 0.7), many),
    }
    pine = {"target": lambda y: y == 2}
    for name, stem, parameters, reading in (
        ("linear-cover", "covertype_50k", linear | {"C": 100}, pine),
        ("linear-raw", "covertype_50k", linear, pine | {"scale": False}),
        ("linear-sector", "sector", linear, {}),
        ("cod-rna-stiff", "cod_rna", {"C": 1e4}, {}),
        ("electricity-stiff", "electricity", {"C": 1e4, "gamma": 0.5}, {}),
        ("diamonds-price", "diamonds", {"C": 1e4, "epsilon": 50}, {}),
    ):
        if folder and (path := Path(folder) / f"{stem}.npz").exists():
            estimator = "SVR" if "epsilon" in parameters else "SVC"
            found[name] = Workload(partial(from_file, path, **reading), parameters, estimator)
    return found
