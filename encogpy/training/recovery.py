"""An optimizer that can be built again: with less memory after a failure, or on faster kernels once they pay."""

import math
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from encogpy.engines.data.examples import Examples
from encogpy.engines.data.stream import Stream
from encogpy.engines.engine import Engine, Job
from encogpy.engines.memory_budget import with_smaller_budget
from encogpy.engines.opencl import OpenCLEngine
from encogpy.engines.select import run_on, warn_of_shortage
from encogpy.engines.tuned import setting_name
from encogpy.errors import OpenCLError, OutOfOpenCLResources
from encogpy.methods.catalog import LevenbergMarquardt
from encogpy.methods.rules import Rule
from encogpy.methods.state import Best, Counters, Stopping, TrainingConfig, TrainState, clock_of, fresh_counters
from encogpy.nn.topology import Topology
from encogpy.optim.optimizer import Burst, HostWeights, Optimizer
from encogpy.optim.select import optimizer_for
from encogpy.runtime.devices import Device
from encogpy.runtime.placing import without_frames
from encogpy.support.arrays import Flags, Floats

Result = TypeVar("Result")
Snapshot: TypeAlias = tuple[TrainState, Best | None]

# New rows keep the engine until a step has this many times those that it was planned for, and may leave it half idle.
_MOST_GROWTH = 16


def job_on(examples: Examples, config: TrainingConfig, job: Job) -> Job:
    """The job, with all that follows from its rows."""
    rows = config.batch_rows(examples.all_rows) * examples.most_rows // examples.all_rows
    measured = Job.over(examples.data.x, job.topology, job.loss, job.precision, rows)
    largest = max(job.ranks.gathered(measured.largest_input))
    return replace(job, rows=measured.rows, largest_input=largest, is_batched=config.batch_count(examples.all_rows) > 1)


