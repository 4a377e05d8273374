"""The host's side of cl/common/relay.cl."""

from encogpy.runtime.devices import Limits

# The ints from one counter to the next.
COUNTER_STRIDE = 32


def can_relay(limits: Limits) -> bool:
    """Whether the groups of a launch can hand results on to each other."""
    return limits.nvidia_capability >= 80
