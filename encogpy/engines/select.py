"""Which device and engine get a job.

An engine says which devices it serves and in which precision it would compute, declines what it cannot do, and
estimates the rest. "auto" takes the cheapest. To add an engine, list it in `ENGINES`.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

from encogpy.engines.engine import HALF_INPUTS, Declined, Engine, Job, Variant
from encogpy.engines.fused.cpu import FusedCpuEngine
from encogpy.engines.fused.gpu import FusedGpuEngine
from encogpy.engines.fused.tensor import FusedTensorEngine
from encogpy.engines.jets.engine import JetsEngine
from encogpy.engines.layered.engine import LayeredEngine, LayeredTensorEngine
from encogpy.engines.memory_budget import with_budget, with_smaller_budget, with_smaller_groups
from encogpy.engines.minibatch.cpu import EpochCpuEngine
from encogpy.engines.minibatch.gpu import EpochGpuEngine, EpochTensorEngine
from encogpy.engines.numpy_engine import NumpyEngine
from encogpy.engines.tuned import Sample, setting_for, setting_name, winners_on
from encogpy.engines.wired.engine import GeneralEngine
from encogpy.errors import OpenCLError, OptionError, OutOfOpenCLResources, warn
from encogpy.runtime.devices import NUMPY, Device
from encogpy.runtime.failures import OUT_OF_HOST_MEMORY, error_for
from encogpy.runtime.placing import first_working, on_device, pass_over, without_frames
from encogpy.runtime.queue import GroupLimit, OverLimit
from encogpy.support.checks import one_of

Result = TypeVar("Result")

ENGINES: dict[str, type[Engine[Any]]] = {
    engine.name: engine
    for engine in (
        FusedCpuEngine,
        FusedTensorEngine,
        LayeredTensorEngine,
        FusedGpuEngine,
        LayeredEngine,
        GeneralEngine,
        EpochGpuEngine,
        EpochTensorEngine,
        EpochCpuEngine,
        JetsEngine,
        NumpyEngine,
    )
}
ENGINE_NAMES = ("auto", *ENGINES)


def engines_for(device: Device) -> list[type[Engine[Any]]]:
    """Return the engines that serve a device."""
    return [engine for engine in ENGINES.values() if engine.serves(device)]


def ranked_offers(device: Device, job: Job) -> dict[str, list[Variant]]:
    """Return the variants of each engine that can run a job, with the cheapest engine first.

    An engine that would compute in another precision than the job's only stands in: it follows all that would not.

    Raises
    ------
    OptionError
        If every engine declines. The message has each one's reason.
    """
    offers: dict[str, list[Variant]] = {}
    stand_ins: dict[str, list[Variant]] = {}
    refusals = []
    for engine in engines_for(device):
        try:
            group = offers if engine.precision_for(device, job) == job.precision else stand_ins
            group[engine.name] = _offer_of(engine, device, job)
        except Declined as reason:
            pass_over(job.recorder, f"the {engine.name} engine", f"it {reason}")
            refusals.append(f"{engine.name} {reason}")
    if not (offers or stand_ins):
        raise OptionError(f"No engine on {device} can run this job: {'; '.join(refusals)}. Use device 'numpy'.")

    def total_cycles(offer: tuple[str, list[Variant]]) -> float:
        name, (best, *_) = offer
        return _run_cycles(ENGINES[name], device, job, best)

    return dict(sorted(offers.items(), key=total_cycles) + sorted(stand_ins.items(), key=total_cycles))


def run_on(device: str | Device, engine: str, job: Job, use: Callable[[Engine[Any]], Result]) -> Result:
    """Return what `use` makes of the best engine that works. Only "auto" moves on to another device."""
    named = ENGINES.get(one_of("engine", engine, ENGINE_NAMES))
    if device == "auto" and named and named.serves(NUMPY):
        device = NUMPY

    def order_devices(found: list[Device]) -> list[Device]:
        return sorted(found, key=lambda candidate: not named.serves(candidate)) if named else [*found, NUMPY]

    def run(chosen: Device) -> Result:
        if named and named.serves(NUMPY) != (chosen == NUMPY):
            raise OptionError(f"The {engine} engine does not run on {chosen}. Leave one of the two at 'auto'.")
        return _run_within_limits(chosen, engine, job, use)

    return on_device(device, job.precision, job.recorder, run, order_devices)


def _run_within_limits(device: Device, name: str, job: Job, use: Callable[[Engine[Any]], Result]) -> Result:
    """Plan the job again whenever the device turns out to have less memory or smaller groups than it needs."""
    attempt: Job | None = with_budget(job, device)
    failures: list[OpenCLError] = []
    while attempt:
        engine = None
        try:
            result = use(engine := _build_engine(device, name, attempt))
        except GroupLimit as error:
            if not (attempt := with_smaller_groups(attempt, error.allowed)):
                raise
            continue
        except (OutOfOpenCLResources, MemoryError) as error:
            if device == NUMPY:
                raise
            if isinstance(error, MemoryError):
                failures.append(error_for(OUT_OF_HOST_MEMORY, f"setting up {device}", ""))
            else:
                failures.append(without_frames(error))
            attempt = with_smaller_budget(attempt, engine)
            continue
        # An engine may need its rows on the device to keep its word, and only loading them shows whether they fit.
        if name == "auto" and attempt.may_be_persistent and engine.precision != engine.precision_for(device, attempt):
            del result
            attempt = replace(attempt, may_be_persistent=False)
            continue
        if failures:
            warn_of_shortage(failures[0])
        if job.precision == "half" and engine.precision != "half":
            warn(f"Running in {engine.precision}: {_explain_no_half(engine, job)}.")
        return result
    raise failures[-1]


def warn_of_shortage(failure: OpenCLError) -> None:
    """Say that the device ran out of memory, unless it was only a limit that the user or a kernel set."""
    if not isinstance(failure, OverLimit | GroupLimit):
        warn(f"Going on in smaller slices. {str(failure).partition('. ')[0]}.")


def settings_of(engine: type[Engine[Any]], device: Device, job: Job) -> dict[str, list[Variant]]:
    """Return an engine's default setting and then its tilings, by name. There are none if it declines the job."""
    try:
        settings = {setting_name(device, engine.name): _variants_of(engine, device, job)}
    except Declined:
        return {}
    for tiling, variant in engine.tilings(device, job).items():
        settings[setting_name(device, engine.name, tiling)] = [variant]
    return settings


