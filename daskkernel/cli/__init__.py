"""The command line. It imports nothing heavy until a command runs."""

import atexit
import gc
import sys
import warnings
import zlib
from typing import Any

import click

from daskkernel import __version__
from daskkernel.cli.apply import predict, score, transform
from daskkernel.cli.convert import convert
from daskkernel.cli.demo import demo
from daskkernel.cli.fit import fit
from daskkernel.cli.info import info
from daskkernel.cli.options import say


class _OneLineErrors(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
                return super().invoke(context)
        except (BrokenPipeError, click.exceptions.Exit, click.Abort):
            raise
        except click.UsageError as error:
            say(f"Error: {error.format_message()} See --help.")
            sys.exit(2)
        except zlib.error as error:
            say(f"Error: a gzipped input is damaged ({error}). Copy it again.")
            sys.exit(1)
        except (ValueError, OSError, EOFError, MemoryError, RuntimeError, ImportError) as error:
            say(f"Error: {error}")
            sys.exit(1)


@click.group(cls=_OneLineErrors, commands=[fit, predict, score, transform, info, convert, demo])
@click.version_option(__version__)
def main() -> None:
    """Exact kernel SVMs and kernel discriminant analysis on Dask.

    DATA is a CSV, TSV, Parquet, .npy, Zarr or LIBSVM file, a folder of them, or a quoted glob.
    """
    atexit.register(gc.freeze)  # collecting the libraries' objects on the way out takes 0.4 s
