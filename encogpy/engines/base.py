"""What every engine offers: passes over rows, for one or more networks of one shape."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

from encogpy.model.arrays import Flags, Floats
from encogpy.model.examples import Examples
from encogpy.model.losses import Loss
from encogpy.model.topology import Topology
from encogpy.runtime.devices import Device
from encogpy.runtime.profile import Recorder

Rows = TypeVar("Rows")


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

    @classmethod
    def over(cls, x: Floats, topology: Topology, loss: Loss, precision: str, rows: int) -> Self:
        measured = precision == "half" and x.size > 0
        return cls(topology, loss, precision, max(1, rows), max(float(x.max()), -float(x.min())) if measured else 0.0)


@dataclass(frozen=True)
class Variant:
    """One way to run a job. `cycles` estimates a pass, where "auto" has to compare it with another engine's."""

    make: Callable[[], "Engine[Any]"]
    cycles: float = 0.0


class Declined(Exception):
    """An engine cannot run a job. The message completes the sentence "The engine ..."."""


class Engine(ABC, Generic[Rows]):
    """Runs passes with a set of weights for each member.

    All that goes in and out is float64 in weight order, with a row for each member. Where only some
    members are `wanted`, the results of the others mean nothing.
    """

    name: ClassVar[str]
    # Whether it runs more than plain stacks of dense layers: see Topology.oddity.
    runs_any_wiring: ClassVar[bool] = False
    device: Device
    precision: str

    @classmethod
    @abstractmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Variant]:
        """Yield the ways to run a job, best first. Raise Declined if there is none."""

    def __init__(self, device: Device, job: Job) -> None:
        self.device = device
        self.job = job

    def tried_out(self) -> Self:
        """Raise OpenCLError now if the device will not run the kernels."""
        return self

    @abstractmethod
    def load(self, examples: Examples, same_data: Rows | None = None) -> Rows:
        """Put rows where passes can read them. `same_data` are loaded rows that differ only in their weights."""

    @abstractmethod
    def set_weights(self, weights: Floats) -> None: ...

    @abstractmethod
    def summed_loss(self, rows: Rows, start: int, stop: int, wanted: Flags | None = None) -> Floats: ...

    @abstractmethod
    def summed_gradient(
        self, rows: Rows, start: int, stop: int, wanted: Flags | None = None
    ) -> tuple[Floats, Floats]: ...

    @abstractmethod
    def outputs(self, x: Floats) -> Floats:
        """The outputs, as rows by outputs. The job must have one member."""
