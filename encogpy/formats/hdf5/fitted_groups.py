"""The `provenance` group of a model file. docs/file-format.md describes the layout."""

import json
from typing import Any

from encogpy.formats.hdf5.io import (
    get_attribute,
    get_finite,
    get_texts,
    get_with_missing,
    put_array,
    text,
)
from encogpy.nn.provenance import Provenance
from encogpy.nn.topology import Topology
from encogpy.support.arrays import Floats
from encogpy.support.faults import Unreadable

_WEIGHTED_BACKGROUND = "weighted_background"
FEATURES = (_WEIGHTED_BACKGROUND,)


def write_provenance(group: Any, provenance: Provenance, digest: bytes) -> list[str]:
    """Return the features that a reader needs. What was measured on other weights than `digest`'s is left out."""
    records = {"settings": provenance.settings, "training": provenance.training}
    if provenance.digest == digest:
        records |= {"scores": provenance.scores} if provenance.scores else {}
        if provenance.threshold is not None:
            group.attrs["threshold"] = provenance.threshold
    for name, record in records.items():
        put_array(group, name, text(json.dumps(record, default=str))[None])
    if provenance.recipes:
        put_array(group, "recipes", text(list(provenance.recipes)))
    if provenance.background is not None:
        put_array(group, "background", provenance.background)
    if provenance.background_weights is None:
        return []
    put_array(group, "background_weights", provenance.background_weights)
    if provenance.mean_prediction is not None and provenance.digest == digest:
        put_array(group, "mean_prediction", provenance.mean_prediction)
    return [_WEIGHTED_BACKGROUND]


def _read_weighting(group: Any, rows: int, outputs: int) -> tuple[Floats | None, Floats | None]:
    """The weights of the background's rows, and the mean prediction that they are to give."""
    if "background_weights" not in group:
        return None, None
    weights = get_finite(group, "background_weights", (rows,))
    if weights.min(initial=0) < 0 or abs(weights.sum() - 1) > 1e-9:
        raise Unreadable("the weights of its background do not add up to 1")
    return weights, get_finite(group, "mean_prediction", (outputs,)) if "mean_prediction" in group else None


def read_provenance(group: Any, topology: Topology, digest: bytes) -> Provenance:
    """Return the provenance of a model that has the inputs of `topology`, and the weights of `digest`."""

    def record(name: str) -> dict[str, Any]:
        return dict(json.loads(get_texts(group, name, 1)[0]))

    threshold = get_attribute(group, "threshold", "f") if "threshold" in group.attrs else None
    if not 0 <= (threshold or 0) <= 1:
        raise Unreadable("its threshold is no probability")
    background = get_with_missing(group, "background", (None, topology.sizes[0])) if "background" in group else None
    scores = record("scores") if "scores" in group else None
    recipes = tuple(get_texts(group, "recipes", None)) if "recipes" in group else ()
    weighting = _read_weighting(group, 0 if background is None else len(background), topology.sizes[-1])
    return Provenance(
        digest, record("settings"), record("training"), background, threshold, scores, recipes, *weighting
    )
