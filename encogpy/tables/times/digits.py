"""Times that are written as numbers: 20241231, 202452, 2024.4, or a count of days or seconds."""

from typing import NamedTuple

import numpy as np

from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.tables.dates import full_years
from encogpy.tables.times.moments import DAY, EPOCH, Moments, in_usual_unit
from encogpy.tables.times.parts import Name
from encogpy.tables.times.periods import MONTH, WEEK, Periods, are_years


class Spelling(NamedTuple):
    """How one number holds a year and a period up to `most`.

    It has so many `decimals`, and `width` digits for what comes last. Its years count from `century`, which is None
    if they have only their last two digits.
    """

    decimals: int
    width: int
    most: int
    is_year_last: bool = False
    century: int | None = 0

    def split(self, values: Floats) -> tuple[Integers, Integers, Flags]:
        """The years and the periods' numbers, and which values have such."""
        scaled = np.clip(values, 0, 1e9) * 10**self.decimals
        parts = np.divmod(np.rint(scaled).astype(np.intp), 10**self.width)
        years, numbers = parts[::-1] if self.is_year_last else parts
        is_read = (numbers <= self.most) & (np.abs(scaled - np.rint(scaled)) < 0.02)
        is_read &= are_years(years) if self.century == 0 else years // 100 == (self.century is not None)
        years = full_years(years % 100) if self.century is None else years + self.century
        return np.where(is_read, years, 1970), numbers, is_read

    def join(self, years: Integers, numbers: Integers) -> Moments:
        """The values for these years and periods."""
        years = years % 100 if self.century is None else years - self.century
        whole: Moments = numbers * 10**self.width + years if self.is_year_last else years * 10**self.width + numbers
        return whole / 10**self.decimals if self.decimals else whole


# Forms go by an example: the last day or period of 2024.
DAYS = "20241231"
# The powers of ten of the year, the month and the day, and the digits of the year.
DAY_FORMS = {DAYS: (4, 2, 0, 4), "241231": (4, 2, 0, 2), "31122024": (0, 4, 6, 4), "12312024": (0, 6, 4, 4)}
SPELLINGS = {
    "202452": Spelling(0, 2, 53),
    "20244": Spelling(0, 1, 4),
    "2024366": Spelling(0, 3, 366),
    "522024": Spelling(0, 4, 53, is_year_last=True),
    "2024.4": Spelling(1, 1, 4),
    "2024.52": Spelling(2, 2, 53),
    "52.2024": Spelling(4, 4, 53, is_year_last=True),
    "2452": Spelling(0, 2, 53, century=None),
    "12452": Spelling(0, 2, 53, century=1900),
}
# What counts of time begin with, and how many make a second. A spreadsheet counts days.
COUNTS = {"days": (np.datetime64("1899-12-30", "us"), 1 / 86_400)}
COUNTS |= {unit: (EPOCH, 1000.0**power) for power, unit in enumerate(("s", "ms", "us", "ns"))}
FORMS = ("", *DAY_FORMS, *SPELLINGS, *COUNTS)
# A count is a time only between these.
_EARLIEST_COUNTED, _LATEST_COUNTED = np.datetime64("1980", "D"), np.datetime64("2060", "D")


def days_of_digits(values: Floats, form: str = DAYS) -> Moments:
    """Read numbers in one of the `DAY_FORMS`, which a time of day may follow. NaT for those that are no date."""
    digits = np.clip(values, 0, 1e15).astype(np.int64)
    further = max(0, len(str(int(np.median(digits)))) - 8) // 2 * 2 if form == DAYS else 0
    digits, time = np.divmod(digits * 10 ** max(6 - further, 0) % 10**18, 10**6)
    *powers, year_digits = DAY_FORMS[form]
    years, months, days = (
        digits // 10**power % 10**width for power, width in zip(powers, (year_digits, 2, 2), strict=True)
    )
    hours, minutes, seconds = time // 10_000, time // 100 % 100, time % 100
    years = full_years(years) if year_digits == 2 else years
    starts = Periods(MONTH).starts(np.where(are_years(years), years, 1970), months)
    dates = starts + (days - 1) * DAY
    is_read = are_years(years) & (dates.astype("M8[M]") == starts) & (hours <= 24) & (minutes < 60)
    is_read &= (values % 1 == 0) & (digits < 10 ** len(form))
    moments = dates + (3600 * hours + 60 * minutes + seconds).astype("m8[s]")
    return np.where(is_read, moments, np.datetime64("NaT", "us"))


