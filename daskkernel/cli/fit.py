"""``daskkernel fit``"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import daskkernel as dk
from daskkernel.cli import options as shared
from daskkernel.cli.options import say

_MODELS = {"svc": "SVC", "svr": "SVR", "kda": "KernelDiscriminantAnalysis"}
_SEARCHED_C = [0.3, 1.0, 3.0, 10.0, 30.0, 100.0]
_SEARCHED_GAMMA = [0.25, 1.0, 4.0]  # times the default
_FOLDS = 3


def _number_or_word(text: str) -> float | str:
    with suppress(ValueError):
        return float(text)
    return text


def _estimator(kind: str, given: dict[str, Any]) -> Any:
    from daskkernel.estimators.parameters import check_parameters

    model = getattr(dk, _MODELS[kind])()
    given = {name: value for name, value in given.items() if value is not None}
    if foreign := given.keys() - model.get_params().keys():
        option = min(foreign).replace("_", "-")
        raise ValueError(f"--{option} does not apply to --model {kind}. Leave it out.")
    check_parameters(model.set_params(**given).get_params())
    return model


def _searched(model: Any, given: dict[str, Any], X: Any, y: Any) -> Any:
    """Over what the user has not fixed. Files are often sorted, so the folds are shuffled."""
    import numpy as np
    from sklearn.model_selection import KFold, StratifiedKFold

    grid: dict[str, Any] = {"C": _SEARCHED_C} if hasattr(model, "C") and given["C"] is None else {}
    if model.kernel != "linear" and given["gamma"] is None:
        usual = (
            1 / X.shape[1]
            if model.standardize
            else dk.KernelMatrix(X, memory_limit=model.memory_limit).kernel.gamma
        )
        grid["gamma"] = [usual * factor for factor in _SEARCHED_GAMMA]
    if not grid:
        raise ValueError("--search has neither C nor gamma left to choose. Leave it out.")
    regression = isinstance(model, dk.SVR)
    if not regression and np.unique_counts(y).counts.min() < _FOLDS:
        raise ValueError(f"--search needs {_FOLDS} rows of every class. Add rows, or leave it out.")
    splitter = KFold if regression else StratifiedKFold
    folds = splitter(_FOLDS, shuffle=True, random_state=model.random_state or 0)
    search = dk.KernelSearchCV(model, grid, cv=folds, error_score="raise").fit(X, y)
    best = ", ".join(f"{name}={value:.3g}" for name, value in search.best_params_.items())
    say(f"The search chose {best}, with a cross-validated score of {search.best_score_:.4f}.")
    return search.best_estimator_


@click.command()
@click.argument("data")
@click.argument("output", metavar="MODEL", type=click.Path(dir_okay=False, path_type=Path))
@shared.column_options
@click.option(
    "--model",
    "kind",
    type=click.Choice(list(_MODELS), case_sensitive=False),
    default="svc",
    show_default=True,
)
@click.option("--scale/--no-scale", default=True, help="Standardise dense columns (the default).")
@click.option("--search", is_flag=True, help="Choose C and gamma by cross-validation.")
@click.option("-C", "--C", "C", type=float, help="Cost of an error, for svc and svr.")
@click.option("--kernel", type=click.Choice(["rbf", "linear", "poly", "sigmoid", "laplacian"]))
@click.option("--gamma", type=_number_or_word, metavar="FLOAT|scale|auto")
@click.option("--degree", type=int)
@click.option("--coef0", type=float)
@click.option("--epsilon", type=float, help="Errors that cost nothing, for svr.")
@click.option("--class-weight", type=click.Choice(["balanced"]))
@click.option("--multi-class", type=click.Choice(["ovo", "ovr"]))
@click.option("--probability", is_flag=True, default=None, help="Calibrate probabilities, for svc.")
@click.option(
    "--alpha", type=_number_or_word, metavar="FLOAT|auto", help="The penalty's strength, for kda."
)
@click.option("--penalty", type=click.Choice(["rkhs", "coef"]))
@click.option("--solver", type=click.Choice(["lanczos", "randomized"]))
@click.option("--n-components", type=int)
@click.option(
    "--polish/--no-polish",
    default=None,
    help="--no-polish gives an approximate model, in linear time.",
)
@click.option("--compression", type=click.Choice(["auto", "nystrom", "fourier", "hss", "none"]))
@click.option("--rank", type=int)
@click.option("--tol", type=float)
@click.option("--max-iter", type=int)
@click.option("--max-time", type=float, metavar="SECONDS")
@click.option("--random-state", type=int)
@click.option("--device", type=click.Choice(["cpu", "cuda"]))
@shared.running_options
def fit(
    data: str,
    output: Path,
    target: str | None,
    kind: str,
    scale: bool,
    search: bool,
    scheduler: str | None,
    **given: Any,
) -> None:
    """Fit a model to DATA, and save it as MODEL."""
    from daskkernel.files.datasets import read_dataset
    from daskkernel.files.paths import expand, named_kind
    from daskkernel.matrix.job import Job

    paths, reading = expand(data), shared.reading_from(given)
    shared.protect_inputs(output, paths)
    if named_kind(output):
        raise ValueError(
            f"{output} is named like a data file, so it was not replaced. Quote a glob, and name the model last."
        )
    model = _estimator(kind, given | {"memory_limit": shared.working_limit(given["memory_limit"])})
    with shared.connected(scheduler), Job.start(model.memory_limit, model.store).running() as job:
        dataset = read_dataset(
            paths, target, "numbers" if kind == "svr" else "labels", reading, job
        )
        X = dataset.X
        y = dataset.targets if kind == "svr" else dataset.classes(reading)
        schema = dataset.schema
        del dataset
        for name, values in schema.categories.items():
            say(f"One-hot encoded the text column {name!r}, which has {len(values)} values.")
        model.set_params(standardize=scale and not schema.libsvm)
        model = _searched(model, given, X, y) if search else model.fit(X, y)
    model.file_schema_ = vars(schema)
    model.save(output)
    say(
        f"Fitted {_MODELS[kind]} to {len(y):,} rows of {X.shape[1]:,} features "
        f"in {model.report_.timings['total']:.1f} s, and saved {output}."
    )
