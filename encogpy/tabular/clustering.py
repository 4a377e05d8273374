"""k-means on a table, whose columns are read and encoded as `fit` does it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.cluster import KMeans
from encogpy.errors import DataError
from encogpy.support.arrays import Integers
from encogpy.tables.columns.column import NUMBER
from encogpy.tables.encoding import Encoding, row_weights
from encogpy.tables.table import Table
from encogpy.tabular.columns import Decision, decide_inputs
from encogpy.tabular.problem import require_encodable
from encogpy.tabular.roles import given_kinds, with_dates_as_numbers


@dataclass(frozen=True)
class Clusters:
    """Clusters are numbered by size, the largest first. `centres` are named columns in the table's own units."""

    labels: Integers
    sizes: Integers
    centres: list[tuple[str, NDArray[Any]]]


class EncodedTable:
    """Numbers are standardised if `scale`, and each category is a column of 0 or 1."""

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
        present = slice(None) if weights is None else weights > 0
        shares = None if weights is None else weights[present] / weights.max()
        self.decisions: list[Decision] = decide_inputs(table, given, [], present, shares)
        columns = tuple(own.column if scale else replace(own.column, scale=1.0) for own in self.decisions)
        self._encoding = Encoding(columns, ())
        require_encodable(table, self._encoding)
        self._x = self._encoding.encode_table(table, np.float64)[0]

    def cluster(self, model: KMeans) -> Clusters:
        model.fit(self._x, sample_weight=self._weights)
        sizes = np.bincount(model.labels_, minlength=model.n_clusters)
        order, centres = np.argsort(-sizes, kind="stable"), list[tuple[str, NDArray[Any]]]()
        for column, place in zip(self._encoding.input_columns, self._encoding.input_places, strict=True):
            values = model.cluster_centers_[order, place]
            if column.kind == NUMBER:
                centres.append((column.name, values[:, 0] * column.scale + column.center))
            else:
                centres.append((column.name, np.array(column.categories, dtype=object)[values.argmax(axis=1)]))
        return Clusters(np.argsort(order)[model.labels_], sizes[order], centres)
