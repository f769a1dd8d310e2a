"""``daskkernel export``"""

from pathlib import Path

import click

import daskkernel as dk
from daskkernel.cli import options as shared


@click.command()
@shared.model_argument
@click.argument("output", type=shared.FILE)
@shared.choice("--format", "onnx", "libsvm", "daskkernel", default="onnx")
def export(model_file: Path, output: Path, format: str) -> None:
    """Write MODEL as OUTPUT, for serving without Python."""
    shared.protect_inputs(output, [model_file])
    shared.protect_data(output, "Choose another name")
    dk.load(model_file).save(output, format)
    shared.say(f"Wrote {output}.")
