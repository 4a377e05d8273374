"""What the trainer of one network and the trainer of many have in common."""

import math
import secrets
import threading
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import wraps
from itertools import cycle
from typing import Any, ClassVar, NoReturn, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from encogpy.engines.data.examples import Examples
from encogpy.engines.engine import Job
from encogpy.engines.tuned import pinned, pinned_setting
from encogpy.errors import AttributeUseError, CopyError, DataError, ModelFileError, OptionError, warn
from encogpy.formats.hdf5.attachment import Attachment
from encogpy.formats.models import load_with_checkpoint, require_checkpoint_suffix, require_model_destination
from encogpy.methods.catalog import as_methods, suited_to_sines
from encogpy.methods.rules import RateRule
from encogpy.methods.state import Stopping, TrainingConfig, TrainState, clock_of
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Ensemble, Model, members_of, weights_of, without
from encogpy.nn.first_weights import highest_frequency
from encogpy.nn.losses import OutputError, as_loss
from encogpy.nn.network import topology_of
from encogpy.optim.select import checked_precision, require_steady_signs
from encogpy.runtime.devices import Device
from encogpy.runtime.mpi import ranks_of
from encogpy.runtime.profile import Profile, Recorder
from encogpy.support.arrays import Floats, Integers
from encogpy.support.attributes import Guarded
from encogpy.support.checks import is_list, real_number, whole_number
from encogpy.support.paths import PathLike
from encogpy.support.subclasses import is_ours
from encogpy.training.fit_loop import FitLoop
from encogpy.training.given_rows import GivenRows
from encogpy.training.recovery import Recovery
from encogpy.training.results import EnsembleProgress, FitResult
from encogpy.training.resuming import Resumption
from encogpy.training.run import Run

Function = TypeVar("Function", bound=Callable[..., Any])

_KEPT_DATA_SETS = 4


def _together(method: Function) -> Function:
    """An error in the method, on any rank, is raised on all. Threads take turns."""

    @wraps(method)
    def wrapped(trainer: "BaseTrainer", *arguments: Any, **options: Any) -> Any:
        with trainer._turn, trainer._ranks.together():
            return method(trainer, *arguments, **options)

    return cast(Function, wrapped)


def _never(progress: EnsembleProgress) -> bool:
    return False


