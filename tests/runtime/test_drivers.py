"""Drivers that are broken, doubled, unknown or narrower than they say."""

import os
import sys
import warnings
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from cases import assert_matches_float64, regression
from places import OPENCL_DEVICES, needs_opencl

import encogpy as eg
from encogpy.engines import select
from encogpy.engines.engine import Job
from encogpy.nn.losses.catalog import as_loss
from encogpy.runtime import devices, driver, programs, queue, soundness, vendors

pytestmark = needs_opencl


def register(folder, **libraries):
    folder.mkdir(parents=True)
    for name, library in libraries.items():
        (folder / f"{name}.icd").write_text(f"{library}\n")
    return folder


@pytest.mark.parametrize(
    ("pyopencl_from", "system", "shown"),
    [
        ("wheel", {"a": "libpocl.so.2"}, ["libpocl.so.2", "other.so"]),
        ("wheel", {"a": "gpu.so"}, ["gpu.so", "other.so", "libpocl.so"]),
        ("conda", {"a": "gpu.so", "b": "libpocl.so.2"}, ["other.so", "libpocl.so", "gpu.so"]),
    ],
)
def test_the_loader_sees_the_systems_drivers_and_condas_but_one_pocl(
    pyopencl_from, system, shown, tmp_path, monkeypatch
):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(vendors, "_SYSTEM_VENDORS", register(tmp_path / "system", **system))
    register(tmp_path / "etc" / "OpenCL" / "vendors", other="other.so", pocl="libpocl.so", twin="libpocl.so.3")
    if pyopencl_from == "conda":
        (register(tmp_path / "conda-meta") / "pyopencl-2026.1-0.json").touch()
    with vendors.all_drivers_shown(tmp_path):
        assert [file.read_text().strip() for file in sorted(Path(os.environ["OCL_ICD_VENDORS"]).iterdir())] == shown
    assert os.environ == {}
    os.environ["OCL_ICD_VENDORS"] = "the user's"
    with vendors.all_drivers_shown(tmp_path):
        assert os.environ == {"OCL_ICD_VENDORS": "the user's"}


def test_a_driver_that_does_not_load_is_named(python, no_driver):
    (no_driver["OCL_ICD_VENDORS"] / "gone.icd").write_text("/absent/libgone.so\n")
    notes = python("import encogpy.cli; encogpy.cli.main(['devices'])", **no_driver).stderr
    assert "gone.icd names one that does not load (/absent/libgone.so" in notes


@pytest.mark.parametrize("is_cut_short", [False, True])
def test_an_untested_driver_is_refused_if_it_cuts_loops_short(is_cut_short, monkeypatch):
    def source_of(*given):
        return programs.source_of(*given).replace(
            "i < rounds;", "i < min(rounds, 65535);" if is_cut_short else "i < rounds;"
        )

    monkeypatch.setattr(queue, "source_of", source_of)
    monkeypatch.setattr(soundness, "TESTED_PLATFORMS", ())
    monkeypatch.setattr(soundness, "_ends_loops", soundness._ends_loops.__wrapped__)
    with pytest.raises(eg.OpenCLError, match="cuts long loops") if is_cut_short else nullcontext():
        assert eg.Trainer(*regression(), device=OPENCL_DEVICES[0], engine="general").iterate() > 0


class Card(SimpleNamespace):
    __hash__ = object.__hash__


