"""The shape of each target's distribution around a prediction: its skew, its bounds, and a value that many rows share.

A target is its atom with some chance, such as the 0 of a row with no claim. Otherwise a power of it is a centre plus
noise, whose shape is the same for all rows. That power, divided by its deviation, is called the working scale.
"""

from dataclasses import dataclass, replace

import numpy as np

from encogpy.nn.spread import Head
from encogpy.support.arrays import Flags, Floats


@dataclass(frozen=True, eq=False)
class Powers:
    """Each target's way from encoded units to the working scale: ((y - origin) ** exponent) / unit.

    The exponent 0 stands for the logarithm. Under an exponent below 1, y - origin counts as `least` if it is less.
    """

    origins: Floats
    exponents: Floats
    least: Floats
    units: Floats

    @classmethod
    def plain(cls, targets: int) -> "Powers":
        """Return those that change nothing."""
        return cls(np.zeros(targets), np.ones(targets), np.ones(targets), np.ones(targets))

    def _amounts(self, y: Floats) -> Floats:
        return np.maximum(y - self.origins, self.least)

    def forward(self, y: Floats) -> Floats:
        """Take encoded values to the working scale."""
        amounts = self._amounts(y)
        powers = np.where(self.exponents == 0, np.log(amounts), amounts**self.exponents)
        return np.asarray(np.where(self.exponents == 1, y - self.origins, powers) / self.units)

    @np.errstate(over="ignore")
    def inverse(self, working: Floats) -> Floats:
        """Take values on the working scale to encoded units."""
        powers = working * self.units
        is_logged = self.exponents == 0
        amounts = np.where(is_logged, np.exp(powers), np.maximum(powers, 0) ** (1 / (self.exponents + is_logged)))
        return np.asarray(self.origins + np.where(self.exponents == 1, powers, amounts))

    def slopes(self, y: Floats, steps: Floats | float = 0.0) -> Floats:
        """The derivative of `forward`. Near the origin, where it has no bound, that over the `steps` is taken."""
        amounts = np.maximum(self._amounts(y), steps)
        return np.asarray(np.where(self.exponents, self.exponents, 1) * amounts ** (self.exponents - 1) / self.units)


@dataclass(frozen=True, eq=False)
class Shape:
    """Where each target lies, given its prediction. The last axis of every array is the targets.

    Parameters
    ----------
    powers : Powers
        The working scale.
    knots, shifts, chances : ndarray
        At these predictions on the working scale: how far the centre lies above them, and the chance of the atom.
        Between the knots both are linear, and beyond them constant.
    atoms : ndarray
        In the user's units, or NaN for a target that has none.
    floors, ceilings : ndarray
        In the user's units, or NaN where there is no such bound.
    is_whole : array of bool
        Whether a target is always a whole number.
    head : Head, optional
        Corrects each target's shift by the row's inputs, and then each one's chance.
    """

    powers: Powers
    knots: Floats
    shifts: Floats
    chances: Floats
    atoms: Floats
    floors: Floats
    ceilings: Floats
    is_whole: Flags
    head: Head | None = None

    @classmethod
    def plain(cls, targets: int) -> "Shape":
        """Return that of targets which are their predictions plus noise."""
        zeros, none = np.zeros((1, targets)), np.full(targets, np.nan)
        return cls(Powers.plain(targets), zeros, zeros, zeros, none, none, none, np.zeros(targets, np.bool_))

    def locate(self, predicted: Floats, corrections: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the centres and the atoms' chances for encoded predictions, with the head's `corrections`."""
        anchors = self.powers.forward(predicted)
        shifts, chances = np.zeros((2, *anchors.shape))
        for target in np.flatnonzero(self.shifts.any(axis=0) | self.chances.any(axis=0)):
            for found, values in ((shifts, self.shifts), (chances, self.chances)):
                found[:, target] = np.interp(anchors[:, target], self.knots[:, target], values[:, target])
        if corrections is not None:
            shifts, chances = np.array([shifts, chances]) + np.hsplit(corrections, 2)
        return anchors + shifts, np.clip(chances, 0, 1)

    def at_atoms(self, values: Floats, scales: Floats) -> Flags:
        """Which values in the user's units are their target's atom, but for the rounding of an encoding."""
        return np.asarray(np.abs(values - self.atoms) <= 1e-6 * np.where(self.atoms, np.abs(self.atoms), scales))

    def admitting(self, values: Floats) -> "Shape":
        """Return the same, without the bounds and the wholeness that these values in the user's units contradict."""
        slack = 1e-6 * np.fmax.reduce(np.abs(values))
        return replace(
            self,
            floors=np.where((values < self.floors - slack).any(axis=0), np.nan, self.floors),
            ceilings=np.where((values > self.ceilings + slack).any(axis=0), np.nan, self.ceilings),
            is_whole=self.is_whole & ~(np.abs(values - np.rint(values)) > slack).any(axis=0),
        )
