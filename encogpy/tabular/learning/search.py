"""The efforts "good" and "best": train a few recipes on the same folds, and keep what has the least held-out loss.

Rows that score a network choose neither its epoch nor its recipe. With folds, the other members' rows choose both.
Where all members hold out the same rows, each is stopped by one half of them and scored on the other.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from encogpy.errors import DivergenceError, OptionError
from encogpy.formats.hdf5.attachment import Attachment
from encogpy.methods.rules import Adam, RateRule
from encogpy.methods.schedules import Cosine
from encogpy.nn.encoders.embedding import Embedding, stage_for
from encogpy.nn.encoders.input_stage import InputStage
from encogpy.nn.ensemble import Ensemble, Model, members_of, weights_of
from encogpy.nn.first_weights import siren_limit
from encogpy.nn.network import FlatNetwork, made_monotonic
from encogpy.nn.topology import RISING_ACTIVATIONS
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.tables.table import listed
from encogpy.tabular.derived import mean_targets
from encogpy.tabular.learning import marquardt
from encogpy.tabular.learning.baseline import baseline_like
from encogpy.tabular.learning.blending import can_blend, widened
from encogpy.tabular.learning.recipes import RECIPES, Recipe, TableSize
from encogpy.tabular.learning.table_training import Checkpoints, TableTraining, Trained
from encogpy.tabular.problem import Problem
from encogpy.tabular.settings import FitSettings
from encogpy.tabular.splits import half_of
from encogpy.training.ensemble_trainer import EnsembleTrainer
from encogpy.training.results import FitResult

_WARMUP, _BETA2 = 0.02, 0.95
# Further training has no schedule, and goes on at this share of the recipe's learning rate.
_LATER_RATE, _LATER_PATIENCE = 0.1, 10
# The most recipes that one model is made of, and how many times the winner's loss the others may have.
_BLENDED, _BLENDED_LOSS = {"good": 1, "best": 4}, 2.0


class RecipeOutcome(NamedTuple):
    weights: Floats
    losses: Floats
    iterations: Integers


class Search(TableTraining):
    def __init__(
        self, problem: Problem, checkpoints: Checkpoints | None = None, only: Collection[str] = (), **placement: Any
    ) -> None:
        """`only` names the recipes to train, once an earlier search has chosen them."""
        super().__init__(problem, checkpoints, placement)
        settings, held_out, self._only = problem.settings, problem.split.held_out, only
        if not isinstance(settings.method, RateRule | None):
            needed = "a method with a learning rate, such as adam"
            raise OptionError(f"--effort {settings.effort} needs {needed}, not {settings.method.name}.")
        if checkpoints and checkpoints.further_iterations is not None:
            raise OptionError(
                f"A fit at --effort {settings.effort} has its iterations planned. Leave --iterations out."
            )
        # A member that stops early would drop out of the others' choice.
        stops_early = settings.patience is not None or settings.target_loss is not None
        self._by_others = not (held_out.all(axis=0).any() or stops_early)
        self._monitored = self._scored = held_out
        if not self._by_others:
            halves = np.array([half_of(rows, problem.strata, problem.groups) for rows in held_out])
            halves[1::2] = held_out[1::2] & ~halves[1::2]
            is_whole = ~(halves.any(axis=1, keepdims=True) & (held_out & ~halves).any(axis=1, keepdims=True))
            self._monitored, self._scored = held_out & (halves | is_whole), held_out & (~halves | is_whole)
        self._indicators = problem.indicators
        self._members, size = len(held_out), TableSize(len(problem.data), int(np.sum(~self._indicators)))
        own = [_with_options(recipe.fitted_to(size), settings) for recipe in RECIPES[settings.effort]]
        self._recipes = [recipe for recipe in own if not only or recipe.name in only for _ in range(settings.restarts)]
        self._stages: dict[tuple[int, int], InputStage] = {}
        self._tried: list[tuple[Recipe, RecipeOutcome]] = []
        self._results: dict[int, list[FitResult]] = {}

    def describe(self) -> str:
        count = len(RECIPES[self._settings.effort])
        return f"Trying {count} recipes, each with {self._members} network{'s' if self._members > 1 else ''}."

    def _networks(self, recipe: Recipe, start: int) -> list[FlatNetwork]:
        encoding, key = self._problem.encoding, (recipe.ramps, recipe.waves)
        if key not in self._stages:
            data, is_unseen = self._problem.data, self._problem.split.held_out.all(axis=0)
            seen = data.take(np.flatnonzero(~is_unseen)) if is_unseen.any() else data
            targets = mean_targets(seen.y, encoding.target_columns[0])
            stage = stage_for(seen.x, *key, True, self._indicators, targets)
            if monotonicity := self._problem.monotonicity:
                stage = replace(stage, waved=stage.waved[np.take(monotonicity.inputs, stage.waved) == 0])
            self._stages[key] = stage
        sizes, random = (
            [encoding.widths[0], *recipe.hidden, encoding.widths[1]],
            np.random.default_rng([self._settings.seed, 1, start]),
        )
        options: dict[str, Any] = {
            "activation": recipe.activation,
            "output": "linear" if encoding.classes is None else "softmax",
        }
        options.update(encoding=encoding, embedding=Embedding._of(self._stages[key], recipe.frequency))
        nets = [FlatNetwork(sizes, seed=int(seed), **options) for seed in random.integers(2**62, size=self._members)]
        for net in nets:
            # Smaller than He's, and at first blind to the ramps, so that a network starts smooth.
            for index, layer in reversed(list(enumerate(net.topology.layers))):
                matrix = layer.matrix(net.weights)[:, :-1]
                if not siren_limit(net.topology, index):
                    matrix[:] = random.normal(0, 1 / math.sqrt(layer.inputs), matrix.shape)
            matrix[:, self._stages[key].wave_features.stop :] = 0
        return [made_monotonic(net, self._problem.monotonicity) for net in nets]

    def _options(self, recipe: Recipe) -> dict[str, Any]:
        settings, method = self._settings, self._settings.method or Adam(recipe.learning_rate, beta2=_BETA2)
        assert isinstance(method, RateRule)
        schedule = method.schedule or Cosine(max(1, recipe.epochs), _WARMUP)
        return {
            "method": replace(method, weight_decay=method.weight_decay or recipe.weight_decay, schedule=schedule),
            **{name: getattr(recipe, name) for name in ("batch_size", "dropout", "l1")},
            "loss": settings.loss,
            "l2": settings.l2 or 0.0,
        }

    def _trainer_for(self, recipe: Recipe, nets: list[FlatNetwork]) -> EnsembleTrainer:
        return EnsembleTrainer(
            nets,
            self._problem.data,
            **self._options(recipe),
            **{name: getattr(self._settings, name) for name in ("shuffle", "seed", "precision")},
            sample_weight=~self._problem.split.held_out,
            **self._placement,
        )

    def _train(self, recipe: Recipe, progress: bool | None) -> RecipeOutcome:
        index, saving = len(self._tried), self._checkpoints
        nets, resumed = self._networks(recipe, index), saving and saving.resumed
        if resumed and resumed[1].attachment and resumed[1].attachment.record.get("recipe") == index:
            trainer = self._resumed(len(nets), members_of(resumed[0])[0].topology == nets[0].topology)
        else:
            trainer = self._trainer_for(recipe, nets)
        self._attach(trainer, index)
        earlier, self.trainer = self.trainer, trainer
        if earlier:
            earlier.close()

        settings = self._settings
        try:
            self._results[index] = results = trainer.fit(
                max(0, recipe.epochs - trainer.iteration),
                settings.target_loss,
                None,
                settings.patience,
                progress,
                validation_weight=self._monitored,
                best_by_others=self._by_others,
                checkpoint=saving.path if saving else None,
                checkpoint_every=saving.every if saving else None,
            )
        except DivergenceError:
            return RecipeOutcome(
                weights_of(Ensemble(trainer.nets)), np.full(len(nets), math.inf), np.zeros(len(nets), np.int64)
            )
        losses = np.array([math.inf if own.reason == "diverged" else own.validation_loss for own in results])
        outcome = RecipeOutcome(
            weights_of(Ensemble(trainer.nets)),
            np.nan_to_num(losses, nan=math.inf, posinf=math.inf),
            trainer.kept_iterations,
        )
        self._attach(trainer, index, outcome)
        return outcome

    def _attach(self, trainer: EnsembleTrainer, index: int, *latest: RecipeOutcome) -> None:
        if self._checkpoints:
            finished = enumerate([*(outcome for _, outcome in self._tried), *latest])
            arrays = {
                f"{name}_{place}": values for place, outcome in finished for name, values in outcome._asdict().items()
            }
            trainer.attach(Attachment(self._checkpoints.fit_settings | {"recipe": index}, arrays))
            self._is_attached = True

    def run(self, progress: bool | None, say: Callable[[str], None]) -> Trained:
        resumed = self._checkpoints.resumed if self._checkpoints else None
        arrays = resumed[1].attachment.arrays if resumed and resumed[1].attachment else {}
        finished = [
            RecipeOutcome(*(arrays[f"{name}_{index}"] for name in RecipeOutcome._fields))
            for index in range(len(arrays) // 3)
        ]
        if resumed:
            self._require_same_rows(self._members)
        for index, recipe in enumerate(self._recipes):
            outcome = finished[index] if index < len(finished) else self._train(recipe, progress)
            self._tried.append((recipe, outcome))
            say(f"  {recipe}: held-out loss {outcome.losses.mean():.4g}, at {_epoch(recipe, outcome)}")
        trained, least = self._chosen(), min((outcome.losses for _, outcome in self._tried), key=np.sum)
        if self._only or not marquardt.suits(self._problem, least):
            return trained
        return (
            marquardt.Challenge(self._monitored, self._scored, self._placement, say).beating(self._problem, least)
            or trained
        )

    def _trained_networks(self, index: int) -> list[FlatNetwork]:
        recipe, outcome = self._tried[index]
        nets = self._networks(recipe, index)
        for net, weights in zip(nets, outcome.weights, strict=True):
            net.weights = weights
        return [
            net if epoch or not recipe.epochs else baseline_like(net, self._problem)
            for net, epoch in zip(nets, outcome.iterations, strict=True)
        ]

    def _chosen(self) -> Trained:
        losses, networks = np.array([outcome.losses for _, outcome in self._tried]), cache(self._trained_networks)
        if not np.isfinite(totals := losses.sum(axis=1)).any():
            raise DivergenceError("No recipe has a finite loss on its held-out rows. Look for extreme values in them.")

        def kept_by(own: Floats) -> list[int]:
            winner, *others = np.argsort(own, kind="stable").tolist()
            most = _BLENDED[self._settings.effort] if self._members > 1 else 1
            close = (index for index in others if own[index] <= _BLENDED_LOSS * own[winner])
            alike = (index for index in close if can_blend(networks(winner)[0], networks(index)[0]))
            return [winner, *islice(alike, most - 1)]

        scored: list[tuple[Model, Flags]] = []
        for member, rows in enumerate(self._scored[: self._settings.folds]):
            unrelated = ~(self._monitored & rows).any(axis=1)
            own = np.where(np.isfinite(totals), losses[:, unrelated].sum(axis=1), math.inf)
            indices = kept_by(own if unrelated.any() else totals)
            scored.append((Ensemble(widened([networks(index)[member] for index in indices])), rows))
        winner, *others = kept = kept_by(totals)
        summary = f"The recipe '{self._recipes[winner].name}' won, at {_epoch(*self._tried[winner])}."
        if others:
            summary += f" It is averaged with {listed([self._recipes[index].name for index in others])}."
        nets = widened([net for index in kept for net in networks(index)])
        options, names = self._options(self._recipes[winner]), [self._recipes[index].name for index in kept]
        rate = _LATER_RATE * options["method"].learning_rate
        options.update(method=replace(options["method"], learning_rate=rate, schedule=None), patience=_LATER_PATIENCE)

        def again(problem: Problem) -> Trained:
            return Search(problem, None, names, **self._placement).quietly()

        return Trained(self._problem, nets, self._results.get(winner, []), scored, summary, options, again)


def _with_options(recipe: Recipe, settings: FitSettings) -> Recipe:
    """What the user has given takes the place of the recipe's own."""
    given: dict[str, Any] = {name: getattr(settings, name) for name in ("hidden", "activation", "batch_size")}
    given |= {"epochs": settings.iterations, "l1": settings.l1 or None}
    if settings.monotonic and str(recipe.activation) not in RISING_ACTIVATIONS:
        recipe = replace(recipe, activation="relu")
    return replace(recipe, **{name: value for name, value in given.items() if value is not None})


def _epoch(recipe: Recipe, outcome: RecipeOutcome) -> str:
    return f"epoch {round(float(np.median(outcome.iterations))):,} of {recipe.epochs:,}"