class BaseTrainer(Guarded):
    """Everything here has a row or an entry for each member."""

    _trains_ensembles: ClassVar[bool]
    _is_resumed = False

    def __init__(self, model: Model, data: Dataset | None, keywords: Mapping[str, Any]) -> None:
        """`keywords` has the arguments of a subclass, by name."""
        self._turn, self._is_fitting = threading.RLock(), False
        self._evaluated: list[GivenRows] = []
        # The training rows, and during `fit` any validation rows.
        self._given: list[GivenRows] = []
        self._ranks = ranks = ranks_of(keywords["comm"])
        sample_weight, memory_limit = keywords.get("sample_weight"), keywords["memory_limit"]
        with ranks.together():
            members, topology = len(members_of(model)), topology_of(members_of(model)[0])
            options = {field.name: keywords[field.name] for field in fields(TrainingConfig)}
            options["seed"] = ranks.first(secrets.randbits(63) if options["seed"] is None else options["seed"])
            options.update(
                method=as_methods(options["method"]), loss=as_loss(options["loss"], topology.activations[-1])
            )
            if isinstance(keywords["method"], str):
                options["method"] = suited_to_sines(options["method"], highest_frequency(topology))
            config = TrainingConfig(**options)
            config.require_members(members)
            if not self._is_resumed:  # A run that release 0.4.0 began with these options can still be finished.
                require_steady_signs(config)
            precision = checked_precision(config, topology)
            self._require_one_problem(model, config, sample_weight is not None)
            self._given = [GivenRows(model, config.loss, ranks, data, sample_weight, "sample_weight")]
            self._given_data, examples = data, self._given[0].examples

            self._recorder = Recorder() if keywords["profile"] else None
            trained = topology.with_flat_spot(config.flat_spot, on_output=isinstance(config.loss, OutputError))
            rows = config.batch_rows(examples.all_rows) * examples.most_rows // examples.all_rows
            job = Job.over(examples.data.x, trained, config.loss, precision, rows)
            limit = None if memory_limit is None else whole_number("memory_limit", memory_limit, at_least=1)
            job = replace(job, largest_input=max(ranks.gathered(job.largest_input)), memory_limit=limit)
            job = replace(
                job,
                recorder=self._recorder,
                members=members,
                ranks=ranks,
                # Each node may have been tuned to something else.
                setting=pinned_setting() if ranks.size == 1 else "",
                is_batched=config.batch_count(examples.all_rows) > 1,
            )
            job = replace(job, dropout=config.dropout if len(topology.layers) > 1 else 0.0, seed=config.seed)
            self._recovery = Recovery(examples, config, job, ranks.device_for(keywords["device"]), keywords["engine"])
            self._open_run: Run | None = Run(model, examples, self._recovery)

    def _require_one_problem(self, model: Model, config: TrainingConfig, has_member_weights: bool) -> None:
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

    def _follow_data(self, *, thorough: bool = False) -> None:
        """Honour any change that the user made to the arrays. NumPy would see it, and so every device must."""
        run = self._run
        if not any(given.has_changed(thorough=thorough) for given in self._given):
            return
        try:
            for given in self._given:  # Validation may share the training rows, so all are renewed.
                given.renew()
        finally:
            run.take_new_rows()

    @property
    def _run(self) -> Run:
        if self._open_run is None:
            raise OptionError("This trainer is closed. Make a new one to go on: the network has its weights.")
        return self._open_run

    def close(self) -> None:
        """Give back the device's memory now. The network keeps its weights."""
        with self._turn:
            if self._is_fitting:
                raise AttributeUseError("A callback cannot close its trainer. Return True to stop the run.")
            if self._open_run:
                self._recovery.close()
                self._open_run = self._given_data = None
                self._given, self._evaluated = [], []

    def _advice_on(self, name: str) -> str:
        rate = "trainer.learning_rate, with a method that has one, such as Adam"
        if name in ("lr", "eta", "alpha") or "rate" in name:
            return f"Set {rate}."
        return f"A trainer's options are fixed, so make a new one for the same network. Only {rate}, can be set."

    def __reduce__(self) -> NoReturn:
        raise CopyError("A trainer cannot be copied or pickled. Save a checkpoint, and resume that.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        where = f"{self.device}, {self.engine} engine, {self.precision}"
        return f"<{type(self).__name__}: {self._recovery.config.first_method.name} on {where}>"

    @property
    def device(self) -> Device:
        """Where the training runs."""
        return self._recovery.device

    @property
    def engine(self) -> str:
        """The name of the engine that runs."""
        return self._recovery.engine_name

    @property
    def precision(self) -> str:
        """The precision in use, which is never lower than the one asked for."""
        return self._recovery.precision

    @property
    def streaming(self) -> bool:
        """Whether the training rows pass through the device in slices, because they do not fit there."""
        return self._recovery.streams

    @property
    def iteration(self) -> int:
        """The iterations done so far, those before a resumed checkpoint included."""
        if not self._turn.acquire(blocking=False):
            return self._run.last_known_iteration  # Another thread is training.
        try:
            return clock_of(self._recovery.counters())[0]
        finally:
            self._turn.release()

    @property
    def model(self) -> Model:
        """The network or the ensemble in training, less any members that have diverged."""
        return without(self._run.model, self._run.diverged)

    @property
    def kept_iterations(self) -> Integers:
        """For each network, the iteration whose weights the last `fit` left to it. 0 means its first weights."""
        return self._run.kept_iterations.copy()

    @property
    def stopping(self) -> Stopping:
        """What an unfinished `fit` was told. With none, its `last_iteration` is None."""
        return self._run.stopping

    @property
    def state(self) -> TrainState:
        """The weights, the method's memory and the counters, for another trainer's `take_state`."""
        return self._run.recovery.state()

    def take_state(self, state: TrainState) -> None:
        """Go on with the memory and the counters of an earlier trainer of the same networks, which keep their weights.

        Parameters
        ----------
        state : TrainState
            That trainer's `state`. If its method was of another kind, this one starts afresh.
        """
        if state.rule_state.keys() == self.state.rule_state.keys():
            self._run.restore(replace(state, weights=weights_of(self._run.model)))

    def attach(self, attachment: Attachment) -> None:
        """Make this run one step of a larger job, whose own state goes into every checkpoint.

        The end of `fit` then writes no checkpoint, and one that is saved later still counts as unfinished.

        Parameters
        ----------
        attachment : Attachment
            What the job needs to go on. It replaces any earlier one.
        """
        self._run.attachment = attachment

    def prepare_to_save(self) -> None:
        """Hash the training rows now, so that a checkpoint after a signal is quick."""
        _ = self._run.examples.fingerprint

    @property
    def learning_rate(self) -> Any:
        """That of the method, before any schedule, or an array with each member's. Set it between iterations."""
        if "learning_rate" in vars(self):
            return vars(self)["learning_rate"]
        rates = [own.learning_rate for own in self._rate_rules()]
        return np.broadcast_to(rates, self._run.members) if self._trains_ensembles else rates[0]

    @learning_rate.setter
    def learning_rate(self, rate: ArrayLike) -> None:
        has_rate = hasattr(self, "_recovery") and isinstance(self._recovery.config.first_method, RateRule)
        if has_rate or is_ours(type(self)):
            self._set_learning_rate(rate)
            vars(self).pop("learning_rate", None)
        else:
            vars(self)["learning_rate"] = rate

    def _rate_rules(self) -> list[RateRule]:
        config = self._recovery.config
        if not isinstance(config.first_method, RateRule):
            raise AttributeUseError(f"{config.first_method.name} has no learning_rate. Adam and backprop have one.")
        return cast(list[RateRule], list(config.methods))

    @_together
    def _set_learning_rate(self, rate: Any) -> None:
        run, rules = self._run, self._rate_rules()
        rates = list(rate) if self._trains_ensembles and is_list(rate) else [rate] * len(rules)
        if len(rates) not in (len(rules), run.members):
            raise OptionError(f"learning_rate must be one for all, or one for each of {run.members} networks.")
        changed = tuple(replace(rule, learning_rate=own) for rule, own in zip(cycle(rules), rates))
        self._ranks.require_same("learning_rate", changed)
        run.recovery.reconfigure(replace(run.config, method=changed if len(changed) > 1 else changed[0]))

    @property
    def profile(self) -> Profile | None:
        """The time spent by kernel and device, if the trainer was made with `profile=True`."""
        return Profile(self._recorder) if self._recorder else None

    @_together
    def _iterate(self, n: int) -> Floats:
        run, remaining = self._run, whole_number("The number of iterations", n, at_least=1)
        self._ranks.require_same("number of iterations", remaining)
        with run.moving():
            run.best = None
            run.carry_on(~run.diverged)
            while remaining:
                self._follow_data()
                burst = run.advance(remaining, with_history=False)
                remaining -= len(burst.losses)
        run.warn_of_divergence()
        run.warn_of_idle_steps()
        return np.where(run.diverged, math.nan, burst.losses[-1])

    @_together
    def _evaluate(self, start: int, size: int | None, data: Dataset | None) -> tuple[Floats, Floats]:
        examples = self._examples_of(data, thorough=size is None)
        rows = examples.all_rows
        self._ranks.require_same("start and size", (start, size))
        start = whole_number("start", start, at_least=0)
        stop = rows if size is None else start + whole_number("size", size, at_least=1)
        if not start < stop <= rows:
            raise DataError(f"start={start} and size={size} reach past the data, which has {rows} rows.")
        self._run.take_edits()
        return self._run.gradient(examples, start, stop)

    def _examples_of(self, data: Dataset | None, *, thorough: bool) -> Examples:
        """Beside the training rows, the latest few data sets stay on the device."""
        run, ranks = self._run, self._ranks
        if all(ranks.gathered(data is None or data is self._given_data)):
            self._follow_data()
            return run.examples
        place = next((index for index, given in enumerate(self._evaluated) if given.data is data), None)
        if set(ranks.gathered(place)) == {place} and place is not None:
            self._evaluated.append(given := self._evaluated.pop(place))
            if given.has_changed(thorough=thorough):
                run.recovery.retry(lambda own: own.drop(given.examples))
                given.renew()
        else:
            self._evaluated.append(given := GivenRows(run.model, run.config.loss, ranks, data))
        if len(self._evaluated) > _KEPT_DATA_SETS:
            oldest = self._evaluated.pop(0).examples
            run.recovery.retry(lambda own: own.drop(oldest))
        return given.examples

    @_together
    def _fit(
        self,
        iterations: int,
        target_loss: float | None,
        held_out: tuple[Dataset | None, ArrayLike | None],
        patience: int | None,
        progress: bool | None,
        callback: Callable[[EnsembleProgress], object] | None,
        checkpoint: PathLike | None,
        checkpoint_every: int | None,
        by_others: bool = False,
    ) -> list[FitResult]:
        self._follow_data(thorough=True)
        ranks, validation = self._ranks, self._validation(*held_out)
        ranks.require_same("iterations, target_loss and patience", (iterations, target_loss, patience))
        checkpoint, checkpoint_every = ranks.first((checkpoint, checkpoint_every))
        if any(ranks.gathered(callback is not None)) and callback is None:
            callback = _never
        if checkpoint is not None:
            require_checkpoint_suffix(checkpoint)
            if ranks.rank == 0:
                require_model_destination(checkpoint)
            self.prepare_to_save()
        elif checkpoint_every is not None:
            raise OptionError("checkpoint_every needs a file to write to: pass checkpoint= as well.")
        if callback is not None and not callable(callback):
            raise OptionError(f"callback must be a function, not {callback!r}.")
        if patience is not None and validation is None and getattr(self._run.config.first_method, "bayesian", False):
            raise OptionError(
                "Bayesian regularisation keeps changing the training loss, so patience needs validation rows. "
                "It also stops by itself without either."
            )
        stopping = Stopping(
            self.iteration + whole_number("iterations", iterations, at_least=0),
            None if target_loss is None else real_number("target_loss", target_loss),
            None if patience is None else whole_number("patience", patience, at_least=1),
            None,
            None if checkpoint_every is None else whole_number("checkpoint_every", checkpoint_every, at_least=1),
            by_others,
        )

        def call_back(report: EnsembleProgress) -> object:
            stops = callback and callback(report)
            self._follow_data()
            return stops

        examples = validation.examples if validation else None
        try:
            self._is_fitting, self._given[1:] = True, [validation] if validation else []
            results = FitLoop(self._run, stopping, examples, progress, call_back if callback else None, checkpoint)()
        finally:
            self._is_fitting, self._given[1:] = False, []
        self._run.warn_of_divergence()
        self._run.warn_of_idle_steps()
        return results

    def _validation(self, data: Dataset | None, member_weights: ArrayLike | None) -> GivenRows | None:
        if not any(self._ranks.gathered(data is not None)):
            return None
        run = self._run
        self._ranks.require_same("use of validation_weight", member_weights is not None)
        same_data = self._given[0] if data is self._given_data else None
        try:
            return GivenRows(
                run.model, run.config.loss, self._ranks, data, member_weights, "validation_weight", same_data
            )
        except DataError as error:
            raise DataError(f"In the validation data, {error}") from error

    @_together
    def save(self, path: PathLike) -> None:
        """Write a checkpoint: the weights, the options and the update state, but not the data."""
        require_checkpoint_suffix(path)
        self._run.take_edits()
        self._run.save(path)

    @classmethod
    def resume(
        cls,
        path: PathLike,
        data: Dataset | None,
        device: str | Device = "auto",
        *,
        engine: str = "auto",
        profile: bool = False,
        memory_limit: int | None = None,
        comm: Any = None,
    ) -> Self:
        """Go on from a checkpoint. On the same device and engine, the run has the bits of an unbroken one."""
        ranks = ranks_of(comm)
        with ranks.together():
            model, checkpoint = load_with_checkpoint(path)
            kind = "EnsembleTrainer" if isinstance(model, Ensemble) else "Trainer"
            anew = f"start a new run with {kind}(load(path), data)."
            if checkpoint is None:
                raise ModelFileError(f"{path} holds weights but no training state. {anew[0].upper()}{anew[1:]}")
            if isinstance(model, Ensemble) != cls._trains_ensembles:
                raise ModelFileError(f"{path} was saved by the other kind of trainer. Use {kind}.resume.")
            resumption = Resumption(model, checkpoint, data, ranks)
            if resumption.rows not in (0, checkpoint.rows):
                raise DataError(
                    f"{path} was trained on {checkpoint.rows} rows, and this data has {resumption.rows}. "
                    f"To train on other data, {anew}"
                )
            trainer = cls.from_resumption(
                resumption, device=device, engine=engine, profile=profile, memory_limit=memory_limit
            )
            if not resumption.has_same_data:
                warn(f"{path} was trained on other data, so its update state may not suit. If that is meant, {anew}")
            return trainer

    @classmethod
    def from_resumption(cls, resumption: Resumption, **placement: Any) -> Self:
        """Go on as `resume` does, from a checkpoint that the caller has read and compared with its data.

        Parameters
        ----------
        resumption : Resumption
            The model, its checkpoint and the data.
        **placement
            `device`, `engine`, `profile` and `memory_limit`, as `resume` takes them.
        """
        checkpoint = resumption.checkpoint
        options = checkpoint.config.as_options() | resumption.member_weights | {"comm": resumption.ranks}
        trainer = cls.__new__(cls)
        trainer._is_resumed = True
        initialise: Callable[..., None] = cls.__init__
        with pinned(checkpoint.setting):
            initialise(trainer, resumption.model, resumption.data, **placement, **options)
        run = trainer._run
        run.best, run.stopping, run.examples.fingerprint = checkpoint.best, checkpoint.stopping, resumption.fingerprint
        run.restore(checkpoint.state)
        return trainer
