"""`KMeans`: its options, its input and its restarts."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from encogpy.cluster.accuracy import Outcome
from encogpy.cluster.estimator import Estimator, seed_of
from encogpy.cluster.host_lloyd import HostLloyd, squared_distances
from encogpy.cluster.lloyd import Lloyd, converge, labelled, random_start, spread_start
from encogpy.cluster.points import FLOAT32_REACH, FLOAT64_REACH, HALF_REACH, Points
from encogpy.cluster.schedules import KERNELS, lloyd_on
from encogpy.errors import DataError, OptionError, warn
from encogpy.methods.options import PRECISIONS
from encogpy.nn.dataset import as_row_weights
from encogpy.runtime.devices import Device
from encogpy.runtime.placing import run_anywhere
from encogpy.runtime.profile import Profile, Recorder
from encogpy.support.arrays import MAX_ROWS, Floats, Integers, as_numbers, require_finite, row_blocks
from encogpy.support.checks import one_of, real_number, whole_number
from encogpy.support.frames import as_pandas
from encogpy.tables.table import listed

Result = TypeVar("Result")

MAX_CLUSTERS = 1 << 20
MAX_CENTRE_VALUES = 1 << 26
_STARTS = {"k-means++": spread_start, "random": random_start}
# Up to this many multiplications, NumPy has labelled the points before a device is set up.
_HOST_WORK = 10**8


def _as_points(values: ArrayLike, name: str, dimensions: int | None = None) -> NDArray[Any]:
    """Check a table of points. The messages have the words that scikit-learn looks for."""
    x = as_numbers(values, name)
    needs = f"{name} needs the shape (1 to {MAX_ROWS:,} rows, {dimensions or 'columns'}), not {x.shape}."
    if x.ndim != 2 or not 0 < len(x) <= MAX_ROWS:
        raise DataError(needs if x.ndim == 2 else f"{needs} Reshape your data.")
    if not x.shape[1]:
        raise DataError(f"{needs} It has 0 feature(s) (shape={x.shape}) while a minimum of 1 is required.")
    if dimensions not in (None, x.shape[1]):
        raise DataError(f"{needs} X has {x.shape[1]} features, but KMeans is expecting {dimensions} features as input.")
    require_finite(x, name, "Fill in or drop what is NaN or inf")
    return x


def _names_of(x: object) -> list[str]:
    """A DataFrame's column names, if all are strings."""
    names = list(getattr(as_pandas(x), "columns", ()))
    return names if all(isinstance(name, str) for name in names) else []


def _scaled_weights(sample_weight: ArrayLike | None, rows: int) -> tuple[Floats | None, float]:
    """Return the weights over the largest of them, and that largest."""
    if sample_weight is None:
        return None, 1.0
    weights = np.asarray(as_row_weights(sample_weight, rows), dtype=float)
    largest = float(weights.max()) or 1.0
    return weights / largest, largest


