"""Where long work is kept, so that neither it nor an earlier file is lost."""

import filecmp
import glob
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from encogpy.cli.arguments import note
from encogpy.errors import ModelFileError
from encogpy.formats.atomic import replacing
from encogpy.formats.hdf5 import io as hdf5
from encogpy.formats.hdf5.model_file import Stage
from encogpy.formats.models import stage_of, suffix_of
from encogpy.support.ranks import ALONE, Ranks

# With what is added to it, such a stem stays within the 255 bytes of a file's name.
_MOST_STEM_BYTES = 220
# A random tag keeps runs apart, even two that start together.
_TAG_BYTES = 4
_ANY_TAG = "[0-9a-f]" * (2 * _TAG_BYTES)


def hdf5_beside(output: str) -> str:
    """The output's name if it is HDF5, which alone can hold a checkpoint, and else that name with .h5 added."""
    return output if suffix_of(output) in hdf5.SUFFIXES else f"{output}.h5"


def _add_label(path: str, label: str) -> str:
    """Turn model.h5 into model.LABEL.h5."""
    stem = os.fsencode(Path(path).stem)[:_MOST_STEM_BYTES].decode(errors="ignore")
    return str(Path(path).with_name(f"{stem}.{label}{Path(path).suffix}"))


def new_name_beside(output: str, label: str = "unfinished") -> str:
    """A name for an HDF5 file beside the output, with a label and a random tag."""
    return _add_label(hdf5_beside(output), f"{label}-{secrets.token_hex(_TAG_BYTES)}")


def _checkpoints_beside(output: str) -> list[str]:
    start, _, end = _add_label(hdf5_beside(output), "unfinished-*").rpartition("*")
    folder = Path(start).parent
    pattern = glob.escape(Path(start).name) + _ANY_TAG + glob.escape(end)
    return [str(path) for path in folder.glob(pattern)]


def lies_beside(checkpoint: str, output: str) -> bool:
    """Whether the checkpoint has one of the names that are made for those of this output."""
    return Path(checkpoint).resolve() in {Path(path).resolve() for path in _checkpoints_beside(output)}


def unfinished_beside(output: str) -> list[str]:
    """The checkpoints of interrupted runs that were to write this output, the latest first."""
    found = []
    for path in _checkpoints_beside(output):
        with suppress(ModelFileError, OSError):
            if stage_of(path) != Stage.FINISHED:
                found.append((Path(path).stat().st_mtime_ns, path))
    return [path for _, path in sorted(found, reverse=True)]


def _keep_copy(model: str) -> None:
    """Copy a model that is about to be replaced to a free name."""
    for number in count(1):
        copy = _add_label(model, "previous" if number == 1 else f"previous-{number}")
        if not os.path.lexists(copy):
            with replacing(copy, ModelFileError) as file, Path(model).open("rb") as earlier:
                shutil.copyfileobj(earlier, file)
                shutil.copymode(model, file.name)
            break
        if Path(copy).is_file() and not Path(copy).samefile(model) and filecmp.cmp(model, copy, shallow=False):
            break
    note(f"the earlier {model} is kept as {copy}")


@dataclass(frozen=True)
class Destination:
    """The `output` of long work, and the file for its checkpoints until then, if it has any.

    With `keeps_copy`, the model at the output was not named to be replaced.
    """

    output: str
    checkpoint: str = ""
    keeps_copy: bool = False
    ranks: Ranks = ALONE

    def save(self, write: Callable[[str], None]) -> None:
        """Put the result in place, where `write` saves it under the name that it is given."""
        with self.kept_if_refused(write):
            self.replace_output(write)

    def replace_output(self, write: Callable[[str], None]) -> None:
        """Write the output, and remove its checkpoint. A signal is passed on only once the result is safe."""
        try:
            self._replace_output(write)
        except KeyboardInterrupt:
            self._replace_output(write)
            raise

    def _replace_output(self, write: Callable[[str], None]) -> None:
        is_first = self.ranks.rank == 0
        with self.ranks.together():
            if is_first and self.keeps_copy and Path(self.output).is_file():
                _keep_copy(self.output)
            write(self.output)
            if is_first and lies_beside(self.checkpoint, self.output):
                with suppress(OSError):
                    Path(self.checkpoint).unlink()

    @contextmanager
    def kept_if_refused(self, write: Callable[[str], None]) -> Iterator[None]:
        """If a file cannot take the work, `write` saves it as HDF5 under a name that is free."""
        try:
            yield
        except ModelFileError as error:
            spare = hdf5_beside(self.output)
            if spare == self.output or os.path.lexists(spare):
                spare = new_name_beside(self.output, "rescued")
            try:
                write(spare)
            except ModelFileError:
                raise error from error.__cause__
            raise ModelFileError(f"{error} The trained model is in {spare}.") from error
