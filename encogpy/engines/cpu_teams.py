"""How many of a CPU's threads share the rows of one member."""

from encogpy.engines.engine import Job
from encogpy.runtime.devices import Device, limits_of
from encogpy.runtime.driver import POCL
from encogpy.support.rounding import ceil_div

# What a step costs beside its rows, in operations: for two launches,
_LAUNCH_OPERATIONS = 3_000_000
# or instead for each further thread of a team,
_MEETING_OPERATIONS = 300_000
# and for each weight and each thread that shares it.
_WEIGHT_OPERATIONS = 40


def can_team(device: Device, job: Job, threads: int) -> bool:
    """Whether a CPU's persistent kernel suits a member with this many threads, which needs a core for each."""
    has_cores = device.platform == POCL and threads * job.members <= limits_of(device).compute_units
    return device.kind == "cpu" and (threads == 1 or has_cores)


def threads_for(device: Device, job: Job, rows: int) -> int:
    """Return the count that takes a step soonest. Few members must also come out even on the cores."""
    cores = limits_of(device).compute_units
    work = rows * job.topology.operations_per_row
    upkeep = _WEIGHT_OPERATIONS * job.topology.weight_count

    def operations(threads: int) -> float:
        meeting = (threads - 1) * _MEETING_OPERATIONS if can_team(device, job, threads) else _LAUNCH_OPERATIONS
        return ceil_div(threads * job.members, cores) * (work / threads + upkeep) + meeting

    most = min(cores, 1 + work // _MEETING_OPERATIONS)
    return min(range(1, most + 1), key=operations)


def rows_per_core(device: Device, job: Job) -> int:
    """The rows of a step, of all members, that the busiest core takes."""
    threads = threads_for(device, job, job.rows)
    return ceil_div(job.members * threads, limits_of(device).compute_units) * ceil_div(job.rows, threads)
