"""Engines whose pass is one kernel, in which each group loops over tiles of rows."""

from collections.abc import Iterable
from dataclasses import dataclass

from encogpy.engines.opencl import ROWS_PER_GROUP, Arguments, OpenCLEngine, Pass, PersistentKernel
from encogpy.engines.reduction import Sums
from encogpy.engines.structs import Mode
from encogpy.runtime.driver import POCL
from encogpy.runtime.programs import Defines
from encogpy.runtime.queue import Argument, Kernel, Launch
from encogpy.support.rounding import ceil_div

_LINE = 32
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
        reduction, groups = self.reduction, self._persistent_groups
        same_shape = (self._defines["VECTOR"], self._kernel.group_size) == (reduction.vector, reduction.group_size)
        if not (same_shape and work.count <= min(self._chunk_rows, groups * ROWS_PER_GROUP)):
            return None
        given = groups, self.job.members, self._pass_in(groups, work)[0], reduction.vector

        def build(file: str, more: Defines) -> Kernel:
            defines = {**self._defines, **update_defines, **more}
            return self.queue.kernel(
                (self._file, file), "persistent", defines, reduction.group_size, self._local_memory
            )

        if self.device.kind != "cpu":
            return PersistentKernel(build("update/persistent_gpu.cl", {"PERSISTENT": groups}), *given)
        kernel = build("update/persistent_cpu.cl", {"PERSISTENT": 1, "HAS_TEAMS": self.device.platform == POCL})
        task = ceil_div(work.count * self.job.topology.operations_per_row, groups)
        return _Team(kernel, *given, max(1, _TEAM_OPERATIONS // task), _spins_after(task))

    def _can_team(self, groups: int) -> bool:
        """Whether a CPU's persistent kernel suits a member with this many groups, which needs a core for each."""
        has_cores = self.device.platform == POCL and groups * self.job.members <= self.queue.limits.compute_units
        return self.device.kind == "cpu" and (groups == 1 or has_cores)


@dataclass(frozen=True)
class _Team(PersistentKernel):
    """The host's side of cl/update/persistent_cpu.cl."""

    most_steps: int
    spins: int

    @property
    def update_groups(self) -> int:
        return self.groups

    @property
    def meeting_size(self) -> int:
        return (2 + self.groups) * _LINE

    def steps(self, update_arguments: Arguments, count: int, saving: Arguments) -> Iterable[Launch]:
        def launch(steps: int) -> Launch:
            return self.kernel.launch(
                self.groups, self.members, *self.arguments, *update_arguments, steps, self.spins, *saving
            )

        whole, rest = divmod(count, self.most_steps) if self.groups > 1 else (0, count)
        return [launch(self.most_steps)] * whole + ([launch(rest)] if rest else [])
