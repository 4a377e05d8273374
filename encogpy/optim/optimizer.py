"""What every optimizer offers: bursts of training steps, in which each member stops by itself."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic

import numpy as np

from encogpy.engines.data.examples import Examples
from encogpy.engines.engine import Engine, Rows, Selection
from encogpy.methods.state import (
    Best,
    Counters,
    Stop,
    Stopping,
    TrainingConfig,
    TrainState,
    clock_of,
    fresh_counters,
)
from encogpy.optim.batches import Batches
from encogpy.support.arrays import Flags, Floats, Integers, all_finite
from encogpy.support.rounding import power_of_two_within

# The host waits for the device this often, which is how soon Ctrl-C and progress bars respond.
BURST_SECONDS = 0.05
# The most iterations in a burst, and the most that all members may record in one.
_LONGEST_BURST = 4096
_MOST_RECORDS = 1 << 22


@dataclass(frozen=True)
class Burst:
    """The iterations of one call, as iterations by members. A member has `counts` of them, and then NaN.

    Without history, only the last of each member's `losses` is known.
    """

    losses: Floats
    monitored: Floats
    counts: Integers
    stop: Integers


class HostWeights:
    """Members by weights on the host, in any layout. They are put into weight order once somebody wants them."""

    def __init__(
        self, stored: Callable[[], Floats], unpack: Callable[[Floats], Floats] = np.asarray, known_finite: bool = False
    ) -> None:
        self._stored, self._unpack, self._known_finite = stored, unpack, known_finite

    @classmethod
    def of(cls, values: Floats) -> "HostWeights":
        return cls(lambda: values)

    @property
    def are_finite(self) -> bool:
        return self._known_finite or all_finite(self._stored())

    @cached_property
    def values(self) -> Floats:
        return self._unpack(self._stored())

    def with_values(self, places: Integers, values: Floats) -> "HostWeights":
        """The same weights, but for those at some places of the weight order."""

        def unpack(stored: Floats) -> Floats:
            weights = np.array(self._unpack(stored))
            weights[:, places] = values
            return weights

        return HostWeights(self._stored, unpack, self._known_finite)

    def of_member(self, index: int, count: int) -> Floats:
        """Its first so many."""
        member: Floats = self.values[index, :count]
        return member


class Optimizer(ABC, Generic[Rows]):
    """Moves the members' weights by a config. Call `restore` for all of them first."""

    def __init__(self, engine: Engine[Rows], examples: Examples, rows: Rows, config: TrainingConfig) -> None:
        self.engine, self.rows, self._examples = engine, rows, examples
        self._config, self._members = config, engine.job.members
        self._everyone = np.ones(self._members, np.bool_)
        self._penalised = engine.job.topology.penalised()
        self._ranks = engine.job.ranks
        self._count_rows()
        records = min(_MOST_RECORDS, power_of_two_within(engine.job.workspace // 16))
        self._history_length = max(2, min(_LONGEST_BURST, records // self._members))
        self._in_burst = False
        # The steps that fill a burst, while this many members are running.
        self._burst_steps, self._timed_members = 1, self._members
        # Without criteria, only divergence stops a member.
        self._stopping: Stopping | None = None
        # The rows whose loss is measured after each iteration, to keep the best weights and to stop in time.
        self.monitored: Examples | None = None
        # Other rows that the engine has.
        self._others: dict[Examples, Rows] = {}

    def _count_rows(self) -> None:
        examples = self._examples
        self._row_count = examples.rows
        self._schedule = Batches(self._config, examples)
        self._batches = self._schedule.count
        self._batch_scale = 1 / examples.terms_in_batch(self._config.batch_size or examples.all_rows)
        self._epoch_scale = 1 / examples.terms

    def take_rows(self, examples: Examples) -> bool:
        """Go on with other training rows on the same engine, or return False. It serves one process under a rule."""
        if (rows := self.engine.refill(self.rows, examples)) is None:
            return False
        self._examples = examples
        if rows is not self.rows:
            self._burst_steps = max(
                1, self._burst_steps * self._schedule.rows // self._config.batch_rows(examples.rows)
            )
            self.rows = rows
            self._count_rows()
            self._plan_for_rows()
        return True

    def _plan_for_rows(self) -> None:
        """Follow a change in the number of rows, or in where they lie."""

    def rows_of(self, examples: Examples) -> Rows:
        """The training rows or others, as the engine has them. Those stay there until they are dropped."""
        if examples is self._examples:
            return self.rows
        if examples not in self._others:
            same_data = self.rows if examples.data is self._examples.data else None
            self._others[examples] = self.engine.load(examples, same_data)
        return self._others[examples]

    def drop(self, examples: Examples | None) -> None:
        if examples:
            self._others.pop(examples, None)

    def reconfigure(self, config: TrainingConfig) -> None:
        """Take other settings of the same rule, from the next step on."""
        self._config = config

    def mean_loss(self, examples: Examples, wanted: Flags | None = None) -> Floats:
        """Without the penalty."""
        return self.engine.summed_loss(self.rows_of(examples), Selection(0, examples.rows, wanted)) / examples.terms

    def l2(self) -> Floats:
        """The L2 penalty that is in force for each member."""
        return np.full(self._members, self._config.l2, np.float64)

    @np.errstate(all="ignore")
    def penalty(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return the penalty on these weights, which is NaN if one is not finite, and its gradient."""
        l1, l2 = np.asarray(self._config.l1)[..., None], self.l2()[:, None]
        if not (l1.any() or l2.any()):
            return np.where(np.isfinite(weights).all(axis=1), 0.0, np.nan), np.zeros((self._members, 1))
        penalised = weights * self._penalised
        return np.sum(l1 * np.abs(penalised) + 0.5 * l2 * penalised * penalised, axis=1), l1 * np.sign(
            penalised
        ) + l2 * penalised

    def set_stopping(self, stopping: Stopping | None, validation: Examples | None, best: Best | None) -> None:
        """With patience alone, the training rows are monitored. The present weights then compete with `best`."""
        self._stopping = stopping
        self.monitored = validation or (self._examples if stopping and stopping.patience else None)
        self._take_stopping()
        if self.monitored is None:
            return
        self._burst_steps = 1  # Validation may take far longer than the steps that were timed.
        if best is not None:
            current = self.state()
            try:
                self.restore(replace(current, weights=best.weights, counters=fresh_counters(best.iteration)))
                self._validate(first=True)
            finally:
                self.restore(current)
            if best.least_loss is not None:
                self._set_least_loss(best.least_loss)
        if best is None or not clock_of(self.counters())[1]:  # An unbroken run validates only between epochs.
            self._validate(first=best is None)

    def _clocks(self) -> Counters:
        """The counters in any types, which may save converting them."""
        return self.counters()

    def clock(self) -> tuple[int, int]:
        """The iteration and the batch that come next."""
        return clock_of(self._clocks())

    def steps_taken(self) -> list[int]:
        steps: list[int] = self._clocks()["steps"].tolist()
        return steps

    def carry_on(self, chosen: Flags) -> None:
        """Lift these members' stops. They rejoin the others, whose order of rows they have to share."""
        if any((stop := self._clocks()["stop"]).tolist()) and stop[chosen].any():
            counters = self.counters().copy()
            counters["iteration"][chosen], counters["batch"][chosen] = clock_of(counters)
            counters["stop"][chosen] = Stop.RUNNING
            self._set_counters(counters)

    def stop(self, chosen: Flags, reason: Stop) -> None:
        counters = self.counters().copy()
        counters["stop"][chosen] = reason
        self._set_counters(counters)

    def advance(self, iterations: int, *, with_history: bool) -> Burst:
        """Run towards `iterations` more for about BURST_SECONDS. The burst may end inside an epoch."""
        self._in_burst = False
        iteration, batch = clock_of(clocks := self._clocks())
        # Stopped members cost nothing, so a step takes longer once they carry on or are restored.
        if (running := clocks["stop"].tolist().count(Stop.RUNNING)) > self._timed_members:
            self._burst_steps = max(1, self._burst_steps * self._timed_members // running)
            self._timed_members = running
        # A burst ends with the ring of losses, so that its records lie in one piece.
        ring_left = self._history_length - iteration % self._history_length
        steps = min(self._ranks.gathered(min(self._burst_steps, min(iterations, ring_left) * self._batches - batch)))
        started = time.perf_counter()
        self._take_snapshot(steps)
        self._in_burst = True
        burst = self._run(steps, with_history, is_last=steps == iterations * self._batches - batch)
        affordable = int(steps * BURST_SECONDS / max(time.perf_counter() - started, 1e-6))
        # The steps after a stop do nothing, so their time says nothing.
        running = burst.stop.tolist().count(Stop.RUNNING)
        if (steps == self._burst_steps or affordable < steps) and running:
            self._burst_steps, self._timed_members = max(1, min(affordable, 16 * steps)), running
        return burst

    def take_lone_step(self) -> Floats | None:
        """One member's burst of one step on all rows, and its loss. With None, only `advance` can take it."""
        return None

    def before_burst(self) -> tuple[TrainState, Best | None] | None:
        """After `advance` has failed, the state that it began with. None means that it had changed nothing."""
        return self._snapshot() if self._in_burst else None

    @abstractmethod
    def _set_least_loss(self, loss: Floats) -> None: ...

    @abstractmethod
    def _take_snapshot(self, steps: int) -> None: ...

    @abstractmethod
    def _snapshot(self) -> tuple[TrainState, Best | None]: ...

    @abstractmethod
    def counters(self) -> Counters: ...

    @abstractmethod
    def weights(self) -> HostWeights: ...

    @abstractmethod
    def state(self) -> TrainState: ...

    @abstractmethod
    def restore(self, state: TrainState, chosen: Flags | None = None) -> None:
        """Let the chosen members, or all, go on from this state. Their best weights are kept."""

    @abstractmethod
    def previous_weights(self) -> Floats:
        """The weights before each member's last update."""

    @abstractmethod
    def best(self) -> Best: ...

    @abstractmethod
    def _set_counters(self, counters: Counters) -> None: ...

    @abstractmethod
    def _take_stopping(self) -> None: ...

    @abstractmethod
    def _validate(self, first: bool) -> None:
        """Measure the monitored rows. The first time, forget the best so far."""

    @abstractmethod
    def _run(self, steps: int, with_history: bool, is_last: bool) -> Burst:
        """After the last burst of a call, the weights will be wanted."""
