"""Which device and engine get a job."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from encogpy.engines.engine import Declined, Engine, Job, Variant
from encogpy.engines.fused.cpu import FusedCpuEngine
from encogpy.engines.fused.gpu import FusedGpuEngine
from encogpy.engines.fused.tensor import FusedTensorEngine
from encogpy.engines.layered.engine import LayeredEngine, LayeredTensorEngine
from encogpy.engines.memory_budget import with_budget, with_smaller_budget, with_smaller_groups
from encogpy.engines.minibatch.cpu import EpochCpuEngine
from encogpy.engines.minibatch.gpu import EpochGpuEngine
from encogpy.engines.numpy_engine import NumpyEngine
from encogpy.engines.opencl import HALF_INPUTS, takes_half
from encogpy.engines.tuned import Sample, setting_for, setting_name, winners_on
from encogpy.engines.wired.engine import GeneralEngine
from encogpy.errors import OpenCLError, OptionError, OutOfOpenCLResources, warn
from encogpy.runtime.devices import NUMPY, Device, limits_of
from encogpy.runtime.failures import OUT_OF_HOST_MEMORY, error_for
from encogpy.runtime.placing import first_working, on_device, pass_over, without_frames
from encogpy.runtime.queue import GroupLimit, OverLimit
from encogpy.support.checks import one_of

Result = TypeVar("Result")

ENGINES: dict[str, type[Engine[Any]]] = {
    engine.name: engine
    for engine in (
        GeneralEngine,
        NumpyEngine,
        FusedCpuEngine,
        FusedGpuEngine,
        EpochCpuEngine,
        EpochGpuEngine,
        FusedTensorEngine,
        LayeredEngine,
        LayeredTensorEngine,
    )
}
ENGINE_NAMES = ("auto", *ENGINES)
# As "auto", but with the kernel that serves all shapes first: for jobs that end sooner than a tuned one compiles.
PRECOMPILED = "auto, general first"
_AUTOMATIC = ("auto", PRECOMPILED)
_TENSOR_NAMES = (FusedTensorEngine.name, LayeredTensorEngine.name)


def engines_for(device: Device) -> list[type[Engine[Any]]]:
    """The engines that are meant for a device."""
    if device == NUMPY:
        return [NumpyEngine]
    if device.kind == "cpu":
        return [FusedCpuEngine, LayeredEngine, GeneralEngine, EpochCpuEngine]
    tensor: list[type[Engine[Any]]]
    tensor = [FusedTensorEngine, LayeredTensorEngine] if limits_of(device).has_tensor_cores else []
    return [*tensor, FusedGpuEngine, LayeredEngine, GeneralEngine, EpochGpuEngine, EpochCpuEngine]


def run_on(device: str | Device, engine: str, job: Job, use: Callable[[Engine[Any]], Result]) -> Result:
    """Return what `use` makes of the best engine that works. Only "auto" moves on to another device."""
    if engine != PRECOMPILED:
        one_of("engine", engine, ENGINE_NAMES)
    if device == "auto" and engine == NumpyEngine.name:
        device = NUMPY

    def candidates(found: list[Device]) -> list[Device]:
        found.sort(key=lambda device: engine == FusedCpuEngine.name and device.kind != "cpu")
        return [*found, NUMPY] if engine in _AUTOMATIC else found

    return on_device(device, job.precision, job.recorder, lambda own: _fitted(own, engine, job, use), candidates)


def _fitted(device: Device, name: str, job: Job, use: Callable[[Engine[Any]], Result]) -> Result:
    """Plan with less memory each time that the device runs out."""
    if name not in _AUTOMATIC and (name == NumpyEngine.name) != (device == NUMPY):
        raise OptionError(f"The {name} engine does not run on {device}. Leave one of the two at 'auto'.")
    attempt: Job | None = with_budget(job, device)
    failures: list[OpenCLError] = []
    while attempt:
        engine = None
        try:
            result = use(engine := _engine_on(device, name, attempt))
        except GroupLimit as error:
            if not (attempt := with_smaller_groups(attempt, error.allowed)):
                raise
            continue
        except (OutOfOpenCLResources, MemoryError) as error:
            if device == NUMPY:
                raise
            failures.append(
                error_for(OUT_OF_HOST_MEMORY, f"setting up {device}", "")
                if isinstance(error, MemoryError)
                else without_frames(error)
            )
            attempt = with_smaller_budget(attempt, engine)
            continue
        if failures:
            warn_of_shortage(failures[0])
        # Whether epoch_gpu takes halves is known only once it has its rows.
        if job.precision == "half" and engine.precision != "half":
            warn(f"Running in {engine.precision}: {_why_not_half(engine, job)}.")
        return result
    raise failures[-1]


def warn_of_shortage(failure: OpenCLError) -> None:
    if not isinstance(failure, OverLimit | GroupLimit):
        warn(f"Going on in smaller slices. {str(failure).partition('. ')[0]}.")


def settings_of(kind: type[Engine[Any]], device: Device, job: Job) -> dict[str, list[Variant]]:
    """An engine's own choice, and then its tilings. There are none if it declines the job."""
    try:
        own = {setting_name(device, kind.name): _variants(kind, device, job)}
    except Declined:
        return {}
    return own | {setting_name(device, kind.name, name): [one] for name, one in kind.tilings(device, job).items()}


