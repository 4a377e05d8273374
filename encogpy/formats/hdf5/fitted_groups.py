"""The `calibration` and `provenance` groups of a model file. docs/file-format.md describes the layout."""

import json
from typing import Any

import numpy as np

from encogpy.formats.hdf5 import network_group
from encogpy.formats.hdf5.io import get_array, get_attribute, get_finite, get_group, get_texts, put_array, text
from encogpy.nn.calibration import Calibration
from encogpy.nn.provenance import Provenance
from encogpy.nn.spread import Spread
from encogpy.nn.topology import Topology
from encogpy.support.arrays import Floats
from encogpy.support.faults import Unreadable

_CALIBRATION_FEATURES = _SPREAD, _MISSING_TARGETS = "spread", "missing_targets"
_WEIGHTED_BACKGROUND = "weighted_background"
FEATURES = (*_CALIBRATION_FEATURES, _WEIGHTED_BACKGROUND)


def write_calibration(group: Any, calibration: Calibration) -> list[str]:
    """Return the features that a reader needs."""
    put_array(group, "residuals", calibration.residuals)
    put_array(group, "row_weights", calibration.row_weights)
    if spread := calibration.spread:
        spread_group = group.create_group(_SPREAD)
        network_group.write_topology(spread_group, spread.topology)
        for name, values in (("weights", spread.weights), ("ends", spread.ends), ("deviations", spread.sizes)):
            put_array(spread_group, name, values)
    are_used = spread, np.isnan(calibration.residuals).any()
    return [name for name, is_used in zip(_CALIBRATION_FEATURES, are_used, strict=True) if is_used]


def _get_with_missing(group: Any, name: str, width: int) -> Floats:
    values = get_array(group, name, "f", (None, width)).astype(np.float64)
    if np.isinf(values).any() or not len(values):
        raise Unreadable(f"{group.name}/{name} is empty, or holds numbers that are not finite")
    return values


def read_calibration(group: Any, served: Topology, digest: bytes) -> Calibration:
    """Return the residuals of a model that has the inputs and outputs of `served`, and the weights of `digest`."""
    residuals = _get_with_missing(group, "residuals", served.sizes[-1])
    row_weights = get_finite(group, "row_weights", (len(residuals),))
    if row_weights.max(initial=0) != 1 or row_weights.min() < 0:
        raise Unreadable("the row weights of its residuals are out of range")
    spread = _read_spread(get_group(group, _SPREAD), served) if _SPREAD in group else None
    return Calibration(residuals, row_weights, digest, spread)


def _read_spread(group: Any, served: Topology) -> Spread:
    topology = network_group.read_topology(group, network_group.WITH_EMBEDDING)
    outputs = served.sizes[-1]
    weights = get_finite(group, "weights", (None, topology.weight_count))
    ends, sizes = get_finite(group, "ends", (2, served.sizes[0] + outputs)), get_finite(group, "deviations", (outputs,))
    if (topology.sizes[0], topology.sizes[-1]) != (ends.shape[1], outputs) or not len(weights) or sizes.min() <= 0:
        raise Unreadable("the networks of its intervals do not suit the model")
    return Spread(topology, weights, ends, sizes)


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
    background = _get_with_missing(group, "background", topology.sizes[0]) if "background" in group else None
    scores = record("scores") if "scores" in group else None
    recipes = tuple(get_texts(group, "recipes", None)) if "recipes" in group else ()
    weighting = _read_weighting(group, 0 if background is None else len(background), topology.sizes[-1])
    return Provenance(
        digest, record("settings"), record("training"), background, threshold, scores, recipes, *weighting
    )
