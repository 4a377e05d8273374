"""The elementwise rules on the host: for the `numpy` engine, and for ranks whose devices differ."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from encogpy.engines.engine import Rows, Selection
from encogpy.methods.rules import Method, RateRule, Rule, RuleState
from encogpy.methods.state import clock_of
from encogpy.optim.on_host import HostOptimizer, Move
from encogpy.support.arrays import Flags, Floats


class HostRuleOptimizer(HostOptimizer[Rows]):
    def _loss_and_gradient(self, running: Flags) -> tuple[Floats, Floats]:
        start, stop, order = self._schedule.span(*clock_of(self._state.counters))
        held = self._send(self._state.weights)
        summed, gradient = self.engine.summed_gradient(
            self.rows, Selection(start, stop, running, order, self._state.counters["steps"])
        )
        penalty, penalty_gradient = self.penalty(self._state.weights)
        self._epoch_share = summed * self._epoch_scale + penalty / self._batches
        return np.where(
            held, summed * self._batch_scale + penalty, np.nan
        ), gradient * self._batch_scale + penalty_gradient

    def _move(self, loss: Floats, gradient: Floats, moving: Flags) -> Move:
        rules = self._config.methods
        changes = []
        states = []
        for index, rule in enumerate(rules):
            members = slice(None) if len(rules) == 1 else slice(index, index + 1)
            states.append({name: values[members] for name, values in self._state.rule_state.items()})
            changes.append(self._change(rule, members, loss[members], gradient[members], states[-1]))
        change = changes[0] if len(rules) == 1 else np.vstack(changes)
        state = (
            states[0] if len(rules) == 1 else {name: np.vstack([part[name] for part in states]) for name in states[0]}
        )
        if table_size := self.engine.job.topology.table_size:
            is_unreached = gradient == 0
            is_unreached[:, :-table_size] = False
            change = np.where(is_unreached, 0, change)
            state = {name: np.where(is_unreached, self._state.rule_state[name], new) for name, new in state.items()}
        weights = np.where(np.isfinite(gradient), self._state.weights + change, np.nan)
        if self.engine.job.topology.monotonicity:
            weights[weights * self._signs < 0] = 0
        return Move(weights, state, loss, self._epoch_share, converged=~self._everyone)

    def _change(self, rule: Method, members: slice, loss: Floats, gradient: Floats, state: RuleState) -> Floats:
        """The reference for `decide` and `moved_weight` in cl/update/step.cl."""
        assert isinstance(rule, Rule)
        now = self._state.counters[members, None]
        iteration, batch = clock_of(self._state.counters)
        if isinstance(rule, RateRule) and rule.schedule:
            share = rule.schedule.factor_at(iteration + batch / self._batches)
            rule = replace(rule, learning_rate=rule.learning_rate * share)
        change = rule.step(gradient, state, now["steps"] + 1, loss[:, None] > now["last_step_loss"])
        if not isinstance(rule, RateRule):
            return change
        if rule.weight_decay:
            change = change - rule.learning_rate * rule.weight_decay * self._penalised * self._state.weights[members]
        return change * self._rates if rule.uses_block_rates and self.engine.job.topology.blocks else change

    @cached_property
    def _signs(self) -> NDArray[np.int8]:
        return self.engine.job.topology.signs()

    @cached_property
    def _rates(self) -> Floats:
        return self.engine.job.topology.rates()
