"""What part of a time a column holds, by its name and by its cells."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from encogpy.tables import cells
from encogpy.tables.contents import are_present, holds_dates, sample_of
from encogpy.tables.dates import can_be_dates
from encogpy.tables.durations import hours_in
from encogpy.tables.month_names import month_named, weekday_named
from encogpy.tables.table import Table
from encogpy.tables.times.periods import DAY_OF_YEAR, FOUR_WEEKS, HALF, MONTH, QUARTER, WEEK, YEAR, read_codes

DATE, DURATION, NUMBER, PERIOD, TIME_OF_DAY = "date", "duration", "number", "period", "time of day"
DAY, WEEKDAY, HOUR, MINUTE, SECOND = "day", "weekday", "hour", "minute", "second"
# From the coarsest to the finest.
PARTS = (
    *(DATE, DURATION, NUMBER, YEAR, HALF, QUARTER, MONTH, PERIOD, FOUR_WEEKS, WEEK, DAY_OF_YEAR),
    *(DAY, WEEKDAY, TIME_OF_DAY, HOUR, MINUTE, SECOND),
)
SECONDS_IN = {WEEK: 604_800, DAY: 86_400, WEEKDAY: 86_400, TIME_OF_DAY: 3600, HOUR: 3600, MINUTE: 60, SECOND: 1}

_WORDS = {
    DATE: "date datetime timestamp ds dt ts datum fecha yyyymmdd",
    NUMBER: "t time step timestep zeit",
    YEAR: "year yr yyyy fy jahr año anio ano année annee anno jaar",
    HALF: "half semester",
    QUARTER: "quarter qtr quartal trimestre yearquarter yearqtr",
    MONTH: "month mo mon mth mnth mm monat mes mês mois mese maand yearmonth yyyymm ym",
    PERIOD: "period periode periodo",
    WEEK: "week wk ww kw woche semana semaine settimana yearweek yyyyww weeknum epiweek weekofyear",
    DAY_OF_YEAR: "doy dayofyear",
    DAY: "day dd tag dia día jour giorno dag",
    WEEKDAY: "weekday dow dayofweek",
    HOUR: "hour hr hh stunde hora heure",
    MINUTE: "minute",
    SECOND: "second",
}
_PART_OF_WORD = {word: part for part, words in _WORDS.items() for word in words.split()}
_PART_OF_LETTER = {"q": QUARTER, "m": MONTH, "p": PERIOD, "w": WEEK, "d": DAY, "h": HOUR}
# Words that leave a name that of a time, as in "fiscal_week_no".
_FILLERS = re.compile(
    r"no|nr|num|number|id|key|code|idx|index|name|of|the|fiscal|calendar|cal|iso|start|starting|end|ending|"
    r"commencing|utc|local|s|ms|us|ns|sec|seconds"
)
_WORD = re.compile(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])|\d+")
SPAN_OF_HOURS = re.compile(r"(?P<start>\d\d?:\d\d) ?[-\u2013] ?\d\d?:\d\d")
_COUNTER = re.compile(r"(?P<word>[^\W\d]+\.? ?)(?P<number>\d{1,9})")


class Name(NamedTuple):
    """What a column's name says: a `part` or the empty text, whether it has a word for "date", and the `rest`."""

    part: str = ""
    says_date: bool = False
    rest: tuple[str, ...] = ()

    @property
    def is_plain(self) -> bool:
        """Whether it names a part of a time and nothing else."""
        return bool(self.part) and not self.rest


def read_name(name: str) -> Name:
    """Read a column's name by its words.

    >>> read_name("FiscalWeekNo"), read_name("lead_time")
    (Name(part='week', says_date=False, rest=()), Name(part='number', says_date=False, rest=('lead',)))
    """
    words = [word.lower() for word in _WORD.findall(name)]
    words = ["".join(words)] if "".join(words) in _PART_OF_WORD else words
    parts = {_PART_OF_WORD[word] for word in words if word in _PART_OF_WORD}
    rest = tuple(word for word in words if word not in _PART_OF_WORD and not _FILLERS.fullmatch(word))
    # "Hour of day" holds hours.
    return Name(max(parts, key=PARTS.index, default=""), DATE in parts, rest)


def is_of_periods(table: Table, index: int) -> bool:
    """Whether a column has pandas' type for periods."""
    return str(table.columns[index].dtype).startswith("period[")


def counter_in(text: str) -> re.Match[str] | None:
    """The word and the number of a text such as "Week 12" or "d_7"."""
    found = _COUNTER.fullmatch(text)
    return found if found and part_counted(found) else None


def part_counted(counter: re.Match[str]) -> str:
    """The part that the word of a counter names, or the empty text."""
    word = counter["word"].lower().rstrip("._ ")
    return _PART_OF_LETTER.get(word) or _PART_OF_WORD.get(word, "")


def sample_texts(table: Table, index: int) -> list[str]:
    """Some of a column's distinct texts, and none that stands for a missing value."""
    labels = sample_of(table, index).labels(0)
    return [text for text, is_present in zip(labels.texts, are_present(labels), strict=True) if is_present]


def part_in_cells(table: Table, index: int) -> str:
    """The part that a column's cells show by themselves. It is NUMBER for any numbers, and empty for other labels."""
    if (kind := table.kind(index)) not in "Oc":
        return {"M": DATE, "m": DURATION, "b": ""}.get(kind, NUMBER)
    if is_of_periods(table, index) or holds_dates(table, index):
        return DATE
    texts = sample_texts(table, index)

    def are_most(found: Iterable[object]) -> bool:
        return 2 * sum(map(bool, found)) > len(texts)

    if are_most(cells.is_number(text) or SPAN_OF_HOURS.fullmatch(text) for text in texts):
        return TIME_OF_DAY if are_most(":" in text for text in texts) else NUMBER
    if are_most(hours_in(text) is not None for text in texts):
        return DURATION
    for part, read in ((MONTH, month_named), (WEEKDAY, weekday_named)):
        if are_most(map(read, texts)):
            return part
    if texts and (read_codes(texts) or are_most(can_be_dates(texts))):
        return DATE
    return NUMBER if are_most(map(counter_in, texts)) else ""


def part_of(table: Table, index: int) -> str:
    """The part that a column holds. Where its cells are numbers, its name tells, or the word before each number."""
    part = part_in_cells(table, index)
    if part == DATE and table.kind(index) != "M" and (codes := read_codes(sample_texts(table, index))):
        return YEAR if codes.part == YEAR else DATE
    if part != NUMBER:
        return part
    counters = filter(None, map(counter_in, sample_texts(table, index))) if table.kind(index) in "Oc" else ()
    return next(map(part_counted, counters), "") or read_name(table.names[index]).part or NUMBER
