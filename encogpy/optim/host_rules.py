"""The elementwise rules on the host: for the `numpy` engine, and for ranks whose devices differ."""

import numpy as np

from encogpy.engines.engine import Rows
from encogpy.model.rules import Rule
from encogpy.model.train_state import clock_of
from encogpy.optim.on_host import HostOptimizer, Move
from encogpy.support.arrays import Flags, Floats


class HostRuleOptimizer(HostOptimizer[Rows]):
    def _loss_and_gradient(self, running: Flags) -> tuple[Floats, Floats]:
        start, stop, order = self._schedule.span(*clock_of(self._state.counters))
        held = self._send(self._state.weights)
        summed, gradient = self.engine.summed_gradient(self.rows, start, stop, running, order)
        penalty, penalty_gradient = self.penalty(self._state.weights)
        self._epoch_share = summed * self._epoch_scale + penalty / self._batches
        return np.where(
            held, summed * self._batch_scale + penalty, np.nan
        ), gradient * self._batch_scale + penalty_gradient

    def _move(self, loss: Floats, gradient: Floats, moving: Flags) -> Move:
        rule, now, state = self._config.method, self._state.counters[:, None], dict(self._state.rule_state)
        assert isinstance(rule, Rule)
        change = rule._step(gradient, state, now["steps"] + 1, loss[:, None] > now["last_step_loss"])
        weights = np.where(np.isfinite(gradient), self._state.weights + change, np.nan)
        return Move(weights, state, loss, self._epoch_share, converged=~self._everyone)
