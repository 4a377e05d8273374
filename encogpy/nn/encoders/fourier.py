"""Random Fourier features: the reference for cl/encoders/fourier.cl."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from encogpy.nn.encoders.bounds import Bounds, survey
from encogpy.nn.encoders.encoder import Block, Description, Encoded, Encoder, KernelCode, Parameters, described
from encogpy.nn.encoders.export_form import PROJECTED, ExportForm, FeatureMap
from encogpy.support.arrays import Floats
from encogpy.support.attributes import Guarded
from encogpy.support.checks import real_number, whole_number
from encogpy.support.faults import Unreadable
from encogpy.support.subclasses import require_preset

_MOST_FREQUENCIES = 1 << 14
# By default, a wave of the usual frequency spans this many steps from row to row.
_STEPS_IN_A_WAVE = 24


def _wave(angle: Floats, phase: Floats) -> Floats:
    return np.sin(angle + phase)


class FourierFeatures(Guarded, Encoder):
    """An encoder of coordinates: the sines and cosines of random frequencies, after Tancik et al. (2020).

    It learns nothing itself, and lets a small network learn fine detail. Its features are smooth.

    Parameters
    ----------
    x : array_like
        The rows, or only the corners of the box that they lie in.
    frequencies : int, default 128
        How many there are. Each gives two features.
    scale : float, optional
        Their standard deviation, in cycles across the box. The default follows how finely `x` samples it, and is
        about 10 for an image of 256 by 256. A larger one gives finer detail, and more noise between the rows.
    seed : int, default 0
        For the frequencies.

    Raises
    ------
    DataError
        If `x` is empty or not finite.
    OptionError
        If a setting is out of range.

    Examples
    --------
    >>> x = np.linspace(0, 1, 200)[:, None]
    >>> eg.FlatNetwork([1, 32, 1], embedding=eg.FourierFeatures(x, 16)).embedding
    <FourierFeatures: 1 columns to 32 features>
    """

    kind = "fourier"

    def __init__(self, x: ArrayLike, frequencies: int = 128, scale: float | None = None, *, seed: int = 0) -> None:
        self._bounds, steps = survey(x, "FourierFeatures")
        count = whole_number("frequencies", frequencies, at_least=1, at_most=_MOST_FREQUENCIES)
        scales = np.maximum(steps / _STEPS_IN_A_WAVE, 0.5) if scale is None else real_number("scale", scale, above=0)
        random = np.random.default_rng(whole_number("seed", seed, at_least=0))
        self._frequencies: Floats = scales * random.normal(size=(count, len(steps)))

    @property
    def inputs(self) -> int:
        """How many columns it reads."""
        return int(self._frequencies.shape[1])

    @property
    def width(self) -> int:
        """How many features the first layer reads: for each frequency a sine, and then a cosine."""
        return 2 * len(self._frequencies)

    @property
    def blocks(self) -> tuple[Block, ...]:
        """It has no parameters."""
        return ()

    def draw(self, parameters: Parameters, random: np.random.Generator) -> None:
        """There is nothing to draw for a new network."""

    def encode(self, x: Floats, parameters: Parameters) -> Encoded:
        """Take rows by inputs forward, in float64."""
        angles = math.tau * self._bounds.unit(x) @ self._frequencies.T
        sines, cosines = np.sin(angles), np.cos(angles)

        def by_inputs(by_features: Floats) -> Floats:
            by_angles = by_features[:, ::2] * cosines - by_features[:, 1::2] * sines
            return math.tau * by_angles @ self._frequencies / self._bounds.spans

        return Encoded(np.dstack([sines, cosines]).reshape(len(x), self.width), lambda _: {}, by_inputs)

    def kernel_code(self) -> KernelCode:
        """Return the tables that cl/encoders/fourier.cl describes."""
        constants = np.vstack([self._bounds.lows, self._frequencies / self._bounds.spans])
        operations = (20 + 3 * self.inputs) * self.width
        return KernelCode("encoders/fourier.cl", constants, np.empty(0, int), gradient_tasks=0, operations=operations)

    def export_form(self, parameters: Parameters) -> ExportForm:
        """Return its forward step for the exports to C and ONNX."""
        places = np.arange(self.width)
        waves = FeatureMap("waves", PROJECTED, places // 2, _wave, {"phases": places % 2 * math.pi / 2})
        ones, zeros = np.ones(self.width), np.zeros(self.width)
        return ExportForm(*self._bounds, [waves], ones, zeros, projection=math.tau * self._frequencies)

    def describe(self) -> Description:
        """Return the bounds and the frequencies."""
        return {**self._bounds.describe(), "frequencies": self._frequencies}

    @classmethod
    def from_description(cls, description: Description, inputs: int) -> Self:
        """Undo `describe`, or raise Unreadable."""
        encoder = cls.__new__(cls)
        encoder._bounds = Bounds.from_description(description, inputs)
        encoder._frequencies = described(description, "frequencies", np.float64, (None, inputs))
        if not 0 < len(encoder._frequencies) <= _MOST_FREQUENCIES:
            raise Unreadable(f"its encoder must have from 1 to {_MOST_FREQUENCIES:,} frequencies")
        return encoder

    def require_suitable(self, inputs: int) -> None:
        """Also refuse a subclass that changes the formulas, since the kernels would not follow."""
        require_preset(self, "encoder", "Compute your own features first, and give those to the network.")
        super().require_suitable(inputs)
