"""Finding a run that was interrupted, and saying how it goes on."""

import os
import re
import shlex
import sys
from pathlib import Path

from encogpy.cli.arguments import Options, note
from encogpy.cli.keeping import Destination, unfinished_beside
from encogpy.errors import ModelFileError
from encogpy.formats.hdf5.model_file import Stage
from encogpy.formats.models import stage_of
from encogpy.support.options.declaring import options_of
from encogpy.support.spelling import option
from encogpy.tables.read.options import TableOptions
from encogpy.training.options import Placement

# A checkpoint names no file to read, and no device, so these options must be given again.
_PLACES = ("validation", *options_of(Placement))
_READING = (*options_of(TableOptions), "target", "ignore")
_DEFAULTS = TableOptions().keywords() | Placement().keywords()


def command_line(*words: str) -> str:
    """An `encogpy` command with these words, quoted for this system's shell."""
    return " ".join(map(_quote_for_windows if sys.platform == "win32" else shlex.quote, ("encogpy", *words)))


def _quote_for_windows(word: str) -> str:
    if re.fullmatch(r"[\w./\\:=-]+", word):
        return word
    # Backslashes are escapes only before a quotation mark, the closing one included.
    return '"' + re.sub(r'(\\+)(?="|$)', r"\1\1", word).replace('"', '""') + '"'


def note_how_to_go_on(
    options: Options, destination: Destination, data: str, iteration: int, *, with_reading: bool
) -> None:
    """Print the command that resumes an interrupted run. `with_reading` repeats the options that read the table."""
    checkpoint, output = destination.checkpoint, destination.output
    # Without -o, `train` finds the checkpoint beside the model, and keeps a copy of the model that it replaces.
    needs_no_option = checkpoint == output or destination.keeps_copy
    words = ["train", output, data] if needs_no_option else ["train", checkpoint, data, "-o", output]
    for name in _PLACES + _READING if with_reading else _PLACES:
        given = getattr(options, name)
        for value in given if isinstance(given, list) else [given]:
            if value != _DEFAULTS.get(name):
                words.append(option(name, value) if isinstance(value, bool) else f"{option(name)}={value}")
    words += ["--mpi"] if options.mpi else []
    launcher = f"mpiexec -n {options.ranks.size} " if options.mpi else ""
    note(f"interrupted after iteration {iteration}, and saved. To go on, run: {launcher}{command_line(*words)}")


def require_finished(model: str) -> None:
    """Refuse an unfinished fit, which has yet to train its networks and to choose among them."""
    finish = f"To finish it, run `{command_line('train', model, 'TABLE')}` with the table that it began on."
    if stage_of(model) == Stage.UNFINISHED_FIT:
        raise ModelFileError(f"{model} is an unfinished `encogpy fit`. {finish}")
    if not os.path.lexists(model) and (waiting := unfinished_beside(model)):
        raise ModelFileError(f"There is no {model} yet, only the unfinished run in {waiting[0]}. {finish}")


def source_for_training(options: Options) -> str:
    """MODEL, or the checkpoint of a run that was to replace it and has been interrupted since it was written."""
    model = Path(options.model)
    waiting = unfinished_beside(options.model)
    if not waiting:
        return str(options.model)
    latest = waiting[0]
    if not model.exists():
        note(f"going on with the unfinished run in {latest}")
        return latest
    if options.restart or model.stat().st_mtime_ns > Path(latest).stat().st_mtime_ns:
        return str(options.model)
    if options.output not in (None, options.model):
        note(f"training {model} itself, and not the unfinished run in {latest}")
        return str(options.model)
    note(f"going on with the unfinished run in {latest}. --restart trains {model} itself")
    return latest