class KMeans(Estimator):
    """Lloyd's k-means, with scikit-learn's conventions.

    If the clusters turn out too tight for the arithmetic, `fit` starts again with a finer one.

    Parameters
    ----------
    n_clusters : int
        The number of clusters.
    init : {"k-means++", "random"} or array_like
        How a run starts: greedy k-means++, random points, or these centres.
    n_init : int or "auto"
        The runs from new starts, of which the lowest inertia is kept. "auto" is 10 for random starts, and else 1.
    max_iter : int
        The most iterations of a run.
    tol : float
        A run stops when no label changes, or when the centres' squared shifts sum to this times the columns' mean
        variance.
    random_state : int, Generator or RandomState, optional
        The seed of the starts.
    device : str or Device
        "auto", "gpu", "cpu", "numpy", or one of `encogpy.devices()`.
    precision : {"float32", "float64", "half"}
        Half needs NVIDIA's tensor cores. Elsewhere it runs in float32, with a warning.
    kernel : {"auto", "direct", "product", "tensor"}
        How distances are found: from differences, by a matrix product, or by that product on tensor cores.
    profile : bool
        Whether to record the kernels' times.

    Attributes
    ----------
    cluster_centers_ : ndarray
        Clusters by columns.
    labels_ : ndarray of int
        Each training row's cluster.
    inertia_ : float
        The weighted sum of the rows' squared distances from their centres.
    n_iter_ : int
        The iterations of the run that was kept.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of str
        The columns' names, if `fit` was given a DataFrame.
    device_, kernel_, precision_
        What gave the result.
    profile_ : Profile or None
        The times, with `profile=True`.

    Examples
    --------
    >>> model = KMeans(2, init=[[0], [9]], device="numpy").fit([[0], [2], [10], [12]])
    >>> model.cluster_centers_.ravel().tolist(), model.predict([[3], [8]]).tolist()
    ([1.0, 11.0], [0, 1])
    """

    _kind = "clusterer"

    def __init__(
        self,
        n_clusters: int = 8,
        init: str | ArrayLike = "k-means++",
        n_init: int | str = 1,
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: int | np.random.Generator | np.random.RandomState | None = None,
        *,
        device: str | Device = "auto",
        precision: str = "float32",
        kernel: str = "auto",
        profile: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.device = device
        self.precision = precision
        self.kernel = kernel
        self.profile = profile

    def fit(self, x: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        x : array_like or DataFrame
            Rows by columns, all finite.
        y : ignored
            There for scikit-learn's pipelines.
        sample_weight : array_like, optional
            A weight of 0 or more for each row.

        Returns
        -------
        KMeans
            This model.

        Raises
        ------
        DataError
            If x is not a table of finite numbers, has fewer rows than clusters, or does not match `init`.
        OptionError
            If a parameter is not valid, or does not suit the named device.
        OpenCLError
            If a named device is missing or fails.
        """
        names, x = _names_of(x), _as_points(x, "x")
        weights, weight_scale = _scaled_weights(sample_weight, len(x))
        # A row of weight 0 is absent until the end, whatever it holds.
        present = None if weights is None or weights.all() else np.flatnonzero(weights)
        fitted, weights = (x, weights) if present is None or weights is None else (x[present], weights[present])
        clusters = self._checked_clusters(*fitted.shape)
        points, mean = Points.framed(fitted, weights)
        recorder = Recorder() if self.profile else None
        plan = one_of("kernel", self.kernel, KERNELS), one_of("precision", self.precision, PRECISIONS)
        given = None if isinstance(self.init, str) else _as_points(self.init, "init", x.shape[1])
        if given is not None and len(given) != clusters:
            raise DataError(f"init has {len(given):,} centres, and n_clusters is {clusters:,}.")
        if given is not None and points.frame.reach_of(given, "init", FLOAT32_REACH) > HALF_REACH:
            plan = "direct", self.precision
        search = self._plan_search(None if given is None else points.frame.into(given), mean)

        outcome = _with_lloyd(points, clusters, self.device, *plan, recorder, search)
        while finer := outcome.finer():
            if finer[1] == "float64" and not outcome.device.has_float64:
                if outcome.best.inertia:
                    warn("These clusters are too tight for float32, and the device has no more. Use device='numpy'.")
                break
            outcome = _with_lloyd(points, clusters, outcome.device, *finer, recorder, search)
        if self.precision == "half" and outcome.precision != "half":
            warn(f"Running in {outcome.precision}: half needs NVIDIA's tensor cores, and clusters that are not tight.")

        best, self._frame = outcome.best, points.frame
        if (found := np.count_nonzero(np.bincount(best.labels, weights))) < clusters:
            warn(f"Only {found:,} of the {clusters:,} clusters have points. x may have no more distinct ones.")
        self.cluster_centers_, self.labels_ = points.frame.out_of(best.centres), best.labels
        self.inertia_ = best.inertia * weight_scale / points.frame.scale**2
        self.n_iter_, self.n_features_in_ = best.iterations, x.shape[1]
        self.device_, self.kernel_, self.precision_ = outcome.device, outcome.kernel, outcome.precision
        self.profile_ = Profile(recorder) if recorder else None
        vars(self).pop("feature_names_in_", None)
        if names:
            self.feature_names_in_ = np.array(names, dtype=object)
        if present is not None:
            self.labels_ = self.predict(x)
            self.labels_[present] = best.labels
        return self

    def _checked_clusters(self, rows: int, dimensions: int) -> int:
        clusters = whole_number("n_clusters", self.n_clusters, at_least=1, at_most=MAX_CLUSTERS)
        if clusters > rows:
            raise DataError(f"{clusters:,} clusters need as many points, and there are {rows:,}. Ask for fewer.")
        if clusters * dimensions > MAX_CENTRE_VALUES:
            raise OptionError(f"The centres may have {MAX_CENTRE_VALUES:,} values, not {clusters * dimensions:,}.")
        return clusters

    def _plan_search(self, given: Floats | None, mean: Floats) -> Callable[[Lloyd], Outcome]:
        """Check the options, and return the function that runs all restarts and keeps the best."""
        asked = (10 if given is None and self.init == "random" else 1) if self.n_init == "auto" else self.n_init
        restarts = whole_number("n_init", asked, at_least=1)
        seed = seed_of(self.random_state)
        iterations = whole_number("max_iter", self.max_iter, at_least=1, at_most=2**31 - 1)
        tol = real_number("tol", self.tol, at_least=0)
        start = _STARTS[one_of("init", self.init if given is None else "random", _STARTS)]

        def search(lloyd: Lloyd) -> Outcome:
            points = lloyd.points
            random = np.random.default_rng(seed)
            scatter, variation = lloyd.try_out(np.array([0 * mean, mean]), None).sum(axis=0).tolist()
            tolerance = tol * variation / points.dimensions / float(points.weights_of(slice(None)).sum())
            starts = (start(lloyd, random) for _ in range(restarts)) if given is None else [given]
            runs = (converge(lloyd, centres, iterations, tolerance) for centres in starts)
            best = min(runs, key=lambda run: run.inertia)
            return Outcome(best, lloyd.device, lloyd.kernel, lloyd.precision, scatter)

        return search

    def _new_points(self, x: Any) -> NDArray[Any]:
        """Check rows against those of `fit`. Named columns are matched by name."""
        self._require_fitted()
        names = _names_of(x)
        wanted = list(getattr(self, "feature_names_in_", ()))
        if names and wanted and names != wanted:
            if missing := [name for name in wanted if name not in names]:
                raise DataError(f"x lacks the columns {listed(missing)}, which fit was given.")
            x = x[wanted]
        return _as_points(x, "x", self.n_features_in_)

    def _label_rows(self, x: ArrayLike, sample_weight: ArrayLike | None = None) -> tuple[Integers, float]:
        """Return the rows' labels and their inertia."""
        x, frame = self._new_points(x), self._frame
        weights, weight_scale = _scaled_weights(sample_weight, len(x))
        centres = frame.into(self.cluster_centers_)
        reach = max(frame.reach_of(x, "x", FLOAT64_REACH), float(np.abs(centres).max()))
        device = "numpy" if self.device == "auto" and len(x) * centres.size <= _HOST_WORK else self.device
        kernel = "direct" if reach > HALF_REACH or self.kernel_ == "direct" else self.kernel
        plan = kernel, "float64" if reach > FLOAT32_REACH else self.precision_
        found = _with_lloyd(
            Points(x, frame, weights), len(centres), device, *plan, None, lambda lloyd: labelled(lloyd, centres)
        )
        return found.labels, found.inertia * weight_scale / frame.scale**2

    def predict(self, x: ArrayLike) -> Integers:
        """Give each row its nearest centre.

        Parameters
        ----------
        x : array_like or DataFrame
            Rows with the columns that `fit` had. A DataFrame's are matched by name.

        Returns
        -------
        ndarray of int
            Indices into `cluster_centers_`.

        Raises
        ------
        DataError
            If x has other columns than `fit` had, or a value that is not finite.
        OptionError
            If the model is not fitted.
        """
        return self._label_rows(x)[0]

    def score(self, x: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Measure how near these rows lie to the centres.

        Parameters
        ----------
        x : array_like or DataFrame
            Rows with the columns that `fit` had. A DataFrame's are matched by name.
        y : ignored
            There for scikit-learn's pipelines.
        sample_weight : array_like, optional
            A weight of 0 or more for each row.

        Returns
        -------
        float
            Minus their inertia, so that higher is better.

        Raises
        ------
        DataError
            If x has other columns than `fit` had, or a value that is not finite.
        OptionError
            If the model is not fitted.
        """
        return -self._label_rows(x, sample_weight)[1]

    def transform(self, x: ArrayLike) -> Floats:
        """Compute each row's distance to each centre, on the host.

        Parameters
        ----------
        x : array_like or DataFrame
            Rows with the columns that `fit` had. A DataFrame's are matched by name.

        Returns
        -------
        ndarray
            Rows by clusters.

        Raises
        ------
        DataError
            If x has other columns than `fit` had, or a value that is not finite.
        OptionError
            If the model is not fitted.
        """
        x = self._new_points(x)
        centres = self.cluster_centers_
        blocks = (squared_distances(x[rows], centres) for rows in row_blocks(0, len(x), x.shape[1]))
        return np.concatenate([np.sqrt(block) for block in blocks])

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Name the columns that `transform` returns.

        Parameters
        ----------
        input_features : ignored
            There for scikit-learn's pipelines.

        Returns
        -------
        ndarray of str
            "kmeans0", "kmeans1" and so on.

        Raises
        ------
        OptionError
            If the model is not fitted.
        """
        self._require_fitted()
        return np.array([f"kmeans{index}" for index in range(len(self.cluster_centers_))], dtype=object)

    def fit_predict(self, x: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Integers:
        """Find the clusters, and return the rows' labels.

        Parameters
        ----------
        x, y, sample_weight
            As for `fit`, whose errors it raises.

        Returns
        -------
        ndarray of int
            `labels_`.
        """
        return self.fit(x, sample_weight=sample_weight).labels_

    def fit_transform(self, x: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Floats:
        """Find the clusters, and return the rows' distances to them.

        Parameters
        ----------
        x, y, sample_weight
            As for `fit`, whose errors it raises.

        Returns
        -------
        ndarray
            Rows by clusters.
        """
        return self.fit(x, sample_weight=sample_weight).transform(x)


def _with_lloyd(
    points: Points,
    clusters: int,
    device: str | Device,
    kernel: str,
    precision: str,
    recorder: Recorder | None,
    use: Callable[[Lloyd], Result],
) -> Result:
    """Put the points on a device, and return what `use` makes of them there."""
    return run_anywhere(
        device,
        precision,
        recorder,
        lambda: use(HostLloyd(points, clusters, kernel)),
        lambda queue: use(lloyd_on(queue, points, clusters, kernel, precision)),
    )
