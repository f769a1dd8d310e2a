"""The command line. It imports nothing heavy until a command runs."""

import atexit
import gc
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import click

from daskkernel import __version__
from daskkernel.cli.apply import predict, score, transform
from daskkernel.cli.convert import convert
from daskkernel.cli.demo import demo
from daskkernel.cli.evaluate import evaluate
from daskkernel.cli.export import export
from daskkernel.cli.fit import fit
from daskkernel.cli.info import info
from daskkernel.cli.options import READER_BYTES, say


@contextmanager
def _unwinding_when_terminated() -> Iterator[None]:
    """By default these signals end the process at once, which leaves its temporary files."""

    def leave(number: int, _: object) -> None:
        for other in caught:
            signal.signal(other, signal.SIG_IGN)  # a second must not interrupt the cleaning
        sys.exit(128 + number)

    caught = [
        number
        for number in signal.Signals
        if number.name in ("SIGTERM", "SIGHUP")
        and signal.getsignal(number) == signal.SIG_DFL
        and threading.current_thread() is threading.main_thread()
    ]
    for number in caught:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


class _OneLineErrors(click.Group):
    def invoke(self, context: click.Context) -> object:
        try:
            with _unwinding_when_terminated(), warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
                return super().invoke(context)
        except (BrokenPipeError, click.exceptions.Exit, click.Abort):
            raise
        except click.UsageError as error:
            say(f"Error: {error.format_message()} See --help.")
            sys.exit(2)
        except (ValueError, OSError, EOFError, MemoryError, RuntimeError, ImportError) as error:
            more = ""
            if isinstance(error, MemoryError) and "memory_limit" in str(error):
                more = f" For --memory-limit, add the {READER_BYTES // 10**6} MB that it keeps for reading files."
            say(f"Error: {error}{more}")
            sys.exit(1)


@click.group(
    cls=_OneLineErrors,
    commands=[fit, evaluate, predict, score, transform, export, info, convert, demo],
)
@click.version_option(__version__)
def main() -> None:
    """Exact kernel SVMs and kernel discriminant analysis on Dask.

    DATA is a CSV, TSV, ARFF, Parquet, .npy, Zarr or LIBSVM file, a folder of them, or a quoted glob.
    """
    atexit.register(gc.freeze)  # collecting the libraries' objects on the way out takes 0.4 s
