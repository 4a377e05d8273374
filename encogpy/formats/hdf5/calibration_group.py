"""The `calibration` group of a model file. docs/file-format.md describes the layout."""

from typing import Any, TypeVar

import numpy as np

from encogpy.formats.hdf5 import network_group
from encogpy.formats.hdf5.io import get_array, get_finite, get_group, get_with_missing, put_array
from encogpy.nn.calibration import Calibration
from encogpy.nn.novelty import YEAR_INPUTS, Drift, Unknowns
from encogpy.nn.shape import Powers, Shape
from encogpy.nn.spread import Head, Spread
from encogpy.nn.topology import Topology
from encogpy.support.faults import Unreadable

FEATURES = _SPREAD, _SHAPE, _UNKNOWNS, _DRIFT, _MISSING_TARGETS = (
    "spread",
    "shape",
    "unknowns",
    "drift",
    "missing_targets",
)
_AnyHead = TypeVar("_AnyHead", bound=Head)


def write_calibration(group: Any, calibration: Calibration) -> list[str]:
    """Return the features that a reader needs."""
    _put_arrays(group, calibration)
    if spread := calibration.spread:
        _write_head(group.create_group(_SPREAD), spread)
    if shape := calibration.shape:
        _put_arrays(group.create_group(_SHAPE), shape)
        _put_arrays(group[_SHAPE], shape.powers)
        if shape.head:
            _write_head(group[_SHAPE].create_group("head"), shape.head)
    for name, part in ((_UNKNOWNS, calibration.unknowns), (_DRIFT, calibration.drift)):
        if part:
            _put_arrays(group.create_group(name), part)
    has_gaps = bool(np.isnan(calibration.residuals).any())
    return [name for name in FEATURES if name in group] + [_MISSING_TARGETS] * has_gaps


def _put_arrays(group: Any, part: object) -> None:
    """Write the fields that are arrays, by their own names."""
    for name, values in vars(part).items():
        if isinstance(values, np.ndarray):
            put_array(group, name, values)


def _write_head(group: Any, head: Head) -> None:
    network_group.write_topology(group, head.topology)
    for name, values in (("weights", head.weights), ("ends", head.ends), ("deviations", head.sizes)):
        put_array(group, name, values)


def read_calibration(group: Any, served: Topology, digest: bytes) -> Calibration:
    """Return the calibration of a model that has the inputs and outputs of `served`, and the weights of `digest`."""
    inputs, targets = served.sizes[0], served.sizes[-1]
    residuals = get_with_missing(group, "residuals", (None, targets))
    row_weights = get_finite(group, "row_weights", (len(residuals),))
    _require(row_weights.max(initial=0) == 1 and row_weights.min() >= 0, "row weights")
    spread = _read_head(get_group(group, _SPREAD), Spread, served, targets) if _SPREAD in group else None
    _require(not spread or spread.sizes.min() > 0, "networks")
    shape = _read_shape(get_group(group, _SHAPE), served) if _SHAPE in group else None
    has_atoms = shape and not np.isnan(shape.atoms).all()
    chances = get_with_missing(group, "atom_chances", residuals.shape) if has_atoms else None
    _require(chances is None or not np.any((chances < 0) | (chances > 1)), "chances")
    unknowns = _read_unknowns(get_group(group, _UNKNOWNS), inputs, targets) if _UNKNOWNS in group else None
    drift = _read_drift(get_group(group, _DRIFT), inputs, targets) if _DRIFT in group else None
    return Calibration(residuals, row_weights, digest, spread, shape, chances, unknowns, drift)


def _require(is_sound: object, what: str) -> None:
    if not is_sound:
        raise Unreadable(f"the {what} of its intervals are out of range, or do not suit the model")


def _read_head(group: Any, kind: type[_AnyHead], served: Topology, outputs: int) -> _AnyHead:
    topology = network_group.read_topology(group, network_group.WITH_EMBEDDING)
    weights = get_finite(group, "weights", (None, topology.weight_count))
    ends = get_finite(group, "ends", (2, served.sizes[0] + served.sizes[-1]))
    _require((topology.sizes[0], topology.sizes[-1]) == (ends.shape[1], outputs) and len(weights), "networks")
    return kind(topology, weights, ends, get_finite(group, "deviations", (outputs,)))


def _read_shape(group: Any, served: Topology) -> Shape:
    targets = served.sizes[-1]
    powers = Powers(*(get_finite(group, name, (targets,)) for name in ("origins", "exponents", "least", "units")))
    _require(
        np.all((powers.exponents >= 0) & (powers.exponents <= 1) & (powers.least > 0) & (powers.units > 0)), "powers"
    )
    knots = get_finite(group, "knots", (None, targets))
    _require(len(knots) and np.all(np.diff(knots, axis=0) >= 0), "knots")
    shifts, chances = (get_finite(group, name, knots.shape) for name in ("shifts", "chances"))
    atoms, floors, ceilings = (get_with_missing(group, name, (targets,)) for name in ("atoms", "floors", "ceilings"))
    is_whole = get_array(group, "is_whole", "b", (targets,))
    head = _read_head(get_group(group, "head"), Head, served, 2 * targets) if "head" in group else None
    return Shape(powers, knots, shifts, chances, atoms, floors, ceilings, is_whole, head)


def _read_unknowns(group: Any, inputs: int, targets: int) -> Unknowns:
    starts = get_array(group, "starts", "i", (None,))
    variances = get_finite(group, "variances", (len(starts), targets))
    _require(len(starts) and not starts[0] and np.all(np.diff(starts, append=inputs) > 0), "columns")
    _require(variances.min() >= 0, "variances")
    return Unknowns(get_with_missing(group, "inputs", (inputs,)), starts, variances)


def _read_drift(group: Any, inputs: int, targets: int) -> Drift:
    dates = get_array(group, "inputs", "i", (None,))
    _require(np.all((dates >= 0) & (dates < inputs)), "dates")
    slopes = get_finite(group, "slopes", (len(dates), targets))
    growth, unexplained = get_finite(group, "growth", (4, *slopes.shape)), get_finite(group, "unexplained", (targets,))
    _require(np.all(growth >= 0) and np.all(unexplained >= 0), "variances")
    seasons = get_finite(group, "seasons", (1 + YEAR_INPUTS, *slopes.shape))
    _require(np.all(dates[seasons[1:].any(axis=(0, 2))] + YEAR_INPUTS < inputs), "dates")
    return Drift(dates, slopes, seasons, growth, unexplained)
