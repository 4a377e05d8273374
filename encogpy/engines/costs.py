"""What the engines' estimates share. Every cost is in cycles of the device's clock.

Costs are counted from the job and the device's limits. They never depend on a timing or on a cache, so a job gets the
same engine, and the same bits, on every run.
"""

from collections.abc import Callable

from encogpy.engines.engine import Job
from encogpy.engines.persistent import groups_can_wait
from encogpy.engines.reduction import slices_for
from encogpy.runtime.devices import Limits
from encogpy.runtime.reals import real_type, vector_width
from encogpy.support.rounding import ceil_div, power_of_two_within

# On a CPU: a step however small, a launch, and clearing a vector of the gradient and moving its weights.
_CPU_STEP_CYCLES = 6000
_CPU_LAUNCH_CYCLES = 35_000
_CPU_MOVE_CYCLES = 50
# Queueing a launch on a GPU, which took the hosts of H100s and H200s from 8 to 19 µs.
_LAUNCH_CYCLES = 28_000
# What the GPU itself takes between two launches.
_GAP_CYCLES = 4000
# What one of its compute units takes to move a weight.
_MOVE_CYCLES = 2
# A barrier across few groups.
_BARRIER_CYCLES = 2200
# The update within a persistent kernel: in all, for each round of the items over the weights, and in one of those for
# each batch of 8 partial gradients.
_UPDATE_CYCLES, _ROUND_CYCLES, _PARTS_CYCLES = 4000, 900, 700


def gpu_step_cycles(job: Job, limits: Limits, launches: int, pass_cycles: float) -> float:
    """Estimate a pass of so many launches and its update. The host queues them while the device works."""
    update = _MOVE_CYCLES * job.members * job.topology.weight_count / limits.compute_units
    working = pass_cycles + update + (launches + 1) * _GAP_CYCLES
    # Where launches set the pace, the way that keeps the device least busy is still the safest.
    return max((launches + 1) * _LAUNCH_CYCLES + 0.05 * working, working)


def barrier_cycles(groups: int) -> float:
    """Estimate a wait of a GPU's groups for each other."""
    return _BARRIER_CYCLES + 4 * groups if groups > 1 else 0


def fused_schedule(
    job: Job, limits: Limits, tile_rows: int, group_size: int, sharing: int, pass_by: Callable[[int], float]
) -> tuple[float, int]:
    """Return the cycles of a GPU's step done the best way, and its groups if that is a persistent kernel, or else 0.

    `sharing` groups fit on a compute unit, and `pass_by` estimates a pass in which each member has so many.
    """
    tiles, units, weights = ceil_div(job.rows, tile_rows), limits.compute_units, job.topology.weight_count
    ways = [(gpu_step_cycles(job, limits, 1, pass_by(max(1, min(tiles, units * sharing // job.members)))), 0)]
    if not job.may_be_persistent or group_size != power_of_two_within(group_size):
        return ways[0]
    # Groups that wait for each other must all be running, which is certain only if each has a unit.
    most = max(1, min(tiles, units // job.members)) if groups_can_wait(limits) else 1
    for groups in {1, ceil_div(tiles, ceil_div(tiles, most))}:
        slices = slices_for(weights, groups, groups, group_size)
        rounds = ceil_div(weights * slices, groups * group_size)
        update = _UPDATE_CYCLES + rounds * (_ROUND_CYCLES + _PARTS_CYCLES * ceil_div(groups, 8 * slices))
        waves = ceil_div(job.members, units * sharing)
        ways.append((pass_by(groups) + waves * update + 2 * barrier_cycles(groups), groups))
    return min(ways)


def cpu_step_cycles(job: Job, limits: Limits, launches: int, pass_cycles: float) -> float:
    """The same on a CPU, where the host and the device share the cores. With no launches, many steps share one."""
    launches = launches + 1 if launches else 2 * (not job.may_be_persistent)
    vectors = ceil_div(job.members, limits.compute_units) * job.topology.weight_count / lanes_of(job, limits)
    return _CPU_STEP_CYCLES + launches * _CPU_LAUNCH_CYCLES + pass_cycles + _CPU_MOVE_CYCLES * vectors


def lanes_of(job: Job, limits: Limits) -> int:
    """The numbers in one of a CPU's vectors."""
    return vector_width(limits.vector_width, real_type(job.precision))
