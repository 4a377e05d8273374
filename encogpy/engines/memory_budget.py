"""How much of a device's memory a job plans with, and how that shrinks when the device has less to give."""

from dataclasses import replace
from typing import Any

from encogpy.engines.engine import Engine, Job
from encogpy.engines.opencl import OpenCLEngine
from encogpy.runtime.devices import NUMPY, Device, limits_of
from encogpy.runtime.reals import real_type
from encogpy.support.host import host_memory

# The weights, their state, the best and the kept ones, and the sums: about this many copies in all.
_WEIGHT_COPIES = 12
_LEAST_BUDGET = 1 << 13
# One failure alone is no reason for slices so small that they crawl.
_LEAST_FIRST_CUT = 1 << 23


def with_budget(job: Job, device: Device) -> Job:
    """Return the job with the bytes that its rows and scratch may take on a device."""
    if device == NUMPY:
        return job
    memory = min(limits_of(device).memory, job.memory_limit or job.memory_budget)
    if device.kind == "cpu":
        memory = min(memory, host_memory() // 2)  # The data itself may lie in the other half.
    return replace(job, memory_budget=min(job.memory_budget, max(memory - _weight_bytes(job), memory // 8)))


def with_smaller_budget(job: Job, engine: Engine[Any] | None) -> Job | None:
    """Plan for half of what the failed engine asked for. None means that there is nothing left to try.

    If it failed because a kernel allows only smaller groups, those shrink instead.
    """
    if isinstance(engine, OpenCLEngine) and (allowed := engine.queue.group_limit):
        return with_smaller_groups(job, allowed)
    demand = engine.queue.demand if isinstance(engine, OpenCLEngine) else job.memory_budget // 32
    budget = min(job.memory_budget, max(demand, _LEAST_FIRST_CUT)) // 2
    # Once the rows take next to nothing beside the weights, still fewer cannot help.
    return replace(job, memory_budget=budget) if budget >= max(_LEAST_BUDGET, _weight_bytes(job) // 256) else None


def with_smaller_groups(job: Job, allowed: int) -> Job | None:
    """Return the job for groups of at most `allowed` items, or None if it already was."""
    return replace(job, largest_group=allowed) if allowed < job.largest_group else None


def _weight_bytes(job: Job) -> int:
    return _WEIGHT_COPIES * job.members * job.topology.weight_count * real_type(job.precision).itemsize
