"""What several commands share."""

import codecs
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import click

if TYPE_CHECKING:
    import daskkernel as dk
    from daskkernel.files.columns import Reading

Decorator: TypeAlias = Callable[[Callable], Callable]
Model: TypeAlias = "dk.SVC | dk.SVR | dk.KernelDiscriminantAnalysis"

FILE = click.Path(dir_okay=False, path_type=Path)
READER_BYTES = 75_000_000  # of the memory limit, for the file readers and their buffers
_LEAST_FOR_FIT = 500_000_000  # the readers' share never takes a limit below what a small fit needs


def say(message: str) -> None:
    """One line on standard error, with no control characters from the user's files."""
    click.echo(printable(message), err=True)


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in " ".join(text.split()))


def options(*decorators: Decorator) -> Decorator:
    """Several options as one."""
    return lambda command: reduce(lambda inner, add: add(inner), reversed(decorators), command)


def choice(name: str, *words: str, default: str | None = None, help: str = "") -> Decorator:
    kind = click.Choice(words)
    return click.option(name, type=kind, default=default, show_default=True, help=help)


def valued(name: str, metavar: str, help: str, **how: Any) -> Decorator:
    return click.option(name, metavar=metavar, help=help, **how)


def flag(name: str, help: str, **how: Any) -> Decorator:
    return click.option(name, is_flag=True, help=help, **how)


def switch(name: str, help: str) -> Decorator:
    """``--name`` or ``--no-name``; None if neither is given."""
    return click.option(f"--{name}/--no-{name}", default=None, help=help)


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is no known text encoding. Try cp1252 or utf-16.") from None
    return codecs.lookup(name).name


repeatable = partial(valued, multiple=True)
model_argument = click.argument(
    "model_file", metavar="MODEL", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
text_options = options(
    flag("--decimal-comma", "Numbers are written as 1,5."),
    switch("header", "Whether CSV has one; by default, detected."),
    valued("--encoding", "NAME", "Such as cp1252 or utf-16.", type=_encoding, default="utf-8"),
)
_GAPS = "Fill with the column's mean, or drop the row."
column_options = options(
    valued("--target", "COLUMN", "The column to predict; LIBSVM text needs none."),
    repeatable("--ignore", "COLUMN", "Leave a column out. May be repeated."),
    repeatable("--categorical", "COLUMN", "One-hot encode a column that has numbers."),
    repeatable("--keep", "COLUMN", "Use a column that looks like an id."),
    repeatable("--not-missing", "WORD", "A word like NA that is a real value."),
    choice("--missing", "error", "fill", "drop", default="error", help=_GAPS),
    text_options,
)
metric_option = choice("--metric", "accuracy", "balanced-accuracy", "auc", "r2", "rmse", "mae")
running_options = options(
    valued("--scheduler", "ADDRESS", "Run on this Dask cluster."),
    valued("--memory-limit", "SIZE", "Cap each process's memory, as in 2GB."),
)


def target_kind(model: Model) -> str | None:
    """What the target's column holds, if the model has a target."""
    from sklearn.base import is_classifier, is_regressor

    return "numbers" if is_regressor(model) else "labels" if is_classifier(model) else None


def reading_from(given: dict[str, Any]) -> "Reading":
    """Takes the options about files out of ``given``."""
    from daskkernel.files.columns import Reading

    names = [field.name for field in fields(Reading)]
    return Reading(say=say, **{name: given.pop(name) for name in names if name in given})


def working_limit(memory_limit: str | None) -> int | None:
    from daskkernel.runtime.memory import parse_limit

    limit = parse_limit(memory_limit)
    return limit and max(limit - READER_BYTES, min(limit, _LEAST_FOR_FIT))


def connected(scheduler: str | None) -> AbstractContextManager[object]:
    if scheduler is None:
        return nullcontext()
    from distributed import Client

    return Client(scheduler, timeout=10)


def protect_data(output: Path, remedy: str) -> None:
    """Refuse to write a model under the name of a data file."""
    from daskkernel.files.paths import named_kind

    if named_kind(output):
        raise ValueError(f"{output} is named like a data file, so it was not replaced. {remedy}.")


def protect_inputs(output: Path | None, inputs: list[Path]) -> None:
    """Also refuses, before any work is done, an output that could not be written after it."""
    if output is None:
        return
    target = output.expanduser().resolve()
    for path in inputs:
        nested = target.is_relative_to(path.resolve()) or path.resolve().is_relative_to(target)
        if nested or (target.exists() and target.samefile(path)):
            raise ValueError(
                f"The output {output} would replace the input {path}. Choose another name."
            )
    if not target.parent.is_dir():
        raise ValueError(f"The folder of {output} does not exist. Make it first.")
