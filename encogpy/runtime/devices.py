"""Which devices there are, and which ones a `device=` argument means."""

import functools
import re
from dataclasses import dataclass, field
from typing import Any

from encogpy.errors import DeviceNotFoundError
from encogpy.runtime.driver import NVIDIA, cpu_threads, device_handles, opencl, why_no_driver
from encogpy.runtime.failures import translated
from encogpy.runtime.makes import UNKNOWN_MAKE, Make, make_of
from encogpy.support.checks import unknown
from encogpy.support.rounding import power_of_two_within

_KINDS = ("gpu", "accelerator", "cpu")
# Software that runs on the CPU, and may call itself a GPU or an accelerator: Intel's FPGA emulator, Oclgrind, and the
# renderers of Mesa, Google and Windows.
_EMULATORS = re.compile("emulat|simulat|oclgrind|llvmpipe|swiftshader|basic render", re.IGNORECASE)
# The most shared memory for a block, by compute capability, from the CUDA programming guide.
_NVIDIA_LOCAL_KILOBYTES = {70: 96, 75: 64, 80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 120: 99}
# The cards for data centres, whose float64 has half the rate of float32. On others it has as little as 1/64.
_FULL_FLOAT64 = (60, 70, 80, 90, 100)


@dataclass(frozen=True)
class Limits:
    """What the engines plan with."""

    compute_units: int
    clock_mhz: int
    memory: int
    largest_buffer: int
    local_memory: int
    group_size: int
    vector_width: int
    # NVIDIA's compute capability, as in 90 for 9.0. On other devices 0.
    nvidia_capability: int = 0
    # A low estimate of its speed in float64, over what `seconds_for` assumes.
    float64_share: float = 1.0
    # The bytes of the last level of the cache.
    cache: int = 0
    # For a GPU: see makes.py.
    make: Make = UNKNOWN_MAKE

    @property
    def defines(self) -> dict[str, int]:
        """What every kernel is told of its device: see cl/common/real.cl."""
        return {"CAPABILITY": self.nvidia_capability, "ITEM_REGISTERS": self.make.item_registers}

    @property
    def has_tensor_cores(self) -> bool:
        """Whether it has the tensor cores that the kernels use, which came with Ampere."""
        return self.nvidia_capability >= 80

    @property
    def has_float64_tensor_cores(self) -> bool:
        """Whether its tensor cores multiply doubles faster than its other units, as Hopper's do."""
        return self.nvidia_capability == 90

    @property
    def hidden_local_memory(self) -> int:
        """What an array declared inside a kernel may get: on NVIDIA, more than the driver admits to."""
        # Every card with tensor cores has had 99 KB at least.
        kilobytes = _NVIDIA_LOCAL_KILOBYTES.get(self.nvidia_capability, 99 * self.has_tensor_cores)
        return max(self.local_memory, 1024 * kilobytes)

    @property
    def local_memories(self) -> list[int]:
        """What to plan a group for, boldest first. Only Hopper's driver is known to grant more than it reports."""
        return list(dict.fromkeys((self.hidden_local_memory, self.local_memory)))

    @property
    def unit_local_memory(self) -> int:
        """What all the groups on one compute unit share."""
        return max(self.hidden_local_memory, 1024 * self.make.unit_kilobytes)

    def seconds_for(self, operations: float, per_cycle: float = 32) -> float:
        """A high estimate, if each compute unit does at least `per_cycle` operations in a cycle."""
        return operations / (1e6 * per_cycle * self.compute_units * max(self.clock_mhz, 500))

    def fast_attempts(self, largest_group: int = 256) -> list[tuple[int, int]]:
        """The local memory and group size to plan a GPU kernel for, boldest first."""
        size = power_of_two_within(min(self.group_size, largest_group, 256))
        plans = [(self.hidden_local_memory, size), (self.local_memory, size), (self.local_memory, min(size, 64))]
        plans += [] if self.nvidia_capability else [(self.local_memory, min(size, 32))]
        return list(dict.fromkeys(plans))

    def attempts(self) -> list[tuple[int, int]]:
        """For a kernel that no other can stand in for, these go on to the smallest group that a driver may allow it."""
        smallest = [] if self.nvidia_capability else [(self.local_memory, size) for size in (8, 1)]
        return self.fast_attempts() + [plan for plan in smallest if plan[1] < self.fast_attempts()[-1][1]]


@dataclass(frozen=True)
class Device:
    """A place to compute, as `devices` lists it. Give it, or its `id`, wherever a `device` is taken.

    Attributes
    ----------
    id : str
        What selects it, such as "gpu:1", "cpu:0" or "numpy".
    kind : str
        "gpu", "accelerator", "cpu" or "numpy".
    name : str
        The driver's name for the hardware.
    platform : str
        The OpenCL implementation, such as "NVIDIA CUDA".
    driver : str
        The driver's version.
    has_float64 : bool
        Whether it can compute with `precision="float64"`.
    """

    id: str
    kind: str
    name: str
    platform: str = field(repr=False)
    driver: str = field(repr=False)
    has_float64: bool = field(repr=False)

    @property
    def is_gpu_like(self) -> bool:
        """Whether it is a GPU or another accelerator, whose kernels work in groups of many items."""
        return self.kind in ("gpu", "accelerator")

    def __str__(self) -> str:
        return self.id if self == NUMPY else f"{self.id} ({self.name})"


