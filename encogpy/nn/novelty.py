"""Rows unlike those of the training: with a value that is unknown, or a date after the last.

Slopes and variances are in encoded units, or under a log link in those of the outputs' logarithms.
"""

from dataclasses import dataclass

import numpy as np

from encogpy.support.arrays import Flags, Floats, Integers

# A date's trend runs from -1 to 1 in training. After that it creeps on at this pace, which no network can feel, so
# that encoded rows still tell how late they are.
_CREEP = 2.0**-36
# In the trend's units, which are half the training span. Still later rows count as this late.
LATEST = 8.0
YEAR_INPUTS = 3


def held_trend(trend: Floats) -> Floats:
    """Return a trend as the networks take it: all but constant beyond ±1."""
    return np.asarray(np.clip(trend, -1, 1) + _CREEP * np.clip(trend - 1, 0, LATEST))


def raised(outputs: Floats, rise: Floats, *, has_log_link: bool) -> Floats:
    """Return a model's outputs after a rise of its sums."""
    return np.asarray(outputs * np.exp(rise) if has_log_link else outputs + rise)


@dataclass(frozen=True, eq=False)
class Unknowns:
    """What it adds to each target's variance that a column's value is missing, or is a label that training lacked.

    Such a value is encoded as that column's part of `inputs`. The columns begin at the inputs `starts`, and
    `variances` is columns by targets.
    """

    inputs: Floats
    starts: Integers
    variances: Floats

    def columns_in(self, x: Floats) -> Flags:
        """Return rows by columns: whether the value is unknown."""
        # Rows may be in float32. A missing number is -0, which only its sign tells from a number at the mean.
        with np.errstate(over="ignore"):
            given, unknown = x.astype(np.float32), self.inputs.astype(np.float32)
        matches = (given == unknown) & (np.signbit(given) == np.signbit(unknown)) | np.isnan(given)
        return np.asarray(np.logical_and.reduceat(matches, self.starts, axis=1))

    def inputs_of(self, columns: Flags) -> Flags:
        """Return flags of columns as flags of their inputs."""
        return np.repeat(columns, np.diff(self.starts, append=len(self.inputs)), axis=1)


@dataclass(frozen=True, eq=False)
class Drift:
    """How the targets go on after the last training date, where the networks stand still.

    Parameters
    ----------
    inputs : array of int
        The trend of each column of dates.
    slopes : ndarray
        Dates by targets: how much the target rises in a unit of the trend.
    seasons : ndarray
        Four by dates by targets: a constant, and factors on the three inputs after the trend, which are the time of
        year. In a few years' rows the networks take a part of the trend for a season, and this undoes it.
    growth : ndarray
        Four by dates by targets: the variance that is added, as a cubic in how late a row is.
    unexplained : ndarray
        The variance that each target's held-out later rows showed beyond that. Without dates, every row gets it.
    """

    inputs: Integers
    slopes: Floats
    seasons: Floats
    growth: Floats
    unexplained: Floats

    def lateness(self, x: Floats) -> Floats:
        """Return rows by dates: how far each lies after the last, in units of the trend."""
        return np.asarray(np.fmin(np.fmax(x[:, self.inputs].astype(np.float64) - 1, 0) / _CREEP, LATEST))

    @property
    def moves(self) -> Flags:
        """For each date, whether its late rows get other predictions than the networks'."""
        return np.asarray(self.slopes.any(axis=1) | self.seasons.any(axis=(0, 2)))

    def rise(self, x: Floats) -> Floats:
        """Return rows by targets: what is added to the networks' sums."""
        lateness = self.lateness(x)
        rise = lateness @ self.slopes + (lateness > 0) @ self.seasons[0]
        for date in np.flatnonzero(self.seasons[1:].any(axis=(0, 2))):
            late, first = lateness[:, date] > 0, self.inputs[date] + 1
            rise[late] += x[late, first : first + YEAR_INPUTS] @ self.seasons[1:, date]
        return np.asarray(rise)

    def variances(self, x: Floats) -> Floats:
        """Return rows by targets: what it adds to the variance that a row is so late."""
        lateness = self.lateness(x)
        is_late = lateness > 0
        is_new = is_late.any(axis=1, keepdims=True) | (not len(self.inputs))
        grown = sum((is_late * lateness**power) @ factors for power, factors in enumerate(self.growth))
        return np.asarray(is_new * self.unexplained + grown)
