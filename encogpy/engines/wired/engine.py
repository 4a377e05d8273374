"""The `general` engine: kernels that read the layers from buffers, and so run anything anywhere."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from encogpy.engines.costs import cpu_step_cycles, gpu_step_cycles, lanes_of
from encogpy.engines.cpu_teams import rows_per_core
from encogpy.engines.engine import Job, Selection, Variant
from encogpy.engines.opencl import LoadedRows, Pass
from encogpy.engines.packing import Packing
from encogpy.engines.single_kernel import SingleKernelEngine
from encogpy.engines.wired.layer_table import LayerTable, any_network_defines
from encogpy.engines.wired.slot_table import SlotTable
from encogpy.nn.features import Feature
from encogpy.nn.reference import mean_and_spread
from encogpy.runtime.devices import Device, limits_of
from encogpy.runtime.queue import Argument
from encogpy.runtime.reals import vector_width
from encogpy.support.arrays import Floats
from encogpy.support.rounding import ceil_div

# What the groups' scratch and partial gradients may take together.
_WORKSPACE_BYTES = 1 << 28
# Fitted to random jobs on a CPU, in cycles for a vector of rows: a multiply-add, and a neuron or an input.
_CPU_PRODUCT_CYCLES = 5.5
_CPU_NEURON_CYCLES = 70
_GPU_TILE_ROWS = 32
# The operations of a GPU's compute unit in a cycle.
_GPU_OPERATIONS = 4
# A layer's barriers on a GPU.
_LAYER_CYCLES = 8000


class GeneralEngine(SingleKernelEngine):
    """The slowest OpenCL engine, and the only one for shortcuts, context and Encog's other wiring."""

    name = "general"
    supports = frozenset(Feature).difference(
        {Feature.DERIVATIVES},
        {Feature.EXTRA_TARGETS, Feature.LARGE_ROW_LOSS, Feature.ENCODER, Feature.DROPOUT, Feature.INPUT_GRADIENT},
    )
    _operations_per_cycle = 4

    @classmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Variant]:
        cycles = _step_cycles(device, job)
        sizes = () if device.kind == "cpu" else (64, 32) if job.topology.is_recurrent else (256, 32)
        for size in (*sizes, 1):
            if size <= limits_of(device).group_size:
                yield Variant(partial(cls, device, job, size), cycles, is_shared=True)

    def __init__(self, device: Device, job: Job, group_size: int) -> None:
        topology = job.topology
        encog_order = np.arange(topology.weight_count)
        places = (layer.matrix(encog_order) for layer in topology.layers)
        super().__init__(device, job, Packing(topology, places, topology.weight_count))
        limits = self.queue.limits
        on_cpu = device.kind == "cpu"

        table = SlotTable(topology, job.members) if topology.features else LayerTable(topology)
        neurons = table.neurons + topology.sizes[-1] + 1
        # A recurrent network's rows have to follow each other: one in a tile, and all in one group.
        abreast = not topology.is_recurrent
        vector = vector_width(limits.vector_width, self.real) if on_cpu and abreast else 1
        budget = min(_WORKSPACE_BYTES, limits.largest_buffer, 2 * job.workspace) // (self.real.itemsize * job.members)
        columns = max(1, min(4 if on_cpu else _GPU_TILE_ROWS, budget // (neurons * vector))) if abreast else 1
        self._tile_rows = columns * vector
        scratch = neurons * self._tile_rows
        busy_groups = ceil_div(4 * limits.compute_units, job.members) if abreast else 1
        self._most_groups = max(1, min(busy_groups, budget // (scratch + self.packing.size)))
        self._tables = (
            *(*table.uploaded(self.queue, self.real), self.packing.size, neurons, columns),
            self.queue.allocate(self.job.members * self._most_groups * scratch, self.real),
        )
        self._table = table
        self._build(table.file, {"VECTOR": vector, **any_network_defines(job)}, group_size)

    def _extra_arguments(self, groups: int, work: Pass) -> tuple[Argument, ...]:
        return (work.is_start, *self._tables) if isinstance(self._table, SlotTable) else self._tables

    def _sums(self, rows: LoadedRows, chosen: Selection, with_gradient: bool) -> tuple[Floats, Floats | None]:
        if chosen.start and self.job.topology.is_recurrent:
            # A pass over the earlier rows leaves the slice its context.
            super()._sums(rows, Selection(0, chosen.start, chosen.wanted), with_gradient=False)
        return super()._sums(rows, chosen, with_gradient)

    def outputs(self, x: Floats, weights: Floats, with_spread: bool = False) -> tuple[Floats, Floats]:
        if not (isinstance(self._table, SlotTable) and (context := self.job.topology.wiring.context)):
            return super().outputs(x, weights, with_spread)
        if len(weights) > 1:  # The device holds one context, so the networks cannot take turns.
            return mean_and_spread((self.outputs(x, member[None])[0] for member in weights), with_spread)
        self.queue.write(self._table.context, np.array(context.start))
        return super().outputs(x, weights, with_spread)


def _step_cycles(device: Device, job: Job) -> float:
    """Estimate a step. No other OpenCL engine takes a recurrent network, so its slower pace is left out."""
    limits, topology = limits_of(device), job.topology
    if device.kind == "cpu":
        vector_cycles = _CPU_PRODUCT_CYCLES * topology.operations_per_row / 2 + _CPU_NEURON_CYCLES * sum(topology.sizes)
        rows = rows_per_core(device, job)
        return cpu_step_cycles(job, limits, 1, rows / lanes_of(job, limits) * vector_cycles)
    tiles_per_unit = ceil_div(job.members * ceil_div(job.rows, _GPU_TILE_ROWS), limits.compute_units)
    tile_cycles = _GPU_TILE_ROWS * topology.operations_per_row / _GPU_OPERATIONS + len(topology.layers) * _LAYER_CYCLES
    return gpu_step_cycles(job, limits, 1, tiles_per_unit * tile_cycles)
