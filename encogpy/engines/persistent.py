"""Kernels that take both the pass and the update, so that many steps share a launch."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import TypeAlias

from encogpy.runtime.devices import Limits
from encogpy.runtime.queue import Argument, Kernel, Launch

Arguments: TypeAlias = tuple[Argument, ...]

# A GPU's group gives a barrier up after asking this often, which takes a good part of a second.
SPINS = 1 << 20
# cl/update/persistent_cpu.cl has the same value.
_LINE = 32


class Phase(enum.IntEnum):
    """What a GPU's launch does of each step. cl/common/grid_barrier.cl has the same values."""

    ROWS = 1
    WEIGHTS = 2
    BOTH = 3


def groups_can_wait(limits: Limits) -> bool:
    """Whether a GPU's groups can wait for each other within a launch."""
    return limits.nvidia_capability >= 70


@dataclass(frozen=True)
class PersistentKernel(ABC):
    """Each of a member's `groups` leaves a share of its penalty. `vector` counts the weights in one of its vectors."""

    kernel: Kernel
    groups: int
    members: int
    vector: int

    @property
    def can_save(self) -> bool:
        """Whether it takes SAVING_ARGUMENTS of cl/update/update.cl."""
        return True

    @property
    def meeting_size(self) -> int:
        """The whole numbers, zero at first, by which a member's groups keep in step."""
        return 1

    @abstractmethod
    def steps(self, update_arguments: Arguments, count: int, saving: Arguments) -> Iterable[Launch]:
        """Return the launches of so many steps."""

    def penalty(self, update_arguments: Arguments, saving: Arguments) -> Launch | None:
        """The launch that takes the place of `compute_penalty`, if it adds the weights up in another order."""
        return None

    def without_barriers(self) -> "PersistentKernel":
        """What takes the same steps to the same bits, if its groups waited for each other in vain."""
        return self


@dataclass(frozen=True)
class CpuTeam(PersistentKernel):
    """The host's side of cl/update/persistent_cpu.cl."""

    arguments: Arguments
    most_steps: int
    spins: int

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


@dataclass(frozen=True)
class GpuPhases(PersistentKernel):
    """The host's side of cl/update/persistent_gpu.cl and cl/minibatch/minibatch_gpu.cl."""

    # The same kernel again. Where each phase is a launch, both then find their arguments still set.
    weights_kernel: Kernel
    arguments: dict[Phase, Arguments]
    # Without them, each phase is a launch.
    has_barriers: bool
    takes_saving: bool

    @property
    def can_save(self) -> bool:
        return self.takes_saving

    def _launch(self, phase: Phase, update_arguments: Arguments, steps: int, saving: Arguments) -> Launch:
        arguments = (*self.arguments[phase], *update_arguments, steps, *(saving if self.takes_saving else ()))
        kernel = self.weights_kernel if phase == Phase.WEIGHTS else self.kernel
        return kernel.launch(self.groups, self.members, *arguments)

    def steps(self, update_arguments: Arguments, count: int, saving: Arguments) -> Iterable[Launch]:
        # A step that takes its own snapshot must not be given up half way.
        if self.groups == 1 or (self.has_barriers and not saving[0]):
            return [self._launch(Phase.BOTH, update_arguments, count, saving)]
        step = [self._launch(phase, update_arguments, 1, saving) for phase in (Phase.ROWS, Phase.WEIGHTS)]
        return chain.from_iterable(repeat(step, count))

    def penalty(self, update_arguments: Arguments, saving: Arguments) -> Launch:
        return self._launch(Phase.WEIGHTS, update_arguments, 0, saving)

    def without_barriers(self) -> PersistentKernel:
        return replace(self, has_barriers=False)
