"""The `jets` engine: the host's side of cl/jets/jets.cl."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from encogpy.engines.data.examples import Examples
from encogpy.engines.data.rows import Segment
from encogpy.engines.engine import Declined, Job, Variant
from encogpy.engines.formulas import loss_function, macro_of
from encogpy.engines.jets.defines import jet_defines, kinds_of, residual_defines
from encogpy.engines.opencl import Pass
from encogpy.engines.packing import Packing
from encogpy.engines.persistent import Arguments
from encogpy.engines.single_kernel import SingleKernelEngine
from encogpy.nn.equations.terms import JetLoss
from encogpy.nn.features import Feature
from encogpy.runtime.declarations import declared_struct, pack_structs
from encogpy.runtime.devices import Device, limits_of
from encogpy.runtime.queue import Buffer, Kernel
from encogpy.runtime.reals import vector_width
from encogpy.support.arrays import Floats, slices
from encogpy.support.rounding import ceil_div, round_up

# What the groups' scratch and partial gradients may take together.
_WORKSPACE_BYTES = 1 << 29
# The vectors of rows in a tile.
_CPU_COLUMNS, _GPU_COLUMNS = 4, 32
# The sums that a GPU's item keeps in registers, beside those of a CPU with 16 and with 32 of them.
_GPU_SUMS, _NARROW_CPU_SUMS, _WIDE_CPU_SUMS = 20, 12, 24


class JetsEngine(SingleKernelEngine):
    """One kernel takes a tile of rows up and down, with the derivatives that the loss reads. It serves any shape."""

    name = "jets"
    supports = frozenset({Feature.DERIVATIVES})
    _operations_per_cycle = 8

    @classmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Variant]:
        if not isinstance(job.loss, JetLoss):
            raise Declined(f"serves only {Feature.DERIVATIVES}")
        limits = limits_of(device)
        operations = job.members * job.rows * len(job.loss.channels) * job.topology.operations_per_row
        for size in (1,) if device.kind == "cpu" else (256, 32, 1):
            if size <= min(limits.group_size, job.largest_group):
                yield Variant(
                    partial(cls, device, job, size), operations / (limits.compute_units * cls._operations_per_cycle)
                )

    def __init__(self, device: Device, job: Job, group_size: int) -> None:
        assert isinstance(job.loss, JetLoss)
        topology, self.loss = job.topology, job.loss
        order = np.arange(topology.weight_count)
        places = (layer.matrix(order) for layer in topology.layers)
        super().__init__(device, job, Packing(topology, places, len(order), order[topology.layer_weight_count :]))
        limits, channels, on_cpu = self.queue.limits, len(self.loss.channels), device.kind == "cpu"
        vector = vector_width(limits.vector_width, self.real) if on_cpu else 1
        columns = _CPU_COLUMNS if on_cpu else _GPU_COLUMNS
        self._tile_rows = self.tile_rows = columns * vector

        layers, source, end = [], 0, topology.sizes[0] * channels
        for layer in topology.layers:
            size = layer.outputs * channels
            sizes = {"inputs": layer.inputs, "outputs": layer.outputs, "weights": layer.offset}
            kind = kinds_of(topology).index(layer.activation)
            layers.append(
                {**sizes, "kind": kind, "from": source, "to": end, "deltas": end + size, "kept": end + 2 * size}
            )
            source, end = end, end + 3 * size + 3 * layer.outputs
        budget = min(_WORKSPACE_BYTES, limits.largest_buffer, 2 * job.workspace) // (self.real.itemsize * job.members)
        busy_groups = ceil_div((1 if on_cpu else 4) * limits.compute_units, job.members)
        self._most_groups = max(1, min(busy_groups, budget // (end * self.tile_rows + self.packing.size)))
        # NETWORK_ARGUMENTS of cl/jets/layers.cl.
        self._network: Arguments = (
            *(len(layers), self.queue.upload(pack_structs(declared_struct("jets/layers.cl", "Layer"), layers))),
            *(topology.layer_weight_count, self.packing.size, end),
            self.queue.allocate(job.members * self._most_groups * end * self.tile_rows, self.real),
        )
        sums = _GPU_SUMS if not on_cpu else _WIDE_CPU_SUMS if limits.vector_width >= 16 else _NARROW_CPU_SUMS
        self._shape = {
            "VECTOR": vector,
            "COLUMNS": columns,
            "NEURON_BLOCK": max(1, min(sums // channels, 6 if on_cpu else 3)),
            "WEIGHT_BLOCK": {_WIDE_CPU_SUMS: 4, _NARROW_CPU_SUMS: 3}.get(sums, 2),
            **jet_defines(topology, self.loss),
        }
        self._build("jets/jets.cl", {**self._shape, "LOSS_FORMULAS": macro_of([loss_function(self.loss)])}, group_size)

    def _extra_arguments(self, groups: int, work: Pass) -> Arguments:
        return self._network

    @cached_property
    def _row_seconds(self) -> float:
        return len(self.loss.channels) * super()._row_seconds

    def residual_kernel(self, name: str) -> Kernel:
        """One of cl/jets/residuals.cl."""
        size = self._kernel.group_size
        defines = {"DOUBLE": self.real == np.float64, "GROUP_SIZE": size, **self._shape, **residual_defines(self.loss)}
        return self.queue.kernel("jets/residuals.cl", name, defines, size)

    def chunks(
        self, segment: Segment, most_rows: int, weights: Buffer, member: int
    ) -> Iterator[tuple[int, int, Arguments]]:
        """For each launch of such a kernel on a segment: its groups, its rows, and its ROW_ARGUMENTS."""
        rows = segment.rows
        for chunk in slices(segment.first, segment.first + segment.count, min(most_rows, self._chunk_rows)):
            count = chunk.stop - chunk.start
            span = chunk.start, count, rows.count, min(member, rows.weight_sets - 1)
            arrays = rows.x, rows.y, rows.row_weights or weights, weights
            yield self._groups_for(count), count, (*span, *arrays, *self._network)

    def residuals(self, examples: Examples, weights: Floats) -> Floats:
        kernel, count = self.residual_kernel("residuals"), max(self.loss.residual_counts)
        packed, rows = self.queue.upload(self.packing.pack(weights, self.real)), self.load(examples)
        most_rows = max(1, min(examples.rows, self._chunk_rows, self.job.workspace // (count * self.real.itemsize)))
        capacity = round_up(most_rows, self.tile_rows)
        results, pieces = self.queue.allocate(count * capacity, self.real), []
        for segment in self.segments(rows, 0, examples.rows):
            for groups, length, arguments in self.chunks(segment, most_rows, packed, 0):
                self.queue.run([kernel.launch(groups, 1, *arguments, capacity, results)])
                pieces.append(self.queue.read(results).reshape(count, capacity)[:, :length].T)
        return np.concatenate(pieces, dtype=np.float64)
