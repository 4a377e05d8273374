"""The steps between a row's inputs and the first layer: the host's side of cl/layered/inputs.cl."""

from functools import partial

import numpy as np

from encogpy.engines.engine import Job
from encogpy.engines.layered.stages import StageLayout
from encogpy.engines.layered.table import DeviceTable
from encogpy.engines.persistent import Arguments
from encogpy.runtime.queue import Buffer, Launch, Queue
from encogpy.runtime.reals import real_type
from encogpy.support.rounding import ceil_div

# The tasks of an encoder's gradient that one group takes. On a GPU, fewer leave more items to share the rows.
_GROUP_TASKS, _LONE_ITEM_TASKS = 8, 32
# The values that an item takes on a GPU.
_ITEM_VALUES = 4
# Those that it takes where it is its group's only one.
_LONE_ITEM_VALUES = 4096
# An item takes a feature for up to so many rows, as long as each compute unit is left with so many groups.
_MOST_ITEM_ROWS, _GROUPS_PER_UNIT = 8, 16


class InputKernels:
    """An encoder's two steps, and the gradient by the inputs. Each launch takes the LAYERED_ARGUMENTS of its pass."""

    def __init__(self, queue: Queue, job: Job, layout: StageLayout, group_size: int, *, half: bool) -> None:
        topology = job.topology
        real = real_type(job.precision)
        code = topology.encoder.kernel_code() if topology.encoder else None
        self._members = job.members
        self._inputs = topology.sizes[0]
        self._stride = layout.layers[0].inputs
        self._group_values = _ITEM_VALUES * group_size if group_size > 1 else _LONE_ITEM_VALUES
        self._busy_values = _GROUPS_PER_UNIT * queue.limits.compute_units * self._group_values
        self._group_tasks = _GROUP_TASKS if group_size > 1 else _LONE_ITEM_TASKS
        self._tasks = code.gradient_tasks if code and topology.encoder_learns else 0
        with np.errstate(over="ignore"):
            constants = queue.upload(np.asarray(code.constants if code else [], real).ravel())
        indices = queue.upload(np.asarray(code.indices if code else [], np.int32).ravel())
        widths = self._inputs, layout.x_width, topology.widths[0], self._stride
        places = layout.layers[0].source, layout.by_features, layout.first_parameter
        entries = topology.encoder.table if topology.encoder else None
        self.table = table = DeviceTable(queue, job, entries, group_size) if entries else None
        self._arguments = (
            *widths,
            *places,
            constants,
            indices,
            table.values if table else constants,
            topology.table_size,
        )
        # Into how many pieces of work a row falls. A table's are far larger.
        self._pieces = table.segments * table.layout.terms if table else self._stride

        defines = {
            "DOUBLE": real == np.float64,
            "HALF": half,
            "VECTOR": 1,
            "GROUP_SIZE": group_size,
            "GROUP_TASKS": self._group_tasks,
            "HAS_ENCODER": code is not None,
            **(table.defines if table else {}),
        }
        files = (code.file, "layered/table.cl" if table else "layered/inputs.cl") if code else "layered/inputs.cl"
        build = partial(queue.kernel, files, defines=defines, group_size=group_size)
        self._encode = build("look_up" if table else "encode") if code else None
        if table and topology.encoder_learns:
            table.build_gradient(build)
        self._encoder_gradient = build("encoder_gradient") if self._tasks else None
        self._input_gradient = build("input_gradient") if job.by_inputs else None

    def encode(self, shared: Arguments, rows: int) -> list[Launch]:
        """The launch that leaves the features in scratch, if there is an encoder."""
        if not self._encode:
            return []
        item_rows = (
            1 if self.table else min(_MOST_ITEM_ROWS, ceil_div(self._members * rows * self._pieces, self._busy_values))
        )
        group_rows = item_rows * ceil_div(self._group_values, self._pieces)
        arguments = (*shared, *self._arguments, group_rows, *([] if self.table else [item_rows]))
        return [self._encode.launch(ceil_div(rows, group_rows), self._members, *arguments)]

    def encoder_gradient(self, shared: Arguments, rows: int, parts: int) -> list[Launch]:
        """The launches that fill in the encoder's share of each partial gradient, or add to its table's sums."""
        if self.table:
            return self.table.gradient_launches((*shared, *self._arguments), rows)
        if not self._encoder_gradient:
            return []
        groups = parts * ceil_div(self._tasks, self._group_tasks)
        return [self._encoder_gradient.launch(groups, self._members, *shared, *self._arguments, self._tasks, parts)]

    def input_gradient(self, shared: Arguments, rows: int, result: Buffer) -> Launch:
        """The launch that leaves members by rows by inputs in `result`."""
        assert self._input_gradient
        group_rows = ceil_div(self._group_values, self._inputs)
        arguments = (*shared, *self._arguments, group_rows, result)
        return self._input_gradient.launch(ceil_div(rows, group_rows), self._members, *arguments)
