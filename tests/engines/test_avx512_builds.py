"""The CPU kernels, planned for AVX-512 and compiled by clang: a check that needs no such CPU, and runs nothing."""

import re
import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest
from cases import Case
from places import OPENCL_DEVICES, needs, needs_opencl

import encogpy as eg
from encogpy.runtime import devices, programs
from encogpy.runtime.queue import Launch, Queue

pytestmark = [needs_opencl, needs(shutil.which("clang"), "clang")]

XEON = SimpleNamespace(
    extensions="",
    max_compute_units=2,
    max_clock_frequency=3000,
    global_mem_size=8 << 30,
    global_mem_cache_size=32 << 20,
    max_mem_alloc_size=2 << 30,
    local_mem_size=1 << 20,
    max_work_group_size=4096,
    max_work_item_sizes=[4096],
    native_vector_width_float=16,
)
# PoCL 3.1 takes this target for AMD's Zen 4 and 5 too. LLVM prefers 256-bit registers on it.
CLANG = "clang -x cl -cl-std=CL1.2 -target x86_64-linux-gnu -march=skylake-avx512 -O1 -w -S -o- -"
FUNCTION = re.compile(r"^(\w+):.*?^\.Lfunc_end", re.MULTILINE | re.DOTALL)
PACKED_MULTIPLY_ADD = re.compile(r"vfn?m(?:add|sub)\d+p[sd]\s.*%([xyz]mm)\d+")


@pytest.fixture
def sources_of(monkeypatch):
    """Returns a function that makes a trainer on the device, and gives the source of each kernel that it asks for."""
    real, sources = OPENCL_DEVICES[0], {}
    device, handle = replace(real, id="cpu:9", kind="cpu"), devices.handle_of(real)
    monkeypatch.setattr(devices, "_opencl_devices", lambda: {device: XEON})
    devices.limits_of(device)
    monkeypatch.setattr(devices, "_opencl_devices", lambda: {device: handle})

    def recorded(_queue, files, name, defines, group_size, *_):
        sources[name] = programs.source_of(files, {"CAPABILITY": 0, **defines})
        return SimpleNamespace(group_size=group_size, launch=lambda *_: Launch(None, (), (1, 1), (1, 1)))

    def plan(**options):
        eg.Trainer(*Case((21, 64, 3), rows=600).build(), device=device, method="adam", **options)
        return sources

    monkeypatch.setattr(Queue, "kernel", recorded)
    monkeypatch.setattr(Queue, "run", lambda *_: None)
    return plan


def product_registers(source):
    """For each function of the built program, the kinds of register in which it multiplies and adds vectors."""
    done = subprocess.run(CLANG.split(), input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:3000]
    return {found[1]: set(PACKED_MULTIPLY_ADD.findall(found[0])) for found in FUNCTION.finditer(done.stdout)}


@pytest.mark.parametrize("precision", ["float32", pytest.param("float64", marks=pytest.mark.sweep)])
def test_the_mini_batch_product_is_in_512_bit_registers(precision, sources_of):
    registers = product_registers(sources_of(engine="epoch_cpu", batch_size=256, precision=precision)["resident"])
    assert registers["multiply"] == {"zmm"}
    assert set().union(*registers.values()) == {"zmm"}


@pytest.mark.sweep
@pytest.mark.parametrize("engine", ["fused_cpu", "layered", "general"])
def test_the_other_engines_products_are_too(engine, sources_of):
    built = [product_registers(source) for source in sources_of(engine=engine).values()]
    assert set().union(*(kinds for registers in built for kinds in registers.values())) == {"zmm"}


def test_no_kernel_keeps_a_function_out_of_line_without_asking_for_them():
    files = programs.kernel_folder().rglob("*.cl")
    assert [file.name for file in files if "noinline" in file.read_text(encoding="utf-8")] == ["real.cl"]
