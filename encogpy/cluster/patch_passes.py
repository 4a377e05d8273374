"""The passes of pooled k-means over images: the host's side of cl/cluster/patches.cl, and its reference in NumPy."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from encogpy.cluster.patch_geometry import Geometry
from encogpy.runtime.declarations import declared_struct, pack_structs
from encogpy.runtime.placing import first_working
from encogpy.runtime.queue import LAUNCH_SECONDS, Argument, Kernel, Queue
from encogpy.runtime.reals import vector_width
from encogpy.support.arrays import BLOCK_VALUES, Floats
from encogpy.support.rounding import ceil_div

# What a batch's images and features may take, and what the groups' scratch may.
_BATCH_VALUES = _SCRATCH_VALUES = 1 << 25


class PatchPasses(ABC):
    """Filters are rows of a patch's length. A batch has at most `most_images`."""

    most_images: int

    @abstractmethod
    def set_filters(self, filters: Floats) -> None:
        """Take the filters that later passes use."""

    @abstractmethod
    def winners(self, images: NDArray[Any]) -> Floats:
        """For each filter, the sum of the patches that it wins and then their count."""

    @abstractmethod
    def features(self, images: NDArray[Any]) -> Floats:
        """Images by windows and filters."""


class HostPasses(PatchPasses):
    """The passes in NumPy, in float64."""

    def __init__(self, geometry: Geometry, filter_count: int) -> None:
        self._geometry = g = geometry
        per_image = max(g.positions * max(filter_count, g.patch_size), g.windows * g.window_rows * g.window_columns)
        self.most_images = max(1, 4 * BLOCK_VALUES // per_image)

    def set_filters(self, filters: Floats) -> None:
        self._filters = filters

    def _patches(self, images: NDArray[Any]) -> Floats:
        """Images by rows and columns of positions, by a patch's values."""
        g = self._geometry
        flat = np.asarray(images, dtype=float).reshape(len(images), -1, g.image_span)
        views = sliding_window_view(flat, (g.patch_rows, g.span), axis=(1, 2))[:, :, :: g.channels]
        return views.reshape(len(images), g.rows, g.columns, -1)

    def _windows(self, values: NDArray[Any]) -> NDArray[Any]:
        """The last two axes become a window's columns and rows, the order in which ties are settled."""
        g = self._geometry
        return sliding_window_view(values, (g.window_columns, g.window_rows), axis=(2, 1))[:, :: g.step, :: g.step]

    def winners(self, images: NDArray[Any]) -> Floats:
        g, patches = self._geometry, self._patches(images)
        responses = np.where((patches == patches[..., :1]).all(axis=-1, keepdims=True), 0, patches @ self._filters.T)
        scores = self._windows(np.where(patches.any(axis=-1), responses.max(axis=-1), -np.inf))
        scores = scores.reshape(*scores.shape[:3], -1)
        image, down, across = np.nonzero(scores.max(axis=-1) > -np.inf)
        column, row = np.divmod(scores.argmax(axis=-1)[image, down, across], g.window_rows)
        won = image, g.step * down + row, g.step * across + column
        sums = np.zeros((len(self._filters), g.patch_size + 1))
        np.add.at(sums, responses[won].argmax(axis=-1), np.column_stack([patches[won], np.ones(len(image))]))
        return sums

    def features(self, images: NDArray[Any]) -> Floats:
        pooled: Floats = self._windows(self._patches(images) @ self._filters.T).max(axis=(-2, -1), initial=0)
        return pooled.reshape(len(images), -1)


class DevicePasses(PatchPasses):
    """The passes on an OpenCL device, where a group takes one image at a time."""

    def __init__(self, queue: Queue, geometry: Geometry, filter_count: int, real: np.dtype[Any], images: int) -> None:
        limits = queue.limits
        on_cpu = queue.device.kind == "cpu"
        g = geometry
        self._queue, self._filter_count, self._geometry = queue, filter_count, g
        self._vector = vector = vector_width(limits.vector_width, real) if on_cpu else 4
        vectors = ceil_div(filter_count, vector)
        self._sums_size = filter_count * (g.patch_size + 1)

        def build(plan: tuple[int, int]) -> list[Kernel]:
            defines = {"DOUBLE": real == np.float64, "VECTOR": vector, "GROUP_SIZE": plan[1]}
            return [
                queue.kernel("cluster/patches.cl", name, defines, plan[1])
                for name in ("sum_winners", "pooled_features")
            ]

        self._summer, self._pooler = first_working([(0, 1)] if on_cpu else limits.attempts(), build)
        responses = g.positions * vectors * vector
        seconds = limits.seconds_for(4 * responses * (g.patch_size + 8))
        fitting = _BATCH_VALUES // max(g.image_size, g.windows * filter_count)
        self.most_images = images = max(1, min(images, fitting, int(LAUNCH_SECONDS / seconds)))
        self._groups = groups = max(
            1, min(3 * limits.compute_units, images, _SCRATCH_VALUES // (responses + self._sums_size))
        )

        allocate = partial(queue.allocate, dtype=real)
        self._images, self._filters = allocate(images * g.image_size), allocate(g.patch_size * vectors * vector)
        self._shape = queue.upload(pack_structs(declared_struct("cluster/patches.cl", "Geometry"), [g]))
        self._shared = (self._images, filter_count, vectors, self._filters, allocate(groups * responses))
        self._blanks = allocate(images)
        self._scratch = self._blanks, allocate(groups * g.positions), queue.allocate(2 * groups * g.windows, np.int32)
        self._results = allocate(0)

    def set_filters(self, filters: Floats) -> None:
        self._queue.write(self._filters, np.pad(filters, ((0, -len(filters) % self._vector), (0, 0)), mode="edge").T)

    def _run(self, kernel: Kernel, images: NDArray[Any], results: int, *scratch: Argument) -> Floats:
        """Upload a batch, run a kernel on it, and return this many results."""
        self._results = self._queue.at_least(self._results, results)
        # A bright background would drown the contrast in float32's rounding.
        pixels = np.asarray(images, np.result_type(images.dtype, self._images.dtype)).reshape(len(images), -1)
        offsets = np.median(pixels[:, np.linspace(0, pixels.shape[1] - 1, 31).astype(int)], axis=1, keepdims=True)
        self._queue.write(self._images, pixels - offsets)
        self._queue.write(self._blanks, -offsets)
        arguments = (self._shape, len(images), *self._shared, *scratch, self._results)
        self._queue.run([kernel.launch(self._groups, 1, *arguments)])
        return self._queue.read(self._results, 0, results)

    def winners(self, images: NDArray[Any]) -> Floats:
        parts = self._run(self._summer, images, self._groups * self._sums_size, *self._scratch)
        sums: Floats = parts.reshape(self._groups, self._filter_count, -1).sum(axis=0, dtype=float)
        return sums

    def features(self, images: NDArray[Any]) -> Floats:
        count = len(images) * self._geometry.windows * self._filter_count
        return self._run(self._pooler, images, count).reshape(len(images), -1)
