"""The recipes of the efforts "good" and "best". They depend on the table's size alone.

None is the best on its own. They are small and unlike, so that their errors differ and a mixture cancels them.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from encogpy.methods.rules import Adam
from encogpy.methods.schedules import Cosine
from encogpy.support.rounding import ceil_div
from encogpy.tabular.learning.recipe import Encoders, Keep, Recipe, Start, Stop, Training

# The most bins of piecewise-linear encoding, over all of a table's columns.
_MOST_RAMPS = 1000
# The most cosines of periodic embedding.
_MOST_WAVES = 4800
_LEAST_RAMPS = 4
# With fewer rows for each numeric column, a table cannot show more than smooth effects.
_ROWS_FOR_DETAIL = 4
# Beyond this many rows, a table gets fewer epochs and no more steps.
_FULL_EPOCH_ROWS = 100_000
# A smaller table cannot spare many rows and is soon learned, so it gets more folds and fewer steps.
FEW_ROWS = 500
_USUAL_ROWS = 3000
_WARMUP = 0.02
_BETA2 = 0.95


class TableSize(NamedTuple):
    """All that a template knows of a table."""

    rows: int
    numeric_columns: int


def adamw(learning_rate: float, weight_decay: float, epochs: int) -> Adam:
    """Return AdamW on a cosine schedule that ends after these epochs."""
    return Adam(learning_rate, beta2=_BETA2, weight_decay=weight_decay, schedule=Cosine(max(1, epochs), _WARMUP))


@dataclass(frozen=True)
class Template:
    """A recipe of AdamW for tables of any size.

    The fields are those of the recipe for a table of some thousand rows. A small table gets more than `epochs`, so
    that it has `least_steps`. A costly recipe is trained only if the cheap ones that it `follows` earn weight.
    """

    name: str
    hidden: tuple[int, ...]
    activation: str = "relu"
    ramps: int = 48
    waves: int = 16
    frequency: float = 1.0
    learning_rate: float = 0.01
    weight_decay: float = 0.1
    dropout: float = 0.05
    l1: float = 0.0
    epochs: int = 48
    least_steps: int = 1500
    batch_size: int = 256
    start: Start = Start.BASELINE
    follows: tuple[str, ...] = ()

    def recipe_for(self, size: TableSize, epochs: int | None = None) -> Recipe:
        """Return the recipe for a table of this size, with these `epochs` if the user has fixed them."""
        batch_size = max(1, min(size.rows // 4, max(self.batch_size, min(2048, size.rows // 400))))
        if epochs is None:
            epochs = self._count_epochs(size.rows, batch_size)
        method = adamw(self.learning_rate, self.weight_decay, epochs)
        # A lasso's penalty must follow the noise in the mean gradient, which falls with the root of the rows.
        l1 = self.l1 * math.sqrt(_USUAL_ROWS / size.rows)
        return Recipe(
            self.name,
            self.hidden,
            self.activation,
            self._choose_encoders(size),
            Training(method, batch_size=batch_size, l1=l1, dropout=self.dropout),
            Stop(epochs, Keep.BEST_OF_OTHERS),
            self.start,
            follows=self.follows,
        )

    def _count_epochs(self, rows: int, batch_size: int) -> int:
        epochs = min(self.epochs, max(2, self.epochs * _FULL_EPOCH_ROWS // rows))
        least_steps = self.least_steps // 2 if rows < FEW_ROWS else self.least_steps
        return max(epochs, ceil_div(least_steps, ceil_div(rows, batch_size)))

    def _choose_encoders(self, size: TableSize) -> Encoders:
        if size.rows < _ROWS_FOR_DETAIL * size.numeric_columns:
            return Encoders(0, 0, self.frequency)
        ramps = min(self.ramps, _MOST_RAMPS // max(1, size.numeric_columns))
        waves = self.waves if self.waves * size.numeric_columns <= _MOST_WAVES else 0
        return Encoders(ramps if ramps >= _LEAST_RAMPS else 0, waves, self.frequency)


# fmt: off
_CHEAP = (
    # Fine detail and jumps along a column, as trees find them.
    Template("short", (96, 64), dropout=0, l1=3e-5, epochs=12, least_steps=480, batch_size=128),
    Template("sharp", (96, 64), weight_decay=0.03, epochs=20, least_steps=600),
    Template("wavy", (96, 64), ramps=0, frequency=6, dropout=0.1, l1=1e-5, epochs=16, least_steps=600),
    # Few, simple effects, for noisy tables and those with useless columns.
    Template("additive", (), waves=0, learning_rate=0.02, dropout=0, l1=1e-4, epochs=16, least_steps=600),
    Template("shallow", (256,), ramps=12, waves=0, learning_rate=0.02, dropout=0.35, l1=4e-5, epochs=10,
             least_steps=400),
    Template("sparse", (96, 64), ramps=12, waves=0, learning_rate=0.008, dropout=0.15, l1=1.5e-4, epochs=20,
             least_steps=800),
    Template("coarse", (96, 64), ramps=12, waves=0, learning_rate=0.05, dropout=0.15, l1=5e-5, epochs=20,
             least_steps=800),
    # Smooth functions of many columns together.
    Template("fast", (96, 64), "silu", ramps=12, waves=8, learning_rate=0.04, dropout=0.15, l1=1e-5, epochs=24,
             least_steps=1000),
    Template("plain", (128, 128), "silu", ramps=0, waves=0, weight_decay=0.03, dropout=0, l1=3e-6, epochs=30,
             least_steps=1200, batch_size=128),
    Template("smooth", (64, 64, 64), "silu", ramps=0, waves=4, frequency=0.3, learning_rate=0.025, weight_decay=0.3,
             l1=7e-5, epochs=12, least_steps=2000),
)
_DETAILED, _SIMPLE, _SMOOTH = ("short", "sharp", "wavy"), ("shallow", "sparse", "coarse"), ("fast", "plain", "smooth")

GOOD = (
    *_CHEAP,
    Template("long", (128, 128, 128), "silu", ramps=0, waves=8, frequency=0.5, learning_rate=0.015, weight_decay=0.2,
             epochs=60, least_steps=2000, follows=_SMOOTH),
)
BEST = (
    *GOOD,
    Template("long sharp", (128, 128), weight_decay=0.2, dropout=0.1, epochs=60, follows=_DETAILED),
    Template("large sharp", (256, 256, 256), learning_rate=0.005, weight_decay=0.3, dropout=0.15, epochs=96,
             start=Start.SMOOTH, follows=_DETAILED),
    Template("wide", (1024,), ramps=12, waves=0, dropout=0.4, l1=1e-5, epochs=20, least_steps=800, follows=_SIMPLE),
    Template("large smooth", (256, 256, 256, 256), "silu", ramps=0, waves=8, frequency=0.5, learning_rate=0.006,
             weight_decay=0.3, dropout=0.1, epochs=96, least_steps=2500, follows=_SMOOTH),
)
# NumPy pays for each feature of an encoding, where the kernels look them up.
LEAN = (
    Template("lean ramps", (48, 32), ramps=8, waves=0, learning_rate=0.03, l1=1e-4, epochs=8, least_steps=300),
    Template("lean plain", (48, 48), "silu", ramps=0, waves=0, learning_rate=0.03, l1=2e-5, epochs=8, least_steps=600),
)
# fmt: on