@pytest.fixture
def cards(monkeypatch):
    """List one NVIDIA card under each of these platforms."""

    def present(capability, *platforms):
        facts = {"available": True, "compiler_available": True, "host_unified_memory": False, "type": 4}
        facts |= {"name": f"card {capability}", "driver_version": "1", "max_compute_units": 48}
        facts |= {"extensions": "cl_khr_fp64 cl_nv_device_attribute_query", "max_clock_frequency": 1500}
        facts |= {"global_mem_size": 1 << 34, "max_mem_alloc_size": 1 << 32, "local_mem_size": 48 << 10}
        facts |= {"max_work_group_size": 1024, "max_work_item_sizes": [1024] * 3, "native_vector_width_float": 1}
        facts |= {"compute_capability_major_nv": capability // 10, "compute_capability_minor_nv": capability % 10}
        facts |= {"global_mem_cache_size": 1 << 20, "vendor": "NVIDIA Corporation"}
        handles = tuple(Card(platform=SimpleNamespace(name=name), **facts) for name in platforms)
        monkeypatch.setattr(devices, "device_handles", lambda: handles)
        return eg.devices()[:-1]

    return present


def test_nvidias_code_is_for_its_own_driver_which_comes_first(cards):
    found = cards(90, driver.POCL, "NVIDIA CUDA")
    assert [(device.platform, devices.limits_of(device).nvidia_capability) for device in found] == [
        ("NVIDIA CUDA", 90),
        (driver.POCL, 0),
    ]


@pytest.mark.parametrize(
    ("name", "platform", "kind", "emulator"),
    [
        ("Intel(R) FPGA Emulation Device", "Intel(R) FPGA Emulation Platform for OpenCL(TM)", 8, "accelerator:0"),
        ("Oclgrind Simulator", "Oclgrind", 15, "gpu:1"),
        ("Microsoft Basic Render Driver", "OpenCLOn12", 4, "gpu:1"),
        ("llvmpipe (LLVM 15.0.6, 256 bits)", "clvk", 2, "cpu:1"),
    ],
)
def test_an_emulator_comes_after_every_real_device(name, platform, kind, emulator, monkeypatch):
    def handle(name, platform, kind, units):
        facts = {"available": True, "compiler_available": True, "host_unified_memory": True, "extensions": ""}
        facts |= {"name": name, "type": kind, "max_compute_units": units, "driver_version": "1"}
        return Card(platform=SimpleNamespace(name=platform), **facts)

    handles = handle(name, platform, kind, 64), handle("Xeon", driver.POCL, 2, 8), handle("Iris", "Intel", 4, 24)
    monkeypatch.setattr(devices, "device_handles", lambda: handles)
    found = [(device.id, device.name) for device in eg.devices()[:-1]]
    assert found == [("gpu:0", "Iris"), ("cpu:0", "Xeon"), (emulator, name)]


def test_the_warning_that_pyopencl_2024_3_draws_from_pytools_is_not_shown(monkeypatch):
    def warn(*_):
        warnings.warn("Overwriting existing generated code in linecache: 'update'.", Warning, stacklevel=1)

    monkeypatch.setattr(driver.opencl(), "Kernel", lambda *_: warn() or SimpleNamespace(set_scalar_arg_dtypes=warn))
    with warnings.catch_warnings(record=True, action="always") as shown:
        programs.Program(None).take_kernel("update").declare([])
    assert not shown


@pytest.mark.parametrize("precision", ["float32", "half"])
@pytest.mark.parametrize("kilobytes", [None, 48])
def test_an_unknown_card_gets_plans(kilobytes, precision, cards, monkeypatch):
    """Only 48 KB of local memory are promised, and the tensor engines must do with that."""
    if kilobytes:
        monkeypatch.setitem(devices._NVIDIA_LOCAL_KILOBYTES, 121, kilobytes)
    net = eg.FlatNetwork([3, 8, 1])
    job = Job(net.topology, as_loss(None, net.activations[-1]), precision, 1000)
    offers = select.ranked_offers(cards(121, "NVIDIA CUDA")[0], job)
    assert {"fused_gpu", "layered", "general", "layered_tensor", "fused_tensor", "epoch_tensor"} <= set(offers)


def test_launches_in_float64_are_shorter_where_it_is_slow(cards, monkeypatch):
    shares = [devices.limits_of(cards(capability, "NVIDIA CUDA")[0]).float64_share for capability in (90, 89)]
    assert shares == [1, 1 / 32]
    monkeypatch.undo()

    def row_seconds(share):
        limits = replace(devices.limits_of(OPENCL_DEVICES[0]), float64_share=share)
        monkeypatch.setattr(queue, "limits_of", lambda _: limits)
        trainer = eg.Trainer(*regression(), precision="float64", engine="general")
        return trainer._recovery.optimizer.engine._row_seconds

    assert row_seconds(1 / 32) == pytest.approx(32 * row_seconds(1))


@pytest.mark.simulated
def test_kernels_that_allow_small_groups_only_run_in_general(monkeypatch):
    """The name puts it among Oclgrind's tests of that engine, whose device is a GPU."""
    cl, asked = driver.opencl(), driver.opencl().Kernel.get_work_group_info

    def at_most_32(kernel, what, device):
        return min(asked(kernel, what, device), 32 if what == cl.kernel_work_group_info.WORK_GROUP_SIZE else 1 << 40)

    monkeypatch.setattr(cl.Kernel, "get_work_group_info", at_most_32)
    trainer = assert_matches_float64(*regression(20), {"device": OPENCL_DEVICES[0], "engine": "general"})
    assert trainer.iterate() > trainer.iterate(3)


def test_a_buffer_is_filled_in_slices_with_a_short_pattern(monkeypatch):
    cl, fills, fill = driver.opencl(), [], driver.opencl().enqueue_fill_buffer
    monkeypatch.setattr(queue, "_MOST_FILL_BYTES", 1024)
    monkeypatch.setattr(
        cl, "enqueue_fill_buffer", lambda *given: fills.append((given[2].nbytes, *given[3:])) or fill(*given)
    )
    fresh = queue.Queue(OPENCL_DEVICES[0])
    assert not fresh.read(fresh.allocate(512, np.float32)).any()
    assert fills == [(4, 0, 1024), (4, 1024, 1024), (4, 2048, 128)]
