"""A driver that we have not tested must first show that it runs a kernel to its end."""

import functools

import numpy as np

from encogpy.errors import OpenCLError
from encogpy.runtime.devices import Device
from encogpy.runtime.driver import TESTED_PLATFORMS
from encogpy.runtime.queue import Queue

_ROUNDS = 70_000


def require_sound(device: Device) -> None:
    if device.platform not in TESTED_PLATFORMS and not _ends_loops(device):
        raise OpenCLError(f"The driver of {device} cuts long loops short, and would give wrong results. Use another.")


@functools.cache
def _ends_loops(device: Device) -> bool:
    queue, expected = Queue(device), 1
    result = queue.allocate(1, np.uint32)
    queue.run([queue.kernel("common/long_loop.cl", "long_loop", {}, 1).launch(1, 1, _ROUNDS, result)])
    for index in range(_ROUNDS):
        expected = (expected * 69069 + index) % 2**32
    return int(queue.read(result)[0]) == expected
