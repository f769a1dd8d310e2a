"""The command line. It imports nothing heavy until a command runs."""

import click

from daskkernel import __version__
from daskkernel.cli.demo import demo


@click.group(commands=[demo])
@click.version_option(__version__)
def main() -> None:
    """Exact kernel SVMs and kernel discriminant analysis on Dask."""
