"""From a model's outputs and its held-out residuals to intervals and quantiles, in the user's units."""

from typing import Any, NamedTuple

import numpy as np

from encogpy.errors import OptionError
from encogpy.nn.calibration import Calibration
from encogpy.nn.exposures import at_exposures, noise_growth
from encogpy.nn.preprocessor import Preprocessor
from encogpy.support.arrays import Floats, require_finite
from encogpy.support.checks import real_number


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


def interval_ends(calibration: Calibration, predicted: Predicted, level: float) -> tuple[Floats, Floats]:
    """The low and the high ends, each as rows by targets."""
    half_widths = calibration.half_widths(real_number("An interval's level", level, above=0, below=1))
    low, high = _values_at(calibration, predicted, np.array([-half_widths, half_widths]))
    return low, high


def quantiles_at(calibration: Calibration, predicted: Predicted, levels: Any) -> Floats:
    """The quantiles as rows by levels, or for several targets as rows by targets by levels."""
    residuals = np.nanquantile(calibration.residuals, _checked_levels(levels), axis=0)
    values = np.moveaxis(_values_at(calibration, predicted, residuals), 0, -1)
    return values[:, 0] if values.shape[1] == 1 else values


def recalibrated(
    earlier: Calibration | None, predicted: Predicted, y: Floats, row_weights: Floats | None, weights: Floats
) -> Calibration:
    """The calibration by rows with the encoded targets `y`, for the network `weights`. It keeps the earlier spread."""
    scale = predicted.encoding.target_scaling[1] if predicted.encoding else 1.0
    residuals = (y - predicted.center) * scale / _deviations(earlier, predicted)
    require_finite(residuals, "The network overflows: its error", "Scale the inputs down", allow_gaps=True)
    return Calibration.of(residuals, row_weights, weights, earlier.spread if earlier else None)


def _checked_levels(levels: Any) -> Floats:
    listed = np.atleast_1d(np.asarray(levels, dtype=object))
    if listed.ndim != 1 or not len(listed):
        raise OptionError(f"The levels of quantiles are a list such as [0.1, 0.5, 0.9], not {levels!r}.")
    return np.array([real_number("A quantile's level", level, above=0, below=1) for level in listed])


def _values_at(calibration: Calibration, predicted: Predicted, residuals: Floats) -> Floats:
    """Levels by rows by targets, from scaled residuals as levels by targets."""
    offsets = residuals[:, None] * _deviations(calibration, predicted)
    encoding = predicted.encoding
    if encoding is None:
        return predicted.mean + offsets
    largest = np.finfo(np.float64).max
    values = encoding.unscale_targets(predicted.center + offsets / encoding.target_scaling[1])
    return encoding.within_range(np.clip(values, -largest, largest))


def _deviations(calibration: Calibration | None, predicted: Predicted) -> Floats | float:
    spread = calibration and calibration.spread
    growth = noise_growth(predicted.exposures)
    if not spread:
        return growth
    return growth * spread.deviations(predicted.inputs, predicted.center, growth * predicted.disagreement)
