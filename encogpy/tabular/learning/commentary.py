"""What `fit` says of its recipes while they train."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from encogpy.support.spelling import option_name
from encogpy.tables.table import listed
from encogpy.tabular.learning.outcome import Outcome
from encogpy.tabular.learning.recipe import Recipe
from encogpy.tabular.learning.rules import weights_by_name
from encogpy.tabular.learning.trained import Trained
from encogpy.training.ensemble_trainer import EnsembleTrainer

# Takes a line of the report.
Say: TypeAlias = Callable[[str], None]


def say_nothing(line: str) -> None:
    """Drop a line of the report."""


def describe_launch(recipe: Recipe, members: int, trainer: EnsembleTrainer) -> str:
    """Say what one launch of all the tries trains, of which the model takes some `members`."""
    count = len(trainer.nets)
    training = recipe.training
    how = training.method.name + (f" in batches of {training.batch_size:,}" if training.batch_size else "")
    rest = "" if count == members else f" The model takes {members}; the others serve to compare and to score."
    return f"Training {_count_networks(count)} of {trainer.nets[0].topology} by {how}, on {trainer.device}.{rest}"


def describe_kept(trained: Trained) -> str:
    """Say which penalty the members of that launch have, and how long they trained."""
    l2 = np.median([pick.outcome.l2[pick.fold] for pick in trained.picks])
    kept = f"Kept {len(trained.picks)} with l2 = {l2:.3g}"
    if not (counts := [result.iterations for result in trained.results]):
        return f"{kept}."
    span = f"{min(counts):,} to {max(counts):,}" if min(counts) < max(counts) else f"{min(counts):,}"
    unfinished = sum(result.reason == "iterations" for result in trained.results)
    hint = f" {unfinished} had not stopped improving; more {option_name('iterations')} may help." if unfinished else ""
    return f"{kept}, after {span} iterations.{hint}"


def describe_turns(recipes: Sequence[Recipe], folds: int) -> str:
    """Say how many recipes will take turns."""
    return f"Trying up to {len({recipe.name for recipe in recipes})} recipes, each with {_count_networks(folds)}."


def describe_outcome(outcome: Outcome) -> str:
    """Say how one of them did."""
    return f"  {outcome.recipe}: held-out loss {outcome.losses.mean():.4g}, at {_describe_epoch(outcome)}"


def describe_dropped(recipes: Sequence[Recipe]) -> str:
    """Say which of them were not trained."""
    names = list(dict.fromkeys(recipe.name for recipe in recipes))
    return f"  Dropped {listed(names, len(names))}: the cheaper recipes of that kind earn little weight."


def describe_mixture(trained: Trained) -> str:
    """Say which of them the model is made of."""
    weights = weights_by_name(trained.picks)
    if len(weights) == 1:
        return f"The recipe '{next(iter(weights))}' won."
    return f"The model mixes {', '.join(f'{weight:.0%} of {name!r}' for name, weight in weights.items())}."


def _count_networks(count: int) -> str:
    return f"{count} network{'s' if count > 1 else ''}"


def _describe_epoch(outcome: Outcome) -> str:
    return f"epoch {round(float(np.median(outcome.iterations))):,} of {outcome.recipe.stop.iterations:,}"
