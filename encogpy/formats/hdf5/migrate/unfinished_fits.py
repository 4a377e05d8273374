"""The checkpoints of `encogpy fit` in releases 0.3.0 and 0.4.0, which had no attachment."""

import json
from typing import Any

from encogpy.formats.hdf5.attachment import Attachment
from encogpy.formats.hdf5.io import get_array, get_group, get_texts
from encogpy.formats.hdf5.migrate.command_line import keywords_of

# Entries of `requires` that are read, and no longer written.
OLD_FEATURES = ("fit_settings",)


def has_old_fit(trainer: Any) -> bool:
    """Return whether a `trainer` group is an unfinished `encogpy fit` of release 0.3.0 or 0.4.0."""
    return "origin" in trainer or "fit_settings" in trainer


def attachment_of_old_fit(trainer: Any) -> Attachment:
    """Return what an unfinished `encogpy fit` of today would have attached to this `trainer` group.

    Release 0.3.0 stored the command's arguments. Release 0.4.0 stored the keywords, and a group for each recipe that
    it had finished.
    """
    if "fit_settings" in trainer:
        record = dict(json.loads(get_texts(trainer, "fit_settings", 1)[0]))
    else:
        record = keywords_of(list(map(str, json.loads(get_texts(trainer, "origin", 1)[0]))))
    finished = get_group(trainer, "finished") if "finished" in trainer else ()
    arrays = {
        f"{name}_{index}": get_array(get_group(finished, str(index)), name, "fi")
        for index in range(len(finished))
        for name in ("weights", "losses", "iterations")
    }
    # Those releases stored only the options that were given, and their default effort was this one.
    return Attachment({"effort": "quick"} | record, arrays)
