"""The encoder for a table's columns.

A column x is scaled to u = (x - center) / scale, where a missing value is 0. The features are, in this order:

- for every column, z = u / √(1 + (u/3)²), which no outlier can take past ±3;
- for each flagged column, 1 at a missing value and otherwise 0;
- the periodic embedding of z, as in periodic.py;
- the piecewise-linear encoding of u, as in piecewise_linear.py.

With a gate, each is multiplied by a learned factor. The kernel is cl/encoders/embedding.cl, and the mini-batch engines
have fused copies.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from encogpy.errors import DataError, OptionError
from encogpy.nn.encoders.encoder import Block, Description, Encoded, Encoder, KernelCode, Parameters, described
from encogpy.nn.encoders.export_form import SCALED, ExportForm, FeatureMap
from encogpy.nn.encoders.periodic import MIXES, Periodic
from encogpy.nn.encoders.piecewise_linear import PiecewiseLinear
from encogpy.support.arrays import Flags, Floats, Integers, as_numbers, require_finite
from encogpy.support.attributes import Guarded
from encogpy.support.checks import real_number, whole_number
from encogpy.support.faults import Unreadable
from encogpy.support.subclasses import require_preset

_CLIP = 3.0
# Scaled values are cut off here, so that their squares fit in float32.
_FARTHEST = 1e9
# Keeps a divisor from 0, and moves a scaled value by at most its square root.
_LEAST_SQUARE = 1e-30
_MOST_BINS = 1024
_MOST_FREQUENCIES = 256
# From so many rows on, it pays to pass over the zeros of sparse columns.
_MANY_ROWS = 8
# Quantiles are taken from at most this many rows.
_SAMPLE_ROWS = 100_000
_GATE_RATE = 6.0


@dataclass(frozen=True, eq=False)
class EmbeddingParts:
    """What is fixed in an embedding. `sparse` marks the columns that are mostly 0, which a kernel may skip."""

    centers: Floats
    scales: Floats
    sparse: Flags
    flagged: Integers
    periodic: Periodic
    piecewise: PiecewiseLinear
    has_gate: bool

    @cached_property
    def sources(self) -> Integers:
        """The column that each feature comes from."""
        all_columns = np.arange(len(self.centers))
        return np.concatenate([all_columns, self.flagged, self.periodic.columns.repeat(MIXES), self.piecewise.columns])

    @property
    def periodic_features(self) -> slice:
        """Where the periodic embedding lies among the features."""
        first = len(self.centers) + len(self.flagged)
        return slice(first, first + self.periodic.width)

    @property
    def piecewise_features(self) -> slice:
        """Where the piecewise-linear encoding lies among the features."""
        return slice(self.periodic_features.stop, len(self.sources))

    @property
    def gate_count(self) -> int:
        """How many factors the gate has."""
        return len(self.sources) * self.has_gate

    def scale(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """The rows' u and z, and their flags of missing values."""
        flags = _flag_missing(x[:, self.flagged])
        if len(x) < _MANY_ROWS or self.sparse.mean() < 0.5:
            u = _fill_and_limit((x - self.centers) / self.scales)
            return u, _clip_smoothly(u), flags
        # Most values lie at their centers, where u and z are 0.
        places = np.flatnonzero(x != self.centers)
        columns = places % x.shape[1]
        others = _fill_and_limit((x.take(places) - self.centers[columns]) / self.scales[columns])
        u, z = np.zeros((2, *x.shape))
        u.put(places, others)
        z.put(places, _clip_smoothly(others))
        return u, z, flags

    def factors_and_offsets(self, parameters: Parameters) -> tuple[Floats, Floats]:
        """The gate, and the bins' gains and means, as a factor and then an offset for each feature."""
        factors = parameters["gate"].copy() if self.has_gate else np.ones(len(self.sources))
        offsets = np.zeros(len(factors))
        factors[self.piecewise_features] *= self.piecewise.gains
        offsets[self.piecewise_features] = -factors[self.piecewise_features] * self.piecewise.means
        return factors, offsets

    @np.errstate(over="ignore")
    def feature_constants(self) -> Floats:
        """For each feature its column's center and 1 / scale, and then a bin's low edge, 1 / width, gain and mean."""
        table = np.zeros((len(self.sources), 6))
        bins = self.piecewise
        table[:, 0], table[:, 1] = self.centers[self.sources], 1 / self.scales[self.sources]
        table[self.piecewise_features, 2:] = np.transpose(
            [bins.lows, 1 / (bins.highs - bins.lows), bins.gains, bins.means]
        )
        return table


