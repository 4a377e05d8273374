"""The time and the series of release 0.4.0's forecasters, which had one column of each."""

from typing import Any

from encogpy.tables.times.clock import BUSINESS_DAYS, DAY_LENGTH, MILLISECOND, MONTH, NUMBER, Clock
from encogpy.tables.times.digits import DAYS


def layout_record(settings: dict[str, Any]) -> dict[str, Any]:
    """Today's record of a layout, from the old `time`, `series`, `known`, `unit`, `step` and `order`."""
    unit, step, order = settings["unit"], settings["step"], settings["order"]
    clock = {"unit": MONTH if unit == "month end" else unit, "step": step, "slots": (), "origin": 0.0}
    if unit == "business day":
        clock |= {"unit": MILLISECOND, "step": DAY_LENGTH, "slots": BUSINESS_DAYS}
    # "digits" stood for both 20241231 and 202412, and only months can be either.
    is_digits = order == "digits"
    time = {
        "columns": [] if settings["time"] is None else [settings["time"]],
        "parts": [NUMBER if unit == NUMBER else MONTH if is_digits and clock["unit"] == MONTH else "date"],
        "digits": DAYS if is_digits and clock["unit"] != MONTH else "",
        "order": "" if is_digits else order,
        "week_rule": "ISO",
        "first": 1,
        "per_day": 0,
        "wraps": False,
        # Steps within a day ran in UTC, and the offsets in text were left out.
        "zone": "+00:00" if Clock(unit, step).is_within_days else "",
        "reads_offsets": False,
    }
    return {
        "time": time,
        "clock": clock,
        "series": [] if settings["series"] is None else [settings["series"]],
        "known": settings["known"],
        "absent": "unknown",
        "holidays": None,
        "takes_future": True,
        "is_plain": True,
    }
