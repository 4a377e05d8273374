"""What the training of a table has in common at every effort: its result, and how its work is kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from encogpy.errors import DataError
from encogpy.formats.hdf5.checkpoint import Checkpoint
from encogpy.nn.ensemble import Model, members_of
from encogpy.nn.network import FlatNetwork
from encogpy.support.arrays import Flags
from encogpy.tabular.problem import Problem
from encogpy.training.ensemble_trainer import EnsembleTrainer
from encogpy.training.results import FitResult
from encogpy.training.resuming import Resumption

FitRecord: TypeAlias = dict[str, Any]


class EncodedOtherwiseError(DataError):
    """A table has as many rows as an unfinished fit had, but they are split or encoded otherwise."""


@dataclass(frozen=True)
class Trained:
    """The members, and the networks to score, each with its rows. One whose every try diverged is left out.

    `options` has the keywords of a trainer, and the patience, that suit further training. `again` trains the same
    kind of model on another problem.
    """

    problem: Problem
    nets: list[FlatNetwork]
    results: list[FitResult]
    scored: Sequence[tuple[Model, Flags]]
    summary: str
    options: dict[str, Any]
    again: Callable[[Problem], "Trained"]


@dataclass(frozen=True)
class Checkpoints:
    """How the command line keeps a fit's work. `on_saved` gets the iteration at which it was interrupted."""

    path: str
    every: int | None
    fit_settings: FitRecord
    on_saved: Callable[[int], None]
    resumed: tuple[Model, Checkpoint] | None = None
    further_iterations: int | None = None


class TableTraining(ABC):
    trainer: EnsembleTrainer | None = None
    _is_attached = False

    def __init__(self, problem: Problem, checkpoints: Checkpoints | None, placement: dict[str, Any]) -> None:
        self._settings, self._problem = problem.settings, problem
        self._checkpoints, self._placement = checkpoints, placement

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def run(self, progress: bool | None, say: Callable[[str], None]) -> Trained: ...

    def quietly(self) -> Trained:
        with self.kept_on_interruption():
            return self.run(False, lambda _: None)

    def _require_same_rows(self, members: int, has_same_shape: bool = True) -> Resumption:
        assert self._checkpoints
        assert self._checkpoints.resumed
        model, checkpoint = self._checkpoints.resumed
        is_same = has_same_shape and (len(members_of(model)), model.encoding) == (members, self._problem.encoding)
        if not (is_same and (resumption := Resumption(model, checkpoint, self._problem.data)).has_same_data):
            error = EncodedOtherwiseError if checkpoint.rows == len(self._problem.data) else DataError
            raise error("The unfinished fit was on other rows. Give the same tables, or run `encogpy fit` anew.")
        return resumption

    def _resumed(self, members: int, has_same_shape: bool = True) -> EnsembleTrainer:
        return EnsembleTrainer.from_resumption(self._require_same_rows(members, has_same_shape), **self._placement)

    @contextmanager
    def kept_on_interruption(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            if self._checkpoints and self.trainer and self._is_attached:
                self.trainer.save(self._checkpoints.path)
                self._checkpoints.on_saved(self.trainer.iteration)
            raise
        finally:
            if self.trainer:
                self.trainer.close()
