"""What a model's maker keeps with its networks. Trainers and files carry it along, and never look into its records."""

from dataclasses import dataclass, field
from typing import Any

from encogpy.support.arrays import Floats


@dataclass(frozen=True, eq=False)
class Provenance:
    """How a model was made, so that it can be made again, trained further and explained.

    Attributes
    ----------
    digest
        That of the weights for which `scores`, `threshold` and `mean_prediction` hold.
    settings
        The keywords of `fit`, as JSON has them.
    training
        A trainer's keywords for further training, and the "patience", as JSON has them. For a mixture, "parts" may
        list one such record for each part instead.
    background
        Encoded rows that stand for the training table, one column at a time.
    threshold
        The probability from which the positive of two classes is best called.
    scores
        What was measured on held-out rows.
    recipes
        For each part of the model, the name of the recipe that it was trained by.
    background_weights
        Those of the background's rows, which add up to 1. With None, all weigh the same.
    mean_prediction
        For each output, that of the training table.
    unsaved
        What the maker remembers of the rows themselves. No file or pickle holds it.
    """

    digest: bytes
    settings: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    background: Floats | None = None
    threshold: float | None = None
    scores: dict[str, Any] | None = None
    recipes: tuple[str, ...] = ()
    background_weights: Floats | None = None
    mean_prediction: Floats | None = None
    unsaved: Any = None
