"""An input stage as users make it: from the rows that the network will train on."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from encogpy.errors import DataError, OptionError
from encogpy.nn.encoders.input_stage import FARTHEST, InputStage
from encogpy.nn.encoders.thresholds import threshold_edges
from encogpy.support.arrays import Flags, Floats, as_numbers, require_finite
from encogpy.support.attributes import Guarded
from encogpy.support.checks import real_number, whole_number

MAX_RAMPS, MAX_WAVES = 1024, 256
# Quantiles are taken from at most this many rows.
_SAMPLE_ROWS = 100_000
# A ramp spans this share of its distance from the center at least, or float32 could not climb it.
_LEAST_STEP = 1e-4


class Embedding(Guarded):
    """A network's input stage, which makes a table's columns easy to learn from.

    Each column of `x` is scaled by its median and interquartile range, and clipped smoothly at ±3. NaN is a gap: it
    becomes the median, with a flag if `x` has gaps there. A column with more than two values also gets up to `ramps`
    fixed ramps between its quantiles, for sharp detail, and `waves` learned cosines, mixed into three. Their
    frequencies start with the deviation `frequency`. `gate` is a learned factor on each feature. Columns of zeros and
    ones are not scaled. After Gorishniy, Rubachev and Babenko (2022), and Holzmüller, Grinsztajn and Steinwart (2024).

    >>> Embedding([[1.0, 0], [2.0, 1], [4.0, 0]], ramps=8, waves=4).width
    7
    """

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
        ramps = whole_number("ramps", ramps, at_least=0, at_most=MAX_RAMPS)
        waves = whole_number("waves", waves, at_least=0, at_most=MAX_WAVES)
        self._stage = stage_for(values, ramps, waves, bool(gate))
        self._frequency = real_number("frequency", frequency, at_least=0)

    @classmethod
    def _of(cls, stage: InputStage, frequency: float = 1.0) -> Self:
        embedding = cls.__new__(cls)
        embedding._stage, embedding._frequency = stage, frequency
        return embedding

    def __repr__(self) -> str:
        return f"<Embedding: {self._stage}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Embedding) and self._stage == other._stage

    def __hash__(self) -> int:
        return hash(self._stage)

    @property
    def width(self) -> int:
        """How many features the first layer reads."""
        return self._stage.width


def center_and_scale(values: Floats) -> tuple[float, float]:
    """The median, and the interquartile range or, if that is 0, half the range. There must be no gaps."""
    least, lower, median, upper, greatest = (2 * np.quantile(values / 2, [0, 0.25, 0.5, 0.75, 1])).tolist()
    return median, 2 * (upper / 2 - lower / 2) or (greatest / 2 - least / 2) or 1.0


def _edges(distinct: Floats, counts: Any, ramps: int, thresholds: Floats) -> Floats:
    """Quantiles at which a common value counts for one ramp at most, so that the others get the rest."""
    if len(distinct) > ramps + 1:
        for _ in range(4):
            counts = np.minimum(counts, max(1, counts.sum() / ramps))
        places = np.cumsum(counts) - counts / 2
        chosen = np.interp(np.linspace(places[0], places[-1], ramps + 1), places, np.arange(len(distinct)))
        distinct = np.union1d(distinct[np.rint(chosen).astype(np.intp)], thresholds)
    return distinct.compress(np.append(True, np.diff(distinct) > _LEAST_STEP * np.maximum(np.abs(distinct[1:]), 0.01)))


@np.errstate(over="ignore")
def stage_for(
    x: Floats, ramps: int, waves: int, gate: bool, indicators: Flags | None = None, targets: Floats | None = None
) -> InputStage:
    """`indicators` marks the columns that stand for labels. Without it, they are those of zeros and ones alone.

    With `targets`, a column also gets steep ramps where they jump.
    """
    rows = (
        slice(None) if len(x) <= _SAMPLE_ROWS else np.sort(np.random.default_rng(0).choice(len(x), _SAMPLE_ROWS, False))
    )
    sample, count = np.asarray(x[rows]), x.shape[1]
    sparse = np.asarray(np.isin(sample, (0, 1)).all(axis=0)) if indicators is None else indicators
    centers, scales, waved = np.zeros(count), np.ones(count), []
    tables = [np.empty((4, 0))]
    for column in np.flatnonzero(~sparse).tolist():
        values = sample[:, column].astype(np.float64)
        if not len(present := values[~np.isnan(values)]):
            continue
        centers[column], scales[column] = center_and_scale(present)
        u = np.clip((values - centers[column]) / scales[column], -FARTHEST, FARTHEST)
        distinct, counts = np.unique(u[~np.isnan(u)], return_counts=True)
        if len(distinct) <= 2:
            continue
        waved.append(column)
        thresholds = threshold_edges(u, targets[rows]) if ramps and targets is not None else np.empty(0)
        if ramps and len(edges := _edges(distinct, counts, ramps, thresholds)) > 2:
            # A row's place among the edges is the sum of its ramps.
            places = np.interp(np.nan_to_num(u), edges, np.arange(len(edges)))
            whole = places.astype(np.intp)
            above = len(u) - np.cumsum(np.bincount(whole, minlength=len(edges)))
            means = (above + np.bincount(whole, places - whole, len(edges)))[:-1] / len(u)
            tables.append(np.array([np.full(len(means), column), edges[:-1], edges[1:], means]))
    ramp_columns, *ramp_tables = np.hstack(tables)
    flagged, waved_columns = np.flatnonzero(np.isnan(sample).any(axis=0)), np.array(waved if waves else [], np.intp)
    lows, highs, means = ramp_tables
    return InputStage(
        centers, scales, sparse, flagged, waved_columns, ramp_columns.astype(np.intp), lows, highs, means, waves, gate
    )
