"""What the engines' estimates share. Every cost is in cycles of the device's clock.

Costs are counted from the job and the device's limits. They never depend on a timing or on a cache, so a job gets the
same engine, and the same bits, on every run.
"""

from encogpy.engines.engine import Job
from encogpy.runtime.devices import Limits
from encogpy.runtime.reals import real_type, vector_width
from encogpy.support.rounding import ceil_div

# Starting a CPU's threads on a step.
_CPU_STEP_CYCLES = 20_000
# What a vector of neurons takes there, beside its products.
_NEURON_CYCLES = 12


def cpu_step_cycles(job: Job, limits: Limits, efficiency: float) -> float:
    """Estimate a step on a CPU, by one kernel that reaches this fraction of two multiply-adds of vectors a cycle."""
    lanes = vector_width(limits.vector_width, real_type(job.precision))
    row_cycles = (job.topology.operations_per_row / 4 + _NEURON_CYCLES * sum(job.topology.sizes[1:])) / lanes
    rows_per_core = ceil_div(job.members * job.rows, limits.compute_units)
    return _CPU_STEP_CYCLES + rows_per_core * row_cycles / efficiency
