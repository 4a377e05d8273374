"""What the networks of a fit give for the rows that they did not train on."""

from typing import Any

import numpy as np

from encogpy.nn.ensemble import Model
from encogpy.support.arrays import Floats, Integers
from encogpy.tabular.learning.table_training import Trained
from encogpy.training.prediction import device_for, raw_outputs


def outputs_of(model: Model, x: Floats, placement: dict[str, Any]) -> Floats:
    """In encoded units. A small job stays on the host, where nothing needs compiling."""
    device = placement["device"] if device_for(model, len(x), "auto", "auto") == "auto" else "numpy"
    return raw_outputs(model, x, device, "float32", "auto", memory_limit=placement.get("memory_limit"))[0]


def held_out_outputs(trained: Trained, placement: dict[str, Any]) -> tuple[Floats, Integers]:
    """Return the outputs in encoded units, and the rows that they are for."""
    data = trained.problem.data
    sums, counts = np.zeros((len(data), trained.nets[0].sizes[-1])), np.zeros(len(data))
    for model, rows in trained.scored:
        sums[rows] += outputs_of(model, data.x[rows], placement)
        counts += rows
    scored = np.flatnonzero(counts)
    return sums[scored] / counts[scored, None], scored
