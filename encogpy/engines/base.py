"""What every engine offers: passes over rows, and an optimizer that steps with them."""

import enum
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, Self, TypeVar

from encogpy.model.arrays import Floats
from encogpy.model.examples import Examples
from encogpy.model.losses import Loss
from encogpy.model.run import Best, Position, Recipe, RunState
from encogpy.model.topology import Topology
from encogpy.runtime.devices import Device
from encogpy.runtime.profile import Recorder

Rows = TypeVar("Rows")

# The host waits for the device this often, which is how soon Ctrl-C and progress bars respond.
BURST_SECONDS = 0.05
# The most iterations in a burst, and so the length of the device's ring of losses.
HISTORY = 4096


class Stop(enum.IntEnum):
    """Why a run has stopped. The twin is in cl/progress.cl."""

    RUNNING = 0
    REACHED_TARGET = 1
    OUT_OF_PATIENCE = 2
    DIVERGED = 3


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

    @classmethod
    def over(cls, x: Floats, topology: Topology, loss: Loss, precision: str, rows: int) -> Self:
        measured = precision == "half" and x.size > 0
        return cls(topology, loss, precision, max(1, rows), max(float(x.max()), -float(x.min())) if measured else 0.0)


@dataclass(frozen=True)
class Watch(Generic[Rows]):
    """Rows whose loss is measured after each iteration, to keep the best weights and to stop in time."""

    rows: Rows
    terms: float
    patience: int | None
    with_penalty: bool


@dataclass(frozen=True)
class Burst:
    """The iterations that one call completed. Without history, only the last of the `losses` is known."""

    losses: Floats
    watched: Floats
    stop: Stop


@dataclass(frozen=True)
class Variant:
    """One way to run a job. `cycles` estimates a pass, where "auto" has to compare it with another engine's."""

    make: Callable[[], "Engine[Any]"]
    cycles: float = 0.0


class Declined(Exception):
    """An engine cannot run a job. The message completes the sentence "The engine ..."."""


class Engine(ABC, Generic[Rows]):
    """Runs passes with one set of weights. All that goes in and out is float64, in weight order."""

    name: ClassVar[str]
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
    def load(self, examples: Examples) -> Rows:
        """Put rows where passes can read them."""

    @abstractmethod
    def set_weights(self, weights: Floats) -> None: ...

    @abstractmethod
    def get_weights(self) -> Floats:
        """The array may be float32, and holds only until the next call."""

    @abstractmethod
    def summed_loss(self, rows: Rows, start: int, stop: int) -> float: ...

    @abstractmethod
    def summed_gradient(self, rows: Rows, start: int, stop: int) -> tuple[float, Floats]: ...

    @abstractmethod
    def outputs(self, x: Floats) -> Floats: ...


class Optimizer(ABC, Generic[Rows]):
    """Moves an engine's weights by a recipe. Call `restore` first."""

    def __init__(self, examples: Examples, recipe: Recipe) -> None:
        self._recipe = recipe
        self._row_count = examples.rows
        self._batch_rows = recipe.batch_rows(examples.rows)
        self._batches = recipe.batch_count(examples.rows)
        self._shuffles = recipe.shuffles(examples.rows)
        self._batch_scale = 1 / examples.terms_in_batch(recipe.batch_size or examples.rows)
        self._epoch_scale = 1 / examples.terms(0, examples.rows)
        self._target_loss = -math.inf
        self._watch: Watch[Rows] | None = None
        self._burst_steps = 1

    def aim(self, target_loss: float | None, watch: Watch[Rows] | None, best: Best | None = None) -> None:
        """Set what stops the run, and lift any earlier stop. The present weights compete with `best`."""
        self._target_loss = -math.inf if target_loss is None else target_loss
        self._watch = watch
        self._take_aim()
        if watch is None:
            return
        if best is not None:
            current = self.state()
            self.restore(replace(current, weights=best.weights, position=Position(iteration=best.iteration)))
            self._look(first=True)
            self.restore(current)
        self._look(first=best is None)

    def advance(self, iterations: int, *, with_history: bool) -> Burst:
        """Run towards `iterations` more for about BURST_SECONDS. The burst may end inside an epoch."""
        position = self.position()
        steps = min(self._burst_steps, min(iterations, HISTORY) * self._batches - position.batch)
        started = time.perf_counter()
        burst = self._run(position, steps, with_history)
        affordable = int(steps * BURST_SECONDS / max(time.perf_counter() - started, 1e-6))
        # The steps after a stop do nothing, so their time says nothing.
        if burst.stop == Stop.RUNNING and (steps == self._burst_steps or affordable < steps):
            self._burst_steps = max(1, min(affordable, 16 * steps))
        return burst

    @abstractmethod
    def position(self) -> Position: ...

    @abstractmethod
    def state(self) -> RunState: ...

    @abstractmethod
    def restore(self, state: RunState) -> None:
        """Go on from this state, no longer stopped. The best weights are kept."""

    @abstractmethod
    def carry_on(self) -> None:
        """Lift a stop."""

    @abstractmethod
    def previous_weights(self) -> Floats:
        """The weights before the last update."""

    @abstractmethod
    def best(self) -> Best: ...

    @abstractmethod
    def _take_aim(self) -> None: ...

    @abstractmethod
    def _look(self, first: bool) -> None:
        """Measure the watched rows. The first look forgets the best so far."""

    @abstractmethod
    def _run(self, position: Position, steps: int, with_history: bool) -> Burst: ...
