"""The structs and enums that the host shares with the kernels."""

import enum
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from encogpy.model.rules import MAX_RULE_PARAMETERS

# Copies of Counters for each member: see cl/nn/counters.cl. The host reads and writes the first.
COUNTER_COPIES = 2


class Mode(enum.IntEnum):
    OUTPUTS = 0
    LOSS_ONLY = 1
    GRADIENT = 2


class Role(enum.IntEnum):
    """What an element of an engine's packed weights is."""

    PADDING = 0
    WEIGHT = 1
    BIAS = 2


def _struct(*groups: tuple[DTypeLike, str]) -> np.dtype[Any]:
    return np.dtype([(name, kind) for kind, names in groups for name in names.split()], align=True)


def counters_type(real: DTypeLike) -> np.dtype[Any]:
    return _struct(
        (np.int64, "iteration steps best_iteration"),
        (np.int32, "batch stop"),
        (real, "last_loss last_step_loss epoch_loss epoch_loss_carry best_loss"),
    )


def settings_type(real: DTypeLike) -> np.dtype[Any]:
    return _struct(
        (np.int64, "patience"),
        (np.int32, "batches monitors_penalty"),
        (real, "l1 l2 target_loss batch_scale epoch_scale monitor_scale"),
        (np.dtype((real, MAX_RULE_PARAMETERS)), "rule"),
    )
