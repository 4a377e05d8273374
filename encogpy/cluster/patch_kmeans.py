"""`PatchKMeans`: convolution filters learnt from images without labels or gradients."""

from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from encogpy.cluster.estimator import Estimator, seed_of
from encogpy.cluster.patch_geometry import Geometry
from encogpy.cluster.patch_passes import DevicePasses, HostPasses, PatchPasses
from encogpy.errors import DataError, OptionError, warn
from encogpy.runtime.devices import Device
from encogpy.runtime.placing import run_anywhere
from encogpy.runtime.profile import Profile, Recorder, recorder_of
from encogpy.runtime.reals import real_type
from encogpy.support.arrays import Flags, Floats, as_numbers, require_finite, row_blocks, slices
from encogpy.support.checks import one_of, shape_of, whole_number

Result = TypeVar("Result")

# One image's responses, and all the filters together.
MAX_VALUES = 1 << 28
_LARGEST_PIXEL = 1e25
# Contrast below this share of a patch's length is rounding, and gives no direction.
_LEAST_CONTRAST = 1e-6
# Patches are drawn this many times for each filter at most, since all may be flat.
_DRAWS = 100


def _normalised(patches: Floats) -> tuple[Floats, Flags]:
    """Rows with a mean of 0 and a length of 1, and which of them could be made so."""
    centred = patches - patches.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=1)
    usable = lengths > _LEAST_CONTRAST * np.linalg.norm(patches, axis=1)
    return centred / np.where(usable, lengths, 1)[:, None], usable


def _as_images(values: ArrayLike) -> NDArray[Any]:
    images = as_numbers(values, "images")
    if images.ndim not in (3, 4) or not images.size:
        raise DataError(
            f"images need the shape (count, rows, columns), perhaps with channels last, not {images.shape}."
        )
    for rows in row_blocks(0, len(images), images[0].size) if images.dtype.kind == "f" else ():
        sound = np.abs(images[rows]).reshape(rows.stop - rows.start, -1).max(axis=1).astype(float) < _LARGEST_PIXEL
        if not sound.all():
            raise DataError(f"Image {rows.start + np.argmin(sound)} has a pixel that is not finite, or is above 10²⁵.")
    return images


