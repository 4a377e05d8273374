"""Which of this rank's rows each step takes."""

import numpy as np

from encogpy.engines.data.examples import Examples
from encogpy.methods.state import TrainingConfig
from encogpy.support.arrays import Integers


class Batches:
    """Ranks follow the order that one process would, and each takes the rows of a batch that are its own."""

    def __init__(self, config: TrainingConfig, examples: Examples) -> None:
        self._config, self._examples = config, examples
        self.rows = config.batch_rows(examples.all_rows)
        self.count = config.batch_count(examples.all_rows)
        self.shuffles = config.shuffles(examples.all_rows)
        self._epoch: tuple[int, Integers, Integers] | None = None

    def span(self, epoch: int, batch: int) -> tuple[int, int, Integers | None]:
        """Return the batch's range of positions, and the row at each position if they are shuffled."""
        if not self.shuffles:
            return *self._examples.local_range(batch * self.rows, (batch + 1) * self.rows), None
        if self._epoch is None or self._epoch[0] != epoch:
            order = self._config.order(self._examples.all_rows, epoch) - self._examples.first_row
            is_here = (order >= 0) & (order < self._examples.rows)
            counts = np.add.reduceat(is_here, np.arange(0, len(order), self.rows), dtype=np.int64)
            self._epoch = epoch, order[is_here], np.append(0, np.cumsum(counts))
        _, order, starts = self._epoch
        return int(starts[batch]), int(starts[batch + 1]), order
