"""What a column tells the model file and the exports about itself. They know these forms, and no kind of column."""

from typing import NamedTuple, TypeAlias

from encogpy.support.arrays import Floats

# A cycle starts this many days early, so that rounding cannot send midnight to the end of the one before.
CYCLE_LEAD = 2.0**-20
# What a scaled logarithm is at least, and so what a number that has none becomes.
LEAST_LOGARITHM = -30.0


class Stored(NamedTuple):
    """A column as a model file holds it. A kind fills the fields that it needs. docs/file-format.md describes them.

    `categories` are distinct texts, with one of the `shares` each. `numbers` may be any list of finite numbers.
    """

    name: str
    kind: str
    center: float = 0.0
    scale: float = 1.0
    categories: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    log_mean: float = 0.0
    numbers: tuple[float, ...] = ()
    date_order: str = ""
    case_matters: bool = False
    is_tick_box: bool = False
    keeps_gaps: bool = False
    has_log_link: bool = False


class Scaled(NamedTuple):
    """A number x becomes (x - center) / scale. NaN stays NaN if `keeps_gaps`, and otherwise becomes 0.

    If `is_logarithmic`, log(x) takes the place of x, and the result is `LEAST_LOGARITHM` at least.
    """

    center: float = 0.0
    scale: float = 1.0
    is_logarithmic: bool = False
    keeps_gaps: bool = False


class OneHot(NamedTuple):
    """A code becomes one 1 among 0s. Any other number becomes `unknown`."""

    unknown: tuple[float, ...]


class Lookup(NamedTuple):
    """A code becomes that row of `rows`. Any other number becomes the last row."""

    rows: Floats


class Calendar(NamedTuple):
    """Days since 1970 become a trend, and for each period the place in that cycle, its cosine and its sine.

    The trend is (days - center) / scale, held within ±1.
    """

    center: float
    scale: float
    periods: tuple[float, ...]


# An export takes one number for each column, and makes the column's inputs from it in one of these ways.
Exported: TypeAlias = Scaled | OneHot | Lookup | Calendar
