"""The recipes that the efforts "good" and "best" choose between. They depend on the table's size alone."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from encogpy.nn.activations import Activation
from encogpy.support.rounding import ceil_div

# A table's ramps and waves in all.
_MOST_RAMPS, _MOST_WAVES = 1000, 4800
# With fewer rows for each numeric column, a table cannot show more than smooth effects.
_ROWS_FOR_DETAIL = 4
# Beyond this many rows, a table gets fewer epochs and no more steps.
_FULL_EPOCH_ROWS = 100_000
# A smaller table cannot spare many rows and is soon learned, so it gets more folds and fewer steps.
FEW_ROWS = 500


class TableSize(NamedTuple):
    rows: int
    numeric_columns: int


@dataclass(frozen=True)
class Recipe:
    """A small table gets more than `epochs`, so that it has `least_steps`."""

    name: str
    hidden: tuple[int, ...]
    activation: str | Activation | Iterable[str | Activation] = "relu"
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

    def __str__(self) -> str:
        return f"{self.name} ({'-'.join(map(str, self.hidden)) or 'no hidden layer'})"

    def fitted_to(self, size: TableSize) -> "Recipe":
        batch_size = max(1, min(size.rows // 4, max(self.batch_size, min(2048, size.rows // 400))))
        epochs = min(self.epochs, max(2, self.epochs * _FULL_EPOCH_ROWS // size.rows))
        least_steps = self.least_steps // 2 if size.rows < FEW_ROWS else self.least_steps
        epochs = max(epochs, ceil_div(least_steps, ceil_div(size.rows, batch_size)))
        ramps = min(self.ramps, _MOST_RAMPS // max(1, size.numeric_columns))
        waves = self.waves if self.waves * size.numeric_columns <= _MOST_WAVES else 0
        if size.rows < _ROWS_FOR_DETAIL * size.numeric_columns:
            ramps = waves = 0
        return replace(self, batch_size=batch_size, epochs=epochs, ramps=ramps if ramps >= 4 else 0, waves=waves)


# Ramps and fast waves learn thresholds and fine detail. Without them, and with a strong L1 penalty, a network learns
# a smooth function of few columns from few rows.
_SMOOTH = Recipe("smooth", (128,) * 3, "silu", ramps=0, frequency=0.3, l1=1e-4, least_steps=3000)
_SHARP = Recipe("sharp", (128,) * 3, l1=5e-6, weight_decay=0.3, dropout=0.2, least_steps=4000)
_LARGE = Recipe("large", (256,) * 3, learning_rate=0.005, weight_decay=0.3, dropout=0.15, epochs=96)
_WAVY = replace(_LARGE, name="large wavy", ramps=0, learning_rate=0.004, least_steps=3000)
RECIPES = {
    "good": (
        replace(_SMOOTH, hidden=(64,) * 3, l1=7e-5, epochs=12, least_steps=2400),
        Recipe("sharp", (96, 64), l1=1e-5, epochs=40, least_steps=1200),
    ),
    "best": (
        _SMOOTH,
        replace(_SMOOTH, name="smooth, with more dropout", l1=4e-5, dropout=0.15),
        _SHARP,
        replace(_SHARP, name="sharp and sparse", learning_rate=0.02, l1=5e-5, weight_decay=0.1, dropout=0),
        replace(_SHARP, name="sharp, with more dropout", learning_rate=0.02, l1=1e-5, dropout=0.3),
        Recipe("small sharp", (128, 64, 64), l1=1e-5),
        _LARGE,
        _WAVY,
        replace(_WAVY, name="large smooth", frequency=0.3, dropout=0.25),
    ),
}
