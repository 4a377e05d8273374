"""The `layered` and `layered_tensor` engines: the host's side of cl/layered.cl."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Self

import numpy as np

from encogpy.engines.base import Declined, Job
from encogpy.engines.defines import function_defines, padded_parameters
from encogpy.engines.layered_plan import Layout, Machine, gradient_tiles, plan_gradient, plan_stages
from encogpy.engines.opencl import OpenCLEngine, Pass, real_type, require_tensor_cores, takes_half
from encogpy.engines.packing import ceil_div, round_up
from encogpy.engines.product import Tiles, cpu_tiles, gpu_tiles, tensor_tiles
from encogpy.engines.records import Mode
from encogpy.engines.reduction import MEMBERS, Sums
from encogpy.runtime.devices import Device, limits_of
from encogpy.runtime.queue import Kernel, Launch

# What the layers' outputs and deltas may take, however many rows there are. The partial gradients may take
# as much again.
_CPU_SCRATCH_BYTES = 1 << 26
_GPU_SCRATCH_BYTES = 1 << 30
_MAX_LAYERS = 256


class LayeredEngine(OpenCLEngine):
    name = "layered"

    @classmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Callable[[], Self]]:
        _require_plannable(job)
        limits, real = limits_of(device), real_type(job.precision)
        if device.kind == "cpu":
            yield partial(cls, device, job, cpu_tiles(limits.vector_width, real))
            return
        for memory, group_size in limits.attempts():
            yield partial(cls, device, job, gpu_tiles(limits, real, memory, group_size), memory)

    def __init__(
        self, device: Device, job: Job, offered: list[Tiles], local_memory: int | None = None, half: bool = False
    ) -> None:
        # On a GPU, rows that start on a sector or a line of the cache are read in fewer requests.
        size, on_cpu = 2 if half else real_type(job.precision).itemsize, device.kind == "cpu"
        multiples = [offered[0].vector] if on_cpu else [max(4, count // size) for count in (16, 32, 128)]
        self._layout = layout = Layout(job.topology, multiples, half)
        widths = {"x_width": layout.layers[0].inputs, "y_width": layout.layers[-1].outputs}
        super().__init__(device, job, layout.packing(), half=half, **widths)
        queue, limits = self.queue, self.queue.limits
        units = limits.compute_units
        self._machine = (
            Machine(units, 40_000, 1 / units, math.inf) if on_cpu else Machine(units, 12_000, 0.7 / units, 1 << 14)
        )
        budget = min(_CPU_SCRATCH_BYTES if on_cpu else _GPU_SCRATCH_BYTES, limits.memory // 8, limits.largest_buffer)
        self._capacity = max(1, budget // (MEMBERS * layout.columns * self.stored.itemsize))
        self._most_parts = max(1, budget // (MEMBERS * self.packing.size * self.real.itemsize))

        rows = self._chunk_size(job.rows)
        _, self._runs = plan_stages(layout.stages, offered, rows, self._machine)
        self._gradient_tiles = min(offered, key=lambda tiles: self._plan_gradient(tiles, rows))

        self._scratch = queue.allocate(0, self.stored)
        self._matrices = queue.allocate(self.weights.count, self.stored) if half else self.weights
        self._largest_delta = queue.allocate(MEMBERS, np.uint32)
        parameters = [padded_parameters(activation.parameters) for activation in layout.activations]
        self._tables = queue.upload(np.array(layout.stages, np.int32)), queue.upload(np.array(parameters, self.real))
        self._layers = queue.upload(np.array(layout.layers, np.int32))

        def build(file: str, name: str, tiles: Tiles, **more: int) -> Kernel:
            defines = {"DOUBLE": self.real == np.float64, "HALF": half, **tiles.defines, **more}
            functions = function_defines(job, job.topology.activations) if file == "layered.cl" else {}
            return queue.kernel(file, name, {**defines, **functions}, tiles.group_size, local_memory)

        self._kernels = {tiles: build("layered.cl", "layered", tiles) for tiles in {run.tiles for run in self._runs}}
        # Half's own rounding is far above what a long float32 sum adds.
        segment = 1 << 14 if half else 2048 if on_cpu else 1024
        self._gradient = build("layered_gradient.cl", "layered_gradient", self._gradient_tiles, SEGMENT=segment)
        self._prelude = []
        if half:
            rounding = build("layered.cl", "round_weights", self._runs[0].tiles)
            arguments = (self.packing.size, self.weights, self._matrices, self._largest_delta)
            self._prelude.append(
                rounding.launch(ceil_div(self.packing.size, 4 * rounding.group_size), MEMBERS, *arguments)
            )

    @property
    def _most_rows(self) -> int:
        return self._capacity

    def _plan_gradient(self, tiles: Tiles, rows: int) -> tuple[float, int]:
        return plan_gradient(self._layout, tiles, rows, self._most_parts, self._machine)

    def _chunk(self, work: Pass) -> tuple[list[Launch], Sums]:
        layout, learns = self._layout, work.mode == Mode.GRADIENT
        capacity = round_up(work.count, 16)
        if self._scratch.count < MEMBERS * capacity * layout.columns:
            self._scratch = self.queue.allocate(MEMBERS * capacity * layout.columns, self.stored)
        end = len(layout.stages) if learns else layout.forward_stages
        loss_tiles = next(run.tiles for run in self._runs if run.end >= layout.forward_stages)
        parts = self._plan_gradient(self._gradient_tiles, work.count)[1] if learns else 0
        sums = self.reduction.partial_sums(ceil_div(work.count, loss_tiles.m), parts)
        shared = (
            *(*self._arguments(work, sums), self.packing.size, capacity, layout.columns),
            *(self._scratch, self._matrices, self._largest_delta),
        )

        launches = list(self._prelude)
        for run in self._runs:
            if run.first < end:
                groups = ceil_div(work.count, run.tiles.m) * run.spread
                arguments = (*shared, *self._tables, run.first, min(run.end, end), run.spread)
                launches.append(self._kernels[run.tiles].launch(groups, MEMBERS, *arguments))
        if learns:
            groups = parts * gradient_tiles(layout.layers, self._gradient_tiles)
            launches.append(self._gradient.launch(groups, MEMBERS, *shared, self._layers, parts))
        return launches, sums


class LayeredTensorEngine(LayeredEngine):
    name = "layered_tensor"
    _operations_per_cycle = 128

    @classmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Callable[[], Self]]:
        _require_plannable(job)
        require_tensor_cores(device, job)
        limits, half = limits_of(device), takes_half(job)
        yield partial(cls, device, job, tensor_tiles(limits, half), limits.hidden_local_memory, half)


def _require_plannable(job: Job) -> None:
    if len(job.topology.layers) > _MAX_LAYERS:
        raise Declined(f"plans at most {_MAX_LAYERS} layers")
