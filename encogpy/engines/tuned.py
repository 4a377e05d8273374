"""What `encogpy tune` found on a device, and which of it holds for a job.

A setting names an engine, perhaps one of its tilings, and the device. The empty setting is the default.
"""

import hashlib
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from encogpy._version import __version__
from encogpy.engines.engine import Job
from encogpy.errors import warn
from encogpy.runtime.devices import Device
from encogpy.runtime.driver import cache_home, caches_are_off

# A setting that was this much faster than the default also serves jobs that are only near its own.
_CLEAR_GAIN = 1.25
_pinned = ContextVar[str | None]("pinned", default=None)


def setting_name(device: Device, engine: str, tiling: str = "") -> str:
    """Return a setting as tuning results and checkpoints store it."""
    return f"{engine} with {tiling} on {device.name}" if tiling else f"{engine} on {device.name}"


@contextmanager
def pinned(setting: str) -> Iterator[None]:
    """Trainers that are made inside take this setting, whatever has been found since."""
    token = _pinned.set(setting)
    try:
        yield
    finally:
        _pinned.reset(token)


def pinned_setting() -> str | None:
    """Return the setting that `pinned` has fixed, if any."""
    return _pinned.get()


@dataclass(frozen=True)
class Sample:
    """A job, as far as its speed goes. Those of another `kind` say nothing about it."""

    kind: str
    widths: list[int]
    rows: int
    members: int

    @classmethod
    def of(cls, job: Job, default_engine: str) -> Self:
        """Describe a job that "auto" would give to this engine."""
        precision = "float32" if job.precision == "half" and not job.takes_half else job.precision
        kind = (precision, "batches" if job.is_batched else "whole", default_engine, *sorted(job.features))
        return cls(", ".join(kind), [*job.topology.widths], job.rows, job.members)

    def distance(self, other: "Sample") -> float:
        """It is 1 at twice the width or the members, four times the rows or the weights, or two more layers."""
        measures = zip(self._measures(), other._measures(), strict=True)
        return max(abs(ours - theirs) for ours, theirs in measures) if self.kind == other.kind else math.inf

    def _measures(self) -> list[float]:
        weights = sum(a * b for a, b in zip(self.widths, self.widths[1:], strict=False))
        return [*map(math.log2, (max(self.widths), self.members, self.rows**0.5, weights**0.5)), len(self.widths) / 2]


@dataclass(frozen=True)
class Winner:
    """`gain` is its speed over the default's."""

    sample: Sample
    setting: str
    gain: float


def file_of(device: Device) -> Path:
    """Another driver or release has other kernels, so it starts afresh."""
    key = "\0".join((device.platform, device.name, device.driver, __version__))
    return cache_home() / "encogpy" / f"tuned-{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"


def winners_on(device: Device) -> list[Winner]:
    """Read what tuning has found on a device. A damaged file gives nothing, with a warning."""
    if caches_are_off():
        return []
    try:
        stored = json.loads(file_of(device).read_bytes())
        winners = [Winner(Sample(**entry["sample"]), str(entry["setting"]), float(entry["gain"])) for entry in stored]
        # Measuring a distance shows whether a sample's numbers are sound.
        return [winner for winner in winners if winner.sample.distance(winner.sample) == 0]
    except OSError:
        return []
    except (ValueError, TypeError, KeyError, OverflowError):
        warn(f"{file_of(device)} is damaged, so the defaults are used. Delete it, or run `encogpy tune` again.")
        return []


def as_stored(winners: list[Winner]) -> bytes:
    """Return the contents of a device's file of results."""
    return json.dumps([asdict(winner) for winner in winners], indent=1).encode()


def setting_for(sample: Sample, winners: list[Winner]) -> str:
    """The nearest job that was measured decides, also where the default won."""
    nearest = min(winners, key=lambda winner: sample.distance(winner.sample))
    distance = sample.distance(nearest.sample)
    is_same = sample.widths == nearest.sample.widths and distance <= 0.25
    return nearest.setting if is_same or (distance <= 1 and nearest.gain >= _CLEAR_GAIN) else ""
