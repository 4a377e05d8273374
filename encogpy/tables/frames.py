"""What is done to DataFrames on their way in and out."""

from collections.abc import Sequence
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from encogpy.support.frames import as_pandas
from encogpy.tables.in_memory import as_table
from encogpy.tables.table import unused_name
from encogpy.tables.times.parts import DATE, DURATION, part_in_cells, read_name
from encogpy.tables.times.periods import MONTH

if TYPE_CHECKING:
    import pandas


def data_frame(
    columns: Sequence[tuple[str, NDArray[Any]]], index: Any = None, index_name: str | None = None
) -> "pandas.DataFrame":
    """A DataFrame of named columns, whose names may repeat."""
    import pandas

    frame = pandas.DataFrame(dict(enumerate(values for _, values in columns)), index)
    frame = frame.set_axis([name for name, _ in columns], axis=1)
    return frame.rename_axis(index_name) if index_name else frame


def write_parquet(file: IO[bytes], names: Sequence[str], columns: Sequence[NDArray[Any]]) -> None:
    """An empty text is a missing value, a column of mixed types becomes text, and a name that repeats is made new."""
    import pandas

    typed: dict[str, Any] = {}
    for name, values in zip(names, columns, strict=True):
        column = pandas.Series(values)
        if column.dtype.kind == "O":
            column = column.astype(object).mask(column.astype(object) == "", None)
            is_mixed = pandas.api.types.infer_dtype(column) in ("mixed", "mixed-integer")
            column = column.map(str, na_action="ignore") if is_mixed else column
        typed[unused_name(name, typed)] = column
    pandas.DataFrame(typed).to_parquet(file, index=False)


def texts_of_times(values: Any) -> NDArray[Any]:
    """Datetimes as in 2024-12-31T08:00:00+01:00, no longer than they need be, and periods and durations as text too.

    Any other column stays as it is.
    """
    import pandas

    if isinstance(values, pandas.PeriodIndex) or values.dtype.kind == "m":
        return np.array([*map(str, pandas.Index(values))], object)
    if values.dtype.kind != "M":
        return np.asarray(values)
    times = pandas.DatetimeIndex(values)
    local = np.asarray(times.tz_localize(None))
    unit = next(unit for unit in ("D", "s", "ms", "us", "ns") if np.all(local == local.astype(f"M8[{unit}]")))
    if times.tz and unit != "D":
        return np.array([time.isoformat() for time in times], object)
    return local.astype(f"M8[{unit}]").astype(str).astype(object)


def with_times_as_columns(table: Any, wanted: Sequence[str]) -> Any:
    """The levels of an index become columns, if they have a wanted name or look like a time."""
    import pandas

    table = as_pandas(table)
    frame = table.to_frame() if isinstance(table, pandas.Series) else table
    if not isinstance(frame, pandas.DataFrame):
        return table
    has_times = any(dtype.kind == "M" for dtype in frame.dtypes)
    for place in reversed(range(frame.index.nlevels)):
        level = as_pandas(frame.index.get_level_values(place))
        name = "time" if level.name is None else level.name
        if name in frame.columns:
            continue
        is_wanted = str(level.name) in wanted
        if is_wanted or ((name in wanted or not has_times) and _looks_like_time(level, frame.index.names[place])):
            frame = frame.copy(deep=False)
            frame.insert(0, name, level)
    return frame


def _looks_like_time(level: Any, name: Any) -> bool:
    """Whether an index is named as a time is, or holds dates, periods or durations."""
    if name is not None and read_name(str(name)).is_plain:
        return True
    if isinstance(level[0] if len(level) else (), tuple):
        return False
    table = as_table({"": level.to_series() if hasattr(level, "to_series") else level})
    return table.kind(0) in "MmOc" and part_in_cells(table, 0) in (DATE, DURATION, MONTH)
