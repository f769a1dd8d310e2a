"""``daskkernel convert``"""

import shutil
import uuid
from pathlib import Path
from typing import Any

import click

from daskkernel.cli import options as shared


@click.command()
@click.argument("data")
@click.argument("output", metavar="ZARR", type=click.Path(file_okay=False, path_type=Path))
@shared.column_options
@shared.valued("--memory-limit", "SIZE", "Cap this process's memory, as in 2GB.")
def convert(
    data: str, output: Path, target: str | None, memory_limit: str | None, **given: Any
) -> None:
    """Check DATA once, and write it as Zarr, which the other commands read faster."""
    import numpy as np

    from daskkernel.files import converted
    from daskkernel.files.datasets import read_dataset
    from daskkernel.files.paths import expand
    from daskkernel.io.job import Job
    from daskkernel.io.store import Store

    paths, output = expand(data), output.resolve()
    shared.protect_inputs(output, paths)
    if output.exists() and any(output.iterdir()):
        if not converted.is_converted(output):
            raise ValueError(
                f"{output} is not empty and is not a converted data set, so it was left alone. Choose another name."
            )
        Store(str(output)).open(converted.KIND)
    draft, old = (output.with_name(f".{uuid.uuid4().hex[:8]}.{output.name}") for _ in range(2))
    try:
        with Job.start(shared.working_limit(memory_limit)).running() as job:
            kind, reading = None if target is None else "text", shared.reading_from(given)
            coded, y, labels, schema = read_dataset(paths, target, kind, reading, job)
            if not schema.libsvm:
                means = zip(schema.names, schema.means, strict=True)
                fill = [-1 if name in schema.categories else mean for name, mean in means]
                coded = coded.map_blocks(lambda b: np.where(np.isnan(b), fill, b), dtype=float)
            converted.write(Store(str(draft)), coded, y, schema, labels)
        if output.exists():
            output.rename(old)
        draft.rename(output)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    shared.say(f"Wrote {coded.shape[0]:,} rows of {coded.shape[1]:,} columns to {output}.")