NUMPY = Device("numpy", "numpy", "NumPy on the host", "NumPy", "", has_float64=True)


def devices() -> list[Device]:
    """List the devices in the order in which `device="auto"` tries them.

    Returns
    -------
    list of Device
        GPUs and other accelerators, OpenCL CPUs, emulators, and last NumPy, which is always there.

    Raises
    ------
    OpenCLError
        If a driver fails while it is asked, or this process was forked from one that had used OpenCL.

    Examples
    --------
    >>> devices()[-1].id
    'numpy'
    """
    return [*_opencl_devices(), NUMPY]


def is_emulated(device: Device) -> bool:
    """Whether it is software that imitates a device on the CPU."""
    return _names_emulator(device.name, device.platform)


def _names_emulator(*names: str) -> bool:
    return any(map(_EMULATORS.search, names))


def handle_of(device: Device) -> Any:
    """Return pyopencl's object for a device."""
    return _opencl_devices()[device]


def _opencl_devices() -> dict[Device, Any]:
    return _describe_handles(device_handles())


@functools.cache
def _describe_handles(handles: tuple[Any, ...]) -> dict[Device, Any]:
    described: dict[Device, Any] = {}
    with translated("listing the devices"):
        usable = [handle for handle in handles if handle.available and handle.compiler_available]
        for handle in sorted(usable, key=_rank):
            kind = _kind(handle)
            index = sum(device.kind == kind for device in described)
            names = (handle.name.strip(), handle.platform.name, handle.driver_version)
            described[Device(f"{kind}:{index}", kind, *names, "cl_khr_fp64" in handle.extensions)] = handle
    return described


def _rank(handle: Any) -> tuple[int, ...]:
    """The key that sorts the likeliest fastest device first."""
    return (
        _names_emulator(handle.name, handle.platform.name),
        _KINDS.index(_kind(handle)),
        # A card of its own comes before graphics built into the processor.
        bool(handle.host_unified_memory),
        # NVIDIA's own driver comes before another's for the same card.
        handle.platform.name != NVIDIA,
        -handle.max_compute_units,
    )


def _kind(handle: Any) -> str:
    types = opencl().device_type
    return "gpu" if handle.type & types.GPU else "cpu" if handle.type & types.CPU else "accelerator"


@functools.cache
def limits_of(device: Device) -> Limits:
    """Ask an OpenCL device's driver for its limits, once."""
    handle = handle_of(device)
    with translated(f"reading the limits of {device}"):
        # PoCL answers NVIDIA's queries too, but cannot compile its assembly.
        is_nvidia = device.platform == NVIDIA and "cl_nv_device_attribute_query" in handle.extensions
        capability = 10 * handle.compute_capability_major_nv + handle.compute_capability_minor_nv if is_nvidia else 0
        make = make_of(handle.vendor, device.name) if device.kind == "gpu" else UNKNOWN_MAKE
        units = max(1, handle.max_compute_units // make.reported_units)
        return Limits(
            # A CPU's driver may count cores that this process cannot use.
            compute_units=min(units, cpu_threads()) if device.kind == "cpu" else units,
            clock_mhz=handle.max_clock_frequency,
            memory=handle.global_mem_size,
            largest_buffer=handle.max_mem_alloc_size,
            local_memory=handle.local_mem_size,
            group_size=min(handle.max_work_group_size, handle.max_work_item_sizes[0]),
            vector_width=handle.native_vector_width_float,
            nvidia_capability=capability,
            float64_share=1 if device.kind == "cpu" or capability in _FULL_FLOAT64 else 1 / 32,
            cache=handle.global_mem_cache_size,
            make=make,
        )


def find_device(wanted: str | Device) -> Device:
    """Return the one device that an argument other than "auto" names."""
    name = wanted.id if isinstance(wanted, Device) else wanted
    if name == NUMPY.id:
        return NUMPY
    match = re.fullmatch(rf"({'|'.join(_KINDS)})(?::([0-9]{{1,9}}))?", str(name))
    if match is None:
        raise unknown("device", name, ("auto", "gpu", "cpu", "numpy", "gpu:N", "cpu:N"))
    present = list(_opencl_devices())
    for device in present:
        if device.id == f"{match[1]}:{int(match[2] or 0)}":
            return device
    if not present:
        raise DeviceNotFoundError(f"There is no device {name!r}. {why_no_driver()} Or use device 'numpy'.", -1001)
    raise DeviceNotFoundError(
        f"There is no OpenCL device {name!r}. Install its driver, or choose from: {', '.join(map(str, devices()))}.",
        -1,
    )
