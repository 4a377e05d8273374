"""The `layered` and `layered_tensor` engines: the host's side of cl/layered/layered.cl."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from encogpy.engines.defines import function_defines, padded_parameters
from encogpy.engines.engine import Declined, Job, Selection, Variant
from encogpy.engines.layered.inputs import InputKernels
from encogpy.engines.layered.plan import LaunchPlan
from encogpy.engines.layered.table import DeviceTable
from encogpy.engines.opencl import LoadedRows, OpenCLEngine, Pass, require_tensor_cores
from encogpy.engines.persistent import Arguments
from encogpy.engines.reduction import Sums
from encogpy.engines.structs import Mode
from encogpy.nn.features import Feature
from encogpy.nn.reference import mean_and_spread
from encogpy.runtime.declarations import declared_struct, pack_structs
from encogpy.runtime.devices import Device, limits_of
from encogpy.runtime.gemm import Tiles, cpu_tiles, gpu_tiles, tensor_tiles, warpgroup_tiles
from encogpy.runtime.queue import Kernel, Launch
from encogpy.runtime.reals import real_type
from encogpy.runtime.relay import COUNTER_STRIDE
from encogpy.runtime.soundness import require_warpgroups
from encogpy.support.arrays import Floats, slices
from encogpy.support.rounding import ceil_div, round_up

_MAX_LAYERS = 256
# In cycles a second. It bounds the length of a launch.
_LOW_CLOCK_RATE = 2.5e8


class LayeredEngine(OpenCLEngine):
    """The complete engine for stacks of dense layers. The others are faster at some jobs, and decline the rest."""

    name = "layered"
    supports = frozenset(
        {Feature.ROW_LOSS, Feature.EXTRA_TARGETS, Feature.IMAGE_LOSS}
        | {Feature.DROPOUT, Feature.ENCODER, Feature.INPUT_GRADIENT}
    )

    @classmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Variant]:
        if len(job.topology.layers) > _MAX_LAYERS:
            raise Declined(f"plans at most {_MAX_LAYERS} layers")
        return (cls._variant(device, job, tiles, memory) for tiles, memory in cls._offers(device, job) if tiles)

    @classmethod
    def tilings(cls, device: Device, job: Job) -> dict[str, Variant]:
        offered, memory = next(offer for offer in cls._offers(device, job) if offer[0])
        alone = {str(tiles): cls._variant(device, job, [tiles], memory) for tiles in offered if tiles.is_upright}
        return dict(sorted(alone.items(), key=lambda item: item[1].cycles))

    @classmethod
    def _offers(cls, device: Device, job: Job) -> list[tuple[list[Tiles], int | None]]:
        """The tiles to plan with and the local memory that they assume, boldest first."""
        limits = limits_of(device)
        real = real_type(job.precision)
        if device.kind == "cpu":
            return [(cpu_tiles(limits.vector_width, real), None)]
        attempts = limits.fast_attempts(job.largest_group)
        return [(gpu_tiles(limits, real, memory, group_size), memory) for memory, group_size in attempts]

    @classmethod
    def _variant(cls, device: Device, job: Job, offered: list[Tiles], local_memory: int | None) -> Variant:
        plan = LaunchPlan(device, job, offered, half=cls.precision_for(device, job) == "half")
        return Variant(partial(cls, device, job, plan, local_memory), plan.cycles)

    def __init__(self, device: Device, job: Job, plan: LaunchPlan, local_memory: int | None) -> None:
        if any(tiles.needs_warpgroups for tiles in plan.tiles):
            require_warpgroups(device)
        self._plan, layout, half = plan, plan.layout, plan.half
        super().__init__(
            device,
            job,
            layout.packing(),
            half=half,
            x_width=layout.x_width,
            y_width=max(layout.layers[-1].outputs, round_up(job.y_columns, plan.gradient_tiles.vector)),
            number_columns=plan.gradient_tiles.vector,  # so that the targets stay aligned
        )
        queue = self.queue
        self._scratch, self._row_scratch = queue.allocate(0, self.stored), layout.columns * self.stored.itemsize
        self._matrices = queue.allocate(self.weights.count, self.stored) if half else self.weights
        self._largest_delta = queue.allocate(self.job.members, np.uint32)
        parameters = [padded_parameters(activation.parameters) for activation in layout.activations]
        stages = pack_structs(declared_struct("layered/layered.cl", "Stage"), layout.stages)
        runs = [{"first": run.first, "end": run.end, "spread": run.spread} for run in plan.runs]
        tables = (
            stages,
            np.array(parameters, self.real),
            pack_structs(declared_struct("layered/layered.cl", "Run"), runs),
        )
        self._tables = tuple(map(queue.upload, tables))
        self._progress = queue.allocate(0, np.int32)
        self._layers = queue.upload(
            pack_structs(declared_struct("layered/layered_gradient.cl", "Layer"), layout.learning)
        )

        stage_defines = {
            **function_defines(job, job.topology.activations),
            "DROPOUT": job.drops,
            "RELAYS": plan.is_relayed,
        }

        def build(file: str, name: str, tiles: Tiles, **more: int) -> Kernel:
            defines = {"DOUBLE": self.real == np.float64, "HALF": half, **tiles.defines, **more}
            functions = stage_defines if file == "layered/layered.cl" else {}
            return queue.kernel(file, name, {**defines, **functions}, tiles.group_size, local_memory)

        # With a kernel of its own, a launch finds its arguments still set.
        self._kernels = [build("layered/layered.cl", "layered", runs[0].tiles) for runs in plan.launches]
        # Half's own rounding is far above what a long float32 sum adds.
        segment = 1 << 14 if half else 2048 if device.kind == "cpu" else 1024
        self._gradient = build("layered/layered_gradient.cl", "layered_gradient", plan.gradient_tiles, SEGMENT=segment)
        self._inputs = None
        if job.topology.encoder or job.by_inputs:
            self._inputs = InputKernels(queue, job, layout, self.reduction.group_size, half=half)
        self._prelude = []
        if half:
            rounding = build("layered/layered.cl", "round_weights", plan.runs[0].tiles)
            arguments = (self.packing.size, self.weights, self._matrices, self._largest_delta)
            self._prelude.append(
                rounding.launch(ceil_div(self.packing.size, 4 * rounding.group_size), self.job.members, *arguments)
            )

    @property
    def _most_rows(self) -> int:
        return self._plan.most_rows

    @cached_property
    def _row_seconds(self) -> float:
        return super()._row_seconds + self._plan.encoder_row_cycles / _LOW_CLOCK_RATE

    def _chunk(self, work: Pass) -> tuple[list[Launch], Sums]:
        return self._whole_pass(work)[:2]

    def _whole_pass(self, work: Pass) -> tuple[list[Launch], Sums, Arguments]:
        gradient_groups, parts = self._plan.gradient_launch(work.count) if work.mode == Mode.GRADIENT else (0, 0)
        launches, sums, shared = self._through_layers(work, parts)
        if parts:
            launches.append(self._gradient.launch(gradient_groups, self.job.members, *shared, self._layers, parts))
            launches += self._inputs.encoder_gradient(shared, work.count, parts) if self._inputs else []
        return launches, sums, shared

    @property
    def table(self) -> DeviceTable | None:
        """That of the encoder, if it has one."""
        return self._inputs.table if self._inputs else None

    @contextmanager
    def _clearing_table(self) -> Iterator[None]:
        """Enclose a pass that no update follows."""
        try:
            yield
        finally:
            if self.table:
                self.table.clear_gradient()

    def tried_out(self) -> Self:
        with self._clearing_table():
            return super().tried_out()

    def set_weights(self, weights: Floats) -> None:
        super().set_weights(weights)
        if self.table:
            self.table.write(weights)

    def _read_totals(self) -> tuple[Floats, Floats]:
        loss, layers = super()._read_totals()
        return loss, np.hstack([layers, self.table.read_gradient()]) if self.table else layers

    def _sums(self, rows: LoadedRows, chosen: Selection, with_gradient: bool) -> tuple[Floats, Floats | None]:
        with self._clearing_table() if with_gradient else nullcontext():
            return super()._sums(rows, chosen, with_gradient)

    def outputs(self, x: Floats, weights: Floats, with_spread: bool = False) -> tuple[Floats, Floats]:
        if self.table and len(weights) > 1:  # A table is too large to send again for each block of rows.
            return mean_and_spread((self.outputs(x, member[None])[0] for member in weights), with_spread)
        if self.table:
            self.table.write(weights)
        return super().outputs(x, weights, with_spread)

    def _through_layers(self, work: Pass, parts: int) -> tuple[list[Launch], Sums, Arguments]:
        """The launches that take the rows up the layers and, for a gradient, down. Also their LAYERED_ARGUMENTS."""
        plan, layout = self._plan, self._plan.layout
        capacity = round_up(work.count, 16)
        self._scratch = self.queue.at_least(self._scratch, self.job.members * capacity * layout.columns)
        end = len(layout.stages) if work.mode == Mode.GRADIENT else layout.forward_stages
        loss_tiles = next(run.tiles for run in plan.runs if run.end >= layout.forward_stages)
        sums = self.reduction.partial_sums(ceil_div(work.count, loss_tiles.m), parts)
        shared = (
            *(*self._arguments(work, sums), self.packing.size, capacity, layout.columns),
            *(self._scratch, self._matrices, self._largest_delta),
        )
        masks = *self._dropout_arguments(work), self._form.y.width

        launches = self._prelude + (self._inputs.encode(shared, work.count) if self._inputs else [])
        for index, (runs, kernel) in enumerate(zip(plan.launches, self._kernels, strict=True)):
            row_tiles = ceil_div(work.count, runs[0].tiles.m)
            counters = plan.is_relayed * self.job.members * (2 + row_tiles)
            self._progress = self.queue.at_least(self._progress, counters * COUNTER_STRIDE)
            if groups := row_tiles * sum(run.spread for run in runs if run.first < end):
                arguments = (*shared, *self._tables, index, end, self._progress, *masks)
                launches.append(kernel.launch(groups, self.job.members, *arguments))
        return launches, sums, shared

    def _both_gradients(self, rows: LoadedRows, chosen: Selection) -> tuple[Floats, Floats]:
        with self._clearing_table():
            by_inputs = self._run_to_inputs(rows, chosen)
            return self._read_totals()[1], by_inputs

    def _run_to_inputs(self, rows: LoadedRows, chosen: Selection) -> Floats:
        """Return the gradient by the inputs, and leave that by the weights in the totals."""
        assert self._inputs
        members = self.job.members
        inputs = self.job.topology.sizes[0]
        counters, is_training = self._counters_for(chosen)
        # The result is then no larger than the scratch that it comes from.
        most_rows = max(1, min(self._chunk_rows, self._chunk_rows * self._row_scratch // (inputs * self.real.itemsize)))
        result = self.queue.allocate(members * min(most_rows, chosen.stop - chosen.start) * inputs, self.real)
        pieces: list[Floats] = []
        for segment in self.segments(rows, chosen.start, chosen.stop, chosen.order):
            for chunk in slices(segment.first, segment.first + segment.count, most_rows):
                count = chunk.stop - chunk.start
                work = Pass(Mode.GRADIENT, segment.rows, chunk.start, count, counters, order=segment.order)
                launches, sums, shared = self._whole_pass(replace(work, is_training=is_training))
                launches.append(self.reduction.fold(sums, restart=not pieces))
                self.queue.run([*launches, self._inputs.input_gradient(shared, count, result)])
                pieces.append(self.queue.read(result, 0, members * count * inputs).reshape(members, count, inputs))
        return np.concatenate(pieces, axis=1, dtype=np.float64)


class LayeredTensorEngine(LayeredEngine):
    """The same, with its products on NVIDIA's tensor cores."""

    name = "layered_tensor"
    _operations_per_cycle = 128

    @classmethod
    def serves(cls, device: Device) -> bool:
        return device.is_gpu_like and limits_of(device).has_tensor_cores

    @classmethod
    def precision_for(cls, device: Device, job: Job) -> str:
        return "half" if job.takes_half else super().precision_for(device, job)

    @classmethod
    def _offers(cls, device: Device, job: Job) -> list[tuple[list[Tiles], int | None]]:
        limits, precision = limits_of(device), cls.precision_for(device, job)
        if not limits.has_float64_tensor_cores:  # A device that has those takes every precision.
            require_tensor_cores(device, job)
        offers: list[tuple[list[Tiles], int | None]]
        offers = [(tensor_tiles(limits, precision, memory), memory) for memory in limits.local_memories]
        if precision == "half" and (bolder := warpgroup_tiles(limits)):
            offers.insert(0, (offers[0][0] + bolder, limits.hidden_local_memory))
        return offers
