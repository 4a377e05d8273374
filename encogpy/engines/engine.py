"""What every engine offers: passes over rows, for one or more networks of one shape."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from encogpy.engines.data.examples import Examples
from encogpy.nn.features import Feature
from encogpy.nn.losses.loss import Loss
from encogpy.nn.topology import Topology
from encogpy.runtime.devices import NUMPY, Device, limits_of
from encogpy.runtime.driver import NVIDIA
from encogpy.runtime.profile import Recorder
from encogpy.runtime.reals import real_type
from encogpy.support.arrays import Flags, Floats, Integers, all_finite, require_finite, row_blocks
from encogpy.support.ranks import ALONE, Ranks

Rows = TypeVar("Rows")

# The range in which the largest input must lie for a job to run in half precision.
HALF_INPUTS = (2.0**-7, 2.0**12)
# Compiling an engine's kernels takes PoCL four to ten seconds, NVIDIA's driver two to four, and other GPUs' longer. A
# job bears only a part of that, since later jobs of its shape find them in the driver's cache.
_CPU_BUILD_CYCLES = 1e10
_NVIDIA_BUILD_CYCLES = 2e9
_GPU_BUILD_CYCLES = 4e9


@dataclass(frozen=True)
class Job:
    """What an engine is built for. `rows` is how many a pass will usually cover; any number works."""

    topology: Topology
    loss: Loss
    precision: str
    rows: int
    # Only half precision needs this, and only there is it measured.
    largest_input: float = 0.0
    recorder: Recorder | None = None
    members: int = 1
    ranks: Ranks = ALONE
    # Whether the passes are the mini-batches of an epoch.
    is_batched: bool = False
    # For all members or for each, in the passes that are given a step.
    dropout: float | tuple[float, ...] = 0.0
    seed: int = 0
    # The bytes that must never be passed, and those that the rows and the scratch are planned to take together.
    memory_limit: int | None = None
    memory_budget: int = 1 << 62
    # The most items in a group that the kernels around the pass have turned out to allow.
    largest_group: int = 1 << 30
    # See tuned.py. With None, the one that was found for such a job is taken.
    setting: str | None = ""
    # About how many passes there will be. With None, so many that the time to compile does not count.
    expected_steps: int | None = None
    # False if the host drives each step: for some methods, for ranks, and for rows that turn out to be streamed.
    may_be_persistent: bool = True
    # Whether `Engine.both_gradients` will be called.
    by_inputs: bool = False

    @property
    def takes_half(self) -> bool:
        """Whether halves are asked for and suit the inputs. Values far from 1 would overflow one, or lose digits."""
        low, high = HALF_INPUTS
        # An encoder reads the inputs in float32, and its features are near 1.
        suits = self.topology.encoder is not None or self.largest_input == 0 or low <= self.largest_input <= high
        return self.precision == "half" and suits

    @property
    def workspace(self) -> int:
        """The bytes for any one kind of scratch."""
        return self.memory_budget // 8

    @property
    def drops(self) -> bool:
        """Whether any member has dropout."""
        return any(self.dropout) if isinstance(self.dropout, tuple) else bool(self.dropout)

    @property
    def y_columns(self) -> int:
        """What a row of y needs room for: its targets, or in a prediction its outputs."""
        outputs = self.topology.sizes[-1]
        return max(outputs, self.loss.target_width(outputs))

    @property
    def features(self) -> list[Feature]:
        """What an engine must support to run this job."""
        asked = [Feature.DROPOUT] * self.drops + [Feature.INPUT_GRADIENT] * self.by_inputs
        return [*self.topology.features, *asked, *self.loss.features(self.topology.sizes[-1])]

    @classmethod
    def over(cls, x: Floats, topology: Topology, loss: Loss, precision: str, rows: int) -> Self:
        """Return the job of passes over `rows` rows of x at a time."""
        blocks = (x[block] for block in row_blocks(0, len(x), x[:1].size)) if precision == "half" else ()
        largest = max((max(float(block.max()), -float(block.min())) for block in blocks), default=0.0)
        return cls(topology, loss, precision, max(1, rows), largest)


@dataclass(frozen=True)
class Selection:
    """What a pass covers: this rank's positions from `start` to `stop`, which `order` may map to rows.

    Only the `wanted` members' results mean anything. With each member's count of `steps`, dropout is on.
    """

    start: int
    stop: int
    wanted: Flags | None = None
    order: Integers | None = None
    steps: Integers | None = None


@dataclass(frozen=True)
class Variant:
    """One way to run a job. `cycles` estimates a step, in cycles of the device's clock: see costs.py."""

    make: Callable[[], "Engine[Any]"]
    cycles: float
    # Whether its kernels serve many jobs, so that this one does not pay for compiling them.
    is_shared: bool = False


class Declined(Exception):
    """An engine cannot run a job. The message completes the sentence "The engine ..."."""


