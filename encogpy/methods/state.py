"""What defines a training run, and how far it has come: all that a checkpoint must hold.

A run trains one or more members. Every array here has a row for each, and none is changed in place.
"""

import enum
import math
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import OptionError
from encogpy.methods.options import TrainingOptions
from encogpy.methods.rules import Method, RuleState
from encogpy.nn.hashing import shuffled
from encogpy.nn.losses.loss import Loss
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.support.options.declaring import option_set


@option_set
class TrainingConfig(TrainingOptions):
    """The options with nothing left open, as a checkpoint holds them. A tuple has a value for each member."""

    method: Method | tuple[Method, ...] = field()
    loss: Loss = field()
    seed: int = field()

    def require_members(self, members: int) -> None:
        for name, value in self.keywords().items():
            if isinstance(value, tuple) and len(value) != members:
                raise OptionError(f"{name} must be one for all, or one for each network: {members}, not {len(value)}.")

    @property
    def methods(self) -> tuple[Method, ...]:
        """One for all members, or one for each."""
        return self.method if isinstance(self.method, tuple) else (self.method,)

    @property
    def first_method(self) -> Method:
        """All members' methods are of this one's kind."""
        return self.methods[0]

    def batch_rows(self, rows: int) -> int:
        return min(self.batch_size or rows, rows)

    def batch_count(self, rows: int) -> int:
        return -(-rows // self.batch_rows(rows))

    def shuffles(self, rows: int) -> bool:
        return self.shuffle and self.batch_count(rows) > 1

    def order(self, rows: int, epoch: int) -> Integers:
        """The order of the rows in a shuffled epoch."""
        return shuffled(rows, self.seed, epoch)


class Stop(enum.IntEnum):
    """Why a member has stopped. cl/nn/counters.cl has the same numbers."""

    RUNNING = 0
    REACHED_TARGET = 1
    OUT_OF_PATIENCE = 2
    DIVERGED = 3
    CONVERGED = 4


# Each member's counters. An interrupted epoch has a `batch` above 0, and its loss so far.
COUNTERS = np.dtype(
    [(name, np.int64) for name in ("iteration", "steps", "batch", "stop")]
    + [(name, np.float64) for name in ("last_step_loss", "epoch_loss", "epoch_loss_carry")]
)
Counters: TypeAlias = NDArray[np.void]


def fresh_counters(iterations: Integers) -> Counters:
    counters = np.zeros(len(iterations), COUNTERS)
    counters["iteration"], counters["last_step_loss"] = iterations, math.inf
    return counters


def at_start_of_epoch(counters: Counters) -> Counters:
    """The same counters, with an interrupted epoch begun again."""
    counters = counters.copy()
    counters["batch"] = counters["epoch_loss"] = counters["epoch_loss_carry"] = 0
    return counters


def clock_of(counters: Counters) -> tuple[int, int]:
    """The iteration and batch of the members that are furthest. All that are running stand there."""
    if len(counters) == 1:
        return counters["iteration"].item(), counters["batch"].item()
    iteration = counters["iteration"].max()
    return int(iteration), int(counters["batch"][counters["iteration"] == iteration].max())


def picked(chosen: Flags, values: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
    """The rows of `values` for the chosen members, and those of `others` for the rest."""
    return values if chosen.all() else np.where(chosen.reshape(-1, *[1] * (values.ndim - 1)), values, others)


@dataclass(frozen=True)
class TrainState:
    """The weights, what the method remembers of earlier steps, and how far each member has come."""

    weights: Floats
    rule_state: RuleState
    counters: Counters

    @classmethod
    def fresh(cls, config: TrainingConfig, weights: Floats, iterations: Integers) -> "TrainState":
        method = config.first_method
        starts = [member.initial_arrays() for member in config.methods]
        arrays = {name: np.full(weights.shape, [[start[name]] for start in starts]) for name in method.initial_arrays()}
        scalars = {name: np.full(len(weights), value) for name, value in method.initial_scalars().items()}
        return cls(weights, arrays | scalars, fresh_counters(iterations))

    def over(self, other: "TrainState", chosen: Flags) -> "TrainState":
        """This state for the chosen members, and the other for the rest."""
        arrays = {name: picked(chosen, values, other.rule_state[name]) for name, values in self.rule_state.items()}
        return TrainState(
            picked(chosen, self.weights, other.weights), arrays, picked(chosen, self.counters, other.counters)
        )


@dataclass(frozen=True)
class Best:
    """The weights with the lowest monitored loss so far, and the iteration after which they stood."""

    weights: Floats
    iteration: Integers
    # Where the other members' losses decide, the least so far. The weights alone cannot give it back.
    least_loss: Floats | None = None


@dataclass(frozen=True)
class Stopping:
    """The stopping criteria of an unfinished `fit`. `validation` is the fingerprint of its rows, once that is saved."""

    last_iteration: int | None = None
    target_loss: float | None = None
    patience: int | None = None
    validation: int | None = None
    checkpoint_every: int | None = None
    # Whether a member's best iteration is the one at which the others did best. Its own rows can then score it.
    by_others: bool = False

    def leeway(self, rows: int) -> float:
        """With `by_others`, a later iteration counts as the best if its loss is within this factor of the least.

        The least loss on the other members' `rows` is partly noise, which says nothing about this member.
        """
        return 1 + self.by_others / math.sqrt(rows)

    @property
    def target(self) -> float:
        return -math.inf if self.target_loss is None else self.target_loss
