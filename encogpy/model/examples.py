"""A data set as one network and loss see it."""

import numpy as np

from encogpy.errors import DataError, OptionError
from encogpy.model.arrays import Floats, Integers, describe_first, row_blocks
from encogpy.model.dataset import Dataset
from encogpy.model.losses import Loss
from encogpy.model.topology import Topology

# Kernels count rows in 32-bit integers, with room to spare for a batch past the end.
MAX_ROWS = 1 << 30


class Examples:
    """Rows checked against a network, served in blocks with one-hot targets and weights of mean 1."""

    def __init__(self, data: Dataset, topology: Topology, loss: Loss) -> None:
        if not isinstance(data, Dataset):
            raise OptionError(f"Expected a Dataset, not a {type(data).__name__}. Use Dataset(x, y).")
        self.rows = len(data)
        self.weighted = data.sample_weight is not None
        self._data = data
        self._y = data.y.reshape(self.rows, -1)
        inputs, self._outputs = topology.sizes[0], topology.sizes[-1]
        self._terms_per_row = loss.terms_per_row(self._outputs)

        if self.rows > MAX_ROWS:
            raise DataError(f"A data set has at most {MAX_ROWS:,} rows, not {self.rows:,}.")
        if data.x.shape[1] != inputs:
            raise DataError(f"x has {data.x.shape[1]} columns, but the {topology} network has {inputs} inputs.")
        softmax = topology.activations[-1].name == "softmax"
        self._class_indices = softmax and self._y.shape[1] == 1 and (self._outputs > 1 or data.y.ndim == 1)
        if not self._class_indices and self._y.shape[1] != self._outputs:
            hint = " Class indices need output='softmax'." if self._y.shape[1] == 1 else ""
            raise DataError(
                f"y has {self._y.shape[1]} columns, but the {topology} network has {self._outputs} outputs.{hint}"
            )
        if self._class_indices:
            self._require_targets(self._outputs - 1, f"a class index from 0 to {self._outputs - 1}")
        elif loss.from_sums:
            self._require_targets(1, "a probability from 0 to 1, as cross_entropy needs")

        # Two steps, because the plain sum of very large weights could overflow.
        self._largest_weight = 1.0 if data.sample_weight is None else float(data.sample_weight.max())
        self._mean_weight = 1.0
        self._mean_weight = self._total_weight(0, self.rows) / self.rows

    def _require_targets(self, largest: int, meaning: str) -> None:
        for rows in row_blocks(0, self.rows, self._y.shape[1]):
            y = self._y[rows]
            wrong = (y < 0) | (y > largest)
            if self._class_indices:
                wrong |= y % 1 != 0
            if wrong.any():
                raise DataError(f"y has {describe_first(y, wrong, rows.start)}, which is not {meaning}.")

    def x(self, rows: slice | Integers) -> Floats:
        return self._data.x[rows]

    def y(self, rows: slice | Integers) -> Floats:
        y: Floats = self._y[rows]
        return (y == np.arange(self._outputs)).astype(np.float32) if self._class_indices else y

    def row_weights(self, rows: slice | Integers) -> Floats | None:
        if self._data.sample_weight is None:
            return None
        return self._data.sample_weight[rows].astype(np.float64) / self._largest_weight / self._mean_weight

    def _total_weight(self, start: int, stop: int) -> float:
        if not self.weighted:
            return stop - start
        blocks = (self.row_weights(rows) for rows in row_blocks(start, stop, 1))
        return sum(float(block.sum()) for block in blocks if block is not None)

    def terms(self, start: int, stop: int) -> float:
        """What the summed loss of these rows is divided by to give their weighted mean."""
        whole = stop - start == self.rows
        return self._terms_per_row * (self.rows if whole else self._total_weight(start, stop))

    def terms_in_batch(self, batch_size: int) -> float:
        """What a mini-batch's summed loss is divided by, however many rows it has and whatever they weigh."""
        return self._terms_per_row * batch_size
