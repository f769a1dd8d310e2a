"""``daskkernel fit``"""

from pathlib import Path
from typing import Any

import click

from daskkernel.cli import options as shared
from daskkernel.cli.fitting import fit_options, prepared

_JUDGED_ROWS = 2000


@click.command()
@click.argument("data")
@click.argument("output", metavar="MODEL", type=shared.FILE)
@fit_options
def fit(data: str, output: Path, **given: Any) -> None:
    """Fit a model to DATA, and save it as MODEL."""
    from daskkernel.cli.judging import Outcome
    from daskkernel.files.paths import expand
    from daskkernel.native.sampling import spread_sample

    shared.protect_inputs(output, paths := expand(data))
    shared.protect_data(output, "Quote a glob, and name the model last")
    if given["metric"] and not given["search"]:
        raise ValueError("--metric is what --search goes by. Pass both, or neither.")
    with prepared(paths, given) as task:
        X, y = task.dataset.X, task.y
        model = task.fit(X, y)
        model.file_schema_ = task.dataset.schema.described()
        model.save(output)
        if y is not None and task.metric:
            rows = spread_sample(len(y), _JUDGED_ROWS)
            Outcome.of(model, X[rows], y[rows], y, False).warn_if_poor("its own training rows")
    shared.say(
        f"Fitted {type(model).__name__} to {X.shape[0]:,} rows of {X.shape[1]:,} features "
        f"in {model.report_.timings['total']:.1f} s, and saved {output}."
    )