class Engine(ABC, Generic[Rows]):
    """Runs passes with a set of weights for each member.

    All that goes in and out is float64 in weight order, with a row for each member.
    """

    name: ClassVar[str]
    supports: ClassVar[frozenset[Feature]] = frozenset()
    device: Device
    precision: str
    # If "auto" chose kernels that serve all shapes, the steps in which compiling for this one would pay, or infinity.
    payback_steps: float | None = None

    @classmethod
    def serves(cls, device: Device) -> bool:
        """Whether the engine is made for a device, so that "auto" may choose it there."""
        return device != NUMPY

    @classmethod
    def precision_for(cls, device: Device, job: Job) -> str:
        """Return the precision in which it would compute a job, which is never less than the job's."""
        return real_type(job.precision).name

    @classmethod
    def build_cycles(cls, device: Device) -> float:
        """Return the one-time cost of compiling kernels for a new job."""
        if not device.is_gpu_like:
            # The compiler keeps one core busy and a step all of them, so this compares the processor's time.
            return _CPU_BUILD_CYCLES / limits_of(device).compute_units
        return _NVIDIA_BUILD_CYCLES if device.platform == NVIDIA else _GPU_BUILD_CYCLES

    @classmethod
    @abstractmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Variant]:
        """Yield the ways to run a job, best first. Raise Declined if there is none."""

    @classmethod
    def shared_variant(cls, device: Device, job: Job) -> Variant | None:
        """A slower way to run a job that `variants` accepts, on kernels that serve nearly all shapes."""
        return None

    @classmethod
    def tilings(cls, device: Device, job: Job) -> dict[str, Variant]:
        """Ways to run a job that `variants` accepts, for `encogpy tune` to try: by name, the likeliest first."""
        return {}

    def __init__(self, device: Device, job: Job) -> None:
        self.device = device
        self.job = job

    def explain_no_half(self) -> str:
        """Complete the sentence "The engine ...", for a job in half precision that it runs in another."""
        return f"on {self.device} has no half precision"

    def tried_out(self) -> Self:
        """Raise OpenCLError now if the device will not run the kernels."""
        return self

    @abstractmethod
    def load(self, examples: Examples, same_data: Rows | None = None) -> Rows:
        """Put rows where passes can read them. `same_data` are loaded rows that differ only in their weights."""

    def refill(self, rows: Rows, examples: Examples) -> Rows | None:
        """Load examples in the place of other rows. None means that the engine should be planned again for them."""
        return self.load(examples)

    @abstractmethod
    def set_weights(self, weights: Floats) -> None:
        """Take the weights that later passes use."""

    @abstractmethod
    def _sums(self, rows: Rows, chosen: Selection, with_gradient: bool) -> tuple[Floats, Floats | None]:
        """This rank's loss and gradient."""

    def summed_loss(self, rows: Rows, chosen: Selection) -> Floats:
        """Return each member's loss, summed over the chosen rows of all ranks."""
        return self.job.ranks.total(self._sums(rows, chosen, with_gradient=False)[0])

    def summed_gradient(self, rows: Rows, chosen: Selection) -> tuple[Floats, Floats]:
        """Return each member's loss and gradient, summed over the chosen rows of all ranks."""
        loss, gradient = self._sums(rows, chosen, with_gradient=True)
        assert gradient is not None
        gradient[:, self.job.topology.fixed] = 0
        if self.job.ranks.size == 1:
            return loss, gradient
        both = self.job.ranks.total(np.column_stack([loss, gradient]))
        return both[:, 0], both[:, 1:]

    def both_gradients(self, rows: Rows, chosen: Selection) -> tuple[Floats, Floats]:
        """Return the derivatives of the loss over this rank's chosen rows: by the weights, and by x.

        The second is members by positions by inputs. The job must be `by_inputs`, and there must be a row. A recurrent
        network's context counts as given.
        """
        assert self.job.by_inputs
        by_weights, by_inputs = self._both_gradients(rows, chosen)
        by_weights[:, self.job.topology.fixed] = 0
        return by_weights, by_inputs

    def _both_gradients(self, rows: Rows, chosen: Selection) -> tuple[Floats, Floats]:
        """For the engines that support it."""
        raise NotImplementedError

    def residuals(self, examples: Examples, weights: Floats) -> Floats:
        """Rows by residuals, for one network's weights. The job's loss must be one on derivatives."""
        raise NotImplementedError

    @abstractmethod
    def outputs(self, x: Floats, weights: Floats, with_spread: bool = False) -> tuple[Floats, Floats]:
        """The mean and the spread of several networks' outputs. The job has one member, whose weights are lost.

        x has the right shape, and its values are checked here.
        """

    def _require_finite(self, x: Floats, rows: slice) -> None:
        takes_missing_values = self.job.topology.takes_missing_values
        if not all_finite(values := x[rows]) and (not takes_missing_values or np.isinf(values).any()):
            require_finite(x, "x", allow_gaps=takes_missing_values)