class PatchKMeans(Estimator):
    """Convolution filters, learnt from images by pooled k-means, without labels or gradients.

    In each window of an image, the one pair of a patch and a filter with the largest dot product wins. A filter then
    becomes the mean of the patches that it won, with a mean of 0 and a length of 1.

    Parameters
    ----------
    n_filters : int
        The number of filters.
    filter_shape : int or pair of int
        A filter's rows and columns, in pixels.
    pool_shape : int or pair of int, optional
        A window's rows and columns, in pixels. By default twice the filter's.
    pool_stride : int
        The pixels from one window to the next.
    init : {"random", "patches"} or array_like
        The first filters: noise, distinct patches of the images, or these.
    max_iter : int
        The number of iterations.
    batch_size : int
        The most images on the device at a time.
    random_state : int, Generator or RandomState, optional
        The seed of the start.
    device : str or Device
        "auto", "gpu", "cpu", "numpy", or one of `encogpy.devices()`.
    precision : {"float32", "float64"}
        The arithmetic on a device, and the type of the features.
    profile : bool
        Whether to record the kernels' times.

    Attributes
    ----------
    filters_ : ndarray
        Filters by rows by columns, and by channels if the images have them.
    counts_ : ndarray of int
        The windows that each filter won in the last iteration.
    scores_ : ndarray
        The sum of the winning products in each iteration.
    n_iter_ : int
        The iterations that ran.
    profile_ : Profile or None
        The times, with `profile=True`.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((5, 8, 8))
    >>> model = PatchKMeans(4, 3, random_state=0, device="numpy").fit(images)
    >>> model.filters_.shape, model.transform(images).shape
    ((4, 3, 3), (5, 16))
    """

    def __init__(
        self,
        n_filters: int,
        filter_shape: int | Sequence[int],
        *,
        pool_shape: int | Sequence[int] | None = None,
        pool_stride: int = 2,
        init: str | ArrayLike = "random",
        max_iter: int = 10,
        batch_size: int = 768,
        random_state: int | np.random.Generator | np.random.RandomState | None = None,
        device: str | Device = "auto",
        precision: str = "float32",
        profile: bool = False,
    ) -> None:
        self.n_filters = n_filters
        self.filter_shape = filter_shape
        self.pool_shape = pool_shape
        self.pool_stride = pool_stride
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.random_state = random_state
        self.device = device
        self.precision = precision
        self.profile = profile

    def fit(self, images: ArrayLike, y: object = None) -> Self:
        """Learn the filters.

        Parameters
        ----------
        images : array_like
            Images by rows by columns, perhaps with channels last.
        y : ignored
            There for scikit-learn's pipelines.

        Returns
        -------
        PatchKMeans
            This model.

        Raises
        ------
        DataError
            If the images have a pixel that is not finite, are smaller than a window, or do not match `init`.
        OptionError
            If a parameter is not valid, or does not suit the named device.
        OpenCLError
            If a named device is missing or fails.
        """
        images = _as_images(images)
        count = whole_number("n_filters", self.n_filters, at_least=1)
        shape = (count, *shape_of("filter_shape", self.filter_shape), *images.shape[3:])
        iterations = whole_number("max_iter", self.max_iter, at_least=1)
        geometry = self._geometry(images, shape)
        start = self._first_filters(images, shape)
        recorder = Recorder() if self.profile else None

        def train(passes: PatchPasses) -> tuple[Floats, Floats, list[float]]:
            filters, scores = start, []
            for _ in range(iterations):
                passes.set_filters(filters)
                sums = np.zeros((count, geometry.patch_size + 1))
                for batch in slices(0, len(images), passes.most_images):
                    sums += passes.winners(images[batch])
                scores.append(float(np.vdot(filters, sums[:, :-1])))
                moved, usable = _normalised(sums[:, :-1])
                filters = np.where(usable[:, None], moved, filters)
            return filters, sums[:, -1], scores

        filters, counts, scores = self._with_passes(geometry, count, len(images), recorder, train)
        if not counts.any():
            warn("All the images are blank, so the filters are still those of the start.")
        self.filters_ = filters.reshape(shape)
        self.counts_ = counts.astype(np.int64)
        self.scores_ = np.array(scores)
        self.n_iter_ = iterations
        self.profile_ = Profile(recorder) if recorder else None
        return self

    def transform(self, images: ArrayLike) -> Floats:
        """Turn images into features: each filter's largest response in each window, or 0 if that is more.

        Parameters
        ----------
        images : array_like
            Images by rows by columns, perhaps with channels last. Their size may differ from that in `fit`.

        Returns
        -------
        ndarray
            A row for each image: its windows in reading order, each with all the filters.

        Raises
        ------
        DataError
            If the images have other channels than the filters, are too small, or have a pixel that is not finite.
        OptionError
            If the model is not fitted.
        """
        self._require_fitted()
        images = _as_images(images)
        filters = self.filters_
        if images.shape[3:] != filters.shape[3:]:
            raise DataError(f"Filters of shape {filters.shape[1:]} do not suit images of shape {images.shape[1:]}.")
        geometry = self._geometry(images, filters.shape)

        def pool(passes: PatchPasses) -> Floats:
            features = np.empty((len(images), geometry.windows * len(filters)), real_type(self.precision))
            passes.set_filters(filters.reshape(len(filters), -1))
            for batch in slices(0, len(images), passes.most_images):
                features[batch] = passes.features(images[batch])
            return features

        return self._with_passes(geometry, len(filters), len(images), recorder_of(self.profile_), pool)

    def fit_transform(self, images: ArrayLike, y: object = None) -> Floats:
        """Learn the filters, and return the images' features.

        Parameters
        ----------
        images, y
            As for `fit`, whose errors it raises.

        Returns
        -------
        ndarray
            As from `transform`.
        """
        return self.fit(images).transform(images)

    def _geometry(self, images: NDArray[Any], shape: tuple[int, ...]) -> Geometry:
        """Lay filters of this shape out on the images, and refuse what is too large."""
        pool = None if self.pool_shape is None else shape_of("pool_shape", self.pool_shape)
        geometry = Geometry.of(
            images.shape[1:], shape[1:3], pool, whole_number("pool_stride", self.pool_stride, at_least=1)
        )
        if geometry.patch_size < 2:
            raise OptionError("A filter needs at least two weights, because its mean is taken off.")
        if max(max(geometry.positions, geometry.patch_size) * shape[0], geometry.image_size) > MAX_VALUES:
            raise OptionError(
                f"An image, its responses and the filters may each have {MAX_VALUES:,} values. "
                "Cut the images into tiles, or use fewer filters."
            )
        return geometry

    def _first_filters(self, images: NDArray[Any], shape: tuple[int, ...]) -> Floats:
        """Return the first filters, as rows."""
        count, height, width = shape[:3]
        if not isinstance(self.init, str):
            if (given := np.asarray(as_numbers(self.init, "init"), dtype=float)).shape != shape:
                raise DataError(f"init needs the shape {shape}, not {given.shape}.")
            require_finite(given := given.reshape(count, -1), "init")
            filters, usable = _normalised(given)
            if not usable.all():
                raise DataError(f"Filter {np.argmin(usable)} of init is constant, so it has no direction.")
            return filters
        random = np.random.default_rng(seed_of(self.random_state))
        filters = _normalised(random.random(shape).reshape(count, -1))[0]
        drawn = 0
        for _ in range(_DRAWS * count if one_of("init", self.init, ("random", "patches")) == "patches" else 0):
            index, top, left = random.integers(np.subtract(images.shape[:3], (0, height - 1, width - 1)))
            patch, usable = _normalised(
                images[index][top : top + height, left : left + width].astype(float).reshape(1, -1)
            )
            if usable[0] and np.all(filters[:drawn] @ patch[0] < 0.99):
                filters[drawn], drawn = patch[0], drawn + 1
                if drawn == count:
                    break
        return filters

    def _with_passes(
        self,
        geometry: Geometry,
        filters: int,
        images: int,
        recorder: Recorder | None,
        use: Callable[[PatchPasses], Result],
    ) -> Result:
        """Set the passes up on a device, and return what `use` makes of them."""
        precision = one_of("precision", self.precision, ("float32", "float64"))
        batch = min(images, whole_number("batch_size", self.batch_size, at_least=1))
        return run_anywhere(
            self.device,
            precision,
            recorder,
            lambda: use(HostPasses(geometry, filters)),
            lambda queue: use(DevicePasses(queue, geometry, filters, real_type(precision), batch)),
        )
