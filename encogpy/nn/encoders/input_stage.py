"""The input stage in float64: from a row's columns to the features that the first layer reads.

A column x is scaled to u = (x - center) / scale, where a gap is 0. The features are, in this order:

- for every column, z = u / √(1 + (u/3)²), which no outlier can take past ±3;
- for each `flagged` column, 1 at a gap and otherwise 0;
- for each `waved` column, MIXES sums of mix · cos(2π · frequency · z + phase) over its waves;
- the ramps: gain · (clip((u - low) / (high - low), 0, 1) - mean), for each pair of a column's neighbouring edges.

With a gate, each is multiplied by its own factor. The parameters are the gate, the frequencies, the phases and the
mixes. The twins are in cl/minibatch/.
"""

import hashlib
import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from encogpy.support.arrays import Flags, Floats, Integers

MIXES = 3
CLIP = 3.0
# Scaled values are cut off here, so that their squares fit in float32.
FARTHEST = 1e9


class Parameters(NamedTuple):
    """Views of a vector: one for each feature or none, waved columns by waves twice, and those by MIXES by waves."""

    gate: Floats
    frequencies: Floats
    phases: Floats
    mixes: Floats


@dataclass(frozen=True, eq=False)
class InputStage:
    """`sparse` marks the columns that are mostly 0, which a kernel may skip. Ramps are listed column by column."""

    centers: Floats
    scales: Floats
    sparse: Flags
    flagged: Integers
    waved: Integers
    ramp_columns: Integers
    ramp_lows: Floats
    ramp_highs: Floats
    ramp_means: Floats
    waves: int
    has_gate: bool

    @cached_property
    def _digest(self) -> bytes:
        tables = (np.asarray(getattr(self, field.name), "<f8") for field in fields(self))
        return hashlib.sha256(b"".join(b"%d," % table.size + table.tobytes() for table in tables)).digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InputStage) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        parts = {"ramps": len(self.ramp_columns), "waves": len(self.waved) * self.waves, "gap flags": len(self.flagged)}
        listed = [f"{count:,} {name}" for name, count in parts.items() if count] + (["a gate"] if self.has_gate else [])
        return f"{len(self.centers):,} columns to {self.width:,} features" + (
            f": {', '.join(listed)}" if listed else ""
        )

    @cached_property
    def columns(self) -> Integers:
        """The column that each feature comes from."""
        return np.concatenate([np.arange(len(self.centers)), self.flagged, self.waved.repeat(MIXES), self.ramp_columns])

    @property
    def width(self) -> int:
        return len(self.columns)

    @cached_property
    def wave_features(self) -> slice:
        first = len(self.centers) + len(self.flagged)
        return slice(first, first + MIXES * len(self.waved))

    @cached_property
    def ramp_gains(self) -> Floats:
        """They keep a column's ramps at about the same length together, however many it has."""
        gains: Floats = 2 / np.sqrt(np.bincount(self.ramp_columns)[self.ramp_columns] + 1)
        return gains

    @property
    def gate_count(self) -> int:
        return self.width if self.has_gate else 0

    @property
    def parameter_count(self) -> int:
        return self.gate_count + (2 + MIXES) * len(self.waved) * self.waves

    def parameters(self, weights: Floats) -> Parameters:
        """They are the last of a network's weights."""
        own, shape = weights[len(weights) - self.parameter_count :], (len(self.waved), self.waves)
        first, count = self.gate_count, math.prod(shape)
        frequencies, phases = own[first : first + 2 * count].reshape(2, *shape)
        return Parameters(own[:first], frequencies, phases, own[first + 2 * count :].reshape(shape[0], MIXES, shape[1]))

    def draw(self, weights: Floats, frequency: float, random: np.random.Generator) -> None:
        own = self.parameters(weights)
        own.gate[:] = 1
        own.frequencies[:] = random.normal(0, frequency, own.frequencies.shape)
        own.phases[:] = random.uniform(-math.pi, math.pi, own.phases.shape)
        own.mixes[:] = random.uniform(-1, 1, own.mixes.shape) / math.sqrt(self.waves or 1)


class Expansion:
    """The forward pass of a block of rows through a stage, and the two ways back."""

    def __init__(self, stage: InputStage, weights: Floats, x: Floats) -> None:
        self._stage, self._own = stage, stage.parameters(weights)
        gaps = np.isnan(x)
        self._u = u = np.where(gaps, 0, np.clip((x - stage.centers) / stage.scales, -FARTHEST, FARTHEST))
        with np.errstate(divide="ignore", over="ignore"):
            z = np.copysign(CLIP / np.sqrt(1 + np.square(CLIP / u)), u)  # In this form, rounding never makes it fall.
        # Waved columns by rows by waves.
        self._z = z.T[stage.waved, :, None]
        self._angles = self._z * (2 * math.pi * self._own.frequencies[:, None]) + self._own.phases[:, None]
        self._cosines = np.cos(self._angles)
        mixed = (
            (self._cosines @ self._own.mixes.swapaxes(1, 2)).swapaxes(0, 1).reshape(len(x), MIXES * len(stage.waved))
        )
        ramps = u[:, stage.ramp_columns] - stage.ramp_lows
        ramps /= stage.ramp_highs - stage.ramp_lows
        np.clip(ramps, 0, 1, out=ramps)
        ramps -= stage.ramp_means
        ramps *= stage.ramp_gains
        self._ungated = np.hstack([z, gaps[:, stage.flagged], mixed, ramps])
        self._factors = self._own.gate if stage.has_gate else np.ones(stage.width)
        self.features: Floats = self._ungated * self._factors

    def _through_waves(self, by_features: Floats) -> tuple[Floats, Floats]:
        """The derivatives by the mixed values and by the angles."""
        own = self._stage.wave_features
        by_mixed = (by_features[:, own] * self._factors[own]).reshape(len(by_features), -1, MIXES).swapaxes(0, 1)
        return by_mixed, -np.sin(self._angles) * (by_mixed @ self._own.mixes)

    def add_gradient(self, by_features: Floats, gradient: Floats) -> None:
        stage, own = self._stage, self._stage.parameters(gradient)
        if stage.has_gate:
            own.gate[:] += np.einsum("ij,ij->j", by_features, self._ungated)
        if len(stage.waved):
            by_mixed, by_angles = self._through_waves(by_features)
            own.mixes[:] += by_mixed.swapaxes(1, 2) @ self._cosines
            own.phases[:] += by_angles.sum(axis=1)
            own.frequencies[:] += 2 * math.pi * (by_angles * self._z).sum(axis=1)

    def by_columns(self, by_features: Floats) -> Floats:
        """At a ramp's corner, this is the mean of the two sides."""
        stage, ramps = self._stage, slice(self._stage.wave_features.stop, None)
        by_z = (by_features * self._factors)[:, : len(stage.centers)]
        if len(stage.waved):
            by_angles = self._through_waves(by_features)[1]
            by_z[:, stage.waved] += 2 * math.pi * (by_angles * self._own.frequencies[:, None]).sum(axis=2).T
        by_u, u = by_z * (1 + np.square(self._u / CLIP)) ** -1.5, self._u[:, stage.ramp_columns]
        inside = (np.sign(u - stage.ramp_lows) + np.sign(stage.ramp_highs - u)) / 2
        steepness = self._factors[ramps] * stage.ramp_gains / (stage.ramp_highs - stage.ramp_lows)
        np.add.at(by_u.T, stage.ramp_columns, (by_features[:, ramps] * inside * steepness).T)
        by_x: Floats = by_u / stage.scales
        return by_x
