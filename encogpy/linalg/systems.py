"""The host's side of cl/linalg/systems.cl: many small systems, in as many launches as they need."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from encogpy.errors import OptionError
from encogpy.linalg.operands import Array, Stack, buffer_values, item_kernel
from encogpy.runtime.queue import Argument, Queue
from encogpy.runtime.reals import vector_width
from encogpy.support.arrays import slices
from encogpy.support.rounding import ceil_div

# One item takes a system, and must finish it well before a display driver's watchdog fires.
_CPU_MULTIPLICATIONS, _GPU_MULTIPLICATIONS = 1 << 28, 1 << 21


@dataclass(frozen=True)
class SystemKernel:
    """A kernel, and the values of scratch and the multiplications that it needs for each system."""

    file: str
    name: str
    real: np.dtype[Any]
    scratch: int
    multiplications: int


def solve_all(
    queue: Queue, solver: SystemKernel, inputs: Sequence[Stack], outputs: Sequence[Array], *arguments: Argument
) -> None:
    """Fill `outputs`, the first of which is the systems' flags."""
    limits = queue.limits
    on_cpu = queue.device.kind == "cpu"
    real, count = solver.real, len(outputs[0])
    if solver.multiplications > (most := _CPU_MULTIPLICATIONS if on_cpu else _GPU_MULTIPLICATIONS):
        raise OptionError(f"Each system is too large for {queue.device}, which is for many small ones. Use 'numpy'.")
    vector = vector_width(limits.vector_width, real) if on_cpu else 1
    budget = buffer_values(queue)
    defines = {"DOUBLE": real == np.float64, "VECTOR": vector}
    kernel = item_kernel(queue, solver.file, solver.name, defines, largest_group=32)
    abreast = vector * kernel.group_size
    sizes = [math.prod(stack.shape[1:]) for stack in inputs]
    largest = max(*sizes, *(math.prod(output.shape[1:]) for output in outputs))
    busy = limits.compute_units * (4 if on_cpu else 32)
    groups = max(1, min(ceil_div(count, abreast), busy, budget // (abreast * solver.scratch)))
    turns = max(1, most // 16 // solver.multiplications)
    step = max(1, min(count, budget // largest, groups * abreast * turns))

    scratch = queue.allocate(groups * abreast * solver.scratch, real)
    copies = [] if on_cpu else [queue.allocate(step * size, real) for size in sizes]
    ok, *found = (queue.allocate(step * math.prod(output.shape[1:]), output.dtype) for output in outputs)
    for systems in slices(0, count, step):
        parts = [np.require(stack[systems], real, ["C", "A"]).ravel() for stack in inputs]
        for buffer, part in zip(copies, parts, strict=False):
            queue.write(buffer, part)
        given = copies or [queue.lend(part) for part in parts]
        shared = (systems.stop - systems.start, solver.scratch, scratch, ok)
        queue.run_and_wait(kernel.launch(groups, 1, *shared, *given, *found, *arguments))
        for buffer, values in zip((ok, *found), outputs, strict=True):
            queue.read_into(values[systems], buffer)
