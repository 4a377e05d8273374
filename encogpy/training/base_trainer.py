"""What the trainer of one network and the trainer of many have in common."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from functools import wraps
from typing import Any, ClassVar, NoReturn, Self, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from encogpy.engines.tuned import pinned
from encogpy.errors import AttributeUseError, CopyError, DataError, ModelFileError, OptionError, warn
from encogpy.formats.hdf5 import model_file
from encogpy.formats.hdf5.attachment import Attachment
from encogpy.formats.hdf5.checkpoint import Checkpoint
from encogpy.formats.hdf5.mixture_checkpoint import common_stopping, join_checkpoints
from encogpy.formats.models import load_with_checkpoint, require_checkpoint_suffix, require_model_destination
from encogpy.methods.state import Stopping, TrainState, clock_of
from encogpy.nn.bundle import networks_of
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Model, without
from encogpy.nn.equations.equation import Equation
from encogpy.nn.mixture import Mixture
from encogpy.nn.network import FlatNetwork
from encogpy.nn.predictor import padded
from encogpy.runtime.devices import Device
from encogpy.runtime.mpi import ranks_of
from encogpy.runtime.profile import Profile, Recorder
from encogpy.support.arrays import Floats, Integers
from encogpy.support.attributes import Guarded
from encogpy.support.checks import is_list, real_number, whole_number
from encogpy.support.paths import PathLike
from encogpy.support.spelling import option_name
from encogpy.training.cotangents import cotangent_rows
from encogpy.training.fan_out import FanOut, join, keywords_for
from encogpy.training.fit_loop import FitLoop
from encogpy.training.options import TrainerOptions
from encogpy.training.part_trainer import PartTrainer
from encogpy.training.recovery import Recovery
from encogpy.training.results import EnsembleProgress, FitResult
from encogpy.training.resuming import Resumption
from encogpy.training.run import Run

Function = TypeVar("Function", bound=Callable[..., Any])

# A mixture has a state for each of its parts.
TrainerState: TypeAlias = TrainState | tuple[TrainState, ...]


def _together(method: Function) -> Function:
    """An error in the method, on any rank, is raised on all. Threads take turns."""

    @wraps(method)
    def wrapped(trainer: "BaseTrainer", *arguments: Any, **options: Any) -> Any:
        with trainer._turn, trainer._ranks.together():
            return method(trainer, *arguments, **options)

    return cast(Function, wrapped)


def _never(progress: EnsembleProgress) -> bool:
    """The callback of a rank that has none while others do, so that all stop to report at the same times."""
    return False


def _distinct(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))


def _count_or_none(keyword: str, value: int | None) -> int | None:
    return None if value is None else whole_number(option_name(keyword), value, at_least=1)


class BaseTrainer(Guarded):
    """Everything here has a row or an entry for each member. Each of the model's parts has a `PartTrainer`."""

    _trains_ensembles: ClassVar[bool]
    # While a resumed trainer is being made, the checkpoint of each part.
    _resumed_parts: tuple[Checkpoint, ...] = ()

    def __init__(
        self,
        model: Model,
        data: Dataset | None,
        options: TrainerOptions,
        sample_weight: ArrayLike | None = None,
        part_options: Iterable[Mapping[str, Any]] | None = None,
        equations: Sequence[Equation] = (),
    ) -> None:
        self._turn = threading.RLock()
        self._is_fitting = False
        self._ranks = ranks = ranks_of(options.comm)
        self._model = model
        self._given_data = data
        self._parts = list[PartTrainer]()
        self._recorder = Recorder() if options.profile else None
        with ranks.together(), ExitStack() as on_failure:
            self._fan_out = fan_out = FanOut(model)
            ranks.require_same("number of parts", len(fan_out.parts))
            each_options = fan_out.split_options(options, part_options)
            each_weights = fan_out.split_row_weights(sample_weight, "sample_weight")
            for index, part in enumerate(fan_out.parts):
                with pinned(self._resumed_parts[index].setting) if self._resumed_parts else nullcontext():
                    trainer = PartTrainer(
                        part,
                        data,
                        each_options[index],
                        each_weights[index],
                        ranks=ranks,
                        recorder=self._recorder,
                        is_resumed=bool(self._resumed_parts),
                        where=fan_out.name_of(index),
                        equations=equations,
                    )
                on_failure.callback(trainer.close)
                self._parts.append(trainer)
            on_failure.pop_all()

    @property
    def _runs(self) -> list[Run]:
        return [part.run for part in self._parts]

    @property
    def _recovery(self) -> Recovery:
        """That of the first part. It outlives `close`."""
        return self._parts[0].recovery

    def close(self) -> None:
        """Give back the device's memory now. The network keeps its weights."""
        with self._turn:
            self._require_no_fit("close its trainer")
            for part in self._parts:
                part.close()
            self._given_data = None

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
        methods = _distinct(part.recovery.config.first_method.name for part in self._parts)
        return f"<{type(self).__name__}: {methods} on {where}>"

    @property
    def device(self) -> Device:
        """Where the training runs."""
        return self._recovery.device

    @property
    def engine(self) -> str:
        """The name of the engine that runs. If a mixture's parts have several, they are joined by commas."""
        return _distinct(part.recovery.engine_name for part in self._parts)

    @property
    def precision(self) -> str:
        """The precision in use, which is never lower than the one asked for."""
        return _distinct(part.recovery.precision for part in self._parts)

    @property
    def streaming(self) -> bool:
        """Whether the training rows pass through the device in slices, because they do not fit there."""
        return any(part.recovery.streams for part in self._parts)

    @property
    def iteration(self) -> int:
        """The iterations done so far, those before a resumed checkpoint included."""
        if not self._turn.acquire(blocking=False):
            return max(part.last_known_iteration for part in self._parts)  # Another thread is training.
        try:
            return max(clock_of(part.recovery.counters())[0] for part in self._parts)
        finally:
            self._turn.release()

    @property
    def model(self) -> Model:
        """The model in training, less any members that have diverged."""
        return without(self._model, join(run.diverged for run in self._runs))

    @property
    def kept_iterations(self) -> Integers:
        """For each network, the iteration whose weights the last `fit` left to it. 0 means its first weights."""
        return join(run.kept_iterations for run in self._runs)

    @property
    def stopping(self) -> Stopping:
        """What an unfinished `fit` was told. With none, its `last_iteration` is None."""
        return common_stopping([(run.stopping, run.last_known_iteration) for run in self._runs])

    @property
    def state(self) -> TrainerState:
        """The weights, the method's memory and the counters, for another trainer's `take_state`."""
        states = tuple(run.recovery.state() for run in self._runs)
        return states if len(states) > 1 else states[0]

    def take_state(self, state: TrainerState) -> None:
        """Go on with the memory and the counters of an earlier trainer of the same networks, which keep their weights.

        Parameters
        ----------
        state : TrainState
            That trainer's `state`. If its method was of another kind, this one starts afresh.
        """
        for part, part_state in zip(self._parts, state if isinstance(state, tuple) else [state], strict=True):
            part.take_state(part_state)

    def attach(self, attachment: Attachment) -> None:
        """Make this run one step of a larger job, whose own state goes into every checkpoint.

        The end of `fit` then writes no checkpoint, and one that is saved later still counts as unfinished.

        Parameters
        ----------
        attachment : Attachment
            What the job needs to go on. It replaces any earlier one.
        """
        for run in self._runs:
            run.attachment = attachment

    def prepare_to_save(self) -> None:
        """Hash the training rows now, so that a checkpoint after a signal is quick."""
        for run in self._runs:
            _ = run.examples.fingerprint

    @property
    def learning_rate(self) -> float | Floats:
        """That of the method, before any schedule, or an array with each member's. Set it between iterations."""
        rates = [[rule.learning_rate for rule in part.rate_rules()] for part in self._parts]
        if not self._trains_ensembles:
            return rates[0][0]
        joined = join(np.broadcast_to(listed, run.members) for listed, run in zip(rates, self._runs, strict=True))
        joined.flags.writeable = False  # An edit in place would have no effect.
        return joined

    @learning_rate.setter
    def learning_rate(self, rate: ArrayLike) -> None:
        self._set_learning_rate(rate)

    @_together
    def _set_learning_rate(self, rate: Any) -> None:
        rates = self._fan_out.split_rates(list(rate) if self._trains_ensembles and is_list(rate) else [rate])
        configs = [part.config_with_rates(listed) for part, listed in zip(self._parts, rates, strict=True)]
        for run, config in zip(self._runs, configs, strict=True):
            run.recovery.reconfigure(config)

    @property
    def profile(self) -> Profile | None:
        """The time spent by kernel and device, if the trainer was made with `profile=True`."""
        return Profile(self._recorder) if self._recorder else None

    @_together
    def _iterate(self, n: int, data: Dataset | None, sample_weight: ArrayLike | None = None) -> Floats:
        iterations = whole_number("The number of iterations", n, at_least=1)
        self._ranks.require_same("number of iterations", iterations)
        if has_new_rows := any(self._ranks.gathered(data is not None)):
            self._take_rows(data, sample_weight)
        elif sample_weight is not None:
            raise OptionError("sample_weight is for new rows: pass data= as well.")
        return join([part.iterate(iterations, has_new_rows=has_new_rows) for part in self._parts])

    def _take_rows(self, data: Dataset | None, sample_weight: ArrayLike | None) -> None:
        self._require_no_fit("give its trainer new rows")
        each_weights = self._fan_out.split_row_weights(sample_weight, "sample_weight")
        checked = [part.checked_rows(data, weights) for part, weights in zip(self._parts, each_weights, strict=True)]
        for part, rows in zip(self._parts, checked, strict=True):
            part.take_rows(rows)
        self._given_data = data

    @_together
    def _step(self, x: Any, cotangent: ArrayLike) -> None:
        self._require_no_fit("take a step of its own")
        data = cotangent_rows(self._model, x, cotangent)
        # A step takes the mean over the cells, and a cotangent asks for their sum.
        data.y[:] *= sum(self._ranks.gathered(data.y.size))
        self._parts[0].step(data)

    def _require_no_fit(self, action: str) -> None:
        if self._is_fitting:
            raise AttributeUseError(f"A callback cannot {action}. Return True to stop the run.")

    @_together
    def _evaluate(self, start: int, size: int | None, data: Dataset | None) -> tuple[Floats, Floats]:
        losses, gradients = zip(*(part.evaluate(start, size, data) for part in self._parts), strict=True)
        if len(self._parts) == 1:
            return losses[0], gradients[0]
        return join(losses), padded([member for part in gradients for member in part])

    def _follow_data(self, *, thorough: bool = False) -> None:
        for part in self._parts:
            part.follow_data(thorough=thorough)

    @_together
    def _fit(
        self,
        iterations: int,
        *,
        target_loss: float | None,
        validation: Dataset | None,
        patience: int | None,
        progress: bool | None,
        callback: Callable[[EnsembleProgress], object] | None,
        checkpoint: PathLike | None,
        checkpoint_every: int | None,
        validation_weight: ArrayLike | None = None,
        by_others: bool = False,
    ) -> list[FitResult]:
        self._follow_data(thorough=True)
        ranks = self._ranks
        each_weights = self._fan_out.split_row_weights(validation_weight, "validation_weight")
        validations = [
            part.validation_rows(validation, weights) for part, weights in zip(self._parts, each_weights, strict=True)
        ]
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
        is_bayesian = any(getattr(run.config.first_method, "bayesian", False) for run in self._runs)
        if patience is not None and validations[0] is None and is_bayesian:
            raise OptionError(
                "Bayesian regularisation keeps changing the training loss, so patience needs validation rows. "
                "It also stops by itself without either."
            )
        if target_loss is not None:
            target_loss = real_number(option_name("target_loss"), target_loss)
        iterations = whole_number(option_name("iterations"), iterations, at_least=0)
        stopping = Stopping(
            target_loss=target_loss,
            patience=_count_or_none("patience", patience),
            checkpoint_every=_count_or_none("checkpoint_every", checkpoint_every),
            by_others=by_others,
        )

        def call_back(report: EnsembleProgress) -> object:
            stops = callback and callback(report)
            self._follow_data()
            return stops

        examples = [rows.examples if rows else None for rows in validations]
        loop = FitLoop(
            self._runs,
            examples,
            iterations,
            stopping,
            progress,
            call_back if callback else None,
            checkpoint,
            self._write_checkpoint,
        )
        try:
            self._is_fitting = True
            for part, rows in zip(self._parts, validations, strict=True):
                part.follow_validation(rows)
            results = loop()
        finally:
            self._is_fitting = False
            for part in self._parts:
                part.follow_validation(None)
        for run in self._runs:
            run.warn_of_divergence()
            run.warn_of_idle_steps()
        return results

    def _write_checkpoint(self, path: PathLike) -> None:
        checkpoints = [run.checkpoint() for run in self._runs]
        is_mixture = isinstance(networks_of(self._model), Mixture)
        with self._ranks.together():
            if self._ranks.rank == 0:
                model_file.write(path, self._model, join_checkpoints(checkpoints) if is_mixture else checkpoints[0])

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
        for run in self._runs:
            run.take_edits()
        self._write_checkpoint(path)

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
                    f"{path} was trained on {checkpoint.rows - checkpoint.points} rows, and this data has "
                    f"{resumption.rows - checkpoint.points}. "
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
        checkpoints = resumption.checkpoint.of_each_part
        options = keywords_for([checkpoint.config.keywords() for checkpoint in checkpoints]) | resumption.arguments
        trainer = cls.__new__(cls)
        trainer._resumed_parts = checkpoints
        initialise: Callable[..., None] = cls.__init__
        initialise(trainer, resumption.model, resumption.data, comm=resumption.ranks, **placement, **options)
        del trainer._resumed_parts
        for part, checkpoint in zip(trainer._parts, checkpoints, strict=True):
            part.restore(checkpoint, resumption.fingerprint)
        return trainer
