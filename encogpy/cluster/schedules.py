"""Which k-means kernels run on a CPU and on a GPU, and in what shape."""

from encogpy.cluster.device_lloyd import PART_ROWS, Chunk, DeviceLloyd, PointLayout
from encogpy.cluster.points import Points
from encogpy.errors import OptionError
from encogpy.runtime.gemm import cheapest, cpu_strip, gpu_tiles, tensor_tiles
from encogpy.runtime.placing import first_working
from encogpy.runtime.queue import Argument, Launch, Queue
from encogpy.runtime.reals import real_type, vector_width
from encogpy.support.rounding import ceil_div, power_of_two_within, round_up

KERNELS = ("auto", "direct", "product", "tensor")
# Longer points do not fit in a warp's registers, and go through the tiled product.
_MOST_STEPS = 16
# Three groups of sums then fit on one of an H100's compute units.
_SUMS_BYTES = 72 << 10


def lloyd_on(queue: Queue, points: Points, clusters: int, kernel: str, precision: str) -> DeviceLloyd:
    """Choose the kernels for these points, build them, and upload the points."""
    has_tensor_cores = queue.limits.has_tensor_cores and precision != "float64"
    if kernel == "tensor" and not has_tensor_cores:
        raise OptionError(f"The tensor kernel does not run on {queue.device} in {precision}. Use kernel 'auto'.")
    if kernel == "auto":
        # Direct distances take two operations for a product's one, but have nothing to set up.
        dimensions = points.dimensions
        if has_tensor_cores:
            kernel = "tensor" if precision == "half" or (dimensions > 4 and dimensions * clusters > 256) else "direct"
        else:
            kernel = "direct" if dimensions <= 16 or (dimensions <= 64 and clusters <= 8) else "product"
    precision = "float32" if precision == "half" and kernel != "tensor" else precision
    if queue.device.kind == "cpu":
        return CpuLloyd(queue, points, clusters, kernel, precision)
    return first_working(
        queue.limits.attempts(), lambda plan: GpuLloyd(queue, points, clusters, kernel, precision, *plan)
    )


class CpuLloyd(DeviceLloyd):
    """One kernel labels the points and sums them."""

    def __init__(self, queue: Queue, points: Points, clusters: int, kernel: str, precision: str) -> None:
        limits, self.kernel = queue.limits, kernel
        vector = vector_width(limits.vector_width, real_type(precision))
        strip = cpu_strip(limits.vector_width)
        # A part has to have enough points to outweigh its copy of the sums.
        parts = max(min(4 * limits.compute_units, len(points) // (8 * clusters)), ceil_div(len(points), PART_ROWS))
        layout = PointLayout(
            vector=vector,
            group_size=1,
            stride=points.dimensions,
            width=round_up(points.dimensions, vector),
            parts=parts,
        )
        super().__init__(queue, points, clusters, precision, layout)
        self._kernel = self._build_kernel(
            "cluster/kmeans_cpu.cl", "assign_and_sum", 1, STRIP=strip, EXPANDED=kernel == "product"
        )
        self._tiles = queue.allocate(parts * layout.width * strip * vector, self._real)
        self._load()

    def _launches(self, chunk: Chunk) -> list[Launch]:
        buffers = (self._state, self._norms, chunk.rows.start == 0, self._sums, self._masses, self._tiles)
        return [self._kernel.launch(self._layout.parts, 1, *self._arguments(chunk), *buffers)]


class GpuLloyd(DeviceLloyd):
    """One kernel labels the points, and another sums them, for a band of clusters at a time."""

    def __init__(
        self, queue: Queue, points: Points, clusters: int, kernel: str, precision: str, memory: int, group_size: int
    ) -> None:
        limits = queue.limits
        real_bytes = real_type(precision).itemsize
        self.kernel = kernel
        width = round_up(points.dimensions, 8 if precision == "half" else 4)
        steps = ceil_div(width, 16) if kernel == "tensor" and width <= 16 * _MOST_STEPS else 0

        budget = min(memory - 256, _SUMS_BYTES) // real_bytes
        items = min(group_size, max(64, power_of_two_within(budget // (2 * clusters))))
        lanes = min(items, power_of_two_within(2 * width - 1))
        band = min(round_up(clusters, 16), budget // (items + items // lanes) - 1)
        self._cuts = ceil_div(width, lanes) * ceil_div(clusters, band)
        sharing = max(1, min(memory // ((band + 1) * (items + items // lanes) * real_bytes + 1024), 1024 // items))
        busy = min(limits.compute_units * sharing // self._cuts, len(points) // (2 * band))
        parts = max(busy, ceil_div(len(points), PART_ROWS))
        layout = PointLayout(vector=4, group_size=group_size, stride=width, width=width, parts=parts, steps=steps)
        super().__init__(queue, points, clusters, precision, layout)
        shape = {"LANES": lanes, "BAND": band, "WIDTH": width, "IS_WEIGHTED": points.weights is not None}
        # Few items need long batches to hide the memory's latency, and many have no registers for them.
        batch = 32 if items * sharing <= 256 else 8
        self._summer = self._build_kernel("cluster/kmeans_sums.cl", "sum_clusters", items, memory, BATCH=batch, **shape)
        self._build_assigner(memory)
        self._load()

    def _build_assigner(self, memory: int) -> None:
        limits = self._queue.limits
        layout = self._layout
        half = self.precision == "half"
        self._operands: tuple[Argument, ...] = (self._packed if half or layout.steps else self._centres,)
        if self.kernel == "direct":
            self._assigner = self._build_kernel(
                "cluster/kmeans_direct.cl", "assign_direct", layout.group_size, QUADS=layout.width // 4
            )
            self._operands, self._group_rows = (), 2 * layout.group_size
        elif layout.steps:
            blocks = max(1, min(4, _MOST_STEPS * (1 + half) // layout.steps))
            self._assigner = self._build_kernel(
                "cluster/kmeans_tensor.cl", "assign_tensor", 128, STEPS=layout.steps, BLOCKS=blocks
            )
            self._group_rows = 64 * blocks
        else:
            is_tensor = self.kernel == "tensor"
            plain = [
                tiles for tiles in gpu_tiles(limits, self._real, memory, layout.group_size) if tiles.item_vectors == 1
            ]
            offered = tensor_tiles(limits, "half" if half else "float32", memory) if is_tensor else plain
            tiles = cheapest(offered, limits, self.clusters, len(self.points), layout.width)
            self._assigner = self._build_kernel(
                "cluster/kmeans_product.cl", "assign_product", tiles.group_size, memory, **tiles.defines
            )
            self._group_rows = tiles.n

    def _launches(self, chunk: Chunk) -> list[Launch]:
        arguments = (*self._arguments(chunk), self._state)
        groups = ceil_div(len(chunk.rows), self._group_rows)
        sums = (chunk.rows.start == 0, self._sums, self._masses)
        return [
            self._assigner.launch(groups, 1, *arguments, self._norms, *self._operands),
            self._summer.launch(self._layout.parts * self._cuts, 1, *arguments, *sums),
        ]
