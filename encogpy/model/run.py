"""What defines a training run, and how far it has come: all that a checkpoint must hold."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from encogpy.model.arrays import Floats, Integers
from encogpy.model.losses import Loss
from encogpy.model.options import one_of, real_number, whole_number
from encogpy.model.rules import Rule, RuleState

PRECISIONS = ("float32", "half", "float64")


@dataclass(frozen=True)
class Recipe:
    """The options that decide which weights a run arrives at."""

    rule: Rule
    loss: Loss
    precision: str
    batch_size: int | None
    shuffle: bool
    seed: int
    l1: float
    l2: float

    def __post_init__(self) -> None:
        checked = {
            "precision": one_of("precision", self.precision, PRECISIONS),
            "shuffle": bool(self.shuffle),
            "seed": whole_number("seed", self.seed, at_least=0),
            "l1": real_number("l1", self.l1, at_least=0),
            "l2": real_number("l2", self.l2, at_least=0),
        }
        if self.batch_size is not None:
            checked["batch_size"] = whole_number("batch_size", self.batch_size, at_least=1)
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def as_options(self) -> dict[str, Any]:
        """The arguments that give a trainer this recipe."""
        return {"method" if name == "rule" else name: value for name, value in vars(self).items()}

    def batch_rows(self, rows: int) -> int:
        return min(self.batch_size or rows, rows)

    def batch_count(self, rows: int) -> int:
        return -(-rows // self.batch_rows(rows))

    def shuffles(self, rows: int) -> bool:
        return self.shuffle and self.batch_count(rows) > 1

    def order(self, rows: int, epoch: int) -> Integers:
        """The order of the rows in a shuffled epoch."""
        order = np.arange(rows, dtype=np.int32)
        np.random.default_rng([self.seed, epoch]).shuffle(order)
        return order

    @np.errstate(all="ignore")
    def penalty(self, weights: Floats) -> tuple[float, Floats]:
        """Return the penalty on weights whose biases were set to 0, and its gradient."""
        value = float(np.sum(self.l1 * np.abs(weights) + 0.5 * self.l2 * weights * weights))
        return value, self.l1 * np.sign(weights) + self.l2 * weights


@dataclass
class Position:
    """The counters of a run. An interrupted epoch has a `batch` above 0, and its loss so far."""

    iteration: int = 0
    steps: int = 0
    batch: int = 0
    last_step_loss: float = math.inf
    epoch_loss: float = 0.0
    epoch_loss_carry: float = 0.0


@dataclass
class RunState:
    weights: Floats
    rule_state: RuleState
    position: Position

    @classmethod
    def fresh(cls, rule: Rule, weights: Floats, iteration: int = 0) -> "RunState":
        arrays = {name: np.full(len(weights), value) for name, value in rule._start().items()}
        return cls(weights.copy(), arrays, Position(iteration=iteration))


@dataclass(frozen=True)
class Best:
    """The weights with the lowest watched loss so far, and the iteration after which they stood."""

    weights: Floats
    iteration: int