def sample_of(device: Device, job: Job) -> Sample:
    """Describe a job as the results of tuning are keyed."""
    default_engine, *_ = ranked_offers(device, replace(job, recorder=None, expected_steps=None))
    return Sample.of(job, default_engine)


def _build_engine(device: Device, name: str, job: Job) -> Engine[Any]:
    """Build the engine that tuning found for such a job, or else the default."""
    if job.setting is None:
        winners = winners_on(device) if name == "auto" and device != NUMPY else []
        job = replace(job, setting=setting_for(sample_of(device, job), winners) if winners else "")
    if job.setting and job.setting.endswith(device.name):
        tuned = ENGINES.get(job.setting.partition(" ")[0])
        # A setting of another device, or one that does not fit this job or its memory, leaves the default.
        if tuned and name in ("auto", tuned.name) and (variants := settings_of(tuned, device, job).get(job.setting)):
            with suppress(OpenCLError):
                engine = _build_first(variants)
                pass_over(job.recorder, "the default engine", f"`encogpy tune` or the checkpoint chose {job.setting}")
                return engine
    return _build_default(device, name, replace(job, setting=""))


def _build_default(device: Device, name: str, job: Job) -> Engine[Any]:
    """Build the named engine, or with "auto" the cheapest that the driver accepts."""
    try:
        offers = ranked_offers(device, job) if name == "auto" else {name: _offer_of(ENGINES[name], device, job)}
    except Declined as reason:
        raise OptionError(f"The {name} engine {reason}. Use engine 'auto'.") from None

    failures: dict[str, Exception] = {}
    for offered, variants in offers.items():
        try:
            engine = _build_first(variants)
        except OpenCLError as error:
            if isinstance(error, GroupLimit) and error.allowed < job.largest_group:
                raise  # The job is planned again, for smaller groups.
            failures[offered] = without_frames(error)
            continue
        if name == "auto" and variants[0].is_shared:
            engine.payback_steps = _payback_steps(device, job, offered, offers)
        faster = f"{offered} is expected to be faster{', with compiling counted' * bool(engine.payback_steps)}"
        for other in (other for other in offers if other != offered):
            pass_over(job.recorder, f"the {other} engine", failures.get(other, faster))
        for failed, failure in failures.items():
            warn(f"Running the slower {offered} engine, because {failed} failed. {failure}")
        return engine
    raise list(failures.values())[-1]


def _build_first(variants: list[Variant]) -> Engine[Any]:
    return first_working(variants, lambda variant: variant.make().tried_out())


def _variants_of(engine: type[Engine[Any]], device: Device, job: Job) -> list[Variant]:
    """Return at least one way for an engine to run a job, or raise Declined."""
    if lacking := [feature for feature in job.features if feature not in engine.supports]:
        raise Declined(f"does not support {lacking[0]}")
    if not (variants := list(engine.variants(device, job))):
        raise Declined(f"has no plan for {device}")
    return variants


def _offer_of(engine: type[Engine[Any]], device: Device, job: Job) -> list[Variant]:
    """An engine's variants, after its shared one if the job is too short to compile for."""
    variants = _variants_of(engine, device, job)
    shared = engine.shared_variant(device, job) if job.expected_steps is not None else None
    if shared and _run_cycles(engine, device, job, shared) < _run_cycles(engine, device, job, variants[0]):
        return [shared, *variants]
    return variants


def _run_cycles(engine: type[Engine[Any]], device: Device, job: Job, variant: Variant) -> float:
    """The cost of a job with its compiling or, if it does not say how long it is, that of a step."""
    if job.expected_steps is None:
        return variant.cycles
    return (0 if variant.is_shared else engine.build_cycles(device)) + job.expected_steps * variant.cycles


def _payback_steps(device: Device, job: Job, running: str, offers: dict[str, list[Variant]]) -> float:
    """The fewest steps in which a kernel for this shape would save the cost of compiling it."""
    precision = ENGINES[running].precision_for(device, job)
    paybacks = (
        ENGINES[name].build_cycles(device) / saved
        for name, variants in offers.items()
        if ENGINES[name].precision_for(device, job) == precision
        for variant in islice((variant for variant in variants if not variant.is_shared), 1)
        if (saved := offers[running][0].cycles - variant.cycles) > 0
    )
    return min(paybacks, default=math.inf)


def _explain_no_half(engine: Engine[Any], job: Job) -> str:
    if job.takes_half:
        return f"the {engine.name} engine {engine.explain_no_half()}"
    low, high = HALF_INPUTS
    return f"half precision needs a largest input between {low:g} and {high:g}, and it is {job.largest_input:g}"
