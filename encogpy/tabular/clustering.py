"""k-means on a table, whose columns are read and encoded as `fit` does it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.cluster import KMeans
from encogpy.errors import DataError
from encogpy.support.arrays import Integers
from encogpy.tables.encoding import Encoding, row_weights
from encogpy.tables.fitting import Roles, fit_encoding
from encogpy.tables.table import Table
from encogpy.tabular.roles import given_kinds, with_dates_as_numbers


@dataclass(frozen=True)
class Clusters:
    """Clusters are numbered by size, the largest first. `centres` are named columns in the table's own units."""

    labels: Integers
    sizes: Integers
    centres: list[tuple[str, NDArray[Any]]]


class EncodedTable:
    """A table whose rows are points: numbers are centred, and each category is a column of 0 or 1.

    Parameters
    ----------
    table
        The rows.
    ignore, categorical, numeric, weight
        The names that the options of these keywords have.
    scale
        Whether numbers are divided by their deviations.

    Raises
    ------
    DataError
        If no column is of use, or no row has a weight.
    """

    def __init__(
        self,
        table: Table,
        ignore: Sequence[str],
        categorical: Sequence[str],
        numeric: Sequence[str],
        weight: str | None,
        scale: bool,
    ) -> None:
        self._weights = weights = row_weights(table, table.find(weight)) if weight else None
        if weights is not None and not weights.any():
            raise DataError(f"Every row of {table.source} has the weight 0.")
        given = given_kinds(table, ignore, categorical, numeric, weight, [])
        table = with_dates_as_numbers(table, given)
        training = None if weights is None else weights > 0
        fitted = fit_encoding(table, Roles(given=given), training=training, weights=weights)
        fitted.require_an_input()
        self.decisions = fitted.inputs
        self._encoding = fitted.encoding if scale else _without_scales(fitted.encoding)
        self._x = replace(fitted, encoding=self._encoding).encode(np.float64)

    def cluster(self, model: KMeans) -> Clusters:
        """Fit the model to the rows, and describe its clusters in the table's terms."""
        model.fit(self._x, sample_weight=self._weights)
        sizes = np.bincount(model.labels_, minlength=model.n_clusters)
        order = np.argsort(-sizes, kind="stable")
        centres = [
            (column.name, column.decode(model.cluster_centers_[order, place]))
            for column, place in zip(self._encoding.input_columns, self._encoding.input_places, strict=True)
        ]
        return Clusters(np.argsort(order)[model.labels_], sizes[order], centres)


def _without_scales(encoding: Encoding) -> Encoding:
    """The same encoding, whose numbers are centred and keep their units."""
    unscaled = {column.name: replace(column, scale=1.0) for column in encoding.numeric_columns}
    return replace(encoding, all_columns=tuple(unscaled.get(column.name, column) for column in encoding.all_columns))
