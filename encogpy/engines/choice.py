"""Which device and engine get a job."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from encogpy.engines.base import Declined, Engine, Job, Optimizer
from encogpy.engines.fused_cpu import FusedCpuEngine
from encogpy.engines.fused_gpu import FusedGpuEngine
from encogpy.engines.fused_tensor import FusedTensorEngine
from encogpy.engines.general import GeneralEngine
from encogpy.engines.layered import LayeredEngine, LayeredTensorEngine
from encogpy.engines.opencl import OpenCLEngine
from encogpy.engines.optimizer import DeviceOptimizer
from encogpy.engines.reference import NumpyEngine, NumpyOptimizer
from encogpy.errors import DeviceNotFoundError, EncogWarning, OpenCLError, OptionError
from encogpy.model.examples import Examples
from encogpy.model.options import one_of
from encogpy.model.run import Recipe
from encogpy.runtime.devices import NUMPY, Device, devices, find_device
from encogpy.runtime.driver import INSTALL_HINT

Result = TypeVar("Result")

ENGINES: dict[str, type[Engine[Any]]] = {
    engine.name: engine
    for engine in (
        GeneralEngine,
        NumpyEngine,
        FusedCpuEngine,
        FusedGpuEngine,
        FusedTensorEngine,
        LayeredEngine,
        LayeredTensorEngine,
    )
}
ENGINE_NAMES = ("auto", *ENGINES)


def optimizer_for(engine: Engine[Any], examples: Examples, rows: Any, recipe: Recipe) -> Optimizer[Any]:
    if isinstance(engine, OpenCLEngine):
        return DeviceOptimizer(engine, examples, rows, recipe)
    assert isinstance(engine, NumpyEngine)
    return NumpyOptimizer(engine, examples, recipe)


def run_on(device: str | Device, engine: str, job: Job, use: Callable[[Engine[Any]], Result]) -> Result:
    """Return what `use` makes of the best engine that works. Only "auto" moves on to another device."""
    one_of("engine", engine, ENGINE_NAMES)
    if device != "auto" or engine == NumpyEngine.name:
        named = NUMPY if device == "auto" else find_device(device)
        if engine != "auto" and (engine == NumpyEngine.name) != (named == NUMPY):
            raise OptionError(f"The {engine} engine does not run on {named}. Leave one of the two at 'auto'.")
        return use(_engine_on(named, engine, job))

    passed_over: list[Exception] = []
    for candidate in _auto_devices(engine, passed_over):
        try:
            result = use(_engine_on(candidate, engine, job))
        except (OpenCLError, OptionError) as error:
            passed_over.append(error.with_traceback(None))  # A traceback would keep the device's buffers.
            continue
        for reason in passed_over:
            _warn(f"Running on {candidate}. {reason}")
        return result
    raise passed_over[0]


def _auto_devices(engine: str, passed_over: list[Exception]) -> list[Device]:
    try:
        found = devices()[:-1]
        if not found:
            raise DeviceNotFoundError(f"No OpenCL driver with a device was found. {INSTALL_HINT}", -1001)
    except OpenCLError as error:
        found = []
        passed_over.append(error)
    if engine == FusedCpuEngine.name:
        found.sort(key=lambda device: device.kind != "cpu")
    return [*found, NUMPY] if engine == "auto" else found


def _auto_engines(device: Device) -> Iterator[type[Engine[Any]]]:
    if device == NUMPY:
        yield NumpyEngine
        return
    yield FusedCpuEngine if device.kind == "cpu" else FusedGpuEngine
    yield GeneralEngine


def _engine_on(device: Device, name: str, job: Job) -> Engine[Any]:
    if job.precision == "float64" and not device.has_float64:
        raise OptionError(f"{device} has no float64. Use precision 'float32', or another device such as 'numpy'.")
    failures: dict[str, Exception] = {}
    for kind in _auto_engines(device) if name == "auto" else [ENGINES[name]]:
        try:
            engine = _first_working(kind, device, job)
        except Declined as reason:
            if name != "auto":
                raise OptionError(f"The {name} engine {reason}. Use engine 'auto'.") from None
        except OpenCLError as error:
            failures[kind.name] = error.with_traceback(None)
        else:
            for failed, failure in failures.items():
                _warn(f"Running the slower {kind.name} engine, because {failed} failed. {failure}")
            if job.precision == "half" and engine.precision != "half":
                _warn(f"The {kind.name} engine on {device} has no half precision, and runs in {engine.precision}.")
            return engine
    raise list(failures.values())[-1]


def _first_working(kind: type[Engine[Any]], device: Device, job: Job) -> Engine[Any]:
    *preferred, last_resort = kind.variants(device, job)
    for make in preferred:
        try:
            engine = make()
            engine.try_out()
        except OpenCLError:
            continue  # A variant may ask for more than the device admits to having.
        return engine
    engine = last_resort()
    engine.try_out()
    return engine


def _warn(message: str) -> None:
    warnings.warn(message, EncogWarning, stacklevel=4)
