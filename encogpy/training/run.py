"""A training run on one engine, kept in step with the user's network."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from encogpy.engines.base import Burst, Engine, Stop
from encogpy.engines.choice import optimizer_for
from encogpy.errors import DataError, DivergenceError
from encogpy.formats import model_file
from encogpy.formats.atomic import PathLike
from encogpy.model.arrays import Floats
from encogpy.model.examples import Examples
from encogpy.model.network import FlatNetwork, network_of, require_finite_weights, topology_of
from encogpy.model.run import Best, Recipe, RunState


class Run:
    def __init__(self, net: FlatNetwork, examples: Examples, recipe: Recipe, engine: Engine[Any]) -> None:
        self.net, self.examples, self.recipe, self.engine = net, examples, recipe, engine
        self.rows = engine.load(examples)
        self.optimizer = optimizer_for(engine, examples, self.rows, recipe)
        # What an unfinished `fit` was after, and the best that it had found.
        self.planned_iterations: int | None = None
        self.best: Best | None = None
        self.watching = False
        self.restart(net.weights, iteration=0)

    @property
    def iteration(self) -> int:
        return self.optimizer.position().iteration

    def restore(self, state: RunState) -> None:
        require_finite_weights(state.weights)
        self.optimizer.restore(state)
        self.net.weights[:] = self._published = state.weights.copy()
        self._published_steps = state.position.steps

    def restart(self, weights: Floats, iteration: int) -> None:
        """Go on from these weights with no memory of earlier steps."""
        self.restore(RunState.fresh(self.recipe.rule, weights, iteration))

    def take_edits(self) -> None:
        """Honour any change that the user made to the network's weights."""
        if not np.array_equal(self.net.weights, self._published):
            self.restore(replace(self.optimizer.state(), weights=self.net.weights))
            self.best = None

    def publish(self) -> None:
        """Bring the network up to date with the device."""
        steps = self.optimizer.position().steps
        if steps != self._published_steps:
            weights = self.engine.get_weights()
            if not np.isfinite(weights).all():
                self.diverge()
            self.net.weights[:] = self._published = weights
            self._published_steps = steps

    @contextmanager
    def moving(self) -> Iterator[None]:
        """Enclose work that moves the weights. The network is current afterwards, after Ctrl-C too."""
        self.take_edits()
        try:
            yield
        except KeyboardInterrupt:
            self.publish()
            raise
        self.publish()

    def advance(self, iterations: int, *, with_history: bool) -> Burst:
        burst = self.optimizer.advance(iterations, with_history=with_history)
        if burst.stop == Stop.DIVERGED:
            self.diverge()
        return burst

    def diverge(self) -> NoReturn:
        position = self.optimizer.position()
        self.restart(self.optimizer.previous_weights() if position.steps else self.net.weights, position.iteration)
        advice = "Scale the inputs and targets to about 1"
        if position.steps:
            advice = f"Lower the learning rate or the largest step. {advice} if they are not"
        raise DivergenceError(
            f"Training diverged after {position.iteration} iterations: the loss or a weight is no longer finite "
            f"in {self.engine.precision}. The network keeps its last finite weights. {advice}."
        )

    def _terms(self, start: int, stop: int) -> float:
        terms = self.examples.terms(start, stop)
        if terms == 0:
            raise DataError(f"Rows {start} to {stop - 1} all have sample_weight 0, so they have no mean loss.")
        return terms

    def _penalty(self) -> tuple[float, Floats]:
        return self.recipe.penalty(self.net.weights * topology_of(self.net).penalised())

    def loss(self) -> float:
        """The training loss of the published weights. If it is not finite, the run has diverged."""
        count = self.examples.rows
        loss = self.engine.summed_loss(self.rows, 0, count) / self._terms(0, count) + self._penalty()[0]
        if not math.isfinite(loss):
            self.diverge()
        return loss

    def gradient(self, start: int, stop: int) -> tuple[float, Floats]:
        terms = self._terms(start, stop)
        loss, gradient = self.engine.summed_gradient(self.rows, start, stop)
        penalty, pull = self._penalty()
        if not (math.isfinite(loss + penalty) and np.isfinite(gradient).all()):
            raise DivergenceError(
                f"The loss or its gradient overflows {self.engine.precision} at these weights. "
                "Scale the inputs and targets to about 1, or raise the precision."
            )
        return loss / terms + penalty, gradient / terms + pull

    def save(self, path: PathLike) -> None:
        best = self.optimizer.best() if self.watching else self.best
        state = replace(self.optimizer.state(), weights=self.net.weights)
        checkpoint = model_file.Checkpoint(
            self.recipe, state, self.examples.rows, best.iteration if best else None, self.planned_iterations
        )
        model_file.write(path, network_of(topology_of(self.net), (best or state).weights), checkpoint)
