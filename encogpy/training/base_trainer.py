"""What the trainer of one network and the trainer of many have in common."""

import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from encogpy.engines.data.examples import Examples, as_member_weights
from encogpy.engines.engine import Job
from encogpy.errors import DataError, ModelFileError, OptionError, warn
from encogpy.formats.atomic import PathLike
from encogpy.formats.hdf5.checkpoint import Checkpoint
from encogpy.formats.models import load_with_checkpoint, require_checkpoint_suffix, require_model_destination
from encogpy.model.dataset import Dataset
from encogpy.model.encoding import encoded_for
from encogpy.model.ensemble import Ensemble, Model, members_of
from encogpy.model.losses import Loss, OutputError, as_loss
from encogpy.model.methods import as_method
from encogpy.model.network import topology_of
from encogpy.model.rules import Method
from encogpy.model.train_state import TrainingConfig, clock_of
from encogpy.optim.select import checked_precision
from encogpy.runtime.devices import Device
from encogpy.runtime.mpi import ranks_of
from encogpy.runtime.profile import Profile, Recorder
from encogpy.support.arrays import Floats
from encogpy.support.checks import real_number, whole_number
from encogpy.support.ranks import Ranks
from encogpy.training.fit_loop import Fit
from encogpy.training.recovery import Recovery
from encogpy.training.results import EnsembleProgress, FitResult
from encogpy.training.run import Run

Function = TypeVar("Function", bound=Callable[..., Any])


def _together(method: Function) -> Function:
    """An error in the method, on any rank, is raised on all."""

    @wraps(method)
    def wrapped(trainer: "BaseTrainer", *arguments: Any, **options: Any) -> Any:
        with trainer._ranks.together():
            return method(trainer, *arguments, **options)

    return cast(Function, wrapped)


def _never(progress: EnsembleProgress) -> bool:
    return False


@dataclass(frozen=True)
class _Closed:
    """What still describes a trainer that is closed."""

    optimizer: Recovery
    config: TrainingConfig


