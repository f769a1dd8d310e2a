"""``daskkernel export``"""

from pathlib import Path

import click

import daskkernel as dk
from daskkernel.cli import options as shared


@click.command()
@click.argument(
    "model_file", metavar="MODEL", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.argument("output", type=shared.FILE)
@shared.choice("--format", "onnx", "libsvm", "daskkernel", default="onnx")
def export(model_file: Path, output: Path, format: str) -> None:
    """Write MODEL as OUTPUT, for serving without Python."""
    from daskkernel.files.paths import named_kind

    shared.protect_inputs(output, [model_file])
    if named_kind(output):
        raise ValueError(
            f"{output} is named like a data file, so it was not replaced. Choose another name."
        )
    dk.load(model_file).save(output, format)
    shared.say(f"Wrote {output}.")
