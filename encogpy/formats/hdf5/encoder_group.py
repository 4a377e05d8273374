"""The `network/input_stage` group of a model file. docs/file-format.md describes the layout."""

from dataclasses import fields
from typing import Any

import numpy as np

from encogpy.formats.hdf5.io import get_array, get_attribute, get_finite, put_array
from encogpy.nn.encoders.embedding import MAX_WAVES
from encogpy.nn.encoders.input_stage import InputStage
from encogpy.support.checks import whole_number
from encogpy.support.faults import Unreadable


def write_stage(group: Any, stage: InputStage) -> None:
    for field in fields(stage):
        if isinstance(value := getattr(stage, field.name), np.ndarray):
            put_array(group, field.name, value.astype(np.uint8) if value.dtype == np.bool_ else value)
        else:
            group.attrs[field.name] = int(value)


def read_stage(group: Any, columns: int) -> InputStage:
    """A kernel trusts these tables, so every index is checked here."""
    centers, scales = (get_finite(group, name, (columns,)) for name in ("centers", "scales"))
    sparse = get_array(group, "sparse", "u", (columns,)) > 0
    lists = [get_array(group, name, "i", (None,)).astype(np.intp) for name in ("flagged", "waved", "ramp_columns")]
    flagged, waved, ramped = lists
    lows, highs, means = (get_finite(group, f"ramp_{name}", ramped.shape) for name in ("lows", "highs", "means"))
    waves = whole_number("waves", get_attribute(group, "waves", "iu"), at_least=0, at_most=MAX_WAVES)
    is_sound = (
        all(np.all((own >= 0) & (own < columns)) for own in lists)
        and all(np.all(np.diff(own) >= least) for own, least in zip(lists, (1, 1, 0), strict=True))
        and np.all(scales > 0)
        and np.all(lows < highs)
        and np.all((np.diff(ramped) > 0) | (highs[:-1] == lows[1:]))
        and (waves > 0 or not len(waved))
    )
    if not is_sound:
        raise Unreadable("its input stage contradicts itself")
    has_gate = bool(get_attribute(group, "has_gate", "iu"))
    return InputStage(centers, scales, sparse, flagged, waved, ramped, lows, highs, means, waves, has_gate)
