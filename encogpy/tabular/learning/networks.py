"""The networks of a recipe for a set of rows: before training, and in place of one that training never improved."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from encogpy.nn.dataset import Dataset
from encogpy.nn.encoders.embedding import Embedding
from encogpy.nn.first_weights import siren_limit
from encogpy.nn.losses.catalog import deviance_of
from encogpy.nn.network import FlatNetwork, current_weights, made_monotonic
from encogpy.nn.topology import Monotonicity
from encogpy.support.arrays import Flags
from encogpy.tables.encoding import Encoding
from encogpy.tables.fitting import centred_targets
from encogpy.tabular.learning.folds import Folds
from encogpy.tabular.learning.recipe import Encoders, Recipe, Start
from encogpy.tabular.privacy import round_inputs
from encogpy.tabular.problem import Problem

_LEAST_PROPORTION = 1e-9


@dataclass(frozen=True)
class TrainingSet:
    """Encoded rows, and all else that it takes to make a recipe's networks for them.

    Parameters
    ----------
    data : Dataset
        The rows, held-out ones included.
    indicators : array of bool
        Which inputs stand for labels, and so are not scaled or encoded further.
    seed : int
        Of the first weights, the order of the rows and the dropout.
    encoding : Encoding, optional
        What the networks carry. Without one, the targets are numbers about 0, or about 1 under a deviance.
    monotonicity : Monotonicity, optional
        The directions that the networks keep.
    unseen : array of bool, optional
        The rows that no network trains on, and so no encoder may see.
    is_balanced : bool
        Whether the row weights make all classes weigh the same.
    """

    data: Dataset
    indicators: Flags
    seed: int
    encoding: Encoding | None = None
    monotonicity: Monotonicity | None = None
    unseen: Flags | None = None
    is_balanced: bool = False
    _embeddings: dict[tuple[int, int], Embedding] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """Return the training set of a table."""
        return cls(
            problem.data,
            problem.encoding.indicators,
            problem.settings.seed,
            problem.encoding,
            problem.monotonicity,
            unseen=np.asarray(problem.split.held_out.all(axis=0)),
            is_balanced=problem.settings.balanced,
        )

    @property
    def widths(self) -> tuple[int, int]:
        """The inputs and the outputs of its networks."""
        return self.encoding.widths if self.encoding else (self.data.x.shape[1], self.data.y.shape[1])

    def fit_embedding(self, encoders: Encoders | None) -> Embedding | None:
        """Return these encoders as fitted to the rows. Recipes that have the same ones share the work."""
        if encoders is None:
            return None
        key = encoders.ramps, encoders.waves
        if key not in self._embeddings:
            seen = self.data
            if self.unseen is not None and self.unseen.any():
                seen = seen.take(np.flatnonzero(~self.unseen))
            targets = centred_targets(seen.y, self.encoding.target_columns[0]) if self.encoding else None
            self._embeddings[key] = Embedding.for_table(
                round_inputs(seen.x),
                ramps=encoders.ramps,
                waves=encoders.waves,
                indicators=self.indicators,
                targets=targets,
                monotonic=self.monotonicity.inputs if self.monotonicity else None,
            )
        return self._embeddings[key].with_frequency(encoders.frequency)

    def draw_networks(self, recipe: Recipe, folds: Folds) -> list[FlatNetwork]:
        """Return the recipe's untrained network for each fold."""
        inputs, outputs = self.widths
        side_output = "exp" if deviance_of(recipe.training.loss) else "linear"
        embedding = self.fit_embedding(recipe.encoders)
        random = np.random.default_rng([self.seed, *recipe.stream])
        nets = [
            FlatNetwork(
                [inputs, *recipe.hidden, outputs],
                activation=recipe.activation,
                output=self.encoding.output_activation if self.encoding else side_output,
                seed=seed,
                encoding=self.encoding,
                embedding=embedding,
            )
            for seed in random.integers(2**62, size=folds.first + len(folds))[folds.first :].tolist()
        ]
        for net in nets:
            if recipe.start in (Start.SMOOTH, Start.BASELINE):
                _start_smooth(net, random)
            elif recipe.start is Start.ZERO_OUTPUT:
                net.topology.layers[-1].matrix(net.weights)[:] = 0
        if recipe.start is Start.BASELINE:
            nets = [self.make_baseline(net) for net in nets]
        return [made_monotonic(net, self.monotonicity) for net in nets]

    def make_baseline(self, net: FlatNetwork) -> FlatNetwork:
        """Return a copy of the network that predicts the training rows' mean, or their proportions of the classes."""
        baseline = net.copy()
        output_layer = baseline.topology.layers[-1].matrix(baseline.weights)
        output_layer[:] = 0
        if self.encoding and not self.is_balanced and (proportions := self.encoding.target_columns[0].proportions):
            output_layer[:, -1] = np.log(np.maximum(proportions, _LEAST_PROPORTION))
        if self.encoding and self.encoding.is_multilabel:
            yes = np.clip(self.encoding.usual_outputs, _LEAST_PROPORTION, 1 - _LEAST_PROPORTION)
            output_layer[:, -1] = np.log(yes / (1 - yes))
        return baseline


def is_baseline(net: FlatNetwork) -> bool:
    """Return whether a network ignores its inputs."""
    return not net.topology.layers[-1].matrix(current_weights(net))[:, :-1].any()


def _start_smooth(net: FlatNetwork, random: np.random.Generator) -> None:
    """Draw the weights anew, as `Start.SMOOTH` says. Sines keep SIREN's."""
    for index, layer in reversed(list(enumerate(net.topology.layers))):
        matrix = layer.matrix(net.weights)[:, :-1]
        if not siren_limit(net.topology, index):
            matrix[:] = random.normal(0, 1 / math.sqrt(layer.inputs), matrix.shape)
    if isinstance(net.embedding, Embedding):
        matrix[:, net.embedding.parts.piecewise_features] = 0
