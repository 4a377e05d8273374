"""The names of months and weekdays, whatever the locale, which the formats %b and %a would follow."""

from collections import defaultdict

MONTHS = "january february march april may june july august september october november december"
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
# German, French, Spanish, Italian, Portuguese and Dutch.
_OTHER_MONTHS = (
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "januari februari maart april mei juni juli augustus september oktober november december",
)


def _number_names(*languages: str) -> dict[str, int]:
    """Each name's number from 1, also by any start of three letters or more that only one number has."""
    numbers = defaultdict(set)
    for names in languages:
        for number, name in enumerate(names.split(), start=1):
            for length in range(3, len(name) + 1):
                numbers[name[:length]].add(number)
    return {name: found.pop() for name, found in numbers.items() if len(found) == 1}


_MONTH_NUMBERS = _number_names(MONTHS, *_OTHER_MONTHS) | {"mrz": 3, "mrt": 3}
_WEEKDAY_NUMBERS = _number_names(WEEKDAYS)


def month_named(text: str) -> int | None:
    """The month from 1 to 12 that a text names, in full or in short, or None. Its number may stand before the name."""
    name = text.lstrip("0123456789-_. ")
    number = _MONTH_NUMBERS.get(name.lower().removesuffix("."))
    return number if text.removesuffix(name).strip("-_. ").lstrip("0") == str(number) or name == text else None


def weekday_named(text: str) -> int | None:
    """The weekday that a text names, from 1 for Monday, or None."""
    return _WEEKDAY_NUMBERS.get(text.lower().removesuffix("."))
