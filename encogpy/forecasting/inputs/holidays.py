"""Public holidays as known inputs, for any step from minutes to quarters."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from encogpy.errors import OptionError
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.support.spelling import option_name
from encogpy.tables.table import shown
from encogpy.tables.times.clock import DAY_LENGTH, MONTH, Clock
from encogpy.tables.times.moments import DAY, Moments

# A forecaster keeps the days of so many years beyond its history, and needs the package only for others.
_YEARS_KEPT = 20
_MOST_NAMES = 24
_FRIDAY = 4


@dataclass(frozen=True)
class Holidays:
    """The holidays of a place.

    Attributes
    ----------
    place
        A country's code, perhaps with a region's as in "US-CA", or a market's.
    names
        The holidays that have an input of their own.
    years
        The first and the last year that `days` covers.
    days, kinds
        Each holiday in days since 1970, and its place among the `names`, or -1.
    """

    place: str
    names: tuple[str, ...]
    years: tuple[int, ...]
    days: tuple[int, ...]
    kinds: tuple[int, ...]

    @classmethod
    def fit(cls, place: str, clock: Clock, moments: Moments) -> "Holidays":
        """Look the holidays up, and give an input to each that these moments have had twice.

        Raises
        ------
        OptionError
            If the package is not installed, or does not know the place, or the steps are too long.
        """
        if clock.length > 100 * DAY_LENGTH:
            raise OptionError(f"{option_name('holidays')} is for steps of up to 3 months, and these are {clock}.")
        moments = np.unique(moments)
        first, last = _years_of(moments)
        found = _look_up(place, first, last)
        starts, ends = _spans(clock, moments)
        by_name: dict[str, list[np.datetime64]] = {}
        for day, name in found:
            if np.any((starts <= day) & (day < ends)):
                by_name.setdefault(name, []).append(day)

        def is_telling(days: list[np.datetime64]) -> bool:
            """A holiday that is always in the same month is a part of the months' season."""
            months = np.array(days).astype("M8[M]").astype(np.intp) % 12
            return len(days) > 1 and (clock.unit != MONTH or len({*months // max(clock.step, 1)}) > 1)

        names = sorted((name for name in by_name if is_telling(by_name[name])), key=lambda name: -len(by_name[name]))
        return cls(place, tuple(names[:_MOST_NAMES]), (), (), ())._covering(first - 1, last + _YEARS_KEPT)

    def _covering(self, first: int, last: int) -> "Holidays":
        """These holidays with the days of those years."""
        if self.years and self.years[0] <= first and last <= self.years[1]:
            return self
        found = _look_up(self.place, first, last)
        days = tuple(int(day.astype(np.intp)) for day, _ in found)
        kinds = tuple(self.names.index(name) if name in self.names else -1 for _, name in found)
        return replace(self, years=(first, last), days=days, kinds=kinds)

    @property
    def width(self) -> int:
        """How many inputs it makes."""
        return 3 + len(self.names)

    def inputs(self, clock: Clock, moments: Moments) -> Floats:
        """For each moment's step, how many holidays it has, how many lie just before and just after, and which."""
        distinct, places = np.unique(moments.astype("M8[D]"), return_inverse=True)
        covering = self._covering(*_years_of(distinct))
        days, kinds = np.array(covering.days, np.intp).astype("M8[D]"), np.array(covering.kinds, np.intp)
        starts, ends = _spans(clock, distinct)
        near = DAY if clock.length < 2 * DAY_LENGTH else 7 * DAY

        def count(holidays: Moments, starts: Moments, ends: Moments) -> Integers:
            ordered = np.unique(holidays)
            return np.searchsorted(ordered, ends) - np.searchsorted(ordered, starts)

        # Over a month, only a holiday that takes a working day differs from year to year.
        counted = days[np.is_busday(days)] if clock.unit == MONTH else days
        columns = [count(counted, *span) for span in ((starts, ends), (starts - near, starts), (ends, ends + near))]
        columns += [count(days[kinds == kind], starts, ends) for kind in range(len(self.names))]
        return np.column_stack(columns).astype(np.float64)[places]


def are_holidays(inputs: Floats) -> Flags:
    """Which rows of `Holidays.inputs` are of a step that has a holiday."""
    return inputs[:, 0] > 0


def _years_of(moments: Moments) -> tuple[int, int]:
    """The years of the first and the last of these ordered moments."""
    first, last = (moments[[0, -1]].astype("M8[Y]").astype(np.intp) + 1970).tolist()
    return first, last


def _spans(clock: Clock, moments: Moments) -> tuple[Moments, Moments]:
    """The first day of each moment's step, and the day after its last. A date may name the start or the end."""
    days = moments.astype("M8[D]")
    if clock.unit == MONTH and clock.step >= 1:
        months = (days - np.timedelta64(round(clock.origin), "ms")).astype("M8[M]")
        step = np.timedelta64(round(clock.step), "M")
        starts = np.where(days - months < 14 * DAY, months, months + np.timedelta64(1, "M") - step)
        return starts.astype("M8[D]"), (starts + step).astype("M8[D]")
    length = max(round(clock.length / DAY_LENGTH), 1) * DAY
    weekdays = (days.astype(np.intp) + 3) % 7
    are_ends = clock.step % (7 * DAY_LENGTH) == 0 and np.median(weekdays) >= _FRIDAY
    starts = days + DAY - length if are_ends else days
    return starts, starts + length


def _look_up(place: str, first: int, last: int) -> list[tuple[np.datetime64, str]]:
    """The days and the names of a place's holidays in these years, in order."""
    try:
        import holidays
    except ImportError as error:
        raise OptionError(f"{option_name('holidays')} needs a package. Run `pip install holidays`.") from error
    code, _, region = place.replace("_", "-").partition("-")
    supported = holidays.list_supported_countries() | holidays.list_supported_financial()
    if (regions := supported.get(code := code.upper())) is None:
        raise OptionError(
            f"{option_name('holidays')} takes a country's code, such as 'ES' or 'US-CA', not {shown(place)}."
        )
    if region and region not in regions and (region := region.upper()) not in regions:
        raise OptionError(
            f"The holidays of {code} have no region {shown(region)}. They have: {', '.join(regions) or 'none'}."
        )
    # It warns of years whose lunar holidays are not yet known, and most of ours are only kept in store.
    with warnings.catch_warnings(action="ignore"):
        found = holidays.country_holidays(code, region or None, range(first, last + 1), language="en_US")
    return [(np.datetime64(day, "D"), name) for day in sorted(found) for name in found.get_list(day)]
