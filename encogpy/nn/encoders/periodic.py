"""The periodic embedding of a number: learned cosines, mixed into a few features.

A column's value z gives MIXES sums of mix · cos(2π · frequency · z + phase), each over all its frequencies.
"""

import math
from dataclasses import dataclass

import numpy as np

from encogpy.nn.encoders.encoder import Block, Encoded, Parameters
from encogpy.nn.encoders.export_form import FeatureMap
from encogpy.support.arrays import Floats, Integers

MIXES = 3
_RATE = 3.0


@dataclass(frozen=True, eq=False)
class Periodic:
    """The `columns` that have a periodic embedding, and the number of `frequencies` of each."""

    columns: Integers
    frequencies: int

    @property
    def width(self) -> int:
        """How many features it makes."""
        return MIXES * len(self.columns)

    @property
    def blocks(self) -> tuple[Block, ...]:
        """Its parameters. Decay would pull the frequencies towards a constant."""
        shape, mixes = (len(self.columns), self.frequencies), (len(self.columns), MIXES, self.frequencies)
        shapes = {"frequencies": shape, "phases": shape, "mixes": mixes}
        return tuple(Block(name, shape, _RATE, decays=False) for name, shape in shapes.items())

    def draw(self, parameters: Parameters, deviation: float, random: np.random.Generator) -> None:
        """Write the first parameters, with frequencies of this standard deviation."""
        frequencies, phases, mixes = (parameters[block.name] for block in self.blocks)
        frequencies[:] = random.normal(0, deviation, frequencies.shape)
        phases[:] = random.uniform(-math.pi, math.pi, phases.shape)
        mixes[:] = random.uniform(-1, 1, mixes.shape) / math.sqrt(self.frequencies or 1)

    def encode(self, z: Floats, parameters: Parameters) -> Encoded:
        """Take rows by all columns forward."""
        frequencies, phases, mixes = (parameters[block.name] for block in self.blocks)
        # From here on, arrays are columns by rows by frequencies.
        values = z.T[self.columns, :, None]
        angles = _angle(values, math.tau * frequencies[:, None], phases[:, None])
        cosines = np.cos(angles)

        def pull_back(by_features: Floats) -> tuple[Floats, Floats]:
            by_mixed = by_features.reshape(len(z), len(self.columns), MIXES).swapaxes(0, 1)
            return by_mixed, -np.sin(angles) * (by_mixed @ mixes)

        def by_parameters(by_features: Floats) -> Parameters:
            by_mixed, by_angles = pull_back(by_features)
            return {
                "frequencies": math.tau * (by_angles * values).sum(axis=1),
                "phases": by_angles.sum(axis=1),
                "mixes": by_mixed.swapaxes(1, 2) @ cosines,
            }

        def by_inputs(by_features: Floats) -> Floats:
            by_z = np.zeros(z.shape)
            by_z[:, self.columns] = math.tau * (pull_back(by_features)[1] * frequencies[:, None]).sum(axis=2).T
            return by_z

        features = (cosines @ mixes.swapaxes(1, 2)).swapaxes(0, 1).reshape(len(z), self.width)
        return Encoded(features, by_parameters, by_inputs)

    def feature_map(self, source: str, parameters: Parameters) -> FeatureMap:
        """Return its forward step for the exports."""
        tables = {"frequencies": math.tau * parameters["frequencies"], "phases": parameters["phases"]}
        return FeatureMap("periodic", source, self.columns, _cosine, tables, parameters["mixes"])


def _angle(z: Floats, angular_frequency: Floats, phase: Floats) -> Floats:
    return z * angular_frequency + phase


def _cosine(z: Floats, angular_frequency: Floats, phase: Floats) -> Floats:
    return np.cos(_angle(z, angular_frequency, phase))
