"""An optimizer with its engine and rows, which starts again in smaller slices when the device runs out."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from encogpy.engines.data.examples import Examples
from encogpy.engines.data.stream import Stream
from encogpy.engines.engine import Engine, Job
from encogpy.engines.memory_budget import with_smaller_budget
from encogpy.engines.opencl import OpenCLEngine
from encogpy.engines.select import run_on, warn_of_shortage
from encogpy.errors import OpenCLError, OutOfOpenCLResources
from encogpy.model.methods import LevenbergMarquardt
from encogpy.model.train_state import Best, Counters, Stop, TrainingConfig, TrainState, fresh_counters
from encogpy.optim.optimizer import Burst, Goal, Optimizer, Watch
from encogpy.optim.select import optimizer_for
from encogpy.runtime.devices import Device
from encogpy.runtime.placing import without_frames
from encogpy.support.arrays import Flags, Floats

Result = TypeVar("Result")
Saved: TypeAlias = tuple[TrainState, Best | None]


@dataclass(frozen=True)
class Aim:
    """A goal, without the device's rows. With patience alone, the training rows are monitored."""

    target_loss: float
    validation: Examples | None
    patience: int | None

    @property
    def watches(self) -> bool:
        return bool(self.validation or self.patience)


@dataclass
class Parts:
    engine: Engine[Any]
    rows: Any
    optimizer: Optimizer[Any]
    validation: tuple[Examples, Any] | None = None


