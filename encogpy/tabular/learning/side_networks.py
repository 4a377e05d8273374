"""Small networks that answer a side question about a table, in a fraction of the time that its model takes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from encogpy.methods.rules import Adam
from encogpy.methods.schedules import Cosine
from encogpy.nn.dataset import Dataset
from encogpy.nn.encoders.embedding import Embedding, stage_for
from encogpy.nn.ensemble import Ensemble
from encogpy.nn.losses import Loss
from encogpy.nn.network import FlatNetwork
from encogpy.nn.predictor import host_outputs
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.support.rounding import ceil_div
from encogpy.training.ensemble_trainer import EnsembleTrainer

_BATCH_ROWS = 128


@dataclass(frozen=True)
class SideRecipe:
    hidden: tuple[int, ...]
    loss: Loss
    steps: int
    learning_rate: float
    l1: float

    def train(
        self, data: Dataset, indicators: Flags, folds: Integers, members: int, seed: int, placement: dict[str, Any]
    ) -> tuple[Ensemble, Floats]:
        """Member m holds out fold m. Return the outputs for the rows that were held out too, and NaN for the others.

        The outputs start at 0, and stay there unless the held-out rows do better otherwise.
        """
        embedding, random = Embedding._of(stage_for(data.x, 0, 0, True, indicators)), np.random.default_rng([seed, 3])
        sizes, held_out = [data.x.shape[1], *self.hidden, data.y.shape[1]], folds == np.arange(members)[:, None]
        seeds = random.integers(2**62, size=members).tolist()
        nets = Ensemble(FlatNetwork(sizes, activation="silu", embedding=embedding, seed=own) for own in seeds)
        for net in nets:
            net.topology.layers[-1].matrix(net.weights)[:] = 0
        if self.steps:
            batch_size = max(1, min(_BATCH_ROWS, len(data) // 4))
            epochs = ceil_div(self.steps, ceil_div(len(data), batch_size))
            method = Adam(self.learning_rate, beta2=0.95, weight_decay=0.1, schedule=Cosine(epochs, 0.02))
            options: dict[str, Any] = {"method": method, "loss": self.loss, "batch_size": batch_size, "l1": self.l1}
            with EnsembleTrainer(nets, data, sample_weight=~held_out, seed=seed, **options, **placement) as trainer:
                trainer.fit(epochs, progress=False, validation_weight=held_out, best_by_others=members > 1)
        outputs = np.full(data.y.shape, math.nan)
        for net, rows in zip(nets, held_out, strict=True):
            outputs[rows] = host_outputs(net, data.x[rows])[0]
        return nets, outputs
