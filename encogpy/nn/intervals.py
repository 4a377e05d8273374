"""From a model's outputs and its held-out residuals to intervals and quantiles, in the user's units."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from encogpy.errors import OptionError
from encogpy.nn.calibration import Calibration, digest_of, tails
from encogpy.nn.exposures import at_exposures, noise_growth
from encogpy.nn.preprocessor import Preprocessor
from encogpy.nn.shape import Shape
from encogpy.support.arrays import Floats, require_finite
from encogpy.support.checks import real_number

# Fewer residuals cannot place an interval's two ends apart, so it is symmetric on the working scale.
_ROWS_FOR_TWO_TAILS = 200
_LARGEST = np.finfo(np.float64).max


class Predicted(NamedTuple):
    """Encoded rows, with the mean and the deviation of what a model's members output for them.

    Those are rates if the rows have `exposures`.
    """

    encoding: Preprocessor | None
    inputs: Floats
    mean: Floats
    disagreement: Floats
    exposures: Floats | None = None

    @property
    def center(self) -> Floats:
        """The mean at each row's exposure."""
        return at_exposures(self.mean, self.exposures)

    @property
    def link_slopes(self) -> Floats | float:
        """The derivative of `center` by the networks' sums."""
        return self.center if self.encoding and self.encoding.has_log_link else 1.0

    def unscale(self, encoded: Floats) -> Floats:
        """Take encoded targets to the user's units."""
        return self.encoding.unscale_targets(encoded) if self.encoding else encoded


class Located(NamedTuple):
    """Rows by targets: the centre and the deviation on the working scale of a `shape`, and the chance of its atom."""

    shape: Shape
    centers: Floats
    deviations: Floats
    chances: Floats

    def widened(self, predicted: Predicted, variances: Floats) -> "Located":
        """Return the same, with more variance in the networks' sums."""
        steps = np.sqrt(variances) * predicted.link_slopes
        added = steps * self.shape.powers.slopes(predicted.center, steps)
        return self._replace(deviations=np.hypot(self.deviations, added))

    def residuals(self, predicted: Predicted, y: Floats) -> Floats:
        """Return those of encoded targets, in deviations. They are NaN at an atom."""
        scales = predicted.encoding.target_scaling[1] if predicted.encoding else np.ones(1)
        residuals = (self.shape.powers.forward(y) - self.centers) / self.deviations
        return np.where(self.shape.at_atoms(predicted.unscale(y), scales), np.nan, residuals)


def interval_ends(calibration: Calibration, predicted: Predicted, level: float) -> tuple[Floats, Floats]:
    """The low and the high ends, each as rows by targets."""
    level = real_number("An interval's level", level, above=0, below=1)
    bounds = np.array([sizes.bound(level) for sizes in calibration.sizes])
    located = locate(calibration, predicted)
    shape = located.shape
    has_atom = ~np.isnan(shape.atoms)
    has_many = np.array([sizes.rows >= _ROWS_FOR_TWO_TAILS for sizes in calibration.sizes])
    has_two_tails = has_atom | (has_many & (calibration.shape is not None))
    levels = tails(np.where(has_atom, bounds, level), located.chances * (shape.atoms == shape.floors))
    symmetric = _values_at(predicted, located, np.array([-bounds, bounds])[:, None])
    low, high = np.where(has_two_tails, _quantiles(calibration, predicted, located, levels), symmetric)
    return low, high


def quantiles_at(calibration: Calibration, predicted: Predicted, levels: Any) -> Floats:
    """The quantiles as rows by levels, or for several targets as rows by targets by levels."""
    levels = _checked_levels(levels)
    extreme = levels[np.argmax(np.abs(levels - 0.5))]
    for sizes in calibration.sizes:
        sizes.require_level(max(extreme, 1 - extreme), f"A quantile of {extreme:g}")
    located = locate(calibration, predicted)
    values = _quantiles(calibration, predicted, located, levels[:, None, None])
    values = np.moveaxis(np.where(located.shape.is_whole, np.rint(values) + 0, values), 0, -1)
    return values[:, 0] if values.shape[1] == 1 else values


