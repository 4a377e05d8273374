"""The `encogpy` command. Results go to standard output, and progress and notes to standard error."""

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from encogpy._version import __version__
from encogpy.cli import apply, bench, convert, describe, fit, train
from encogpy.cli.shared import note
from encogpy.errors import DataError, EncogError, EncogWarning, ModelFileError, OptionError
from encogpy.runtime.driver import NO_CACHE

FAILURE = 1
MISTAKE = 2
INTERRUPTED = 128 + signal.SIGINT


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="encogpy", description="Train dense neural networks on OpenCL devices.")
    parser.add_argument("--version", action="version", version=f"encogpy {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (fit, train, apply, convert, describe, bench):
        module.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if options.no_cache:
        os.environ[NO_CACHE] = "1"
    with warnings.catch_warnings():
        warnings.simplefilter("default", EncogWarning)
        warnings.showwarning = lambda message, *_, **__: note(str(message))
        try:
            options.run(options)
            sys.stdout.flush()
        except EncogError as error:
            note(f"error: {error}")
            return MISTAKE if isinstance(error, DataError | ModelFileError | OptionError) else FAILURE
        except MemoryError:
            note("error: This machine's memory is full. Use fewer rows or a smaller network.")
            return FAILURE
        except KeyboardInterrupt:
            return INTERRUPTED
        except OSError as error:
            # Standard output is gone or full, and Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if not isinstance(error, BrokenPipeError):
                note(f"error: {error}")
            return FAILURE
    return 0
