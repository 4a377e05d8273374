"""Losses for networks whose outputs are an image patch, after Zhao, Gallo, Frosio and Kautz (2017).

With Gaussian windows w around the patch's centre, and their means μ, variances v and covariance s of the outputs x and
the targets y: cs = (2s + C₂) / (vₓ + v_y + C₂) for each window, l = (2μₓμ_y + C₁) / (μₓ² + μ_y² + C₁) for the widest,
and MS-SSIM = l·∏cs. This is the reference implementation for cl/nn/image_loss.cl.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from functools import cached_property

import numpy as np

from encogpy.errors import OptionError
from encogpy.nn.activations import Activation, needs_row
from encogpy.nn.features import Feature
from encogpy.nn.losses.loss import Loss
from encogpy.support.arrays import Floats
from encogpy.support.attributes import frozen
from encogpy.support.checks import is_list, real_number, shape_of

# The kernel counts outputs in float32, and keeps each window's moments in registers.
MAX_OUTPUTS, MAX_SCALES = 1 << 20, 8
_SIGMAS = (0.5, 1.0, 2.0, 4.0, 8.0)
# A weight this far below a window's peak counts as 0, because denormal numbers would slow a CPU down.
_LEAST_EXPONENT = -36.0


@frozen()
class ImageLoss(Loss):
    """A loss of one patch: alpha times 1 - MS-SSIM, and the rest L1."""

    kernel = "image"
    needs_row = True

    patch_shape: int | Sequence[int]
    _: KW_ONLY
    sigmas: Sequence[float] = _SIGMAS
    data_range: float = 1.0

    def __post_init__(self) -> None:
        shape = shape_of("patch_shape", self.patch_shape, with_channels=True)
        if not (shape[0] % 2 and shape[1] % 2 and math.prod(shape) <= MAX_OUTPUTS):
            raise OptionError(
                f"A patch needs odd sides, for a centre, and at most {MAX_OUTPUTS:,} values, not {shape}."
            )
        if not is_list(self.sigmas) or not 1 <= len(self.sigmas) <= MAX_SCALES:
            raise OptionError(f"sigmas must be a list of 1 to {MAX_SCALES} widths in pixels, not {self.sigmas!r}.")
        sigmas = sorted(real_number("Each sigma", sigma, above=1e-3, below=1e6) for sigma in self.sigmas)
        object.__setattr__(self, "patch_shape", shape)
        object.__setattr__(self, "sigmas", tuple(sigmas))
        object.__setattr__(self, "data_range", real_number("data_range", self.data_range, above=1e-12, below=1e12))

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows, columns and channels."""
        return (*shape_of("patch_shape", self.patch_shape, with_channels=True), 1)[:3]

    @property
    def _alpha(self) -> float:
        return 1.0

    @property
    def parameters(self) -> tuple[float, ...]:
        return self._alpha, (0.01 * self.data_range) ** 2, (0.03 * self.data_range) ** 2

    @property
    def constants(self) -> Mapping[str, int | Sequence[float]]:
        sides = dict(zip(("PATCH_ROWS", "PATCH_COLUMNS", "CHANNELS"), self.shape, strict=True))
        return {**sides, "SCALES": len(self.sigmas), "DECAYS": self.decays, "PEAKS": self.windows.max(axis=1).tolist()}

    def features(self, outputs: int) -> list[Feature]:
        return [Feature.IMAGE_LOSS]

    @property
    def decays(self) -> list[float]:
        """For each window, the factor on a pixel's squared distance in the exponent of its weight."""
        return [-0.5 / sigma**2 for sigma in self.sigmas]

    @cached_property
    def windows(self) -> Floats:
        """The Gaussian weights, as scales by pixels."""
        down, across = (np.arange(side) - side // 2 for side in self.shape[:2])
        exponents = np.outer(self.decays, down[:, None] ** 2 + across**2)
        weights = np.exp(np.where(exponents > _LEAST_EXPONENT, exponents, -np.inf))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def require_suitable(self, outputs: int, activation: Activation) -> None:
        if outputs != math.prod(self.shape):
            raise OptionError(
                f"A patch of {self.patch_shape} is {math.prod(self.shape)} outputs, and the network has {outputs}."
            )
        if needs_row(activation):
            raise OptionError(f"An image loss takes each output as a pixel, and so no {activation.name} output.")

    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        alpha, c1, c2 = self.parameters
        channels, widest = self.shape[2], self.windows[-1]
        # Rows by channels by pixels.
        x, y = (rows.reshape(len(rows), -1, channels).swapaxes(1, 2).astype(float) for rows in (values, targets))
        factors, derivatives = [], []
        for window in self.windows:
            mean_x = x @ window[:, None]
            mean_y = y @ window[:, None]
            dx, dy = x - mean_x, y - mean_y
            variances = (dx * dx + dy * dy) @ window[:, None] + c2
            factors.append((2 * (dx * dy) @ window[:, None] + c2) / variances)
            derivatives.append(2 * window * (dy - factors[-1] * dx) / variances)
        brightness = mean_x**2 + mean_y**2 + c1
        factors.append((2 * mean_x * mean_y + c1) / brightness)
        derivatives.append(2 * widest * (mean_y - factors[-1] * mean_x) / brightness)

        by_x = sum(slope * math.prod(factors[:i] + factors[i + 1 :]) for i, slope in enumerate(derivatives))
        terms = widest * (alpha * (1 - math.prod(factors)) + (1 - alpha) * np.abs(x - y))
        derivative = (1 - alpha) * widest * np.sign(x - y) - alpha * by_x
        terms, derivative = (array.swapaxes(1, 2).reshape(values.shape) / channels for array in (terms, derivative))
        return terms, derivative


@frozen()
class MSSSIM(ImageLoss):
    """1 - MS-SSIM at the centre of an image patch, as a mean over rows and channels. Zhao and others (2017).

    Parameters
    ----------
    patch_shape : int or sequence of int
        (rows, columns) or (rows, columns, channels), with odd sides. The outputs are in that order. One number is the
        side of a square.
    sigmas : sequence of float, default (0.5, 1.0, 2.0, 4.0, 8.0)
        The widths of up to 8 Gaussian windows, in pixels.
    data_range : float, default 1.0
        Pixels lie from 0 to this.

    Raises
    ------
    OptionError
        If a setting is out of range.
    """

    name = "ms_ssim"


@frozen()
class MixLoss(ImageLoss):
    """alpha·(1 - MS-SSIM) + (1 - alpha)·L1 on an image patch, where L1 is weighted by the widest window.

    Parameters
    ----------
    patch_shape : int or sequence of int
        (rows, columns) or (rows, columns, channels), with odd sides. The outputs are in that order. One number is the
        side of a square.
    alpha : float, default 0.84
        The weight of MS-SSIM, from 0 to 1.
    sigmas : sequence of float, default (0.5, 1.0, 2.0, 4.0, 8.0)
        The widths of up to 8 Gaussian windows, in pixels.
    data_range : float, default 1.0
        Pixels lie from 0 to this.

    Raises
    ------
    OptionError
        If a setting is out of range.
    """

    name = "mix"
    alpha: float = 0.84

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "alpha", real_number("alpha", self.alpha, at_least=0, at_most=1))

    @property
    def _alpha(self) -> float:
        return self.alpha


IMAGE_LOSSES = {loss.name: loss for loss in (MSSSIM, MixLoss)}