class Recovery:
    """It has Optimizer's methods. While it is `_stranded`, the run is on the host, waiting for a device."""

    def __init__(self, examples: Examples, config: TrainingConfig, job: Job, device: str | Device, engine: str) -> None:
        self._examples, self._config, self._choice, self._job = examples, config, engine, job
        self._aim: Aim | None = None
        self._stranded: Saved | None = None
        self._lost: OpenCLError | None = None
        if isinstance(config.method, LevenbergMarquardt):
            _ = examples.present_rows  # Ranks sum it together, and may need different numbers of tries below.
        self._parts: Parts | None = self._placed(device, job)
        # The same sums give the same weights only if all ranks round alike. The host's float64 does.
        if len(set(job.ranks.gathered(_arithmetic_of(self.parts.engine)))) > 1:
            self.parts.optimizer = optimizer_for(self.parts.engine, examples, self.parts.rows, config, on_host=True)

    def _placed(self, device: str | Device, job: Job) -> Parts:
        def build(engine: Engine[Any]) -> Parts:
            rows = engine.load(self._examples)
            return Parts(engine, rows, optimizer_for(engine, self._examples, rows, self._config))

        parts = run_on(device, self._choice, job, build)
        self.device, self.engine_name, self.precision = parts.engine.device, parts.engine.name, parts.engine.precision
        self.streams = isinstance(parts.rows, Stream)
        return parts

    @property
    def parts(self) -> Parts:
        if self._lost:
            message = f"The trainer lost its state on {self.device}. Make a new one, or resume a checkpoint."
            raise type(self._lost)(f"{message} {self._lost}", self._lost.code)
        if self._parts is None:
            self._return_to_device(self._job)
        assert self._parts is not None
        return self._parts

    def _return_to_device(self, job: Job) -> None:
        assert self._stranded is not None
        parts = self._placed(self.device, job)
        parts.optimizer.restore(self._stranded[0])
        self._take_aim(parts, self._stranded[1])
        self._parts, self._stranded = parts, None

    def retry(
        self, work: Callable[[Parts], Result], rescue: Callable[[], Saved] | None = None, writes: bool = False
    ) -> Result:
        """`rescue` returns the state from before the work, if the work cannot simply be done again."""
        job: Job | None = self._job
        while True:
            try:
                if self._parts is None and not self._lost and job:
                    self._return_to_device(job)
                return work(self.parts)
            except OpenCLError as error:
                # One rank cannot go back while the others go on.
                is_short = isinstance(error, OutOfOpenCLResources) and self._job.ranks.size == 1
                if self._lost or not (is_short or (self._parts and rescue and self._job.ranks.size == 1)):
                    self._lost = self._lost or (error if self._parts and writes else None)
                    raise
                failure = without_frames(error)
            job = self._leave_device(failure, rescue, job)
            if job is None or not is_short:
                raise failure
            warn_of_shortage(failure)

    def _leave_device(self, failure: OpenCLError, rescue: Callable[[], Saved] | None, job: Job | None) -> Job | None:
        """Return the job to try next."""
        if self._parts is None:
            return job and with_smaller_budget(job, None)
        try:
            self._stranded = rescue() if rescue else self._present()
        except OpenCLError:
            self._lost = failure
            return None
        engine, self._parts = self._parts.engine, None
        return with_smaller_budget(engine.job, engine)

    def _present(self) -> Saved:
        optimizer = self.parts.optimizer
        return optimizer.state(), optimizer.best() if self._aim and self._aim.watches else None

    def close(self) -> None:
        """Keep nothing but the counters."""
        counters = fresh_counters(np.zeros(1, np.int64))
        with suppress(OpenCLError):
            counters = self.counters()
        self._stranded, self._parts, self._aim = (TrainState(np.empty(0), {}, counters), None), None, None
        del self._examples

    def counters(self) -> Counters:
        return self._stranded[0].counters if self._stranded else self.retry(lambda p: p.optimizer.counters())

    def weights(self) -> Floats:
        return self._stranded[0].weights if self._stranded else self.retry(lambda p: p.optimizer.weights())

    def state(self) -> TrainState:
        return self._stranded[0] if self._stranded else self.retry(lambda p: p.optimizer.state())

    def best(self) -> Best:
        return (self._stranded and self._stranded[1]) or self.retry(lambda p: p.optimizer.best())

    def previous_weights(self) -> Floats:
        return self.retry(lambda p: p.optimizer.previous_weights())

    def l2(self) -> Floats:
        return self.parts.optimizer.l2()

    def penalty(self, weights: Floats) -> tuple[Floats, Floats]:
        return self.parts.optimizer.penalty(weights)

    def restore(self, state: TrainState, chosen: Flags | None = None) -> None:
        whole = None if chosen is not None or self._aim else lambda: (state, None)
        self.retry(lambda p: p.optimizer.restore(state, chosen), whole, writes=True)

    def carry_on(self, chosen: Flags) -> None:
        self.retry(lambda p: p.optimizer.carry_on(chosen))

    def stop(self, chosen: Flags, reason: Stop) -> None:
        self.retry(lambda p: p.optimizer.stop(chosen, reason))

    def advance(self, iterations: int, *, with_history: bool) -> Burst:
        return self.retry(
            lambda p: p.optimizer.advance(iterations, with_history=with_history),
            lambda: self.parts.optimizer.before_burst() or self._present(),
            writes=True,
        )

    def aim(self, aim: Aim | None, best: Best | None = None) -> None:
        state = self.state() if aim else None
        self._aim = aim
        if state:
            self.retry(lambda p: self._take_aim(p, best), lambda: (state, best), writes=True)
        elif self._stranded:
            self._stranded = self._stranded[0], None
        else:
            self.retry(lambda p: self._take_aim(p, None))

    def _take_aim(self, parts: Parts, best: Best | None) -> None:
        aim, watch = self._aim, None
        if aim and aim.watches:
            examples = aim.validation or self._examples
            watch = Watch(self._rows_of(parts, examples), examples, aim.patience, with_penalty=not aim.validation)
        parts.optimizer.aim(Goal(aim.target_loss, watch) if aim else None, best)

    def _rows_of(self, parts: Parts, examples: Examples) -> Any:
        if examples is self._examples:
            return parts.rows
        if parts.validation is None or parts.validation[0] is not examples:
            parts.validation = None
            same_data = parts.rows if examples.data is self._examples.data else None
            parts.validation = examples, parts.engine.load(examples, same_data)
        return parts.validation[1]

    def drop_validation(self) -> None:
        if self._parts:
            self._parts.validation = None

    def mean_loss(self, examples: Examples) -> Floats:
        """Of the training or the validation rows, without the penalty."""
        summed = self.retry(lambda p: p.engine.summed_loss(self._rows_of(p, examples), 0, examples.rows))
        return summed / examples.terms

    def summed_gradient(self, start: int, stop: int) -> tuple[Floats, Floats]:
        own = self._examples.own_range(start, stop)
        return self.retry(lambda p: p.engine.summed_gradient(p.rows, *own))


def _arithmetic_of(engine: Engine[Any]) -> object:
    if not isinstance(engine, OpenCLEngine) or engine.job.ranks.size == 1:
        return None
    limits = replace(engine.queue.limits, memory=0, largest_buffer=0, clock_mhz=0)
    return engine.device.name, engine.device.driver, limits, engine.packing.size, zlib.crc32(engine.packing.places.data)
