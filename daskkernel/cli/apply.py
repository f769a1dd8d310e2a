"""``daskkernel predict``, ``score`` and ``transform``: a saved model, on a file, block by block."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import click

import daskkernel as dk
from daskkernel.cli import options as shared
from daskkernel.cli.options import Model

if TYPE_CHECKING:
    from daskkernel.files.datasets import Rows
    from daskkernel.files.schema import Schema
    from daskkernel.native.types import Labels

Blocks: TypeAlias = Iterator["Rows"]

_OPEN_WIDTH = 1 << 22
_CARRIED = "Copy it to the output, such as an id."

_model_and_data = shared.options(
    shared.model_argument, click.argument("data"), shared.text_options, shared.running_options
)
_output = shared.options(
    click.option(
        "-o", "--output", type=shared.FILE, help="Write here; .csv, .tsv and .parquet are tables."
    ),
    shared.choice("--missing", "error", "fill", help="By default, as in the fit."),
)


def _schema_of(model: Model, first: Path, target: str | None, filling: bool) -> "Schema":
    """A model that was fitted in Python has only its feature names, or their number."""
    from daskkernel.files.datasets import is_sparse
    from daskkernel.files.schema import Schema

    if hasattr(model, "file_schema_"):
        return Schema(**model.file_schema_ | ({"target": target} if target else {}))
    # Columns are matched here, so the model must not expect names on the arrays that it gets.
    names = model.__dict__.pop("feature_names_in_", range(model.n_features_in_))
    layout = (1, model.n_features_in_) if is_sparse(first) else None
    if layout and hasattr(model, "_open_width"):  # as in LIBSVM, further features count
        layout = 1, max(model.n_features_in_, _OPEN_WIDTH)
    if filling:
        raise ValueError(
            "A model fitted in Python has no means to fill with. Fill the gaps in the file."
        )
    width = len(names)
    return Schema(target, list(map(str, names)), means=[0.0] * width, width=width, libsvm=layout)


@contextmanager
def _applying(
    model_file: Path, data: str, given: dict[str, Any], scoring: bool = False
) -> Iterator[tuple[Model, "Schema", Blocks]]:
    """The model, its schema, and the file's blocks. Those are small whatever the memory limit."""
    from daskkernel.files.datasets import require_options_apply, stream
    from daskkernel.files.paths import expand
    from daskkernel.files.tables import BATCH_VALUES
    from daskkernel.native.threads import slices

    paths, model = expand(data), dk.load(model_file)
    shared.protect_inputs(given.get("output"), [*paths, model_file])
    model.memory_limit = shared.working_limit(given["memory_limit"])
    schema = _schema_of(model, paths[0], given.get("target"), given["missing"] == "fill")
    kind = shared.target_kind(model)
    if scoring and kind is None:
        raise ValueError(f"A {type(model).__name__} has no target to be scored on. Use predict.")
    if scoring and schema.target is None and not schema.libsvm:
        raise ValueError("Say which column holds the true values, with --target.")
    as_in_fit = "fill" if schema.fills else "drop" if schema.drops and scoring else "error"
    given["missing"] = given["missing"] or as_in_fit
    carried = given.pop("carried", ())
    classes = getattr(model, "classes_", ())
    reading = shared.reading_from(given)
    require_options_apply(paths, given.get("target"), reading)
    reading = replace(reading, not_missing=tuple(map(str, classes)))

    def blocks() -> Blocks:
        size, most = 0, BATCH_VALUES // max(1, len(classes)) + 1
        for rows in stream(paths, schema, kind if scoring else None, reading, carried):
            size += rows.X.shape[0]
            yield from map(rows.take, slices(rows.X.shape[0], most))
        if size == 0:
            raise ValueError(f"{data} has no rows.")

    with shared.connected(given["scheduler"]):
        yield model, schema, blocks()


