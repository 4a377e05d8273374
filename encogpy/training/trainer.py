"""The trainer that users hold."""

import math
import secrets
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Self

from encogpy.engines.base import Job
from encogpy.engines.choice import run_on
from encogpy.errors import DataError, ModelFileError, OptionError
from encogpy.formats.atomic import PathLike
from encogpy.formats.models import load_with_checkpoint, require_model_destination, require_model_suffix
from encogpy.model.arrays import Floats
from encogpy.model.dataset import Dataset
from encogpy.model.examples import Examples
from encogpy.model.losses import Loss, as_loss
from encogpy.model.network import FlatNetwork, topology_of
from encogpy.model.options import real_number, whole_number
from encogpy.model.rules import Rule, as_rule
from encogpy.model.run import Best, Recipe
from encogpy.runtime.devices import Device
from encogpy.runtime.profile import Profile, Recorder
from encogpy.training.fitting import Fit
from encogpy.training.results import FitResult, Progress
from encogpy.training.run import Run


class Trainer:
    """Trains a network in place, on data that is copied to the device once.

    `device` is "auto", "gpu", "cpu", "numpy", an id such as "gpu:1", or an item of `devices()`. Only
    "auto" falls back to another. `method` and `loss` are names or objects; the default loss is
    cross-entropy for a softmax output and otherwise mse. With a `batch_size`, an iteration is one
    epoch, in an order that depends only on `seed` and the epoch. Training minimises
    loss + l1·Σ abs(w) + l2/2·Σ w², biases excluded. docs/training.md has the details.
    """

    def __init__(
        self,
        net: FlatNetwork,
        data: Dataset,
        *,
        device: str | Device = "auto",
        method: str | Rule = "irprop+",
        loss: str | Loss | None = None,
        precision: str = "float32",
        engine: str = "auto",
        batch_size: int | None = None,
        shuffle: bool = True,
        seed: int | None = None,
        l1: float = 0.0,
        l2: float = 0.0,
        profile: bool = False,
    ) -> None:
        topology = topology_of(net)
        recipe = Recipe(
            rule=as_rule(method),
            loss=as_loss(loss, topology.activations[-1]),
            precision=precision,
            batch_size=batch_size,
            shuffle=shuffle,
            seed=secrets.randbits(63) if seed is None else seed,
            l1=l1,
            l2=l2,
        )
        examples = Examples(data, topology, recipe.loss)
        job = Job.over(data.x, topology, recipe.loss, recipe.precision, recipe.batch_rows(examples.rows))
        self._recorder = Recorder() if profile else None
        self._run = run_on(device, engine, replace(job, recorder=self._recorder), partial(Run, net, examples, recipe))

    def __repr__(self) -> str:
        return f"<Trainer: {self._run.recipe.rule.name} on {self.device}, {self.engine} engine, {self.precision}>"

    @property
    def net(self) -> FlatNetwork:
        return self._run.net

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

    def iterate(self, n: int = 1) -> float:
        """Run `n` iterations, and return the loss met in the last one, before its update."""
        remaining, loss = whole_number("The number of iterations", n, at_least=1), math.nan
        with self._run.moving():
            self._run.best = None
            while remaining:
                losses = self._run.advance(remaining, with_history=False).losses
                remaining -= len(losses)
                loss = float(losses[-1]) if len(losses) else loss
        return loss

    def evaluate(self, start: int = 0, size: int | None = None) -> tuple[float, Floats]:
        """Return the loss over a slice of rows, penalty included, and its gradient in weight order."""
        rows = self._run.examples.rows
        start = whole_number("start", start, at_least=0)
        stop = rows if size is None else start + whole_number("size", size, at_least=1)
        if not start < stop <= rows:
            raise DataError(f"start={start} and size={size} reach past the data, which has {rows} rows.")
        self._run.take_edits()
        return self._run.gradient(start, stop)

    def fit(
        self,
        iterations: int = 1000,
        target_loss: float | None = None,
        validation: Dataset | None = None,
        patience: int | None = None,
        progress: bool | None = None,
        callback: Callable[[Progress], object] | None = None,
        *,
        checkpoint: PathLike | None = None,
        checkpoint_every: int | None = None,
    ) -> FitResult:
        """Run up to `iterations` more, or until the training loss is at most `target_loss`.

        With `validation` or `patience`, the network ends with the best weights seen, judged by the
        validation loss if there is one. `patience` stops the run after that many iterations without
        a better one. `progress` shows a bar on standard error; None does so only on a terminal.
        `callback` stops the run by returning true. `checkpoint` is a file to save the run to, at the
        end and after every `checkpoint_every` iterations.
        """
        if checkpoint is not None:
            require_model_destination(checkpoint)
        elif checkpoint_every is not None:
            raise OptionError("checkpoint_every needs a file to write to: pass checkpoint= as well.")
        if callback is not None and not callable(callback):
            raise OptionError(f"callback must be a function, not {callback!r}.")
        return Fit(
            self._run,
            whole_number("iterations", iterations, at_least=0),
            None if target_loss is None else real_number("target_loss", target_loss),
            None if validation is None else self._validation_examples(validation),
            None if patience is None else whole_number("patience", patience, at_least=1),
            progress,
            callback,
            checkpoint,
            None if checkpoint_every is None else whole_number("checkpoint_every", checkpoint_every, at_least=1),
        )()

    def _validation_examples(self, validation: Dataset) -> Examples:
        try:
            return Examples(validation, topology_of(self.net), self._run.recipe.loss)
        except DataError as error:
            raise DataError(f"In the validation data, {error}") from error

    def save(self, path: PathLike) -> None:
        """Write a checkpoint: the network, the options and the update state, but not the data."""
        require_model_suffix(path)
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
        net, checkpoint = load_with_checkpoint(path)
        if checkpoint is None:
            raise ModelFileError(
                f"{path} holds a network but no training state. Start a new run with Trainer(load(path), data)."
            )
        if isinstance(data, Dataset) and len(data) != checkpoint.rows:
            raise DataError(
                f"{path} was trained on {checkpoint.rows} rows, and this data has {len(data)}. "
                "To train on other data, start a new run with Trainer(load(path), data)."
            )
        trainer = cls(net, data, device=device, engine=engine, profile=profile, **checkpoint.recipe.as_options())
        run = trainer._run
        if checkpoint.best_iteration is not None:
            run.best = Best(net.weights.copy(), checkpoint.best_iteration)
        run.planned_iterations = checkpoint.planned_iterations
        run.restore(checkpoint.state)
        return trainer
