"""The recipes that the efforts "good" and "best" choose between. Which are tried depends on the table alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from encogpy.model.activations import Activation
from encogpy.support.rounding import ceil_div

# A table's ramps and waves in all.
_MOST_RAMPS, _MOST_WAVES = 3000, 4800
# A large table gets fewer epochs, so that a network meets at most about this many rows for each that a recipe lists.
_FULL_EPOCH_ROWS = 100_000


class TableSize(NamedTuple):
    rows: int
    numeric_columns: int
    members: int


@dataclass(frozen=True)
class Recipe:
    name: str
    hidden: tuple[int, ...]
    activation: str | Activation | Iterable[str | Activation] = "relu"
    ramps: int = 48
    waves: int = 16
    frequency: float = 1.0
    learning_rate: float = 0.005
    weight_decay: float = 0.1
    dropout: float = 0.1
    l1: float = 0.0
    epochs: int = 24
    least_steps: int = 500
    batch_size: int = 256

    def __str__(self) -> str:
        return f"{self.name} ({'-'.join(map(str, self.hidden)) or 'no hidden layer'})"

    def fitted_to(self, size: TableSize) -> "Recipe":
        batch_size = max(1, min(size.rows // 4, max(self.batch_size, min(2048, size.rows // 400))))
        epochs = min(self.epochs, max(2, self.epochs * _FULL_EPOCH_ROWS // size.rows))
        epochs = max(epochs, ceil_div(self.least_steps, ceil_div(size.rows, batch_size)))
        ramps = min(self.ramps, _MOST_RAMPS // max(1, size.numeric_columns))
        waves = self.waves if self.waves * size.numeric_columns <= _MOST_WAVES else 0
        return replace(self, batch_size=batch_size, epochs=epochs, ramps=ramps if ramps >= 4 else 0, waves=waves)


SMOOTH = Recipe("smooth", (64, 64), "silu", ramps=0, frequency=0.1, learning_rate=0.02, dropout=0.05, l1=3e-5)
SHARP = Recipe("sharp", (128, 128), learning_rate=0.01)


def next_recipe(effort: str, size: TableSize, tried: Sequence[tuple[Recipe, float, float]]) -> Recipe | None:
    """`tried` has each recipe so far, its held-out loss, and how far through its epochs that was least."""
    return [SMOOTH, SHARP][len(tried)].fitted_to(size) if len(tried) < 2 else None
