"""What the engines' estimates share. Every cost is in cycles of the device's clock.

Costs are counted from the job and the device's limits. They never depend on a timing or on a cache, so a job gets the
same engine, and the same bits, on every run.
"""

from encogpy.engines.engine import Job
from encogpy.runtime.devices import Limits
from encogpy.runtime.reals import real_type, vector_width
from encogpy.support.rounding import ceil_div

# On a CPU: a step however small, a launch, and clearing a vector of the gradient and moving its weights.
_CPU_STEP_CYCLES = 13_000
_CPU_LAUNCH_CYCLES = 40_000
_CPU_MOVE_CYCLES = 90
# Queueing a launch on a GPU, which took the hosts of H100s and H200s from 8 to 19 µs.
LAUNCH_CYCLES = 28_000
# What the GPU itself takes between two launches.
_GAP_CYCLES = 4000
# What one of its compute units takes to move a weight.
_MOVE_CYCLES = 2


def gpu_step_cycles(job: Job, limits: Limits, launches: int, pass_cycles: float) -> float:
    """Estimate a pass of so many launches and its update. The host queues them while the device works."""
    update = _MOVE_CYCLES * job.members * job.topology.weight_count / limits.compute_units
    working = pass_cycles + update + (launches + 1) * _GAP_CYCLES
    # Where launches set the pace, the way that keeps the device least busy is still the safest.
    return max((launches + 1) * LAUNCH_CYCLES + 0.05 * working, working)


def cpu_step_cycles(job: Job, limits: Limits, launches: int, pass_cycles: float) -> float:
    """The same on a CPU, where the host and the device share the cores. With no launches, many steps share one."""
    launches = launches + 1 if launches else 2 * (not job.may_be_persistent)
    vectors = ceil_div(job.members, limits.compute_units) * job.topology.weight_count / lanes_of(job, limits)
    return _CPU_STEP_CYCLES + launches * _CPU_LAUNCH_CYCLES + pass_cycles + _CPU_MOVE_CYCLES * vectors


def lanes_of(job: Job, limits: Limits) -> int:
    """The numbers in one of a CPU's vectors."""
    return vector_width(limits.vector_width, real_type(job.precision))


def rows_per_core(job: Job, limits: Limits) -> int:
    """The rows of all members that each of a CPU's cores takes in a step."""
    return ceil_div(job.members * job.rows, limits.compute_units)
