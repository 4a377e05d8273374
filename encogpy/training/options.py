"""The arguments of the trainers. Those that decide the weights are in methods/options.py, for checkpoints."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY
from typing import Any

from numpy.typing import ArrayLike

from encogpy.engines.select import ENGINE_NAMES
from encogpy.errors import OptionError
from encogpy.methods.options import TrainingOptions
from encogpy.nn.bundle import Bundle
from encogpy.nn.dataset import Dataset
from encogpy.nn.equations.equation import Equation
from encogpy.nn.network import FlatNetwork
from encogpy.runtime.devices import Device
from encogpy.runtime.mpi import ranks_of
from encogpy.support.options.declaring import Converted, OptionSet, declare, option_set, positional_set, required
from encogpy.support.options.kinds import ByteCount, Choice, Kind, Switch, WholeNumber


class _Equations(Kind):
    """One equation, or a list of them."""

    def check(self, keyword: str, value: Any) -> tuple[Equation, ...]:
        listed = tuple(value) if isinstance(value, Iterable) else () if value is None else (value,)
        if wrong := [item for item in listed if not isinstance(item, Equation)]:
            raise OptionError(f"Expected an Equation, not a {type(wrong[0]).__name__}. Use Equation(residual, points).")
        return listed


@option_set
class Placement(OptionSet):
    """Where the work runs. No file stores it. Give it to a trainer as `**placement.keywords()`."""

    device: str | Device = declare(
        "auto", Kind(), "auto, gpu, cpu, numpy, or one device, by an id such as gpu:1. Only auto falls back to another."
    )
    engine: str = declare(
        "auto", Choice(choices=ENGINE_NAMES), "The family of kernels. auto takes the fastest that suits the job."
    )
    memory_limit: int | None = declare(
        None, ByteCount(), "The most bytes to take on the device. Data that does not fit is streamed."
    )


@option_set
class TrainerOptions(Placement, TrainingOptions):
    """The keywords that both trainers take."""

    profile: bool = declare(False, Switch(), "Record the time of each kernel, for the trainer's profile.")
    comm: Any = declare(None, Kind(), "An mpi4py communicator. Each of its ranks gives its own rows.")
    expected_iterations: int | None = declare(
        None,
        WholeNumber(at_least=1),
        "About how long the run will be, so that engine auto can weigh the time to compile. It sets no limit.",
    )


@option_set
class _CheckedOnAllRanks(TrainerOptions):
    """A trainer's arguments are checked before it meets the other ranks, who would wait for one that has failed."""

    def __post_init__(self) -> None:
        try:
            super().__post_init__()
        except OptionError:
            with ranks_of(self.comm).together():
                raise


_DATA_HELP = "The training rows, which are copied to the device once. Under MPI, a rank with no rows gives None."


@positional_set
class TrainerArguments(_CheckedOnAllRanks):
    """All that `Trainer` takes."""

    net: FlatNetwork | Bundle = required(Kind(), "The network, or a `TableModel` of one. It is trained in place.")
    data: Dataset | None = required(Kind(), f"{_DATA_HELP} With `equations` there need be none.")
    _: KW_ONLY
    equations: Converted[Equation | Iterable[Equation], tuple[Equation, ...]] = declare(
        (), _Equations(), "Differential equations, whose residuals are added to the loss."
    )


@positional_set
class EnsembleTrainerArguments(_CheckedOnAllRanks):
    """All that `EnsembleTrainer` takes."""

    nets: Iterable[FlatNetwork] = required(Kind(), "Networks of one shape, or a model, trained in place.")
    data: Dataset | None = required(Kind(), _DATA_HELP)
    _: KW_ONLY
    sample_weight: ArrayLike | None = declare(
        None,
        Kind(),
        "Networks by rows. It multiplies the data's own weights: zeros and ones make folds, and counts bootstraps.",
    )
    part_options: Iterable[Mapping[str, Any]] | None = declare(
        None,
        Kind(),
        "For each part of a mixture, a dict of the options from `method` to `freeze` that it has for itself.",
    )
