"""Engines that stay ready between predictions, because setting one up takes longer than most of them."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from encogpy.engines.engine import Engine, Job
from encogpy.engines.opencl import OpenCLEngine
from encogpy.engines.select import run_on
from encogpy.errors import OpenCLError
from encogpy.runtime.devices import Device

Result = TypeVar("Result")

# The most engines that are kept.
MOST_ENGINES = 8
# The most bytes of the device that they hold together.
MOST_BYTES = 1 << 29

# The longest unused comes first. One that is at work is not listed, so threads never share it.
_idle: list[tuple[object, OpenCLEngine, int]] = []
_lock = threading.Lock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def run_on_ready(device: str | Device, engine: str, job: Job, use: Callable[[Engine[Any]], Result]) -> Result:
    """As `run_on`. Jobs share an engine if their rows are within a factor of 16."""
    job = replace(job, rows=16 ** ((job.rows - 1).bit_length() // 4 + 1) // 2)
    key = device, engine, replace(job, largest_input=job.takes_half)

    def use_and_keep(chosen: Engine[Any]) -> Result:
        result = use(chosen)
        # One that stands in for another precision says so when it is made, and so is made each time.
        if isinstance(chosen, OpenCLEngine) and chosen.precision == job.precision:
            _keep(key, chosen)
        return result

    if kept := _take(key):
        with suppress(OpenCLError):  # A new one either copes with the failure, or reports it.
            return use_and_keep(kept)
        del kept
    return run_on(device, engine, job, use_and_keep)


def _take(key: object) -> OpenCLEngine | None:
    """Remove and return the idle engine for this key that was used last."""
    with _lock:
        places = (place for place in reversed(range(len(_idle))) if _idle[place][0] == key)
        return next((_idle.pop(place)[1] for place in places), None)


def _keep(key: object, engine: OpenCLEngine) -> None:
    """List an engine as idle, and drop the longest unused to make room."""
    if (size := engine.queue.demand) > MOST_BYTES:
        return
    with _lock:
        _idle.append((key, engine, size))
        while len(_idle) > MOST_ENGINES or sum(held for _, _, held in _idle) > MOST_BYTES:
            del _idle[0]
