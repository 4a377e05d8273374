"""What `device=` means for any job: a named device or an error, or with "auto" the best one that works."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from encogpy.errors import DeviceNotFoundError, OpenCLError, OptionError, warn
from encogpy.runtime.devices import NUMPY, Device, devices, find_device
from encogpy.runtime.driver import POCL, why_no_driver
from encogpy.runtime.host_queue import HostQueue
from encogpy.runtime.profile import Recorder
from encogpy.runtime.queue import Queue
from encogpy.runtime.soundness import require_sound
from encogpy.runtime.timed_queue import TimedQueue

Result = TypeVar("Result")
Plan = TypeVar("Plan")
Failure = TypeVar("Failure", bound=Exception)


def run_anywhere(
    device: str | Device,
    precision: str,
    recorder: Recorder | None,
    on_host: Callable[[], Result],
    on_queue: Callable[[Queue], Result],
) -> Result:
    """Return the result of `on_queue` on an OpenCL device, or that of its reference `on_host` on NumPy."""
    return on_device(
        device,
        precision,
        recorder,
        lambda chosen: on_host() if chosen == NUMPY else on_queue(open_queue(chosen, None, recorder)),
    )


def open_queue(device: Device, memory_limit: int | None, recorder: Recorder | None) -> Queue:
    """Return a new queue on a device whose driver has been checked. With a recorder, its work is timed."""
    require_sound(device)
    if recorder:
        return TimedQueue(device, memory_limit, recorder)
    shares_memory = device.platform == POCL and device.kind == "cpu" and hasattr(os, "sched_yield")
    return (HostQueue if shares_memory else Queue)(device, memory_limit)


def on_device(
    device: str | Device,
    precision: str,
    recorder: Recorder | None,
    work: Callable[[Device], Result],
    candidates_among: Callable[[list[Device]], list[Device]] = lambda found: [*found, NUMPY],
) -> Result:
    """Return the result of `work` on the named device, or with "auto" on the first candidate where it succeeds."""

    def attempt(chosen: Device) -> Result:
        if precision == "float64" and not chosen.has_float64:
            raise OptionError(f"{chosen} has no float64. Use precision 'float32', or another device such as 'numpy'.")
        return work(chosen)

    if device != "auto":
        return attempt(find_device(device))
    failures: dict[str, Exception] = {}
    try:
        if not (found := devices()[:-1]):
            raise DeviceNotFoundError(why_no_driver(), -1001)
    except OpenCLError as error:
        found, failures["OpenCL"] = [], error
    candidates = candidates_among(found)
    for index, candidate in enumerate(candidates):
        try:
            result = attempt(candidate)
        except (OpenCLError, OptionError) as error:
            failures[str(candidate)] = without_frames(error)
            continue
        for name, failure in failures.items():
            pass_over(recorder, name, failure)
            warn(f"Running on {candidate}. {failure}")
        for later in candidates[index + 1 :]:
            pass_over(recorder, str(later), f"it ranks after {candidate.id}")
        return result
    raise next(iter(failures.values()))


def is_left_to_numpy(device: str | Device) -> bool:
    """Return whether NumPy is the named device, or with "auto" the only one that works."""
    if device != "auto":
        return find_device(device) == NUMPY
    with suppress(OpenCLError):
        for found in devices()[:-1]:
            with suppress(OpenCLError):
                require_sound(found)
                return False
    return True


def first_working(plans: Sequence[Plan], attempt: Callable[[Plan], Result]) -> Result:
    """A plan may ask for more than the device admits to having, so only the last one's failure counts."""
    for plan in plans[:-1]:
        with suppress(OpenCLError):
            return attempt(plan)
    return attempt(plans[-1])


def without_frames(error: Failure) -> Failure:
    """A traceback's frames would keep a failed job's buffers on the device."""
    error.__cause__ = error.__context__ = None
    return error.with_traceback(None)


def pass_over(recorder: Recorder | None, name: str, reason: object) -> None:
    """Note in the profile, if there is one, why "auto" did not take a device or an engine."""
    if recorder:
        recorder.passed_over[name] = str(reason).splitlines()[0]
