"""Tables and columns of polars and Arrow, turned into those of pandas by the libraries' own calls."""

from typing import Any

import numpy as np

from encogpy.errors import DataError


def as_pandas(values: Any) -> Any:
    """Return a DataFrame or a Series with pandas' own types. What is no table or column comes back as it is."""
    if type(values) is np.ndarray:
        return values
    libraries = {kind.__module__.partition(".")[0] for kind in type(values).__mro__}
    if "polars" in libraries and hasattr(values, "collect"):
        values = values.collect()
    if libraries & {"polars", "pyarrow"} and hasattr(values, "to_pandas"):
        try:
            values = values.to_pandas(date_as_object=False)
        except ImportError as error:
            raise DataError("Reading a table of polars needs pyarrow. Run `pip install pyarrow`.") from error
    elif "pandas" not in libraries:
        return values
    return _without_arrow_types(values)


def _is_arrow(dtype: Any) -> bool:
    return hasattr(dtype, "pyarrow_dtype")


def _unwrap_arrow(column: Any) -> Any:
    """The values of an Arrow-backed column or index, in the type that pandas has for them."""
    return getattr(column, "array", column).__arrow_array__().to_pandas(date_as_object=False).array


def _without_arrow_types(values: Any) -> Any:
    if not hasattr(values, "iloc"):  # An index, or a bare array.
        return _unwrap_arrow(values) if _is_arrow(getattr(values, "dtype", None)) else values
    if _is_arrow(values.index.dtype):
        values = values.set_axis(_unwrap_arrow(values.index)).rename_axis(values.index.name)
    if values.ndim == 1:
        return (
            type(values)(_unwrap_arrow(values), values.index, name=values.name) if _is_arrow(values.dtype) else values
        )
    if wrapped := [position for position, dtype in enumerate(values.dtypes) if _is_arrow(dtype)]:
        values = values.copy(deep=False)
        for position in wrapped:
            values.isetitem(position, _unwrap_arrow(values.iloc[:, position]))
    return values