@click.command()
@_model_and_data
@_output
@click.option("--probabilities", "--proba", is_flag=True, help="Add a column for each class.")
@shared.flag("--scores", "Add a one-class model's score; under 0 is an outlier.")
@click.option("--keep", "carried", metavar="COLUMN", multiple=True, help=_CARRIED)
def predict(model_file: Path, data: str, probabilities: bool, scores: bool, **given: Any) -> None:
    """Print a prediction for each row of DATA. Columns are matched by name."""
    from daskkernel.files.paths import named_kind
    from daskkernel.files.writing import write

    output, several = given["output"], probabilities or scores or bool(given["carried"])
    to_parquet = output is not None and named_kind(output) == "parquet"
    with _applying(model_file, data, given) as (model, schema, blocks):
        if not hasattr(model, "predict"):
            raise ValueError("A pca model predicts nothing. Use transform.")
        if probabilities and not hasattr(model, "predict_proba"):
            raise ValueError(
                "This model has no probabilities. Fit svc with --probability, or fit kda."
            )
        if scores and not hasattr(model, "score_samples"):
            raise ValueError("--scores is for --model one-class. Leave it out.")
        typed = not hasattr(model, "classes_") or (to_parquet and not schema.has_padded_labels)

        def results(rows: "Rows") -> dict[str, "Labels"]:
            found = model.predict(X := rows.X)
            columns = {"prediction": found if typed else schema.spell(found)}
            if probabilities:
                names = [f"p({label})" for label in schema.spell(model.classes_)]
                columns |= zip(names, model.predict_proba(X).T, strict=True)
            columns |= {"score": model.decision_function(X)} if scores else {}
            carried = {f"input_{n}" if n in columns else n: c for n, c in rows.carried.items()}
            return carried | columns

        write(map(results, blocks), output, several)


@click.command()
@_model_and_data
@_output
def transform(model_file: Path, data: str, **given: Any) -> None:
    """Project each row of DATA on the directions of a kda or pca model."""
    from daskkernel.files.writing import write

    with _applying(model_file, data, given) as (model, _, blocks):
        if not hasattr(model, "transform"):
            raise ValueError(
                "This model has no directions to project on. Fit with --model kda or pca."
            )
        names = model.get_feature_names_out()
        results = (dict(zip(names, model.transform(X).T, strict=True)) for X, *_ in blocks)
        write(results, given["output"], several=True)


def _true_labels(texts: "Labels", classes: "Labels", decimal_comma: bool) -> "Labels":
    """A target's text, in the type of the model's classes."""
    import numpy as np

    from daskkernel.files.schema import numeric_labels

    if texts.dtype != object or classes.dtype.kind not in "iuf":
        return texts
    distinct, places = np.unique(texts, return_inverse=True)
    if (numbers := numeric_labels(distinct.tolist(), decimal_comma)) is None:
        raise ValueError(
            f"The model's labels are numbers, but the target has values such as {distinct[-1]!r}. Check --target."
        )
    return numbers[places]


def _compared(truth: "Labels", predicted: "Labels", classes: "Labels") -> list["Labels"]:
    """The three in one type, so that equal labels compare equal."""
    kind = str if truth.dtype == object else float
    truth, predicted, classes = (labels.astype(kind) for labels in (truth, predicted, classes))
    found, known = set(truth.tolist()), classes.tolist()
    if found.isdisjoint(known):
        raise ValueError(
            f"The model has none of this file's classes: it has {min(found)!r}, and the model has "
            f"{', '.join(map(repr, known[:6]))}. Spell them alike, or check --target."
        )
    if strangers := found.difference(known):
        shared.say(
            f"Warning: the model has no class {min(strangers)!r}, so such rows count as wrong."
        )
    return [truth, predicted, classes]


@click.command()
@_model_and_data
@shared.valued("--target", "COLUMN", "By default, that of the fit.")
@shared.choice("--missing", "error", "fill", "drop", help="By default, as in the fit.")
@shared.metric_option
def score(model_file: Path, data: str, metric: str | None, **given: Any) -> None:
    """Print the accuracy on DATA; for a regression, R squared; or another --metric."""
    from daskkernel.cli.judging import Outcome, chosen_metric, joined

    comma, outcomes = given["decimal_comma"], []
    with _applying(model_file, data, given, scoring=True) as (model, _, blocks):
        classes = getattr(model, "classes_", None)
        metric = chosen_metric(metric, classes is not None)
        for X, y, _ in blocks:  # type: ignore[assignment]
            assert y is not None
            y = y if classes is None else _true_labels(y, classes, comma)
            outcomes.append(Outcome.of(model, X, y, y, metric == "auc"))
    outcome = joined(outcomes)
    if classes is not None:
        truth, predicted, classes = _compared(outcome.truth, outcome.predicted, classes)
        outcome = outcome._replace(truth=truth, predicted=predicted, classes=classes)
    outcome = outcome.against(outcome.truth)
    click.echo(f"{outcome.score(metric):.6f}")
    outcome.warn_if_poor("these rows")
