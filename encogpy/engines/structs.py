"""The structs and enums that the host shares with the kernels."""

import enum
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from encogpy.methods.rules import MAX_RULE_PARAMETERS

# Copies of Counters for each member: see cl/nn/counters.cl. The host reads and writes the first.
COUNTER_COPIES = 2
# The stop of a member whose groups waited for each other in vain. It never leaves the device's optimizer.
STALLED = 5


class Mode(enum.IntEnum):
    OUTPUTS = 0
    LOSS_ONLY = 1
    GRADIENT = 2


def struct_type(*groups: tuple[DTypeLike, str]) -> np.dtype[Any]:
    return np.dtype([(name, kind) for kind, names in groups for name in names.split()], align=True)


def counters_type(real: DTypeLike) -> np.dtype[Any]:
    return struct_type(
        (np.int64, "iteration steps best_iteration"),
        (np.int32, "batch stop"),
        (real, "last_loss last_step_loss epoch_loss epoch_loss_carry best_loss"),
    )


def settings_type(real: DTypeLike) -> np.dtype[Any]:
    return struct_type(
        (np.int64, "patience"),
        (np.int32, "batches monitors_penalty by_others history_length"),
        (real, "l1 l2 target_loss batch_scale epoch_scale monitor_scale leeway"),
        (real, "weight_decay schedule_length warmup final_share"),
        (np.dtype((real, MAX_RULE_PARAMETERS)), "rule"),
    )


def dropout_type(real: DTypeLike) -> np.dtype[Any]:
    return struct_type((real, "threshold scale"), (np.uint32, "key"))
