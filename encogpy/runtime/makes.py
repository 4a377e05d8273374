"""What the makes of GPU have, and OpenCL does not tell. The figures are from their makers' guides."""

import re
from typing import NamedTuple


class Make(NamedTuple):
    """A unit is where a work group runs, and has 64 to 128 lanes."""

    # The driver's "compute units" that make one.
    reported_units: int = 1
    # The local memory that the groups on a unit share. With 0, it is what one group may have.
    unit_kilobytes: int = 0
    # The registers of 32 bits that an item can have, at the unit's full speed.
    item_registers: int = 128


UNKNOWN_MAKE = Make()
# By vendor and name. The first that matches counts.
_MAKES = {
    "^NVIDIA": Make(item_registers=255),
    # AMD's have 256 registers, but its compiler keeps many addresses in them, and spills from plans that want all.
    # RDNA's drivers count pairs of compute units, and a group may use both of a pair.
    r"^(AMD|Advanced Micro).* gfx1\d{3}": Make(unit_kilobytes=128, item_registers=192),
    "^(AMD|Advanced Micro)": Make(item_registers=192),
    # Intel's count execution units of eight lanes. With more than 64 registers, a kernel runs at half the width.
    "^Intel": Make(reported_units=8, item_registers=64),
    "^Apple": Make(unit_kilobytes=60),
    "^ARM": Make(item_registers=64),
}


def make_of(vendor: str, name: str) -> Make:
    """Return the facts about a GPU, or cautious ones if its maker is not known."""
    return next((make for pattern, make in _MAKES.items() if re.search(pattern, f"{vendor} {name}")), UNKNOWN_MAKE)
