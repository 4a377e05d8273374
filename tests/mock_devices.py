"""Devices that this machine lacks. Jobs are planned for their limits, get a real device's buffers, and never run."""

from dataclasses import replace
from types import SimpleNamespace

from places import OPENCL_DEVICES

from encogpy.runtime import devices, programs, soundness
from encogpy.runtime.queue import Launch, Queue

_PLAIN = {
    "vendor": "",
    "extensions": "",
    "max_compute_units": 2,
    "max_clock_frequency": 1980,
    "global_mem_size": 8 << 30,
    "global_mem_cache_size": 4 << 20,
    "max_mem_alloc_size": 2 << 30,
    "local_mem_size": 48 << 10,
    "max_work_group_size": 1024,
    "max_work_item_sizes": [1024],
    "native_vector_width_float": 1,
}
_H100 = {
    "vendor": "NVIDIA Corporation",
    "extensions": "cl_nv_device_attribute_query",
    "max_compute_units": 132,
    "global_mem_size": 80 << 30,
    "max_mem_alloc_size": 20 << 30,
    "compute_capability_major_nv": 9,
    "compute_capability_minor_nv": 0,
}
_AMD = {
    "extensions": "cl_khr_fp64",
    "vendor": "Advanced Micro Devices, Inc.",
    "local_mem_size": 64 << 10,
    "max_work_group_size": 256,
}
# The kind, the platform, and how the driver's answers differ from the plain ones.
_MODELS = {
    "H100": ("gpu", "NVIDIA CUDA", _H100),
    "gfx1030": ("gpu", "AMD Accelerated Parallel Processing", _AMD | {"max_compute_units": 40}),
    "gfx90a": ("gpu", "AMD Accelerated Parallel Processing", _AMD | {"max_compute_units": 104}),
    "Arc": (
        "gpu",
        "Intel(R) OpenCL Graphics",
        {"vendor": "Intel(R) Corporation", "max_compute_units": 512, "local_mem_size": 64 << 10},
    ),
    "M1": (
        "gpu",
        "Apple",
        {"vendor": "Apple", "max_compute_units": 8, "local_mem_size": 32 << 10, "max_work_group_size": 256},
    ),
    "Neon": ("cpu", "Portable Computing Language", {"local_mem_size": 1 << 20, "native_vector_width_float": 4}),
    "plain GPU": ("gpu", "Oclgrind", {"max_compute_units": 16}),
    "AVX2": ("cpu", "Portable Computing Language", {"local_mem_size": 1 << 20, "native_vector_width_float": 8}),
    "AVX-512": ("cpu", "Portable Computing Language", {"local_mem_size": 1 << 20, "native_vector_width_float": 16}),
}


def mock_device(monkeypatch, model, **other_facts):
    kind, platform, facts = _MODELS[model]
    name = model + str(other_facts or "")
    device = replace(OPENCL_DEVICES[0], id=f"{kind}:9", kind=kind, name=name, platform=platform)
    handle = devices.handle_of(OPENCL_DEVICES[0])
    monkeypatch.setattr(devices, "_opencl_devices", lambda: {device: SimpleNamespace(**_PLAIN | facts | other_facts)})
    monkeypatch.setattr(devices, "cpu_threads", lambda: 1024)
    devices.limits_of(device)
    monkeypatch.setattr(devices, "_opencl_devices", lambda: {device: handle})
    monkeypatch.setattr(soundness, "_ends_loops", lambda _: True)
    monkeypatch.setattr(Queue, "run", lambda _, launches: list(launches))
    return device


def instead_of_building(monkeypatch, take):
    """Give `take` the name and the source of each kernel that is asked for."""

    def kernel(queue, files, name, defines, group_size, *_):
        take(name, programs.source_of(files, {**queue.limits.defines, **defines}))
        return SimpleNamespace(group_size=group_size, launch=lambda *_: Launch(None, (), (1, 1), (1, 1)))

    monkeypatch.setattr(Queue, "kernel", kernel)
