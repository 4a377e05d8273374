"""What `fit` and `train` do so that long work is not lost."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from encogpy.cli.arguments import Options, note
from encogpy.cli.training_options import PLACEMENT
from encogpy.errors import ModelFileError
from encogpy.formats.hdf5 import io as hdf5
from encogpy.formats.models import suffix_of

# A checkpoint names no file to read, and no device, so these options must be given again.
_PLACES = ("validation", *PLACEMENT)
_READING = ("separator", "decimal", "encoding", "skip_rows", "sheet", "target", "ignore")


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


def note_how_to_go_on(options: Options, data: str, output: str, iteration: int, with_reading: bool) -> None:
    state = hdf5_beside(output)
    words = ["encogpy", "train", state, data, *([] if state == output else ["-o", output])]
    for name in _PLACES + _READING if with_reading else _PLACES:
        given = getattr(options, name)
        values = given if isinstance(given, list) else [given]
        words += [f"--{name.replace('_', '-')}={value}" for value in values if value and value != "auto"]
    words += [flag for flag, on in (("--no-header", with_reading and not options.header), ("--mpi", options.mpi)) if on]
    launcher = f"mpiexec -n {options.ranks.size} " if options.mpi else ""
    note(f"interrupted after iteration {iteration}, and saved. To go on, run: {launcher}{shlex.join(words)}")
