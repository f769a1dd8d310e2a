"""The options of ``fit`` and ``evaluate``, and the model and the rows that they stand for."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

import daskkernel as dk
from daskkernel.cli import options as shared
from daskkernel.cli.options import choice, flag, repeatable, say, switch, valued

if TYPE_CHECKING:
    from daskkernel.files.datasets import Dataset
    from daskkernel.io.rows import Rows
    from daskkernel.native.types import Labels

_MODELS = {
    "svc": "SVC",
    "svr": "SVR",
    "nu-svc": "NuSVC",
    "nu-svr": "NuSVR",
    "one-class": "OneClassSVM",
    "linear-svc": "LinearSVC",
    "linear-svr": "LinearSVR",
    "ridge": "KernelRidge",
    "pca": "KernelPCA",
    "kda": "KernelDiscriminantAnalysis",
}
# Where a table is served better than by scikit-learn's defaults.
_DEFAULTS: dict[str, dict[str, object]] = {
    "svr": {"C": "scale", "epsilon": "scale"},
    "ridge": {"kernel": "rbf", "gamma": "scale", "alpha": "auto", "fit_intercept": True},
    "pca": {"kernel": "rbf", "gamma": "scale", "n_components": 2},
}


def _number_or_word(text: str) -> float | str:
    with suppress(ValueError):
        return float(text)
    return text


def _number(*names: str, words: str, help: str = "") -> shared.Decorator:
    return click.option(*names, type=_number_or_word, metavar=f"FLOAT|{words}", help=help)


def _estimator(kind: str, given: dict[str, Any]) -> shared.Model:
    from daskkernel.estimators.parameters import check_parameters
    from daskkernel.kernels.families import FAMILIES

    model = getattr(dk, _MODELS[kind])(**_DEFAULTS.get(kind, {}))
    if foreign := given.keys() - model.get_params().keys():
        option = min(foreign).replace("_", "-")
        raise ValueError(f"--{option} does not apply to --model {kind}. Leave it out.")
    check_parameters(model.set_params(**given))
    for name in "gamma", "degree", "coef0", "smoothness":
        kernels = [kernel for kernel, family in FAMILIES.items() if name in family.parameters]
        if name in given and model.kernel not in kernels:
            raise ValueError(
                f"--{name} does not apply to the {model.kernel} kernel. Leave it out, or pass --kernel {kernels[0]}."
            )
    if "rank" in given and model.compression == "none":
        raise ValueError("--rank does not apply to --compression none. Leave it out.")
    return model


_KINDS = click.Choice(list(_MODELS), case_sensitive=False)
_LOSSES = "hinge", "squared_hinge", "epsilon_insensitive", "squared_epsilon_insensitive"
_COST = "Cost of an error: 1 for svc; for svr, the target's standard deviation."
_EPSILON = "Errors that cost nothing, for svr: a tenth of that deviation."
fit_options = shared.options(
    shared.column_options,
    click.option("--model", "kind", type=_KINDS, default="svc", show_default=True),
    switch("scale", "Standardise the columns; by default, unless they are sparse."),
    flag("--search", "Choose C and gamma by cross-validation."),
    shared.metric_option,
    _number("-C", "--C", "C", words="scale", help=_COST),
    choice("--kernel", "rbf", "linear", "poly", "sigmoid", "laplacian", "matern"),
    _number("--gamma", words="scale|auto"),
    click.option("--degree", type=int),
    click.option("--coef0", type=float),
    click.option("--smoothness", type=float, metavar="0.5|1.5|2.5", help="Of the matern kernel."),
    _number("--epsilon", words="scale", help=_EPSILON),
    click.option("--nu", type=float, help="The share of outliers or of errors, at most."),
    choice("--loss", *_LOSSES),
    repeatable("--class-weight", "balanced|LABEL=WEIGHT", "May be repeated."),
    choice("--multi-class", "ovo", "ovr"),
    flag("--probability", "Calibrate probabilities, for svc.", default=None),
    _number("--alpha", words="auto", help="The penalty's strength, for kda and ridge."),
    choice("--penalty", "rkhs", "coef"),
    choice("--solver", "lanczos", "randomized"),
    click.option("--n-components", type=int),
    switch("polish", "--no-polish gives an approximate model, in linear time."),
    choice("--compression", "auto", "nystrom", "fourier", "hss", "none"),
    click.option("--rank", type=int),
    click.option("--tol", type=float),
    click.option("--max-iter", type=int),
    click.option("--max-time", type=float, metavar="SECONDS"),
    click.option("--random-state", type=int),
    choice("--device", "cpu", "cuda"),
    shared.running_options,
    valued("--store", "FOLDER", "A folder or URL for checkpoints and spilled blocks."),
)


def _class_weight(words: tuple[str, ...], y: "Labels") -> str | dict[object, float]:
    """A label is as the file spells it."""
    import numpy as np

    if words == ("balanced",):
        return "balanced"
    known, weights = np.unique(y).tolist(), {}
    lists = (word.split(",") if word.count("=") > 1 else [word] for word in words)
    for text, _, weight in (pair.rpartition("=") for pairs in lists for pair in pairs):
        label = text.strip() if y.dtype == object else _number_or_word(text)
        if label not in known or isinstance(_number_or_word(weight), str):
            raise ValueError(
                f"--class-weight takes balanced, or LABEL=WEIGHT for labels among {known[:12]}; "
                f"got {text + '=' * bool(text) + weight!r}."
            )
        weights[known[known.index(label)]] = float(weight)
    return weights


class Task(NamedTuple):
    model: shared.Model
    dataset: "Dataset"
    y: "Labels | None"
    metric: str | None
    fixed: set[str] | None  # the parameters that a search leaves alone; None for no search

    def fit(self, X: "Rows", y: "Labels | None") -> shared.Model:
        from sklearn.base import clone

        model = clone(self.model)
        if self.fixed is not None:
            from daskkernel.cli.search import choose

            choose(model, self.fixed, X, y, self.metric)  # type: ignore[arg-type]
        return model.fit(X, y)


@contextmanager
def prepared(paths: list[Path], given: dict[str, Any]) -> Iterator[Task]:
    """The file is read, and the cluster is connected."""
    from daskkernel.cli.judging import chosen_metric
    from daskkernel.files.datasets import read_dataset
    from daskkernel.io.job import Job

    reading, names = shared.reading_from(given), "kind scale search metric target scheduler"
    kind, scale, search, metric, target, scheduler = map(given.pop, names.split())
    weights = given["class_weight"]
    given["class_weight"] = "balanced" if weights else None
    given["memory_limit"] = shared.working_limit(given["memory_limit"])
    given = {name: value for name, value in given.items() if value is not None}
    target_kind = shared.target_kind(model := _estimator(kind, given))
    if target_kind is None and (search or metric):
        raise ValueError(f"--model {kind} has no target, so no score to search or judge by.")
    metric = target_kind and chosen_metric(metric, target_kind == "labels")
    with shared.connected(scheduler), Job.start(model.memory_limit, model.store).running() as job:
        dataset = read_dataset(paths, target, target_kind, reading, job)
        y = dataset.classes(reading) if target_kind == "labels" else dataset.targets
        for name, values in dataset.schema.categories.items():
            say(f"One-hot encoded the text column {name!r}, which has {len(values)} values.")
        model.set_params(standardize=not dataset.schema.libsvm if scale is None else scale)
        if weights:
            model.set_params(class_weight=_class_weight(weights, y))
        yield Task(model, dataset._replace(targets=None), y, metric, set(given) if search else None)