class Embedding(Encoder, Guarded):
    """An encoder that makes a table's columns easy to learn from.

    Each column is scaled by its median and interquartile range, and clipped smoothly at ±3. Columns of zeros and ones
    are not scaled. NaN is a missing value: it becomes the median, with a flag if `x` has any in that column. A column
    with more than two values also gets a piecewise-linear encoding and a periodic embedding. After Gorishniy, Rubachev
    and Babenko (2022), and Holzmüller, Grinsztajn and Steinwart (2024).

    Parameters
    ----------
    x : array_like
        The rows that the network will train on, as rows by columns.
    ramps : int
        The most bins in a column's piecewise-linear encoding, for sharp detail. They lie between its quantiles.
    waves : int
        The learned cosines in a column's periodic embedding, which are mixed into three features.
    gate : bool
        Whether each feature has a learned factor.
    frequency : float
        The standard deviation that the cosines' frequencies start with.

    Raises
    ------
    DataError
        If `x` is empty, or holds an infinity.
    OptionError
        If a setting is out of range.

    Examples
    --------
    >>> Embedding([[1.0, 0], [2.0, 1], [4.0, 0]], ramps=8, waves=4).width
    7
    """

    kind = "embedding"
    takes_missing_values = True

    def __init__(
        self, x: ArrayLike, ramps: int = 48, waves: int = 16, gate: bool = True, *, frequency: float = 1.0
    ) -> None:
        values = as_numbers(x, "x")
        values = values.reshape(-1, 1) if values.ndim == 1 else values
        if values.ndim != 2 or not values.size:
            raise DataError(f"An embedding needs x as rows by columns, not of shape {values.shape}.")
        require_finite(values, "x", allow_gaps=True)
        if gate not in (False, True):
            raise OptionError(f"gate must be True or False, not {gate!r}.")
        bins = whole_number("ramps", ramps, at_least=0, at_most=_MOST_BINS)
        frequencies = whole_number("waves", waves, at_least=0, at_most=_MOST_FREQUENCIES)
        self._parts = _fit_parts(values, bins, frequencies, has_gate=bool(gate))
        self._frequency = real_number("frequency", frequency, at_least=0)

    @classmethod
    def for_table(
        cls,
        x: Floats,
        *,
        ramps: int,
        waves: int,
        indicators: Flags | None = None,
        targets: Floats | None = None,
        monotonic: ArrayLike | None = None,
    ) -> Self:
        """Return an embedding with a gate, for rows of which more is known than their values.

        Parameters
        ----------
        x : ndarray
            Rows by columns, with no infinity.
        ramps, waves : int
            As for `Embedding`.
        indicators : array of bool, optional
            The columns that stand for labels, and are left as they are. By default, those of zeros and ones alone.
        targets : ndarray, optional
            Rows by targets. A column gets narrow bins where they jump along it.
        monotonic : array_like, optional
            For each column, a number other than 0 if a network is to be monotonic in it. It then has no cosines.
        """
        parts = _fit_parts(x, ramps, waves, has_gate=True, indicators=indicators, targets=targets)
        if monotonic is not None:
            columns = parts.periodic.columns
            parts = replace(parts, periodic=Periodic(columns[np.take(monotonic, columns) == 0], waves))
        return cls._from_parts(parts)

    @classmethod
    def _from_parts(cls, parts: EmbeddingParts, frequency: float = 1.0) -> Self:
        embedding = cls.__new__(cls)
        embedding._parts, embedding._frequency = parts, frequency
        return embedding

    def with_frequency(self, frequency: float) -> Self:
        """Return an equal embedding, whose new networks draw their frequencies with this standard deviation."""
        return self._from_parts(self._parts, real_number("frequency", frequency, at_least=0))

    @property
    def parts(self) -> EmbeddingParts:
        """Its fixed tables, and where each part lies among the features."""
        return self._parts

    @property
    def inputs(self) -> int:
        """How many columns it reads."""
        return len(self._parts.centers)

    @property
    def width(self) -> int:
        """How many features the first layer reads."""
        return len(self._parts.sources)

    @property
    def blocks(self) -> tuple[Block, ...]:
        """The gate, and then the frequencies, the phases and the mixes."""
        return Block("gate", (self._parts.gate_count,), _GATE_RATE), *self._parts.periodic.blocks

    def draw(self, parameters: Parameters, random: np.random.Generator) -> None:
        """Open the gate, and draw the cosines."""
        parameters["gate"][:] = 1
        self._parts.periodic.draw(parameters, self._frequency, random)

    def encode(self, x: Floats, parameters: Parameters) -> Encoded:
        """Take rows by inputs forward. The derivative by a missing value is that at the median."""
        parts = self._parts
        u, z, flags = parts.scale(x)
        periodic, piecewise = parts.periodic.encode(z, parameters), parts.piecewise.encode(u)
        ungated = np.hstack([z, flags, periodic.features, piecewise.features])
        gate = parameters["gate"] if parts.has_gate else np.ones(self.width)

        def by_parameters(by_features: Floats) -> Parameters:
            by_gate = {"gate": np.einsum("ij,ij->j", by_features, ungated)} if parts.has_gate else {}
            mixed = parts.periodic_features
            return {**by_gate, **periodic.by_parameters(by_features[:, mixed] * gate[mixed])}

        def by_inputs(by_features: Floats) -> Floats:
            by_ungated = by_features * gate
            by_z = by_ungated[:, : self.inputs] + periodic.by_inputs(by_ungated[:, parts.periodic_features])
            by_u = by_z * slope_of_clip(u) + piecewise.by_inputs(by_ungated[:, parts.piecewise_features])
            by_x: Floats = by_u / parts.scales
            return by_x

        return Encoded(ungated * gate, by_parameters, by_inputs)

    def kernel_code(self) -> KernelCode:
        """Return the tables that cl/encoders/embedding.cl describes."""
        parts, periodic, mixed = self._parts, self._parts.periodic, self._parts.periodic_features
        cosines = len(periodic.columns) * periodic.frequencies
        periodic_place = np.full(self.inputs, -1)
        periodic_place[periodic.columns] = np.arange(len(periodic.columns))
        first_bins = mixed.stop + np.searchsorted(parts.piecewise.columns, np.arange(self.inputs + 1))
        header = [mixed.start, mixed.stop, periodic.frequencies, cosines, parts.gate_count]
        return KernelCode(
            "encoders/embedding.cl",
            constants=parts.feature_constants(),
            indices=np.concatenate([header, parts.sources, periodic_place, first_bins]),
            gradient_tasks=parts.gate_count + cosines,
            operations=40 * self.width + 200 * cosines,
        )

    def export_form(self, parameters: Parameters) -> ExportForm:
        """Return the formulas of `encode`, with the gate and the bins' gains and means as factors and offsets."""
        parts = self._parts
        columns = np.arange(self.inputs)
        maps = [
            FeatureMap("filled", SCALED, columns, _fill_and_limit, is_feature=False),
            FeatureMap("clipped", "filled", columns, _clip_smoothly),
            FeatureMap("flags", SCALED, parts.flagged, _flag_missing),
            parts.periodic.feature_map("clipped", parameters),
            parts.piecewise.feature_map("filled"),
        ]
        return ExportForm(parts.centers, parts.scales, maps, *parts.factors_and_offsets(parameters))

    def directions(self, inputs: Integers) -> tuple[Integers, Mapping[str, Integers]]:
        """A monotonic column's value and bins rise with it, as long as their gates stay positive."""
        parts = self._parts
        if inputs[parts.periodic.columns].any():
            raise OptionError("A network cannot be monotonic in a column that has a periodic embedding.")
        features = inputs[parts.sources]
        features[self.inputs : parts.periodic_features.stop] = 0  # A missing value is neither more nor less.
        return features, {"gate": np.abs(features)[: parts.gate_count]}

    def require_suitable(self, inputs: int) -> None:
        """Also refuse a subclass that changes the formulas, since the kernels would not follow."""
        require_preset(self, "embedding", "Compute features of your own beforehand, as columns of x.")
        super().require_suitable(inputs)

    def describe(self) -> Description:
        """Return its tables, by the names that docs/file-format.md gives them."""
        parts, bins = self._parts, self._parts.piecewise
        return {
            "centers": parts.centers,
            "scales": parts.scales,
            "sparse": parts.sparse,
            "flagged": parts.flagged,
            "waved": parts.periodic.columns,
            "ramp_columns": bins.columns,
            "ramp_lows": bins.lows,
            "ramp_highs": bins.highs,
            "ramp_means": bins.means,
            "waves": parts.periodic.frequencies,
            "has_gate": int(parts.has_gate),
        }

    @classmethod
    def from_description(cls, description: Description, inputs: int) -> Self:
        """Undo `describe`, and check every index."""
        centers, scales = (described(description, name, float, (inputs,)) for name in ("centers", "scales"))
        sparse = described(description, "sparse", int, (inputs,)) > 0
        lists = [described(description, name, int, (None,)) for name in ("flagged", "waved", "ramp_columns")]
        flagged, periodic, binned = lists
        lows, highs, means = (
            described(description, name, float, binned.shape) for name in ("ramp_lows", "ramp_highs", "ramp_means")
        )
        frequencies, has_gate = (int(described(description, name, int, ())) for name in ("waves", "has_gate"))
        is_sound = (
            all(np.all((columns >= 0) & (columns < inputs)) for columns in lists)
            and all(np.all(np.diff(columns) >= least) for columns, least in zip(lists, (1, 1, 0), strict=True))
            and np.all(scales > 0)
            and np.all(lows < highs)
            and np.all((np.diff(binned) > 0) | (highs[:-1] == lows[1:]))
            and min(1, len(periodic)) <= frequencies <= _MOST_FREQUENCIES
        )
        if not is_sound:
            raise Unreadable("its embedding contradicts itself")
        piecewise = PiecewiseLinear(binned, lows, highs, means)
        return cls._from_parts(
            EmbeddingParts(centers, scales, sparse, flagged, Periodic(periodic, frequencies), piecewise, bool(has_gate))
        )

    def __str__(self) -> str:
        parts = self._parts
        counts = {
            "bins": parts.piecewise.width,
            "cosines": len(parts.periodic.columns) * parts.periodic.frequencies,
            "missing-value flags": len(parts.flagged),
        }
        listed = [f"{count:,} {name}" for name, count in counts.items() if count] + ["a gate"] * parts.has_gate
        return super().__str__() + (f": {', '.join(listed)}" if listed else "")