def sample_of(device: Device, job: Job) -> Sample:
    return Sample.of(job, next(iter(_auto_offers(device, replace(job, recorder=None)))))


def _engine_on(device: Device, name: str, job: Job) -> Engine[Any]:
    if job.setting is None:
        winners = winners_on(device) if name == "auto" and device != NUMPY else []
        job = replace(job, setting=setting_for(sample_of(device, job), winners) if winners else "")
    if job.setting and job.setting.endswith(device.name):
        tuned = ENGINES.get(job.setting.partition(" ")[0])
        # A setting of another device, or one that does not fit this job or its memory, leaves the default.
        if tuned and name in ("auto", tuned.name) and (variants := settings_of(tuned, device, job).get(job.setting)):
            with suppress(OpenCLError):
                engine = first_working(variants, lambda variant: variant.make().tried_out())
                pass_over(job.recorder, "the default engine", f"`encogpy tune` chose {job.setting}")
                return engine
    return _default_engine(device, name, replace(job, setting=""))


def _default_engine(device: Device, name: str, job: Job) -> Engine[Any]:
    try:
        offers = _auto_offers(device, job) if name in _AUTOMATIC else {name: _variants(ENGINES[name], device, job)}
    except Declined as reason:
        raise OptionError(f"The {name} engine {reason}. Use engine 'auto'.") from None

    if name == PRECOMPILED:
        offers = dict(sorted(offers.items(), key=lambda offer: offer[0] != GeneralEngine.name))

    failures: dict[str, Exception] = {}
    for offered, variants in offers.items():
        try:
            engine = first_working(variants, lambda variant: variant.make().tried_out())
        except OpenCLError as error:
            if isinstance(error, GroupLimit) and error.allowed < job.largest_group:
                raise  # The job is planned again, for smaller groups.
            failures[offered] = without_frames(error)
            continue
        for other in (other for other in offers if other != offered):
            pass_over(job.recorder, f"the {other} engine", failures.get(other, f"{offered} is expected to be faster"))
        for failed, failure in failures.items():
            warn(f"Running the slower {offered} engine, because {failed} failed. {failure}")
        return engine
    raise list(failures.values())[-1]


def _variants(kind: type[Engine[Any]], device: Device, job: Job) -> list[Variant]:
    if lacking := [feature for feature in job.features if feature not in kind.supports]:
        raise Declined(f"does not support {lacking[0]}")
    if not (variants := list(kind.variants(device, job))):
        raise Declined(f"has no plan for {device}")
    return variants


def _auto_offers(device: Device, job: Job) -> dict[str, list[Variant]]:
    """The variants of each engine that can run a job, with the engine that should be fastest first."""
    offers = {}
    for kind in (kinds := engines_for(device)):
        try:
            offers[kind.name] = _variants(kind, device, job)
        except Declined as reason:
            pass_over(job.recorder, f"the {kind.name} engine", f"it {reason}")
            if kind is kinds[-1] and not offers:
                raise OptionError(f"Even the {kind.name} engine {reason}. Use device 'numpy'.") from None

    def rank(name: str) -> tuple[bool, bool, bool, bool, float]:
        cycles, has_tensor_cores = offers[name][0].cycles, LayeredTensorEngine.name in offers
        # Outside mini-batches, the epoch engines are there for what no other supports.
        is_last_resort = name in (EpochCpuEngine.name, EpochGpuEngine.name) and cycles == math.inf
        epoch_in_half = name == EpochGpuEngine.name and has_tensor_cores and job.ranks.size == 1
        in_half = takes_half(job) and (name in _TENSOR_NAMES or epoch_in_half)
        # Where there are tensor cores, their products beat the portable ones at every size.
        stands_in = name == LayeredEngine.name and has_tensor_cores
        return is_last_resort, name == GeneralEngine.name, not in_half, stands_in, cycles

    return {name: offers[name] for name in sorted(offers, key=rank)}


def _why_not_half(engine: Engine[Any], job: Job) -> str:
    if takes_half(job) and isinstance(engine, EpochGpuEngine) and engine.queue.limits.has_tensor_cores:
        return (
            f"the {engine.name} engine has half precision only for training in one process, with all rows on the "
            f"device, and at most {engine.most_batch_rows:,} in a step"
        )
    if takes_half(job):
        return f"the {engine.name} engine on {engine.device} has no half precision"
    low, high = HALF_INPUTS
    return f"half precision needs a largest input between {low:g} and {high:g}, and it is {job.largest_input:g}"
