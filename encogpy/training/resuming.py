"""A checkpoint beside the data that it is to go on with."""

from functools import cached_property
from typing import Any

import numpy as np

from encogpy.engines.data.fingerprint import fingerprint_of
from encogpy.formats.hdf5.checkpoint import Checkpoint
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Model
from encogpy.nn.preprocessor import encoded_for
from encogpy.support.ranks import ALONE, Ranks


def local_rows(model: Model, data: Any, ranks: Ranks) -> Dataset:
    """This rank's rows, encoded. One of several may give None."""
    if data is None and ranks.size > 1:
        return Dataset(np.empty((0, 1)), np.empty(0))
    return encoded_for(model.encoding, data)


class Resumption:
    """What a trainer needs to go on from a checkpoint. Of several ranks, each has its share of the `data`."""

    def __init__(self, model: Model, checkpoint: Checkpoint, data: Dataset | None, ranks: Ranks = ALONE) -> None:
        self.model, self.checkpoint, self.ranks = model, checkpoint, ranks
        self.data = local_rows(model, data, ranks)
        self._counts = ranks.gathered(len(data) if isinstance(data, Dataset) else 0)
        # With the points of any equations.
        self.rows = sum(self._counts) + checkpoint.points

    @cached_property
    def fingerprint(self) -> int:
        """A hash of all the ranks' rows."""
        return fingerprint_of(self.data, self.ranks)

    @property
    def has_same_data(self) -> bool:
        """Whether these are the rows that the run began on."""
        return self.rows == self.checkpoint.rows and self.checkpoint.fingerprint in (None, self.fingerprint)

    @property
    def arguments(self) -> dict[str, Any]:
        """Those that give a trainer its equations, or the members this rank's share of their row weights."""
        if self.checkpoint.equations:
            return {"equations": self.checkpoint.equations}
        if self.checkpoint.member_weights is None or self.rows != self.checkpoint.rows:
            return {}
        first = sum(self._counts[: self.ranks.rank])
        return {"sample_weight": self.checkpoint.member_weights[:, first : first + self._counts[self.ranks.rank]]}
