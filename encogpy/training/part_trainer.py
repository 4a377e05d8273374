"""The training of networks of one topology: all of a network or an ensemble, or one part of a mixture."""

import math
import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from encogpy.engines.data.examples import Examples
from encogpy.engines.engine import Job
from encogpy.engines.tuned import pinned_setting
from encogpy.errors import AttributeUseError, DataError, OptionError
from encogpy.formats.hdf5.checkpoint import Checkpoint
from encogpy.methods.catalog import as_methods, suited_to_sines
from encogpy.methods.options import TrainingOptions
from encogpy.methods.rules import RateRule, Rule
from encogpy.methods.state import TrainingConfig, TrainState, at_start_of_epoch
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Model, members_of, weights_of
from encogpy.nn.equations.equation import Equation
from encogpy.nn.equations.terms import Terms
from encogpy.nn.first_weights import highest_frequency
from encogpy.nn.losses.catalog import as_loss
from encogpy.nn.losses.elementwise import Cotangent, OutputError
from encogpy.nn.losses.loss import Loss
from encogpy.nn.losses.traced import trace_loss
from encogpy.nn.mixture import Part
from encogpy.nn.network import topology_of
from encogpy.nn.topology import Topology
from encogpy.optim.select import checked_precision, require_steady_signs
from encogpy.runtime.profile import Recorder
from encogpy.support.arrays import Floats
from encogpy.support.checks import whole_number
from encogpy.support.ranks import Ranks
from encogpy.training.equations import terms_for
from encogpy.training.given_rows import GivenRows
from encogpy.training.options import TrainerOptions
from encogpy.training.recovery import Recovery, job_on
from encogpy.training.resuming import local_rows
from encogpy.training.run import Run

_KEPT_DATA_SETS = 4


def _loss_for(topology: Topology, loss: Any, data: Any, ranks: Ranks) -> Loss:
    """A user's function is traced for the columns that the targets have."""
    outputs, output = topology.sizes[-1], topology.activations[-1]
    if isinstance(loss, Loss) or not callable(loss):
        return as_loss(loss, output)
    has_rows = isinstance(data, Dataset) and len(data)
    targets = max(ranks.gathered(math.prod(data.y.shape[1:]) if has_rows else 0))
    has_class_indices = output.name == "softmax" and targets == 1
    return trace_loss(loss, outputs, outputs if has_class_indices or not targets else targets, output)


def _config_for(topology: Topology, options: TrainerOptions, loss: Loss, ranks: Ranks) -> TrainingConfig:
    """Settle the options that depend on the network or on chance."""
    method = as_methods(options.method)
    if isinstance(options.method, str):
        method = suited_to_sines(method, highest_frequency(topology))
    settled: dict[str, Any] = {
        "method": method,
        "loss": loss,
        "seed": ranks.first(secrets.randbits(63) if options.seed is None else options.seed),
        "freeze": topology.freezing(options.freeze).frozen,
    }
    return TrainingConfig(**options.part(TrainingOptions).keywords() | settled)


def _job_for(
    topology: Topology, examples: Examples, config: TrainingConfig, precision: str, terms: Terms | None
) -> Job:
    """What an engine must be able to do for this run."""
    ranks = examples.ranks
    trained = topology.with_flat_spot(config.flat_spot, on_output=isinstance(config.loss, OutputError))
    trained = trained.freezing(config.freeze)
    job = Job(
        replace(trained, unknowns=len(terms.first_values)) if terms else trained,
        terms.loss if terms else config.loss,
        precision,
        rows=1,
        ranks=ranks,
        # Each node may have been tuned to something else.
        setting=pinned_setting() if ranks.size == 1 else "",
        may_be_persistent=isinstance(config.first_method, Rule) and ranks.size == 1,
        dropout=config.dropout if len(topology.layers) > 1 else 0.0,
        seed=config.seed,
    )
    return job_on(examples, config, job)


