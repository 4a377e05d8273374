"""What k-means on a CPU and on a GPU share: points in chunks, and iterations that stop on the device."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.cluster.lloyd import BLOCK_ROWS, MOST_TRIALS, Lloyd, LloydStop
from encogpy.cluster.points import Points
from encogpy.runtime.declarations import declared_struct, pack_structs
from encogpy.runtime.queue import LAUNCH_SECONDS, Argument, Buffer, Kernel, Launch, Queue
from encogpy.runtime.reals import real_type
from encogpy.support.arrays import Floats, Integers, in_threads, row_blocks
from encogpy.support.rounding import ceil_div, power_of_two_within, round_up

# Offsets into a chunk must fit 32 bits.
_CHUNK_VALUES = 1 << 29
# A part's float32 weights must go on counting.
PART_ROWS = 1 << 20
_UPLOAD_VALUES = 1 << 23
_LONGEST_BURST = 32


@dataclass(frozen=True)
class Chunk:
    """Points that one buffer holds and one launch covers."""

    rows: range
    points: Buffer
    weights: Buffer
    labels: Buffer
    distances: Buffer
    block_sums: Buffer


@dataclass(frozen=True)
class PointLayout:
    """cl/cluster/kmeans.cl and cl/cluster/kmeans_move.cl explain these. `parts` is the number of partial sums."""

    vector: int
    group_size: int
    stride: int
    width: int
    parts: int
    steps: int = 0


class DeviceLloyd(Lloyd):
    """Lloyd's steps on an OpenCL device. A subclass builds the kernels that label and sum, and then calls `_load`."""

    def __init__(self, queue: Queue, points: Points, clusters: int, precision: str, layout: PointLayout) -> None:
        super().__init__(points, clusters)
        self.device, self.precision = queue.device, precision
        self._queue, self._layout = queue, layout
        self._real = real_type(precision)
        half = precision == "half"
        self._stored = np.dtype(np.float16) if half else self._real
        self._defines = {"DOUBLE": precision == "float64", "HALF": half, "VECTOR": layout.vector}

        allocate = partial(queue.allocate, dtype=self._real)
        size = clusters * layout.width
        padded = round_up(clusters, 16)
        self._centres, self._previous, self._given = allocate(size), allocate(size), allocate(size + 8 * layout.width)
        self._sums, self._masses = allocate(layout.parts * size), allocate(layout.parts * clusters)
        self._mass_and_shift, self._tolerance = allocate(2 * clusters), allocate(1)
        self._norms = queue.upload(np.full(padded, np.inf, self._real))
        self._state = queue.allocate(1, declared_struct("cluster/kmeans.cl", "State"))
        self._packed = queue.allocate(32 * padded * layout.steps or size * half, np.float16)

        lanes = min(layout.group_size, power_of_two_within(2 * layout.width - 1))
        self._mover, self._judge, self._measurer = (
            self._build_kernel("cluster/kmeans_move.cl", name, layout.group_size, LANES=lanes, STEPS=layout.steps)
            for name in ("move_centres", "judge", "measure")
        )

    def _build_kernel(self, file: str, name: str, group_size: int, memory: int | None = None, **more: Any) -> Kernel:
        return self._queue.kernel(file, name, {**self._defines, "GROUP_SIZE": group_size, **more}, group_size, memory)

    @abstractmethod
    def _launches(self, chunk: Chunk) -> list[Launch]:
        """First the one that labels a chunk's points. Together they also add the points to the sums."""

    def _load(self) -> None:
        """Upload the points, once all kernels are known to build."""
        limits = self._queue.limits
        stride = self._layout.stride
        count = len(self.points)
        row_seconds = limits.seconds_for(3 * (self.clusters + 16) * (stride + 2))
        values = min(_CHUNK_VALUES, limits.largest_buffer // 16)
        most = min(values // max(stride, MOST_TRIALS), int(LAUNCH_SECONDS / row_seconds))
        size = round_up(ceil_div(count, ceil_div(count, max(1, most))), BLOCK_ROWS)
        self._chunks = [self._upload(range(start, min(start + size, count))) for start in range(0, count, size)]
        self._burst = max(1, min(_LONGEST_BURST, int(LAUNCH_SECONDS / (row_seconds * count))))

        self._assigning, self._iteration = [], []
        for chunk in self._chunks:
            assign, *others = self._launches(chunk)
            self._assigning.append(replace(assign, seconds=row_seconds * len(chunk.rows)))
            self._iteration += [self._assigning[-1], *others]
        judging = self._judge.launch(1, 1, self._state, self.clusters, self._mass_and_shift, self._tolerance)
        self._iteration += [self._move_launch(self._layout.parts), judging]

    def _upload(self, rows: range) -> Chunk:
        queue, points, stride = self._queue, self.points, self._layout.stride
        buffer = queue.allocate(len(rows) * stride, self._stored)
        step = max(1, _UPLOAD_VALUES // stride)
        staged = np.zeros((min(step, len(rows)), stride), self._stored)

        def convert(first: int, block: slice) -> None:
            staged[block, : points.dimensions] = points[first + block.start : first + block.stop]

        for first in rows[::step]:
            count = min(step, rows.stop - first)
            in_threads(partial(convert, first), row_blocks(0, count, 4 * stride))
            queue.write(buffer, staged[:count], (first - rows.start) * stride)
        weights = np.ones(1) if points.weights is None else points.weights[rows.start : rows.stop]
        return Chunk(
            rows,
            points=buffer,
            weights=queue.upload(weights.astype(self._real)),
            labels=queue.allocate(len(rows), np.int32),
            distances=queue.allocate(MOST_TRIALS * len(rows), self._real),
            block_sums=queue.allocate(MOST_TRIALS * ceil_div(len(rows), BLOCK_ROWS), self._real),
        )

    def _arguments(self, chunk: Chunk, centres: Buffer | None = None, count: int = 0) -> tuple[Argument, ...]:
        """POINT_ARGUMENTS of cl/cluster/kmeans.cl."""
        points = (chunk.points, chunk.weights, chunk.labels, len(chunk.rows), self._layout.stride)
        is_weighted = self.points.weights is not None
        return (*points, is_weighted, centres or self._centres, count or self.clusters, self._layout.width)

    def _move_launch(self, parts: int) -> Launch:
        """The launch that moves the centres to the means of this many partial sums, or with 0 only prepares them."""
        centres = (self._centres, self._previous, self.points.dimensions, self._layout.width, self._state, self._norms)
        sums = (parts, self._sums, self._masses, self._mass_and_shift)
        return self._mover.launch(self.clusters, 1, *centres, self._packed, *sums)

    def _padded(self, centres: Floats) -> NDArray[Any]:
        padded = np.zeros((len(centres), self._layout.width), self._real)
        padded[:, : centres.shape[1]] = centres
        return padded

    def _start_from(self, centres: Floats) -> None:
        self._queue.write(self._centres, self._padded(centres))
        state = {"stop": LloydStop.RUNNING, "iterations": 0, "changed": True}
        self._queue.write(self._state, pack_structs(self._state.dtype, [state]))
        self._queue.run([self._move_launch(0)])

    def iterate(self, centres: Floats, iterations: int, tolerance: float) -> tuple[int, LloydStop]:
        self._queue.write(self._tolerance, np.array([min(tolerance, 1e38)]))
        self._start_from(centres)
        stop, done = LloydStop.RUNNING, 0
        while stop == LloydStop.RUNNING and done < iterations:
            self._queue.run(self._iteration * min(self._burst, iterations - done))
            (state,) = self._queue.read(self._state)
            stop = LloydStop(state["stop"])
            done = int(state["iterations"])
        return done, stop

    def last_move(self) -> tuple[Floats, Floats, Floats]:
        before, after = (
            self._queue.read(buffer).reshape(self.clusters, -1)[:, : self.points.dimensions].astype(float)
            for buffer in (self._previous, self._centres)
        )
        return before, after, self._queue.read(self._mass_and_shift, 0, self.clusters).astype(float)

    def assign(self, centres: Floats) -> None:
        self._start_from(centres)
        self._queue.run(self._assigning)

    def labels(self) -> Integers:
        return np.concatenate([self._queue.read(chunk.labels) for chunk in self._chunks])

    def _sum_distances(self, centres: Floats, *, by_label: bool, kept: int) -> Floats:
        """Return the squared distances' sums, as blocks by trials. `kept` is the trial that caps them, or -1."""
        self._queue.write(self._given, self._padded(centres))
        sums = []
        for chunk in self._chunks:
            arguments = (*self._arguments(chunk, self._given, len(centres)), by_label, kept)
            groups = ceil_div(len(chunk.rows), BLOCK_ROWS)
            self._queue.run([self._measurer.launch(groups, 1, *arguments, chunk.distances, chunk.block_sums)])
            sums.append(self._queue.read(chunk.block_sums))
        return np.concatenate(sums, dtype=float).reshape(-1, MOST_TRIALS)

    def measure(self, centres: Floats) -> float:
        return float(self._sum_distances(centres, by_label=True, kept=-1)[:, 0].sum())

    def try_out(self, candidates: Floats, kept: int | None) -> Floats:
        return self._sum_distances(candidates, by_label=False, kept=-1 if kept is None else kept)[:, : len(candidates)]

    def distances(self, trial: int, rows: slice) -> Floats:
        parts = []
        for chunk in self._chunks:
            start = max(rows.start, chunk.rows.start)
            stop = min(rows.stop, chunk.rows.stop)
            if start < stop:
                first = trial * len(chunk.rows) + start - chunk.rows.start
                parts.append(self._queue.read(chunk.distances, first, stop - start))
        return np.concatenate(parts)
