"""How a model was made, so that it can be made again, trained further and explained."""

from dataclasses import dataclass
from typing import Any

from encogpy.support.arrays import Floats


@dataclass(frozen=True, eq=False)
class Provenance:
    """`settings` has the keywords of `fit`, and `training` those for further training, both as JSON has them.

    `background` has encoded rows that stand for the training table, one column at a time. The model's scores and
    `threshold` hold for the weights of `digest`.
    """

    settings: dict[str, Any]
    training: dict[str, Any]
    background: Floats
    threshold: float | None
    digest: bytes