class PartTrainer:
    """A run, with the rows that the user gave for it. Its trainer sees to threads, and to errors on other ranks."""

    def __init__(
        self,
        part: Part,
        data: Dataset | None,
        options: TrainerOptions,
        sample_weight: ArrayLike | None,
        *,
        ranks: Ranks,
        recorder: Recorder | None,
        is_resumed: bool,
        where: str,
        equations: Sequence[Equation] = (),
    ) -> None:
        self._part, self._ranks, self._options, self._recorder = part, ranks, options, recorder
        # The trainer that takes the steps from cotangents. While it `_is_stepping`, it has the update state.
        self._stepper: PartTrainer | None = None
        self._is_stepping = False
        self._evaluated = list[GivenRows]()
        topology = topology_of(members_of(part)[0])
        rows = local_rows(part, data, ranks) if callable(options.loss) else None
        config = _config_for(topology, options, _loss_for(topology, options.loss, rows, ranks), ranks)
        config.require_members(len(members_of(part)))
        if not is_resumed:  # Whatever a checkpoint has begun can be finished.
            require_steady_signs(config)
        precision = checked_precision(config, topology)
        self._require_one_problem(part, config, has_member_weights=sample_weight is not None)
        self.terms = terms_for(part, config, data, equations, ranks)
        self._loss = self.terms.loss if self.terms else config.loss
        # The training rows, and during `fit` any validation rows.
        self._given = [self._given_rows(data, sample_weight, "sample_weight", is_training=True)]
        examples = self._given[0].examples
        job = replace(
            _job_for(topology, examples, config, precision, self.terms),
            members=len(members_of(part)),
            memory_limit=options.memory_limit,
            recorder=recorder,
        )
        if options.expected_iterations is not None:
            job = replace(job, expected_steps=options.expected_iterations * config.batch_count(examples.all_rows))
        self._recovery = Recovery(examples, config, job, ranks.device_for(options.device), options.engine)
        self._open_run: Run | None = Run(part, examples, self._recovery, where, self.terms)

    def _given_rows(
        self, data: Any, weights: ArrayLike | None = None, name: str = "", *, is_training: bool = False, **related: Any
    ) -> GivenRows:
        """Only the training rows have the points of equations among them."""
        join = partial(self.terms.rows, with_equations=is_training) if self.terms else None
        if is_training and getattr(data, "dy_dx", None) is not None and not (self.terms and self.terms.has_slopes):
            raise DataError("These rows have dy_dx, and the trainer was made for rows without. Make a new one.")
        return GivenRows(self._part, self._loss, self._ranks, data, weights, name, join=join, **related)

    def _require_one_problem(self, model: Model, config: TrainingConfig, *, has_member_weights: bool) -> None:
        ranks, net = self._ranks, members_of(model)[0]
        if ranks.size == 1:
            return
        if net.topology.is_recurrent:
            raise OptionError("A network with context layers takes its rows as one sequence, which ranks cannot share.")
        ranks.require_same("network", net.topology)
        ranks.require_same("encoding", net.encoding)
        ranks.require_same("number of networks", len(members_of(model)))
        ranks.require_same("options", config)
        ranks.require_same("use of sample_weight", has_member_weights)

    def follow_data(self, *, thorough: bool = False) -> None:
        """Honour any change that the user made to the arrays. NumPy would see it, and so every device must."""
        run = self.run
        if not any(given.has_changed(thorough=thorough) for given in self._given):
            return
        try:
            for given in self._given:  # Validation may share the training rows, so all are renewed.
                given.renew()
        finally:
            run.take_changed_rows()

    def checked_rows(self, data: Dataset | None, member_weights: ArrayLike | None) -> GivenRows:
        """Rows for `take_rows`."""
        run = self.run
        if member_weights is None and run.examples.member_weights is not None:
            raise OptionError("Each network has its own weights for the old rows. Give sample_weight for the new ones.")
        self._ranks.require_same("use of sample_weight", member_weights is not None)
        return self._given_rows(data, member_weights, "sample_weight", is_training=True, earlier=run.examples)

    def take_rows(self, given: GivenRows) -> None:
        """Train on these from now on."""
        self.run.take_other_rows(given.examples)
        self._given = [given]

    def take_equation(self, place: int, equation: Equation) -> None:
        """Go on with this in the place of one that differs only in its points."""
        assert self.terms
        old, self.terms.equations[place] = self.terms.equations[place], equation
        try:
            self.take_rows(self.checked_rows(self._given[0].data, None))
        except BaseException:
            self.terms.equations[place] = old
            raise

    def step(self, data: Dataset) -> None:
        """Take one step on rows whose targets are the derivatives of the mean loss by the outputs."""
        if not self._is_stepping:
            self._hand_state_over(data)
        assert self._stepper
        self._stepper.take_rows(self._stepper.checked_rows(data, None))
        self._stepper.iterate(1, has_new_rows=True)

    def _hand_state_over(self, data: Dataset) -> None:
        run = self.run
        config = replace(run.config, loss=Cotangent(), batch_size=None)
        if not isinstance(config.first_method, Rule):
            raise OptionError(f"{config.first_method.name} needs the loss itself, which step lacks. Use method 'adam'.")
        if run.recovery.topology.unknowns:
            raise OptionError("A cotangent says nothing of the equations' parameters, so this trainer takes no step.")
        if np.any(config.dropout):
            raise OptionError("A cotangent belongs to outputs that were computed with no dropout. Leave dropout at 0.")
        if not self._stepper:
            options = replace(self._options, **config.keywords())
            self._stepper = PartTrainer(
                self._part, data, options, None, ranks=self._ranks, recorder=self._recorder, is_resumed=True, where=""
            )
        self._stepper.recovery.reconfigure(config)
        state = run.recovery.state()
        self._stepper.take_state(replace(state, counters=at_start_of_epoch(state.counters)))
        run.best, self._is_stepping = None, True

    @property
    def last_known_iteration(self) -> int:
        """It asks the device nothing, and so is safe while another thread trains."""
        run = self._stepper._open_run if self._stepper and self._is_stepping else self._open_run
        return run.last_known_iteration if run else 0

    @property
    def recovery(self) -> Recovery:
        """That of whichever run has the update state. It outlives `close`."""
        return self._stepper.recovery if self._stepper and self._is_stepping else self._recovery

    @property
    def run(self) -> Run:
        """The run, unless the trainer is closed."""
        if self._open_run is None:
            raise OptionError("This trainer is closed. Make a new one to go on: the network has its weights.")
        if self._stepper and self._is_stepping:
            self._open_run.restore(replace(self._stepper.recovery.state(), weights=weights_of(self._open_run.model)))
            self._is_stepping = False
        return self._open_run

    def close(self) -> None:
        """Give back the device's memory, and let go of the user's rows."""
        if self._open_run:
            self._recovery.close()
            if self._stepper:
                self._stepper.close()
            self._open_run, self._given, self._evaluated = None, [], []

    def restore(self, checkpoint: Checkpoint, fingerprint: int) -> None:
        """Go on from a checkpoint, on rows that have this fingerprint."""
        run = self.run
        run.best, run.stopping, run.examples.fingerprint = checkpoint.best, checkpoint.stopping, fingerprint
        run.restore(checkpoint.state)

    def take_state(self, state: TrainState) -> None:
        """Go on with an earlier run's memory and counters, if its method was of the same kind."""
        run = self.run
        fresh = TrainState.fresh(run.config, run.weights(), state.counters["iteration"])
        if state.rule_state.keys() != fresh.rule_state.keys():
            return
        memory = {name: values.copy() for name, values in state.rule_state.items()}
        frozen = run.recovery.topology.frozen_weights
        for name in run.config.first_method.initial_arrays():  # Momentum would move a weight that is now frozen.
            memory[name][:, frozen] = fresh.rule_state[name][:, frozen]
        run.restore(TrainState(fresh.weights, memory, state.counters))

    def rate_rules(self) -> list[RateRule]:
        """One rule for all members, or one for each."""
        config = self.recovery.config
        if not isinstance(config.first_method, RateRule):
            raise AttributeUseError(f"{config.first_method.name} has no learning_rate. Adam and backprop have one.")
        return cast(list[RateRule], list(config.methods))

    def config_with_rates(self, rates: Sequence[Any]) -> TrainingConfig:
        """The options, with one learning rate for all members or one for each."""
        rules = self.rate_rules()
        pairs = zip(cycle(rules), rates) if len(rates) > 1 else zip(rules, cycle(rates))
        changed = tuple(replace(rule, learning_rate=rate) for rule, rate in pairs)
        self._ranks.require_same("learning_rate", changed)
        return replace(self.run.config, method=changed if len(changed) > 1 else changed[0])

    def iterate(self, iterations: int, *, has_new_rows: bool = False) -> Floats:
        """Return each member's last loss, or NaN if it has diverged."""
        run, remaining = self.run, iterations
        if iterations == 1:
            if not has_new_rows:
                self.follow_data()
            if (losses := run.take_lone_step()) is not None:
                return losses
        with run.moving():
            run.best = None
            run.carry_on(~run.diverged)
            while remaining:
                self.follow_data()
                burst = run.advance(remaining, with_history=False)
                remaining -= len(burst.losses)
        run.warn_of_divergence()
        run.warn_of_idle_steps()
        return np.where(run.diverged, math.nan, burst.losses[-1])

    def evaluate(self, start: int, size: int | None, data: Dataset | None) -> tuple[Floats, Floats]:
        """Each member's loss and gradient over a slice of the training rows, or of other `data`."""
        examples = self._examples_of(data, thorough=size is None)
        rows = examples.all_rows
        self._ranks.require_same("start and size", (start, size))
        start = whole_number("start", start, at_least=0)
        stop = rows if size is None else start + whole_number("size", size, at_least=1)
        if not start < stop <= rows:
            raise DataError(f"start={start} and size={size} reach past the data, which has {rows} rows.")
        self.run.take_edits()
        return self.run.gradient(examples, start, stop)

    def _examples_of(self, data: Dataset | None, *, thorough: bool) -> Examples:
        """Beside the training rows, the latest few data sets stay on the device."""
        run, ranks = self.run, self._ranks
        if all(ranks.gathered(data is None or data is self._given[0].data)):
            self.follow_data()
            return run.examples
        place = next((index for index, given in enumerate(self._evaluated) if given.data is data), None)
        if set(ranks.gathered(place)) == {place} and place is not None:
            self._evaluated.append(given := self._evaluated.pop(place))
            if given.has_changed(thorough=thorough):
                run.recovery.retry(lambda optimizer: optimizer.drop(given.examples))
                given.renew()
        else:
            self._evaluated.append(given := self._given_rows(data))
        if len(self._evaluated) > _KEPT_DATA_SETS:
            oldest = self._evaluated.pop(0).examples
            run.recovery.retry(lambda optimizer: optimizer.drop(oldest))
        return given.examples

    def validation_rows(self, data: Dataset | None, member_weights: ArrayLike | None) -> GivenRows | None:
        """The rows for a `fit` to monitor, if any rank has some."""
        if not any(self._ranks.gathered(data is not None)):
            return None
        self._ranks.require_same("use of validation_weight", member_weights is not None)
        same_data = self._given[0] if data is self._given[0].data else None
        try:
            return self._given_rows(data, member_weights, "validation_weight", same_data=same_data)
        except DataError as error:
            raise DataError(f"In the validation data, {error}") from error

    def follow_validation(self, validation: GivenRows | None) -> None:
        """Honour edits of these rows too, in place of any earlier validation rows."""
        self._given[1:] = [validation] if validation else []
