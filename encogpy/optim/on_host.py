"""Training steps that the host decides, in float64, from the sums of any engine."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from encogpy.engines.data.examples import Examples
from encogpy.engines.engine import Engine, Rows, Selection
from encogpy.methods.rules import RuleState
from encogpy.methods.state import Best, Counters, Stop, Stopping, TrainingConfig, TrainState, picked
from encogpy.optim.optimizer import Burst, HostWeights, Optimizer
from encogpy.support.arrays import Flags, Floats


@dataclass(frozen=True)
class Move:
    """Where a step leads. `loss` is the one to report, and `epoch_share` what the step adds to its epoch's."""

    weights: Floats
    rule_state: RuleState
    loss: Floats
    epoch_share: Floats
    converged: Flags


class HostOptimizer(Optimizer[Rows]):
    """The counters and stops of cl/update/update.cl, around a subclass's `_loss_and_gradient` and `_move`."""

    _state: TrainState
    _previous: Floats
    _best: Best
    # How many steps of the present burst follow the one that is being taken.
    _steps_left = 0

    def __init__(self, engine: Engine[Rows], examples: Examples, rows: Rows, config: TrainingConfig) -> None:
        super().__init__(engine, examples, rows, config)
        self._limits = np.finfo(np.float64 if engine.precision == "float64" else np.float32)
        self._engine_weights: Floats | None = None

    @abstractmethod
    def _loss_and_gradient(self, running: Flags) -> tuple[Floats, Floats]:
        """Return the loss and its gradient at the present weights."""

    @abstractmethod
    def _move(self, loss: Floats, gradient: Floats, moving: Flags) -> Move: ...

    def _send(self, weights: Floats) -> Flags:
        """Give the engine the weights that its precision can hold, and return whose those are."""
        held: Flags = np.abs(weights).max(axis=1) <= self._limits.max
        if self._engine_weights is None or not np.array_equal(weights, self._engine_weights):
            self._engine_weights = None
            self.engine.set_weights(picked(held, weights, np.zeros_like(weights)))
            self._engine_weights = weights
        return held

    def _gradient_at(self, weights: Floats, wanted: Flags) -> tuple[Floats, Floats]:
        """Where the gradient is not finite, neither is the loss."""
        held = self._send(weights)
        summed, gradient = self.engine.summed_gradient(self.rows, Selection(0, self._row_count, wanted))
        penalty, penalty_gradient = self.penalty(weights)
        gradient = gradient * self._epoch_scale + penalty_gradient
        usable = held & np.isfinite(gradient).all(axis=1)
        return np.where(usable, summed * self._epoch_scale + penalty, math.nan), gradient

    def counters(self) -> Counters:
        return self._state.counters

    def _set_counters(self, counters: Counters) -> None:
        self._state = replace(self._state, counters=counters)

    def weights(self) -> HostWeights:
        return HostWeights.of(self._state.weights)

    def state(self) -> TrainState:
        return self._state

    def restore(self, state: TrainState, chosen: Flags | None = None) -> None:
        if chosen is None:
            self._engine_weights = None
            self.engine.set_weights(state.weights)  # Weights that are too large are refused here.
            self._state, self._previous = state, state.weights
        else:
            self._state, self._previous = state.over(self._state, chosen), picked(chosen, state.weights, self._previous)
        self._send(self._state.weights)

    def previous_weights(self) -> Floats:
        return self._previous

    def best(self) -> Best:
        return self._best

    def _set_least_loss(self, loss: Floats) -> None:
        self._best, self._best_loss = replace(self._best, least_loss=loss), loss

    def _take_snapshot(self, steps: int) -> None:
        self._before = self._state, self._best if self.monitored else None

    def _snapshot(self) -> tuple[TrainState, Best | None]:
        return self._before

    def _take_stopping(self) -> None:
        pass

    def _validate(self, first: bool) -> None:
        if first:
            self._best = Best(self._state.weights, self._state.counters["iteration"])
            self._best_loss = np.full(self._members, math.inf)
        self._monitored_loss(self._state.counters["stop"] == Stop.RUNNING)

    @np.errstate(all="ignore")
    def _monitored_loss(self, wanted: Flags) -> Floats:
        monitored = self.monitored
        weights = self._state.weights
        counters = self._state.counters.copy()
        if monitored is None or not wanted.any():
            return np.full(self._members, math.nan)
        held = self._send(weights)
        loss = self.mean_loss(monitored, wanted)
        loss = np.where(
            wanted & held, loss + (self.penalty(weights)[0] if monitored is self._examples else 0), math.nan
        )
        stopping = self._stopping or Stopping()
        decisive = np.where(wanted, loss[wanted].sum() - loss, math.nan) if stopping.by_others else loss
        better = decisive < self._best_loss * stopping.leeway(monitored.all_rows)
        best_iteration = np.where(better, counters["iteration"], self._best.iteration)
        least = np.fmin(decisive, self._best_loss)
        best = Best(picked(better, weights, self._best.weights), best_iteration, least if stopping.by_others else None)
        self._best, self._best_loss = best, least
        waited = counters["iteration"] - best_iteration
        counters["stop"][wanted & (waited >= (stopping.patience or math.inf))] = Stop.OUT_OF_PATIENCE
        self._set_counters(counters)
        return loss

    @np.errstate(all="ignore")  # An overflow ends as divergence, which is reported.
    def _run(self, steps: int, with_history: bool, is_last: bool) -> Burst:
        losses = []
        monitored = []
        before = self._state.counters
        try:
            for step in range(steps):
                self._steps_left = steps - 1 - step
                if not (self._state.counters["stop"] == Stop.RUNNING).any():
                    break
                ended, epoch_loss = self._step()
                if ended.any():
                    losses.append(np.where(ended, epoch_loss, math.nan))
                    monitored.append(self._monitored_loss(ended))
        finally:
            self._send(self._state.weights)
        after = self._state.counters
        shape = (-1, self._members)
        counts = after["iteration"] - before["iteration"]
        return Burst(np.reshape(losses, shape), np.reshape(monitored, shape), counts, after["stop"])

    def _step(self) -> tuple[Flags, Floats]:
        """Take one batch. Return for whom that ended an epoch, and the epoch's loss."""
        counters = self._state.counters.copy()
        running = counters["stop"] == Stop.RUNNING
        target = (self._stopping or Stopping()).target
        loss, gradient = self._loss_and_gradient(running)
        counters["stop"][running & (self._batches == 1) & (loss <= target)] = Stop.REACHED_TARGET
        counters["stop"][running & ~np.isfinite(loss)] = Stop.DIVERGED
        moving = counters["stop"] == Stop.RUNNING
        move = self._move(loss, gradient, moving)

        after = counters.copy()
        epoch_loss = counters["epoch_loss"] + move.epoch_share
        ends = counters["batch"] + 1 == self._batches
        after["iteration"] += ends
        after["steps"] += 1
        after["last_step_loss"] = move.loss
        after["batch"], after["epoch_loss"] = np.where(ends, 0, after["batch"] + 1), np.where(ends, 0, epoch_loss)
        after["stop"][move.converged & (self._stopping is not None)] = Stop.CONVERGED
        after["stop"][ends & (self._batches > 1) & (epoch_loss <= target)] = Stop.REACHED_TARGET
        state = TrainState(move.weights, move.rule_state, after).over(replace(self._state, counters=counters), moving)
        previous = picked(moving, self._state.weights, self._previous)
        # One statement with no calls, so that Ctrl-C cannot leave half a step.
        self._previous, self._state = previous, state
        return moving & ends, epoch_loss