def _fill_and_limit(scaled: Floats) -> Floats:
    return np.where(np.isnan(scaled), 0, np.clip(scaled, -_FARTHEST, _FARTHEST))


def _clip_smoothly(u: Floats) -> Floats:
    """u / √(1 + (u/3)²), in a form that rounding never makes fall."""
    z: Floats = np.sign(u) * (_CLIP / np.sqrt(_CLIP**2 / (u * u + _LEAST_SQUARE) + 1))
    return z


def slope_of_clip(u: Floats) -> Floats:
    """The derivative of z by u."""
    slope: Floats = (1 + np.square(u / _CLIP)) ** -1.5
    return slope


def _flag_missing(values: Floats) -> Floats:
    return np.where(np.isnan(values), 1.0, 0.0)


def center_and_scale(values: Floats) -> tuple[float, float]:
    """The median, and the interquartile range or, if that is 0, half the range. No value may be missing."""
    least, lower, median, upper, greatest = (2 * np.quantile(values / 2, [0, 0.25, 0.5, 0.75, 1])).tolist()
    return median, 2 * (upper / 2 - lower / 2) or (greatest / 2 - least / 2) or 1.0


@np.errstate(over="ignore")
def _fit_parts(
    x: Floats,
    bins: int,
    frequencies: int,
    *,
    has_gate: bool,
    indicators: Flags | None = None,
    targets: Floats | None = None,
) -> EmbeddingParts:
    """Measure the columns on a sample of the rows."""
    rows: slice | Integers = slice(None)
    if len(x) > _SAMPLE_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(len(x), _SAMPLE_ROWS, replace=False))
    sample, count = np.asarray(x[rows]), x.shape[1]
    sparse = np.asarray(np.isin(sample, (0, 1)).all(axis=0)) if indicators is None else indicators
    centers, scales = np.zeros(count), np.ones(count)
    # The scaled values of the columns that have more than two.
    varied: dict[int, Floats] = {}
    for column in np.flatnonzero(~sparse).tolist():
        values = sample[:, column].astype(np.float64)
        if not len(present := values[~np.isnan(values)]):
            continue
        centers[column], scales[column] = center_and_scale(present)
        u = np.clip((values - centers[column]) / scales[column], -_FARTHEST, _FARTHEST)
        if np.any((u > np.nanmin(u)) & (u < np.nanmax(u))):
            varied[column] = u
    return EmbeddingParts(
        centers,
        scales,
        sparse,
        flagged=np.flatnonzero(np.isnan(sample).any(axis=0)),
        periodic=Periodic(np.array(list(varied) if frequencies else [], np.intp), frequencies),
        piecewise=PiecewiseLinear.fit(varied, bins, None if targets is None else targets[rows]),
        has_gate=has_gate,
    )
