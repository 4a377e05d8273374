"""Rows of inputs and targets."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from encogpy.errors import DataError, RowError
from encogpy.support.arrays import as_numbers, describe_first, require_finite, row_blocks
from encogpy.support.attributes import Guarded
from encogpy.support.frames import as_pandas
from encogpy.support.host import has_peers
from encogpy.support.piecewise import rows_of
from encogpy.support.portable import Portable


class Dataset(Guarded, Portable):
    """Rows of inputs and targets, for a trainer.

    The arrays are checked but not copied. If you refill one between a trainer's calls, it takes the new rows.

    Parameters
    ----------
    x : array_like
        The inputs, as rows by columns. One dimension is one column.
    y : array_like
        The targets, likewise. For a softmax output, a single column of whole numbers holds class indices.
    sample_weight : array_like, optional
        A weight for each row. A row of weight 2 counts as two rows.
    dy_dx : array_like, optional
        The targets' derivatives by the inputs, as rows by outputs by inputs, with NaN where one is unknown. For one
        output, rows by inputs will do. A trainer adds their mean squared error to the loss.
    allow_gaps : bool, default False
        Take NaN for a missing value. In y it adds nothing to the loss. In x it needs a network with an embedding.

    Raises
    ------
    DataError
        If the arrays are empty, differ in their rows, or hold what is no finite number.

    Examples
    --------
    >>> data = eg.Dataset([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    >>> data.take(data.y == 1)
    <Dataset: x (2, 2), y (2,)>
    """

    _x: NDArray[Any]
    _y: NDArray[Any]
    _sample_weight: NDArray[Any] | None
    _dy_dx: NDArray[Any] | None
    _allows_gaps: bool
    _names: tuple[tuple[str, ...], ...]
    _mark: bytes | None
    _exposures: NDArray[Any] | None

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        dy_dx: ArrayLike | None = None,
        allow_gaps: bool = False,
    ) -> None:
        x, y = as_pandas(x), as_pandas(y)
        inputs, targets = _as_rows(x, "x", allow_gaps=allow_gaps), _as_rows(y, "y", allow_gaps=allow_gaps)
        if len(targets) != len(inputs):
            raise DataError(f"x has {len(inputs)} rows but y has {len(targets)}. Each row needs its target.")
        # Past the guard on assignments, which would double the time for a small batch.
        vars(self).update(
            _allows_gaps=bool(allow_gaps),
            _x=inputs.reshape(len(inputs), -1 if len(inputs) else 1) if inputs.ndim == 1 else inputs,
            _y=targets,
            _names=(tuple(map(str, getattr(x, "columns", ()))), tuple(map(str, getattr(y, "columns", ())))),
            _sample_weight=None if sample_weight is None else as_row_weights(sample_weight, len(inputs)),
            _dy_dx=None if dy_dx is None else _as_slopes(dy_dx, inputs, targets),
            _mark=None,
            _exposures=None,
        )

    def __len__(self) -> int:
        return len(self._x)

    def __repr__(self) -> str:
        weighted = "" if self._sample_weight is None else ", weighted"
        slopes = "" if self._dy_dx is None else ", dy_dx"
        return f"<Dataset: x {self._x.shape}, y {self._y.shape}{slopes}{weighted}{', encoded' if self._mark else ''}>"

    def take(self, rows: slice | ArrayLike) -> "Dataset":
        """Choose some of the rows.

        Parameters
        ----------
        rows : slice or array_like
            A slice, indices or a mask.

        Returns
        -------
        Dataset
            Those rows, with their weights. If this data set is encoded for a model, so is that one.

        Raises
        ------
        DataError
            If there is no such row. It is an `IndexError` too.
        """
        chosen: Any = rows
        try:
            weights = None if self._sample_weight is None else self._sample_weight[chosen]
            dy_dx = None if self._dy_dx is None else self._dy_dx[chosen]
            x, y = rows_of(self._x, chosen), rows_of(self._y, chosen)
        except IndexError as error:
            raise RowError(f"These rows cannot be taken from {len(self):,}: {error}.") from None
        taken = Dataset(x, y, sample_weight=weights, dy_dx=dy_dx, allow_gaps=self._allows_gaps)
        taken._names = self._names
        taken._exposures = None if self._exposures is None else self._exposures[chosen]
        return marked(taken, self._mark)

    def _advice_on(self, name: str) -> str:
        return "Make a new Dataset(x, y, sample_weight=...), or refill an array in place, as in data.x[:] = rows."

    @property
    def x(self) -> NDArray[Any]:
        """The inputs, as rows by columns."""
        return self._x

    @property
    def y(self) -> NDArray[Any]:
        """The targets, in the shape that they were given in."""
        return self._y

    @property
    def sample_weight(self) -> NDArray[Any] | None:
        """The weight of each row, if there are any."""
        return self._sample_weight

    @property
    def dy_dx(self) -> NDArray[Any] | None:
        """The targets' derivatives, as rows by outputs by inputs, if there are any."""
        return self._dy_dx

    @property
    def column_names(self) -> tuple[tuple[str, ...], ...]:
        """The names of the columns of x, and those of y. Each is empty unless that came as a DataFrame."""
        return self._names

    @property
    def allows_gaps(self) -> bool:
        """Whether x and y may hold NaN for a missing value."""
        return self._allows_gaps


def unchecked_dataset(
    x: NDArray[Any],
    y: NDArray[Any],
    sample_weight: NDArray[Any] | None,
    *,
    allows_gaps: bool,
    names: tuple[tuple[str, ...], ...],
    mark: bytes | None,
    dy_dx: NDArray[Any] | None = None,
) -> Dataset:
    """Put a data set together from what another held, without reading its rows."""
    data = Dataset.__new__(Dataset)
    data._x, data._y, data._sample_weight, data._dy_dx = x, y, sample_weight, dy_dx
    data._allows_gaps, data._names, data._exposures = allows_gaps, names, None
    return marked(data, mark)


def require_valid_values(data: Dataset) -> None:
    """Check the arrays again, after an edit."""
    require_finite(data.x, "x", allow_gaps=data.allows_gaps)
    require_finite(data.y, "y", allow_gaps=data.allows_gaps)
    if data.sample_weight is not None:
        as_row_weights(data.sample_weight, len(data))
    if data.dy_dx is not None:
        _as_slopes(data.dy_dx, data.x, data.y)


def lacks_targets(data: Dataset) -> bool:
    """Whether any target is missing."""
    blocks = row_blocks(0, len(data.y), data.y[:1].size)
    return data.allows_gaps and any(np.isnan(data.y[rows]).any() for rows in blocks)


def mark_of(data: Dataset) -> bytes | None:
    """The digest of the encoding that made these numbers, if one did."""
    return data._mark


def marked(data: Dataset, mark: bytes | None) -> Dataset:
    """The same data set, from now on known as the work of the encoding with this digest."""
    data._mark = mark
    return data


def with_exposures(data: Dataset, exposures: NDArray[Any] | None) -> Dataset:
    """The same data set, which from now on knows what its targets were divided by, and its weights multiplied."""
    data._exposures = exposures
    return data


def stored_exposures(data: Dataset) -> NDArray[Any] | None:
    """What `with_exposures` was given. Files and pickles do not keep it."""
    return getattr(data, "_exposures", None)


def _as_rows(values: ArrayLike, name: str, *, allow_gaps: bool) -> NDArray[Any]:
    array = as_numbers(values, name)
    if array.ndim not in (1, 2):
        raise DataError(
            f"{name} must be rows by columns, but its shape is {array.shape}. Flatten each example into one row."
        )
    if array.size == 0 and (len(array) or not has_peers()):
        raise DataError(f"{name} has no {'columns' if len(array) else 'rows'}: its shape is {array.shape}.")
    require_finite(array, name, allow_gaps=allow_gaps)
    return array


def _as_slopes(values: ArrayLike, x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    """Axes of length 1 may be left out."""
    slopes, shape = as_numbers(values, "dy_dx"), (len(x), math.prod(y.shape[1:]), math.prod(x.shape[1:]))
    if slopes.shape[:1] != shape[:1] or [n for n in slopes.shape[1:] if n != 1] != [n for n in shape[1:] if n != 1]:
        raise DataError(f"dy_dx must be rows by outputs by inputs, which is {shape}, not {slopes.shape}.")
    require_finite(
        slopes.reshape(len(x), shape[1] * shape[2]), "dy_dx", "Write NaN for one that is unknown", allow_gaps=True
    )
    return slopes.reshape(shape)


def as_row_weights(values: ArrayLike, rows: int) -> NDArray[Any]:
    """A user's `sample_weight` as a vector, once it is known to suit this many rows."""
    weights = as_numbers(values, "sample_weight")
    if weights.shape not in ((rows,), (rows, 1)):
        raise DataError(f"sample_weight needs one number for each of {rows} rows, not shape {weights.shape}.")
    weights = weights.reshape(rows)
    require_finite(weights, "sample_weight")
    if weights.min(initial=0) < 0:
        raise DataError(f"sample_weight has {describe_first(weights, weights < 0)}. It must not be negative.")
    if not (np.any(weights) or has_peers()):
        raise DataError("Every sample_weight is zero, which leaves no rows to learn from.")
    return weights
