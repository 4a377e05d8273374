"""How an unfinished `encogpy fit` keeps its work, and finds it again.

A checkpoint is that of the latest launch's trainer. Its attachment has the command's record, the number of that
launch, each launch's recipe, and what each finished launch reached. All that follows the effort's own launches is done
again on resuming.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from encogpy.errors import DataError, ModelFileError
from encogpy.formats.hdf5.attachment import Attachment
from encogpy.formats.hdf5.checkpoint import Checkpoint
from encogpy.nn.encoders.embedding import Embedding
from encogpy.nn.ensemble import Model, members_of
from encogpy.nn.network import FlatNetwork
from encogpy.support.arrays import Floats, Integers
from encogpy.tabular.learning.networks import TrainingSet
from encogpy.training.ensemble_trainer import EnsembleTrainer
from encogpy.training.resuming import Resumption

# The command's keywords, as JSON has them.
FitRecord: TypeAlias = dict[str, Any]

_LAUNCH, _NAMES = "recipe", "recipe_names"
_OTHER_ROWS = "The unfinished fit was on other rows. Give the same tables, or run `encogpy fit` anew."


class EncodedOtherwiseError(DataError):
    """A table has as many rows as an unfinished fit had, but they are split, encoded or learnt otherwise."""


@dataclass(frozen=True)
class Checkpoints:
    """What the command line asks of a fit that may be interrupted.

    Parameters
    ----------
    path : str
        The file to save to.
    every : int or None
        The iterations between checkpoints. With None, only an interruption writes one.
    record : dict
        What the command needs to take the fit up again. `record_in` gives it back.
    on_saved : callable
        Gets the iteration at which the fit was interrupted, once it is saved.
    resumed : tuple, optional
        The networks and the checkpoint of the fit to go on with.
    further_iterations : int, optional
        In place of those that the resumed fit lacks.
    """

    path: str
    every: int | None
    record: FitRecord
    on_saved: Callable[[int], None]
    resumed: tuple[Model, Checkpoint] | None = None
    further_iterations: int | None = None


def record_in(checkpoint: Checkpoint) -> FitRecord:
    """Return the command's record in the checkpoint of an unfinished fit. That of any other run is empty."""
    stored = checkpoint.attachment.record if checkpoint.attachment else {}
    return {name: value for name, value in stored.items() if name not in (_LAUNCH, _NAMES)}


class Reached(NamedTuple):
    """The end of a launch: for each network its weights, its held-out loss and the iteration of both."""

    weights: Floats
    losses: Floats
    iterations: Integers


class Journal:
    """The launches of one fit, in their order. It holds the latest one's trainer open, to save it at any moment."""

    def __init__(self, checkpoints: Checkpoints) -> None:
        self.checkpoints = checkpoints
        self._reached: list[Reached] = []
        self._names: list[str] = []
        self._trainer: EnsembleTrainer | None = None
        self._resumption: Resumption | None = None
        resumed = checkpoints.resumed
        self._stored = (resumed and resumed[1].attachment) or Attachment({})

    @contextmanager
    def saving_on_interruption(self) -> Iterator[None]:
        """Enclose the whole fit. Its work is saved if a signal ends it."""
        try:
            yield
        except KeyboardInterrupt:
            if self._trainer:
                self._trainer.save(self.checkpoints.path)
                self.checkpoints.on_saved(self._trainer.iteration)
            raise
        finally:
            if self._trainer:
                self._trainer.close()

    def recipes_begun(self, names: Sequence[str], rows: int) -> list[str]:
        """Return the recipe of each launch that the resumed fit had begun, given the `names` of all that it may have.

        Raises
        ------
        DataError
            If that fit had another number of `rows`, or other recipes.
        """
        if not self.checkpoints.resumed:
            return []
        if self.checkpoints.resumed[1].rows != rows:
            raise DataError(_OTHER_ROWS)
        begun = self._stored.record.get(_NAMES)
        remaining = iter(names)
        if not (begun and isinstance(begun, list) and all(name in remaining for name in begun)):
            raise EncodedOtherwiseError("The unfinished fit had other recipes. Run `encogpy fit` anew.")
        return begun

    def stored_networks(self, rows: TrainingSet, embedding: Embedding | None, count: int) -> list[FlatNetwork] | None:
        """Return the resumed checkpoint's networks, if the next launch is theirs.

        Raises
        ------
        DataError
            If the checkpoint is of other rows, or not of `count` networks with this embedding.
        """
        if not self.checkpoints.resumed:
            return None
        model, checkpoint = self.checkpoints.resumed
        nets = members_of(model)
        is_next = self._stored.record.get(_LAUNCH, 0) == len(self._reached)
        if not self._resumption and model.encoding == rows.encoding:
            self._resumption = Resumption(model, checkpoint, rows.data)
        has_same_networks = len(nets) == count and (not is_next or nets[0].embedding == embedding)
        if not (has_same_networks and self._resumption and self._resumption.has_same_data):
            raise (EncodedOtherwiseError if checkpoint.rows == len(rows.data) else DataError)(_OTHER_ROWS)
        return list(nets) if is_next else None

    def replay(self, name: str, nets: list[FlatNetwork]) -> Reached | None:
        """Return what the next launch reached, if it ended before the interruption and is not to go further."""
        found = [self._stored.arrays.get(f"{name}_{len(self._reached)}") for name in Reached._fields]
        arrays = [array for array in found if array is not None]
        if not arrays or self.checkpoints.further_iterations is not None:
            return None
        shapes = [(len(nets), nets[0].topology.weight_count), (len(nets),), (len(nets),)]
        if [array.shape for array in arrays] != shapes:
            raise EncodedOtherwiseError(_OTHER_ROWS)
        reached = Reached(*arrays)
        if not np.isfinite(reached.weights).all() or np.isnan(reached.losses).any():
            raise ModelFileError("The finished recipes of this unfinished fit are damaged. Run `encogpy fit` anew.")
        self._reached.append(reached)
        self._names.append(name)
        return reached

    def resume_trainer(self, **placement: Any) -> EnsembleTrainer:
        """Return the trainer of the networks that `stored_networks` gave."""
        assert self._resumption
        return EnsembleTrainer.from_resumption(self._resumption, **placement)

    def begin(self, name: str, trainer: EnsembleTrainer) -> None:
        """From now on, save this trainer of the next launch, which is for the named recipe."""
        self._names.append(name)
        trainer.attach(self._make_attachment(len(self._reached)))
        earlier, self._trainer = self._trainer, trainer
        if earlier:
            earlier.close()

    def end(self, reached: Reached) -> None:
        """Note what the launch that was begun last has reached."""
        assert self._trainer
        self._reached.append(reached)
        self._trainer.attach(self._make_attachment(len(self._reached) - 1))

    def _make_attachment(self, launch: int) -> Attachment:
        arrays = {
            f"{name}_{index}": values
            for index, reached in enumerate(self._reached)
            for name, values in reached._asdict().items()
        }
        return Attachment(self.checkpoints.record | {_LAUNCH: launch, _NAMES: list(self._names)}, arrays)
