"""What is done to DataFrames on their way in and out."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from encogpy.support.frames import as_pandas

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


def in_zone(times: NDArray[Any], zone: Any, are_utc: bool) -> "pandas.DatetimeIndex":
    """Datetimes in a time zone. They are in UTC if `are_utc`, and else on that zone's clock already."""
    import pandas

    index = pandas.DatetimeIndex(times)
    if are_utc:
        return index.tz_localize("UTC").tz_convert(zone)
    return index.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")


def with_times_as_a_column(table: Any, wanted: Sequence[str]) -> Any:
    """An index of times, or with a wanted name, becomes a column. Periods become their first moments."""
    import pandas

    table = as_pandas(table)
    frame = table.to_frame() if isinstance(table, pandas.Series) else table
    if not isinstance(frame, pandas.DataFrame):
        return table
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    for level in levels:
        is_time = isinstance(level, pandas.DatetimeIndex | pandas.PeriodIndex)
        name = "time" if level.name is None else level.name
        has_times = any(dtype.kind == "M" for dtype in frame.dtypes)
        is_wanted = str(level.name) in wanted or (is_time and (name in wanted or not has_times))
        if is_wanted and name not in frame.columns:
            frame = frame.copy(deep=False)
            frame.insert(0, name, level)
    periods = [name for name, dtype in frame.dtypes.items() if isinstance(dtype, pandas.PeriodDtype)]
    return frame.assign(**{name: frame[name].dt.to_timestamp() for name in periods})
