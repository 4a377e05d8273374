"""The CPU kernels, planned for AVX-512 and compiled by clang: a check that needs no such CPU, and runs nothing."""

import re
import shutil
import subprocess

import pytest
from cases import Case
from mock_devices import instead_of_building, mock_device
from places import needs, needs_opencl

import encogpy as eg
from encogpy.runtime import programs

pytestmark = [needs_opencl, needs(shutil.which("clang"), "clang")]

# PoCL 3.1 takes this target for AMD's Zen 4 and 5 too. LLVM prefers 256-bit registers on it.
CLANG = "clang -x cl -cl-std=CL1.2 -target x86_64-linux-gnu -march=skylake-avx512 -O1 -w -S -o- -"
FUNCTION = re.compile(r"^(\w+):.*?^\.Lfunc_end", re.MULTILINE | re.DOTALL)
PACKED_MULTIPLY_ADD = re.compile(r"vfn?m(?:add|sub)\d+p[sd]\s.*%([xyz]mm)\d+")


@pytest.fixture
def sources_of(monkeypatch):
    """Returns a function that makes a trainer on the device, and gives the source of each kernel that it asks for."""
    device, sources = mock_device(monkeypatch, "AVX-512"), {}
    instead_of_building(monkeypatch, sources.__setitem__)

    def plan(**options):
        eg.Trainer(*Case((21, 64, 3), rows=600).build(), device=device, method="adam", **options)
        return sources

    return plan


def product_registers(source):
    """For each function of the built program, the kinds of register in which it multiplies and adds vectors."""
    done = subprocess.run(CLANG.split(), input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:3000]
    return {found[1]: set(PACKED_MULTIPLY_ADD.findall(found[0])) for found in FUNCTION.finditer(done.stdout)}


@pytest.mark.parametrize("precision", ["float32", pytest.param("float64", marks=pytest.mark.sweep)])
def test_the_mini_batch_product_is_in_512_bit_registers(precision, sources_of):
    registers = product_registers(sources_of(engine="epoch_cpu", batch_size=256, precision=precision)["persistent"])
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
