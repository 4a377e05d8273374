"""The structs and enums that the host shares with the kernels."""

import enum
from typing import Any

import numpy as np

from encogpy.runtime.declarations import declared_struct

# Copies of Counters for each member: see cl/nn/counters.cl. The host reads and writes the first.
COUNTER_COPIES = 2
# The stop of a member whose groups waited for each other in vain. It never leaves the device's optimizer.
STALLED = 5


class Mode(enum.IntEnum):
    """What a pass computes."""

    OUTPUTS = 0
    LOSS_ONLY = 1
    GRADIENT = 2


def counters_type(real: np.dtype[Any]) -> np.dtype[Any]:
    """Return the type of a member's counters."""
    return declared_struct("nn/counters.cl", "Counters", real)


def settings_type(real: np.dtype[Any]) -> np.dtype[Any]:
    """Return the type of the settings of a member's update."""
    return declared_struct("update/step.cl", "Settings", real)


def dropout_type(real: np.dtype[Any]) -> np.dtype[Any]:
    """Return the type of a member's dropout."""
    return declared_struct("nn/dropout.cl", "Dropout", real)
