"""Rounding of counts and sizes."""


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def power_of_two_within(limit: int) -> int:
    return 1 << (max(1, limit).bit_length() - 1)
