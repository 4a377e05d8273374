"""Where the patches and the pooling windows of an image lie."""

import math
from typing import NamedTuple, Self

from encogpy.errors import DataError, OptionError


class Geometry(NamedTuple):
    """A position is a patch's corner. An image has `rows` by `columns` of them, and a window is a block of them.

    A span is the length of a row of pixels, with its channels.
    """

    image_size: int
    image_span: int
    channels: int
    patch_rows: int
    span: int
    rows: int
    columns: int
    window_rows: int
    window_columns: int
    step: int
    windows_down: int
    windows_across: int

    @classmethod
    def of(cls, image: tuple[int, ...], patch: tuple[int, ...], pool: tuple[int, ...] | None, step: int) -> Self:
        """Shapes are in pixels. An image may have channels after its rows and columns."""
        height, width = image[:2]
        channels = math.prod(image[2:])
        pool = pool or (min(2 * patch[0], height), min(2 * patch[1], width))
        if max(patch[0], pool[0]) > height or max(patch[1], pool[1]) > width:
            raise DataError(
                f"Images of {height} by {width} are too small for filters of {patch} and windows of {pool}."
            )
        if pool[0] < patch[0] or pool[1] < patch[1]:
            raise OptionError(f"pool_shape {pool} must hold a filter of {patch}.")
        return cls(
            image_size=height * width * channels,
            image_span=width * channels,
            channels=channels,
            patch_rows=patch[0],
            span=patch[1] * channels,
            rows=height - patch[0] + 1,
            columns=width - patch[1] + 1,
            window_rows=pool[0] - patch[0] + 1,
            window_columns=pool[1] - patch[1] + 1,
            step=min(step, max(height, width)),
            windows_down=(height - pool[0]) // step + 1,
            windows_across=(width - pool[1]) // step + 1,
        )

    @property
    def patch_size(self) -> int:
        """The values in a patch, or in a filter."""
        return self.patch_rows * self.span

    @property
    def positions(self) -> int:
        """The patches in an image."""
        return self.rows * self.columns

    @property
    def windows(self) -> int:
        """The pooling windows in an image."""
        return self.windows_down * self.windows_across
