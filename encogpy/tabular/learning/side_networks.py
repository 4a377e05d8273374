"""Small networks that answer a side question about a table, in a fraction of the time that its model takes."""

import math
from dataclasses import dataclass

import numpy as np

from encogpy.nn.ensemble import Ensemble
from encogpy.nn.losses.loss import Loss
from encogpy.support.arrays import Floats, Integers
from encogpy.support.rounding import ceil_div
from encogpy.tabular.learning.folds import Folds
from encogpy.tabular.learning.networks import TrainingSet
from encogpy.tabular.learning.portfolio import adamw
from encogpy.tabular.learning.recipe import Encoders, Keep, Recipe, Start, Stop, Training
from encogpy.tabular.learning.runner import Runner

_BATCH_ROWS = 128
_WEIGHT_DECAY = 0.1
_STREAM = 3


@dataclass(frozen=True)
class SideTemplate:
    """A short recipe of AdamW, which takes about `steps` steps however many rows there are.

    Its networks' outputs start at 0, and stay there unless the held-out rows do better otherwise.
    """

    hidden: tuple[int, ...]
    loss: Loss
    steps: int
    learning_rate: float
    l1: float

    def recipe_for(self, rows: int) -> Recipe:
        """Return the recipe for this many rows."""
        batch_size = max(1, min(_BATCH_ROWS, rows // 4))
        epochs = ceil_div(self.steps, ceil_div(rows, batch_size))
        training = Training(adamw(self.learning_rate, _WEIGHT_DECAY, epochs), self.loss, batch_size, self.l1)
        stop = Stop(epochs, Keep.BEST_OF_OTHERS)
        return Recipe("side", self.hidden, "silu", Encoders(), training, stop, Start.ZERO_OUTPUT, (_STREAM,))


def train_side_networks(
    template: SideTemplate, rows: TrainingSet, row_folds: Integers, count: int, runner: Runner
) -> tuple[Ensemble, Floats]:
    """Train a network for each fold, on the other folds' rows.

    Parameters
    ----------
    template : SideTemplate
        With no steps, the networks stay untrained.
    rows : TrainingSet
        What they learn.
    row_folds : array of int
        Each row's fold.
    count : int
        The number of folds. Training needs two at least.
    runner : Runner
        Where they train.

    Returns
    -------
    networks : Ensemble
        Member m has held out fold m.
    outputs : ndarray
        Each row's, by the network that held it out.

    Raises
    ------
    DivergenceError
        If all the networks diverge.
    """
    recipe = template.recipe_for(len(rows.data))
    held_out = row_folds == np.arange(count)[:, None]
    folds = Folds(held_out, stopping=held_out, scored=held_out)
    if not template.steps:
        return Ensemble(rows.draw_networks(recipe, folds)), np.zeros(rows.data.y.shape)
    (outcome,) = runner.train([recipe], rows, folds)
    if outcome.failure:
        raise outcome.failure
    outputs = np.full(rows.data.y.shape, math.nan)
    for fold, scored in enumerate(held_out):
        outputs[scored] = outcome.held_out_outputs(fold)
    return Ensemble(outcome.nets), outputs