class BaseTrainer:
    """Everything here has a row or an entry for each member."""

    _trains_ensembles: ClassVar[bool]

    def __init__(
        self,
        model: Model,
        data: Dataset | None,
        *,
        device: str | Device,
        engine: str,
        profile: bool,
        method: str | Method,
        loss: str | Loss | None,
        seed: int | None,
        memory_limit: int | None,
        comm: Any,
        sample_weight: ArrayLike | None = None,
        **options: Any,
    ) -> None:
        self._ranks = ranks = ranks_of(comm)
        with ranks.together():
            members, topology = len(members_of(model)), topology_of(members_of(model)[0])
            seed = ranks.first(secrets.randbits(63) if seed is None else seed)
            config = TrainingConfig(as_method(method), as_loss(loss, topology.activations[-1]), seed=seed, **options)
            config.require_members(members)
            precision = checked_precision(config, topology)
            self._require_one_problem(model, config, sample_weight is not None)
            self._given_data, examples = data, self._examples(model, data, config.loss, sample_weight, "sample_weight")

            self._recorder = Recorder() if profile else None
            trained = topology.with_flat_spot(config.flat_spot, on_output=isinstance(config.loss, OutputError))
            rows = config.batch_rows(examples.all_rows) * examples.most_rows // examples.all_rows
            job = Job.over(examples.data.x, trained, config.loss, precision, rows)
            limit = None if memory_limit is None else whole_number("memory_limit", memory_limit, at_least=1)
            job = replace(job, largest_input=max(ranks.gathered(job.largest_input)), memory_limit=limit)
            job = replace(job, recorder=self._recorder, members=members, ranks=ranks)
            optimizer = Recovery(examples, config, job, ranks.device_for(device), engine)
            self._state: Run | _Closed = Run(model, examples, config, optimizer)

    def _require_one_problem(self, model: Model, config: TrainingConfig, has_member_weights: bool) -> None:
        ranks, net = self._ranks, members_of(model)[0]
        if ranks.size == 1:
            return
        if net._topology.is_recurrent:
            raise OptionError("A network with context layers takes its rows as one sequence, which ranks cannot share.")
        ranks.require_same("network", net._topology)
        ranks.require_same("encoding", net.encoding)
        ranks.require_same("number of networks", len(members_of(model)))
        ranks.require_same("options", config)
        ranks.require_same("use of sample_weight", has_member_weights)

    def _examples(self, model: Model, data: Any, loss: Loss, weights: ArrayLike | None, name: str) -> Examples:
        if data is None and self._ranks.size > 1:
            data = Dataset(np.empty((0, 1)), np.empty(0))
        data, members = encoded_for(model.encoding, data), len(members_of(model))
        return Examples(data, model._topology, loss, as_member_weights(weights, name, members, data), self._ranks)

    @property
    def _run(self) -> Run:
        if isinstance(self._state, _Closed):
            raise OptionError("This trainer is closed. Make a new one to go on: the network has its weights.")
        return self._state

    def close(self) -> None:
        """Give back the device's memory now. The network keeps its weights."""
        if isinstance(self._state, Run):
            self._state.optimizer.close()
            self._state, self._given_data = _Closed(self._state.optimizer, self._state.config), None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        where = f"{self.device}, {self.engine} engine, {self.precision}"
        return f"<{type(self).__name__}: {self._state.config.method.name} on {where}>"

    @property
    def device(self) -> Device:
        """Where the training runs."""
        return self._state.optimizer.device

    @property
    def engine(self) -> str:
        """The name of the engine that runs."""
        return self._state.optimizer.engine_name

    @property
    def precision(self) -> str:
        """The precision in use, which is never lower than the one asked for."""
        return self._state.optimizer.precision

    @property
    def streaming(self) -> bool:
        """Whether the training rows pass through the device in slices, because they do not fit there."""
        return self._state.optimizer.streams

    @property
    def iteration(self) -> int:
        """The iterations done so far, those before a resumed checkpoint included."""
        return clock_of(self._state.optimizer.counters())[0]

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
            run.lift_stops()
            while remaining:
                burst = run.advance(remaining, with_history=False)
                remaining -= len(burst.losses)
        run.warn_of_divergence()
        return np.where(run.diverged, math.nan, burst.losses[-1])

    @_together
    def _evaluate(self, start: int, size: int | None) -> tuple[Floats, Floats]:
        rows = self._run.examples.all_rows
        self._ranks.require_same("start and size", (start, size))
        start = whole_number("start", start, at_least=0)
        stop = rows if size is None else start + whole_number("size", size, at_least=1)
        if not start < stop <= rows:
            raise DataError(f"start={start} and size={size} reach past the data, which has {rows} rows.")
        self._run.take_edits()
        return self._run.gradient(start, stop)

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
    ) -> list[FitResult]:
        ranks, validation = self._ranks, self._validation(*held_out)
        ranks.require_same("iterations, target_loss and patience", (iterations, target_loss, patience))
        checkpoint, checkpoint_every = ranks.first((checkpoint, checkpoint_every))
        if any(ranks.gathered(callback is not None)) and callback is None:
            callback = _never
        if checkpoint is not None:
            require_checkpoint_suffix(checkpoint)
            if ranks.rank == 0:
                require_model_destination(checkpoint)
            _ = self._run.examples.fingerprint  # Now, so that a checkpoint after Ctrl-C is quick.
        elif checkpoint_every is not None:
            raise OptionError("checkpoint_every needs a file to write to: pass checkpoint= as well.")
        if callback is not None and not callable(callback):
            raise OptionError(f"callback must be a function, not {callback!r}.")
        if patience is not None and validation is None and getattr(self._run.config.method, "bayesian", False):
            raise OptionError(
                "Bayesian regularisation keeps changing the training loss, so patience needs validation rows. "
                "It also stops by itself without either."
            )
        results = Fit(
            self._run,
            whole_number("iterations", iterations, at_least=0),
            None if target_loss is None else real_number("target_loss", target_loss),
            validation,
            None if patience is None else whole_number("patience", patience, at_least=1),
            progress,
            callback,
            checkpoint,
            None if checkpoint_every is None else whole_number("checkpoint_every", checkpoint_every, at_least=1),
        )()
        self._run.warn_of_divergence()
        return results

    def _validation(self, data: Dataset | None, member_weights: ArrayLike | None) -> Examples | None:
        if not any(self._ranks.gathered(data is not None)):
            return None
        run = self._run
        self._ranks.require_same("use of validation_weight", member_weights is not None)
        try:
            data = run.examples.data if data is self._given_data else data
            return self._examples(run.model, data, run.config.loss, member_weights, "validation_weight")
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
            rows = sum(ranks.gathered(len(data) if isinstance(data, Dataset) else 0))
            if rows and rows != checkpoint.rows:
                raise DataError(
                    f"{path} was trained on {checkpoint.rows} rows, and this data has {rows}. "
                    f"To train on other data, {anew}"
                )
            where = {"device": device, "engine": engine, "profile": profile, "memory_limit": memory_limit}
            trainer = cls._restored(model, checkpoint, data, ranks, **where)
            if trainer._has_other_data(checkpoint):
                message = (
                    f"{path} was trained on other data, so its update state may not suit. If that is meant, {anew}"
                )
                warn(message)
            return trainer

    @classmethod
    def _restored(cls, model: Model, checkpoint: Checkpoint, data: Dataset | None, ranks: Ranks, **where: Any) -> Self:
        options = checkpoint.config.as_options() | own_weights(checkpoint, data, ranks)
        trainer = cls(model, data, comm=ranks, **where, **options)
        run = trainer._run
        run.best, run.planned_iterations, run.stopping = (
            checkpoint.best,
            checkpoint.planned_iterations,
            checkpoint.stopping,
        )
        run.restore(checkpoint.state)
        return trainer

    def _has_other_data(self, checkpoint: Checkpoint) -> bool:
        return checkpoint.fingerprint is not None and checkpoint.fingerprint != self._run.examples.fingerprint


def own_weights(checkpoint: Checkpoint, data: Dataset | None, ranks: Ranks) -> dict[str, Any]:
    """The argument that gives the members this rank's share of their stored row weights, if they have any."""
    if checkpoint.member_weights is None:
        return {}
    counts = ranks.gathered(len(data) if isinstance(data, Dataset) else 0)
    first = sum(counts[: ranks.rank])
    return {"sample_weight": checkpoint.member_weights[:, first : first + counts[ranks.rank]]}
