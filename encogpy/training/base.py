"""What the trainer of one network and the trainer of many have in common."""

import math
import secrets
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from encogpy.engines.base import Job
from encogpy.engines.choice import run_on
from encogpy.errors import DataError, ModelFileError, OptionError
from encogpy.formats.atomic import PathLike
from encogpy.formats.models import load_with_checkpoint, require_checkpoint_suffix, require_model_destination
from encogpy.model.arrays import Floats
from encogpy.model.dataset import Dataset
from encogpy.model.encoding import encoded_for
from encogpy.model.ensemble import Ensemble, Model, members_of
from encogpy.model.examples import Examples, as_member_weights
from encogpy.model.losses import Loss, OutputError, as_loss
from encogpy.model.methods import as_method
from encogpy.model.network import topology_of
from encogpy.model.options import real_number, whole_number
from encogpy.model.rules import Method
from encogpy.model.run import Recipe
from encogpy.runtime.devices import Device
from encogpy.runtime.profile import Profile, Recorder
from encogpy.training.fitting import Fit
from encogpy.training.optimizers import checked_precision
from encogpy.training.results import EnsembleProgress, FitResult
from encogpy.training.run import Run


class BaseTrainer:
    """Everything here has a row or an entry for each member."""

    _trains_ensembles: ClassVar[bool]

    def __init__(
        self,
        model: Model,
        data: Dataset,
        *,
        device: str | Device,
        engine: str,
        profile: bool,
        method: str | Method,
        loss: str | Loss | None,
        seed: int | None,
        sample_weight: ArrayLike | None = None,
        **options: Any,
    ) -> None:
        members, topology = len(members_of(model)), topology_of(members_of(model)[0])
        seed = secrets.randbits(63) if seed is None else seed
        recipe = Recipe(as_method(method), as_loss(loss, topology.activations[-1]), seed=seed, **options)
        recipe.require_members(members)
        precision = checked_precision(recipe, topology)
        self._given_data, data = data, encoded_for(model.encoding, data)
        member_weights = as_member_weights(sample_weight, "sample_weight", members, data)
        examples = Examples(data, topology, recipe.loss, member_weights)
        self._recorder = Recorder() if profile else None
        trained = topology.with_flat_spot(recipe.flat_spot, on_output=isinstance(recipe.loss, OutputError))
        job = Job.over(data.x, trained, recipe.loss, precision, recipe.batch_rows(examples.rows))
        job = replace(job, recorder=self._recorder, members=members)
        self._run = run_on(device, engine, job, partial(Run, model, examples, recipe))

    def __repr__(self) -> str:
        where = f"{self.device}, {self.engine} engine, {self.precision}"
        return f"<{type(self).__name__}: {self._run.recipe.method.name} on {where}>"

    @property
    def device(self) -> Device:
        """Where the training runs."""
        return self._run.engine.device

    @property
    def engine(self) -> str:
        """The name of the engine that runs."""
        return self._run.engine.name

    @property
    def precision(self) -> str:
        """The precision in use, which is never lower than the one asked for."""
        return self._run.engine.precision

    @property
    def iteration(self) -> int:
        """The iterations done so far, those before a resumed checkpoint included."""
        return self._run.iteration

    @property
    def profile(self) -> Profile | None:
        """The time spent by kernel and device, if the trainer was made with `profile=True`."""
        return Profile(self._recorder) if self._recorder else None

    def _iterate(self, n: int) -> Floats:
        run, remaining = self._run, whole_number("The number of iterations", n, at_least=1)
        with run.moving():
            run.best = None
            run.lift_stops()
            while remaining:
                burst = run.advance(remaining, with_history=False)
                remaining -= len(burst.losses)
        run.warn_of_divergence()
        return np.where(run.diverged, math.nan, burst.losses[-1])

    def _evaluate(self, start: int, size: int | None) -> tuple[Floats, Floats]:
        rows = self._run.examples.rows
        start = whole_number("start", start, at_least=0)
        stop = rows if size is None else start + whole_number("size", size, at_least=1)
        if not start < stop <= rows:
            raise DataError(f"start={start} and size={size} reach past the data, which has {rows} rows.")
        self._run.take_edits()
        return self._run.gradient(start, stop)

    def _fit(
        self,
        iterations: int,
        target_loss: float | None,
        validation: Examples | None,
        patience: int | None,
        progress: bool | None,
        callback: Callable[[EnsembleProgress], object] | None,
        checkpoint: PathLike | None,
        checkpoint_every: int | None,
    ) -> list[FitResult]:
        if checkpoint is not None:
            require_checkpoint_suffix(checkpoint)
            require_model_destination(checkpoint)
        elif checkpoint_every is not None:
            raise OptionError("checkpoint_every needs a file to write to: pass checkpoint= as well.")
        if callback is not None and not callable(callback):
            raise OptionError(f"callback must be a function, not {callback!r}.")
        if patience is not None and validation is None and getattr(self._run.recipe.method, "bayesian", False):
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

    def _validation(self, data: Dataset | None, member_weights: ArrayLike | None = None) -> Examples | None:
        if data is None:
            return None
        job = self._run.engine.job
        weights = as_member_weights(member_weights, "validation_weight", job.members, data)
        try:
            same = data is self._given_data
            data = self._run.examples.data if same else encoded_for(self._run.model.encoding, data)
            return Examples(data, job.topology, job.loss, weights)
        except DataError as error:
            raise DataError(f"In the validation data, {error}") from error

    def save(self, path: PathLike) -> None:
        """Write a checkpoint: the weights, the options and the update state, but not the data."""
        require_checkpoint_suffix(path)
        self._run.take_edits()
        self._run.save(path)

    @classmethod
    def resume(
        cls,
        path: PathLike,
        data: Dataset,
        device: str | Device = "auto",
        *,
        engine: str = "auto",
        profile: bool = False,
    ) -> Self:
        """Go on from a checkpoint. On the same device and engine, the run has the bits of an unbroken one."""
        model, checkpoint = load_with_checkpoint(path)
        kind = "EnsembleTrainer" if isinstance(model, Ensemble) else "Trainer"
        if checkpoint is None:
            raise ModelFileError(
                f"{path} holds weights but no training state. Start a new run with {kind}(load(path), data)."
            )
        if isinstance(model, Ensemble) != cls._trains_ensembles:
            raise ModelFileError(f"{path} was saved by the other kind of trainer. Use {kind}.resume.")
        if isinstance(data, Dataset) and len(data) != checkpoint.rows:
            raise DataError(
                f"{path} was trained on {checkpoint.rows} rows, and this data has {len(data)}. "
                f"To train on other data, start a new run with {kind}(load(path), data)."
            )
        trainer = cls(model, data, device=device, engine=engine, profile=profile, **checkpoint.as_options())
        trainer._run.best, trainer._run.planned_iterations = checkpoint.best, checkpoint.planned_iterations
        trainer._run.restore(checkpoint.state)
        return trainer
