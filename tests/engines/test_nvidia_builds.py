"""NVIDIA's kernels, planned for an H100 and compiled by clang: a check that needs no GPU, and runs nothing."""

import re
import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from cases import Case
from places import OPENCL_DEVICES, needs, needs_opencl

import encogpy as eg
from encogpy.cluster.points import Points
from encogpy.cluster.schedules import lloyd_on
from encogpy.runtime import devices, programs
from encogpy.runtime.queue import Launch, Queue

pytestmark = [needs_opencl, needs(shutil.which("clang"), "clang")]

H100 = SimpleNamespace(
    extensions="cl_nv_device_attribute_query",
    max_compute_units=132,
    max_clock_frequency=1980,
    global_mem_size=80 << 30,
    global_mem_cache_size=4 << 20,
    max_mem_alloc_size=20 << 30,
    local_mem_size=48 << 10,
    max_work_group_size=1024,
    max_work_item_sizes=[1024],
    native_vector_width_float=1,
    compute_capability_major_nv=9,
    compute_capability_minor_nv=0,
)
CLANG = "clang -x cl -cl-std=CL1.2 -cl-no-stdinc -include opencl-c.h -target nvptx64-nvidia-nvcl -march=sm_80 -O1 -w"


@pytest.fixture
def gpu(monkeypatch):
    """Returns the device, whose buffers are a real one's, and the PTX of each kernel that is built for it."""
    real, ptx = OPENCL_DEVICES[0], {}
    device, handle = replace(real, id="gpu:9", kind="gpu", platform="NVIDIA CUDA"), devices.handle_of(real)
    monkeypatch.setattr(devices, "_opencl_devices", lambda: {device: H100})
    devices.limits_of(device)
    monkeypatch.setattr(devices, "_opencl_devices", lambda: {device: handle})

    def compiled(queue, files, name, defines, group_size, local_memory=None):
        source = programs.source_of(files, {"CAPABILITY": queue.limits.nvidia_capability, **defines})
        done = subprocess.run(
            [*CLANG.split(), "-Dasm=__asm__", "-S", "-o-", "-"], input=source, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr[:3000]
        ptx[name] = done.stdout
        return SimpleNamespace(group_size=group_size, launch=lambda *_: Launch(None, (), (1, 1), (1, 1)))

    monkeypatch.setattr(Queue, "kernel", compiled)
    monkeypatch.setattr(Queue, "run", lambda *_: None)
    return device, ptx


@pytest.mark.parametrize(
    ("engine", "precision", "kernel", "instruction"),
    [
        ("fused_tensor", "half", "fused_tensor", "mma.sync"),
        ("fused_tensor", "float32", "fused_tensor", "tf32"),
        ("layered_tensor", "half", "layered_gradient", "f16.f16"),
        ("layered_tensor", "float32", "layered", "tf32"),
        ("fused_gpu", "float32", "resident", "membar.gl"),
        ("epoch_gpu", "half", "epoch_gpu", "red.release.gpu"),
    ],
)
def test_training_kernels_compile(engine, precision, kernel, instruction, gpu):
    net, data = Case((21, 16, 3), "silu", "softmax", rows=3600).build()
    eg.Trainer(net, data, device=gpu[0], engine=engine, precision=precision)
    assert instruction in gpu[1][kernel]


def test_wgmma_is_passed_over_after_a_wrong_trial_and_the_edit_uncovers_it(gpu):
    """Nothing runs here, so the trial's answer is wrong."""
    net, data = Case((256, 256, 3), rows=20_000).build()
    eg.Trainer(net, data, device=gpu[0], engine="layered_tensor", precision="half")
    assert "wgmma" not in gpu[1]["layered"] + gpu[1]["layered_gradient"]
    ptx = gpu[1]["product_trial"].replace("sm_80", "sm_90").encode()
    instruction = re.compile(rb"^\s*wgmma", re.MULTILINE)
    assert not instruction.search(ptx)
    assert len(instruction.findall(edited := programs._for_hopper(ptx))) == ptx.count(b"wgmma") > 0
    assert b".target sm_90a" in edited


@pytest.mark.parametrize(("dimensions", "kernel"), [(16, "assign_tensor"), (300, "assign_product")])
def test_clustering_kernels_compile(dimensions, kernel, gpu):
    points = np.random.default_rng(0).normal(size=(500, dimensions))
    lloyd_on(Queue(gpu[0]), Points.framed(points, None)[0], 20, "tensor", "half")
    assert "mma.sync" in gpu[1][kernel]
