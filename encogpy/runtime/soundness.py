"""Trial launches with known answers, for what we cannot take a driver's word on."""

import numpy as np

from encogpy.errors import OpenCLError
from encogpy.runtime.devices import Device
from encogpy.runtime.driver import TESTED_PLATFORMS
from encogpy.runtime.gemm import warpgroup_tiles
from encogpy.runtime.once import MadeOnce
from encogpy.runtime.queue import Queue

_ROUNDS = 70_000
# Deep enough for every stage of a product to be used twice.
_TRIAL_SIDE = 512


def require_sound(device: Device) -> None:
    """Raise OpenCLError for a driver that is seen to compute wrongly."""
    if device.platform not in TESTED_PLATFORMS and not _ends_loops(device):
        raise OpenCLError(f"The driver of {device} cuts long loops short, and would give wrong results. Use another.")


@MadeOnce
def _ends_loops(device: Device) -> bool:
    queue, expected = Queue(device), 1
    result = queue.allocate(1, np.uint32)
    queue.run([queue.kernel("common/long_loop.cl", "long_loop", {}, 1).launch(1, 1, _ROUNDS, result)])
    for index in range(_ROUNDS):
        expected = (expected * 69069 + index) % 2**32
    return int(queue.read(result)[0]) == expected


def require_warpgroups(device: Device) -> None:
    """`wgmma` rests on an edit of the driver's assembly, which a later driver may refuse or undo."""
    if not _multiplies_by_warpgroups(device):
        raise OpenCLError(f"The driver of {device} does not run wgmma.")


@MadeOnce
def _multiplies_by_warpgroups(device: Device) -> bool:
    queue = Queue(device)
    tiles = warpgroup_tiles(queue.limits)[0]
    # The sums of small whole numbers are exact.
    square = np.random.default_rng(0).integers(-4, 5, (_TRIAL_SIDE, _TRIAL_SIDE)).astype(np.float32)
    pairs = (square, square), (square, square.T), (square.T, square)
    expected = np.ravel([left[: tiles.m] @ right[:, : tiles.n] for left, right in pairs])
    values = queue.upload(square.astype(np.float16))
    results = queue.allocate(len(expected), np.float32)
    defines = {"DOUBLE": False, "HALF": True, **tiles.defines}
    memory = queue.limits.hidden_local_memory
    try:
        kernel = queue.kernel("gemm/product_trial.cl", "product_trial", defines, tiles.group_size, memory)
        queue.run([kernel.launch(1, 1, _TRIAL_SIDE, values, results)])
        return np.array_equal(queue.read(results), expected)
    except OpenCLError:
        return False
