"""Rounding of counts and sizes."""


def ceil_div(a: int, b: int) -> int:
    """Divide, and round up."""
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    """The least multiple that is at least `a`."""
    return ceil_div(a, multiple) * multiple


def power_of_two_within(limit: int) -> int:
    """The largest power of two that is at most `limit`, and 1 at least."""
    return 1 << (max(1, limit).bit_length() - 1)
