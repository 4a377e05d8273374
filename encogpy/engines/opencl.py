"""What the OpenCL engines share: data on the device, and passes cut into launches of bounded length."""

import threading
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from encogpy.engines.base import Declined, Engine, Job
from encogpy.engines.packing import Packing, ceil_div, round_up
from encogpy.engines.records import PROGRESS_COPIES, Mode, progress_type
from encogpy.engines.reduction import Reduction, Sums
from encogpy.errors import DataError
from encogpy.model.arrays import Flags, Floats, describe_first, in_threads, row_blocks
from encogpy.model.examples import Examples
from encogpy.model.run import Stop
from encogpy.runtime.devices import Device, limits_of
from encogpy.runtime.programs import Defines
from encogpy.runtime.queue import Argument, Buffer, Kernel, Launch, Queue
from encogpy.runtime.timed_queue import TimedQueue

# More rows than this in one group's float32 sums would begin to cost digits.
ROWS_PER_GROUP = 1 << 13
# Display drivers reset a launch after about 2 s.
_LAUNCH_SECONDS = 0.2
# Prediction passes its rows through buffers of this many values.
_PREDICTION_VALUES = 1 << 21
# Blocks of an upload start on multiples of this many rows.
UPLOAD_ROWS = 16
# More weights than this are put back in order sooner by a kernel than by the host.
_HOST_UNPACKED_WEIGHTS = 1 << 15
# The range in which the largest input must lie for a job to run in half precision.
HALF_INPUTS = (2.0**-7, 2.0**12)


@dataclass(frozen=True)
class DeviceRows:
    count: int
    x: Buffer
    y: Buffer
    row_weights: Buffer | None = None
    weight_sets: int = 0


@dataclass(frozen=True)
class Pass:
    """A pass over `count` positions from `first`. With `batch_rows`, the device's batch counter moves it."""

    mode: Mode
    rows: DeviceRows
    first: int
    count: int
    progress: Buffer
    batch_rows: int = 0
    order: Buffer | None = None


@dataclass(frozen=True)
class Resident:
    """The kernel of cl/resident.cl, and the arguments of its pass."""

    kernel: Kernel
    groups: int
    arguments: tuple[Argument, ...]


def real_type(precision: str) -> np.dtype[Any]:
    return np.dtype(np.float64 if precision == "float64" else np.float32)


def takes_half(job: Job) -> bool:
    """Inputs far from 1 would overflow a half or lose digits in it, as would the weights that suit them."""
    return job.precision == "half" and (job.largest_input == 0 or HALF_INPUTS[0] <= job.largest_input <= HALF_INPUTS[1])


def require_tensor_cores(device: Device, job: Job) -> None:
    if not limits_of(device).has_tensor_cores:
        raise Declined("needs the tensor cores of an NVIDIA GPU with compute capability 8.0 or more")
    if job.precision == "float64":
        raise Declined("has no float64")


