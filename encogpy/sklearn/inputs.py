"""The forms that X and y take in scikit-learn: arrays, sparse matrices and DataFrames."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from encogpy.support.arrays import Floats
from encogpy.tables.in_memory import has_names
from encogpy.tables.table import Table

# What scikit-learn's validation is to let through.
ACCEPTED = {
    "accept_sparse": ["csr", "csc", "coo"],
    "dtype": [np.float64, np.float32],
    "ensure_all_finite": "allow-nan",
}


class Rows(NamedTuple):
    """Checked rows to train on. y is rows by targets."""

    inputs: Table
    y: NDArray[Any]
    weights: Floats | None


def dense(matrix: Any) -> NDArray[Any]:
    """The matrix as an array, even if it is sparse."""
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)


def are_durations(values: Any) -> bool:
    """Whether it is an array of timedeltas."""
    return isinstance(values, np.ndarray) and values.dtype.kind == "m"


def has_labels(X: Any) -> bool:
    """Whether it is a DataFrame with more than numbers."""
    return has_names(X) and any(getattr(dtype, "kind", "f") not in "biuf" for dtype in getattr(X, "dtypes", ()))
