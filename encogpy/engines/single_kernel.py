"""Engines whose pass is one kernel, in which each group loops over tiles of rows."""

from pathlib import PurePath

from encogpy.engines.opencl import ROWS_PER_GROUP, OpenCLEngine, Pass, Resident
from encogpy.engines.reduction import Sums
from encogpy.engines.structs import Mode
from encogpy.runtime.programs import Defines
from encogpy.runtime.queue import Argument, Launch
from encogpy.support.rounding import ceil_div


class SingleKernelEngine(OpenCLEngine):
    """The kernel has the name of its file."""

    _tile_rows: int
    _most_groups: int
    # How many groups take the job's pass if it is small enough to share a launch with its update, or else 0.
    _resident_groups = 0

    def _build(self, file: str, defines: Defines, group_size: int, local_memory: int | None = None) -> None:
        self._defines = {"DOUBLE": self.precision == "float64", "GROUP_SIZE": group_size, **defines}
        self._file, self._local_memory = file, local_memory
        self._kernel = self.queue.kernel(file, PurePath(file).stem, self._defines, group_size, local_memory)

    def _groups_for(self, rows: int) -> int:
        return min(self._most_groups, ceil_div(rows, self._tile_rows))

    def _own_arguments(self, groups: int, work: Pass) -> tuple[Argument, ...]:
        return ()

    @property
    def _most_rows(self) -> int:
        return self._most_groups * ROWS_PER_GROUP

    def _pass_in(self, groups: int, work: Pass) -> tuple[tuple[Argument, ...], Sums]:
        sums = self.reduction.partial_sums(groups, groups if work.mode == Mode.GRADIENT else 0)
        return (*self._arguments(work, sums), *self._own_arguments(groups, work)), sums

    def _chunk(self, work: Pass) -> tuple[list[Launch], Sums]:
        groups = self._groups_for(work.count)
        arguments, sums = self._pass_in(groups, work)
        return [self._kernel.launch(groups, self.job.members, *arguments)], sums

    def resident(self, work: Pass, update_defines: Defines) -> Resident | None:
        reduction, groups = self.reduction, self._resident_groups
        same_shape = (self._defines["VECTOR"], self._kernel.group_size) == (reduction.vector, reduction.group_size)
        if not (same_shape and work.count <= min(self._chunk_rows, groups * ROWS_PER_GROUP)):
            return None
        files, defines = (
            (self._file, "update/resident.cl"),
            {**self._defines, **update_defines, "RESIDENT": groups},
        )
        kernel = self.queue.kernel(files, "resident", defines, self._kernel.group_size, self._local_memory)
        return Resident(kernel, groups, self.job.members, self._pass_in(groups, work)[0], reduction.vector)
