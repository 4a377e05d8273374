"""How many groups take a job in each shape of cl/minibatch/minibatch_gpu.cl, and what a step then costs."""

from dataclasses import dataclass
from itertools import pairwise

from encogpy.engines.costs import barrier_cycles, gpu_step_cycles
from encogpy.engines.engine import Job
from encogpy.engines.minibatch.gpu_layout import tile_counts
from encogpy.engines.minibatch.gpu_shapes import EpochShape, quad_bytes
from encogpy.engines.persistent import groups_can_wait
from encogpy.nn.topology import Topology
from encogpy.runtime.devices import Limits
from encogpy.support.rounding import ceil_div, power_of_two_within

# The most rows whose gradient one group sums, in the kernel that also updates.
MOST_BATCH_ROWS = 8192
# The costs are fitted to random jobs on an H200. A step however small, and a tile of rows:
_STEP_CYCLES = 11_000
_ROW_TILE_CYCLES = 1800
# The scalar operations of an encoder that a group does in a cycle.
_ENCODER_OPERATIONS = 20
# In plain OpenCL: a product however small, and a row of a tile for each quad of depth that 512 items take;
_PRODUCT_CYCLES = 1600
_ROW_CYCLES = 130
# a tile of the gradient however small, each of its rows, and each of those for each input of an item;
_TILE_CYCLES = 3000
_SUMMED_ROW_CYCLES = 14
_SUMMING_CYCLES = 1.7
# and the bytes that the cache serves in a cycle: to all units, and to those that read the same weights.
_CACHE_BYTES, _SAME_BYTES = 5000, 2200
# On tensor cores: a product however small, and 16 of its depth for the first block of a warp and for the second;
_TENSOR_PRODUCT_CYCLES = 1700
_FIRST_BLOCK_CYCLES, _SECOND_BLOCK_CYCLES = 620, 130
# 16 rows of the gradient, and the update, for a unit whose warps all have a tile; and the least share that some take.
_GRADIENT_STEP_CYCLES = 1900
_SETTLING_CYCLES = 11_000
_LONE_WARP_SHARE = 0.35
# How much slower a step is once the members' rows and weights have left the cache.
_UNCACHED_SLOWDOWN = 1.2
_CACHED_BYTES = 40 << 20
# How many times as long a step takes in float64.
_FLOAT64_SLOWDOWN = 2


@dataclass(frozen=True)
class EpochPlan:
    """A shape, the local memory that it assumes, the groups that a member has, and the cycles of a step."""

    shape: EpochShape
    local_memory: int
    groups: int
    cycles: float


def planned(job: Job, limits: Limits, memory: int, shape: EpochShape) -> EpochPlan:
    """With many members, it can pay to give each several groups, and let them take turns on the device."""
    row_tiles, tiles = ceil_div(job.rows, shape.rows), sum(tile_counts(job.topology, shape.block))
    # Groups that wait for each other must all be running. Others can fill the time in which one waits for memory.
    sharing = 1 if groups_can_wait(limits) else 4
    at_once = min(max(1, sharing * limits.compute_units // job.members), max(row_tiles, tiles))
    in_turns = {groups for groups in (2, 4) if at_once < groups <= min(row_tiles, limits.compute_units)}
    cycles, groups = min((_step_cycles(job, limits, shape, groups), groups) for groups in {at_once, *in_turns})
    return EpochPlan(shape, memory, groups, cycles)


def _step_cycles(job: Job, limits: Limits, shape: EpochShape, groups: int) -> float:
    topology = job.topology
    units = min(
        groups, limits.compute_units if groups_can_wait(limits) else max(1, limits.compute_units // job.members)
    )
    members_at_once = min(job.members, limits.compute_units // units)
    of_rows, of_weights = (_tensor_cycles if shape.warp_rows else _plain_cycles)(job, shape, units, members_at_once)
    if topology.encoder:
        of_rows += shape.rows * topology.encoder.kernel_code().operations / _ENCODER_OPERATIONS
    working = _STEP_CYCLES + ceil_div(ceil_div(job.rows, shape.rows), units) * (_ROW_TILE_CYCLES + of_rows) + of_weights
    held = members_at_once * (2 * job.rows * sum(topology.widths) + 4 * topology.weight_count) * quad_bytes(job) / 4
    working *= _UNCACHED_SLOWDOWN if held > _CACHED_BYTES else 1
    working *= _FLOAT64_SLOWDOWN if job.precision == "float64" else 1
    turns = ceil_div(job.members, members_at_once)
    if not job.may_be_persistent or job.rows > MOST_BATCH_ROWS:
        return gpu_step_cycles(job, limits, 2, turns * working)
    if groups > 1 and not groups_can_wait(limits):
        return gpu_step_cycles(job, limits, 1, turns * working)
    return turns * (working + 2 * barrier_cycles(groups))


def _products(topology: Topology) -> list[tuple[int, int]]:
    """The depth and the outputs of each of a tile's products. Only an encoder needs the first going backward."""
    forward = list(pairwise(topology.widths))
    has_parameters = topology.weight_count > topology.layer_weight_count
    return forward + [(outputs, depth) for depth, outputs in forward[not has_parameters :]]


def _plain_cycles(job: Job, shape: EpochShape, units: int, members_at_once: int) -> tuple[float, float]:
    """What a group takes for a tile of rows, and for its share of the weights."""
    readers = min(units, ceil_div(job.rows, shape.rows))
    reading = quad_bytes(job) / 4 * readers / min(_SAME_BYTES, _CACHE_BYTES / members_at_once)
    each_step = _ROW_CYCLES * shape.rows * shape.group_size / 512
    of_rows = 0.0
    for depth, outputs in _products(job.topology):
        lanes = min(power_of_two_within(2 * ceil_div(outputs, 4) - 1), shape.group_size // 8)
        steps = ceil_div(depth, 4 * min(16, shape.group_size // lanes))
        busy_share = max(0.25, min(1, 16 * lanes / shape.group_size))
        multiplying = steps * each_step * busy_share
        blocks = ceil_div(outputs, 4 * lanes)
        of_rows += blocks * _PRODUCT_CYCLES + max(blocks * multiplying, depth * outputs * reading)
    each_tile = _TILE_CYCLES + job.rows * (_SUMMED_ROW_CYCLES + _SUMMING_CYCLES * shape.block)
    return of_rows, ceil_div(sum(tile_counts(job.topology, shape.block)), units) * each_tile


def _tensor_cycles(job: Job, shape: EpochShape, units: int, members_at_once: int) -> tuple[float, float]:
    """The same on tensor cores, where a warp takes 32 outputs and 16 of the depth at a time."""
    warps = shape.group_size // 32
    across = warps * shape.warp_rows // shape.rows
    each_step = _FIRST_BLOCK_CYCLES + _SECOND_BLOCK_CYCLES * (shape.warp_rows // 16 - 1)
    of_rows = 0.0
    for depth, outputs in _products(job.topology):
        slices = power_of_two_within(min(across // ceil_div(outputs, 32), 2 * ceil_div(depth, 32) - 1))
        of_rows += ceil_div(outputs, 32 * across) * (_TENSOR_PRODUCT_CYCLES + ceil_div(depth, 16 * slices) * each_step)
    rounds, rest = divmod(ceil_div(sum(tile_counts(job.topology, shape.block)), units), warps)
    rounds_of_time = rounds + (rest > 0) * max(_LONE_WARP_SHARE, rest / warps)
    return of_rows, rounds_of_time * (_SETTLING_CYCLES + ceil_div(job.rows, 16) * _GRADIENT_STEP_CYCLES)
