"""The recipes that the efforts "good" and "best" choose between. They depend on the table alone."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    name: str
    hidden: tuple[int, ...] = (128, 128, 128)
    activation: str = "relu"
    ramps: int = 48
    waves: int = 16
    frequency: float = 1.0
    learning_rate: float = 0.005
    weight_decay: float = 0.02
    dropout: float = 0.0
    epochs: int = 48
    least_steps: int = 1500
    batch_size: int = 256
