"""Users' text, made safe to print or draw."""

import re

# Control codes, line separators, what changes the direction of writing, and what XML cannot hold.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def escaped(text: str) -> str:
    """The text on one line, with each character that a terminal or a page would obey spelt as in Python."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)
