"""The `numpy` engine: float64 on the host. It runs anywhere, and is the plain twin of the kernels."""

import math
import time
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace

import numpy as np

from encogpy.engines.base import Burst, Engine, Job, Optimizer, Stop, Variant
from encogpy.model import passes
from encogpy.model.arrays import Floats, Integers, row_blocks
from encogpy.model.examples import Examples
from encogpy.model.run import Best, Position, Recipe, RunState
from encogpy.runtime.devices import Device

# Narrow networks take their rows in blocks as short as a network this wide would, which stay in the cache.
_LEAST_WIDTH = 1024


class NumpyEngine(Engine[Examples]):
    name = "numpy"
    precision = "float64"
    weights: Floats

    @classmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Variant]:
        yield Variant(lambda: cls(device, job))

    def load(self, examples: Examples) -> Examples:
        return examples

    def set_weights(self, weights: Floats) -> None:
        self.weights = weights.copy()

    def get_weights(self) -> Floats:
        return self.weights

    def summed_loss(
        self,
        rows: Examples,
        start: int,
        stop: int,
        gradient: Floats | None = None,
        order: Integers | None = None,
    ) -> float:
        started, total = time.perf_counter(), 0.0
        for positions in row_blocks(start, stop, max(sum(self.job.topology.sizes), _LEAST_WIDTH)):
            chosen = positions if order is None else order[positions]
            block = rows.x(chosen), rows.y(chosen), rows.row_weights(chosen)
            total += passes.summed_loss(self.job.topology, self.job.loss, self.weights, block, gradient)
        if self.job.recorder:
            self.job.recorder.record(self.name, self.device.id, "run", time.perf_counter() - started)
        return total

    def summed_gradient(
        self, rows: Examples, start: int, stop: int, order: Integers | None = None
    ) -> tuple[float, Floats]:
        gradient = np.zeros_like(self.weights)
        return self.summed_loss(rows, start, stop, gradient, order), gradient

    def outputs(self, x: Floats) -> Floats:
        return passes.outputs(self.job.topology, self.weights, x)


class NumpyOptimizer(Optimizer[Examples]):
    """The twin of cl/update.cl. Arrays are replaced and never changed, so they can be shared."""

    def __init__(self, engine: NumpyEngine, examples: Examples, recipe: Recipe) -> None:
        super().__init__(examples, recipe)
        self._engine = engine
        self._examples = examples
        self._penalised = engine.job.topology.penalised()
        self._order: tuple[int, Integers] | None = None

    def position(self) -> Position:
        return replace(self._position)

    def state(self) -> RunState:
        return RunState(self._engine.weights, dict(self._rule_state), self.position())

    def restore(self, state: RunState) -> None:
        self._engine.set_weights(state.weights)
        self._previous = self._engine.weights
        self._rule_state, self._position = deepcopy((state.rule_state, state.position))
        self.carry_on()

    def carry_on(self) -> None:
        self._stop = Stop.RUNNING

    def previous_weights(self) -> Floats:
        return self._previous

    def best(self) -> Best:
        return self._best

    def _take_aim(self) -> None:
        self.carry_on()

    def _look(self, first: bool) -> None:
        if first:
            self._best, self._best_loss = Best(self._engine.weights, self._position.iteration), math.inf
        self._watched_loss()

    def _watched_loss(self) -> float:
        watch, iteration = self._watch, self._position.iteration
        if watch is None:
            return math.nan
        loss = self._engine.summed_loss(watch.rows, 0, watch.rows.rows) / watch.terms
        if watch.with_penalty:
            loss += self._recipe.penalty(self._engine.weights * self._penalised)[0]
        if loss < self._best_loss:
            self._best, self._best_loss = Best(self._engine.weights, iteration), loss
        if iteration - self._best.iteration >= (watch.patience or math.inf):
            self._stop = Stop.OUT_OF_PATIENCE
        return loss

    @np.errstate(all="ignore")  # An overflow ends as divergence, which is reported.
    def _run(self, position: Position, steps: int, with_history: bool) -> Burst:
        losses, watched = [], []
        for _ in range(steps):
            if self._stop != Stop.RUNNING:
                break
            epoch_loss = self._step()
            if epoch_loss is not None:
                losses.append(epoch_loss)
                watched.append(self._watched_loss())
        return Burst(np.array(losses), np.array(watched), self._stop)

    def _epoch_order(self) -> Integers | None:
        if not self._shuffles:
            return None
        epoch = self._position.iteration
        if self._order is None or self._order[0] != epoch:
            self._order = epoch, self._recipe.order(self._row_count, epoch)
        return self._order[1]

    def _step(self) -> float | None:
        """Take one batch. Return the epoch's loss if that was its last."""
        now, weights = self.position(), self._engine.weights
        start = now.batch * self._batch_rows
        stop = min(start + self._batch_rows, self._row_count)
        summed_loss, gradient = self._engine.summed_gradient(self._examples, start, stop, self._epoch_order())
        penalty, pull = self._recipe.penalty(weights * self._penalised)
        loss = summed_loss * self._batch_scale + penalty
        if not math.isfinite(loss):
            self._stop = Stop.DIVERGED
        elif self._batches == 1 and loss <= self._target_loss:
            self._stop = Stop.REACHED_TARGET
        if self._stop != Stop.RUNNING:
            return None

        gradient, state = gradient * self._batch_scale + pull, dict(self._rule_state)
        change = self._recipe.rule._step(gradient, state, now.steps + 1, loss > now.last_step_loss)
        moved = np.where(np.isfinite(gradient), weights + change, np.nan)
        epoch_loss = now.epoch_loss + summed_loss * self._epoch_scale + penalty / self._batches
        ends = now.batch + 1 == self._batches
        after = Position(now.iteration + ends, now.steps + 1, last_step_loss=loss)
        if not ends:
            after.batch, after.epoch_loss = now.batch + 1, epoch_loss
        elif self._batches > 1 and epoch_loss <= self._target_loss:
            self._stop = Stop.REACHED_TARGET
        # One statement with no calls, so that Ctrl-C cannot leave half a step.
        self._previous, self._engine.weights, self._rule_state, self._position = weights, moved, state, after
        return epoch_loss if ends else None
