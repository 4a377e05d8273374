"""The runner, which trains recipes over folds. Every network of `fit` and of a forecaster is trained here."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from encogpy.errors import DivergenceError
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Ensemble, Model, weights_of
from encogpy.nn.network import FlatNetwork
from encogpy.nn.predictor import host_outputs
from encogpy.runtime.devices import Device
from encogpy.runtime.placing import is_left_to_numpy
from encogpy.support.arrays import Floats
from encogpy.tabular.learning.checkpoints import Journal, Reached
from encogpy.tabular.learning.folds import Folds
from encogpy.tabular.learning.networks import TrainingSet
from encogpy.tabular.learning.outcome import Outcome
from encogpy.tabular.learning.recipe import Keep, Recipe
from encogpy.training.ensemble_trainer import EnsembleTrainer
from encogpy.training.options import Placement
from encogpy.training.prediction import held_out_outputs
from encogpy.training.results import FitResult


class _Ending(NamedTuple):
    """How a launch ended. Each field but the last has an entry for each network, as in an `Outcome`."""

    reached: Reached
    l2: Floats
    results: list[FitResult]
    failure: DivergenceError | None = None


class Runner:
    """Trains recipes, in one place.

    Parameters
    ----------
    placement : Placement
        The device, the engine and the limit of memory.
    progress : bool or None
        Whether a launch shows a bar. None does so only on a terminal.
    journal : Journal, optional
        Keeps each launch's work, and gives back that of an interrupted fit.
    """

    def __init__(self, placement: Placement, *, progress: bool | None = False, journal: Journal | None = None) -> None:
        self._placement, self._progress, self.journal = placement, progress, journal
        self._device_in_use = placement.device

    @property
    def is_on_host(self) -> bool:
        """Whether the work runs on NumPy, by choice or for want of a driver."""
        return self._placement.engine == "numpy" or is_left_to_numpy(self._placement.device)

    @property
    def leaves_host_idle(self) -> bool:
        """Whether the last launch ran on a GPU."""
        return isinstance(self._device_in_use, Device) and self._device_in_use.kind == "gpu"

    def quietly(self) -> "Runner":
        """Return a runner in the same place that shows nothing and keeps no checkpoints."""
        return Runner(self._placement)

    def aside(self) -> "Runner":
        """Return a quiet runner for side networks, on the device in use. The user's engine may not suit them."""
        return Runner(replace(self._placement, device=self._device_in_use, engine="auto"))

    def predict(self, model: Model, x: Floats) -> Floats:
        """Return a model's outputs in encoded units. A small job stays on the host, where nothing needs compiling."""
        return held_out_outputs(model, x, self._device_in_use, self._placement.memory_limit)

    def train(
        self,
        recipes: Sequence[Recipe],
        rows: TrainingSet,
        folds: Folds,
        announce: Callable[[EnsembleTrainer], None] | None = None,
    ) -> list[Outcome]:
        """Train a network of each recipe for each fold, all in one launch.

        Parameters
        ----------
        recipes : sequence of Recipe
            One, or several that differ only in their names, their L2 penalties and their random streams.
        rows : TrainingSet
            What they learn.
        folds : Folds
            The rows of each recipe's networks.
        announce : callable, optional
            Gets the trainer before it starts.

        Returns
        -------
        list of Outcome
            One for each recipe. Networks that diverge raise nothing: their losses are infinite.

        Raises
        ------
        DataError
            If the journal is of an unfinished fit on other rows.
        """
        first = recipes[0]
        journal = self.journal
        count = len(recipes) * len(folds)
        assert all(_can_share_launch(recipe, first) for recipe in recipes)
        stored = journal.stored_networks(rows, rows.fit_embedding(first.encoders), count) if journal else None
        nets = stored or [net for recipe in recipes for net in rows.draw_networks(recipe, folds)]
        l2 = np.repeat([recipe.training.l2 for recipe in recipes], len(folds))

        if journal and (replayed := journal.replay(first.name, nets)):
            for net, weights in zip(nets, replayed.weights, strict=True):
                net.weights = weights
            ending = _Ending(replayed, l2, [])
        else:
            if journal and stored:
                trainer = journal.resume_trainer(**self._place(first))
            else:
                trainer = self._make_trainer(first, nets, rows, folds, l2)
            ending = self._launch(trainer, first, rows.data, folds, announce)

        _, losses, iterations = ending.reached
        if first.stop.keep is not Keep.LAST and first.stop.iterations:
            nets = [net if kept else rows.make_baseline(net) for net, kept in zip(nets, iterations, strict=True)]

        places = (slice(start, start + len(folds)) for start in range(0, count, len(folds)))
        return [
            Outcome(
                recipe,
                rows.data,
                folds,
                nets[place],
                losses[place],
                iterations[place],
                ending.l2[place],
                ending.results[place],
                ending.failure,
                self.predict,
            )
            for recipe, place in zip(recipes, places, strict=True)
        ]

    def _launch(
        self,
        trainer: EnsembleTrainer,
        recipe: Recipe,
        data: Dataset,
        folds: Folds,
        announce: Callable[[EnsembleTrainer], None] | None,
    ) -> _Ending:
        """Run a trainer, and then close it. A journal takes it over instead, to save it if a signal comes later."""
        self._device_in_use = trainer.device
        with nullcontext() if self.journal else trainer:
            if self.journal:
                self.journal.begin(recipe.name, trainer)
            if announce:
                announce(trainer)
            try:
                results, failure = self._fit(trainer, recipe, folds), None
            except DivergenceError as error:
                results, failure = [], error
            reached = _read_end(trainer, results, data, folds)
            if self.journal:
                self.journal.end(reached)
            return _Ending(reached, trainer.l2, results, failure)

    def _place(self, recipe: Recipe) -> dict[str, Any]:
        """The trainer's keywords that say where a recipe runs."""
        expected = recipe.stop.expected_iterations or max(1, recipe.stop.iterations)
        return self._placement.keywords() | {"expected_iterations": expected}

    def _make_trainer(
        self, recipe: Recipe, nets: list[FlatNetwork], rows: TrainingSet, folds: Folds, l2: Floats
    ) -> EnsembleTrainer:
        """A trainer of these networks, each with its `l2`, which run through the folds in turn."""
        options: dict[str, Any] = vars(recipe.training) | {"seed": rows.seed}
        if np.ptp(l2):
            options["l2"] = l2
        trained_on = np.tile(~folds.held_out, (len(nets) // len(folds), 1))
        return EnsembleTrainer(nets, rows.data, sample_weight=trained_on, **options, **self._place(recipe))

    def _fit(self, trainer: EnsembleTrainer, recipe: Recipe, folds: Folds) -> list[FitResult]:
        """Train to the recipe's end, from wherever the trainer stands."""
        stop = recipe.stop
        checkpoints = self.journal.checkpoints if self.journal else None
        iterations = max(0, (trainer.stopping.last_iteration or stop.iterations) - trainer.iteration)
        if checkpoints and checkpoints.further_iterations is not None:
            iterations = checkpoints.further_iterations
        stopping_rows = np.tile(folds.stopping, (len(trainer.nets) // len(folds), 1))
        return trainer.fit(
            iterations,
            stop.target_loss,
            patience=stop.patience,
            progress=self._progress,
            validation_weight=None if stop.keep is Keep.LAST else stopping_rows,
            best_by_others=stop.keep is Keep.BEST_OF_OTHERS,
            checkpoint=checkpoints.path if checkpoints else None,
            checkpoint_every=checkpoints.every if checkpoints else None,
        )


def _can_share_launch(recipe: Recipe, other: Recipe) -> bool:
    """Whether two recipes differ only in their names, their L2 penalties and their random streams."""
    training = replace(recipe.training, l2=other.training.l2)
    return replace(recipe, name=other.name, stream=other.stream, training=training) == other


def _read_end(trainer: EnsembleTrainer, results: list[FitResult], data: Dataset, folds: Folds) -> Reached:
    """What a launch has reached. It has no results if all its networks diverged."""
    losses = np.full(len(trainer.nets), math.inf)
    for index, result in enumerate(results):
        if result.reason == "diverged":
            continue
        if result.validation_loss is None:
            losses[index] = _squared_error(trainer.nets[index], data.take(folds.stopping[index % len(folds)]))
        else:
            losses[index] = result.validation_loss
    losses[~np.isfinite(losses)] = math.inf
    iterations = trainer.kept_iterations if results else np.zeros(len(losses), np.int64)
    return Reached(weights_of(Ensemble(trainer.nets)), losses, iterations)


@np.errstate(all="ignore")
def _squared_error(net: FlatNetwork, data: Dataset) -> float:
    """The weighted mean over the targets that are not missing, computed on the host."""
    errors = np.ma.array(np.square(host_outputs(net, data.x)[0] - data.y), mask=np.isnan(data.y))
    weights = None if data.sample_weight is None else np.broadcast_to(data.sample_weight[:, None], errors.shape)
    return float(np.ma.average(errors, weights=weights))