class Recovery:
    """Holds an optimizer. While there is none, the run is `_stranded` on the host, and can still be read and saved."""

    def __init__(self, examples: Examples, config: TrainingConfig, job: Job, device: str | Device, engine: str) -> None:
        self._examples = examples
        self.config = config
        self._choice = engine
        self._batches = config.batch_count(examples.all_rows)
        # Ranks would have to agree on when to switch, and their jobs are long.
        self._may_switch = engine == "auto" and job.ranks.size == 1
        if self._may_switch and job.expected_steps is None:
            job = replace(job, expected_steps=self._batches)
        self._job = job
        self._criteria: tuple[Stopping | None, Examples | None] = None, None
        self._stranded: Snapshot | None = None
        self._lost: OpenCLError | None = None
        self._optimizer: Optimizer[Any] | None = self._place_optimizer(device, job)

    def _place_optimizer(self, device: str | Device, job: Job) -> Optimizer[Any]:
        """Build an optimizer on the first engine that works, and note what it runs on."""
        examples, config = self._examples, self.config
        if isinstance(config.first_method, LevenbergMarquardt):
            _ = examples.present_rows  # Ranks sum it together, and may need different numbers of tries below.

        def build_optimizer(engine: Engine[Any]) -> Optimizer[Any]:
            return optimizer_for(engine, examples, engine.load(examples), config)

        placed = run_on(device, self._choice, job, build_optimizer)
        # The same sums give the same weights only if all ranks round alike. The host's float64 does.
        if len(set(job.ranks.gathered(_arithmetic_of(placed.engine)))) > 1:
            placed = optimizer_for(placed.engine, examples, placed.rows, config, on_host=True)
        self.device = placed.engine.device
        self.engine_name = placed.engine.name
        self.precision = placed.engine.precision
        self.setting = placed.engine.job.setting or ""
        self._job = replace(self._job, setting=self.setting)
        self._payback_steps = payback = placed.engine.payback_steps if self._may_switch else None
        # A run that has chosen those kernels is resumed on them, however long it then says that it will be.
        has_chosen = self._may_switch and payback is None and job.expected_steps != self._batches
        self.stored_setting = self.setting or (setting_name(self.device, self.engine_name) if has_chosen else "")
        self.streams = isinstance(placed.rows, Stream)
        return placed

    @property
    def optimizer(self) -> Optimizer[Any]:
        return self._ensure_optimizer(self._job)

    def _ensure_optimizer(self, job: Job) -> Optimizer[Any]:
        """Return the optimizer. If the run is stranded, build one for this job and give it the state."""
        if self._lost:
            message = f"The trainer lost its state on {self.device}. Make a new one, or resume a checkpoint."
            raise type(self._lost)(f"{message} {self._lost}", self._lost.code)
        if self._optimizer is None:
            assert self._stranded is not None
            placed = self._place_optimizer(self.device, job)
            placed.restore(self._stranded[0])
            placed.set_stopping(*self._criteria, self._stranded[1])
            self._optimizer, self._stranded = placed, None
        return self._optimizer

    def retry(
        self,
        work: Callable[[Optimizer[Any]], Result],
        rescue: Callable[[], Snapshot] | None = None,
        *,
        writes: bool = False,
    ) -> Result:
        """Do `work` on the optimizer, and again with less memory for as long as the device runs short.

        `rescue` returns the state from before the work, if the work cannot simply be done again. If work that `writes`
        fails with no way back, the state is lost.
        """
        job: Job | None = self._job
        while True:
            try:
                return work(self._ensure_optimizer(job or self._job))
            except OpenCLError as error:
                # One rank cannot go back while the others go on.
                is_short = isinstance(error, OutOfOpenCLResources) and self._job.ranks.size == 1
                if self._lost or not (is_short or (self._optimizer and rescue and self._job.ranks.size == 1)):
                    self._lost = self._lost or (error if self._optimizer and writes else None)
                    raise
                failure = without_frames(error)
            job = self._leave_device(failure, rescue or self._take_snapshot, job)
            if job is None or not is_short:
                raise failure
            warn_of_shortage(failure)

    def _leave_device(self, failure: OpenCLError, rescue: Callable[[], Snapshot], job: Job | None) -> Job | None:
        """Move the state to the host, and return the job to try next, or None if there is none."""
        if self._optimizer is None:
            return job and with_smaller_budget(job, None)
        try:
            self._stranded = rescue()
        except OpenCLError:
            self._lost = failure
            return None
        engine, self._optimizer = self._optimizer.engine, None
        return with_smaller_budget(engine.job, engine)

    def reload(self) -> None:
        """Leave the device, so that the next work builds the optimizer on the examples as they then are."""
        if not self._stranded:
            self._stranded, self._optimizer = self.retry(lambda _: self._take_snapshot()), None
        self._job = job_on(self._examples, self.config, self._job)

    def take_rows(self, examples: Examples) -> None:
        """Go on with other examples, or with the same after a change. If they are refused, the old ones stay."""
        old, self._examples = self._examples, examples
        try:
            if not (self._suits_engine(examples) and self.retry(lambda optimizer: optimizer.take_rows(examples))):
                self.reload()
                self._count_batches()
                self._ensure_optimizer(self._job)
            self._count_batches()
        except BaseException:
            self._examples = old
            self._count_batches()
            with suppress(OpenCLError):
                self.reload()  # The device may have some of each.
            raise

    def _suits_engine(self, examples: Examples) -> bool:
        """Whether new rows can simply take the place of the old."""
        if not self._optimizer or self.monitors or self._job.ranks.size > 1:
            return False
        planned = self._optimizer.engine.job
        if planned.precision == "half" and job_on(examples, self.config, planned).takes_half != planned.takes_half:
            return False
        is_near = self.config.batch_rows(examples.rows) <= _MOST_GROWTH * planned.rows
        return is_near and isinstance(self.config.first_method, Rule)

    def _count_batches(self) -> None:
        batches = self.config.batch_count(self._examples.all_rows)
        if batches != self._batches and self._may_switch and self._job.expected_steps == self._batches:
            self._job = replace(self._job, expected_steps=batches)
        self._batches = batches

    @property
    def _switch_at(self) -> int | None:
        """The iteration before which the run moves on to kernels that are compiled for its shape."""
        steps = self._payback_steps
        return math.ceil(steps / self._batches) if steps and steps < math.inf else None

    @property
    def is_switch_due(self) -> bool:
        """Whether the steps so far have lost as much time as compiling for the shape takes.

        That is counted and not timed, so every run of a job, resumed or not, switches at the same iteration.
        """
        return (due := self._switch_at) is not None and self._clock()[0] >= due

    @property
    def is_within_epoch(self) -> bool:
        """Whether an interruption has left an epoch unfinished."""
        return self._batches > 1 and self._clock()[1] > 0

    def _clock(self) -> tuple[int, int]:
        return clock_of(self._stranded[0].counters) if self._stranded else self.retry(Optimizer.clock)

    def switch(self) -> None:
        """Go on with the engine that is fastest in the long run. All weights must be finite."""
        self.reload()
        self._job, self._payback_steps = replace(self._job, expected_steps=None), None
        self._ensure_optimizer(self._job)

    def _take_snapshot(self) -> Snapshot:
        return self.optimizer.state(), self.optimizer.best() if self.monitors else None

    @property
    def monitors(self) -> bool:
        """Whether the present fit keeps track of its best weights."""
        stopping, validation = self._criteria
        return bool(validation or (stopping and stopping.patience))

    def close(self) -> None:
        """Keep nothing but the counters."""
        counters = fresh_counters(np.zeros(1, np.int64))
        with suppress(OpenCLError):
            counters = self.counters()
        self._stranded = TrainState(np.empty(0), {}, counters), None
        self._optimizer = None
        self._criteria = None, None
        del self._examples

    @property
    def topology(self) -> Topology:
        """The network as training sees it."""
        return self._job.topology

    def counters(self) -> Counters:
        return self._stranded[0].counters if self._stranded else self.retry(lambda optimizer: optimizer.counters())

    def steps_taken(self) -> list[int]:
        return self.counters()["steps"].tolist() if self._stranded else self.retry(Optimizer.steps_taken)

    def weights(self) -> HostWeights:
        if self._stranded:
            return HostWeights.of(self._stranded[0].weights)
        return self.retry(lambda optimizer: optimizer.weights())

    def state(self) -> TrainState:
        return self._stranded[0] if self._stranded else self.retry(lambda optimizer: optimizer.state())

    def best(self) -> Best:
        return (self._stranded and self._stranded[1]) or self.retry(lambda optimizer: optimizer.best())

    def restore(self, state: TrainState, chosen: Flags | None = None) -> None:
        whole = None if chosen is not None or self._criteria[0] else lambda: (state, None)
        self.retry(lambda optimizer: optimizer.restore(state, chosen), whole, writes=True)

    def reconfigure(self, config: TrainingConfig) -> None:
        self.config = config
        self.retry(lambda optimizer: optimizer.reconfigure(config))

    def advance(self, iterations: int, *, with_history: bool) -> Burst:
        if self._switch_at is not None:
            iterations = max(1, min(iterations, self._switch_at - self._clock()[0]))
        return self.retry(
            lambda optimizer: optimizer.advance(iterations, with_history=with_history),
            self._before_burst,
            writes=True,
        )

    def take_lone_step(self) -> Floats | None:
        """See `Optimizer.take_lone_step`."""
        if self._batches > 1 or self.is_switch_due:
            return None
        return self.retry(lambda optimizer: optimizer.take_lone_step(), self._before_burst, writes=True)

    def _before_burst(self) -> Snapshot:
        return self.optimizer.before_burst() or self._take_snapshot()

    def start_fit(self, stopping: Stopping, validation: Examples | None, best: Best | None) -> None:
        state = self.state()
        self._criteria = stopping, validation
        self.retry(
            lambda optimizer: optimizer.set_stopping(stopping, validation, best), lambda: (state, best), writes=True
        )

    def end_fit(self) -> None:
        self._criteria = None, None
        if self._stranded:
            self._stranded = self._stranded[0], None
        else:
            self.retry(lambda optimizer: optimizer.set_stopping(None, None, None))


def _arithmetic_of(engine: Engine[Any]) -> object:
    """A value that is equal on two ranks if their engines round alike."""
    if not isinstance(engine, OpenCLEngine) or engine.job.ranks.size == 1:
        return None
    limits = replace(engine.queue.limits, memory=0, largest_buffer=0, clock_mhz=0, cache=0)
    return engine.device.name, engine.device.driver, limits, engine.packing.size, zlib.crc32(engine.packing.places.data)
