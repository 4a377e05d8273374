"""What several commands have in common."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from encogpy.engines.choice import ENGINE_NAMES
from encogpy.errors import ModelFileError, OptionError
from encogpy.formats import hdf5
from encogpy.formats.models import LEGACY_SUFFIXES, suffix_of
from encogpy.model.ensemble import Model
from encogpy.model.table import listed

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Parser: TypeAlias = argparse.ArgumentParser
Options: TypeAlias = argparse.Namespace


def note(message: str) -> None:
    tqdm.write(f"encogpy: {message}", file=sys.stderr)


def note_columns(model: Model, output: str) -> None:
    """Encog and FANN go by the order of the columns."""
    if suffix_of(output) in LEGACY_SUFFIXES and (encoding := model.encoding) and encoding._by_name:
        outputs = listed(encoding._targets[0].categories or encoding.targets, 100)
        note(f"{output} takes {listed(encoding.inputs, 100)}, unscaled and with no gaps, and gives {outputs}.")


def span(values: ArrayLike, style: str = "") -> str:
    """One number, or the range of the members' numbers."""
    low, high = (format(end(values).item(), style) for end in (np.min, np.max))
    return low if low == high else f"{low} to {high}"


def add_command(commands: Commands, run: Callable[[Options], None]) -> Parser:
    """Add a command that takes its name and its help from the function that runs it."""
    parser = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__, allow_abbrev=False)
    parser.set_defaults(run=run, no_cache=False)
    return parser


def add_no_cache(parser: Parser) -> None:
    parser.add_argument("--no-cache", action="store_true", help="compile every kernel afresh")


def add_device(parser: Parser) -> None:
    add_no_cache(parser)
    parser.add_argument("--device", default="auto", help="auto (default), gpu, cpu, numpy, or an id such as gpu:1")
    parser.add_argument("--engine", default="auto", choices=ENGINE_NAMES, help="default: the fastest that fits")


def add_model_and_data(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a saved network, ensemble or checkpoint: .h5, .eg or .net")
    parser.add_argument("data", metavar="DATA", help="a table, - for standard input, or .h5, .npz, .egb, .data or .dt")
    add_device(parser)


def require_not_an_input(output: str, *inputs: str | None, role: str = "data") -> None:
    if Path(output).exists() and any(path and Path(path).exists() and Path(output).samefile(path) for path in inputs):
        raise OptionError(f"{output} is the {role}. Choose another name for the output.")


def hdf5_beside(output: str) -> str:
    """Where checkpoints go, which only HDF5 can hold."""
    return output if suffix_of(output) in hdf5.SUFFIXES else f"{output}.h5"


@contextmanager
def kept_if_refused(output: str, keep: Callable[[str], None]) -> Iterator[None]:
    """If another format cannot hold the result of long work, save it as HDF5."""
    try:
        yield
    except ModelFileError as error:
        if hdf5_beside(output) == output:
            raise
        keep(hdf5_beside(output))
        raise ModelFileError(f"{error} The trained model is in {hdf5_beside(output)}.") from error
