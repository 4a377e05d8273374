"""What the trainer of one network and the trainer of many have in common."""

import math
import secrets
import threading
from collections.abc import Callable
from dataclasses import replace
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
from encogpy.methods.options import TrainingOptions
from encogpy.methods.rules import RateRule
from encogpy.methods.state import Stopping, TrainingConfig, TrainState, clock_of
from encogpy.nn.bundle import networks_of
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Model, members_of, weights_of, without
from encogpy.nn.first_weights import highest_frequency
from encogpy.nn.losses import OutputError, as_loss
from encogpy.nn.network import FlatNetwork, topology_of
from encogpy.nn.topology import Topology
from encogpy.optim.select import checked_precision, require_steady_signs
from encogpy.runtime.devices import Device
from encogpy.runtime.mpi import ranks_of
from encogpy.runtime.profile import Profile, Recorder
from encogpy.support.arrays import Floats, Integers
from encogpy.support.attributes import Guarded
from encogpy.support.checks import is_list, real_number, whole_number
from encogpy.support.paths import PathLike
from encogpy.support.ranks import Ranks
from encogpy.support.spelling import option_name
from encogpy.training.fit_loop import FitLoop
from encogpy.training.given_rows import GivenRows
from encogpy.training.options import TrainerOptions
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


def _count_or_none(keyword: str, value: int | None) -> int | None:
    return None if value is None else whole_number(option_name(keyword), value, at_least=1)


def _config_for(topology: Topology, options: TrainerOptions, ranks: Ranks) -> TrainingConfig:
    """Settle the options that depend on the network or on chance."""
    method = as_methods(options.method)
    if isinstance(options.method, str):
        method = suited_to_sines(method, highest_frequency(topology))
    settled: dict[str, Any] = {
        "method": method,
        "loss": as_loss(options.loss, topology.activations[-1]),
        "seed": ranks.first(secrets.randbits(63) if options.seed is None else options.seed),
    }
    return TrainingConfig(**options.part(TrainingOptions).keywords() | settled)


def _job_for(topology: Topology, examples: Examples, config: TrainingConfig, precision: str) -> Job:
    """What an engine must be able to do for this run."""
    ranks = examples.ranks
    trained = topology.with_flat_spot(config.flat_spot, on_output=isinstance(config.loss, OutputError))
    rows = config.batch_rows(examples.all_rows) * examples.most_rows // examples.all_rows
    job = Job.over(examples.data.x, trained, config.loss, precision, rows)
    return replace(
        job,
        largest_input=max(ranks.gathered(job.largest_input)),
        ranks=ranks,
        # Each node may have been tuned to something else.
        setting=pinned_setting() if ranks.size == 1 else "",
        is_batched=config.batch_count(examples.all_rows) > 1,
        dropout=config.dropout if len(topology.layers) > 1 else 0.0,
        seed=config.seed,
    )


