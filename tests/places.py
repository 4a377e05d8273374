"""The devices and engines that this machine can test."""

import os
import shutil

import pytest

import encogpy as eg
from encogpy.runtime.devices import find_device, limits_of

IN_CI = bool(os.environ.get("CI"))
OPENCL_DEVICES = [device for device in eg.devices() if device.kind != "numpy"]
SIMULATED = any(device.platform == "Oclgrind" for device in OPENCL_DEVICES)
HAS_GPU = any(device.kind == "gpu" for device in OPENCL_DEVICES)


def has_tensor_cores(device):
    return limits_of(device).has_tensor_cores


def lacks_float64(place):
    """Of the tensor engines only one has it, and only on Hopper."""
    engine = place.get("engine", "")
    if engine == "layered_tensor":
        return not limits_of(find_device(place["device"])).has_float64_tensor_cores
    return "tensor" in engine


def engines_of(device):
    if SIMULATED:
        return ["general", "fused_cpu", "fused_gpu", "layered", "epoch_cpu", "epoch_gpu"]
    if device.kind == "cpu":
        return ["general", "fused_cpu", "layered", "epoch_cpu"]
    return [
        "general",
        "fused_gpu",
        "layered",
        "epoch_gpu",
        *["layered_tensor", "epoch_tensor"] * has_tensor_cores(device),
    ]


def _place(device, engine):
    return pytest.param({"device": device, "engine": engine}, id=f"{device}-{engine}")


def needs(present, what):
    """Skip a test for want of something, except in CI, which must have it."""
    return pytest.mark.skipif(not present and not IN_CI, reason=f"needs {what}")


needs_opencl = needs(OPENCL_DEVICES, "an OpenCL driver")
needs_oclgrind = needs(shutil.which("oclgrind"), "Oclgrind")
needs_gcc = needs(shutil.which("gcc"), "gcc")
needs_pocl = needs(any("Portable" in device.platform for device in OPENCL_DEVICES), "PoCL")

NUMPY = _place("numpy", "numpy")
_NO_DRIVER = [pytest.param({"device": "cpu"}, id="opencl", marks=needs_opencl)]
OPENCL = [_place(device.id, engine) for device in OPENCL_DEVICES for engine in engines_of(device)] or _NO_DRIVER
# One engine on each device, for what does not depend on the engine.
DEVICES = [_place(device.id, "general") for device in OPENCL_DEVICES] or _NO_DRIVER


def swept_places(places, *engines):
    """These places, with the named engines on a CPU left to `make test-all`: they compile for each shape and rule."""
    slow = {f"{device.id}-{engine}" for device in OPENCL_DEVICES if device.kind == "cpu" for engine in engines}
    return [
        pytest.param(*place.values, id=place.id, marks=pytest.mark.sweep) if place.id in slow else place
        for place in places
    ]


def sweeping(places, *engines):
    return pytest.mark.parametrize("place", swept_places(places, *engines))


TENSOR_DEVICES = [device for device in OPENCL_DEVICES if has_tensor_cores(device)]
HALF = [_place(device.id, engine) for device in TENSOR_DEVICES for engine in ("fused_tensor", "layered_tensor")]

on_half_engines = pytest.mark.parametrize(
    "place", HALF or [pytest.param({}, marks=pytest.mark.skip(reason="needs NVIDIA's tensor cores"))]
)
# fused_tensor declines wide networks.
NARROW = [*OPENCL, *(p for p in HALF if "fused" in p.id)]
on_narrow_engines = pytest.mark.parametrize("place", NARROW)
on_opencl_engines = pytest.mark.parametrize("place", OPENCL)
on_all_engines = pytest.mark.parametrize("place", [NUMPY, *OPENCL])
on_opencl_devices = pytest.mark.parametrize("place", DEVICES)
on_all_devices = pytest.mark.parametrize("place", [NUMPY, *DEVICES])
on_epoch_engines = pytest.mark.parametrize("place", [p for p in OPENCL if "epoch" in p.id])
on_layered_engines = pytest.mark.parametrize("place", [p for p in OPENCL if "layered" in p.id])
on_each_device = pytest.mark.parametrize("device", ["numpy", *(device.id for device in OPENCL_DEVICES)])
swept_if_simulated = pytest.mark.sweep if SIMULATED else lambda test: test
only_simulated = pytest.mark.skipif(not SIMULATED, reason="for Oclgrind")
on_every_opencl_device = pytest.mark.parametrize("device", OPENCL_DEVICES, ids=lambda device: device.id)
