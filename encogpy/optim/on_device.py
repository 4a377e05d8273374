"""Training steps on an OpenCL device: a pass and an update, queued many times without waiting."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple
from functools import cache, cached_property
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from encogpy.engines.data.examples import Examples
from encogpy.engines.data.rows import DeviceRows, Segment
from encogpy.engines.opencl import LoadedRows, OpenCLEngine, Pass
from encogpy.engines.structs import COUNTER_COPIES, STALLED, Mode, counters_type, settings_type
from encogpy.errors import OpenCLError
from encogpy.methods.rules import MAX_RULE_PARAMETERS, Method, RateRule, Rule
from encogpy.methods.state import (
    COUNTERS,
    Best,
    Counters,
    Stopping,
    TrainingConfig,
    TrainState,
    clock_of,
    picked,
)
from encogpy.optim.optimizer import Burst, HostWeights, Optimizer
from encogpy.optim.orders import Orders
from encogpy.runtime.mirror import Mirror
from encogpy.runtime.programs import Defines
from encogpy.runtime.queue import Argument, Buffer, Kernel, Launch
from encogpy.support.arrays import Flags, Floats, all_finite
from encogpy.support.rounding import ceil_div

_COUNTER_FIELDS = COUNTERS.names or ()
# Smaller weights come with the counters for nothing, and larger ones would pin too much of the host's memory.
_MIRRORED_BYTES = 1 << 16, 1 << 26


def _counters_in(stored: NDArray[Any]) -> Counters:
    counters: Counters = stored.view(_view_of_counters(stored.dtype)).astype(COUNTERS)
    return counters


@cache
def _view_of_counters(stored: np.dtype[Any]) -> np.dtype[Any]:
    return stored[list(_COUNTER_FIELDS)]


def _rule_settings(rule: Method) -> dict[str, Any]:
    assert isinstance(rule, Rule)
    parameters = rule.kernel_parameters()
    decay, schedule = (rule.weight_decay, rule.schedule) if isinstance(rule, RateRule) else (0, None)
    length, warmup, final = astuple(schedule) if schedule else (0, 0, 0)
    return {
        "rule": [*parameters, *[0.0] * (MAX_RULE_PARAMETERS - len(parameters))],
        "weight_decay": decay,
        "schedule_length": length,
        "warmup": warmup,
        "final_share": final,
    }


def _update_defines(rule: Rule, engine: OpenCLEngine) -> Defines:
    """What cl/update/step.cl expects."""
    defines: dict[str, int | str] = {"RULE": rule.family, "RULE_STATES": len(rule.initial_arrays())}
    if engine.job.topology.monotonicity:
        defines["KEEPS_SIGNS"] = True
    if isinstance(rule, RateRule) and rule.uses_block_rates and (rates := engine.packing.rates[1:]):
        defines["RATES(X)"] = " ".join(f"X({index}, R({rate.hex()}))" for index, rate in enumerate(rates, start=1))
    return defines


class DeviceOptimizer(Optimizer[LoadedRows]):
    """The host's side of cl/update/update.cl.

    With its rows on the device, a lone process repeats one planned step. A stream, or a sum over the ranks, needs
    the host to drive each step.
    """

    engine: OpenCLEngine

    def __init__(self, engine: OpenCLEngine, examples: Examples, rows: LoadedRows, config: TrainingConfig) -> None:
        super().__init__(engine, examples, rows, config)
        assert isinstance(config.first_method, Rule)
        self._queue, self._rule = engine.queue, config.first_method
        allocate, members = self._queue.allocate, self._members
        self._state_names = list(self._rule.initial_arrays())
        self._rule_state = allocate(len(self._state_names) * engine.weights.count, engine.real)
        self._previous = allocate(engine.weights.count, engine.real)
        self._history = allocate(self._history_length * members * 2, engine.real)
        self._counter_buffer = allocate(members * COUNTER_COPIES, counters_type(engine.real))
        self._settings = allocate(members, settings_type(engine.real))
        self._saved_arrays = allocate((len(self._state_names) + 2) * engine.weights.count, engine.real)
        self._serial = 0
        self._saved_serial = allocate(members, np.int32)
        self._step_saves = self._was_restored = False
        # What the host knows of the device, and the same counters in the host's type.
        self._last_read: NDArray[Any] | None = None
        self._last_weights: HostWeights | None = None
        self._converted: tuple[NDArray[Any] | None, Counters] = None, np.empty(0, COUNTERS)
        self._is_mirrored = _MIRRORED_BYTES[0] <= engine.weights.count * engine.real.itemsize <= _MIRRORED_BYTES[1]

        self._defines = _update_defines(self._rule, engine)
        self._roles = self._queue.upload(engine.packing.roles())
        self._snapshot_kernel = self._kernel("snapshot")
        self._validation_launches: list[Launch] = []
        self._plan_steps()

    def _plan_for_rows(self) -> None:
        self._plan_steps()
        self._queue.run([self._compute_penalty])

    def _plan_steps(self) -> None:
        """Lay out the launches of a step on the present rows."""
        engine, rows, allocate, members = self.engine, self.rows, self._queue.allocate, self._members
        self._is_driven = self._needs_driving(rows)
        self._orders = None
        if self._schedule.shuffles and not self._is_driven:
            self._orders = Orders(self._queue, rows.count, self._config.seed, engine.job.workspace)
        self._planned_steps: tuple[tuple[int, bool] | None, list[Launch]] = None, []
        if isinstance(rows, DeviceRows) and not self._is_driven:
            size = self._schedule.rows
            order = self._orders.buffer if self._orders else None
            batch = Pass(Mode.GRADIENT, rows, 0, size, self._counter_buffer, size, order, is_training=True)
            launches, sums = engine.plan(batch)
            self._persistent = engine.persistent(batch, self._defines)
        else:
            launches = []
            sums = engine.reduction.totals
            self._persistent = None
        self._groups, slices = (self._persistent.groups, 1) if self._persistent else engine.reduction.shape(sums.parts)
        vectors, roles = engine.reduction.vectors, self._roles
        self._penalties = penalties = allocate(members * 2 * self._groups, engine.real)
        self._run_arguments = (vectors, slices, self._settings, self._counter_buffer, roles, engine.weights, penalties)
        state = (self._history, self._previous, self._rule_state)
        persistent_vectors = engine.packing.size // self._persistent.vector if self._persistent else 0
        meeting = allocate(members * self._persistent.meeting_size if self._persistent else 0, np.int32)
        self._persistent_arguments = (persistent_vectors, self._settings, roles, penalties, *state, meeting)
        parts = (sums.loss_parts, sums.losses, sums.parts, sums.gradients)
        # Each of these is for a plain step, and for one that takes its own snapshot.
        self._saving = [(saves, self._saved_arrays, self._saved_serial) for saves in (False, True)]
        update = None if self._persistent else self._kernel("update")
        self._step = [[*launches, self._launch(update, *state, *parts, *saving)] for saving in self._saving if update]
        in_kernel = self._persistent and self._persistent.penalty(self._persistent_arguments, self._saving[False])
        self._compute_penalty = in_kernel or self._launch(self._kernel("compute_penalty"))
        self._write_settings()

    def _needs_driving(self, rows: LoadedRows) -> bool:
        return not isinstance(rows, DeviceRows) or self._ranks.size > 1

    def _kernel(self, name: str) -> Kernel:
        return self.engine.reduction.kernel("update/update.cl", name, self._defines)

    def _launch(self, kernel: Kernel, *arguments: Argument) -> Launch:
        return kernel.launch(self._groups, self._members, *self._run_arguments, *arguments)

    @cached_property
    def _validate_kernel(self) -> Kernel:
        return self._kernel("validate")

    @cached_property
    def _best(self) -> Buffer:
        return self._queue.allocate(self._previous.count, self.engine.real)

    def reconfigure(self, config: TrainingConfig) -> None:
        super().reconfigure(config)
        self._write_settings()

    def _write_settings(self) -> None:
        monitored = self.monitored
        stopping = self._stopping or Stopping()
        values: dict[str, Any] = {
            "patience": stopping.patience or np.iinfo(np.int64).max,
            "batches": self._batches,
            "by_others": stopping.by_others,
            "history_length": self._history_length,
            "monitors_penalty": monitored is self._examples,
            "l1": self._config.l1,
            "l2": self._config.l2,
            "target_loss": stopping.target,
            "batch_scale": self._batch_scale,
            "epoch_scale": self._epoch_scale,
            "monitor_scale": 1 / monitored.terms if monitored else 0,
            "leeway": stopping.leeway(monitored.all_rows) if monitored else 1,
        }
        rules = [_rule_settings(rule) for rule in self._config.methods]
        values |= {name: [rule[name] for rule in rules] for name in rules[0]}
        settings = np.zeros(self._members, self._settings.dtype)
        with np.errstate(over="ignore"):  # A setting too large for float32 acts as infinity.
            for name, value in values.items():
                settings[name] = value
        self._queue.write(self._settings, settings)

    def _clocks(self) -> Counters:
        if self._last_read is None:
            self._last_read = self._queue.read(self._counter_buffer)[::COUNTER_COPIES]
        return self._last_read

    def _write_counters(self, **values: ArrayLike) -> None:
        stored = self._clocks().copy()
        with np.errstate(over="ignore"):
            for name, value in values.items():
                stored[name] = value
        self._last_read = None
        self._queue.write(self._counter_buffer, stored.repeat(COUNTER_COPIES))
        self._last_read = stored

    def _unpacked(self, buffer: Buffer) -> Floats:
        """Return members by arrays by weights."""
        packing = self.engine.packing
        packed = self._queue.read(buffer)
        return packing.unpack(packed.reshape(self._members, buffer.count // self._previous.count, packing.size))

    def counters(self) -> Counters:
        if (stored := self._clocks()) is not self._converted[0]:
            self._converted = stored, _counters_in(stored)
        return self._converted[1]

    def _set_counters(self, counters: Counters) -> None:
        self._write_counters(**{name: counters[name] for name in _COUNTER_FIELDS})

    def weights(self) -> HostWeights:
        return self._last_weights or self._on_host(self._queue.read(self.engine.weights).view)

    def _on_host(self, packed: Callable[[], Floats], known_finite: bool = False) -> HostWeights:
        shape = self._members, -1
        return HostWeights(lambda: packed().reshape(shape), self.engine.packing.unpack, known_finite)

    @cached_property
    def _mirror(self) -> Mirror:
        return Mirror(self._queue, self.engine.weights)

    def state(self) -> TrainState:
        rule_state = dict(zip(self._state_names, self._unpacked(self._rule_state).swapaxes(0, 1), strict=True))
        return TrainState(self._unpacked(self.engine.weights)[:, 0], rule_state, self.counters())

    def restore(self, state: TrainState, chosen: Flags | None = None) -> None:
        engine = self.engine
        chosen = self._everyone if chosen is None else chosen
        arrays = np.stack([state.weights, *(state.rule_state[name] for name in self._state_names)], axis=1)
        packed = engine.packing.pack(arrays[chosen], engine.real)
        targets = ((engine.weights, packed[:, :1]), (self._previous, packed[:, :1]), (self._rule_state, packed[:, 1:]))
        self._last_weights, self._was_restored = None, True
        for buffer, values in targets:
            if not chosen.all():
                merged = self._queue.read(buffer).reshape(self._members, *values.shape[1:])
                merged[chosen], values = values, merged
            self._queue.write(buffer, values)
        self._set_counters(picked(chosen, state.counters, self.counters()))
        self._queue.run([self._compute_penalty])

    def previous_weights(self) -> Floats:
        return self._unpacked(self._previous)[:, 0]

    def best(self) -> Best:
        return self._best_of(self._unpacked(self._best)[:, 0], self._clocks())

    def _best_of(self, weights: Floats, stored: NDArray[Any]) -> Best:
        least_loss = stored["best_loss"].astype(np.float64) if self._stopping and self._stopping.by_others else None
        return Best(weights, stored["best_iteration"].copy(), least_loss)

    def _set_least_loss(self, loss: Floats) -> None:
        self._write_counters(best_loss=loss)

    def _take_snapshot(self, steps: int) -> None:
        self._saved_counters = self._clocks()
        # After a restore, an earlier step's snapshot could bear the same number.
        can_save = not (self.monitored or self._was_restored) and (not self._persistent or self._persistent.can_save)
        self._step_saves, self._was_restored = steps == 1 and can_save, False
        if not self._step_saves:
            self._serial = self._serial % 2**30 + 1
            arrays = (self._rule_state, self._best if self.monitored else self._previous, self._saved_arrays)
            self._queue.run([self._launch(self._snapshot_kernel, *arrays, self._serial, self._saved_serial)])

    def _snapshot(self) -> tuple[TrainState, Best | None]:
        serial = -1 - self._saved_counters["steps"] % 2**30 if self._step_saves else self._serial
        if np.any(self._queue.read(self._saved_serial) != serial):
            if not self._step_saves:
                raise OpenCLError("The device did not keep the state.")
            self._last_read = self._saved_counters  # The update never ran, so nothing has changed.
            return self.state(), None
        (weights, best, *arrays), stored = self._unpacked(self._saved_arrays).swapaxes(0, 1), self._saved_counters
        state = TrainState(weights, dict(zip(self._state_names, arrays, strict=True)), _counters_in(stored))
        return state, self._best_of(best, stored) if self.monitored else None

    def _go_back(self) -> None:
        """To the snapshot."""
        (state, best), self._last_read = self._snapshot(), self._saved_counters
        if best:
            self._queue.write(self._best, self.engine.packing.pack(best.weights, self.engine.real))
        self.restore(state)

    def _take_stopping(self) -> None:
        self._validation_launches = []
        self._write_settings()
        self._write_counters(last_loss=math.inf)
        if not self.monitored:
            return
        rows = self.rows_of(self.monitored)
        if isinstance(rows, DeviceRows) and not self._needs_driving(rows):
            launches, sums = self.engine.plan(Pass(Mode.LOSS_ONLY, rows, 0, rows.count, self._counter_buffer))
        else:
            launches, sums = [], self.engine.reduction.totals
        validate = self._launch(self._validate_kernel, self._history, self._best, sums.loss_parts, sums.losses)
        self._validation_launches = [*launches, validate]

    def _driven_pass(self, mode: Mode, segments: Iterable[Segment]) -> Iterator[Launch]:
        """Leave the sums of all ranks in the totals."""
        yield from self.engine.totalled(mode, segments, self._counter_buffer, mode == Mode.GRADIENT)
        if self._ranks.size == 1:
            return
        totals = self.engine.reduction.totals
        buffers = [totals.losses, totals.gradients] if mode == Mode.GRADIENT else [totals.losses]
        summed = self._ranks.total(np.concatenate([self._queue.read(buffer) for buffer in buffers]))
        for buffer, values in zip(buffers, np.split(summed, [self._members]), strict=False):
            self._queue.write(buffer, values)

    def _validation_pass(self) -> Iterator[Launch]:
        if self.monitored and self._needs_driving(rows := self.rows_of(self.monitored)):
            yield from self._driven_pass(Mode.LOSS_ONLY, self.engine.segments(rows, 0, rows.count))
        yield from self._validation_launches

    def _validate(self, first: bool) -> None:
        if first:
            self._queue.copy(self._best, self.engine.weights)
            self._write_counters(best_loss=math.inf, best_iteration=self._clocks()["iteration"])
        self._last_read = None
        self._queue.run(self._validation_pass())

    def _steps(self, count: int) -> Iterable[Launch]:
        if not self._persistent:
            return chain.from_iterable(repeat(self._step[self._step_saves], count))
        if (key := (count, self._step_saves)) != self._planned_steps[0]:
            saving = self._saving[self._step_saves]
            self._planned_steps = key, list(self._persistent.steps(self._persistent_arguments, count, saving))
        return self._planned_steps[1]

    def _launches(self, epoch: int, batch: int, steps: int) -> Iterator[Launch]:
        while steps:
            count = steps
            if self._orders:
                yield from self._orders.starting_at(epoch, ceil_div(batch + steps, self._batches))
                count = min(count, (self._orders.ready.stop - epoch) * self._batches - batch)
            if self._validation_launches or self._is_driven:
                count = min(count, self._batches - batch)
            for index in range(batch, batch + count) if self._is_driven else ():
                segments = self.engine.segments(self.rows, *self._schedule.span(epoch, index))
                yield from chain(self._driven_pass(Mode.GRADIENT, segments), self._steps(1))
            yield from () if self._is_driven else self._steps(count)
            if batch + count == self._batches:
                yield from self._validation_pass()
            epoch = epoch + (batch + count) // self._batches
            batch = (batch + count) % self._batches
            steps = steps - count

    def _run(self, steps: int, with_history: bool, is_last: bool) -> Burst:
        before, members = self._saved_counters, self._members
        epoch, batch = clock_of(before)
        epochs = with_history * ((batch + steps) // self._batches)
        history = [(self._history, epoch % self._history_length * members * 2, epochs * members * 2)] if epochs else []
        # A monitored run ends with its best weights, which are read by themselves.
        read = self._run_and_read(
            self._launches(epoch, batch, steps), history, with_weights=is_last and not self.monitored
        )
        if read is None:
            return self._run(steps, with_history, is_last)
        return _burst(before, self._clocks(), read[0].reshape(-1, members, 2) if epochs else None)

    def take_lone_step(self) -> Floats | None:
        self._in_burst = False
        if self._is_driven or self.monitored or self._clocks()["stop"].item():
            return None
        self._take_snapshot(1)
        self._in_burst = True
        if self._run_and_read(self._steps(1), [], with_weights=True) is None or self._clocks()["stop"].item():
            return None  # No weight has moved, and the usual way will meet the same.
        losses: Floats = self._clocks()["last_loss"].astype(np.float64)
        return losses

    def _run_and_read(
        self, launches: Iterable[Launch], others: list[tuple[Buffer, int, int]], *, with_weights: bool
    ) -> list[NDArray[Any]] | None:
        """Take the counters and any weights, and return the `others`. After a stall, go back and return None."""
        self._last_read = self._last_weights = None
        self._queue.run(launches)
        wanted = [(self._counter_buffer, 0, self._counter_buffer.count), *others]
        if with_weights:
            # A weight that is not finite shows in the penalties.
            last = self._penalties if self._is_mirrored else self.engine.weights
            wanted.append((last, 0, last.count))
        counters, *read = self._queue.read_together(*wanted)
        stored = counters[::COUNTER_COPIES]
        if self._persistent and STALLED in stored["stop"].tolist():
            self._persistent, self._planned_steps = self._persistent.without_barriers(), (None, [])
            self._go_back()
            return None
        if with_weights:
            packed = self._mirror.copy() if self._is_mirrored else read[-1].view
            self._last_weights = self._on_host(packed, all_finite(read[-1]))
        self._last_read = stored
        return read


def _burst(before: NDArray[Any], after: NDArray[Any], recorded: Floats | None) -> Burst:
    counts = after["iteration"] - before["iteration"]
    shortest, longest = min(listed := counts.tolist()), max(listed)
    history = np.empty((2, longest, len(counts)))
    history.fill(math.nan)
    if recorded is not None:
        np.copyto(history, recorded[:longest].transpose(2, 0, 1), where=np.arange(longest)[:, None] < counts)
    if shortest == longest > 0:
        history[0, -1] = after["last_loss"]
    else:
        moved = np.flatnonzero(counts)
        history[0, counts[moved] - 1, moved] = after["last_loss"][moved]
    return Burst(history[0], history[1], counts, after["stop"])
