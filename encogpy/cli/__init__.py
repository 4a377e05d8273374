"""The `encogpy` command. Results go to standard output, and progress and notes to standard error."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout

from encogpy._version import __version__
from encogpy.cli import apply, bench, cluster, convert, describe, explain, fit, forecast, report, train, tune
from encogpy.cli.arguments import note
from encogpy.cli.signals import interruptible, status_after
from encogpy.errors import DataError, EncogError, EncogWarning, ModelFileError, OptionError
from encogpy.runtime.driver import NO_CACHE
from encogpy.runtime.mpi import world
from encogpy.support.ranks import ALONE, Ranks
from encogpy.support.spelling import Flags, spelt_as

FAILURE = 1
MISTAKE = 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="encogpy", description="Train dense neural networks on OpenCL devices.")
    parser.add_argument("--version", action="version", version=f"encogpy {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (fit, train, apply, explain, report, forecast, convert, cluster, describe, bench, tune):
        module.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A terminal may lack the letters of a column's name.
    if options.no_cache:
        os.environ[NO_CACHE] = "1"
    with spelt_as(Flags()), ExitStack() as stack:
        try:
            options.ranks = ranks = world() if options.mpi else ALONE
            stack.enter_context(_speaking_for(ranks))
            with interruptible(ranks), ranks.together():
                options.run(options)
                sys.stdout.flush()
        except EncogError as error:
            note(f"error: {error}")
            return MISTAKE if isinstance(error, DataError | ModelFileError | OptionError) else FAILURE
        except MemoryError:
            note("error: This machine's memory is full. Use fewer rows or a smaller network.")
            return FAILURE
        except KeyboardInterrupt as interruption:
            return status_after(interruption)
        except OSError as error:
            # Standard output is gone or full, and Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if not isinstance(error, BrokenPipeError):
                note(f"error: {error}")
            return FAILURE
    return 0


@contextmanager
def _speaking_for(ranks: Ranks) -> Iterator[None]:
    """Warnings become notes. The first rank alone says anything else."""
    prefix = f"rank {ranks.rank}: " if ranks.rank else ""
    stream = sys.stderr
    with warnings.catch_warnings(), ExitStack() as stack:
        warnings.simplefilter("default", EncogWarning)
        warnings.showwarning = lambda message, *_, **__: note(f"{prefix}{message}", stream)
        for redirect in (redirect_stdout, redirect_stderr) if ranks.rank else ():
            stack.enter_context(redirect(io.StringIO()))
        yield
