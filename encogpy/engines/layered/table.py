"""An encoder's table on the device, and its gradient: the host's side of cl/layered/table.cl."""

import math
from collections.abc import Callable

import numpy as np

from encogpy.engines.engine import Job
from encogpy.engines.packing import narrowed
from encogpy.engines.persistent import Arguments
from encogpy.nn.encoders.encoder import Table
from encogpy.runtime.queue import Kernel, Launch, Queue
from encogpy.runtime.reals import real_type
from encogpy.support.arrays import Floats
from encogpy.support.rounding import ceil_div

# The groups for each compute unit that keep a GPU busy.
_GROUPS_PER_UNIT = 8
# A GPU sweeps a segment that has at most this many entries for each term of the rows. Listing one is a random access.
_SWEPT_FOR_A_TERM = 8
# The items that share one feature's terms.
_SIDES = 2
# A segment's counts in cl/common/table_sums.cl.
_COUNTS = 3


class DeviceTable:
    """It lies apart from the layers' weights, so that nothing which goes through all of those goes through it."""

    def __init__(self, queue: Queue, job: Job, layout: Table, group_size: int) -> None:
        self._queue, self._members, self._group_size = queue, job.members, group_size
        self.layout, self.entries, self.segments = layout, int(layout.starts[-1]), len(layout.starts) - 1
        self.size = self.entries * layout.width
        self.defines = {"TERMS": layout.terms, "ENTRY_WIDTH": layout.width, "SIDES": math.gcd(layout.terms, _SIDES)}
        self._lengths = np.diff(layout.starts)
        real, learned = real_type(job.precision), job.members * self.entries * job.topology.encoder_learns
        self.values = queue.allocate(job.members * self.size, real)
        self._cells = queue.allocate(learned * (layout.width + 1), real)
        self._counts = queue.allocate(_COUNTS * job.members * self.segments, np.int32)
        lists = queue.allocate(learned + job.members * self.segments, np.int32)
        starts = queue.upload(layout.starts.astype(np.int32))
        # TABLE_SUM_ARGUMENTS of cl/common/table_sums.cl.
        self.sum_arguments: Arguments = (self.segments, starts, self._cells, lists, self._counts)
        self._parts = min(group_size, 2 * queue.limits.compute_units)
        self._sizes = queue.allocate(job.members * self._parts, real)
        self._wholes = queue.allocate(learned * layout.width * (group_size > 1), np.int64)
        self._kernels: dict[str, Kernel] = {}

    def build_gradient(self, build: Callable[[str], Kernel]) -> None:
        names = ["measure", "scatter", "list_entries", "collect"] if self._group_size > 1 else ["scatter"]
        self._kernels = {name: build(name) for name in names}

    def _most_swept(self, rows: int) -> int:
        return min(_SWEPT_FOR_A_TERM * rows * self.layout.terms, self.entries)

    def _groups_for(self, items: int) -> int:
        busy = ceil_div(_GROUPS_PER_UNIT * self._queue.limits.compute_units, self._members)
        return min(busy, ceil_div(items, self._group_size))

    def groups_for_visits(self, rows: int) -> int:
        """How many groups go through the entries that this many rows have reached."""
        if self._group_size == 1:
            return self.segments
        return self._groups_for(int(self._lengths.clip(max=self._most_swept(rows)).sum()))

    def gradient_launches(self, input_arguments: Arguments, rows: int) -> list[Launch]:
        """Those that add these rows to the sums."""
        arguments, groups = (*input_arguments, *self.sum_arguments), {"scatter": self.segments}
        if self._group_size > 1:
            arguments = (*arguments, self._parts, self._sizes, self._wholes, self._most_swept(rows))
            has_lists = int(self._lengths.max()) > self._most_swept(rows)
            groups = {
                "measure": self._parts,
                "scatter": self._groups_for(rows * self.segments * self.layout.width * self.defines["SIDES"]),
                "list_entries": has_lists * self.segments * ceil_div(rows, self._group_size),
                "collect": self.groups_for_visits(rows),
            }
        return [
            kernel.launch(groups[name], self._members, *arguments)
            for name, kernel in self._kernels.items()
            if groups[name]
        ]

    def write(self, weights: Floats, first_member: int = 0) -> None:
        """Take the tables from the ends of some members' weights."""
        self._queue.write(self.values, narrowed(weights[:, -self.size :], self.values.dtype), first_member * self.size)

    def read_gradient(self) -> Floats:
        """The sums of the passes since they were last cleared, as members by values."""
        if not self._cells.count:
            return np.zeros((self._members, self.size))
        return self._queue.read(self._cells).reshape(self._members, self.entries, -1)[..., :-1].reshape(-1, self.size)

    def clear_gradient(self) -> None:
        for buffer in (self._cells, self._counts, self._wholes):
            self._queue.clear(buffer)
