"""Engines whose pass is one kernel, in which each group loops over tiles of rows."""

from functools import partial

from encogpy.engines.opencl import ROWS_PER_GROUP, OpenCLEngine, Pass
from encogpy.engines.persistent import SPINS, CpuTeam, GpuPhases, PersistentKernel, Phase
from encogpy.engines.reduction import Sums, slices_for
from encogpy.engines.structs import Mode
from encogpy.runtime.driver import POCL
from encogpy.runtime.programs import Defines
from encogpy.runtime.queue import Argument, Launch
from encogpy.support.rounding import ceil_div

# A group that has left its team comes back with the next launch, so each has about this much work in one.
_TEAM_OPERATIONS = 200_000_000


def _spins_after(operations: int) -> int:
    """How often a group looks for its team before it leaves: for about 0.2 ms, and twice the time of its own task.

    With less patience, a core that is merely slower would be left with all the work.
    """
    return (1 << 19) + min(operations, 4 * _TEAM_OPERATIONS) // 16


class SingleKernelEngine(OpenCLEngine):
    """The kernel has the name of its engine."""

    _tile_rows: int
    _most_groups: int
    # How many groups take the job's pass if it is small enough to share a launch with its update, or else 0.
    _persistent_groups = 0

    def _build(self, file: str, defines: Defines, group_size: int, local_memory: int | None = None) -> None:
        self._defines = {"DOUBLE": self.precision == "float64", "GROUP_SIZE": group_size, **defines}
        self._file, self._local_memory = file, local_memory
        self._kernel = self.queue.kernel(file, self.name, self._defines, group_size, local_memory)

    def _groups_for(self, rows: int) -> int:
        """How many groups share a member's pass over this many rows."""
        return min(self._most_groups, ceil_div(rows, self._tile_rows))

    def _extra_arguments(self, groups: int, work: Pass) -> tuple[Argument, ...]:
        """The kernel's arguments after those that all passes have."""
        return ()

    @property
    def _most_rows(self) -> int:
        return self._most_groups * ROWS_PER_GROUP

    def _pass_in(self, groups: int, work: Pass) -> tuple[tuple[Argument, ...], Sums]:
        """The arguments of a pass by this many groups, and where it leaves its sums."""
        sums = self.reduction.partial_sums(groups, groups if work.mode == Mode.GRADIENT else 0)
        return (*self._arguments(work, sums), *self._extra_arguments(groups, work)), sums

    def _chunk(self, work: Pass) -> tuple[list[Launch], Sums]:
        groups = self._groups_for(work.count)
        arguments, sums = self._pass_in(groups, work)
        return [self._kernel.launch(groups, self.job.members, *arguments)], sums

    def persistent(self, work: Pass, update_defines: Defines) -> PersistentKernel | None:
        groups, group_size, vector = self._persistent_groups, self._kernel.group_size, int(self._defines["VECTOR"])
        if work.count > min(self._chunk_rows, groups * ROWS_PER_GROUP):
            return None
        on_cpu, arguments = self.device.kind == "cpu", self._pass_in(groups, work)[0]
        files = self._file, "update/persistent_cpu.cl" if on_cpu else "update/persistent_gpu.cl"
        defines = {**self._defines, **update_defines, "PERSISTENT": True, "HAS_TEAMS": self.device.platform == POCL}
        build = partial(self.queue.kernel, files, "persistent", defines, group_size, self._local_memory)
        if on_cpu:
            task = ceil_div(work.count * self.job.topology.operations_per_row, groups)
            most_steps = max(1, _TEAM_OPERATIONS // task)
            return CpuTeam(build(), groups, self.job.members, vector, arguments, most_steps, _spins_after(task))
        slices = slices_for(self.packing.size, groups, groups, group_size)
        by_phase = {phase: (*arguments, slices, phase, SPINS) for phase in Phase}
        return GpuPhases(
            build(), groups, self.job.members, vector, build(), by_phase, has_barriers=True, takes_saving=True
        )