def recalibrated(
    earlier: Calibration | None, predicted: Predicted, y: Floats, row_weights: Floats | None, weights: Floats
) -> Calibration:
    """The calibration by rows with the encoded targets `y`, for the network `weights`.

    It keeps what the earlier one has learnt of how rows differ, as far as the new rows and weights allow.
    """
    digest = digest_of(weights)
    kept = earlier or Calibration(y, np.ones(len(y)), digest)
    if kept.shape:
        kept = replace(kept, shape=kept.shape.admitting(predicted.unscale(y)))
    if drift := kept.drift:
        # These rows are the later ones now. Further training has left the trend behind too.
        holds = kept.digest == digest
        drift = replace(drift, slopes=holds * drift.slopes, seasons=holds * drift.seasons)
        kept = replace(kept, drift=replace(drift, unexplained=np.zeros(y.shape[1])))
    located = locate(kept, predicted)
    residuals = located.residuals(predicted, y)
    require_finite(residuals, "The network overflows: its error", "Scale the inputs down", allow_gaps=True)
    return replace(kept, digest=digest).with_rows(
        residuals, row_weights, np.where(np.isnan(y), np.nan, located.chances)
    )


def locate(calibration: Calibration, predicted: Predicted) -> Located:
    """Return where the targets of these rows lie, and how widely."""
    x, center, spread, shape = predicted.inputs, predicted.center, calibration.spread, calibration.shape
    if shape is None:
        growth = noise_growth(predicted.exposures)
        deviations = spread.deviations(x, center, growth * predicted.disagreement) if spread else np.ones(center.shape)
        scales = predicted.encoding.target_scaling[1] if predicted.encoding else 1.0
        return Located(Shape.plain(center.shape[1]), center, growth * deviations / scales, np.zeros(center.shape))

    centers, chances = shape.locate(center, shape.head.sizes * shape.head.outputs(x, center) if shape.head else None)
    variances, is_unknown = np.zeros(center.shape), np.zeros(x.shape, np.bool_)
    if unknowns := calibration.unknowns:
        columns = unknowns.columns_in(x)
        variances, is_unknown = columns @ unknowns.variances, unknowns.inputs_of(columns)
    if drift := calibration.drift:
        variances += drift.variances(x)
    steps = at_exposures(predicted.disagreement, predicted.exposures)
    disagreement = steps * shape.powers.slopes(center, steps)
    deviations = spread.deviations(x, center, disagreement, is_unknown) if spread else np.ones(center.shape)
    return Located(shape, centers, deviations, chances).widened(predicted, variances)


def _checked_levels(levels: Any) -> Floats:
    listed = np.atleast_1d(np.asarray(levels, dtype=object))
    if listed.ndim != 1 or not len(listed):
        raise OptionError(f"The levels of quantiles are a list such as [0.1, 0.5, 0.9], not {levels!r}.")
    return np.array([real_number("A quantile's level", level, above=0, below=1) for level in listed])


def _quantiles(calibration: Calibration, predicted: Predicted, located: Located, levels: Floats) -> Floats:
    """Levels by rows by targets, for levels that broadcast to that."""

    def of_noise(levels: Floats) -> Floats:
        by_target = zip(calibration.noise, np.moveaxis(levels, -1, 0), strict=True)
        residuals = np.stack([noise.quantiles(target_levels) for noise, target_levels in by_target], axis=-1)
        return _values_at(predicted, located, residuals)

    atoms, others = located.shape.atoms, np.maximum(1 - located.chances, 1e-12)
    above = of_noise((levels - located.chances) / others)
    if np.isnan(atoms).all():
        return above
    # The other values have a level of their own if they lie above the atom, and another if below.
    return np.where(np.isnan(atoms), above, np.clip(atoms, above, of_noise(levels / others)))


@np.errstate(over="ignore")
def _values_at(predicted: Predicted, located: Located, residuals: Floats) -> Floats:
    """The targets that would have these residuals, in the user's units and within their bounds."""
    shape = located.shape
    values = predicted.unscale(shape.powers.inverse(located.centers + residuals * located.deviations))
    values = np.where(residuals == -np.inf, -np.inf, values)  # The origin is the floor only to rounding.
    values = np.fmin(np.fmax(np.clip(values, -_LARGEST, _LARGEST), shape.floors), shape.ceilings)
    if predicted.exposures is not None:
        values = values * (predicted.exposures > 0)[:, None]
    return predicted.encoding.within_range(values) if predicted.encoding else values
