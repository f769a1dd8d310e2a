"""``daskkernel fit``"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import daskkernel as dk
from daskkernel.cli import options as shared
from daskkernel.cli.options import choice, say, switch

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


@click.command()
@click.argument("data")
@click.argument("output", metavar="MODEL", type=shared.FILE)
@shared.column_options
@click.option(
    "--model",
    "kind",
    type=click.Choice(list(_MODELS), case_sensitive=False),
    default="svc",
    show_default=True,
)
@switch("scale", "Standardise the columns; by default, unless they are sparse.")
@click.option("--search", is_flag=True, help="Choose C and gamma by cross-validation.")
@_number(
    "-C",
    "--C",
    "C",
    words="scale",
    help="Cost of an error: 1 for svc; for svr, the target's standard deviation.",
)
@choice("--kernel", "rbf", "linear", "poly", "sigmoid", "laplacian", "matern")
@_number("--gamma", words="scale|auto")
@click.option("--degree", type=int)
@click.option("--coef0", type=float)
@click.option("--smoothness", type=float, metavar="0.5|1.5|2.5", help="Of the matern kernel.")
@_number(
    "--epsilon", words="scale", help="Errors that cost nothing, for svr: a tenth of that deviation."
)
@click.option("--nu", type=float, help="The share of outliers or of errors, at most.")
@choice("--loss", "hinge", "squared_hinge", "epsilon_insensitive", "squared_epsilon_insensitive")
@choice("--class-weight", "balanced")
@choice("--multi-class", "ovo", "ovr")
@click.option("--probability", is_flag=True, default=None, help="Calibrate probabilities, for svc.")
@_number("--alpha", words="auto", help="The penalty's strength, for kda and ridge.")
@choice("--penalty", "rkhs", "coef")
@choice("--solver", "lanczos", "randomized")
@click.option("--n-components", type=int)
@switch("polish", "--no-polish gives an approximate model, in linear time.")
@choice("--compression", "auto", "nystrom", "fourier", "hss", "none")
@click.option("--rank", type=int)
@click.option("--tol", type=float)
@click.option("--max-iter", type=int)
@click.option("--max-time", type=float, metavar="SECONDS")
@click.option("--random-state", type=int)
@choice("--device", "cpu", "cuda")
@shared.running_options
@click.option(
    "--store", metavar="FOLDER", help="A folder or URL for checkpoints and spilled blocks."
)
def fit(data: str, output: Path, kind: str, scale: bool | None, search: bool, **given: Any) -> None:
    """Fit a model to DATA, and save it as MODEL."""
    from daskkernel.files.datasets import read_dataset
    from daskkernel.files.paths import expand, named_kind
    from daskkernel.io.job import Job

    paths, reading = expand(data), shared.reading_from(given)
    target, scheduler = given.pop("target"), given.pop("scheduler")
    shared.protect_inputs(output, paths)
    if named_kind(output):
        raise ValueError(
            f"{output} is named like a data file, so it was not replaced. Quote a glob, and name the model last."
        )
    given["memory_limit"] = shared.working_limit(given["memory_limit"])
    given = {name: value for name, value in given.items() if value is not None}
    model = _estimator(kind, given)
    if search and shared.target_kind(model) is None:
        raise ValueError(f"--search has no score to go by for --model {kind}. Leave it out.")
    with shared.connected(scheduler), Job.start(model.memory_limit, model.store).running() as job:
        target_kind = shared.target_kind(model)
        dataset = read_dataset(paths, target, target_kind, reading, job)
        X, schema = dataset.X, dataset.schema
        y = dataset.classes(reading) if target_kind == "labels" else dataset.targets
        del dataset
        for name, values in schema.categories.items():
            say(f"One-hot encoded the text column {name!r}, which has {len(values)} values.")
        model.set_params(standardize=not schema.libsvm if scale is None else scale)
        if search:
            from daskkernel.cli.search import choose

            choose(model, set(given), X, y)
        model.fit(X, y)
    model.file_schema_ = schema.described()
    model.save(output)
    say(
        f"Fitted {_MODELS[kind]} to {X.shape[0]:,} rows of {X.shape[1]:,} features "
        f"in {model.report_.timings['total']:.1f} s, and saved {output}."
    )
