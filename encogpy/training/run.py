"""A training run on one engine, kept in step with the user's networks."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from encogpy.engines.data.examples import Examples
from encogpy.engines.engine import Selection
from encogpy.errors import DataError, DivergenceError, EncogError, OpenCLError, warn
from encogpy.formats.hdf5.attachment import Attachment
from encogpy.formats.hdf5.checkpoint import Checkpoint
from encogpy.methods.rules import Rprop, Rule
from encogpy.methods.state import Best, Stop, Stopping, TrainingConfig, TrainState, at_start_of_epoch, clock_of, picked
from encogpy.nn.ensemble import Model, members_of, weights_of
from encogpy.nn.equations.terms import Terms
from encogpy.nn.losses.traced import TracedLoss
from encogpy.nn.network import current_weights, require_finite_weights, weight_store_of
from encogpy.optim.optimizer import Burst, HostWeights
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.training.recovery import Recovery

# Pure noise takes RPROP's steps to their floor well within this many.
_STEPS_TO_SHRINK = 256


class Run:
    """A member that diverges is set aside with its last finite weights. When none is left, that is an error."""

    def __init__(
        self, model: Model, examples: Examples, recovery: Recovery, where: str = "", terms: Terms | None = None
    ) -> None:
        self._terms_of_loss = terms
        # Words that place a message in a part of a mixture.
        self._where = where
        self.model, self.examples, self.recovery = model, examples, recovery
        self.ranks = examples.ranks
        self.members = len(members_of(model))
        # What an unfinished `fit` was after, and the best that it had found.
        self.stopping = Stopping()
        self.validation: Examples | None = None
        self.best: Best | None = None
        self.monitoring = False
        # The caller's part of each checkpoint, if this run is one step of a larger job.
        self.attachment: Attachment | None = None
        # The iteration whose weights the last `fit` left to each member.
        self.kept_iterations: Integers = np.zeros(self.members, np.int64)
        self.last_known_iteration = 0
        self._stores = [weight_store_of(net) for net in members_of(model)]
        schedules = (getattr(method, "schedule", None) for method in self.config.methods)
        self._schedule_end = min((plan.iterations for plan in schedules if plan and plan.final == 0), default=None)
        batches = self.config.batch_count(examples.all_rows)
        # The steps in an epoch, for as long as RPROP with mini-batches is watched.
        self._rprop_batches = batches if batches > 1 and isinstance(self.config.first_method, Rprop) else 0
        self._next_look_at_steps = _STEPS_TO_SHRINK
        self._frozen = recovery.topology.frozen_weights
        # Whether the rows are others than those that the run began on.
        self._has_new_rows = False
        self._network_size = recovery.topology.weight_count - recovery.topology.unknowns
        weights = self.ranks.first(weights_of(model))
        if terms and terms.first_values:
            weights = np.hstack([weights, [list(terms.first_values.values())]])
        self.restore(TrainState.fresh(self.config, weights, np.zeros(self.members, np.int64)))

    @property
    def config(self) -> TrainingConfig:
        """The options that decide the weights."""
        return self.recovery.config

    def weights(self) -> Floats:
        """Members by weights: the networks' own, and then the unknown parameters of any equations."""
        weights = weights_of(self.model)
        return np.hstack([weights, self._published.values[:, self._network_size :]]) if self._has_unknowns else weights

    @property
    def _has_unknowns(self) -> bool:
        return self.recovery.topology.unknowns > 0

    @property
    def iteration(self) -> int:
        """The iterations that the furthest member has done."""
        return clock_of(self.recovery.counters())[0]

    def stopped(self, *reasons: Stop) -> Flags:
        """Which members stand still for one of these reasons."""
        stop = self.recovery.counters()["stop"]
        flags: Flags = np.logical_or.reduce([stop == reason for reason in reasons])
        return flags

    def restore(self, state: TrainState) -> None:
        """Put all members into this state, on the device and in the user's networks."""
        require_finite_weights(state.weights)
        self.recovery.restore(state)
        self._frozen_values = state.weights[:, self._frozen]
        self.last_known_iteration = self.iteration
        self.diverged = self._reported = self.stopped(Stop.DIVERGED)
        self._show(HostWeights.of(state.weights))

    def restart(self, weights: Floats, chosen: Flags) -> None:
        """Let the chosen members go on from these weights, with no memory of earlier steps."""
        now = self.recovery.state()
        fresh = TrainState.fresh(self.config, weights, now.counters["iteration"])
        fresh.counters["stop"] = now.counters["stop"]
        # A penalty that the method has found belongs to the problem, not to the path.
        kept = {name: values for name, values in now.rule_state.items() if name == "l2"}
        self.recovery.restore(replace(fresh, rule_state=fresh.rule_state | kept), chosen)
        self._show(HostWeights.of(picked(chosen, weights, now.weights)))

    def _with_frozen(self, weights: HostWeights) -> HostWeights:
        """Frozen weights keep the digits that the device has rounded off."""
        return weights.with_values(self._frozen, self._frozen_values) if len(self._frozen) else weights

    def _show(self, weights: HostWeights) -> None:
        weights = self._with_frozen(weights)
        for index, store in enumerate(self._stores):
            store.replace(partial(weights.of_member, index, self._network_size))
        self._published, self._published_steps = weights, self.recovery.steps_taken()
        self._versions = [store.version for store in self._stores]

    def _edited(self) -> Flags | None:
        versions = [store.version for store in self._stores]
        if versions == self._versions and None not in versions:
            return None
        nets = members_of(self.model)
        # One network may be too large to copy at every call, and a thousand are too many to compare in turn.
        now = current_weights(nets[0]) if len(nets) == 1 else weights_of(self.model)
        edited: Flags = (now != self._published.values[:, : self._network_size]).any(axis=1)
        if edited.any():
            return edited
        self._versions = versions
        return None

    def take_edits(self) -> None:
        """Honour any change that the user made to the weights. It gives a diverged member another chance."""
        local = self._edited()
        # If several ranks have edits, the lowest one's count.
        edits = list(filter(None, self.ranks.gathered(None if local is None else (local, self.weights()))))
        if not edits:
            return
        edited, weights = edits[0]
        require_finite_weights(weights)
        self._frozen_values = weights[:, self._frozen]
        if isinstance(self.config.first_method, Rule):
            self.recovery.restore(replace(self.recovery.state(), weights=weights), edited)
            self._show(HostWeights.of(weights))
        else:
            self.restart(weights, edited)  # The state of the others describes the old weights.
        self._revive(edited & self.diverged)
        if self.best is None or edited.all():
            self.best = None
        else:
            iteration = np.where(edited, self.recovery.counters()["iteration"], self.best.iteration)
            self.best = Best(picked(edited, weights, self.best.weights), iteration)

    def take_other_rows(self, examples: Examples) -> None:
        """Go on with other examples, from the start of an epoch."""
        if self.recovery.is_within_epoch:
            state = self.recovery.state()
            self.recovery.restore(replace(state, counters=at_start_of_epoch(state.counters)))
        self.recovery.take_rows(examples)
        self.examples, self._has_new_rows = examples, True
        self._forget_old_rows()

    def take_changed_rows(self) -> None:
        """Go on with examples that have changed in place."""
        self.recovery.take_rows(self.examples)
        self.take_edits()
        self._forget_old_rows()

    def _forget_old_rows(self) -> None:
        """A rule keeps its state, as it does from one batch to the next."""
        if not isinstance(self.config.first_method, Rule):
            # The state of the others describes the old rows.
            self.take_edits()
            self.restart(self.recovery.state().weights, ~self.diverged)

    def publish(self) -> None:
        """Bring the networks up to date with the device."""
        if self.recovery.steps_taken() != self._published_steps:
            weights = self.recovery.weights()
            if weights.are_finite:
                self._show(weights)
            else:
                self._set_aside(~np.isfinite(np.abs(weights.values).max(axis=1)))

    @contextmanager
    def moving(self) -> Iterator[None]:
        """Enclose work that moves the weights. The networks are current afterwards, after Ctrl-C too."""
        self.take_edits()
        try:
            yield
        except (KeyboardInterrupt, EncogError):
            with suppress(OpenCLError):  # The networks then keep the weights that they had.
                self.publish()
            raise
        self.publish()
        if self.ranks.size > 1 and len(set(self.ranks.gathered(zlib.crc32(self._published.values.data)))) > 1:
            raise EncogError("The ranks' weights have drifted apart. Resume a checkpoint on machines of one kind.")

    def advance(self, iterations: int, *, with_history: bool) -> Burst:
        """Run one burst of at most so many iterations, and set aside any member that diverges in it."""
        if self.recovery.is_switch_due:
            self.publish()  # It sets aside a member whose last step overflowed.
            self.recovery.switch()
        burst = self.recovery.advance(iterations, with_history=with_history)
        self.last_known_iteration += len(burst.losses)
        if any(burst.stop.tolist()) and (failed := (burst.stop == Stop.DIVERGED) & ~self.diverged).any():
            self._set_aside(failed)
        return burst

    def take_lone_step(self) -> Floats | None:
        """One network's iteration of one step, by a way that spares a loop of them most of its Python. Return the loss.

        None means that something needs the usual way, and that no step has been taken.
        """
        if self.ranks.size > 1 or self.members > 1 or self._edited() is not None:
            return None
        self.best = None
        try:
            losses = self.recovery.take_lone_step()
        except (KeyboardInterrupt, EncogError):
            with suppress(OpenCLError):
                self.publish()
            raise
        if losses is not None:
            self.last_known_iteration += 1
            self.publish()
            self.warn_of_idle_steps()
        return losses

    def carry_on(self, chosen: Flags) -> None:
        """Let the chosen members run again, whatever had stopped them."""
        self.recovery.retry(lambda optimizer: optimizer.carry_on(chosen))

    def _revive(self, chosen: Flags) -> None:
        self.diverged, self._reported = self.diverged & ~chosen, self._reported & ~chosen
        self.carry_on(chosen)

    def _set_aside(self, failed: Flags) -> None:
        now = self.recovery.state()
        # A member whose last step overflowed has not been noticed yet.
        failed = failed | ~np.isfinite(now.weights).all(axis=1)
        self.recovery.retry(lambda optimizer: optimizer.stop(failed, Stop.DIVERGED))
        previous = self.recovery.retry(lambda optimizer: optimizer.previous_weights())
        self.restart(picked(now.counters["steps"] > 0, previous, self._published.values), failed)
        self.diverged = self.diverged | failed
        if not self.diverged.all():
            return
        self._revive(self.diverged)
        advice = "Scale the inputs and targets to about 1"
        if now.counters["steps"].any() and isinstance(self.config.first_method, Rule):
            advice = f"Lower the learning rate or the largest step. {advice} if they are not"
        kept = "The network keeps its" if len(failed) == 1 else "That goes for every member, and each keeps its"
        raise DivergenceError(
            f"Training{self._where} diverged after {self.iteration} iterations: the loss or a weight is no longer "
            f"finite in {self.recovery.precision}. {kept} last finite weights. {self._suspect_formula()}{advice}."
        )

    def _suspect_formula(self) -> str:
        """Sentences on where a user's own formula may have no finite value, for a message."""
        if (terms := self._terms_of_loss) and terms.equations:
            singularity = terms.first_singularity(self.examples.data, self.residuals(self.examples))
            if singularity:
                return f"{singularity}. Leave out any points at which the equation is singular. "
        if isinstance(terms.data_loss if terms else self.config.loss, TracedLoss):
            return "Your loss and its derivative must be finite at every output, so check its logarithms and roots. "
        return ""

    def warn_of_idle_steps(self) -> None:
        """Warn if further iterations can no longer change the weights."""
        self._warn_of_shrunken_steps()
        if (end := self._schedule_end) and self.iteration > end:
            warn(
                f"The schedule ended after {end:,} iterations at a learning rate of 0, so later ones change "
                "nothing. Give it more iterations, or a `final` share above 0."
            )

    def _warn_of_shrunken_steps(self) -> None:
        """The state has to be read from the device for this, so it is done ever more rarely."""
        if (steps := self.last_known_iteration * self._rprop_batches) < self._next_look_at_steps:
            return
        self._next_look_at_steps = 2 * steps
        if np.median(self.recovery.state().rule_state["step"]) < 2 * Rprop.MIN_STEP:
            self._rprop_batches = 0
            warn(
                "The noise of mini-batches has shrunk RPROP's steps to their floor, so it has stopped learning. "
                "Use method 'adam', or leave batch_size out."
            )

    def warn_of_divergence(self) -> None:
        """Name the members that have diverged since the last warning."""
        if self.diverged is self._reported:
            return
        failed, self._reported = np.flatnonzero(self.diverged & ~self._reported).tolist(), self.diverged
        if failed:
            listed = ", ".join(map(str, failed[:10])) + (", ..." if len(failed) > 10 else "")
            count = f"{len(failed)} of {len(self.diverged)} networks{self._where}"
            warn(f"{count} diverged and were set aside: number {listed}.")

    def _terms(self, examples: Examples, start: int, stop: int) -> Floats:
        terms = examples.terms_between(start, stop)
        if not terms.all():
            whose = f" for member {np.argmin(terms)}" if len(terms) > 1 else ""
            raise DataError(f"Rows {start} to {stop - 1} all have sample_weight 0{whose}, so they have no mean loss.")
        return terms

    def mean_loss(self, examples: Examples) -> Floats:
        """Each member's loss on these rows, without any penalty."""
        return self.recovery.retry(lambda optimizer: optimizer.mean_loss(examples))

    def residuals(self, examples: Examples) -> Floats:
        """Rows by residuals, for a loss on derivatives."""
        return self.recovery.retry(lambda optimizer: optimizer.engine.residuals(examples, self.weights()[0]))

    def loss(self) -> Floats:
        """The training loss of the published weights. A member for which it is not finite has diverged."""
        loss: Floats = self.mean_loss(self.examples) + self.recovery.optimizer.penalty(self.weights())[0]
        if (failed := ~np.isfinite(loss) & ~self.diverged).any():
            self._set_aside(failed)
            return self.loss()
        return loss

    @np.errstate(all="ignore")
    def gradient(self, examples: Examples, start: int, stop: int) -> tuple[Floats, Floats]:
        """Each member's loss and gradient over a range of rows. Only the training rows' have the penalty."""
        terms = self._terms(examples, start, stop)
        local_range = examples.local_range(start, stop)
        loss, gradient = self.recovery.retry(
            lambda optimizer: optimizer.engine.summed_gradient(optimizer.rows_of(examples), Selection(*local_range))
        )
        penalty, penalty_gradient = self.recovery.optimizer.penalty(self.weights())
        if examples is not self.examples:
            penalty, penalty_gradient = 0 * penalty, 0 * penalty_gradient
        if not (np.isfinite(loss + penalty) & np.isfinite(gradient).all(axis=1)).any():
            raise DivergenceError(
                f"The loss or its gradient overflows {self.recovery.precision} at these weights. "
                f"{self._suspect_formula()}Scale the inputs and targets to about 1, or raise the precision."
            )
        return loss / terms + penalty, gradient / terms[:, None] + penalty_gradient

    def checkpoint(self) -> Checkpoint:
        """All that is needed to go on from here. Every rank must ask for it."""
        best = self.recovery.best() if self.monitoring else self.best
        best = best and replace(best, weights=self._with_frozen(HostWeights.of(best.weights)).values)
        state = replace(self.recovery.state(), weights=self.weights())
        examples, local_weights = self.examples, self.examples.member_weights
        member_weights = None if local_weights is None else np.hstack(self.ranks.gathered(local_weights))
        stopping = replace(self.stopping, validation=self.validation.fingerprint) if self.validation else self.stopping
        return Checkpoint(
            self.config,
            state,
            examples.all_rows,
            member_weights,
            best,
            stopping,
            self.attachment,
            None if self._has_new_rows else examples.fingerprint,
            self.recovery.stored_setting,
            self._terms_of_loss.traced_equations() if self._terms_of_loss else (),
        )
