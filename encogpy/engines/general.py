"""The `general` engine: one kernel that reads the layers from buffers, and so runs anything anywhere."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from encogpy.engines.base import Job, Variant
from encogpy.engines.layer_table import LayerTable, any_network_defines
from encogpy.engines.packing import Packing, ceil_div, power_of_two_within
from encogpy.engines.reduction import vector_width
from encogpy.engines.single_kernel import SingleKernelEngine
from encogpy.runtime.devices import Device, limits_of
from encogpy.runtime.queue import Argument

# What the groups' scratch and partial gradients may take together.
_WORKSPACE_BYTES = 1 << 28


class GeneralEngine(SingleKernelEngine):
    name = "general"
    _operations_per_cycle = 4

    @classmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Variant]:
        if device.kind != "cpu":
            largest = power_of_two_within(limits_of(device).group_size)
            yield from (Variant(partial(cls, device, job, size)) for size in (256, 32) if size <= largest)
        yield Variant(partial(cls, device, job, 1))

    def __init__(self, device: Device, job: Job, group_size: int) -> None:
        topology = job.topology
        encog_order = np.arange(topology.weight_count)
        places = (layer.matrix(encog_order) for layer in topology.layers)
        super().__init__(device, job, Packing(topology, places, topology.weight_count))
        limits, on_cpu = self.queue.limits, device.kind == "cpu"

        table = LayerTable(topology)
        neurons = table.neurons + topology.sizes[-1] + 1
        vector = vector_width(limits.vector_width, self.real) if on_cpu else 1
        budget = min(_WORKSPACE_BYTES, limits.largest_buffer) // (self.real.itemsize * job.members)
        columns = max(1, min(4 if on_cpu else 32, budget // (neurons * vector)))
        self._tile_rows = columns * vector
        scratch = neurons * self._tile_rows
        busy_groups = ceil_div(4 * limits.compute_units, job.members)
        self._most_groups = max(1, min(busy_groups, budget // (scratch + self.packing.size)))
        self._tables = (
            *(*table.uploaded(self.queue, self.real), self.packing.size, neurons, columns),
            self.queue.allocate(self.job.members * self._most_groups * scratch, self.real),
        )
        self._build({"VECTOR": vector, **any_network_defines(job)}, group_size)

    def _own_arguments(self, groups: int) -> tuple[Argument, ...]:
        return self._tables
