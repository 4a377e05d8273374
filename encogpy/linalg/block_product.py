"""Products of any size, in blocks that fit a buffer and a launch: the host's side of the two product kernels."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from encogpy.linalg.operands import Array, Stack, buffer_values, item_kernel, word_defines, word_of
from encogpy.runtime.gemm import cheapest, cpu_tiles, gpu_tiles
from encogpy.runtime.placing import first_working
from encogpy.runtime.queue import LAUNCH_SECONDS, Buffer, Kernel, Launch, Queue
from encogpy.support.arrays import slices
from encogpy.support.rounding import ceil_div, round_up

# A smaller matrix of floats would leave most of a tile empty.
_LEAST_TILED_SIDE = 16
# One item walks the whole depth, and a longer float32 sum would lose digits.
_MOST_DEPTH = 1 << 13
_MANY_ROWS = 512


class _Sizes(NamedTuple):
    matrices: int
    rows: int
    depth: int
    columns: int


@dataclass(frozen=True)
class _Multiplier:
    """A group, or else an item, computes a `tile` of the result. Rows of b and c are whole multiples of `lanes`."""

    kernel: Kernel
    tile: tuple[int, int]
    tiles_per_group: int
    lanes: int
    depth_multiple: int
    # Of a multiplication and its addition, counted in those of float32.
    operations: int
    # Whether it works on the host's own arrays.
    in_place: bool = False

    def padded(self, sizes: _Sizes) -> _Sizes:
        return sizes._replace(
            depth=round_up(sizes.depth, self.depth_multiple), columns=round_up(sizes.columns, self.lanes)
        )

    def launch(self, sizes: _Sizes, buffers: list[Buffer]) -> Launch:
        tiles = sizes.matrices * ceil_div(sizes.rows, self.tile[0]) * ceil_div(sizes.columns, self.tile[1])
        groups = ceil_div(tiles, self.tiles_per_group)
        return self.kernel.launch(groups, 1, *sizes[:3], sizes.columns // self.lanes, *buffers)


def _build_tiled(queue: Queue, real: np.dtype[Any], sizes: _Sizes) -> _Multiplier:
    """Build the fast kernel, which is for floats."""
    limits = queue.limits
    on_cpu = queue.device.kind == "cpu"

    def build(plan: tuple[int, int]) -> _Multiplier:
        offered = cpu_tiles(limits.vector_width, real) if on_cpu else gpu_tiles(limits, real, *plan)
        tiles = cheapest(offered, limits, sizes.rows, sizes.columns, sizes.depth, sizes.matrices)
        defines = {"DOUBLE": real == np.float64, "HALF": False, **tiles.defines}
        kernel = queue.kernel("gemm/tiled_product.cl", "tiled_product", defines, tiles.group_size, plan[0])
        return _Multiplier(
            kernel,
            tile=(tiles.m, tiles.n),
            tiles_per_group=1,
            lanes=tiles.vector,
            depth_multiple=tiles.vector,
            operations=real.itemsize // 2,
            in_place=on_cpu,
        )

    return first_working(limits.attempts()[:1] if on_cpu else limits.attempts(), build)


def _build_plain(queue: Queue, word: np.dtype[Any], *, counts_bits: bool) -> _Multiplier:
    """Build the kernel for any type and any shape."""
    on_cpu = queue.device.kind == "cpu"
    lanes = min(16, 4 * max(4, queue.limits.vector_width) // word.itemsize) if on_cpu and word.kind != "f" else 4
    strip, run = (2, 16) if on_cpu else (1, 1)
    defines = {**word_defines(word), "LANES": lanes, "STRIP": strip, "RUN": run, "COUNTS_BITS": counts_bits}
    kernel = item_kernel(queue, "gemm/plain_product.cl", "plain_product", defines)
    return _Multiplier(
        kernel,
        tile=(4 * run, strip * lanes),
        tiles_per_group=kernel.group_size,
        lanes=lanes,
        depth_multiple=1,
        operations=4 * word.itemsize,
    )


def _counts(sizes: _Sizes) -> list[int]:
    """The elements of a, b and c."""
    matrices, rows, depth, columns = sizes
    return [matrices * rows * depth, matrices * depth * columns, matrices * rows * columns]


def _block_of(queue: Queue, multiplier: _Multiplier, whole: _Sizes) -> _Sizes:
    """Halve the batch, and then the rows or the longest side, until a block fits."""
    block = whole._replace(depth=min(whole.depth, _MOST_DEPTH))
    while True:
        counts = _counts(multiplier.padded(block))
        seconds = queue.limits.seconds_for(multiplier.operations * counts[1] * block.rows)
        if (max(counts) <= buffer_values(queue) and seconds <= LAUNCH_SECONDS) or max(block) == 1:
            return block
        # Blocks of whole rows need not be gathered from the operands, nor scattered into the result.
        by_rows = counts[1] <= buffer_values(queue) and block.rows >= _MANY_ROWS
        side = 0 if block.matrices > 1 else 1 if by_rows else block.index(max(block))
        block = block._replace(**{block._fields[side]: ceil_div(block[side], 2)})


def _padded(values: Array, rows: int, columns: int, word: np.dtype[Any]) -> Array:
    """Return contiguous matrices of this size and type, filled out with zeros."""
    if values.shape[1:] == (rows, columns):
        return np.require(values, word, ["C", "A"])
    padded = np.zeros((len(values), rows, columns), word)
    padded[:, : values.shape[1], : values.shape[2]] = values
    return padded


def _multiply_in_place(queue: Queue, multiplier: _Multiplier, sizes: _Sizes, a: Array, b: Array, c: Array) -> None:
    # OpenCL leaves undefined what happens to buffers that overlap.
    operands = (a.copy() if np.may_share_memory(a, b) else a, b)
    lent = [*(queue.lend(operand.reshape(-1)) for operand in operands), queue.lend(c.reshape(-1), for_results=True)]
    queue.run_and_wait(multiplier.launch(sizes, lent))
    queue.read_into(c, lent[2])


def multiply(
    queue: Queue, a: Stack, b: Stack, dtype: np.dtype[Any], result_type: np.dtype[Any], *, counts_bits: bool = False
) -> Array:
    """Return the products of two stacks. With `counts_bits`, a term is the count of the bits that two words share."""
    whole = _Sizes._make((*a.shape, b.shape[2]))
    result = np.zeros((whole.matrices, whole.rows, whole.columns), result_type)
    if 0 in whole:
        return result
    # Processors have no product of bytes, and the low byte of a wider one is the same.
    word = word_of(dtype) if dtype.itemsize > 1 else np.dtype(np.uint16)
    is_tiled = word.kind == "f" and min(whole.rows, whole.columns) >= _LEAST_TILED_SIDE
    multiplier = _build_tiled(queue, word, whole) if is_tiled else _build_plain(queue, word, counts_bits=counts_bits)
    block = _block_of(queue, multiplier, whole)
    counts = [] if multiplier.in_place else _counts(multiplier.padded(block))
    buffers = [queue.allocate(count, word) for count in counts]

    cuts = [slices(0, size, step) for size, step in zip(whole, block, strict=True)]
    for matrices, depth, columns, rows in itertools.product(cuts[0], cuts[2], cuts[3], cuts[1]):
        sizes = multiplier.padded(_Sizes(*(cut.stop - cut.start for cut in (matrices, rows, depth, columns))))
        if rows.start == 0:
            right = _padded(b[matrices, depth, columns], sizes.depth, sizes.columns, word)
        left = _padded(a[matrices, rows, depth], sizes.rows, sizes.depth, word)
        target = result[matrices, rows, columns]
        shape = (sizes.matrices, sizes.rows, sizes.columns)
        is_direct = not depth.start and target.shape == shape and target.dtype == word and target.flags.c_contiguous
        part = target if is_direct else np.empty(shape, word)
        if multiplier.in_place:
            _multiply_in_place(queue, multiplier, sizes, left, right, part)
        else:
            if rows.start == 0:
                queue.write(buffers[1], right)
            queue.write(buffers[0], left)
            queue.run([multiplier.launch(sizes, buffers)])
            queue.read_into(part, buffers[2])
        if depth.start:
            target += part[..., : target.shape[2]].astype(result_type, copy=False)
        elif not is_direct:
            target[...] = part[..., : target.shape[2]]
    return result
