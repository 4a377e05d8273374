"""What the text in a table's cell means: a missing value, a number or a label."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

# Missing values in any column. Spellings that can be labels, such as "None", "Na" or "-", are so only among numbers.
MISSING_TEXTS = frozenset(
    {"", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "#N/A", "<NA>", "NaT", "?", "\\N"}
)
_MISSING_AMONG_NUMBERS = {text.casefold() for text in MISSING_TEXTS}
_MISSING_AMONG_NUMBERS |= {"none", "nil", "missing", ".", "-", "--", "\u2013", "\u2014"}

# A spreadsheet runs a cell that starts with one of these, unless an apostrophe stands before it.
FORMULA_STARTS = ("=", "+", "-", "@")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b"))
# The minus sign, and the full-width letters and digits of East Asian keyboards.
_TO_ASCII = {0x2212: ord("-"), **{code + 0xFEE0: code for code in range(0x21, 0x7F)}}

_CURRENCY = r"(?:US|[ACR]|AU|CA|HK|NZ)?\$|[€£¥₹₩₽₺₪₫₱₦₴฿\uffe5]"
_SYMBOL = f"{_CURRENCY}|%"
# Where these stand before an amount, decimals follow a point.
_POINT_CURRENCIES = frozenset({"$", "US$", "£", "¥", "\uffe5", "₹", "₩"})
# A spreadsheet's accounting format puts the currency before the bracket, and writes 0 as a dash.
_ACCOUNTING = re.compile(rf"(?P<symbol>{_CURRENCY}) ?(?:\((?P<amount>[\d.,]+)\)|-)")
_GROUPED_AMOUNT = re.compile(rf"[-+(\u2212]*(?P<symbol>{_CURRENCY})[-( ]*(?P<thousands>[1-9]\d{{0,2}}),\d{{3}}\)?")
_NUMBERS = {
    mark: re.compile(
        rf"(?P<open>\()?(?P<sign>[-+]?)(?:(?P<before>{_SYMBOL}) ?(?P<late_sign>-?))?"
        rf"(?P<whole>\d*|[1-9]\d{{0,2}}(?P<group>[{other} '\u2019])\d{{3}}(?:(?P=group)\d{{3}})*)"
        rf"(?:[{mark}](?P<fraction>\d*))?(?:[eE](?P<exponent>[-+]?\d+))? ?(?P<after>{_SYMBOL})?(?(open)\))"
    )
    for mark, other in (".,", ",.")
}
_TIME_OF_DAY = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?", re.IGNORECASE)
# The symbol of a time of day or a duration, whose value is in hours.
CLOCK = ":"
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]+)?(e[-+]?[0-9]{1,2})?")
_WHOLE_NUMBER = re.compile(r"(-?)0*(\d+?)(?:\.0*)?")


class Number(NamedTuple):
    """A cell's value, and the currency or percent sign that stood beside it, or `CLOCK` for hours."""

    value: float
    symbol: str


def cleaned(text: str) -> str:
    """The text without the differences that its writer could not see."""
    text = " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())
    return text[1:] if text[:1] == "'" and text[1:].startswith(FORMULA_STARTS) else text


def key_of(label: str) -> str:
    """What labels share that differ only in case, width or a final point, or in how they write a whole number."""
    label = label.translate(_TO_ASCII)
    whole = _WHOLE_NUMBER.fullmatch(label)
    return whole[1] + whole[2] if whole else label.casefold().removesuffix(".") or label


def name_key(name: str) -> str:
    """What columns' names share that differ only in case, spacing, or the sign of a comment before them."""
    return cleaned(name).casefold().lstrip("# ") or name


def is_missing_among_numbers(text: str) -> bool:
    """Whether a text stands for a missing value in a column of numbers or dates."""
    return text.casefold() in _MISSING_AMONG_NUMBERS


def number_in(text: str, decimal: str) -> Number | None:
    """Read a number, or a time of day as hours.

    Parameters
    ----------
    text
        Cleaned text. Its thousands may be grouped, and a negative may stand in brackets.
    decimal
        The decimal mark, "." or ",".

    Returns
    -------
    Number or None
        None if the text is no number with that mark.

    Examples
    --------
    >>> number_in("($1,200.50)", "."), number_in("1.200,5", ","), number_in("1.200,5", ".")
    (Number(value=-1200.5, symbol='$'), Number(value=1200.5, symbol=''), None)
    """
    if ":" in text and (time := _TIME_OF_DAY.fullmatch(text)):
        hour = int(time[1]) % 12 + 12 * (time[4].lower() == "pm") if time[4] else int(time[1])
        return Number(hour + int(time[2]) / 60 + float(time[3] or 0) / 3600, CLOCK)
    if text.endswith((")", "-")) and (booked := _ACCOUNTING.fullmatch(text)):
        text = f"({booked['symbol']}{booked['amount']})" if booked["amount"] else f"{booked['symbol']}0"
    found = _NUMBERS[decimal].fullmatch(text if text.isascii() else text.translate(_TO_ASCII))
    if not found or not (found["whole"] or found["fraction"]):
        return None
    whole = found["whole"].replace(found["group"] or " ", "")
    value = float(f"0{whole}.{found['fraction'] or 0}e{found['exponent'] or 0}")
    negative = found["open"] or "-" in (found["sign"], found["late_sign"])
    return Number(-value if negative else value, (found["before"] or "") + (found["after"] or ""))


def is_number(text: str) -> bool:
    """Whether a cleaned text is a number with either decimal mark."""
    return any(number_in(text, decimal) for decimal in _NUMBERS)


def is_plain_number(text: str) -> bool:
    """Whether Python's `float` reads it, as a finite number."""
    return _PLAIN_NUMBER.fullmatch(text) is not None


def reads_two_ways(text: str) -> bool:
    """Whether a text is another number with each decimal mark, as 1,234 and 1.234 are."""
    readings = [number_in(text, mark) for mark in _NUMBERS] if "," in text or "." in text else [None]
    return all(readings) and readings[0] != readings[1]


def are_grouped_amounts(texts: Iterable[str]) -> bool:
    """Whether money such as $67,349 shows that commas group thousands. €1,789 alone may be the price of a litre."""
    amounts = filter(None, map(_GROUPED_AMOUNT.fullmatch, texts))
    return any(amount["symbol"] in _POINT_CURRENCIES or len(amount["thousands"]) > 1 for amount in amounts)


def votes_of(texts: Iterable[str]) -> Counter[str]:
    """How many of these cleaned texts need each decimal mark."""
    readings = ([mark for mark in _NUMBERS if number_in(text, mark)] for text in texts if "," in text or "." in text)
    return Counter(marks[0] for marks in readings if len(marks) == 1)


def commonest(votes: Counter[str]) -> str | None:
    """The text with the most votes, or None if there are none."""
    return max(votes, key=votes.__getitem__, default=None)
