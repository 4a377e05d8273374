"""What the OpenCL engines share: data on the device, and passes cut into launches of bounded length."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, ClassVar, Self, TypeAlias
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from encogpy.engines.data.examples import Examples
from encogpy.engines.data.prediction_rows import PredictionRows
from encogpy.engines.data.rows import DeviceRows, RowForm, Segment, Side
from encogpy.engines.data.stream import Stream
from encogpy.engines.dropout import dropout_table
from encogpy.engines.engine import Declined, Engine, Job, Selection
from encogpy.engines.packing import Packing
from encogpy.engines.persistent import Arguments, PersistentKernel
from encogpy.engines.reduction import Reduction, Sums
from encogpy.engines.structs import COUNTER_COPIES, Mode, counters_type
from encogpy.errors import OpenCLError
from encogpy.methods.state import Stop
from encogpy.nn.reference import mean_and_spread
from encogpy.runtime.devices import Device, limits_of
from encogpy.runtime.placing import open_queue
from encogpy.runtime.programs import Defines
from encogpy.runtime.queue import FEW_VALUES, LAUNCH_SECONDS, Argument, Buffer, Launch
from encogpy.runtime.reals import real_type
from encogpy.support.arrays import Floats, Integers, copy_in_threads
from encogpy.support.rounding import ceil_div, round_up

# More rows than this in one group's float32 sums would begin to cost digits.
ROWS_PER_GROUP = 1 << 13
# No engine takes more scratch than this.
_MOST_SCRATCH = 5 << 29
# With more than this beside its blocks of x, an engine would be too large to be kept ready.
_PREDICTION_SCRATCH = 3 << 26
# The state, the previous and the best weights, and those that are kept before a burst.
_OPTIMIZER_COPIES = 9


LoadedRows: TypeAlias = DeviceRows | Stream


@dataclass(frozen=True)
class Pass:
    """A pass over `count` positions from `first`. With `batch_rows`, the device's batch counter moves it."""

    mode: Mode
    rows: DeviceRows
    first: int
    count: int
    counters: Buffer
    batch_rows: int = 0
    order: Buffer | None = None
    # Whether it begins with the first row of the data, where a context is cleared.
    is_start: bool = True
    # Whether dropout is on.
    is_training: bool = False


def require_tensor_cores(device: Device, job: Job) -> None:
    if not limits_of(device).has_tensor_cores:
        raise Declined("needs the tensor cores of an NVIDIA GPU with compute capability 8.0 or more")
    if job.precision == "float64":
        raise Declined("has no float64")


