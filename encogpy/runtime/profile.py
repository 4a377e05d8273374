"""Where a run's time went."""

from dataclasses import dataclass, field

from encogpy.errors import OptionError
from encogpy.support.checks import one_of

STAGES = ("build", "upload", "run", "download")
STATISTICS = ("mean", "total", "last")


@dataclass(frozen=True)
class KernelTimes:
    """One row of a profile.

    Attributes
    ----------
    kernel, device : str
        The kernel's name, and the id of the device that ran it.
    calls : int
        How often it was launched.
    build, upload, run, download : float
        The seconds to compile it, to copy its input to the device, to run it, and to copy its results back.
    """

    kernel: str
    device: str
    calls: int
    build: float
    upload: float
    run: float
    download: float


def _zeros() -> dict[str, float]:
    return dict.fromkeys(STAGES, 0.0)


@dataclass
class Tally:
    calls: int = 0
    total: dict[str, float] = field(default_factory=_zeros)
    last: dict[str, float] = field(default_factory=_zeros)
    # Builds and uploads belong to the call that follows them.
    coming: dict[str, float] = field(default_factory=_zeros)


class Recorder:
    """What the runtime writes to. Users read it through a Profile."""

    def __init__(self) -> None:
        self.tallies: dict[tuple[str, str], Tally] = {}
        self.passed_over: dict[str, str] = {}

    def record(self, kernel: str, device: str, stage: str, seconds: float) -> None:
        """Add the time of one of the STAGES to a kernel's tally."""
        tally = self.tallies.setdefault((kernel, device), Tally())
        tally.total[stage] += seconds
        (tally.last if stage == "download" else tally.coming)[stage] += seconds
        if stage == "run":
            tally.calls += 1
            tally.last, tally.coming = tally.coming, _zeros()


class Profile:
    """The time by kernel and device, kept up to date as work runs. Print it to see the table.

    Kernels are timed by the device, and the rest by the host. An upload counts towards the next kernel
    that uses its buffer, and a download towards the last that did.

    A trainer with `profile=True` has one as `trainer.profile`. The functions of `encogpy.linalg` add their times
    to one that they are given.

    Parameters
    ----------
    recorder : Recorder, optional
        The record to show. Leave it out for a new, empty profile.

    Examples
    --------
    >>> import encogpy as eg
    >>> trainer = eg.Trainer(eg.FlatNetwork([1, 1]), eg.Dataset([[1]], [2]), device="numpy", profile=True)
    >>> loss = trainer.iterate(3)
    >>> [(row.kernel, row.calls) for row in trainer.profile.rows()]
    [('numpy', 3)]
    """

    def __init__(self, recorder: Recorder | None = None) -> None:
        self._recorder = recorder or Recorder()

    def __str__(self) -> str:
        return self.table()

    @property
    def passed_over(self) -> dict[str, str]:
        """The devices and engines that "auto" did not take, each with the reason."""
        return dict(self._recorder.passed_over)

    def rows(self, statistic: str = "mean") -> list[KernelTimes]:
        """Return the times as numbers.

        Parameters
        ----------
        statistic : {"mean", "total", "last"}
            The mean of a call, the total of all calls, or the last call.

        Returns
        -------
        list of KernelTimes
            A row for each kernel and device, in seconds.

        Raises
        ------
        OptionError
            If there is no such statistic.
        """
        one_of("statistic", statistic, STATISTICS)
        rows = []
        for (kernel, device), tally in self._recorder.tallies.items():
            times = tally.last if statistic == "last" else tally.total
            divisor = max(tally.calls, 1) if statistic == "mean" else 1
            rows.append(KernelTimes(kernel, device, tally.calls, *(times[stage] / divisor for stage in STAGES)))
        return rows

    def table(self, statistic: str = "mean") -> str:
        """Return the times as text.

        Parameters
        ----------
        statistic : {"mean", "total", "last"}
            As for `rows`.

        Returns
        -------
        str
            A line for each kernel and device, in milliseconds, and then what "auto" passed over.

        Raises
        ------
        OptionError
            If there is no such statistic.
        """
        lines = [f"{'kernel':19}{'device':8}{'calls':>10}{''.join(f'{s:>12}' for s in (*STAGES, 'all'))}"]
        for row in self.rows(statistic):
            times = [1e3 * getattr(row, stage) for stage in STAGES]
            cells = "".join(f"{time:12.3f}" for time in (*times, sum(times)))
            lines.append(f"{row.kernel:19}{row.device:8}{row.calls:10}{cells}")
        lines.append(f"Milliseconds: {'the total' if statistic == 'total' else f'the {statistic} call'}.")
        lines += [f"Passed over {name}: {reason}" for name, reason in self.passed_over.items()]
        return "\n".join(lines)


def recorder_of(profile: Profile | None) -> Recorder | None:
    """Return what adds times to a profile.

    Raises
    ------
    OptionError
        If it is something else, such as the True that a trainer takes.
    """
    if profile is not None and not isinstance(profile, Profile):
        raise OptionError(f"profile must be an encogpy.Profile(), which receives the times, not {profile!r}.")
    return profile._recorder if profile else None
