"""Lengths of time as hours, which is the unit of a time of day too."""

import re
from typing import Any

import numpy as np

from encogpy.support.arrays import Floats

_SECONDS = r"(?P<seconds>[0-5]\d(?:\.\d+)?)"
_FORMS = [
    re.compile(form)
    for form in (
        # As pandas and Python write one. The sign is that of the days alone.
        rf"(?P<days>-?\d{{1,9}}) days?(?:,? \+?(?P<hours>\d\d?):(?P<minutes>[0-5]\d):{_SECONDS})?",
        # As a spreadsheet shows one that cannot be a time of day.
        rf"(?P<minus>-)?(?P<hours>(?(minus)\d{{1,9}}|\d{{3,9}})):(?P<minutes>[0-5]\d):{_SECONDS}",
        # ISO 8601. Without its T, P1D is as likely to be a label.
        r"(?P<minus>-)?P(?:(?P<days>-?\d{1,9})D)?T(?=\d)(?:(?P<hours>\d{1,9})H)?(?:(?P<minutes>\d{1,9})M)?"
        r"(?:(?P<seconds>\d{1,12}(?:\.\d+)?)S)?",
    )
]
_SECONDS_IN = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


def hours_in(text: str) -> float | None:
    """Read cleaned text such as "0 days 05:00:00" as hours. None if it is no duration."""
    if not (found := next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)):
        return None
    parts = found.groupdict()
    seconds = sum(float(parts.get(name) or 0) * length for name, length in _SECONDS_IN.items())
    return (-seconds if parts.get("minus") else seconds) / 3600


def hours_of(durations: Any) -> Floats:
    """Timedeltas of any unit as hours. NaT becomes NaN."""
    values = np.asarray(durations)
    # Months and years vary, so NumPy does not divide them. A cast takes their mean lengths.
    values = values.astype("m8[s]") if np.datetime_data(values.dtype)[0] in "YM" else values
    return np.asarray(values / np.timedelta64(1, "s") / 3600)