class OpenCLEngine(Engine[LoadedRows]):
    # A low estimate of the operations that a compute unit does in a cycle, to bound a launch's length.
    _operations_per_cycle: ClassVar[int] = 32
    # Whether its kernels take x unpadded and unaligned, as a user's array has it.
    _reads_in_place: ClassVar[bool] = False
    # The bytes of scratch that each row of a chunk takes.
    _row_scratch = 1

    def __init__(
        self,
        device: Device,
        job: Job,
        packing: Packing,
        *,
        half: bool = False,
        x_width: int | None = None,
        y_width: int | None = None,
        number_columns: int = 1,
        arrange: Callable[[NDArray[Any]], NDArray[Any]] | None = None,
    ) -> None:
        """Rows of x and y are padded with zeros to these widths. With `half`, a first layer's x is stored as halves.

        With dropout, the targets follow `number_columns` that hold the row's number.
        """
        super().__init__(device, job)
        self.real = real_type(job.precision)
        self.stored = np.dtype(np.float16) if half else self.real
        self.precision = "half" if half else self.real.name
        self.x_width = x_width or job.topology.sizes[0]
        self.packing = packing
        self.queue = open_queue(device, job.memory_limit, job.recorder)
        # The moments of a weight with no gradient decay into denormal numbers, on which some CPUs are slow.
        self.queue.flushes_denormals = device.kind == "cpu"
        self._first_target = number_columns * job.drops
        y = Side("y", self._first_target + (y_width or job.y_columns), self.real)
        x = Side("x", self.x_width, self.real if job.topology.encoder else self.stored, arrange)
        self._form = RowForm(self.queue, x, y)
        self._row_buffers = WeakSet[Buffer]()
        self._order: tuple[Integers | None, Buffer] | None = None
        self._last_packed: tuple[Floats, NDArray[Any]] | None = None
        self.weights = self.queue.allocate(job.members * packing.size, self.real)
        self.reduction = Reduction(self.queue, self.real, packing.size, job.members, job.largest_group)
        # Stands in for the optional arguments, because not every pyopencl passes a null buffer.
        self._absent = self.queue.allocate(1, self.real)

    @abstractmethod
    def _chunk(self, work: Pass) -> tuple[list[Launch], Sums]:
        """Return the launches for at most `_chunk_rows` rows, and where they leave their sums."""

    @property
    @abstractmethod
    def _most_rows(self) -> int:
        """The most rows that the engine can take in one chunk."""

    @cached_property
    def _row_seconds(self) -> float:
        """A high estimate."""
        limits = self.queue.limits
        # One group takes all the rows of a recurrent network, and can keep few of its items busy.
        share = 1 / (8 * limits.compute_units) if self.job.topology.is_recurrent else 1
        operations = self.job.members * self.job.topology.operations_per_row
        share *= limits.float64_share if self.real == np.float64 else 1
        return limits.seconds_for(operations, share * self._operations_per_cycle)

    @cached_property
    def _chunk_rows(self) -> int:
        return max(1, min(self._most_rows, int(LAUNCH_SECONDS / self._row_seconds)))

    def _chunk_size(self, rows: int) -> int:
        """Chunks are of nearly equal size, since a short last one would leave the device half idle."""
        return min(self._chunk_rows, round_up(ceil_div(rows, ceil_div(rows, self._chunk_rows)), 256), rows)

    @cached_property
    def _idle_counters(self) -> Buffer:
        return self.queue.allocate(self.job.members * COUNTER_COPIES, counters_type(self.real))

    @cached_property
    def _given_counters(self) -> Buffer:
        """Counters that the host sets: they stop the members whose sums are not wanted."""
        return self.queue.allocate(self._idle_counters.count, self._idle_counters.dtype)

    def _arguments(self, work: Pass, sums: Sums) -> tuple[Argument, ...]:
        """PASS_ARGUMENTS of cl/nn/pass.cl."""
        rows = work.rows
        return (
            *(work.mode, work.first, work.count, work.batch_rows, rows.count),
            *(max(1, work.order.count // rows.count) if work.order else 0, rows.weight_sets, work.counters),
            *(work.order or self._absent, rows.x, rows.y, rows.row_weights or self._absent),
            *(self.weights, sums.losses, sums.gradients),
        )

    @cached_property
    def _dropouts(self) -> Buffer:
        return self.queue.upload(dropout_table(self.job))

    def _dropout_arguments(self, work: Pass) -> Arguments:
        """DROPOUT_ARGUMENTS of cl/nn/dropout.cl."""
        return work.is_training and self.job.drops, self._dropouts

    def plan(self, work: Pass, *, folded: bool = False, restart: bool = True) -> tuple[list[Launch], Sums]:
        """Return the launches of a pass. Its sums are in one part if it is `folded` or takes several chunks."""
        if work.count <= self._chunk_rows and not folded:
            (*launches, last), sums = self._chunk(work)
            return [*launches, replace(last, seconds=work.count * self._row_seconds)], sums
        launches, size = [], self._chunk_size(work.count)
        for offset in range(0, work.count, size):
            count = min(size, work.count - offset)
            is_start = work.is_start and not offset
            chunk, sums = self._chunk(replace(work, first=work.first + offset, count=count, is_start=is_start))
            fold = self.reduction.fold(sums, restart=restart and not offset)
            launches += [*chunk, replace(fold, seconds=count * self._row_seconds)]
        return launches, self.reduction.totals

    def segments(self, rows: LoadedRows, start: int, stop: int, order: Integers | None = None) -> Iterable[Segment]:
        if start == stop:
            return [Segment(self._one_row, 1, 1, is_start=False)]  # Past the end, a pass leaves sums of 0.
        if isinstance(rows, Stream):
            return rows.segments(start, stop, order)
        if order is not None and (self._order is None or self._order[0] is not order):
            is_kept = self._order and self._order[1].count == len(order)
            buffer = self._order[1] if self._order and is_kept else self.queue.allocate(len(order), np.int32)
            self._order = None, buffer
            self.queue.write(buffer, order)
            self._order = order, buffer
        return [
            Segment(
                rows, start, stop - start, start == 0, self._order[1] if self._order and order is not None else None
            )
        ]

    def totalled(
        self, mode: Mode, segments: Iterable[Segment], counters: Buffer, is_training: bool
    ) -> Iterator[Launch]:
        """Yield launches, to be queued as they come, that leave their sums in the reduction's totals."""
        for index, segment in enumerate(segments):
            work = Pass(mode, segment.rows, segment.first, segment.count, counters, order=segment.order)
            work = replace(work, is_start=segment.is_start, is_training=is_training)
            yield from self.plan(work, folded=True, restart=index == 0)[0]

    def persistent(self, work: Pass, update_defines: Defines) -> PersistentKernel | None:
        """Return a kernel that does both the pass and the update, if the job is small enough for one."""
        return None

    @cached_property
    def _one_row(self) -> DeviceRows:
        return self._form.allocate(1)

    def tried_out(self) -> Self:
        self.queue.run(self._chunk(Pass(Mode.GRADIENT, self._one_row, 0, 1, self._idle_counters))[0])
        self.queue.wait()
        return self

    def load(self, examples: Examples, same_data: LoadedRows | None = None) -> LoadedRows:
        """Rows stay on the device if they fit the budget, and are streamed if not."""
        examples = examples.numbered(self._first_target) if self.job.drops else examples
        same_data = same_data if isinstance(same_data, DeviceRows) else None
        row_bytes = self._form.row_bytes(examples.weight_sets)
        if same_data:
            row_bytes = row_bytes[2:]  # The first two, x and y, are on the device already.
        sizes = [examples.rows * size for size in row_bytes]
        spare = self.job.memory_budget - min(2 * self.job.workspace, _MOST_SCRATCH)
        spare -= sum(buffer.count * buffer.dtype.itemsize for buffer in self._row_buffers)
        if limit := self.job.memory_limit:
            rows_at_once = max(1, min(examples.rows, self._chunk_rows))
            # Planning a pass allocates its scratch. The optimizer's buffers are still to come.
            self.plan(Pass(Mode.GRADIENT, self._one_row, 0, rows_at_once, self._idle_counters), folded=True)
            coming = _OPTIMIZER_COPIES * self.weights.count * self.real.itemsize + self.job.workspace
            spare = min(spare, limit - self.queue.held - coming)
        # The four bytes are for a shuffled order.
        fits = sum(sizes) + 4 * examples.rows <= spare and max(sizes) <= 0.99 * self.queue.limits.largest_buffer
        rows: LoadedRows
        if fits or not examples.rows:
            rows = self._form.upload(examples, same_data)
        else:
            rows = Stream(self._form, examples, max(3 * spare // 4, self.job.memory_budget // 32))
        self._row_buffers.update(rows.buffers)
        return rows

    def refill(self, rows: LoadedRows, examples: Examples) -> LoadedRows | None:
        if isinstance(rows, Stream):
            return None
        if resized := self._form.resized(rows, examples):
            self._form.write(resized, examples.numbered(self._first_target) if self.job.drops else examples)
            return resized
        # They may fit once the old ones are gone.
        return None if isinstance(loaded := self.load(examples), Stream) else loaded

    def set_weights(self, weights: Floats) -> None:
        write = self.queue.start_writing if self.weights.count <= FEW_VALUES else self.queue.write
        write(self.weights, self.packing.pack(weights, self.real))

    def _read_totals(self) -> tuple[Floats, Floats]:
        """The reduction's loss and gradient."""
        totals = self.reduction.totals
        loss, packed = self.queue.read_together(*((part, 0, part.count) for part in (totals.losses, totals.gradients)))
        return loss.astype(np.float64), self.packing.unpack(packed.reshape(self.job.members, -1))

    def _counters_for(self, chosen: Selection) -> tuple[Buffer, bool]:
        """The counters of a pass that the host asks for, and whether dropout is on in it."""
        counters = self._idle_counters
        is_training = chosen.steps is not None and self.job.drops
        if is_training or not (chosen.wanted is None or chosen.wanted.all()):
            counters, values = self._given_counters, np.zeros(self.job.members, counters.dtype)
            values["stop"] = (
                Stop.RUNNING if chosen.wanted is None else np.where(chosen.wanted, Stop.RUNNING, Stop.CONVERGED)
            )
            values["steps"] = 0 if chosen.steps is None else chosen.steps
            self.queue.write(counters, values.repeat(COUNTER_COPIES))
        return counters, is_training

    def _sums(self, rows: LoadedRows, chosen: Selection, with_gradient: bool) -> tuple[Floats, Floats | None]:
        counters, is_training = self._counters_for(chosen)
        mode = Mode.GRADIENT if with_gradient else Mode.LOSS_ONLY
        totals = self.reduction.totals
        segments = self.segments(rows, chosen.start, chosen.stop, chosen.order)
        self.queue.run(self.totalled(mode, segments, counters, is_training))
        if not with_gradient:
            return self.queue.read(totals.losses).astype(np.float64), None
        return self._read_totals()

    @cached_property
    def _prediction_rows(self) -> PredictionRows:
        most_rows = min(self._chunk_rows, _PREDICTION_SCRATCH // self._row_scratch)
        return PredictionRows(self._form, most_rows, self.job.memory_budget, self._reads_in_place)

    def outputs(self, x: Floats, weights: Floats, with_spread: bool = False) -> tuple[Floats, Floats]:
        """A block of x is copied once for all the networks, and the next while the last of them runs."""
        assert self.job.members == 1
        width = self.job.topology.sizes[-1]
        packed = self._packed(weights)
        mean, spread = np.empty((len(x), width)), np.empty((len(x) * with_spread, width))
        blocks = self._prediction_rows.blocks(x, partial(self._require_finite, x))
        waiting = [*islice(blocks, 1)]

        def of_each(block: slice, rows: DeviceRows) -> Iterator[Floats]:
            count = block.stop - block.start
            launches = self._chunk(Pass(Mode.OUTPUTS, rows, 0, count, self._idle_counters))[0]
            for index, member in enumerate(packed, start=1):
                if len(packed) > 1 or not block.start:
                    self.queue.write(self.weights, member)
                self.queue.run(launches)
                if index == len(packed) and block.stop < len(x):
                    self.queue.flush()
                    waiting.append(next(blocks))
                yield self.queue.read(rows.y, 0, count * self._form.y.width).reshape(count, -1)[:, :width]

        try:
            while waiting:
                block, rows = waiting.pop()
                block_mean, spread[block] = mean_and_spread(of_each(block, rows), with_spread)
                copy_in_threads(mean[block], block_mean)
        except BaseException:
            with suppress(OpenCLError):
                self.queue.wait()  # A kernel may be reading x where it lies.
            raise
        return mean, spread

    def _packed(self, weights: Floats) -> NDArray[Any]:
        weights = weights[:, : len(self.packing.places)]
        if self._last_packed is None or not np.array_equal(weights, self._last_packed[0]):
            self._last_packed = weights.copy(), self.packing.pack(weights, self.real)
        return self._last_packed[1]
