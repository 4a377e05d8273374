"""Training steps on an OpenCL device: a pass and an update, queued many times without waiting."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, fields
from functools import cached_property
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.engines.base import HISTORY, Burst, Optimizer, Stop
from encogpy.engines.opencl import DeviceRows, OpenCLEngine, Pass
from encogpy.engines.records import PROGRESS_COPIES, Mode, progress_type, settings_type
from encogpy.engines.reduction import MEMBERS
from encogpy.model.arrays import Floats
from encogpy.model.examples import Examples
from encogpy.model.run import Best, Position, Recipe, RunState
from encogpy.runtime.programs import Defines
from encogpy.runtime.queue import Argument, Buffer, Kernel, Launch


class DeviceOptimizer(Optimizer[DeviceRows]):
    """The host's side of cl/update.cl."""

    def __init__(self, engine: OpenCLEngine, examples: Examples, rows: DeviceRows, recipe: Recipe) -> None:
        super().__init__(examples, recipe)
        self._engine, self._queue = engine, engine.queue
        allocate, size = self._queue.allocate, MEMBERS * engine.packing.size
        self._state_names = list(recipe.rule._start())
        self._rule_state = allocate(len(self._state_names) * size, engine.real)
        self._previous = allocate(size, engine.real)
        self._history = allocate(MEMBERS * HISTORY * 2, engine.real)
        self._progress = allocate(MEMBERS * PROGRESS_COPIES, progress_type(engine.real))
        self._settings = allocate(MEMBERS, settings_type(engine.real))
        self._order = allocate(rows.count, np.int32) if self._shuffles else None
        self._ordered_epoch: int | None = None
        self._last_read: NDArray[Any] | None = None

        batch = Pass(Mode.GRADIENT, rows, 0, self._batch_rows, self._progress, self._batch_rows, self._order)
        self._defines: Defines = {
            "RULE": recipe.rule._kernel,
            "RULE_STATES": len(self._state_names),
            "HISTORY": HISTORY,
        }
        launches, sums = engine.plan(batch)
        self._resident = engine.resident(batch, self._defines)
        self._groups, slices = (1, 1) if self._resident else engine.reduction.shape(sums.parts)
        vectors, roles = engine.reduction.vectors, self._queue.upload(engine.packing.roles())
        penalties = allocate(MEMBERS * 2 * self._groups, engine.real)
        self._run_arguments = (vectors, slices, self._settings, self._progress, roles, engine.weights, penalties)
        state = (self._history, self._previous, self._rule_state)
        self._resident_arguments = (vectors, self._settings, roles, penalties, *state, allocate(MEMBERS, np.int32))
        parts = (sums.loss_parts, sums.losses, sums.parts, sums.gradients)
        self._step = [] if self._resident else [*launches, self._launch(self._kernel("update"), *state, *parts)]
        self._weigh = self._launch(self._kernel("weigh"))
        self._watching: list[Launch] = []
        self._write_settings()

    def _kernel(self, name: str) -> Kernel:
        return self._engine.reduction.kernel("update.cl", name, self._defines)

    def _launch(self, kernel: Kernel, *arguments: Argument) -> Launch:
        return kernel.launch(self._groups, MEMBERS, *self._run_arguments, *arguments)

    @cached_property
    def _watch_kernel(self) -> Kernel:
        return self._kernel("watch")

    @cached_property
    def _best(self) -> Buffer:
        return self._queue.allocate(self._previous.count, self._engine.real)

    def _write_settings(self) -> None:
        recipe, watch = self._recipe, self._watch
        values = {
            "patience": (watch and watch.patience) or np.iinfo(np.int64).max,
            "batches": self._batches,
            "watches_penalty": bool(watch and watch.with_penalty),
            "l1": recipe.l1,
            "l2": recipe.l2,
            "target_loss": self._target_loss,
            "batch_scale": self._batch_scale,
            "epoch_scale": self._epoch_scale,
            "watch_scale": 1 / watch.terms if watch else 0,
        }
        settings, parameters = np.zeros(MEMBERS, self._settings.dtype), recipe.rule._parameters()
        with np.errstate(over="ignore"):  # A setting too large for float32 acts as infinity.
            settings["rule"][:, : len(parameters)] = parameters
            for name, value in values.items():
                settings[name] = value
        self._queue.write(self._settings, settings)

    def _counters(self) -> Any:
        if self._last_read is None:
            self._last_read = self._queue.read(self._progress, 0, 1)
        return self._last_read[0]

    def _set_counters(self, **values: float) -> None:
        counters = np.array([self._counters()])
        with np.errstate(over="ignore"):
            for name, value in values.items():
                counters[name] = value
        self._last_read = None
        self._queue.write(self._progress, counters)
        self._last_read = counters

    def _unpacked(self, buffer: Buffer) -> Floats:
        return self._engine.packing.unpack(self._queue.read(buffer))

    def position(self) -> Position:
        counters = self._counters()
        return Position(*(counters[field.name].item() for field in fields(Position)))

    def state(self) -> RunState:
        arrays = self._queue.read(self._rule_state).reshape(len(self._state_names), -1)
        rule_state = dict(zip(self._state_names, map(self._engine.packing.unpack, arrays), strict=True))
        return RunState(self._unpacked(self._engine.weights), rule_state, self.position())

    def restore(self, state: RunState) -> None:
        engine = self._engine
        arrays = [engine.packing.pack(state.rule_state[name], engine.real) for name in self._state_names]
        engine.set_weights(state.weights)
        self._queue.copy(self._previous, engine.weights)
        self._queue.write(self._rule_state, np.array(arrays))
        self._set_counters(stop=Stop.RUNNING, **asdict(state.position))
        self._queue.run([self._weigh])

    def carry_on(self) -> None:
        self._set_counters(stop=Stop.RUNNING)

    def previous_weights(self) -> Floats:
        return self._unpacked(self._previous)

    def best(self) -> Best:
        return Best(self._unpacked(self._best), int(self._counters()["best_iteration"]))

    def _take_aim(self) -> None:
        self._watching = []
        self._write_settings()
        self._set_counters(stop=Stop.RUNNING, last_loss=math.inf)
        if self._watch:
            rows = self._watch.rows
            launches, sums = self._engine.plan(Pass(Mode.LOSS_ONLY, rows, 0, rows.count, self._progress))
            watch = self._launch(self._watch_kernel, self._history, self._best, sums.loss_parts, sums.losses)
            self._watching = [*launches, watch]

    def _look(self, first: bool) -> None:
        if first:
            self._queue.copy(self._best, self._engine.weights)
            self._set_counters(best_loss=math.inf, best_iteration=self._counters()["iteration"])
        self._last_read = None
        self._queue.run(self._watching)

    def _steps(self, count: int) -> Iterable[Launch]:
        if not self._resident:
            return chain.from_iterable(repeat(self._step, count))
        kernel, groups = self._resident.kernel, self._resident.groups
        # Groups cannot wait for each other, so only a lone one takes several steps in a launch.
        steps, launches = (count, 1) if groups == 1 else (1, count)
        return repeat(
            kernel.launch(groups, MEMBERS, *self._resident.arguments, *self._resident_arguments, steps), launches
        )

    def _launches(self, position: Position, steps: int) -> Iterator[Launch]:
        if not (self._order or self._watching):
            yield from self._steps(steps)
            return
        epoch, batch = position.iteration, position.batch
        while steps:
            if self._order and epoch != self._ordered_epoch:
                self._ordered_epoch = None
                self._queue.write(self._order, self._recipe.order(self._row_count, epoch))
                self._ordered_epoch = epoch
            count = min(steps, self._batches - batch)
            yield from self._steps(count)
            if batch + count == self._batches:
                yield from self._watching
            epoch, batch, steps = epoch + 1, 0, steps - count

    def _run(self, position: Position, steps: int, with_history: bool) -> Burst:
        self._last_read = None
        self._queue.run(self._launches(position, steps))
        counters = self._counters()
        done = np.arange(position.iteration, counters["iteration"]) % HISTORY
        history = np.full((len(done), 2), math.nan)
        if with_history:
            history[:] = self._queue.read(self._history).reshape(HISTORY, 2)[done]
        history[-1:, 0] = counters["last_loss"]
        return Burst(history[:, 0], history[:, 1], Stop(counters["stop"]))