class OpenCLEngine(Engine[DeviceRows]):
    # A low estimate of the operations that a compute unit does in a cycle, to bound a launch's length.
    _operations_per_cycle: ClassVar[int] = 32

    def __init__(
        self,
        device: Device,
        job: Job,
        packing: Packing,
        *,
        half: bool = False,
        x_width: int | None = None,
        y_width: int | None = None,
    ) -> None:
        """Rows of x and y are padded with zeros to these widths. With `half`, x is stored as halves."""
        super().__init__(device, job)
        self.real = real_type(job.precision)
        self.stored = np.dtype(np.float16) if half else self.real
        self.precision = "half" if half else self.real.name
        self.x_width = x_width or job.topology.sizes[0]
        self._y_width = y_width or job.topology.sizes[-1]
        self.packing = packing
        self.queue = TimedQueue(device, job.recorder) if job.recorder else Queue(device)
        self.weights = self.queue.allocate(job.members * packing.size, self.real)
        self.reduction = Reduction(self.queue, self.real, packing.size, job.members)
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
    def _chunk_rows(self) -> int:
        limits = self.queue.limits
        # One group takes all the rows of a recurrent network, and can keep few of its items busy.
        units = 1 / 8 if self.job.topology.is_recurrent else limits.compute_units
        speed = units * max(limits.clock_mhz, 500) * 1e6 * self._operations_per_cycle
        operations_per_row = self.job.members * self.job.topology.operations_per_row
        return max(1, min(self._most_rows, int(_LAUNCH_SECONDS * speed / operations_per_row)))

    def _chunk_size(self, rows: int) -> int:
        """Chunks are of nearly equal size, since a short last one would leave the device half idle."""
        return min(self._chunk_rows, round_up(ceil_div(rows, ceil_div(rows, self._chunk_rows)), 256), rows)

    @cached_property
    def _idle_progress(self) -> Buffer:
        return self.queue.allocate(self.job.members * PROGRESS_COPIES, progress_type(self.real))

    @cached_property
    def _some_idle(self) -> Buffer:
        """Counters that stop the members whose sums are not wanted."""
        return self.queue.allocate(self._idle_progress.count, self._idle_progress.dtype)

    def _arguments(self, work: Pass, sums: Sums) -> tuple[Argument, ...]:
        """PASS_ARGUMENTS of cl/pass.cl."""
        rows = work.rows
        return (
            *(work.mode, work.first, work.count, work.batch_rows, rows.count),
            *(work.order is not None, rows.weight_sets, work.progress),
            *(work.order or self._absent, rows.x, rows.y, rows.row_weights or self._absent),
            *(self.weights, sums.losses, sums.gradients),
        )

    def plan(self, work: Pass, *, folded: bool = False) -> tuple[list[Launch], Sums]:
        """Return the launches of a pass. Its sums are in one part if it is `folded` or takes several chunks."""
        if work.count <= self._chunk_rows and not folded:
            return self._chunk(work)
        launches, size = [], self._chunk_size(work.count)
        for offset in range(0, work.count, size):
            count = min(size, work.count - offset)
            chunk, sums = self._chunk(replace(work, first=work.first + offset, count=count))
            launches += [*chunk, self.reduction.fold(sums, restart=offset == 0)]
        return launches, self.reduction.totals

    def resident(self, work: Pass, update_defines: Defines) -> Resident | None:
        """Return a kernel that does both the pass and the update, if the job is small enough for one."""
        return None

    def tried_out(self) -> Self:
        rows = self._allocate_rows(1)
        self.queue.run(self._chunk(Pass(Mode.GRADIENT, rows, 0, 1, self._idle_progress))[0])
        self.queue.wait()
        return self

    def _allocate_rows(self, count: int) -> DeviceRows:
        return DeviceRows(
            count,
            self.queue.allocate(round_up(count, UPLOAD_ROWS) * self.x_width, self.stored),
            self.queue.allocate(count * self._y_width, self.real),
        )

    def _arranged(self, x: NDArray[Any]) -> NDArray[Any]:
        """Put a block of x in the order that the kernel reads. It may be padded to UPLOAD_ROWS rows."""
        return x

    def _prepared(self, name: str, values: NDArray[Any], first_row: int) -> NDArray[Any]:
        """A block of x or y as the kernels read it."""
        if name == "y":
            return _converted(name, values, self._y_width, self.real, first_row)
        return self._arranged(_converted(name, values, self.x_width, self.stored, first_row))

    def load(self, examples: Examples, same_data: DeviceRows | None = None) -> DeviceRows:
        rows = same_data or self._allocate_rows(examples.rows)
        tables = (("x", rows.x, self.x_width, examples.x), ("y", rows.y, self._y_width, examples.y))
        for name, buffer, width, source in () if same_data else tables:
            for block in row_blocks(0, rows.count, width, multiple=UPLOAD_ROWS):
                self.queue.write(buffer, self._prepared(name, source(block), block.start), block.start * width)
        if not examples.weight_sets:
            return DeviceRows(rows.count, rows.x, rows.y)
        row_weights = self.queue.allocate(examples.weight_sets * rows.count, self.real)
        for member, block in product(range(examples.weight_sets), row_blocks(0, rows.count, 1)):
            values = np.asarray(examples.row_weights(block, member))
            self.queue.write(row_weights, values, member * rows.count + block.start)
        return DeviceRows(rows.count, rows.x, rows.y, row_weights, examples.weight_sets)

    def set_weights(self, weights: Floats) -> None:
        self.queue.write(self.weights, self.packing.pack(weights, self.real))

    def _unpacked(self, buffer: Buffer) -> Floats:
        return self.packing.unpack(self.queue.read(buffer).reshape(self.job.members, -1))

    def get_weights(self) -> Floats:
        """The array may be float32, and holds only until the next call."""
        if self.weights.count <= _HOST_UNPACKED_WEIGHTS:
            return self._unpacked(self.weights)
        gather, ordered, host = self._unpacking
        self.queue.run([gather])
        self.queue.read_into(host, ordered)
        return host

    @cached_property
    def _unpacking(self) -> tuple[Launch, Buffer, Floats]:
        """The host's array is reused, because the page faults of a new one cost more than the copy."""
        places = self.queue.upload(self.packing.places.astype(np.int32))
        ordered = self.queue.allocate(self.job.members * places.count, self.real)
        arguments = (places.count, self.packing.size, places, self.weights, ordered)
        kernel, (groups, _) = self.reduction.kernel("gather.cl", "gather", {}), self.reduction.shape(1)
        gather = kernel.launch(groups, self.job.members, *arguments)
        return gather, ordered, np.empty((self.job.members, places.count), self.real)

    def _total(self, mode: Mode, rows: DeviceRows, start: int, stop: int, wanted: Flags | None) -> Floats:
        progress = self._idle_progress
        if wanted is not None and not wanted.all():
            progress = self._some_idle
            counters = np.zeros(progress.count, progress.dtype)
            counters["stop"] = np.where(wanted, Stop.RUNNING, Stop.CONVERGED).repeat(PROGRESS_COPIES)
            self.queue.write(progress, counters)
        launches, totals = self.plan(Pass(mode, rows, start, stop - start, progress), folded=True)
        self.queue.run(launches)
        return self.queue.read(totals.losses).astype(np.float64)

    def summed_loss(self, rows: DeviceRows, start: int, stop: int, wanted: Flags | None = None) -> Floats:
        return self._total(Mode.LOSS_ONLY, rows, start, stop, wanted)

    def summed_gradient(
        self, rows: DeviceRows, start: int, stop: int, wanted: Flags | None = None
    ) -> tuple[Floats, Floats]:
        loss, gradient = self._total(Mode.GRADIENT, rows, start, stop, wanted), self.reduction.totals.gradients
        ordered = self._unpacked(gradient)
        ordered[:, self.job.topology.missing] = 0
        return loss, ordered

    def outputs(self, x: Floats) -> Floats:
        assert self.job.members == 1
        inputs, outputs = self.job.topology.sizes[0], self.job.topology.sizes[-1]
        result, device_turn = np.empty((len(x), outputs)), threading.Lock()
        rows = self._allocate_rows(max(1, min(len(x), self._chunk_rows, _PREDICTION_VALUES // (inputs + outputs))))

        def predict(block: slice) -> None:
            # Converting and copying on the host take longer than a GPU does, so threads overlap them.
            prepared, count = self._prepared("x", x[block], block.start), block.stop - block.start
            with device_turn:
                self.queue.write(rows.x, prepared)
                self.queue.run(self._chunk(Pass(Mode.OUTPUTS, rows, 0, count, self._idle_progress))[0])
                padded = self.queue.read(rows.y, 0, count * self._y_width)
            result[block] = padded.reshape(count, -1)[:, :outputs]

        blocks = (slice(first, min(first + rows.count, len(x))) for first in range(0, len(x), rows.count))
        in_threads(predict, blocks, in_order=self.job.topology.is_recurrent)
        return result


def _converted(name: str, values: NDArray[Any], width: int, dtype: DTypeLike, first_row: int) -> NDArray[Any]:
    values = values.reshape(len(values), -1)
    if values.dtype == dtype and values.shape[1] == width:
        return values
    converted = np.zeros((len(values), width), dtype)
    try:
        with np.errstate(over="raise"):
            converted[:, : values.shape[1]] = values
    except FloatingPointError:
        found = describe_first(values, np.abs(values) > np.finfo(converted.dtype).max, first_row)
        raise DataError(
            f"{name} has {found}, which is too large for {converted.dtype}. Scale it, or raise the precision."
        ) from None
    return converted
