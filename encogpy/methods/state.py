"""What defines a training run, and how far it has come: all that a checkpoint must hold.

A run trains one or more members. Every array here has a row for each, and none is changed in place.
"""

import enum
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import OptionError
from encogpy.methods.rules import Method, RuleState
from encogpy.nn.hashing import shuffled
from encogpy.nn.losses import Loss
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.support.checks import one_of, real_number, whole_number

PRECISIONS = ("float32", "half", "float64")


class Shuffle(enum.IntEnum):
    OFF = 0
    # The order of release 0.3.0, which its checkpoints go on with. Only the host can make it.
    BY_NUMPY = 1
    BY_HASH = 2


@dataclass(frozen=True)
class TrainingConfig:
    """The options that decide which weights a run arrives at. A tuple has a value for each member."""

    method: Method | tuple[Method, ...]
    loss: Loss
    precision: str
    batch_size: int | None
    shuffle: Shuffle
    seed: int
    l1: float | tuple[float, ...]
    l2: float | tuple[float, ...]
    flat_spot: float = 0.0
    dropout: float | tuple[float, ...] = 0.0

    def __post_init__(self) -> None:
        if not isinstance(self.shuffle, Shuffle) and self.shuffle not in (False, True):
            raise OptionError(f"shuffle must be True or False, not {self.shuffle!r}.")
        checked = {
            "precision": one_of("precision", self.precision, PRECISIONS),
            "shuffle": self.shuffle
            if isinstance(self.shuffle, Shuffle)
            else Shuffle.BY_HASH
            if self.shuffle
            else Shuffle.OFF,
            "seed": whole_number("seed", self.seed, at_least=0),
            "l1": _numbers("l1", self.l1),
            "l2": _numbers("l2", self.l2),
            "dropout": _numbers("dropout", self.dropout, below=1),
            "flat_spot": real_number("flat_spot", self.flat_spot, at_least=0),
        }
        if self.batch_size is not None:
            checked["batch_size"] = whole_number("batch_size", self.batch_size, at_least=1)
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def require_members(self, members: int) -> None:
        for name, value in vars(self).items():
            if isinstance(value, tuple) and len(value) != members:
                raise OptionError(f"{name} must be one for all, or one for each network: {members}, not {len(value)}.")

    @property
    def methods(self) -> tuple[Method, ...]:
        """One for all members, or one for each."""
        return self.method if isinstance(self.method, tuple) else (self.method,)

    @property
    def first_method(self) -> Method:
        """All are of its kind."""
        return self.methods[0]

    def as_options(self) -> dict[str, Any]:
        """The arguments that give a trainer this config."""
        return dict(vars(self))

    def batch_rows(self, rows: int) -> int:
        return min(self.batch_size or rows, rows)

    def batch_count(self, rows: int) -> int:
        return -(-rows // self.batch_rows(rows))

    def shuffles(self, rows: int) -> bool:
        return bool(self.shuffle) and self.batch_count(rows) > 1

    def order(self, rows: int, epoch: int) -> Integers:
        """The order of the rows in a shuffled epoch."""
        if self.shuffle == Shuffle.BY_HASH:
            return shuffled(rows, self.seed, epoch)
        order = np.arange(rows, dtype=np.int32)
        np.random.default_rng([self.seed, epoch]).shuffle(order)
        return order


def _numbers(name: str, value: object, below: float = math.inf) -> float | tuple[float, ...]:
    if isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "shape", None) != ():
        return tuple(real_number(name, item, at_least=0, below=below) for item in value)
    return real_number(name, value, at_least=0, below=below)


class Stop(enum.IntEnum):
    """Why a member has stopped. The twin is in cl/nn/counters.cl."""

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
    weights: Floats
    rule_state: RuleState
    counters: Counters

    @classmethod
    def fresh(cls, config: TrainingConfig, weights: Floats, iterations: Integers) -> "TrainState":
        method, starts = config.first_method, [own._start() for own in config.methods]
        arrays = {name: np.full(weights.shape, [[own[name]] for own in starts]) for name in method._start()}
        scalars = {name: np.full(len(weights), value) for name, value in method._start_scalars().items()}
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
        """The others' luck is not a member's own, so a later iteration wins if its loss is within this factor."""
        return 1 + self.by_others / math.sqrt(rows)

    @property
    def target(self) -> float:
        return -math.inf if self.target_loss is None else self.target_loss