class BaseTrainer(Guarded):
    """Everything here has a row or an entry for each member."""

    _trains_ensembles: ClassVar[bool]
    _is_resumed = False

    def __init__(
        self, model: Model, data: Dataset | None, options: TrainerOptions, sample_weight: ArrayLike | None = None
    ) -> None:
        self._turn, self._is_fitting = threading.RLock(), False
        self._evaluated: list[GivenRows] = []
        # The training rows, and during `fit` any validation rows.
        self._given: list[GivenRows] = []
        self._ranks = ranks = ranks_of(options.comm)
        with ranks.together():
            topology = topology_of(members_of(model)[0])
            config = _config_for(topology, options, ranks)
            config.require_members(len(members_of(model)))
            if not self._is_resumed:  # Whatever a checkpoint has begun can be finished.
                require_steady_signs(config)
            precision = checked_precision(config, topology)
            self._require_one_problem(model, config, has_member_weights=sample_weight is not None)
            self._given = [GivenRows(model, config.loss, ranks, data, sample_weight, "sample_weight")]
            self._given_data, examples = data, self._given[0].examples
            self._recorder = Recorder() if options.profile else None
            job = replace(
                _job_for(topology, examples, config, precision),
                members=len(members_of(model)),
                memory_limit=options.memory_limit,
                recorder=self._recorder,
            )
            if options.expected_iterations is not None:
                job = replace(job, expected_steps=options.expected_iterations * config.batch_count(examples.all_rows))
            self._recovery = Recovery(examples, config, job, ranks.device_for(options.device), options.engine)
            self._open_run: Run | None = Run(model, examples, self._recovery)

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
    def learning_rate(self) -> float | Floats:
        """That of the method, before any schedule, or an array with each member's. Set it between iterations."""
        rates = [rule.learning_rate for rule in self._rate_rules()]
        return np.broadcast_to(rates, self._run.members) if self._trains_ensembles else rates[0]

    @learning_rate.setter
    def learning_rate(self, rate: ArrayLike) -> None:
        self._set_learning_rate(rate)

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
        changed = tuple(replace(rule, learning_rate=new) for rule, new in zip(cycle(rules), rates))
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
                run.recovery.retry(lambda optimizer: optimizer.drop(given.examples))
                given.renew()
        else:
            self._evaluated.append(given := GivenRows(run.model, run.config.loss, ranks, data))
        if len(self._evaluated) > _KEPT_DATA_SETS:
            oldest = self._evaluated.pop(0).examples
            run.recovery.retry(lambda optimizer: optimizer.drop(oldest))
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
        if target_loss is not None:
            target_loss = real_number(option_name("target_loss"), target_loss)
        stopping = Stopping(
            last_iteration=self.iteration + whole_number(option_name("iterations"), iterations, at_least=0),
            target_loss=target_loss,
            patience=_count_or_none("patience", patience),
            checkpoint_every=_count_or_none("checkpoint_every", checkpoint_every),
            by_others=by_others,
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
        """Write a checkpoint: the weights, the options and the update state, but not the data.

        Parameters
        ----------
        path : str or path
            An HDF5 file, such as "run.h5". It is replaced whole, or not at all. `load` opens it as a model too.

        Raises
        ------
        ModelFileError
            If the file cannot be written.
        """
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
        expected_iterations: int | None = None,
    ) -> Self:
        """Go on from a checkpoint. On the same device and engine, the run has the bits of an unbroken one.

        Parameters
        ----------
        path : str or path
            A checkpoint from `save`, or from `fit` with `checkpoint=`.
        data : Dataset or None
            The rows that the run began on. Other values in as many rows get a warning.
        device, engine, profile, memory_limit, comm, expected_iterations
            As for a new trainer. The checkpoint supplies all other options.

        Returns
        -------
        Trainer or EnsembleTrainer
            A trainer of this class, with the stored networks.

        Raises
        ------
        ModelFileError
            If the file has no training state, or is from the other kind of trainer.
        DataError
            If the data has another number of rows.
        """
        ranks = ranks_of(comm)
        with ranks.together():
            model, checkpoint = load_with_checkpoint(path)
            is_several = not isinstance(networks_of(model), FlatNetwork)
            kind = "EnsembleTrainer" if is_several else "Trainer"
            anew = f"start a new run with {kind}(load(path), data)."
            if checkpoint is None:
                raise ModelFileError(f"{path} holds weights but no training state. {anew[0].upper()}{anew[1:]}")
            if is_several != cls._trains_ensembles:
                raise ModelFileError(f"{path} was saved by the other kind of trainer. Use {kind}.resume.")
            resumption = Resumption(model, checkpoint, data, ranks)
            if resumption.rows not in (0, checkpoint.rows):
                raise DataError(
                    f"{path} was trained on {checkpoint.rows} rows, and this data has {resumption.rows}. "
                    f"To train on other data, {anew}"
                )
            trainer = cls.from_resumption(
                resumption,
                device=device,
                engine=engine,
                profile=profile,
                memory_limit=memory_limit,
                expected_iterations=expected_iterations,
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
            `device`, `engine`, `profile`, `memory_limit` and `expected_iterations`, as `resume` takes them.
        """
        checkpoint = resumption.checkpoint
        options = checkpoint.config.keywords() | resumption.member_weights | {"comm": resumption.ranks}
        trainer = cls.__new__(cls)
        trainer._is_resumed = True
        initialise: Callable[..., None] = cls.__init__
        with pinned(checkpoint.setting):
            initialise(trainer, resumption.model, resumption.data, **placement, **options)
        run = trainer._run
        run.best, run.stopping, run.examples.fingerprint = checkpoint.best, checkpoint.stopping, resumption.fingerprint
        run.restore(checkpoint.state)
        return trainer