def moments_of_counts(values: Floats, form: str) -> Moments:
    """Read counts of days to the second, and the others to the microsecond."""
    start, per_second = COUNTS[form]
    seconds = np.clip(values, -1e12 * per_second, 1e12 * per_second) / per_second
    microseconds = np.rint(np.rint(seconds) * 1e6 if form == "days" else seconds * 1e6)
    return in_usual_unit(start + microseconds.astype("m8[us]"))


def counts_of(moments: Moments, form: str) -> Floats:
    """The way back from `moments_of_counts`."""
    start, per_second = COUNTS[form]
    microseconds = (moments - start) / np.timedelta64(1, "us")
    return np.asarray(microseconds * 1000 if form == "ns" else microseconds / round(1e6 / per_second))


def find_form(values: Floats, name: Name) -> str:
    """The one of `FORMS` that nearly all these numbers have. The empty one is for plain numbers."""
    if not len(values := np.unique(values)):
        return ""
    days = {form: days_of_digits(values, form) for form in DAY_FORMS if _may_be_days(values, form, name)}
    if forms := [form for form, read in days.items() if _are_most(~np.isnat(read))]:
        # 01022024 and 01032024 read both ways.
        return min(forms, key=lambda form: _unevenness(days[form]))
    found = [form for form, spelling in SPELLINGS.items() if _is_spelt(values, spelling, name)]
    return next(iter(found or [form for form in COUNTS if _is_counted(values, form, name)]), "")


def _are_most(is_read: Flags) -> bool:
    """Whether all but a few mistyped values are read."""
    return bool(is_read.mean() >= 0.9)


def _unevenness(days: Moments) -> float:
    """The longest interval between days, over the shortest."""
    intervals = np.diff(np.unique(days[~np.isnat(days)])) / DAY
    return float(intervals.max() / intervals.min()) if len(intervals) else 1.0


def _may_be_days(values: Floats, form: str, name: Name) -> bool:
    """Six digits may as well be a year with its month or week, unless they run through a month's days."""
    if len(form) > 6:
        return bool(values[-1] > 1e6)
    is_named = name.says_date or len(np.unique(values // 100)) > 1
    has_days = np.quantile(values % 100, 0.9) > 13 and np.all(values % 100 <= 31)
    return bool(is_named and has_days and values[0] > 1e4 and name.part not in (MONTH, WEEK))


def _is_spelt(values: Floats, spelling: Spelling, name: Name) -> bool:
    """Whether distinct values are years with their periods, spelt in this way."""
    years, numbers, is_read = spelling.split(values)
    if not _are_most(is_read & (numbers > 0)):
        return False
    has_several_years = len(np.unique(years[is_read])) > 1
    if spelling.century != 0:
        # 2001 to 2012 are years, unless they go on with 2101.
        is_named = name.part in (MONTH, WEEK) or numbers.max() <= 12 < len(values)
        return bool(has_several_years and is_named and values[0] > 1000)
    # A few decimals within one year are too little to go by, and three digits may be a plain count.
    return has_several_years or (not spelling.decimals and (spelling.width != 3 or bool(name.part)))


def _is_counted(values: Floats, form: str, name: Name) -> bool:
    """Whether values under this name count days or seconds up to a time near ours."""
    moments = moments_of_counts(values, form)
    is_named = name.says_date if form == "days" else bool(name.part)
    return is_named and _are_most((moments > _EARLIEST_COUNTED) & (moments < _LATEST_COUNTED))
