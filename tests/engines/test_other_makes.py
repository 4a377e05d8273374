"""Plans for devices that this machine lacks, and their kernels as clang compiles them. Nothing runs."""

import functools
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cases import swept
from mock_devices import instead_of_building, mock_device
from places import needs, needs_opencl

import encogpy as eg
from encogpy.errors import OutOfOpenCLResources
from encogpy.runtime.devices import limits_of

pytestmark = needs_opencl

OPTIONS = "-x cl -cl-std=CL1.2 -O3 -w -S -o- -"
ROCM_LIBRARIES = [*Path("/usr").glob("lib*/*/amdgcn/bitcode"), *Path("/opt/rocm").glob("amdgcn/bitcode")]
PRODUCT_KERNELS = ("fused_gpu", "fused_cpu", "persistent", "layered", "layered_gradient", "epoch_gpu", "epoch_cpu")
BLOCK = re.compile(r"^(?:\.LBB(\d+_\d+):|\s*(?:;|//|#) %bb\.\d+:)", re.MULTILINE)
MULTIPLY_ADD = re.compile(r"^\s*(?:v_(?:pk_)?fmac?_f\d\d|fmla|vfmadd\d+p)", re.MULTILINE)
# A CPU's spills of addresses are left out: they do not compete with the sums.
SPILL = re.compile(r"(?:buffer_|scratch_|\s(?:ld|st)[pru]+\s+q).*(?:Spill|Reload)|# 64-byte Spill")
CPU_TARGETS = {"Neon": "-target aarch64-linux-gnu", "AVX-512": "-target x86_64-linux-gnu -march=skylake-avx512"}
BATCHES = {"method": "adam", "batch_size": 256}


def compiled(compiler, target, source):
    return subprocess.run([compiler, *f"{target} {OPTIONS}".split()], input=source, capture_output=True, text=True)


def for_amd(model, source):
    return compiled(compiler_for_amd(), amd_target(model), source)


def for_cpu(model, source):
    """As PoCL does, this makes the kernels plain functions."""
    target = CPU_TARGETS[model]
    functions = compiled("clang", f"{target} -emit-llvm", source).stdout.replace("spir_kernel", "")
    return subprocess.run(f"clang -x ir {target} -O3 -S -o- -".split(), input=functions, capture_output=True, text=True)


for_arm = functools.partial(for_cpu, "Neon")


def amd_target(model):
    return f"-target amdgcn-amd-amdhsa -mcpu={model} --rocm-device-lib-path={ROCM_LIBRARIES[0]}"


@functools.cache
def compiler_for_amd():
    """The libraries are in the bitcode of one release of LLVM, which an older clang cannot read."""
    installed = filter(shutil.which, ["clang", *(f"clang-{release}" for release in range(15, 30))])
    trial = "__kernel void trial(__global float *x) { x[get_global_id(0)] = exp(x[0]); }"
    return next(name for name in installed if not compiled(name, amd_target("gfx90a"), trial).returncode)


def product_loops(assembly):
    """The text of each innermost loop that is mostly multiply-adds."""
    loops, (_, *pieces) = {}, BLOCK.split(assembly)
    for label, text in zip(pieces[::2], pieces[1::2], strict=True):
        if "This Inner Loop Header" in text:
            loops[label] = text
    for text in pieces[1::2]:
        if (member := re.search(r"in Loop: Header=BB(\d+_\d+)", text)) and member[1] in loops:
            loops[member[1]] += text
    return [text for text in loops.values() if len(MULTIPLY_ADD.findall(text)) >= max(12, text.count("\n") / 6)]


def trainer_on(device, sizes, rows, members=1, **options):
    nets = [eg.FlatNetwork(sizes, seed=0) for _ in range(members)]
    data = eg.Dataset(np.ones((rows, sizes[0]), np.float32), np.ones((rows, sizes[-1]), np.float32))
    return eg.EnsembleTrainer(nets, data, device=device, expected_iterations=10**9, **options)


def assemblies(monkeypatch, model, build, *job, **options):
    sources = {}
    instead_of_building(monkeypatch, lambda name, source: name in PRODUCT_KERNELS and sources.update({source: name}))
    trainer_on(mock_device(monkeypatch, model), *job, **options)
    assert sources
    for source, name in sources.items():
        done = build(source)
        assert done.returncode == 0, done.stderr[:3000]
        yield name, done.stdout


def assert_no_product_spills(built):
    for name, assembly in built:
        loops = product_loops(assembly)
        assert loops, f"{name} has no product"
        assert not [spill for loop in loops for spill in SPILL.findall(loop)], name


AMD_JOBS = [
    ("gfx1030", "fused_gpu", (32, 32, 32, 1), 1 << 18, {}),
    ("gfx90a", "layered", (512, 1024, 10), 8192, {}),
    ("gfx1030", "epoch_gpu", (48, 128, 128, 1), 2560, BATCHES | {"members": 8}),
    ("gfx90a", "fused_gpu", (32, 32, 32, 1), 1 << 18, {}),
    ("gfx1030", "layered", (512, 1024, 10), 8192, BATCHES | {"batch_size": 4096, "dropout": 0.1}),
    ("gfx90a", "epoch_gpu", (48, 128, 128, 1), 2560, BATCHES | {"members": 8}),
    ("gfx1030", "fused_gpu", (64, 64, 64, 64, 16), 1 << 17, {}),
    ("gfx90a", "layered", (512, 1024, 10), 8192, {"precision": "float64"}),
]


