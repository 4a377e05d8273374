"""From held-out predictions to the shape of each target's distribution around them."""

from typing import NamedTuple

import numpy as np

from encogpy.nn.shape import Powers, Shape
from encogpy.support.arrays import Flags, Floats
from encogpy.tables.encoding import Encoding

_EXPONENTS = (1.0, 0.5, 0.25, 0.0)
# How much a power must raise the logarithm of the likelihood, in all and for each row.
_LEAST_EVIDENCE, _LEAST_GAIN = 4.0, 0.005
_ROWS_PER_KNOT = 60
_MOST_KNOTS = 8
# The least or the greatest value is a bound if so many rows have it, and so large a proportion of them.
_ROWS_AT_BOUND, _PROPORTION_AT_BOUND = 5, 0.02
# Among values of both signs, 0 is an atom from this proportion on.
_PROPORTION_AT_ZERO = 0.1
# As a proportion of the least amount: what a prediction of none counts as.
_LEAST_AMOUNT = 0.01


class _Target(NamedTuple):
    """One target's held-out rows: its values in the user's units, those and their predictions encoded, and weights."""

    values: Floats
    y: Floats
    predicted: Floats
    weights: Floats


def fit_shape(encoding: Encoding, truth: Floats, predicted: Floats, weights: Floats, *, noise_may_vary: bool) -> Shape:
    """Return the shape that held-out rows show, without a head.

    Parameters
    ----------
    encoding : Encoding
        The model's.
    truth, predicted : ndarray
        Rows by targets: in the user's units, and the encoded predictions.
    weights : ndarray
        Of the rows, each above 0.
    noise_may_vary : bool
        Whether a spread will follow, so that the power need only make the noise's shape the same, and not its size.
    """
    y = encoding.scale_targets(truth)
    centers, scales = encoding.target_scaling
    found = []
    for index, present in enumerate(~np.isnan(truth.T)):
        target = _Target(truth[present, index], y[present, index], predicted[present, index], weights[present])
        zero = None if index in encoding.logarithmic_targets else -centers[index] / scales[index]
        found.append(_fit_target(target, zero, noise_may_vary=noise_may_vary) if present.any() else Shape.plain(1))
    return _side_by_side(found)


def _side_by_side(shapes: list[Shape]) -> Shape:
    """One shape of all the targets. A target with fewer knots repeats its last."""
    most = max(len(shape.knots) for shape in shapes)
    powers = Powers(*np.hstack([list(vars(shape.powers).values()) for shape in shapes]))
    knots, shifts, chances = np.concatenate(
        [
            np.pad([shape.knots, shape.shifts, shape.chances], ((0, 0), (0, most - len(shape.knots)), (0, 0)), "edge")
            for shape in shapes
        ],
        axis=2,
    )
    atoms, floors, ceilings = np.hstack([[shape.atoms, shape.floors, shape.ceilings] for shape in shapes])
    return Shape(
        powers, knots, shifts, chances, atoms, floors, ceilings, np.hstack([shape.is_whole for shape in shapes])
    )


def _fit_target(target: _Target, zero: float | None, *, noise_may_vary: bool) -> Shape:
    """`zero` is the encoded 0. A target that is learned by its logarithm has none, and keeps that scale."""
    values = target.values
    atom, floor, ceiling = _find_atom_and_bounds(values)
    is_other = values != atom
    others = _Target(*(column[is_other] for column in target))
    powers = Powers.plain(1)
    if zero is not None and (atom == floor or values.min() > 0):
        origin = target.y.min() if atom == floor else zero
        powers = _choose_power(others, origin, noise_may_vary=noise_may_vary)

    anchors = powers.forward(target.predicted)
    knots = _knots_for(anchors)
    shifts, chances = np.zeros((2, len(knots)))
    if powers.exponents[0] < 1 or not is_other.all():
        shifts[:] = _fit_lines(knots, anchors[is_other], powers.forward(others.y) - anchors[is_other], others.weights)
    if not is_other.all():
        chances[:] = _fit_lines(knots, anchors, ~is_other, target.weights)
    atoms, floors, ceilings = np.array([[atom], [floor], [ceiling]])
    is_whole = np.array([np.all(values == np.rint(values))])
    return Shape(powers, knots[:, None], shifts[:, None], chances[:, None], atoms, floors, ceilings, is_whole)


