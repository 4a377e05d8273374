"""What several commands have in common."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TextIO, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from encogpy.cli.flags import add_flags
from encogpy.errors import OptionError
from encogpy.formats.models import LEGACY_SUFFIXES, suffix_of
from encogpy.nn.ensemble import Model
from encogpy.support.text import escaped
from encogpy.tables.encoding import encoding_of
from encogpy.tables.read.reader import STANDARD_INPUT
from encogpy.tables.table import listed
from encogpy.training.options import Placement

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Parser: TypeAlias = argparse.ArgumentParser
Options: TypeAlias = argparse.Namespace


def note(message: str, stream: TextIO | None = None) -> None:
    """Print a remark on standard error, above any progress bar."""
    lines = "\n".join(map(escaped, message.split("\n")))
    tqdm.write(f"encogpy: {lines}", file=stream or sys.stderr)


def note_columns(model: Model, output: str) -> None:
    """Encog and FANN go by the order of the columns."""
    if suffix_of(output) in LEGACY_SUFFIXES and (encoding := encoding_of(model)) and encoding.matches_by_name:
        outputs = listed(encoding.target_columns[0].categories or encoding.targets, 100)
        inputs = listed(encoding.inputs, 100)
        note(f"{output} takes {inputs}, unscaled and with no missing values, and gives {outputs}.")


def span(values: ArrayLike, style: str = "") -> str:
    """One number, or the range of the members' numbers."""
    low, high = (format(end(values).item(), style) for end in (np.min, np.max))
    return low if low == high else f"{low} to {high}"


def add_command(commands: Commands, run: Callable[[Options], None]) -> Parser:
    """Add a command that takes its name and its help from the function that runs it."""
    parser = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__, allow_abbrev=False)
    parser.set_defaults(run=run, no_cache=False, mpi=False)
    return parser


def add_no_cache(parser: Parser) -> None:
    """Add `--no-cache`."""
    parser.add_argument("--no-cache", action="store_true", help="compile every kernel afresh")


def add_device(parser: Parser, *, with_engine: bool = True) -> None:
    """Add the flags that say where the work runs."""
    add_no_cache(parser)
    add_flags(parser, Placement, only=("device", "engine") if with_engine else ("device",), with_defaults=True)


def add_long_run(parser: Parser) -> None:
    """Add the flags for checkpoints and for the device's memory."""
    parser.add_argument("--checkpoint-every", type=int, metavar="N", help="also save after every N iterations")
    add_flags(parser, Placement, only=("memory_limit",))


def add_model_and_data(parser: Parser, *, with_engine: bool = True) -> None:
    """Add the arguments MODEL and DATA, and the flags that say where the work runs."""
    parser.add_argument("model", metavar="MODEL", help="a saved model or checkpoint: .h5, .eg or .net")
    parser.add_argument("data", metavar="DATA", help="a table, - for standard input, or .h5, .npz, .egb, .data or .dt")
    add_device(parser, with_engine=with_engine)


def require_separate(outputs: Sequence[str | None], inputs: Sequence[str | None], role: str = "data") -> None:
    """No output may be an input or another output, by whatever name or link."""
    sources = [Path("/dev/stdin" if path == STANDARD_INPUT else path) for path in inputs if path]
    taken: set[str] = set()
    for output in filter(None, outputs):
        if Path(output).exists() and any(source.exists() and source.samefile(output) for source in sources):
            raise OptionError(f"{output} is the {role}. Choose another name for the output.")
        if (target := os.path.normcase(os.path.realpath(output))) in taken:
            raise OptionError(f"Two outputs cannot both go to {output}.")
        taken.add(target)
