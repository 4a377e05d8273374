"""The `jets` engine: the host's side of cl/jets/jets.cl."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from encogpy.engines.data.examples import Examples
from encogpy.engines.data.rows import Segment
from encogpy.engines.engine import Declined, Job, Variant
from encogpy.engines.formulas import loss_function, macro_of
from encogpy.engines.jets.defines import jet_defines, residual_defines
from encogpy.engines.jets.tiling import Tiling, layers_of, tilings_for
from encogpy.engines.opencl import Pass
from encogpy.engines.packing import Packing
from encogpy.engines.persistent import Arguments
from encogpy.engines.single_kernel import SingleKernelEngine
from encogpy.nn.equations.terms import JetLoss
from encogpy.nn.features import Feature
from encogpy.runtime.declarations import declared_struct, pack_structs
from encogpy.runtime.devices import Device, limits_of
from encogpy.runtime.queue import Buffer, Kernel
from encogpy.support.arrays import Floats, slices
from encogpy.support.rounding import ceil_div, round_up

# What the groups' scratch and partial gradients may take together.
_WORKSPACE_BYTES = 1 << 29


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
        cycles = operations / (limits.compute_units * cls._operations_per_cycle)
        for tiling in tilings_for(device, job):
            yield Variant(partial(cls, device, job, tiling), cycles)

    def __init__(self, device: Device, job: Job, tiling: Tiling) -> None:
        assert isinstance(job.loss, JetLoss)
        topology, self.loss = job.topology, job.loss
        order = np.arange(topology.weight_count)
        matrices = (layer.matrix(order) for layer in topology.layers)
        super().__init__(device, job, Packing(topology, matrices, len(order), order[topology.layer_weight_count :]))
        limits = self.queue.limits
        self._tile_rows = self.tile_rows = tiling.columns * tiling.vector
        layers, places = layers_of(topology, self.loss)
        self._group_scratch = 0 if tiling.local_memory else places * self.tile_rows
        budget = min(_WORKSPACE_BYTES, limits.largest_buffer, 2 * job.workspace) // (self.real.itemsize * job.members)
        busy_groups = ceil_div(tiling.sharing * limits.compute_units, job.members)
        self._most_groups = max(1, min(busy_groups, budget // (self._group_scratch + self.packing.size)))
        self._scratch = self.queue.allocate(job.members * self._most_groups * self._group_scratch, self.real)
        table = self.queue.upload(pack_structs(declared_struct("jets/layers.cl", "Layer"), layers))
        # NETWORK_ARGUMENTS of cl/jets/layers.cl, but for the scratch.
        self._network: Arguments = len(layers), table, topology.layer_weight_count, self.packing.size, places
        self._shape = {**tiling.defines(places), **jet_defines(topology, self.loss)}
        defines = {**self._shape, "LOSS_FORMULAS": macro_of([loss_function(self.loss)])}
        self._build("jets/jets.cl", defines, tiling.group_size, tiling.local_memory)

    def _extra_arguments(self, groups: int, work: Pass) -> Arguments:
        return *self._network, self._scratch

    @cached_property
    def _row_seconds(self) -> float:
        return len(self.loss.channels) * super()._row_seconds

    def residual_kernel(self, name: str) -> Kernel:
        """One of cl/jets/residuals.cl."""
        size = self._kernel.group_size
        defines = {"DOUBLE": self.real == np.float64, "GROUP_SIZE": size, **self._shape, **residual_defines(self.loss)}
        return self.queue.kernel("jets/residuals.cl", name, defines, size, self._local_memory)

    def chunks(
        self, segment: Segment, most_rows: int, weights: Buffer, member: int, at_once: int = 1
    ) -> Iterator[tuple[int, int, Arguments]]:
        """For each launch of such a kernel on a segment: its groups, its rows, and its ROW_ARGUMENTS.

        The launch may have so many groups `at_once` times over.
        """
        rows = segment.rows
        self._scratch = self.queue.at_least(self._scratch, at_once * self._most_groups * self._group_scratch)
        for chunk in slices(segment.first, segment.first + segment.count, min(most_rows, self._chunk_rows)):
            count = chunk.stop - chunk.start
            span = chunk.start, count, rows.count, min(member, rows.weight_sets - 1)
            arrays = rows.x, rows.y, rows.row_weights or weights, weights
            yield self._groups_for(count), count, (*span, *arrays, *self._network, self._scratch)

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
