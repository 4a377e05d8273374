"""A `Layout` as the plain values that a file's JSON holds. docs/file-format.md describes them."""

from dataclasses import asdict
from typing import Any

from encogpy.forecasting.inputs.absence import MEANINGS
from encogpy.forecasting.inputs.axis import Axis
from encogpy.forecasting.inputs.holidays import Holidays
from encogpy.forecasting.inputs.layout import Layout
from encogpy.support.checks import one_of, real_number, whole_number
from encogpy.support.faults import Unreadable
from encogpy.tables.dates import ORDERS, SECONDS_A_DAY
from encogpy.tables.encoding import Encoding
from encogpy.tables.times import digits
from encogpy.tables.times.clock import UNITS, Clock
from encogpy.tables.times.moments import zone_named
from encogpy.tables.times.notation import Notation
from encogpy.tables.times.parts import PARTS
from encogpy.tables.times.periods import WEEK_RULES

# Days and milliseconds since 1970 stay within the years 1 to 9999.
_FARTHEST_DAY, _FARTHEST_MOMENT = 3_000_000, 3e14


def record_of(layout: Layout) -> dict[str, Any]:
    """All of a layout but its encoding."""
    record = {name: getattr(layout, name) for name in ("series", "known", "absent", "takes_future", "is_plain")}
    clock = {name: getattr(layout.clock, name) for name in ("unit", "step", "slots", "origin")}
    holidays = asdict(layout.holidays) if layout.holidays else None
    return record | {"time": asdict(layout.axis.notation), "clock": clock, "holidays": holidays}


def layout_from(record: dict[str, Any], encoding: Encoding) -> Layout:
    """Check and read what `record_of` gave."""
    return Layout(
        encoding,
        Axis(_notation_from(record["time"]), _clock_from(record["clock"])),
        series=tuple(map(str, record["series"])),
        known=tuple(map(str, record["known"])),
        absent=None if record["absent"] is None else one_of("meaning of absent rows", record["absent"], MEANINGS),
        holidays=None if record["holidays"] is None else _holidays_from(record["holidays"]),
        takes_future=bool(record["takes_future"]),
        is_plain=bool(record["is_plain"]),
    )


def _notation_from(record: dict[str, Any]) -> Notation:
    zone_named(zone := str(record["zone"]))  # It refuses what can be no zone's name.
    return Notation(
        columns=tuple(map(str, record["columns"])),
        parts=tuple(one_of("part of a time", part, PARTS) for part in record["parts"]),
        digits=one_of("form of digits", record["digits"], digits.FORMS),
        order=one_of("order of a date", record["order"], ORDERS),
        week_rule=one_of("rule of weeks", record["week_rule"], WEEK_RULES),
        first=whole_number("first period", record["first"], at_least=1, at_most=366),
        per_day=whole_number("periods in a day", record["per_day"], at_least=0, at_most=SECONDS_A_DAY),
        wraps=bool(record["wraps"]),
        zone=zone,
        reads_offsets=bool(record["reads_offsets"]),
    )


def _clock_from(record: dict[str, Any]) -> Clock:
    unit, step = one_of("unit", record["unit"], UNITS), real_number("step", record["step"], above=0)
    origin = real_number("origin", record["origin"], above=-_FARTHEST_MOMENT, below=_FARTHEST_MOMENT)
    turn = Clock(unit, step).turn
    slots = {whole_number("open step", slot, at_least=0, at_most=turn - 1) for slot in record["slots"]}
    return Clock(unit, step, tuple(sorted(slots)), origin)


def _holidays_from(record: dict[str, Any]) -> Holidays:
    names = tuple(map(str, record["names"]))
    years = tuple(whole_number("year", year, at_least=0, at_most=20_000) for year in record["years"])
    days = tuple(whole_number("day", day, at_least=-_FARTHEST_DAY, at_most=_FARTHEST_DAY) for day in record["days"])
    kinds = tuple(whole_number("holiday", kind, at_least=-1, at_most=len(names) - 1) for kind in record["kinds"])
    if len(years) != 2 or len(days) != len(kinds):
        raise Unreadable("its holidays are not whole")
    return Holidays(str(record["place"]), names, years, days, kinds)
