"""NVIDIA's kernels, planned for an H100 and compiled by clang: a check that needs no GPU, and runs nothing."""

import re
import shutil
import subprocess
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from cases import Case, regression, swept
from mock_devices import instead_of_building, mock_device
from places import needs, needs_opencl

import encogpy as eg
from encogpy.cluster.points import Points
from encogpy.cluster.schedules import lloyd_on
from encogpy.engines import select
from encogpy.engines.engine import Job
from encogpy.nn.losses.catalog import as_loss
from encogpy.runtime import programs
from encogpy.runtime.queue import Queue

pytestmark = [needs_opencl, needs(shutil.which("clang"), "clang")]

CLANG = "clang -x cl -cl-std=CL1.2 -cl-no-stdinc -include opencl-c.h -target nvptx64-nvidia-nvcl -march=sm_80 -O1 -w"


@pytest.fixture
def gpu(monkeypatch):
    """Returns the device, and the PTX of each kernel that is built for it."""
    ptx = {}

    def compile_kernel(name, source):
        done = subprocess.run(
            [*CLANG.split(), "-Dasm=__asm__", "-S", "-o-", "-"], input=source, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr[:3000]
        ptx[name] = done.stdout

    instead_of_building(monkeypatch, compile_kernel)
    return mock_device(monkeypatch, "H100"), ptx


@pytest.mark.parametrize(
    ("engine", "precision", "kernel", "instruction"),
    [
        ("fused_tensor", "half", "fused_tensor", "mma.sync"),
        ("fused_tensor", "float32", "fused_tensor", "tf32"),
        ("layered_tensor", "half", "layered_gradient", "f16.f16"),
        ("layered_tensor", "float32", "layered", "tf32"),
        ("layered_tensor", "float64", "layered_gradient", "f64.f64"),
        ("fused_gpu", "float32", "persistent", "red.release.gpu"),
        ("epoch_tensor", "float32", "epoch_gpu", "tf32"),
        ("epoch_gpu", "half", "epoch_gpu", "red.release.gpu"),
    ],
)
def test_training_kernels_compile(engine, precision, kernel, instruction, gpu):
    net, data = Case((21, 16, 3), "silu", "softmax", rows=3600).build()
    eg.Trainer(net, data, device=gpu[0], engine=engine, precision=precision)
    assert instruction in gpu[1][kernel]


@pytest.mark.parametrize("precision", swept(["half", "float32"], 0))
@pytest.mark.sweep
def test_dropout_and_an_encoder_compile_for_tensor_cores(precision, gpu):
    data = regression(rows=3600)[1]
    net = eg.FlatNetwork([3, 16, 8, 2], activation=["silu", "softmax"], embedding=eg.Embedding(1e6 * data.x, 4, 2))
    options = {"method": "adam", "dropout": 0.1, "precision": precision}
    assert eg.Trainer(net, data, device=gpu[0], engine="layered_tensor", **options).precision == precision
    assert ("cvt.rn.f16x2" in gpu[1]["encode"]) == (precision == "half")
    assert "mma.sync" in gpu[1]["layered"]


@pytest.mark.parametrize(("engine", "precision"), swept([("layered_tensor", "half"), ("fused_tensor", "float32")], 0))
def test_traced_functions_frozen_layers_and_a_table_compile_for_tensor_cores(engine, precision, gpu):
    data, is_layered = regression(rows=3600)[1], engine == "layered_tensor"
    encoder = eg.HashGrid(data.x) if is_layered else None
    net = eg.FlatNetwork([3, 16, 8, 2], activation=lambda z: np.where(z > 0, np.tanh(z), z / 9), embedding=encoder)
    options = {"loss": lambda p, y: np.logaddexp(p, y), "freeze": [0], "method": "adam", "precision": precision}
    assert eg.Trainer(net, data, device=gpu[0], engine=engine, **options).precision == precision
    assert "mma.sync" in gpu[1]["layered" if is_layered else engine]
    assert ("update_table" in gpu[1]) == is_layered


@pytest.mark.sweep
def test_equations_compile(gpu):
    equation = eg.Equation(lambda x, u: u.d(0) + u * u.d(1) - u.d(1, 1), np.ones((8000, 2)))
    eg.Trainer(
        eg.FlatNetwork([2, 24, 24, 1]), None, equations=equation, method="lm", precision="float64", device=gpu[0]
    )
    assert "fma.rn.f64" in gpu[1]["jets"]


@pytest.mark.sweep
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


@pytest.mark.parametrize(
    ("rows", "options", "precision"),
    [
        (2000, {"batch_size": 256}, "half"),
        (9000, {}, "float32"),
        (200_000, {"batch_size": 256, "memory_limit": 1 << 21}, "float32"),
    ],
    ids=["on the device", "long steps", "streamed"],
)
def test_epoch_gpu_reports_half_only_if_a_kernel_reads_halves(rows, options, precision, monkeypatch):
    sources = []
    instead_of_building(monkeypatch, lambda _, source: sources.append(source))
    place = {"device": mock_device(monkeypatch, "H100"), "engine": "epoch_gpu", "precision": "half"}
    with nullcontext() if precision == "half" else pytest.warns(eg.EncogWarning, match="Running in float32.*epoch_gpu"):
        trainer = eg.Trainer(*regression(rows), method="adam", **place, **options)
    assert trainer.precision == precision
    assert any("#define HALF_WEIGHTS 1" in source for source in sources) == (precision == "half")


@pytest.mark.parametrize(("ranks", "engine"), [(1, "epoch_gpu"), (2, "layered_tensor")])
def test_under_mpi_half_goes_to_an_engine_that_has_it(ranks, engine, monkeypatch):
    net = eg.FlatNetwork([48, 256, 256, 1])
    job = Job(net.topology, as_loss(None, net.activations[-1]), "half", 256, is_batched=True)
    offers = select.ranked_offers(mock_device(monkeypatch, "H100"), replace(job, ranks=SimpleNamespace(size=ranks)))
    assert next(iter(offers)) == engine


def test_short_jobs_in_mini_batches_share_their_builds(monkeypatch):
    sources = set()
    instead_of_building(monkeypatch, lambda name, source: name == "epoch_gpu" and sources.add(source))
    device = mock_device(monkeypatch, "H100")
    for columns, hidden, classes, batch_size in [(3, [16], 2, 16), (40, [128, 64], 26, 256), (9, [256] * 3, 3, 100)]:
        x = np.random.default_rng(0).normal(size=(300, columns))
        net = eg.FlatNetwork([columns, *hidden, classes], output="softmax", embedding=eg.Embedding(x))
        data = eg.Dataset(x, np.arange(300) % classes)
        eg.EnsembleTrainer(
            [net, net.copy()], data, device=device, method="adam", batch_size=batch_size, expected_iterations=5
        )
    assert len(sources) == 2, "One for a pass alone, and one with the update."
