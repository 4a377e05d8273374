"""A table's times as moments on one clock, with the way back to how the table writes them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, timezone, tzinfo
from typing import TYPE_CHECKING, Any, TypeAlias
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import NDArray

from encogpy.support.arrays import Floats

if TYPE_CHECKING:
    import pandas

# Datetimes with no zone, or plain numbers.
Moments: TypeAlias = NDArray[Any]
# From moments to the cells of each of the time's columns.
Writer: TypeAlias = Callable[[Moments], list[Any]]

EPOCH = np.datetime64(0, "us")
DAY = np.timedelta64(1, "D")
# One for each common rule of summer time. Offsets that change as one of them does are taken to go on by its rule.
_CHANGING_ZONES = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
    *("America/Halifax", "America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("America/Anchorage", "America/Santiago", "Asia/Jerusalem"),
)


def _as_they_are(moments: Moments) -> list[Any]:
    """Write moments as one column of their own type."""
    return [moments]


@dataclass(frozen=True, eq=False)
class Times:
    """The time of each row of a table.

    Attributes
    ----------
    moments
        Datetimes on a local clock, or plain numbers. Durations count from 1970.
    write
        Gives other moments as the table would hold them, if it has no zone.
    instants
        The same times in UTC, if the table tells them.
    zone, written_zone
        The zone whose clock the moments are on, and the one that the table has. None with no one zone for all rows.
    is_dated
        Whether the moments are days of the real calendar.
    cycle
        For times that start again, as weeks with no year do, the steps of their unit in one turn. Otherwise 0.
    """

    moments: Moments
    write: Writer = _as_they_are
    instants: Moments | None = None
    zone: tzinfo | None = None
    written_zone: tzinfo | None = None
    is_dated: bool = False
    cycle: int = 0

    @property
    def are_numbers(self) -> bool:
        """Whether the moments are plain numbers."""
        return self.moments.dtype.kind != "M"

    def take(self, rows: Any) -> "Times":
        """The times of these rows."""
        instants = None if self.instants is None else self.instants[rows]
        return replace(self, moments=self.moments[rows], instants=instants)

    def in_zone(self, zone: tzinfo) -> "Times":
        """The same instants on another zone's clock. Times with no zone stay as they are."""
        if self.instants is None:
            return self
        moments = local_moments(self.instants, zone)
        return replace(self, moments=moments, zone=zone, written_zone=self.written_zone or zone)

    def instants_at(self, moments: Moments) -> Moments:
        """When the zone's clock shows these moments. An hour that it shows twice is taken as at the newest row."""
        import pandas

        assert self.instants is not None
        is_summer = bool(_aware(self.instants.max(keepdims=True), self.zone)[0].dst())
        local = pandas.DatetimeIndex(moments).tz_localize(self.zone, ambiguous=is_summer, nonexistent="shift_forward")
        return np.asarray(local.tz_convert(None))

    def columns_at(self, moments: Moments, instants: Moments | None = None) -> list[Any]:
        """The cells of the time's columns for these moments, or in a zone for the `instants`, where those are given."""
        if self.zone is None:
            return self.write(moments)
        return [_aware(self.instants_at(moments) if instants is None else instants, self.written_zone)]


def _aware(instants: Moments, zone: tzinfo | None) -> "pandas.DatetimeIndex":
    """Instants in UTC, as datetimes with a zone."""
    import pandas

    return pandas.DatetimeIndex(instants).tz_localize(UTC).tz_convert(zone)


def local_moments(instants: Moments, zone: tzinfo | None) -> Moments:
    """What a zone's clock shows at instants in UTC."""
    return np.asarray(_aware(instants, zone).tz_localize(None))


def in_usual_unit(values: NDArray[Any]) -> NDArray[Any]:
    """Datetimes or timedeltas in microseconds, which reach any year, unless they need nanoseconds."""
    coarse = values.astype(f"{values.dtype.kind}8[us]")
    is_exact = np.datetime_data(values.dtype)[0] != "ns" or np.array_equal(coarse, values, equal_nan=True)
    return coarse if is_exact else values


def durations_of(seconds: Floats) -> NDArray[np.timedelta64]:
    """Seconds as timedeltas, to the nanosecond if they are few enough for a float to hold that."""
    if np.nanmax(np.abs(seconds), initial=0) < 1e6:
        return in_usual_unit(np.rint(seconds * 1e9).astype("m8[ns]"))
    return np.asarray(np.rint(seconds * 1e6).astype("m8[us]"))


def zone_of_offsets(moments: Moments, instants: Moments) -> tzinfo | None:
    """A zone whose clock shows these moments at these instants, or None."""
    offsets = np.unique(moments - instants)
    if len(offsets) == 1:
        return timezone(offsets[0].astype("m8[s]").item())
    zones = filter(None, map(zone_named, _CHANGING_ZONES))
    return next((zone for zone in zones if np.array_equal(local_moments(instants, zone), moments)), None)


def name_of(zone: tzinfo | None) -> str:
    """A zone's name, or its fixed offset as in +01:00. It is empty for a zone that has neither."""
    if zone is None:
        return ""
    if (offset := zone.utcoffset(None)) is not None:
        return str(timezone(offset)).removeprefix("UTC") or "+00:00"
    return str(getattr(zone, "key", None) or getattr(zone, "zone", ""))


def zone_named(name: str) -> tzinfo | None:
    """The zone that `name_of` has named, or None if this machine does not know it."""
    import pandas

    if name.startswith(("+", "-")):
        return timezone(pandas.Timestamp(f"2000-01-01T00:00{name}").utcoffset())
    try:
        return ZoneInfo(name) if name else None
    except ZoneInfoNotFoundError:
        return None