@needs(ROCM_LIBRARIES, "ROCm's device libraries")
@pytest.mark.parametrize(("model", "engine", "sizes", "rows", "options"), swept(AMD_JOBS, 0, 1, 2))
def test_no_product_spills_on_amd(model, engine, sizes, rows, options, monkeypatch):
    build = functools.partial(for_amd, model)
    assert_no_product_spills(assemblies(monkeypatch, model, build, sizes, rows, engine=engine, **options))


@needs(shutil.which("clang"), "clang")
@pytest.mark.parametrize("engine", swept(["epoch_cpu", "fused_cpu", "layered"], 0))
def test_no_product_spills_on_arm(engine, monkeypatch):
    assert_no_product_spills(assemblies(monkeypatch, "Neon", for_arm, (48, 128, 3), 600, engine=engine))


@needs(ROCM_LIBRARIES, "ROCm's device libraries")
@pytest.mark.parametrize(
    ("model", "method", "precision"),
    swept(
        [
            ("gfx1030", "adam", "float32"),
            ("gfx90a", "lm", "float64"),
            ("Neon", "lm", "float32"),
            ("AVX-512", "adam", "float32"),
        ],
        0,
        3,
    ),
)
def test_equations_compile_with_no_spill_in_a_product(model, method, precision, monkeypatch):
    sources = {}
    instead_of_building(monkeypatch, lambda name, source: "jets/layers.cl" in source and sources.update({name: source}))
    equation = eg.Equation(lambda x, u: u.d(0) + u * u.d(1) - u.d(1, 1), np.ones((8000, 2)))
    place = {"device": mock_device(monkeypatch, model), "precision": precision}
    eg.Trainer(eg.FlatNetwork([2, 24, 24, 1]), None, equations=equation, method=method, **place)
    built = {name: (for_cpu if model in CPU_TARGETS else for_amd)(model, source) for name, source in sources.items()}
    assert "jets" in built
    assert (len(built) > 1) == (method == "lm")
    assert not [done.stderr[:3000] for done in built.values() if done.returncode]
    assert_no_product_spills((name, done.stdout) for name, done in built.items())


@needs(shutil.which("clang"), "clang")
def test_a_planted_spill_is_found():
    source = """__kernel void k(__global float4 *a, int n) {
        float4 sums[40] = {0};
        for (int k = 0; k < n; k++) _Pragma("unroll") for (int i = 0; i < 40; i++) sums[i] += a[k] * a[k + i];
        _Pragma("unroll") for (int i = 0; i < 40; i++) a[i] = sums[i];
    }"""
    assembly = for_arm(source).stdout
    assert any(SPILL.search(loop) for loop in product_loops(assembly))


def test_units_and_their_memory_follow_the_make(monkeypatch):
    def limits(model):
        with monkeypatch.context() as patch:
            found = limits_of(mock_device(patch, model))
        return found.compute_units, found.unit_local_memory >> 10

    assert [*map(limits, ("gfx1030", "gfx90a", "Arc", "M1"))] == [(40, 128), (104, 64), (64, 64), (8, 60)]


def test_a_fused_kernel_fills_the_lanes_of_a_gpu_with_32_kb(monkeypatch):
    instead_of_building(monkeypatch, lambda *_: None)
    trainer = trainer_on(mock_device(monkeypatch, "M1"), (32, 32, 32, 1), 1 << 16, engine="fused_gpu")
    engine = trainer._recovery.optimizer.engine
    assert engine._most_groups * engine._kernel.group_size >= 2 * 1024


def test_groups_that_need_not_wait_for_each_other_share_a_unit(monkeypatch):
    instead_of_building(monkeypatch, lambda *_: None)
    trainer = trainer_on(mock_device(monkeypatch, "gfx1030"), (48, 256, 256, 1), 2560, 8, engine="epoch_gpu", **BATCHES)
    assert 8 * trainer._recovery.optimizer._persistent.groups >= 2 * 40


@needs(shutil.which("clang"), "clang")
@pytest.mark.parametrize(
    ("sizes", "rows", "engine"),
    swept([((512, 1024, 10), 20_000, "layered_tensor"), ((32, 32, 32, 1), 1 << 18, "fused_tensor")], 0),
)
@pytest.mark.sweep
def test_half_stays_on_tensor_cores_if_the_driver_grants_only_48_kb(sizes, rows, engine, monkeypatch):
    """The refusal is by what clang finds that each kernel declares."""
    device = mock_device(monkeypatch, "H100", compute_capability_major_nv=8)

    def refuse_large_arrays(_name, source):
        target = "-cl-no-stdinc -include opencl-c.h -target nvptx64-nvidia-nvcl -march=sm_80 -Dasm=__asm__"
        ptx = compiled("clang", target, source).stdout if "common/tensor.cl" in source else ""
        if sum(map(int, re.findall(r"\.shared .*\[(\d+)\]", ptx))) > 48 << 10:
            raise OutOfOpenCLResources("Too much local memory.", -5)

    instead_of_building(monkeypatch, refuse_large_arrays)
    trainer = trainer_on(device, sizes, rows, precision="half")
    assert (trainer.engine, trainer.precision) == (engine, "half")