def _find_atom_and_bounds(values: Floats) -> tuple[float, float, float]:
    """The value that has a chance of its own, the floor and the ceiling. Each is NaN if there is none."""
    least, greatest = float(values.min()), float(values.max())
    if least == greatest:
        return np.nan, np.nan, np.nan
    enough = max(_ROWS_AT_BOUND, _PROPORTION_AT_BOUND * len(values))
    floor = least if least == 0 or np.sum(values == least) >= enough else np.nan
    # The few rows with the highest count are no sign that there can be no higher one.
    at_top, below_top = np.sum(values == greatest), np.sum(values == values[values < greatest].max())
    ceiling = greatest if at_top >= max(enough, below_top / 2) else np.nan
    if least < 0 < greatest and np.mean(values == 0) >= _PROPORTION_AT_ZERO and np.isnan(floor):
        return 0.0, floor, ceiling
    return floor, floor, ceiling


def _choose_power(target: _Target, origin: float, *, noise_may_vary: bool) -> Powers:
    """The power of Box and Cox (1964) under which the rows are likeliest, with Laplace's noise for robustness."""
    amounts = target.y - origin
    if not amounts.min() > 0:  # Rounding has lost them.
        return Powers.plain(1)
    shares = target.weights / target.weights.sum()

    def powers_of(exponent: float) -> Powers:
        raw = Powers(*np.array([[origin], [exponent], [_LEAST_AMOUNT * amounts.min()], [1.0]]))
        return raw if exponent == 1 else Powers(raw.origins, raw.exponents, raw.least, _unit_of(raw.forward(target.y)))

    def likelihood(powers: Powers) -> float:
        anchors = powers.forward(target.predicted)
        knots, residuals = _knots_for(anchors), powers.forward(target.y) - anchors
        errors = np.abs(residuals - np.interp(anchors, knots, _fit_lines(knots, anchors, residuals, shares)))
        hats = _hats(knots if noise_may_vary else knots[:1], anchors)
        sizes = hats @ ((shares * errors) @ hats / np.maximum(shares @ hats, 1e-300)) + 1e-12
        return float(shares @ (np.log(powers.slopes(target.y) / sizes) - errors / sizes))

    plain, *others = map(powers_of, _EXPONENTS)
    best = max(others, key=likelihood)
    least_gain = max(_LEAST_GAIN, _LEAST_EVIDENCE * float(shares @ shares))
    return best if likelihood(best) > likelihood(plain) + least_gain else plain


def _unit_of(values: Floats) -> Floats:
    return np.array([float(np.std(values)) or 1.0])


def _knots_for(anchors: Floats) -> Floats:
    """Distinct quantiles, as many as the rows can support."""
    count = int(np.clip(len(anchors) // _ROWS_PER_KNOT, 1, _MOST_KNOTS))
    return np.unique(np.quantile(anchors, np.linspace(0.02, 0.98, count)))


def _hats(knots: Floats, anchors: Floats) -> Floats:
    """Rows by knots: each knot's part in a function that is linear between them."""
    return np.column_stack([np.interp(anchors, knots, unit) for unit in np.eye(len(knots))])


def _fit_lines(knots: Floats, anchors: Floats, values: Floats | Flags, weights: Floats) -> Floats:
    """Such a function's values at the knots, by least squares. A knot with few rows follows its neighbours."""
    hats = _hats(knots, anchors)
    weighted = hats.T * (weights / weights.mean())
    steps = np.diff(np.eye(len(knots)), axis=0)
    return np.linalg.solve(weighted @ hats + steps.T @ steps, weighted @ values)
