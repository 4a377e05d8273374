"""Periods that are numbered within their year, such as quarters and weeks, and the codes that name them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from encogpy.support.arrays import Flags, Integers
from encogpy.tables.dates import full_years, is_span_of_years
from encogpy.tables.times.moments import DAY, Moments

YEAR, HALF, QUARTER, MONTH, FOUR_WEEKS, WEEK = "year", "half", "quarter", "month", "four weeks", "week"
DAY_OF_YEAR = "day of year"
# The most that a year has of each.
PER_YEAR = {YEAR: 1, HALF: 2, QUARTER: 4, MONTH: 12, FOUR_WEEKS: 13, WEEK: 53, DAY_OF_YEAR: 366}
# Week 1 begins on the first such weekday from so many days after New Year's Day.
WEEK_RULES = {
    "ISO": ("Mon", -3),
    "epidemiological": ("Sun", -3),
    "from the first Monday": ("Mon", 0),
    "from the first Sunday": ("Sun", 0),
    "with New Year's Day": ("Sun", -6),
    "retail": ("Sun", 28),
}
EARLIEST_YEAR, LATEST_YEAR = 1601, 2199
_TRIED_FIRST = 50

# A period with the marker "p", or with none, is told by its numbers.
_MARKERS = {
    **dict.fromkeys(("h", "hy", "half", "s"), HALF),
    **dict.fromkeys(("q", "qtr", "quarter", "quartal", "t", "trim"), QUARTER),
    **dict.fromkeys(("m", "month"), MONTH),
    **dict.fromkeys(("w", "wk", "week", "cw", "kw", "fw", "ww"), WEEK),
    **dict.fromkeys(("p", "per", "period"), ""),
}
_MARKER = rf"(?P<marker>{'|'.join(_MARKERS)})\.?"
_YEAR = r"(?:[fc]?y ?)?['\u2019]?(?P<year>\d{4}|\d\d)(?:[-/](?P<next_year>\d{4}|\d\d))?"
_NUMBER = r"(?P<number>\d\d?)"
_CODES = [
    re.compile(code, re.IGNORECASE)
    for code in (
        rf"{_YEAR}[-/_.:, ]*{_MARKER}[- ]?{_NUMBER}",
        rf"{_MARKER} ?{_NUMBER}(?:[-/_., ]+|(?=[f'\u2019])){_YEAR}",
        rf"{_NUMBER}(?:st|nd|rd|th|\.)? ?{_MARKER}[-/_, ]*{_YEAR}",
        rf"(?=[fc]?y){_YEAR}",
        rf"(?P<year>\d{{4}})[-/_ ]{_NUMBER}",
        rf"{_NUMBER}[-/](?P<year>\d{{4}})",
        r"(?P<year>\d{4})[-/](?P<next_year>\d{4})",
        r"(?P<year>\d)-(?P<number>\d\d)",
    )
]
_SPAN_OF_YEARS = re.compile(r"(?P<year>\d{4})[-/](?P<next_year>\d\d)")


@dataclass(frozen=True)
class Periods:
    """A way to number the parts of a year. A fiscal year begins with the number `first`, in the year before its own."""

    part: str
    week_rule: str = "ISO"
    first: int = 1

    def _first_weeks(self, years: Integers) -> Moments:
        """The day on which each year's week 1 begins."""
        weekday, days = WEEK_RULES[self.week_rule]
        return np.busday_offset(_new_years_days(years) + days * DAY, 0, "forward", weekmask=weekday)

    def starts(self, years: Integers, numbers: Integers) -> Moments:
        """The first day of each period, or NaT for one that its year lacks."""
        years = years - (self.first > 1) * (numbers >= self.first)
        if self.part in (WEEK, FOUR_WEEKS):
            days = self._first_weeks(years) + (numbers - 1) * (7 if self.part == WEEK else 28) * DAY
            is_in_year = days < self._first_weeks(years + 1)
        else:
            new_years = _new_years_days(years)
            months = new_years.astype("M8[M]") + ((numbers - 1) * (12 // PER_YEAR[self.part])).astype("m8[M]")
            days = new_years + (numbers - 1) * DAY if self.part == DAY_OF_YEAR else months.astype("M8[D]")
            is_in_year = days < _new_years_days(years + 1)
        # The days before the first Monday or Sunday are week 0.
        least = 0 if self.part == WEEK and not WEEK_RULES[self.week_rule][1] else 1
        exists = is_in_year & (numbers >= least) & (numbers <= PER_YEAR[self.part])
        return np.where(exists, days, np.datetime64("NaT", "D")).astype("M8[us]")

    def numbered(self, moments: Moments) -> tuple[Integers, Integers]:
        """The year and the number of the period that each moment lies in."""
        days = moments.astype("M8[D]")
        if self.part == FOUR_WEEKS:  # A year of 53 weeks shifts the steps that follow it.
            days = days + 14 * DAY
        years = days.astype("M8[Y]").astype(np.intp) + 1970
        if self.part in (WEEK, FOUR_WEEKS):
            years += (days >= self._first_weeks(years + 1)).astype(np.intp) - (days < self._first_weeks(years))
            numbers = (days - self._first_weeks(years)) // ((7 if self.part == WEEK else 28) * DAY)
        elif self.part == DAY_OF_YEAR:
            numbers = (days - _new_years_days(years)) // DAY
        else:
            numbers = days.astype("M8[M]").astype(np.intp) % 12 // (12 // PER_YEAR[self.part])
        numbers = np.minimum(numbers + 1, PER_YEAR[self.part])
        return years + (self.first > 1) * (numbers >= self.first), numbers


def _new_years_days(years: Integers) -> Moments:
    """The first of January of each year."""
    return (years - 1970).astype("M8[Y]").astype("M8[D]")


def are_years(numbers: Moments) -> Flags:
    """Which numbers can be years."""
    return np.asarray((numbers >= EARLIEST_YEAR) & (numbers <= LATEST_YEAR) & (numbers % 1 == 0))


def part_numbered(years: Integers, numbers: Integers) -> str:
    """The part of a year that these numbers count, whatever one mistyped number says."""
    periods = np.unique(np.column_stack([years, numbers]), axis=0)[:, 1]
    highest = np.sort(periods)[-2 if len(periods) > 8 else -1]
    # Only a year that is followed by another shows where its numbers end.
    parts = (HALF, QUARTER, MONTH, FOUR_WEEKS) if len(np.unique(years)) > 1 else (MONTH,)
    return next((part for part in (*parts, WEEK) if highest <= PER_YEAR[part]), DAY_OF_YEAR)


def find_periods(part: str, years: Integers, numbers: Integers) -> Periods:
    """The numbering of rows in a table's order: where its years begin, and by which rule it has its weeks 53."""
    year_steps, number_steps = np.diff(years), np.diff(numbers)
    turns = (np.abs(year_steps) == 1) & (number_steps == year_steps)
    firsts = np.unique(np.maximum(numbers[1:], numbers[:-1])[turns])
    wraps = (year_steps == 0) & (np.abs(number_steps) >= PER_YEAR[part] - 1 - (part == WEEK))
    is_in_order = np.mean(turns | wraps | ((year_steps == 0) & (np.abs(number_steps) <= 1))) if len(years) > 1 else 0
    first = int(firsts[0]) if len(firsts) == 1 and wraps.any() and is_in_order > 0.9 and PER_YEAR[part] > 2 else 1
    if part != WEEK:
        return Periods(part, first=first)
    distinct = np.unique(np.column_stack([years, numbers]), axis=0).T

    def count_faults(rule: str) -> int:
        """The weeks that the rule lacks, or takes for another of them."""
        starts = Periods(WEEK, rule, first).starts(*distinct)
        return len(starts) - len(np.unique(starts[~np.isnat(starts)]))

    return Periods(WEEK, min(WEEK_RULES, key=count_faults), first)


class Codes(NamedTuple):
    """Texts such as 2019Q4, FY20 or W07/2021.

    Attributes
    ----------
    is_code, years, numbers
        For each text.
    part
        What they count, or the empty text if only their numbers tell.
    example, width
        One of them, and the least digits of a period's number.
    """

    is_code: Flags
    years: Integers
    numbers: Integers
    part: str
    example: re.Match[str]
    width: int

    @property
    def has_marker(self) -> bool:
        """Whether a letter or a word says that they are periods."""
        return "marker" in self.example.groupdict()

    def written(self, years: Integers, numbers: Integers) -> NDArray[np.object_]:
        """The codes of other periods."""
        periods, places = np.unique(np.column_stack([years, numbers]), axis=0, return_inverse=True)
        return np.array([self._write_one(*period) for period in periods.tolist()], object)[places.ravel()]

    def _write_one(self, year: int, number: int) -> str:
        """The example with another year and number."""
        example, text = self.example, self.example.string
        fields = {"year": str(year), "next_year": str(year + 1), "number": f"{number:0{self.width}}"}
        for name in sorted(filter(example.groupdict().get, fields), key=example.start, reverse=True):
            field = fields[name] if name == "number" else fields[name][-len(example[name]) :]
            text = text[: example.start(name)] + field + text[example.end(name) :]
        return re.sub(r"(?<=\d)(?:st|nd|rd|th)", {1: "st", 2: "nd", 3: "rd"}.get(number, "th"), text)


def read_codes(texts: Sequence[str]) -> Codes | None:
    """Read those of the distinct texts that are codes with the usual marker. None if most are not."""
    if len(texts) > _TRIED_FIRST and read_codes(texts[:_TRIED_FIRST]) is None:
        return None
    written = [text for text in texts if text]
    # 2010/11 is November, unless all run so.
    patterns = [_SPAN_OF_YEARS] if len(written) > 1 and all(map(is_span_of_years, written)) else _CODES
    matches = [next(filter(None, (pattern.fullmatch(text) for pattern in patterns)), None) for text in texts]
    parts = [match and _part_of(match) for match in matches]
    counts = Counter(part for part in parts if part is not None)
    if not counts or 2 * max(counts.values()) <= len(written):
        return None
    part = max(counts, key=counts.__getitem__)
    is_code = np.array([found == part for found in parts])
    found = [match for match, is_usual in zip(matches, is_code, strict=True) if match and is_usual]
    years, numbers = np.full((2, len(texts)), [[1970], [1]])
    years[is_code] = [int(match["year"]) for match in found]
    if (is_short := years < 100).any():
        years[is_short] = full_years(years[is_short])
    numbers[is_code] = [int(match.groupdict().get("number", 1)) for match in found]
    is_code &= are_years(years)
    width = min(len(match.groupdict().get("number", "")) for match in found)
    return Codes(is_code, years, numbers, part, found[0], width) if is_code.any() else None


def _part_of(code: re.Match[str]) -> str:
    """The part of a year that a code names, or the empty text if it does not say."""
    fields = code.groupdict()
    if len(fields["year"]) == 1:  # Years that are counted from 1.
        return MONTH
    return _MARKERS.get(fields.get("marker", "").lower(), "") if "number" in fields else YEAR
